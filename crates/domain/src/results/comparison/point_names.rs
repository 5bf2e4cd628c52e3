//! Names the points of a series by what tells them apart.

use super::{SeriesPoint, SeriesView};
use std::collections::BTreeSet;

/// The name of the model itself, in a series of its adapters or checkpoints.
const BASE: &str = "base";

impl SeriesView {
    /// A short name for each point: its model's or its adapter's, and its judge and its effort where those differ.
    pub fn point_names(&self) -> Vec<String> {
        let is_of_adapters = self.stops.iter().any(|point| point.adapter.is_some());
        let model = |point: &SeriesPoint| {
            if is_of_adapters { point.adapter.clone().unwrap_or(BASE.into()) } else { point.model.clone() }
        };
        let short = |name: &dyn Fn(&SeriesPoint) -> String| {
            let names = Vec::from_iter(self.stops.iter().map(name));
            let names = Vec::from_iter(names.iter().map(String::as_str));
            training_steps(&names).unwrap_or_else(|| short_names(&names))
        };
        let judges = self
            .differs_in(|point| &point.settings.judge)
            .then(|| short(&|point| point.settings.judge.clone().unwrap_or("no judge".into())));
        let effort = |point: &SeriesPoint| {
            Some(point.settings.effort.clone()).filter(|it| !it.is_empty()).unwrap_or("default".into())
        };
        let efforts = self.differs_in(|point| &point.settings.effort).then(|| self.stops.iter().map(effort).collect());
        let models = (self.differs_in(model) || judges.is_none() && efforts.is_none()).then(|| short(&model));
        let parts: Vec<Vec<String>> = [models, judges, efforts].into_iter().flatten().collect();
        (0..self.stops.len()).map(|index| Vec::from_iter(parts.iter().map(|part| &*part[index])).join(", ")).collect()
    }
}

/// If the models are one model and then checkpoints such as `out/checkpoint-100`, names the checkpoints by their steps.
fn training_steps(models: &[&str]) -> Option<Vec<String>> {
    let step = |model: &&str| Some(model.rsplit_once("checkpoint-")?.1.parse::<u64>().ok()?.to_string());
    let (first, later) = models.split_first()?;
    let steps: Vec<String> = later.iter().map(step).collect::<Option<_>>()?;
    let are_distinct = BTreeSet::from_iter(&steps).len() == steps.len();
    (step(first).is_none() && !steps.is_empty() && are_distinct).then(|| [vec![BASE.into()], steps].concat())
}

/// Shortens the models' names by removing the words that all of them begin or end with.
fn short_names(models: &[&str]) -> Vec<String> {
    let is_break = |c: char| matches!(c, '/' | '-' | '_' | ':');
    let words: Vec<Vec<&str>> = models.iter().map(|model| model.split_inclusive(is_break).collect()).collect();
    let fewest = words.iter().map(Vec::len).min().unwrap_or(0).saturating_sub(1);
    let start = (0..fewest).take_while(|&index| words.iter().all(|parts| parts[index] == words[0][index])).count();
    let is_shared =
        |&back: &usize| words.iter().all(|parts| parts[parts.len() - back] == words[0][words[0].len() - back]);
    let end = (1..=fewest - start).take_while(is_shared).count();
    let short =
        words.iter().map(|parts| parts[start..parts.len() - end].concat().trim_end_matches(is_break).to_string());
    if models.iter().all(|model| *model == models[0]) {
        (1..=models.len()).map(|number| format!("Run {number}")).collect()
    } else {
        short.collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn models_are_named_by_what_tells_them_apart() {
        let check = |models: &[&str], expected: &[&str]| assert_eq!(super::short_names(models), expected);
        check(&["./out/checkpoint-100", "./out/checkpoint-1000"], &["100", "1000"]);
        check(&["lab/Small-135M-Instruct", "lab/Small-1.7B-Instruct"], &["135M", "1.7B"]);
        check(&["base", "base-tuned", "x/base"], &["base", "base-tuned", "x/base"]);
        check(&["control:faithful", "control:post-hoc"], &["faithful", "post-hoc"]);
        check(&["a/m", "a/m"], &["Run 1", "Run 2"]);
    }
}
