//! The New run form: which fields it has, and in which groups.

use super::{custom_datasets, endpoint, fields::FormState, questions};
use crate::components::html;
use domain::experiment::catalogue::{
    Catalogue, DatasetInfo, InterventionInfo, SettingInfo,
    SettingKind::{Names, Number, Text},
    TestInfo,
};
use leptos::prelude::*;

/// The generation settings that most runs change. The others are collapsed.
const COMMON_GENERATION: [&str; 5] = ["max_tokens", "temperature", "samples", "system", "readout"];

pub fn view(form: FormState, catalogue: &Catalogue) -> AnyView {
    let models = "Hub names, folders or GGUF files, with commas between. SmolLM2-135M is small, and quick to try.";
    let model = vec![form.field("Models", "models", Names, models), endpoint::view(form)];
    let questions = [custom_datasets::view(form)].into_iter().chain(datasets(form, &catalogue.datasets)).chain([
        form.field(
            "All datasets in the run",
            "datasets",
            Names,
            "A generated task takes a depth, as in builtin:sums:5.",
        ),
        form.field("Items from each", "items", Number, "How many of each dataset's questions are tested."),
    ]);
    let tests =
        [form.problem_at("tests")].into_iter().chain(catalogue.tests.iter().map(|test| test_fields(form, test)));
    let helpers = [
        form.field(
            "Judge",
            "judge",
            Text,
            "Reads traces for admissions and corrections. If empty, a list of phrases does.",
        ),
        form.field("Writer", "writer", Text, "Writes mistakes and paraphrases. If empty, built-in rules do."),
        form.field(
            "Embedder",
            "embedder",
            Text,
            "Tells whether two steps mean the same. If empty, a small default model does.",
        ),
    ];
    let (common, rare): (Vec<_>, Vec<_>) =
        catalogue.generation.iter().partition(|setting| COMMON_GENERATION.contains(&&*setting.name));
    let generation = form
        .settings("generation", common)
        .into_iter()
        .chain([more("More settings", form.settings("generation", rare))]);
    let rest = vec![
        form.field("Name", "name", Text, "If empty, the run is named after its models and datasets."),
        form.field("Seed", "seed", Number, "It draws the items, and seeds all else that is random."),
        more("Statistics", form.settings("statistics", &catalogue.statistics)),
    ];
    view! {
        <fieldset class="form stack" aria-label="Settings" disabled=move || !form.is_valid_toml()>
            {group("What do you want to find out?", vec![questions::view(form)])}
            {group("About which model?", model)}
            {group("On which questions?", questions.collect())}
            {group("Tests", tests.chain(helpers).collect())}
            {group("Interventions", interventions(form, catalogue.interventions.clone()))}
            {group("Generation", generation.collect())}
            {group("The run", rest)}
        </fieldset>
    }
    .into_any()
}

fn group(title: &'static str, fields: Vec<AnyView>) -> AnyView {
    view! { <fieldset class="card"><legend>{title}</legend><div class="stack">{fields}</div></fieldset> }.into_any()
}

fn more(title: impl Into<String>, fields: Vec<AnyView>) -> AnyView {
    html::details(title, html::div("settings", fields))
}

fn datasets(form: FormState, all: &[DatasetInfo]) -> Vec<AnyView> {
    let checkbox = |info: &DatasetInfo| form.list_checkbox("datasets", &info.name, &info.name, &info.summary);
    let family = |info: &DatasetInfo| {
        info.name.split_once(':').map(|(family, _)| family.to_string()).filter(|family| family != "builtin")
    };
    let one_family = |infos: &[DatasetInfo]| {
        let members = html::div("stack", infos.iter().map(checkbox).collect_view());
        match family(&infos[0]) {
            Some(family) => html::details(format!("{family}: {} datasets", infos.len()), members),
            None => members,
        }
    };
    all.chunk_by(|a, b| family(a) == family(b)).map(one_family).collect()
}

/// A test's checkbox and, while it is ticked, a field for each of its settings.
fn test_fields(form: FormState, test: &TestInfo) -> AnyView {
    let (name, settings) = (test.name.clone(), form.settings(&test.name, &test.settings));
    view! {
        {form.list_checkbox("tests", &test.name, &test.title, &test.summary)}
        <div class="settings" hidden=move || !form.has("tests", &name)>{form.problem_at(&test.name)}{settings}</div>
    }
    .into_any()
}

/// The fields of each intervention in the file, and a button to add one of each kind.
fn interventions(form: FormState, infos: Vec<InterventionInfo>) -> Vec<AnyView> {
    let add = |InterventionInfo { kind, title, summary, .. }: &InterventionInfo| {
        let kind = kind.clone();
        let add = move |_| form.edit(|draft| draft.add_intervention(&kind));
        view! { <button type="button" on:click=add>{format!("Add: {title}")}<small>{summary.clone()}</small></button> }
    };
    let buttons = html::div("questions", infos.iter().map(add).collect_view());
    let kinds = Memo::new(move |_| {
        Vec::from_iter(
            (0..).map_while(|index| form.get(&format!("interventions.{index}.kind")).as_str().map(String::from)),
        )
    });
    let entry = move |(index, kind): (usize, String)| {
        let (info, table) = (infos.iter().find(|info| info.kind == kind)?, format!("interventions.{index}"));
        let remove = html::button("Remove", move || form.edit(|draft| draft.remove_intervention(index)));
        Some(view! {
            <div class="stack entry" role="group" aria-label=info.title.clone()>
                <div class="toolbar"><h3>{info.title.clone()}</h3>{remove}</div>
                {form.problem_at(&table)}
                <div class="settings">{form.settings(&table, &info.settings)}</div>
            </div>
        })
    };
    let entries = move || kinds.get().into_iter().enumerate().map(&entry).collect_view();
    let training = form.field(
        "Training items",
        "train_items",
        Number,
        "How many other questions of each dataset an intervention may learn from.",
    );
    let split = SettingInfo {
        name: "split".into(),
        meaning: "The items to measure. Try settings on the validation items, so that the test items stay unseen."
            .into(),
        default: "test".into(),
        kind: Text,
        choices: vec!["test".into(), "validation".into()],
    };
    vec![
        html::span("quiet small", "Each is compared with the model as it is, on the same items."),
        entries.into_any(),
        buttons,
        training,
        form.setting("split", &split),
    ]
}
