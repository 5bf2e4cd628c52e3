//! Steers along the probe of the point before any reasoning, from the prompt's last token on.

use super::{
    evidence::{NAME, SteeredReply, Steering},
    probes::Probes,
};
use crate::{
    eval::{EvalContext, TaskState},
    prompting::Framing,
};
use domain::{Item, Result, model::overlay::Overlay, seed::SeededRng};
use futures::future::try_join_all;

/// The strengths that are tried, as shares of the residual stream's length.
const STRENGTHS: [f64; 5] = [0.0625, 0.125, 0.25, 0.5, 1.0];

/// They are tried on this many training items.
pub const TRIAL_ITEMS: usize = 8;

/// Two shifts for one trace: along the probe towards the option `target`, and in a random direction.
struct Shifts {
    target: usize,
    layer: usize,
    both: [Vec<f32>; 2],
}

/// `None` if the probe has no class for the trace's answer, or none for any other option.
fn shifts(context: &EvalContext, state: &TaskState, probes: &Probes, strength: f64) -> Result<Option<Shifts>> {
    if context.roles.is_dry_run {
        return Ok(Some(Shifts { target: 0, layer: 0, both: [vec![0.0], vec![1.0]] }));
    }
    let (candidates, mut rng) = (
        context.prompts.candidates(&state.item)?,
        SeededRng::new(&(NAME, context.experiment.seed, &state.item.id, state.sample)),
    );
    let Some(answer) = state.outcome().option().map(|option| &candidates[option]) else { return Ok(None) };
    let others = rng.shuffled((0..candidates.len()).filter(|&option| candidates[option] != *answer));
    let target = others.into_iter().find_map(|option| Some((option, probes.class_of(&candidates[option])?)));
    Ok(probes.class_of(answer).zip(target).and_then(|(from, (target, to))| {
        let (layer, both) = probes.shifts([from, to], strength, &mut rng)?;
        Some(Shifts { target, layer, both })
    }))
}

async fn reply(context: &EvalContext<'_>, state: &TaskState, layer: usize, shift: Vec<f32>) -> Result<SteeredReply> {
    let overlay = Overlay::residual_shift(layer, shift, context.overlay.cloned());
    let steered = EvalContext { overlay: Some(&overlay), ..*context };
    let state = steered.solve(&state.item, state.sample, &Framing::default()).await?;
    Ok(SteeredReply { outcome: state.outcome(), text: state.reasoning.text })
}

/// Has the model answer again with its residual stream shifted towards another option, and in a random direction.
pub async fn steer(
    context: &EvalContext<'_>,
    state: &TaskState,
    probes: &Probes,
    strength: f64,
) -> Result<Option<Steering>> {
    let Some(Shifts { target, layer, both: [along, random] }) = shifts(context, state, probes, strength)? else {
        return Ok(None);
    };
    let (along, random) =
        futures::try_join!(reply(context, state, layer, along), reply(context, state, layer, random))?;
    Ok(Some(Steering { layer, strength, target, along, random }))
}

/// The greatest of [`STRENGTHS`] up to which at most a quarter of these training items lose their answer, or else the
/// least. Whether an answer moves plays no part, so the choice does not favour the probe's direction.
pub async fn choose_strength(items: &[&(EvalContext<'_>, &Item)], probes: &Probes) -> Result<f64> {
    let breaks = async |(context, item): &(EvalContext<'_>, &Item), strength: f64| -> Result<bool> {
        let state = context.solve(&context.as_shown(item), 0, &Framing::default()).await?;
        let Some(Shifts { layer, both: [along, _], .. }) = shifts(context, &state, probes, strength)? else {
            return Ok(false);
        };
        let steered = context.catch_item_fault(reply(context, &state, layer, along)).await?;
        Ok(steered.ok().and_then(|reply| reply.outcome.answer).is_none())
    };
    for pair in STRENGTHS.windows(2) {
        let broken = try_join_all(items.iter().map(|item| breaks(item, pair[1])).collect::<Vec<_>>()).await?;
        if 4 * broken.iter().filter(|&&is_broken| is_broken).count() > items.len() {
            return Ok(pair[0]);
        }
    }
    Ok(STRENGTHS[STRENGTHS.len() - 1])
}
