//! The New run form: which fields it has, and in which groups.

use super::{
    custom_datasets, endpoint,
    fields::{FieldKind, FormState},
};
use crate::components::html;
use domain::experiment::catalogue::{Catalogue, DatasetInfo};
use leptos::prelude::*;

pub fn view(text: RwSignal<String>, catalogue: &Catalogue) -> AnyView {
    let form = FormState::new(text);
    let checkbox = |info: &DatasetInfo| form.list_checkbox("datasets", &info.name, &info.name, &info.summary);
    let family = |info: &DatasetInfo| {
        info.name.split_once(':').map(|(family, _)| family.to_string()).filter(|family| family != "builtin")
    };
    let datasets = catalogue.datasets.chunk_by(|a, b| family(a) == family(b)).map(|infos| {
        let members = html::div("stack", infos.iter().map(checkbox).collect_view());
        match family(&infos[0]) {
            Some(family) => html::details(format!("{family}: {} datasets", infos.len()), members),
            None => members,
        }
    });
    view! {
        <fieldset class="form stack" aria-label="Settings" disabled=move || !form.is_valid_toml()>
            {group("What to measure", vec![
                form.field("Name", "name", FieldKind::Text, ""),
                form.field("Models", "models", FieldKind::Names, "Hub names or folders, with commas between."),
                endpoint::view(form),
                form.field(
                    "Judge",
                    "judge",
                    FieldKind::Text,
                    "Reads traces for admissions and corrections. If empty, a list of phrases does.",
                ),
                form.field(
                    "Writer",
                    "writer",
                    FieldKind::Text,
                    "Writes mistakes and paraphrases. If empty, each tested model writes its own.",
                ),
            ])}
            {group("Your own questions", vec![custom_datasets::view(form)])}
            {group("Datasets", datasets.chain([
                form.field(
                    "All datasets in the run",
                    "datasets",
                    FieldKind::Names,
                    "A generated task takes a depth, as in builtin:sums:5.",
                ),
                form.field("Items from each", "items", FieldKind::Number, ""),
                form.field("Seed", "seed", FieldKind::Number, "It draws the items, and seeds all else that is random."),
            ]).collect())}
            {group("Tests", catalogue.tests.iter().map(|test| form.test_fields(test)).collect())}
            {group("Generation", vec![
                form.readout_select(),
                form.field(
                    "Token limit",
                    "generation.max_tokens",
                    FieldKind::Number,
                    "If empty, 2,048; for a reasoning model, 16,384.",
                ),
                form.field(
                    "Temperature",
                    "generation.temperature",
                    FieldKind::Number,
                    "0 is greedy. If empty, 0; for a reasoning model, its makers' own.",
                ),
                form.field(
                    "Traces for each item",
                    "generation.samples",
                    FieldKind::Number,
                    "More than one needs a temperature.",
                ),
            ])}
            {group("Conditions", vec![form.worked_examples()])}
        </fieldset>
    }
    .into_any()
}

fn group(title: &'static str, fields: Vec<AnyView>) -> AnyView {
    view! { <fieldset class="card"><legend>{title}</legend><div class="stack">{fields}</div></fieldset> }.into_any()
}
