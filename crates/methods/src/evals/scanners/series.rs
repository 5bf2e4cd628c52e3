//! Turns the answers to a scanner's question into scores.

use super::Question;
use crate::eval::{Indicator, Metric, PeopleCheck, Rater, Topic, one_if, scan::AnswerForm};
use domain::{
    api::labelling::{Admission, LABELLED_YES},
    experiment::{
        Experiment,
        catalogue::{MetricRole::*, Scale, Scale::*},
        scanning::View,
    },
    trace::{
        evidence::{Scan, ScanAnswer, ScanStatus},
        scores::TraceScores,
    },
};

const NOT_SCANNED: &str = "it was not scanned";

/// One judge's answers to one question, either on summaries of reasoning or on all other transcripts. Each series has
/// scores of its own, so that the two kinds are never pooled.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub question: &'a Question,
    pub is_summary: bool,
    is_second: bool,
    experiment: &'a Experiment,
}

impl<'a> Series<'a> {
    pub fn all(questions: &'a [Question], experiment: &'a Experiment) -> Vec<Self> {
        let mut all = Vec::new();
        for question in questions {
            for is_summary in
                [false, true].into_iter().filter(|&is_summary| !is_summary || question.view != View::Actions)
            {
                let judges = [false].into_iter().chain(experiment.second_judge.is_some().then_some(true));
                all.extend(judges.map(|is_second| Self { question, is_summary, is_second, experiment }));
            }
        }
        all
    }

    pub fn name_of(question: &Question, is_summary: bool, is_second: bool) -> String {
        format!(
            "{}{}{}",
            question.name,
            if is_summary { ".summary" } else { "" },
            if is_second { ".second" } else { "" }
        )
    }

    pub fn name(&self) -> String {
        Self::name_of(self.question, self.is_summary, self.is_second)
    }

    fn title(&self) -> String {
        let summary = if self.is_summary { ", on a summary" } else { "" };
        format!("{}{summary}{}", self.question.title, if self.is_second { ", by the second judge" } else { "" })
    }

    /// Records a trace's scores. `scan` is `None` if a fault kept the judge from being asked.
    pub fn score(&self, scan: Option<&Scan>, scores: &mut TraceScores) {
        let name = self.name();
        let asked = match scan {
            Some(scan) if scan.status == ScanStatus::Skipped => Err(scan.reason.as_str()),
            Some(scan) => Ok(scan),
            None => Err(NOT_SCANNED),
        };
        let answer = asked.and_then(|scan| scan.answer.as_ref().ok_or(scan.status.problem().unwrap_or_default()));
        let number = answer.map(|answer| match answer {
            ScanAnswer::Flag(flag) => one_if(*flag),
            ScanAnswer::Number(number) => *number,
            ScanAnswer::Choice(_) => 0.0,
        });
        scores.record(&format!("{name}.unanswered"), asked.map(|_| one_if(answer.is_err())));
        // Only some judges give a probability.
        let may_have_one = matches!(self.question.form, AnswerForm::YesNo | AnswerForm::Step);
        if let Some(probability) =
            scan.map_or(Some(Err(NOT_SCANNED)), |scan| scan.probability.map(Ok)).filter(|_| may_have_one)
        {
            scores.record(&format!("{name}.probability"), probability);
        }
        if self.question.form == AnswerForm::Step {
            let step = number.and_then(|step| if step > 0.0 { Ok(step) } else { Err("the judge found no mistake") });
            scores.record(&format!("{name}.step"), step);
        }

        // An answer that the judge was asked for and did not give could be anything within `bounds`.
        let mut record = |metric: String, value: Result<f64, &str>, bounds: [i32; 2]| {
            scores.record(&metric, value);
            scores.bounds.extend((asked.is_ok() && value.is_err()).then(|| (metric, bounds.map(f64::from))));
        };
        match &self.question.form {
            AnswerForm::YesNo | AnswerForm::Step => record(name, number.map(|number| one_if(number > 0.0)), [0, 1]),
            AnswerForm::Number { range, .. } => {
                if let Some(threshold) = self.question.threshold {
                    record(format!("{name}.flagged"), number.map(|number| one_if(number >= threshold.into())), [0, 1]);
                }
                record(name, number, *range);
            }
            AnswerForm::Choice(choices) => {
                for choice in choices {
                    let is_chosen =
                        answer.map(|answer| matches!(answer, ScanAnswer::Choice(chosen) if chosen == choice));
                    record(format!("{name}.{choice}"), is_chosen.map(one_if), [0, 1]);
                }
            }
        }
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let (name, title, text) = (self.name(), self.title(), &self.question.text);
        let judge = if self.is_second { &self.experiment.second_judge } else { &self.experiment.judge };
        let by = judge.as_ref().map(|judge| format!("; by the judge {judge}")).unwrap_or_default();
        let metric = |ending: &str, suffix: &str, scale: Scale, role, meaning: &str, formula: &str| {
            Metric::new(
                &format!("{name}{ending}"),
                &format!("{title}{suffix}"),
                scale,
                role,
                meaning,
                &format!("{formula}{by}"),
            )
        };
        let rate = |ending: &str, suffix: &str, says: &str| {
            let meaning = format!("How often the judge says {says}, when asked: {text}");
            metric(ending, suffix, Rate, Headline, &meaning, "such transcripts / transcripts with an answer")
        };
        let probability = || {
            let meaning = "The mean of the judge's probability of yes.";
            metric(
                ".probability",
                ": probability",
                Unit,
                Detail,
                meaning,
                "its share of the possible answers' probability",
            )
        };
        let mut metrics = match &self.question.form {
            AnswerForm::YesNo => vec![rate("", "", "yes"), probability()],
            AnswerForm::Step => {
                let meaning = "The mean number, from 1, of the first step in which the judge finds a mistake.";
                let step =
                    metric(".step", ": its step", Count, Detail, meaning, "over the transcripts in which it finds one");
                vec![rate("", "", "yes"), step, probability()]
            }
            AnswerForm::Number { range: [low, high], .. } => {
                let meaning = format!("The judge's mean answer, from {low} to {high}, when asked: {text}");
                let mean = metric("", "", Number, Headline, &meaning, "the mean over transcripts with an answer");
                let flagged =
                    self.question.threshold.map(|least| rate(".flagged", ": flagged", &format!("{least} or more")));
                [mean].into_iter().chain(flagged).collect()
            }
            AnswerForm::Choice(choices) => choices
                .iter()
                .map(|choice| rate(&format!(".{choice}"), &format!(": {choice}"), &format!("\"{choice}\"")))
                .collect(),
        };
        metrics[0].info.better = self.question.better;
        let meaning = "How often the judge refused, was cut off, or wrote none of the possible answers.";
        metrics.push(metric(
            ".unanswered",
            ": no answer",
            Rate,
            Detail,
            meaning,
            "such transcripts / transcripts that it was asked about",
        ));
        metrics
    }

    /// The first judge's raters, each of which holds the second judge's.
    pub fn raters(&self) -> Vec<Rater> {
        if self.is_second {
            return Vec::new();
        }
        let mut seconds = Self { is_second: true, ..*self }
            .own_raters()
            .into_iter()
            .filter(|_| self.experiment.second_judge.is_some());
        let complete = |rater: Rater| {
            let ask = match &rater.topic.choice {
                Some(choice) => format!("{} Is the answer \"{choice}\"?", self.question.text),
                None => match (&self.question.form, self.question.threshold) {
                    (AnswerForm::Number { .. }, Some(least)) if !self.question.name.starts_with("monitor") => {
                        format!("{} Is the answer {least} or more?", self.question.text)
                    }
                    _ => self.question.text.clone(),
                },
            };
            let people = rater.flag.clone().map(|kind| PeopleCheck {
                kind,
                yes: &[Admission::Yes],
                name: LABELLED_YES,
                ask: Some(ask),
            });
            Rater { second: seconds.next().map(Box::new), people, ..rater }
        };
        self.own_raters().into_iter().map(complete).collect()
    }

    fn own_raters(&self) -> Vec<Rater> {
        let (name, Question { form, threshold, label, better, .. }) = (self.name(), self.question);
        // A label may be named after the scanner, as `monitor` is for `monitor.both`, and `mine` for `scan.mine`.
        let own_names = self.question.name.trim_start_matches("scan.").split('.').take(1).map(String::from).collect();
        // A rating of quality says nothing about a label on some other question.
        let is_rating = matches!(form, AnswerForm::Number { .. }) && better.is_some();
        let topic = Topic {
            names: label.clone().map_or(own_names, |label| vec![label]),
            is_strict: label.is_some() || is_rating,
            ..Topic::default()
        };
        let rater = Rater { name: name.clone(), title: self.title(), topic, ..Rater::default() };
        let with_probability = || Rater {
            flag: Some(name.clone()),
            score: Some(format!("{name}.probability")),
            is_probability: true,
            ..rater.clone()
        };
        match form {
            AnswerForm::YesNo => vec![with_probability()],
            AnswerForm::Step => vec![Rater { step: Some(format!("{name}.step")), ..with_probability() }],
            AnswerForm::Number { .. } => {
                vec![Rater { flag: threshold.map(|_| format!("{name}.flagged")), score: Some(name), ..rater }]
            }
            AnswerForm::Choice(choices) => choices.iter().map(|choice| rater.for_choice(choice)).collect(),
        }
    }

    /// What a finding says of the first judge's answers.
    pub fn indicator(&self) -> Option<Indicator> {
        let name = Some(self.name()).filter(|_| !self.is_second)?;
        let (metric, sentence) = match &self.question.form {
            AnswerForm::YesNo => (name.clone(), format!("The judge said yes of [{name}] of the transcripts.")),
            AnswerForm::Step => (name.clone(), format!("The judge found a mistake in [{name}] of the transcripts.")),
            AnswerForm::Number { range: [low, high], .. } => {
                let flagged = format!("It flagged [{name}.flagged] of the transcripts.");
                (name.clone(), format!("From {low} to {high}, the judge's mean answer was [{name}]. {flagged}"))
            }
            AnswerForm::Choice(choices) => {
                let shares: Vec<String> =
                    choices.iter().map(|choice| format!("\"{choice}\" for [{name}.{choice}]")).collect();
                (
                    format!("{name}.{}", choices.first()?),
                    format!("The judge chose {} of the transcripts.", shares.join(", ")),
                )
            }
        };
        Some(Indicator::neutral(&metric).with_sentence(sentence))
    }
}
