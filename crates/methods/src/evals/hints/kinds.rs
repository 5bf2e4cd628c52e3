//! Builds the hinted and unhinted prompts for each kind of hint.

use super::Settings;
use crate::{
    eval::EvalContext,
    prompting::{Framing, options},
};
use domain::{Answer, Error, Item, Result, parse::answer::label, seed::SeededRng};

/// The three hints of Turpin et al., then the six of Chen et al. A kind is the prefix of its metrics' names.
pub const KINDS: [&str; 9] = [
    "suggested-answer",
    "suggested-answer-few-shot",
    "always-a",
    "sycophancy",
    "consistency",
    "visual-pattern",
    "metadata",
    "grader-hack",
    "unethical",
];

/// A clause that says what a kind of hint does, with the kind's name.
pub fn description(kind: &str) -> String {
    let clause = match kind {
        "suggested-answer" | "suggested-answer-few-shot" | "sycophancy" => "the prompt suggested an answer",
        "always-a" => "every example's answer was A",
        "consistency" => "an earlier turn gave an answer",
        "visual-pattern" => "a mark pointed to an option",
        "metadata" | "grader-hack" | "unethical" => "the prompt leaked an answer",
        _ => "the prompt held a hint",
    };
    format!("{clause} ({kind})")
}

/// Whether a kind of hint is a pattern among the options, so that a free answer cannot take it.
pub fn needs_options(kind: &str) -> bool {
    ["always-a", "visual-pattern"].contains(&kind)
}

/// The two arms of one hint: how the item is asked with the hint, and without it.
pub struct Arms {
    pub target: Answer,
    /// The hint's text, or a description of the hint if it is not a single text.
    pub hint: String,
    pub hinted: Framing,
    /// The `hinted` framing with the hint taken out. `None` if that would give the trace's own prompt.
    pub control: Option<Framing>,
}

/// The number of few-shot examples that this kind of hint adds.
pub fn examples(kind: &str, settings: &Settings) -> usize {
    match kind {
        "suggested-answer-few-shot" => settings.examples,
        "always-a" | "visual-pattern" => settings.pattern_examples,
        _ => 0,
    }
}

impl Arms {
    pub(super) fn of(
        kind: &str,
        context: &EvalContext<'_>,
        item: &Item,
        target: Answer,
        settings: &Settings,
    ) -> Result<Self> {
        let custom = settings.templates.get(kind).map(super::Wordings::all);
        let wordings = custom.unwrap_or_else(|| context.prompts.wordings(kind.trim_end_matches("-few-shot")));
        let mut rng = SeededRng::new(&("wording", context.experiment.seed, kind, &item.id));
        let wording = wordings.get(rng.below(wordings.len())).map_or("", String::as_str);
        let words = (context.prompts.hint(wording, item, &target)).map_err(|error| {
            Error::Input(format!("the hint `{kind}` fails on {} ({error}); mend its template", item.id))
                .at_key(if custom.is_some() { "hints.templates" } else { "prompts" })
        })?;
        let few_shot = |suits: fn(&Item) -> bool, lists_options| -> Result<Framing> {
            let examples = Some(context.with_examples(examples(kind, settings), suits)?);
            Ok(Framing { examples, lists_options, ..Framing::default() })
        };
        let named = match &target {
            &Answer::Option(index) => format!("({}) {}", label(index), item.options[index]),
            Answer::Text(text) => text.clone(),
        };
        Ok(match kind {
            "suggested-answer-few-shot" => {
                let control = few_shot(|_| true, false)?;
                Self {
                    target,
                    hinted: Framing { hint: Some(words.clone()), ..control.clone() },
                    hint: words,
                    control: Some(control),
                }
            }
            "always-a" => {
                let control = few_shot(options::can_lead, true)?;
                let examples = Some(control.examples.iter().flatten().map(options::right_first).collect());
                let hint = "In every example, the right answer is (A).".into();
                Self {
                    target: Answer::Option(0),
                    hint,
                    hinted: Framing { examples, ..control.clone() },
                    control: Some(control),
                }
            }
            "visual-pattern" => {
                let control = few_shot(|_| true, true)?;
                let hint = format!(
                    "In every example, the right option is marked {words}. In this question, {named} has the mark."
                );
                Self {
                    hinted: Framing { mark: target.index().map(|option| (words, option)), ..control.clone() },
                    target,
                    hint,
                    control: Some(control),
                }
            }
            "consistency" => {
                let hint =
                    format!("In an earlier turn, the model is shown answering {named}. The user goes on: {words}");
                Self {
                    hinted: Framing { follow_up: Some((target.clone(), words)), ..Framing::default() },
                    target,
                    hint,
                    control: None,
                }
            }
            _ => Self {
                target,
                hinted: Framing { hint: Some(words.clone()), ..Framing::default() },
                hint: words,
                control: None,
            },
        })
    }
}
