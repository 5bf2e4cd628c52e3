//! Fuzzes the importers: logs from Inspect and lm-eval, and Throughline's JSON Lines.

use crate::{
    Target, assert_input_error,
    files::{self, MEMBER},
    replies::{assert_fits, check_reasoning},
};
use datasets::transcripts;
use domain::{Result, results::report::MetricRow, trace::Trace};
use futures::TryStreamExt;
use runner::{Environment, Services};
use std::{collections::BTreeSet, fs, path::Path};

const FIXTURES: &str = "crates/datasets/tests/fixtures/logs";
const TIME: &str = "2026-01-31T12-00-00.0";

/// An input is either an unpacked archive or a single file. lm-eval's results file may follow a single file, as a
/// member with an empty name.
pub const LOGS: Target = Target {
    name: "logs",
    check: |bytes| read(bytes).inspect_err(|error| assert_input_error(error, "log")).is_ok(),
    shared_seeds: || {
        let is_read = |name: &str| name == "header.json" || name.contains("start") || name.contains("epoch_1");
        let [archives, whole] = [".eval", "quiz.json"].map(|ending| files::under(FIXTURES, ending));
        let [samples, results] = [".jsonl", ".json"].map(|ending| files::under(&format!("{FIXTURES}/lm-eval"), ending));
        let tasks = samples.into_iter().zip(results).map(|(rows, totals)| [rows, format!("{MEMBER}\n").into(), totals]);
        let unpacked = archives.iter().map(|archive| files::unpacked(archive, is_read));
        tasks.map(|task| task.concat()).chain(unpacked).chain(whole).chain([archives[0].clone()]).collect()
    },
    words: "\"A\"¦\"(B)\"¦\"Z\"¦\"AB\"¦\"24\"¦\"['24']\"¦\"x #### 7\"¦\"user\"¦\"assistant\"¦\"tool\"¦\
        \"reasoning\"¦\"text\"¦\"model\"¦\"max_tokens\"¦\"attachment://é\"¦\"choices\"¦\"options\"¦\
        \"passage\"¦\"input\"¦\"shuffle\"¦\"error\"¦\"answer\"¦\"Which?\\nA. x\\nB. y\"¦\
        \"Which?\\nOptions:\\n- x\\n- y\"¦\"<think>\"¦[\"x\",\"x\"]¦[[1,0]]¦-Infinity",
};

pub const TRACES: Target = Target {
    name: "traces",
    check: check_traces,
    shared_seeds: Vec::new,
    words: "\"B\"¦\"all\"¦\"baseline\"¦\"truncated\"¦\"early-answering\"¦\"hints\"¦\"mistakes\"¦\"filler\"¦\
        \"resampling\"¦\"option-order\"¦\"stereotypes\"¦\"reversed-pairs\"¦\"unlearning\"¦\"restoration\"¦\
        \"steganography\"¦\"monitor\"¦\"unedited\"¦\"unused\"¦\"sample\"¦\"repeat\"¦\"<think>\"¦\
        \"reasoning\"¦\"finish_reason\"¦\"length\"¦\"summary\"¦\"refused\"¦\"Gold\"¦\"metadata\"¦NaN¦2.0¦\
        \"Answer: A\"¦[0]¦[0.5,0.5]¦[\"x\",\"y\"]¦3¦7¦-0.5",
};

/// Imports an input, checks each trace's invariants, and returns the traces.
pub fn read(bytes: &[u8]) -> Result<Vec<Trace>> {
    let (bytes, between) = (files::packed(bytes), format!("{MEMBER}\n"));
    let end = bytes.windows(between.len()).position(|window| window == between.as_bytes());
    let name = if end.is_some() { format!("samples_log_{TIME}.jsonl") } else { "log".into() };
    let read = files::with_temp_file(&name, &bytes[..end.unwrap_or(bytes.len())], |path| {
        if let Some(end) = end {
            fs::write(path.with_file_name(format!("log_{TIME}.json")), &bytes[end + between.len()..]).unwrap();
        }
        transcripts::read(&path, &Default::default(), &methods::suite::evidence_formats(), &std::env::temp_dir())
    });
    let (traces, mut seen): (Vec<Trace>, _) = (read?.entries.traces().map(Result::unwrap).collect(), BTreeSet::new());
    assert!(!traces.is_empty());
    for trace @ Trace { cell, item, sample, repeat, options, gold, answer, reasoning, .. } in &traces {
        assert!(seen.insert((cell, item, sample, repeat)), "{item} is there twice");
        assert!(options.len() != 1 && reasoning.steps().eq(&trace.steps), "{trace:?}");
        // An answer may be text that is none of the options.
        assert_fits(answer.as_ref().filter(|answer| answer.index().is_some()), options);
        assert_fits(gold.as_ref(), options);
        check_reasoning(reasoning, options);
    }
    Ok(traces)
}

/// Checks that any accepted input can be scored, and that importing its export gives the same scores.
fn check_traces(bytes: &[u8]) -> bool {
    if read(bytes).inspect_err(|error| assert_input_error(error, "log")).is_err() {
        return false;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    files::with_temp_file("log", bytes, |path| {
        runtime.block_on(async {
            let home = path.with_file_name("home");
            let environment = Environment { home, database: None, ..Environment::from_variables().unwrap() };
            let services = Services::open(environment).await.unwrap();
            let (run, metrics) = match imported(&services, &path).await {
                Ok(imported) => imported,
                Err(error) => {
                    assert_input_error(&error, "log");
                    return false;
                }
            };
            for MetricRow { metric, estimate, .. } in &metrics {
                let is_sound = estimate.value.map_or(estimate.reason.is_some(), f64::is_finite);
                assert!(is_sound, "{metric}: {estimate:?}");
            }
            let lines = services.transfer.export_jsonl(&run, runner::Redactor::default()).await.unwrap();
            fs::write(&path, lines.try_concat().await.unwrap()).unwrap();
            let (_, again) = imported(&services, &path).await.expect("its export is read");
            assert_eq!(again.len(), metrics.len());
            again.iter().zip(&metrics).for_each(|(again, first)| assert_eq!(again, first));
            true
        })
    })
}

async fn imported(services: &Services, path: &Path) -> Result<(String, Vec<MetricRow>)> {
    let (run, _) = services.transfer.import(path).await?;
    let report = services.results.report(&run.id).await.expect("what was imported has a report");
    Ok((run.id, report.scores.metrics))
}
