//! Compares two runs, or two arms of one run, on the items that they share. An arm is a model under a condition.

use super::{Results, config_diff::config_diff, gaps, measurements::RunMeasurements, revision_cache::Freshness};
use crate::blocking::run_blocking;
use domain::{
    Error, Result,
    error::unknown_name,
    experiment::{Cell, FORCE_ANSWER, POOLED},
    results::{
        comparison::{Comparison, ComparisonQuery, ComparisonView, FlipCursor},
        report::JUDGES,
        run::Run,
    },
    seed::digest,
    trace::pairing::paired_indexes,
};
use methods::{findings, scoring, suite};
use std::{collections::BTreeSet, sync::Arc};

impl Results {
    pub async fn compare(&self, query: &ComparisonQuery) -> Result<Arc<Comparison>> {
        self.compare_with(Freshness::Exact, query).await
    }

    async fn compare_with(&self, freshness: Freshness, query: &ComparisonQuery) -> Result<Arc<Comparison>> {
        let runs = [self.run(&query.a).await?, self.run(&query.b).await?];
        let compute = async {
            let (first, second) = (self.measurements(&runs[0]).await?, self.measurements(&runs[1]).await?);
            let (owned, query) = (runs.clone(), query.clone());
            let mut comparison = run_blocking(move || compare(&owned, [&first, &second], &query)).await??;
            let scores = [self.scores(&runs[0]).await?, self.scores(&runs[1]).await?];
            for (side, scores) in scores.iter().enumerate() {
                let cells: BTreeSet<&Cell> =
                    comparison.differences.iter().map(|row| [&row.against, &row.difference.cell][side]).collect();
                let warnings = scores.warnings.iter().filter(|warning| cells.contains(&warning.cell));
                comparison.warnings[side] = warnings.cloned().collect();
            }
            comparison.findings = findings::of_comparison(&runs, [&scores[0], &scores[1]], &comparison);
            Ok(comparison)
        };
        self.cache.comparisons.get(freshness.of(&digest(query), &runs), compute).await
    }

    pub async fn comparison_view(&self, query: &ComparisonQuery, flipping: FlipCursor) -> Result<ComparisonView> {
        let runs = [self.run(&query.a).await?, self.run(&query.b).await?];
        let comparison = match self.compare_with(Freshness::Recent, query).await {
            Err(Error::Input(reason)) => {
                return Ok(ComparisonView { runs, comparison: Err(reason), flipping, flips: 0, flipped: None });
            }
            other => Comparison::clone(&*other?),
        };
        let measurements = [
            self.measurements_with(Freshness::Recent, &runs[0]).await?,
            self.measurements_with(Freshness::Recent, &runs[1]).await?,
        ];
        let rows = measurements.each_ref().map(|rows| rows.with_ids().collect());
        let (mut view, shown) = ComparisonView::of(runs, comparison, flipping, rows);
        if let Some([a, b]) = shown {
            let store = &self.context.store;
            view.flipped = Some([(a, store.trace(&query.a, a).await?), (b, store.trace(&query.b, b).await?)]);
        }
        Ok(view)
    }
}

fn compare(runs: &[Run; 2], measurements: [&RunMeasurements; 2], query: &ComparisonQuery) -> Result<Comparison> {
    let experiments = runs.each_ref().map(|run| &run.spec.experiment);
    let condition_names = experiments
        .map(|experiment| experiment.conditions().into_iter().map(|condition| condition.name).collect::<Vec<_>>());
    let names = [experiments.map(|experiment| &experiment.models), condition_names.each_ref()];
    let chosen = [[&query.a_model, &query.b_model], [&query.a_condition, &query.b_condition]];
    let (models, conditions) =
        (pair_names("model", names[0], chosen[0])?, pair_names("condition", names[1], chosen[1])?);
    let is_single = experiments.iter().all(|experiment| experiment.datasets.len() == 1);
    let [firsts, seconds] = [0, 1].map(|side| scoring::group_by_cell(experiments[side], &measurements[side].cells));
    let are_counterparts = |a: &Cell, b: &Cell| {
        models.contains(&[&a.model, &b.model])
            && conditions.contains(&[&a.condition, &b.condition])
            && (is_single || canonical(&a.dataset) == canonical(&b.dataset))
    };
    let is_paired = |[a, b]: &[&scoring::CellRows; 2]| {
        are_counterparts(&a.cell, &b.cell) && paired_indexes(&a.rows, &b.rows).next().is_some()
    };
    let mut pairs: Vec<_> = seconds.iter().flat_map(|b| firsts.iter().map(move |a| [a, b])).filter(is_paired).collect();
    // Comparing an arm with itself says nothing, so such pairs are dropped unless there are no others.
    let is_itself = |[a, b]: &[&scoring::CellRows; 2]| query.a == query.b && a.cell == b.cell;
    if !pairs.iter().all(is_itself) {
        pairs.retain(|pair| !is_itself(pair));
    }
    pairs.sort_by_key(|[_, b]| b.cell.dataset != POOLED);
    let (mut differences, cuts) = (scoring::compare_cells(experiments[1], &pairs), incomparable_cuts(runs));
    differences.retain(|row| cuts.is_none() || !suite::depends_on_cuts(&row.test, &row.difference.metric));
    // A measure of a judge has the same name in every run, but only a run that has both of its raters can give it.
    let first_metrics = suite::infos(experiments[0]).into_iter().flat_map(|test| test.metrics);
    let first_metrics: BTreeSet<String> = first_metrics.map(|info| info.name).collect();
    differences.retain(|row| row.test != JUDGES || first_metrics.contains(&row.difference.metric));
    if differences.is_empty() {
        return Err(Error::Input(format!(
            "runs {} and {} have no item in common; compare runs on the same dataset, with the same seed",
            query.a, query.b
        )));
    }
    differences.iter_mut().for_each(|row| row.sides = findings::side_names(runs, [&row.against, &row.difference.cell]));
    let infos = suite::infos(experiments[1]).into_iter().flat_map(|test| test.metrics);
    let metrics = infos.filter(|info| differences.iter().any(|row| row.difference.metric == info.name)).collect();
    let protocol = |side: usize, cell: &Cell| runs[side].provenance.as_ref()?.protocols.get(&cell.model);
    let caution = |[a, b]: &[&scoring::CellRows; 2]| {
        let (first, second) =
            protocol(0, &a.cell).zip(protocol(1, &b.cell)).filter(|(first, second)| first != second)?;
        Some(format!(
            "The protocols differ: A's answers ({}) were read by `{first}`, and B's ({}) by `{second}`. A difference may \
             come from that alone.",
            a.cell.model, b.cell.model
        ))
    };
    let card = |side: usize, cell: &Cell| {
        Some(&runs[side].provenance.as_ref()?.models.iter().find(|record| record.name == cell.model)?.card)
    };
    let rounding = |[a, b]: &[&scoring::CellRows; 2]| {
        let (first, second) = card(0, &a.cell).zip(card(1, &b.cell)).filter(|_| a.cell.model == b.cell.model)?;
        let [first, second] = [first, second].map(|card| format!("{} weights on {}", card.dtype, card.backend));
        (first != second).then(|| {
            format!(
                "The arithmetic differs: A used {first}, and B {second}. A small difference may come from that alone."
            )
        })
    };
    let forced = experiments.map(|experiment| experiment.generation.forces_answers());
    let forced = (forced[0] != forced[1]).then(|| {
        let side = if forced[0] { "A" } else { "B" };
        format!("Only {side} forces an answer from unfinished traces ({FORCE_ANSWER}). A difference may come from that alone.")
    });
    let second_cells = experiments[1].cells();
    let counterparts = |a: &Cell| {
        let is_compared =
            models.iter().any(|pair| *pair[0] == a.model) && conditions.iter().any(|pair| *pair[0] == a.condition);
        is_compared.then(|| second_cells.iter().filter(|b| are_counterparts(a, b)).cloned().collect())
    };
    let mut gaps = gaps::unpaired("model", names[0], &models, chosen[0]);
    gaps.extend(gaps::unpaired("condition", names[1], &conditions, chosen[1]));
    gaps.extend(gaps::unmatched(experiments[1], [&firsts, &seconds], counterparts));
    let cautions = pairs
        .iter()
        .flat_map(|pair| [caution(pair), rounding(pair)])
        .flatten()
        .chain(cuts)
        .chain(forced)
        .chain(gaps.iter().map(|gap| gap.text.clone()))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let runs_named = runs.each_ref().map(|run| run.id.clone());
    Ok(Comparison {
        runs: runs_named,
        findings: Vec::new(),
        settings: config_diff(&runs[0], &runs[1]),
        differences,
        metrics,
        warnings: Default::default(),
        cautions,
        gaps,
    })
}

/// Explains why scores that depend on step boundaries cannot be compared between these runs. `None` if they can be.
fn incomparable_cuts(runs: &[Run; 2]) -> Option<String> {
    let [a, b] = runs.each_ref().map(|run| &run.spec.experiment);
    let most_cuts = [a, b].map(suite::max_cuts);
    let cause = match () {
        () if runs[0].has_earlier_rules() != runs[1].has_earlier_rules() => "an earlier version split one run's steps",
        () if a.generation.steps != b.generation.steps => "the runs differ in `generation.steps`",
        () if most_cuts[0].zip(most_cuts[1]).is_some_and(|(a, b)| a != b) => {
            "the runs differ in `early-answering.max_cuts`"
        }
        () => return None,
    };
    Some(format!(
        "Scores that depend on where reasoning is cut are left out, since {cause}. Run both by one rule to compare those."
    ))
}

/// The canonical name of a dataset that can be spelt in several ways.
pub fn canonical(dataset: &str) -> String {
    datasets::Name::parse(dataset).map_or(dataset.into(), |name| name.canonical())
}

/// Decides which models (or conditions) of the two runs are compared.
///
/// If the user chose a name on either side, every remaining name on one side is paired with every one on the other.
/// Otherwise equal names are paired. If no names are equal, one run must have a single name, which is paired with all
/// of the other's.
fn pair_names<'a>(kind: &str, names: [&'a Vec<String>; 2], chosen: [&String; 2]) -> Result<Vec<[&'a String; 2]>> {
    let left = |side: usize| {
        let is_meant = |name: &&String| chosen[side].is_empty() || *name == chosen[side];
        let left: Vec<&String> = names[side].iter().filter(is_meant).collect();
        if left.is_empty() {
            Err(Error::Input(unknown_name(kind, chosen[side], names[side].iter().map(String::as_str))))
        } else {
            Ok(left)
        }
    };
    let (firsts, seconds) = (left(0)?, left(1)?);
    let all: Vec<[&String; 2]> = firsts.iter().flat_map(|&a| seconds.iter().map(move |&b| [a, b])).collect();
    let equal_names: Vec<_> = all.iter().copied().filter(|[a, b]| a == b).collect();
    match chosen.iter().all(|name| name.is_empty()) {
        true if !equal_names.is_empty() => Ok(equal_names),
        true if firsts.len().min(seconds.len()) > 1 => Err(Error::Input(format!(
            "the two runs have no {kind} of the same name; choose one from each (with --{kind}s A B)"
        ))),
        _ => Ok(all),
    }
}
