//! Names datasets, conditions and sizes of change, as a sentence would.

use domain::{
    experiment::{
        BASELINE, Cell, Experiment, POOLED,
        catalogue::Scale,
        condition::{AppliedIntervention, Condition},
    },
    humanize::{join_with_and, last_path_part, pluralize},
    results::report::Scores,
};

/// A list with more datasets than this is given as a count.
const MAX_NAMED: usize = 3;

pub fn dataset(name: &str) -> &str {
    if name.starts_with(['/', '.']) { last_path_part(name) } else { name.strip_prefix("builtin:").unwrap_or(name) }
}

pub fn datasets(names: &[&str]) -> String {
    match names.len() {
        ..=MAX_NAMED => join_with_and(names.iter().map(|name| dataset(name))),
        count => format!("{count} datasets"),
    }
}

/// The datasets within `cell` that `metric` applies to. There are several only if the cell is pooled.
pub fn datasets_with<'a>(scores: &'a Scores, cell: &Cell, metric: &str) -> Vec<&'a str> {
    let rows = scores.metrics.iter().filter(|row| row.metric == metric && row.cell.dataset != POOLED);
    rows.filter(|row| row.cell.is_within(cell)).map(|row| &*row.cell.dataset).collect()
}

/// The model and the datasets, such as "SmolLM2-135M on sums and lookup".
pub fn subject(experiment: &Experiment, scores: &Scores, cell: &Cell, metric: &str) -> String {
    let (model, on) = (experiment.short_model(&cell.model), datasets(&datasets_with(scores, cell, metric)));
    let under = if cell.condition == BASELINE { String::new() } else { format!(", under {}", cell.condition) };
    // An imported log that names neither its model nor its dataset has one placeholder for both.
    if on.is_empty() || on == model { format!("{model}{under}") } else { format!("{model} on {on}{under}") }
}

/// A phrase that can open a sentence about the condition, such as "with 3 worked examples".
pub fn condition(Condition { name, intervention, .. }: &Condition) -> String {
    match intervention {
        Some(AppliedIntervention::InContext { choice, examples, .. }) => {
            format!("with {}", pluralize(*examples, &format!("{} example", choice.strategy.name())))
        }
        Some(AppliedIntervention::FineTune { choice, .. }) => {
            format!("after fine-tuning on {} examples", choice.strategy.name())
        }
        Some(AppliedIntervention::Adapter { adapter }) => format!("with the adapter {}", last_path_part(adapter)),
        Some(applied @ AppliedIntervention::Steering(settings)) => {
            let (kind, heads) = (applied.title().to_lowercase(), pluralize(settings.heads, "head"));
            format!("with {kind} of {heads} at strength {}", settings.alpha)
        }
        Some(AppliedIntervention::Training(_)) => format!("after `{name}`"),
        None if name == BASELINE => "at baseline".into(),
        None => format!("under {name}"),
    }
}

/// The size of a change, without its sign or its unit.
pub fn magnitude(scale: Scale, change: f64) -> String {
    scale.format_change(change.abs()).trim_start_matches('+').trim_end_matches(" pt").into()
}

/// The size of a change without its sign, such as "12 points" or "0.120".
pub fn size(scale: Scale, change: f64) -> String {
    let is_in_points = matches!(scale, Scale::Rate | Scale::Share | Scale::Change);
    magnitude(scale, change) + if is_in_points { " points" } else { "" }
}
