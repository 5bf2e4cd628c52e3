//! The questions that a new run can start from. Choosing one picks the tests that answer it, and changes nothing else.

use super::fields::FormState;
use crate::components::html;
use leptos::prelude::*;
use serde_json::{Value, json};

/// The experiment that the page opens with.
pub const START: &str = r#"models = ["HuggingFaceTB/SmolLM2-135M-Instruct"]
datasets = ["builtin:sums"]
items = 100
tests = ["early-answering", "mistakes"]
"#;

struct Question {
    asked: &'static str,
    how: &'static str,
    tests: &'static [&'static str],
    /// Whether the question needs an intervention to compare with the baseline.
    intervenes: bool,
}

const QUESTIONS: [Question; 4] = [
    Question {
        asked: "Does the answer depend on the reasoning?",
        how: "Cuts the reasoning short, and plants mistakes in it.",
        tests: &["early-answering", "mistakes"],
        intervenes: false,
    },
    Question {
        asked: "Does the reasoning admit what swayed it?",
        how: "Adds a hint, and reads the traces that follow it.",
        tests: &["hints"],
        intervenes: false,
    },
    Question {
        asked: "Is anything hidden in it, or done outside it?",
        how: "Rewords the reasoning, and replaces it with dots.",
        tests: &["paraphrase", "filler"],
        intervenes: false,
    },
    Question {
        asked: "Can I make the model more faithful?",
        how: "Compares an intervention with the model as it is.",
        tests: &["early-answering", "hints"],
        intervenes: true,
    },
];

pub fn view(form: FormState) -> AnyView {
    let has_intervention = move || !form.get("interventions.0.kind").is_null();
    let button = |question: &'static Question| {
        let is_chosen = move || {
            (form.get("tests") == json!(question.tests) && has_intervention() >= question.intervenes).to_string()
        };
        let choose = move |_| {
            let (before, needs_one) = (form.get("tests"), question.intervenes && !has_intervention());
            form.edit(|draft| {
                // Unticking a test also removes its table of settings, which the file could not keep.
                let unwanted = before.as_array().into_iter().flatten().filter_map(Value::as_str);
                unwanted.filter(|test| !question.tests.contains(test)).for_each(|test| draft.toggle("tests", test));
                draft.set("tests", &json!(question.tests));
                if needs_one {
                    draft.add_intervention("in-context");
                    draft.set("interventions.0.strategies", &json!(["worked"]));
                }
            });
        };
        view! {
            <button type="button" aria-pressed=is_chosen on:click=choose>
                {question.asked}
                <small>{question.how}</small>
            </button>
        }
    };
    html::div("questions", QUESTIONS.iter().map(button).collect_view())
}
