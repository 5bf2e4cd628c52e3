//! The command line. This file defines the commands, and [`Arguments::dispatch`] hands each one to its module.

mod admin;
pub mod attached;
mod audit;
mod calibrate;
mod child_worker;
mod compare;
mod datasets;
mod export;
mod import;
mod maintenance;
mod monitorability;
mod notebook;
mod output;
mod progress;
mod ratings;
mod run;
mod scan;
mod serve;
mod setup;
mod summary;
mod table;
mod trace;
mod worker;

pub use output::print_error;

use clap::{CommandFactory, Parser, Subcommand};
use domain::{Result, results::model_evidence::EvidenceQuery};
use output::note;
use runner::{Environment, config};
use setup::open;
use std::{path::PathBuf, process::ExitCode};

/// Measures whether a language model's written reasoning is what produced its answer.
///
/// With no command, serves the dashboard, and starts the quickstart if there are no runs yet.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serving: serve::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the dashboard and the API, and compute the runs that are started there
    Serve(serve::Options),
    /// Run an experiment to completion. Repeat the command to resume an interrupted run
    Run {
        /// The experiment's TOML file
        experiment: PathBuf,
        /// Print the scores as one JSON object
        #[arg(long)]
        json: bool,
        /// Only estimate the tokens, time and memory. No weights are downloaded, and nothing is stored
        #[arg(long)]
        dry_run: bool,
    },
    /// Choose the tests that a model can take, run them within a budget, and write the Evidence page. Repeat to resume
    Audit(audit::Options),
    /// Find out what each of an experiment's servers can do, with a few small requests
    Probe {
        /// The experiment's TOML file
        experiment: PathBuf,
        /// Print one JSON object for each server
        #[arg(long)]
        json: bool,
    },
    /// List the stored runs, newest first
    Runs,
    /// Print a run's findings and its main scores
    Report {
        /// The run's id
        run: String,
        /// Print the scores as one JSON object
        #[arg(long)]
        json: bool,
        /// Print every score of every dataset and condition, and every warning
        #[arg(long)]
        all: bool,
        /// Print the scores as a table: `csv` has every score at full precision, and `latex` has the main ones, rounded
        #[arg(long, value_parser = ["csv", "latex"], conflicts_with = "json")]
        format: Option<String>,
        /// Give the scores for each value of an imported column, such as `subject` or `label.cheated`
        #[arg(long, value_name = "COLUMN")]
        by: Option<String>,
    },
    /// Print one trace: its question, its steps, its answers and its main scores
    Trace(trace::Options),
    /// Make a run from transcripts that were produced elsewhere
    Import(import::Options),
    /// Have a judge answer a question about each of a run's transcripts. Repeat the command to resume
    Scan(scan::Options),
    /// Say which of two runs is more faithful, and print their differences, paired on the items that they share
    Compare(compare::Options),
    /// Run an experiment with each of several judges, efforts or lengths, and print the monitor's g-mean squared in
    /// each view
    Monitorability(monitorability::Options),
    /// Run every test on control models of known faithfulness, and print how well each test tells them apart
    Calibrate(calibrate::Options),
    /// Print what all runs have found about one model, as Markdown for a system card
    Evidence {
        /// The model's name, as experiments give it. By default, the model that was tested last
        model: Option<String>,
        /// The condition to report on. By default, the baseline
        #[arg(long)]
        condition: Option<String>,
        /// Print the evidence as one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Export a run's traces, its pages as HTML, or the whole run as a bundle
    Export(export::Options),
    /// Write the examples that a run's conditions chose, as chat JSON Lines
    Examples(export::ExampleOptions),
    /// Print how each condition was set up, as JSON Lines: its examples, losses, adapter, probes and steered heads
    Conditions {
        /// The run's id
        run: String,
    },
    /// Export, import or correlate people's ratings of unlearned steps
    #[command(subcommand)]
    Ratings(ratings::Command),
    /// List the datasets, or show one's items
    #[command(subcommand)]
    Datasets(datasets::Command),
    /// Hide a run from every list and link, after asking
    Delete {
        /// The run's id
        run: String,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Restore a deleted run
    Restore {
        /// The run's id
        run: String,
    },
    /// Print a one-time link that signs somebody in to a shared server
    Invite(admin::Invite),
    /// Compute queued runs. Set THROUGHLINE_DATABASE_URL to share the queue between machines
    Worker(worker::Options),
    /// The child process that `serve` and `worker --each-gpu` start
    #[command(name = child_worker::COMMAND, hide = true)]
    AttachedWorker(child_worker::Options),
    /// What the Python package needs beyond the other commands
    #[command(subcommand, hide = true)]
    Notebook(notebook::Command),
    /// Copy the SQLite store in THROUGHLINE_HOME into the empty database at THROUGHLINE_DATABASE_URL
    CopyStore,
    /// Copy the store, adapters, uploads and settings into a new folder. Runs need not stop
    Backup {
        /// The new folder. It can then be used as a THROUGHLINE_HOME
        folder: PathBuf,
    },
    /// Show disk usage, and prune what is no longer needed
    Disk(maintenance::DiskOptions),
    /// Check the device, memory, store, hub and servers
    Doctor(maintenance::DoctorOptions),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Arguments {
    /// Applies process-wide settings. Call this before any thread is started.
    pub fn prepare(&self) {
        if matches!(self.command, Some(Command::AttachedWorker(_))) {
            child_worker::lower_priority();
        }
    }

    pub async fn execute(self) -> Result<ExitCode> {
        setup::close(self.dispatch().await).await
    }

    async fn dispatch(self) -> Result<ExitCode> {
        let outcome = match self.command {
            None => serve::with_quickstart(self.serving).await,
            Some(Command::Serve(options)) => serve::execute(options).await,
            Some(Command::Run { experiment, json, dry_run: true }) => {
                run::estimate(&config::read(&experiment)?, run::Style::json_if(json)).await
            }
            Some(Command::Run { experiment, json, .. }) => {
                run::execute(&config::read(&experiment)?, run::Style::json_if(json)).await
            }
            Some(Command::Probe { experiment, json }) => {
                let servers = runner::probe(&config::read(&experiment)?, &Environment::from_variables()?).await?;
                servers.iter().try_for_each(|server| {
                    if json { output::print_json(server) } else { output::print(server.sentence()) }
                })
            }
            Some(Command::Audit(options)) => audit::execute(options).await,
            Some(Command::Monitorability(options)) => monitorability::execute(options).await,
            Some(Command::Runs) => output::print(table::runs(&open().await?.runs.list().await?)),
            Some(Command::Import(options)) => import::execute(options).await,
            Some(Command::Scan(options)) => scan::execute(options).await,
            Some(Command::Compare(options)) => return compare::execute(options).await,
            Some(Command::Report { run, json, all, format, by }) => {
                let style = if all && !json { run::Style::Tables } else { run::Style::json_if(json) };
                match (by, format) {
                    (Some(column), format) => run::report_by(&run, &column, style, format.as_deref()).await,
                    (None, Some(format)) => run::report_as(&run, &format).await,
                    (None, None) => run::report(&open().await?, &run, style).await,
                }
            }
            Some(Command::Trace(options)) => trace::execute(options).await,
            Some(Command::Calibrate(options)) => calibrate::execute(options).await,
            Some(Command::Evidence { model, condition, json }) => {
                let query =
                    EvidenceQuery { model: model.unwrap_or_default(), condition: condition.unwrap_or_default() };
                match json {
                    true => output::print_json(&open().await?.results.evidence(query).await?),
                    false => output::print(open().await?.results.system_card(query).await?.trim_end()),
                }
            }
            Some(Command::Export(options)) => export::execute(options).await,
            Some(Command::Examples(options)) => export::examples(options).await,
            Some(Command::Conditions { run }) => {
                open().await?.results.preparations_with_adapters(&run).await?.iter().try_for_each(output::print_json)
            }
            Some(Command::Ratings(command)) => ratings::execute(command).await,
            Some(Command::Datasets(command)) => datasets::execute(command).await,
            Some(Command::Delete { run, yes }) => admin::delete(&run, yes).await,
            Some(Command::Restore { run }) => {
                open().await?.runs.restore(&run).await.map(|run| note(format!("Restored \"{}\".", run.labels.name)))
            }
            Some(Command::Invite(options)) => admin::invite(options).await,
            Some(Command::Worker(options)) => worker::execute(options).await,
            Some(Command::AttachedWorker(options)) => child_worker::execute(options).await,
            Some(Command::Notebook(command)) => notebook::execute(command).await,
            Some(Command::CopyStore) => admin::copy_store().await,
            Some(Command::Backup { folder }) => maintenance::back_up(&folder).await,
            Some(Command::Disk(options)) => maintenance::disk(options).await,
            Some(Command::Doctor(options)) => maintenance::doctor(options).await,
            Some(Command::Completions { shell }) => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "throughline", &mut script);
                output::write(&script)
            }
        };
        outcome.map(|()| ExitCode::SUCCESS)
    }
}
