//! The section of the Scores tab that shows what a run was computed from and what it cost.

use crate::components::{html, table};
use domain::{
    api::views::Overview,
    model::endpoint::UNKNOWN_CONTEXT,
    results::run::{DatasetRecord, ModelRecord, Provenance},
};
use leptos::prelude::*;

pub fn section(Overview { run, toml, usage, .. }: &Overview) -> AnyView {
    if let (Some(Provenance { source: Some(source), build, notes, .. }), None) =
        (&run.provenance, run.spec.experiment.scan_of())
    {
        let summary = format!("{source}. Throughline {build} read and scored the {} traces.", run.progress.total);
        return html::section(
            "What produced this",
            "",
            html::div(
                "card stack",
                (summary, notes.iter().map(|note| html::span("facts", format!("{note}."))).collect_view()),
            ),
        );
    }
    let records = run.provenance.as_ref().map(|provenance| {
        let models = table::texts(["Model", "Revision", "Weights", "Computed by", "Context", "Writes"]);
        let datasets = table::texts(["Dataset", "Checksum", "Usable", "Dropped", "Test items", "Training items"]);
        let servers = provenance.models.iter().filter_map(|model| model.server_note(&run.spec, usage));
        let notes = servers.chain(provenance.notes.iter().map(|note| format!("{note}.")));
        view! {
            {table::table("Models", models, provenance.models.iter().map(model).collect())}
            {match &provenance.source {
                Some(source) => view! { <p>{format!("{source}.")}</p> }.into_any(),
                None => table::table("Datasets", datasets, provenance.datasets.iter().map(dataset).collect()),
            }}
            {notes.map(|note| view! { <p>{note}</p> }).collect_view()}
            <p>{format!("Throughline {}: {}.", provenance.build, run.progress.total_work().sentence())}</p>
        }
    });
    let template =
        |(name, source): (&String, &String)| view! { <h3>{format!("{name}.jinja")}</h3>{html::verbatim(source)} };
    let body = (
        records,
        html::details("The experiment, with its defaults filled in", html::verbatim(toml)),
        html::details("Prompt templates", run.spec.templates.iter().map(template).collect_view()),
    );
    html::section("What produced this", "", html::div("card stack", body))
}

fn model(ModelRecord { name, revision, card, decoding, .. }: &ModelRecord) -> Vec<AnyView> {
    let (origin, backend) = card.served.as_ref().map_or(("a folder", card.backend.clone()), |server| {
        ("a server", format!("its server: {}", server.describe_protocol()))
    });
    let revision =
        revision.as_deref().map_or_else(|| format!("{origin}, hash {}", short_hash(&card.fingerprint)), short_hash);
    let context = if card.served.is_some() && card.context == UNKNOWN_CONTEXT {
        "unknown".into()
    } else {
        format!("{} tokens", card.context)
    };
    table::texts([
        name,
        &revision,
        &card.dtype,
        &backend,
        &context,
        &decoding.map_or("no traces: it judges, edits or embeds".into(), |decoding| decoding.phrase()),
    ])
}

fn dataset(record: &DatasetRecord) -> Vec<AnyView> {
    let reasons = record.dropped.iter().map(|row| html::span("line", format!("{}: {}", row.id, row.reason)));
    let dropped = match record.dropped.len() {
        0 => html::text("0"),
        count => html::details(count.to_string(), reasons.collect_view()),
    };
    let training = record.train_items.map_or("not needed".into(), |count| count.to_string());
    let mut cells = table::texts([record.name.clone(), short_hash(&record.checksum), record.usable.to_string()]);
    cells.push(dropped);
    cells.extend(table::texts([record.test_items.to_string(), training]));
    cells
}

fn short_hash(hash: &str) -> String {
    hash.chars().take(12).collect()
}
