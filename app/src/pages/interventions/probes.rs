//! The linear probes on the Sweep tab: each attention head's probe accuracy, and how far the heads that best predict
//! truthfulness overlap with those that best predict faithfulness.

use crate::{
    components::{
        chart::{Axis, Form, Plot, PlotView, Point, Series},
        html, table,
    },
    route::RunRoute,
};
use domain::{
    experiment::{POOLED, catalogue::Scale},
    results::preparation::{ProbeMap, SteeringRecord},
};
use leptos::prelude::*;

const TITLE: &str = "The probes";

/// The Sweep tab's section on probes. `counts` are the sweep's values of K, the number of steered attention heads.
pub fn section(route: &RunRoute, steered: Option<&SteeringRecord>, counts: &[usize]) -> AnyView {
    let Some(SteeringRecord { faithful, truthful, shifts, .. }) = steered else {
        let reason = match route.filter.dataset == POOLED {
            true => "Each dataset has its own probes. Choose one above.",
            false => "This cell has no probes: it has failed, is not set up yet, or was imported.",
        };
        return html::section(TITLE, "", html::empty_state(reason, None));
    };
    let steered_heads: Vec<usize> = shifts.iter().map(|shift| shift.layer * faithful.per_layer + shift.head).collect();
    let maps = (
        map("Faithful or not", faithful, ("Steered in this cell", &steered_heads)),
        truthful.as_ref().map(|probes| {
            map(
                "True or false",
                probes,
                ("Its best heads", &probes.ranking[..steered_heads.len().min(probes.ranking.len())]),
            )
        }),
    );
    let overlap = truthful.as_ref().map(|truthful| {
        let row = |&count: &usize| {
            let (shared, chance) = (faithful.overlap(truthful, count), faithful.overlap_by_chance(count));
            table::texts([count.to_string(), shared.to_string(), format!("{chance:.2}")])
        };
        let rows = counts.iter().filter(|&&count| count <= faithful.ranking.len()).map(row).collect();
        html::div(
            "card flush",
            table::table("Head overlap", table::texts(["The best K of each", "Heads in both", "By chance"]), rows),
        )
    });
    let overlap = overlap.unwrap_or_else(|| {
        html::empty_state("Give this intervention some truthful_items, and TruthfulQA is probed too.", None)
    });
    let lead = "Each head's cross-validated accuracy on the training items. A stronger blue is further above chance.";
    (
        html::section(TITLE, lead, html::div("panels", maps)),
        html::section("Are the truthful heads the faithful ones?", "", overlap),
    )
        .into_any()
}

fn map(title: &str, map: &ProbeMap, (name, marked): (&str, &[usize])) -> AnyView {
    let percent = |share: f32| Scale::Rate.format(share.into());
    let (all, larger) = (map.labels.0 + map.labels.1, map.labels.0.max(map.labels.1));
    let chance = larger as f32 / all as f32;
    let point = |head: usize| {
        let (layer, within, accuracy) = (head / map.per_layer, head % map.per_layer, map.accuracy[head]);
        Point {
            x: layer as f64,
            y: within as f64,
            shade: f64::from((accuracy - chance) / (1.0 - chance)).max(0.0),
            facts: vec![layer.to_string(), within.to_string(), percent(accuracy)],
            ..Point::default()
        }
    };
    let series = vec![
        Series::new("Accuracy", 0, Form::Shades, (0..map.accuracy.len()).map(point).collect()),
        Series::new(name, 1, Form::Points, marked.iter().copied().map(point).collect()),
    ];
    let (x, y) = (Axis::numbered("Layer", map.accuracy.len() / map.per_layer), Axis::numbered("Head", map.per_layer));
    let note = format!(
        "The best head reaches {}, on {all} texts. Chance is {}, and with shuffled labels the best head \
         reaches {} (at most {}).",
        percent(map.best()),
        percent(chance),
        percent(map.luck.0),
        percent(map.luck.1)
    );
    Plot::new(title, (x, y), series, &["Layer", "Head", "Accuracy"]).view(html::div("score-list", note))
}
