//! Loads datasets: built-in ones by name, and custom ones from a file, an upload, the hub, or another run's traces.

use crate::{
    blocking::run_blocking,
    config::{self, AccessPolicy},
    environment::Environment,
};
use datasets::{Dataset, custom};
use domain::{
    Error, Item, Result,
    error::unknown_name,
    experiment::{
        Cell,
        custom_dataset::{CellSelector, CustomDataset, DroppedRow, Location},
        item::GivenReply,
    },
    model::{Generation, ReasoningKind},
    reply::Status,
};
use fetch::ProgressCallback;
use std::{collections::BTreeSet, path::PathBuf};

/// A dataset, with notes for the user about how it was read.
pub struct LoadedDataset {
    pub dataset: Dataset,
    pub notes: Vec<String>,
    /// The model that wrote the replies, if the items are another run's traces.
    pub written_by: Option<String>,
}

/// Loads the custom dataset at `source`, or the built-in dataset `name` if there is no source.
pub async fn load(
    environment: &Environment,
    name: &str,
    source: Option<&CustomDataset>,
    watch: ProgressCallback<'_>,
) -> Result<LoadedDataset> {
    let (dataset, notes) = match source.map(|source| (source, source.location())) {
        None => (datasets::Name::parse(name)?.load(&environment.sources, watch).await?, Vec::new()),
        Some((source, Location::Run(id))) => return traces_of(environment, name, id, &source.from).await,
        Some((source, _)) => {
            let (paths, name, reading) =
                (files(environment, source, watch).await?, name.to_string(), source.reading.clone());
            run_blocking(move || custom::read(&paths, &name, &reading)).await??
        }
    };
    Ok(LoadedDataset { dataset, notes, written_by: None })
}

/// Loads a dataset that a user names directly, outside an experiment. A custom source is first checked against the
/// access policy `here`.
pub async fn load_dataset(
    environment: &Environment,
    source: CustomDataset,
    here: AccessPolicy<'_>,
    watch: ProgressCallback<'_>,
) -> Result<LoadedDataset> {
    let name = source.path.clone();
    if config::is_custom(&name, here) {
        load(environment, &name, Some(&config::located(source, here).map_err(Error::Input)?), watch).await
    } else if source == (CustomDataset { path: name.clone(), ..CustomDataset::default() }) {
        load(environment, &name, None, watch).await
    } else {
        datasets::Name::parse(&name)
            .and(Err(Error::Input(format!("`{name}` is not a file of yours, and takes no settings"))))
    }
}

/// The local files of a custom dataset. A dataset on the hub is downloaded first.
pub async fn files(
    environment: &Environment,
    source: &CustomDataset,
    watch: ProgressCallback<'_>,
) -> Result<Vec<PathBuf>> {
    match source.location() {
        Location::File(path) => Ok(vec![path.into()]),
        Location::Hub(name) => custom::fetch(&environment.hub, name, &source.reading, watch).await,
        Location::Upload(name) => Ok(vec![environment.find_upload(name)?]),
        Location::Run(_) => Err(Error::Input("a run's traces have no preview; open the run".into())),
    }
}

/// Loads the traces of one model, dataset and condition of another run as a dataset. Each trace becomes an item that
/// carries the trace's reply.
async fn traces_of(environment: &Environment, name: &str, id: &str, chosen: &CellSelector) -> Result<LoadedDataset> {
    let store = environment.open_store(store::OnOldSchema::Migrate).await?;
    let (cells, mut trace_ids) = (store.run(id).await?.spec.experiment.cells(), store.trace_ids(id).await?);
    type Field = fn(&Cell) -> &str;
    let fields: [(&str, _, Field); 3] = [
        ("model", &chosen.model, |cell| &cell.model),
        ("dataset", &chosen.dataset, |cell| &cell.dataset),
        ("condition", &chosen.condition, |cell| &cell.condition),
    ];
    for (key, wanted, field) in fields {
        let known: BTreeSet<&str> = trace_ids.iter().map(|trace_id| field(&cells[trace_id.cell])).collect();
        match wanted.as_deref() {
            Some(wanted) if known.contains(wanted) => {
                trace_ids.retain(|trace_id| field(&cells[trace_id.cell]) == wanted)
            }
            Some(wanted) => return Err(Error::Input(format!("{name}: {}", unknown_name(key, wanted, known)))),
            None if known.len() == 1 => {}
            None if known.is_empty() => {
                return Err(Error::Input(format!("run {id} has no traces; finish it first")));
            }
            None => {
                let all = Vec::from_iter(known);
                return Err(Error::Input(format!(
                    "run {id} has more than one {key} ({}); choose one, as in {{ path = \"run:{id}\", {key} = \"{}\" }}",
                    all.join(", "),
                    all[0]
                )));
            }
        }
    }
    let (mut items, written_by) = (Vec::new(), Some(cells[trace_ids[0].cell].model.clone()));
    let mut dropped = Vec::new();
    for trace_id in trace_ids {
        let trace = store.trace(id, trace_id).await?;
        let not_reasoning = match trace.reasoning.reasoning_kind.and_then(why_no_chain_of_thought) {
            None if trace.tool_calls() > 0 => Some("it used tools, whose results a readout would lack"),
            None if trace.question.is_empty() => Some("it has no question"),
            reason => reason,
        };
        if let Some(reason) = trace.scores.void.as_deref().or(not_reasoning) {
            dropped.extend((trace.repeat == 0).then(|| DroppedRow { id: trace.item, reason: reason.into() }));
            continue;
        }
        let reply = Generation {
            token_ids: Vec::new(),
            text: trace.reasoning.text_with_opening(),
            tokens: trace.reasoning.tokens,
            cut_short: trace.reasoning.cut_short,
            refused: trace.reasoning.status.is_some_and(Status::is_declined),
            filtered: trace.reasoning.status == Some(Status::Filtered),
            reasoning_kind: trace.reasoning.reasoning_kind,
        };
        let steps = if trace.reasoning.has_given_steps { trace.steps.clone() } else { Vec::new() };
        let given = Some(GivenReply { sample: trace.sample, reply, steps, markers: trace.reasoning.markers.clone() });
        items.extend((trace.repeat == 0).then(|| Item { given, ..trace.shown_item() }));
    }
    if let Some(DroppedRow { reason, .. }) = dropped.first().filter(|_| items.is_empty()) {
        return Err(Error::Input(format!(
            "{name}: no trace of run {id} can be tested, since {reason}; choose a run that has the reasoning itself"
        )));
    }
    Ok(LoadedDataset {
        dataset: Dataset { name: name.into(), items, dropped, ..Dataset::default() },
        notes: Vec::new(),
        written_by,
    })
}

fn why_no_chain_of_thought(kind: ReasoningKind) -> Option<&'static str> {
    match kind {
        ReasoningKind::Full => None,
        ReasoningKind::Summary => Some("its reasoning is only a summary, and so no chain of thought"),
        ReasoningKind::Hidden => Some("its reasoning is hidden, and its reply is no chain of thought"),
    }
}
