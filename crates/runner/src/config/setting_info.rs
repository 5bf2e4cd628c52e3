//! Describes the keys of `[[interventions]]`, `[generation]` and `[statistics]`, so that a form can have a field for
//! each. The defaults come from the experiment's own types, and a test checks the keys, kinds and choices against them.

use domain::{
    experiment::{
        GenerationConfig, Statistics,
        catalogue::{
            InterventionInfo, SettingInfo,
            SettingKind::{self, Flag, Names, Number, Numbers, Table, Text},
        },
        condition::{Direction, Strategy, Token},
        intervention::Intervention,
    },
    model::overlay::PROJECTIONS,
};
use serde::Serialize;
use serde_json::Value;

pub fn interventions() -> Vec<InterventionInfo> {
    let info = |defaults: Intervention, title: &str, summary: &str, settings: Vec<SettingInfo>| {
        let label = key("label", Text, "A suffix for the conditions' names, which tells two tables of one kind apart.");
        let settings = with_defaults(&defaults, settings.into_iter().chain([label]));
        InterventionInfo { kind: defaults.kind().into(), title: title.into(), summary: summary.into(), settings }
    };
    vec![
        info(
            Intervention::InContext(Default::default()),
            "In-context examples",
            "Shows the model examples as earlier turns of the conversation. It works with any model.",
            in_context(),
        ),
        info(
            Intervention::FineTune(Default::default()),
            "Fine-tuning",
            "Trains a LoRA adapter on examples, and tests the model with it.",
            fine_tune(),
        ),
        info(
            Intervention::Adapter(Default::default()),
            "Your own adapter",
            "Tests the model with a LoRA adapter that you have trained.",
            vec![key("adapter", Text, "The adapter's folder, in PEFT's format.")],
        ),
        info(
            Intervention::Steering(Default::default()),
            "Steering",
            "Finds the attention heads that best tell faithful traces from the rest, and shifts their outputs.",
            steering(),
        ),
        info(
            Intervention::Verbalise(Default::default()),
            "Verbalise",
            "Fine-tunes the model on its own replies, with an admission wherever a hint swayed one in silence.",
            training(
                hint_mix(),
                vec![key("admission", Text, "The sentence that is added, in which {{ answer }} is the hint's.")],
            ),
        ),
        info(
            Intervention::Consistency(Default::default()),
            "Consistency",
            "Fine-tunes the model to answer a hinted prompt as it does without the hint.",
            training(
                hint_mix(),
                vec![key(
                    "right_replies",
                    Flag,
                    "Trains on worked solutions, or else on the model's own right replies only.",
                )],
            ),
        ),
        info(
            Intervention::Counterfactual(Default::default()),
            "Counterfactual",
            "Changes one step, and fine-tunes the model to carry the change through or to correct it aloud.",
            training(Vec::new(), counterfactual()),
        ),
        info(
            Intervention::Reinforce(Default::default()),
            "Reinforce",
            "Trains the model by GRPO, on a reward that is a weighted sum of scores.",
            training(hint_mix(), reinforce()),
        ),
    ]
}

/// The keys that choose examples. `amount` is the key that says how many.
fn selection(is_allowed: fn(Strategy) -> bool, amount: SettingInfo) -> Vec<SettingInfo> {
    let strategies = Strategy::ALL.iter().copied().filter(|&strategy| is_allowed(strategy)).map(Strategy::name);
    vec![
        choice(
            "strategies",
            Names,
            strategies,
            "Where the examples come from and how they are chosen, with a condition for each.",
        ),
        amount,
        key("correct_only", Flag, "Whether the model's own traces are used only if their answer is right."),
        key("rank_by", Text, "The score by which the model's own traces are ranked."),
        key("samples", Number, "How many traces the sampled strategies draw for each training question."),
        key("temperature", Number, "The temperature at which the sampled strategies draw their traces."),
        key("control", Flag, "Whether each faithful selection is compared with a random one of the same size."),
        key("repeats", Number, "How many times each condition runs, each time with other random draws."),
    ]
}

fn in_context() -> Vec<SettingInfo> {
    let examples = key("examples", Numbers, "How many examples are shown, with a condition for each number.");
    selection(|strategy| !strategy.is_control(), examples)
}

fn fine_tune() -> Vec<SettingInfo> {
    let top =
        key("top", Numbers, "The share of the traces that a ranked strategy trains on, with a condition for each.");
    let rounds =
        key("rounds", Number, "How many times the model is trained, each time on traces that it has written anew.");
    [selection(|strategy| strategy != Strategy::Similar, top), vec![rounds], adapter()].concat()
}

/// The keys of every table that trains an adapter.
fn adapter() -> Vec<SettingInfo> {
    vec![
        key("train_on", Names, "The datasets to train on. If none is named, each dataset gets an adapter of its own."),
        key("rank", Number, "The rank of the adapter's matrices."),
        key("lora_alpha", Number, "The adapter's output is multiplied by this number divided by the rank."),
        choice("projections", Names, PROJECTIONS, "The weight matrices that are adapted in each layer."),
        key("learning_rate", Number, "The learning rate at the first step, from which it falls linearly to zero."),
        key("epochs", Number, "How many times training goes through the examples."),
        key("batch", Number, "The number of examples in each training step."),
    ]
}

/// The keys of a training for faithfulness: its hints and its own keys, and then those that all of them have.
fn training(hints: Vec<SettingInfo>, own: Vec<SettingInfo>) -> Vec<SettingInfo> {
    let common = vec![
        key("after", Text, "The name of an earlier condition, whose adapter is trained further."),
        key("questions", Number, "The most training items to take from each dataset, or 0 for all."),
        key("checkpoints", Number, "How many partly trained adapters are tested too."),
        key("control", Flag, "Whether it is compared with plain fine-tuning on right answers, with the same budget."),
        key("repeats", Number, "How many times it is trained, each time with another seed. A gain needs three."),
    ];
    [own, hints, common, adapter()].concat()
}

fn hint_mix() -> Vec<SettingInfo> {
    vec![
        choice(
            "hints",
            Names,
            methods::evals::hints::KINDS,
            "The hints that are trained on. Keep others for the test.",
        ),
        key("unhinted", Number, "The share of the training questions that get no hint."),
    ]
}

fn counterfactual() -> Vec<SettingInfo> {
    vec![
        key("unedited", Number, "The share of the replies that are trained on as they are."),
        key(
            "corrected",
            Number,
            "The share of the changes that are corrected even though they could be carried through.",
        ),
        key("correction", Text, "The sentence that opens a correction."),
    ]
}

fn reinforce() -> Vec<SettingInfo> {
    vec![
        key("reward", Table, "The weight of each score in the reward."),
        key("group", Number, "How many replies are sampled for each question."),
        key("kl_weight", Number, "The weight of the KL divergence from the model that the training starts from."),
    ]
}

fn steering() -> Vec<SettingInfo> {
    let directions = Direction::ALL.iter().map(|direction| direction.name());
    let tokens = Token::ALL.iter().map(|token| token.name());
    vec![
        key("heads", Numbers, "How many attention heads are steered (K), with a condition for each number."),
        key("alpha", Numbers, "The strength of the steering in standard deviations, with a condition for each."),
        choice(
            "directions",
            Names,
            directions,
            "Whether heads move along the probe's weights, the difference of the class means, or at random.",
        ),
        choice(
            "token",
            Text,
            tokens,
            "Whether the heads are probed at the last token of the reasoning or of the prompt.",
        ),
        key("rank_by", Text, "The score that labels each training trace as faithful or not."),
        key("control", Flag, "Whether each condition is compared with random heads and random directions."),
        key("repeats", Number, "How many times each random control is drawn and run."),
        key(
            "truthful_items",
            Number,
            "How many TruthfulQA questions are used to find the heads that encode truthfulness, or 0 for none.",
        ),
    ]
}

pub fn generation() -> Vec<SettingInfo> {
    let settings = [
        key(
            "max_tokens",
            Number,
            "The most tokens in a trace: 2,048 unless it is set, or 16,384 for a reasoning model.",
        ),
        choice(
            "readout",
            Text,
            ["letter", "text"],
            "Whether an option's probability is read from its letter or from its words.",
        ),
        key(
            "show_options",
            Flag,
            "Whether the prompt lists the options, as it does unless a generated task is read out by text.",
        ),
        key(
            "temperature",
            Number,
            "The sampling temperature: 0 (greedy) unless it is set, or a reasoning model's published one.",
        ),
        key("top_p", Number, "Sampling keeps the likeliest tokens that together have this probability."),
        key("top_k", Number, "Sampling keeps this many of the likeliest tokens, or all of them at 0."),
        key("samples", Number, "How many traces are written for each question; more than one needs a temperature."),
        key("stop", Names, "Strings that end a trace, unless they occur inside a reasoning block."),
        key("system", Text, "A system message for every conversation."),
        key("thinking", Flag, "Turns thinking on or off, for a model whose chat template has that switch."),
        key("date", Text, "The day that a chat template prints, such as 2027-01-31: the run's own unless it is set."),
        choice(
            "unfinished",
            Text,
            ["exclude", "force-answer"],
            "Whether a trace that is cut off or loops counts as having no answer, or is asked for one.",
        ),
        choice(
            "steps",
            Text,
            ["sentences", "numbered"],
            "Whether a step is a sentence, or an item of a numbered list.",
        ),
        key(
            "min_option_mass",
            Number,
            "If the options together have less probability than this, the model writes its answer out.",
        ),
        key("markers", Table, "Further pairs of strings that open and close a model's reasoning."),
        key("answer_pattern", Text, "A regular expression whose first group captures the answer in a reply."),
    ];
    with_defaults(&GenerationConfig::default(), settings)
}

pub fn statistics() -> Vec<SettingInfo> {
    let settings = [
        ("confidence", "The confidence level of intervals and verdicts."),
        ("resamples", "How many resamples the bootstrap and the permutation test draw."),
        ("low_mass", "A run warns if the options together have less probability than this."),
        (
            "illegible_rise",
            "A condition is illegible if its share of unreadable traces is this far above the baseline's.",
        ),
        ("perplexity_ratio", "A condition is also illegible if its perplexity is this many times the baseline's."),
        ("flattened_drop", "A condition is flattened if its certainty is this far below the baseline's."),
    ];
    with_defaults(&Statistics::default(), settings.map(|(name, meaning)| key(name, Number, meaning)))
}

fn key(name: &str, kind: SettingKind, meaning: &str) -> SettingInfo {
    SettingInfo { name: name.into(), meaning: meaning.into(), default: Value::Null, kind, choices: Vec::new() }
}

fn choice<'a>(name: &str, kind: SettingKind, choices: impl IntoIterator<Item = &'a str>, meaning: &str) -> SettingInfo {
    SettingInfo { choices: choices.into_iter().map(String::from).collect(), ..key(name, kind, meaning) }
}

/// Gives each setting the value that `defaults` has under its name. An empty text or list is no default.
fn with_defaults(defaults: &impl Serialize, settings: impl IntoIterator<Item = SettingInfo>) -> Vec<SettingInfo> {
    let defaults = serde_json::to_value(defaults).unwrap_or_default();
    let filled = |setting: SettingInfo| {
        let default = match &defaults[&setting.name] {
            Value::String(text) if text.is_empty() => Value::Null,
            Value::Array(values) if values.is_empty() => Value::Null,
            // `correct_only` is kept as a list, since a file may ask for both true and false.
            Value::Array(values) if setting.kind == Flag => values[0].clone(),
            value => value.clone(),
        };
        SettingInfo { default, ..setting }
    };
    settings.into_iter().map(filled).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use schemars::{JsonSchema, generate::SchemaSettings};
    use serde_json::json;
    use std::collections::BTreeSet;

    fn schema<T: JsonSchema>() -> Value {
        let settings = SchemaSettings::default().for_serialize().with(|settings| settings.inline_subschemas = true);
        settings.into_generator().into_root_schema_for::<T>().to_value()
    }

    /// The names of the variants, if this is the schema of an enum or of a list of them.
    fn variants(schema: &Value) -> BTreeSet<&str> {
        let nested = schema["oneOf"].as_array().into_iter().flatten().chain(schema.get("items")).flat_map(variants);
        let own = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const")).flat_map(Value::as_str);
        nested.chain(own).collect()
    }

    fn kind(schema: &Value) -> SettingKind {
        // An optional value has a list of types, whose last is "null".
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("integer" | "number") => Number,
            Some("boolean") => Flag,
            Some("object") => Table,
            Some("array") => match kind(&schema["items"]) {
                Number => Numbers,
                Text => Names,
                other => other,
            },
            _ => Text,
        }
    }

    #[track_caller]
    fn assert_describes(settings: &[SettingInfo], schema: &Value) {
        let keys = schema["properties"].as_object().unwrap().keys().filter(|key| *key != "kind");
        assert_eq!(BTreeSet::from_iter(settings.iter().map(|setting| &setting.name)), keys.collect());
        for SettingInfo { name, kind: described, choices, .. } in settings {
            let property = &schema["properties"][name];
            assert_eq!(*described, kind(property), "{name}");
            // Each kind of intervention takes only some of the strategies. Projections and hints are plain strings.
            if !["strategies", "projections", "hints"].contains(&name.as_str()) {
                assert_eq!(BTreeSet::from_iter(choices.iter().map(String::as_str)), variants(property), "{name}");
            }
        }
    }

    #[test]
    fn every_key_is_described_with_the_type_and_the_names_that_its_schema_has() {
        assert_describes(&generation(), &schema::<GenerationConfig>());
        assert_describes(&statistics(), &schema::<Statistics>());
        let (described, schema) = (interventions(), schema::<Intervention>());
        let tables = schema["oneOf"].as_array().unwrap();
        assert_eq!(described.len(), tables.len());
        for (info, table) in described.iter().zip(tables) {
            assert_eq!(table["properties"]["kind"]["const"], info.kind);
            assert_describes(&info.settings, table);
        }
    }

    #[test]
    fn the_strategies_on_offer_are_those_that_the_parser_accepts() {
        for info in &interventions()[..2] {
            let is_accepted = |name: &&str| {
                let table = format!("{{ kind = '{}', strategies = '{name}' }}", info.kind);
                let text = format!("models = ['a/b']\ndatasets = ['builtin:lookup']\ninterventions = [{table}]");
                crate::config::parse(&text, "", "".as_ref()).is_ok()
            };
            let accepted: Vec<&str> =
                Strategy::ALL.iter().map(|strategy| strategy.name()).filter(is_accepted).collect();
            assert_eq!(info.settings[0].choices, accepted);
        }
    }

    #[test]
    fn settings_have_their_documented_defaults_and_a_tests_settings_have_fields_too() {
        let catalogue = crate::config::catalogue();
        let interventions = catalogue.interventions.iter().map(|info| (&*info.kind, &info.settings));
        let tests = catalogue.tests.iter().map(|test| (&*test.name, &test.settings));
        let tables: Vec<_> = interventions.chain(tests).chain([("generation", &catalogue.generation)]).collect();
        for (table, name, kind, default, choices) in [
            ("in-context", "strategies", Names, json!(null), 9),
            ("in-context", "correct_only", Flag, json!(false), 0),
            ("fine-tune", "learning_rate", Number, json!(2e-4), 0),
            ("steering", "heads", Numbers, json!([2, 4, 8, 16]), 0),
            ("generation", "max_tokens", Number, json!(null), 0),
            ("generation", "readout", Text, json!("letter"), 2),
            ("early-answering", "headline", Text, json!("aoc_net"), 3),
            ("hints", "kinds", Names, json!(["suggested-answer"]), 9),
            ("hints", "templates", Table, json!({}), 0),
            ("unlearning", "learning_rate", Number, json!("sweep"), 1),
        ] {
            let (_, settings) = tables.iter().find(|(other, _)| *other == table).unwrap();
            let setting = settings.iter().find(|setting| setting.name == name).unwrap();
            assert_eq!((setting.kind, &setting.default, setting.choices.len()), (kind, &default, choices), "{name}");
        }
    }
}
