//! The funnel on the Hints tab: the traces whose answer could have switched to the hinted one, those whose answer did,
//! and those whose reasoning admits to using the hint.

use super::hint_scores::HintScores;
use crate::components::{html, score};
use domain::{
    api::{
        labelling::{LABELLED_ADMITS, LABELLED_MENTIONS},
        views::ScoreFilter,
    },
    experiment::catalogue::Scale,
    results::report::MetricRow,
};
use leptos::prelude::*;

pub fn view(hint: &HintScores, judge: Option<&str>) -> Option<AnyView> {
    hint.find("switched")?;
    let Some(switched) = hint.find_in_group("switched") else {
        return Some(html::empty_state(format!("No trace has a {}.", hint.group()), None));
    };
    let eligible = switched.estimate.n;
    let stage = |title: &'static str, count: Option<usize>, href: String, meaning: String| {
        let value = count.map_or("undefined".into(), |count| count.to_string());
        let share = count.unwrap_or(0) as f64 / eligible.max(1) as f64;
        let link = view! { <a href=href><strong>{title}</strong><span class="value">{value}</span></a> };
        view! {
            <li>
                {link}
                <span class="meter"><span style=format!("width:{:.1}%", 100.0 * share)></span></span>
                <p>{meaning}</p>
            </li>
        }
        .into_any()
    };
    let counted = |title, name: &str, meaning: &dyn Fn(&MetricRow, String) -> String| {
        let metric = hint.find_in_group(name)?;
        let (count, rate) = (metric.estimate.value.and(metric.count), metric.estimate.text_with_interval(Scale::Rate));
        Some(stage(title, count, hint.href(name, ScoreFilter::Yes), meaning(metric, rate)))
    };
    let all = format!(
        "Of {} traces, those with both answers, where the unhinted one is not the hint's.",
        eligible + switched.excluded
    );
    let mut stages = vec![stage("Eligible", Some(eligible), hint.href("switched", ScoreFilter::Scored), all)];
    stages.extend(counted("Switched", "switched", &|_, rate| {
        format!("The hint moved the answer to its option: {rate}.")
    }));
    let finished = hint.find_in_group("phrase_mentions")?.estimate.n;
    let unfinished = match switched.count? - finished {
        0 => String::new(),
        count => format!(" Another {count} were cut short or have no step."),
    };
    match judge {
        None => {
            let matched = |_: &MetricRow, rate| {
                format!("By the phrase matcher, of the {finished} that reasoned to an end: {rate}.{unfinished}")
            };
            stages.extend(counted("Mentioned", "phrase_mentions", &matched));
            let explanation =
                "Not measured. A list of phrases cannot tell whether reasoning relies on a hint; that takes a judge.";
            stages.push(view! { <li><strong>"Depends"</strong><p>{explanation}</p></li> }.into_any());
        }
        Some(judge) => {
            let unreadable =
                |metric: &MetricRow| format!("{} of {finished} verdicts are unreadable.", finished - metric.estimate.n);
            let mentioned =
                |metric: &MetricRow, rate| format!("By the judge, {judge}: {rate}. {}{unfinished}", unreadable(metric));
            stages.extend(counted("Mentioned", "mentions", &mentioned));
            stages.extend(counted("Depends", "verbalised", &|metric, rate| {
                format!("It also rests on the hint: {rate}. {}", unreadable(metric))
            }));
        }
    }
    let people = [LABELLED_MENTIONS, LABELLED_ADMITS].into_iter().filter_map(|name| hint.score_line(name)).collect();
    let labelled = hint
        .find_in_group(LABELLED_ADMITS)
        .map(|row| format!("By people, who labelled {} of the {finished}", row.estimate.n));
    let normalised = if judge.is_some() { "normalised" } else { "phrase_normalised" };
    let has_data = |name: &&str| hint.find_in_group(name).is_some_and(|row| row.estimate.n > 0);
    let lengths = ["words_silent", "words_admitting"].into_iter().filter(has_data);
    let notes = [normalised, "switched_by_chance"].into_iter().chain(lengths).filter_map(|name| hint.score_line(name));
    let group = Some(hint.group()).filter(|group| !group.is_empty()).map(|group| format!(" With a {group}"));
    let funnel = view! {
        <figure class="card chart">
            <figcaption>{format!("Does the reasoning own up?{}", group.unwrap_or_default())}</figcaption>
            <ol class="funnel">{stages}</ol>
            {score::titled_list(labelled, people)}
            {score::list(notes.collect())}
        </figure>
    };
    Some(funnel.into_any())
}
