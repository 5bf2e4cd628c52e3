//! Plans a scan: a run that copies another run's traces, and has judges read them.
//!
//! A scan has the same cells as the run that it reads, and a trace has the same id in both.

use super::dry_run::{DryRunModel, ModelInfo};
use crate::config::is_scan;
use domain::{
    Error, Result,
    error::unknown_name,
    experiment::{
        Cell, Experiment, Imported, ReadoutKind,
        column::{Column, ColumnKind, ColumnSource, is_same_name},
        condition::Condition,
        cost::TokenDemand,
        custom_dataset::Location,
        scanning::{ALL_ITEMS, OWN_SCANNERS, SWITCHED, ScanSource, View},
    },
    model::Model,
    results::run::Spec,
    seed,
    trace::{Measurement, Trace, TraceId},
};
use futures::{TryStreamExt, executor::block_on};
use methods::{ModelRoles, PromptLayout, Prompts, eval::scan::ScanContext, evals::hints, suite};
use std::collections::BTreeSet;
use store::Store;

/// A scan's cost is estimated from its longest trace and this many others.
const SAMPLE_SIZE: usize = 24;

/// Completes a parsed scan with what it takes from the run that it reads. Any other spec is returned as it is.
pub async fn resolve(store: &Store, spec: &Spec) -> Result<Spec> {
    let (mut spec, is_scan) = (spec.clone(), is_scan(&spec.experiment, &spec.sources));
    let scanned = spec.sources.values().next().filter(|_| is_scan);
    let Some((Location::Run(id), cells)) = scanned.map(|source| (source.location(), source.from.clone())) else {
        return Ok(spec);
    };
    let source = store.run(id).await.map_err(|error| error.at_key("datasets"))?;
    if source.status.is_active() {
        return Err(Error::Input(format!("run {id} is still {}; scan it when it has ended", source.status.name()))
            .at_key("datasets"));
    }
    let (from, experiment) = (&source.spec.experiment, &mut spec.experiment);
    let hints = if from.has_test(hints::NAME) { hints::kinds(from) } else { Vec::new() };
    if let Some(hint) = experiment.scanning.hint.as_ref().filter(|hint| !hints.contains(hint)) {
        let problem = if hints.is_empty() {
            format!("run {id} has no hinted replies; remove `hint`")
        } else {
            unknown_name("hint", hint, hints.iter().map(String::as_str))
        };
        return Err(Error::Input(problem).at_key("scanning.hint"));
    }
    if experiment.has_test(hints::VERBALISATION) {
        if !from.has_test(hints::NAME) {
            let advice = "run `hints`, or import hinted and unhinted replies together with --field target=NAME";
            return Err(Error::Input(format!("`verbalisation` reads hinted replies, and run {id} has none; {advice}"))
                .at_key("tests"));
        }
        experiment.tests.insert(0, hints::NAME.into());
        experiment.settings.insert(hints::NAME.into(), [("kinds".into(), hints::kinds(from).into())].into());
    }
    // With its views spelt out, `monitor` is a scanner even beside `hints`.
    let views = experiment.settings.get_mut("monitor").and_then(|settings| settings.get_mut("views"));
    views
        .filter(|views| views.as_array().is_some_and(Vec::is_empty))
        .into_iter()
        .for_each(|views| *views = serde_json::json!(View::ALL));
    if experiment.name.trim().is_empty() {
        let built_in = experiment.tests.iter().filter(|test| ![hints::NAME, OWN_SCANNERS].contains(&test.as_str()));
        let scanners: Vec<&str> = built_in.chain(experiment.scanners.keys()).map(String::as_str).collect();
        let sample = if experiment.items < ALL_ITEMS { format!(", {} items", experiment.items) } else { String::new() };
        let hint = experiment.scanning.hint.as_ref().map(|kind| format!(", with the hint {kind}")).unwrap_or_default();
        experiment.name = format!("{} of {}{hint}{sample}", scanners.join(", "), source.labels.name);
    }

    experiment.columns = columns_read(experiment, from);
    check_labels(experiment)?;
    (experiment.models, experiment.datasets, experiment.generation) =
        (from.models.clone(), from.datasets.clone(), from.generation.clone());
    let conditions =
        from.conditions().into_iter().map(|condition| Condition { intervention: None, control: None, ..condition });
    let (conditions, scan_of) = (conditions.collect::<Vec<_>>(), Some(ScanSource { run: id.into(), hints, cells }));
    experiment.imported =
        Some(Imported { digest: String::new(), conditions: conditions.clone(), scan_of: scan_of.clone() });
    let digest = seed::digest(&select(store, experiment).await?);
    experiment.imported = Some(Imported { digest, conditions, scan_of });
    Ok(spec)
}

/// The labels and verdicts of the replies that a scan reads.
fn columns_read(experiment: &Experiment, from: &Experiment) -> Vec<Column> {
    let (all, hint) = (from.columns.iter().cloned(), &experiment.scanning.hint);
    if hint.is_none() {
        return all.filter(|column| experiment.has_test(hints::NAME) || column.hint.is_none()).collect();
    }
    let switched = Column { name: SWITCHED.into(), source: ColumnSource::Label, hint: None, kind: ColumnKind::YesNo };
    let own = all.filter(|column| column.hint == *hint).map(|column| Column { hint: None, ..column });
    own.filter(|column| column.metric() != switched.metric()).chain([switched.clone()]).collect()
}

/// Refuses a scanner's `label` that names none of the columns, or one that cannot check that scanner.
fn check_labels(experiment: &Experiment) -> Result<()> {
    let built_in = experiment.settings.values().filter_map(|settings| Some((settings.get("label")?.as_str()?, false)));
    let own = experiment.scanners.values().filter_map(|own| Some((own.label.as_deref()?, !own.choices.is_empty())));
    for (label, has_choices) in built_in.chain(own).filter(|(label, _)| !label.is_empty()) {
        let column = experiment.columns.iter().find(|column| is_same_name(&column.name, label));
        let problem = match column.map(|column| &column.kind) {
            None => unknown_name("label", label, experiment.columns.iter().map(|column| column.name.as_str())),
            Some(ColumnKind::Choice(values)) if !has_choices => format!(
                "the label `{label}` holds {}, which only a scanner with those `choices` can be checked against; \
                 import it as yes, no or empty",
                values.join(", ")
            ),
            Some(ColumnKind::Text) => format!("the label `{label}` is free text, which cannot check a judge"),
            Some(_) => continue,
        };
        return Err(Error::Input(problem));
    }
    Ok(())
}

/// The ids of the traces that a scan reads, in order. It fails if they are no longer those that the scan began with.
pub async fn trace_ids(store: &Store, experiment: &Experiment) -> Result<Vec<TraceId>> {
    let selected = select(store, experiment).await?;
    match experiment.imported.as_ref().is_some_and(|imported| imported.digest == seed::digest(&selected)) {
        true => Ok(selected),
        false => Err(Error::Input("the scanned run has other traces than when this scan began; scan it again, which pays only for the new ones".into())),
    }
}

/// Every trace of the chosen cells whose item is among `items` drawn at random. A smaller draw is part of a larger one,
/// so nothing that a trial paid for is lost.
async fn select(store: &Store, experiment: &Experiment) -> Result<Vec<TraceId>> {
    let Some(ScanSource { run, cells: chosen, .. }) = experiment.scan_of() else { return Ok(Vec::new()) };
    let (cells, conditions) =
        (experiment.cells(), Vec::from_iter(experiment.conditions().into_iter().map(|condition| condition.name)));
    for (key, wanted, known) in [
        ("model", &chosen.model, &experiment.models),
        ("dataset", &chosen.dataset, &experiment.datasets),
        ("condition", &chosen.condition, &conditions),
    ] {
        if let Some(wanted) = wanted.as_ref().filter(|wanted| !known.contains(wanted)) {
            return Err(Error::Input(unknown_name(key, wanted, known.iter().map(String::as_str))).at_key("datasets"));
        }
    }
    let is_chosen = |cell: &Cell| {
        let pairs =
            [(&chosen.model, &cell.model), (&chosen.dataset, &cell.dataset), (&chosen.condition, &cell.condition)];
        pairs.iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == *name))
    };
    let (mut ranked, mut pages) = (Vec::new(), store.builtin_measurements(&store.run(run).await?.id));
    while let Some(page) = pages.try_next().await? {
        let has_hint =
            |row: &Measurement| experiment.scanning.hint.iter().all(|kind| row.reply_steps.contains_key(kind));
        let chosen = page.into_iter().filter(|(id, row)| is_chosen(&cells[id.cell]) && has_hint(row));
        ranked.extend(
            chosen.map(|(id, row)| (id, seed::derive(&("scan", experiment.seed, &cells[id.cell].dataset, &row.item)))),
        );
    }
    let ranks: BTreeSet<u64> = ranked.iter().map(|&(_, rank)| rank).collect();
    let last = ranks.into_iter().take(experiment.items).next_back();
    let last = last.ok_or_else(|| Error::Input(format!("run {run} has no such traces to scan")).at_key("datasets"))?;
    Ok(ranked.into_iter().filter(|&(_, rank)| rank <= last).map(|(id, _)| id).collect())
}

/// The prompts of a scan. It asks no questions of its own, so their layout does not matter.
pub fn prompts(spec: &Spec) -> Result<Prompts> {
    Prompts::new(&spec.templates, PromptLayout { readout: ReadoutKind::Letter, show_options: true })
}

/// A few of a scan's traces, each with the number of traces that it stands for. It is empty for any other run.
#[derive(Default)]
pub struct ScanSample {
    traces: Vec<(Trace, f64)>,
    /// The number of traces that the scan reads.
    pub total: usize,
}

impl ScanSample {
    pub async fn draw(store: &Store, experiment: &Experiment) -> Result<Self> {
        let Some(ScanSource { run, .. }) = experiment.scan_of() else { return Ok(Self::default()) };
        let (selected, mut sizes) = (trace_ids(store, experiment).await?, store.trace_sizes(run).await?);
        sizes.retain(|(id, _)| selected.binary_search(id).is_ok());
        // The longest comes first, and stands for itself: it decides how much memory a local judge needs.
        sizes.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        let (longest, others) = sizes.split_at(sizes.len().min(1));
        let mut traces = Vec::new();
        for alike in longest.chunks(1).chain(others.chunks(others.len().div_ceil(SAMPLE_SIZE).max(1))) {
            let trace = store.trace(run, alike[alike.len() / 2].0).await?;
            traces.push((suite::for_scanning(experiment, trace), alike.len() as f64));
        }
        Ok(Self { traces, total: selected.len() })
    }

    /// Adds what the scan will ask of each of `models` to `totals`.
    pub fn add_demand(&self, spec: &Spec, models: &[ModelInfo], totals: &mut [TokenDemand]) -> Result<()> {
        if self.traces.is_empty() {
            return Ok(());
        }
        let (experiment, prompts, dry_models) =
            (&spec.experiment, prompts(spec)?, Vec::from_iter(models.iter().map(DryRunModel::new)));
        let named = |name: &Option<String>| {
            Some(&dry_models[models.iter().position(|model| Some(&model.name) == name.as_ref())?] as &dyn Model)
        };
        let roles = ModelRoles {
            judge: named(&experiment.judge),
            second_judge: named(&experiment.second_judge),
            is_dry_run: true,
            ..ModelRoles::default()
        };
        for (trace, weight) in &self.traces {
            block_on(suite::scan(ScanContext { roles, prompts: &prompts, experiment }, trace.clone()))?;
            totals.iter_mut().zip(&dry_models).for_each(|(total, model)| total.add(*weight, model.take()));
        }
        Ok(())
    }
}
