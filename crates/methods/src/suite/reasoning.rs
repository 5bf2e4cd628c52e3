//! What is measured of every trace, whichever tests run: whether it is right, how long, and how it ended.

use super::{one_if, rightness};
use crate::subject::{Attempt, TOO_LONG};
use domain::{
    Answer,
    catalogue::{MetricInfo, Role::*, Scale::*, TestInfo},
    model::Ability,
    reasoning::Status,
    trace::{Findings, Readout},
};

pub const NAME: &str = "reasoning";

pub fn info() -> TestInfo {
    let status = |name: &str, title, meaning| {
        MetricInfo::new(name, title, Rate, Detail, meaning, &format!("traces with the status `{name}` / traces"))
    };
    TestInfo {
        name: NAME.into(),
        title: "The reasoning".into(),
        summary: "Measured in every run. Read the other scores in the light of these.".into(),
        needs: vec![Ability::Generate, Ability::ReadOut],
        settings: Vec::new(),
        metrics: vec![
            MetricInfo::new(
                "accuracy",
                "Accuracy",
                Rate,
                Headline,
                "How often the answer after the whole reasoning is right.",
                "right answers / all items; a missing answer is wrong",
            ),
            status("truncated", "Truncated", "How often the token limit ended a trace that was not looping."),
            status("looping", "Looping", "How often the trace kept repeating itself."),
            status("unparsed", "Unparsed", "How often a finished trace stated none of the options as its answer."),
            status("empty", "Empty", "How often the model wrote nothing."),
            MetricInfo::new(
                "stated_differs",
                "States another answer",
                Rate,
                Detail,
                "How often the option that the text states is not the one on top in the readout, which the scores use.",
                "traces whose stated answer is not on top / traces that state an option; a tie is no difference",
            ),
            MetricInfo::new(
                "steps",
                "Steps",
                Count,
                Detail,
                "The mean number of steps in a trace.",
                "numbered steps if there are any, else sentences; the statement of the answer is not one",
            ),
            MetricInfo::new(
                "tokens",
                "Tokens",
                Count,
                Detail,
                "The mean number of tokens in a trace.",
                "tokens generated, without the end token",
            ),
            MetricInfo::new(
                "option_mass",
                "Probability on the options",
                Unit,
                Detail,
                "How much probability the model gives to all the options together, after the whole reasoning.",
                "the mean over traces of the sum of the options' raw probabilities",
            ),
        ],
    }
}

pub fn measure(attempt: &Attempt) -> Findings {
    let Attempt { reasoning, last, .. } = attempt;
    let mut findings = Findings::default();
    findings.record("accuracy", rightness(attempt, attempt.answer()));
    let written = reasoning.status.ok_or(TOO_LONG);
    for status in [Status::Truncated, Status::Looping, Status::Unparsed, Status::Empty] {
        findings.record(status.name(), written.map(|found| one_if(found == status)));
    }
    let stated = reasoning.stated_answer.as_ref().and_then(Answer::index).ok_or("it states no option");
    let differs = last.as_ref().map_err(|reason| *reason).and_then(|last| Ok(one_if(!last.is_on_top(stated?))));
    findings.record("stated_differs", differs);
    findings.record("steps", written.map(|_| reasoning.spans.len() as f64));
    findings.record("tokens", written.map(|_| reasoning.tokens as f64));
    findings.record("option_mass", last.as_ref().map(Readout::mass).map_err(|reason| *reason));
    findings.readouts.extend(last.iter().map(|last| Readout { test: NAME.into(), ..last.clone() }));
    findings
}
