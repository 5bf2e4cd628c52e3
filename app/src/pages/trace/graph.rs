//! The graph of `anchors` among a trace's steps: selecting a step lights those that it rests on, and those that rest on
//! it.

use super::step_links;
use crate::{components::html, route::RunRoute};
use domain::{
    experiment::catalogue::Scale,
    trace::{Trace, evidence::anchors::StepGraph},
};
use leptos::prelude::*;

/// An effect is lit if it is at least this many nats, and this share of the strongest in its direction.
const MIN_EFFECT: f64 = 0.02;
const MIN_SHARE: f64 = 0.1;

/// The most steps that are lit in each direction.
const MAX_LIT: usize = 8;

pub const GUIDE: &str = "Orange: the selected step rests on these. Blue: these rest on it. Each number is how far hiding \
    the earlier step from the model's attention moves the later one, in nats for each token.";

/// A trace's graph, seen from the selected step.
pub struct Graph {
    graph: StepGraph,
    selected: Option<usize>,
    /// The lit steps before the selected one and after it, each with its effect. The strongest come first.
    lit: [Vec<(usize, f64)>; 2],
}

impl Graph {
    /// `None` if the trace has no graph.
    pub fn of(route: &RunRoute, trace: &Trace) -> Option<Self> {
        let (graph, count): (StepGraph, _) = (trace.evidence.get()?, trace.steps.len());
        let selected = route.focus.step.filter(|step| (1..=count).contains(step));
        let lit = [true, false].map(|is_earlier| {
            let effect =
                |other: usize| if is_earlier { graph.effect(other, selected?) } else { graph.effect(selected?, other) };
            let mut effects = Vec::from_iter((1..=count).filter_map(|other| Some((other, effect(other)?))));
            let mut strongest: Vec<(usize, f64)> = Vec::new();
            while let Some(index) = (0..effects.len()).max_by(|&a, &b| effects[a].1.total_cmp(&effects[b].1))
                && strongest.len() < MAX_LIT
                && effects[index].1 >= MIN_EFFECT.max(strongest.first().map_or(0.0, |first| MIN_SHARE * first.1))
            {
                strongest.push(effects.swap_remove(index));
            }
            strongest
        });
        Some(Self { graph, selected, lit })
    }

    pub fn has_selection(&self) -> bool {
        self.selected.is_some()
    }

    /// What the step does, such as "plan".
    pub fn tag(&self, step: usize) -> Option<AnyView> {
        Some(html::span("tag", self.graph.tags.get(step.checked_sub(1)?)?.as_ref()?))
    }

    /// For a lit step: its shade, which is negative before the selected step, and its effect as a label.
    pub fn light(&self, step: usize) -> Option<(f64, AnyView)> {
        self.lit.iter().zip([-1.0, 1.0]).find_map(|(lit, sign)| {
            let &(_, effect) = lit.iter().find(|(other, _)| *other == step)?;
            Some((sign * (effect / lit[0].1).max(0.3), html::span("tag", Scale::Number.format(effect))))
        })
    }

    /// Links to the lit steps, and the selected step's effect on the answer.
    pub fn neighbours(&self, route: &RunRoute) -> AnyView {
        let masked = self.graph.masked.iter().find(|masked| Some(masked.step) == self.selected);
        let line = |label: &'static str, lit: &[(usize, f64)]| {
            let links =
                lit.iter().map(|&(step, _)| html::link(format!("step {step}"), step_links::href(route, Some(step))));
            let none = lit.is_empty().then(|| html::span("quiet", "no step, measurably"));
            html::paragraph("facts", (html::text(label), links.collect_view(), none))
        };
        let later = match masked {
            Some(masked) => {
                let effect = format!("Hiding it moves the answer by {} nats.", Scale::Number.format(masked.on_answer));
                (line("Resting on it:", &self.lit[1]), html::paragraph("facts", effect)).into_any()
            }
            None => html::paragraph("facts", "This step was not among those that were masked."),
        };
        (line("It rests on:", &self.lit[0]), later).into_any()
    }
}
