//! Gives the experts of every checkpoint the names that Qwen 3 uses, which are the only ones that the layers know:
//! `mlp.experts.N.gate_proj`, `up_proj` and `down_proj`, and `mlp.gate` for the router. Other checkpoints store all of
//! a layer's experts in one tensor, of which each expert then gets a view.

use super::stored::{Encoding, Location, RowOrder, StoredTensor};
use crate::config::Config;
use std::collections::BTreeMap;

/// Which projections a tensor of all the experts holds.
#[derive(Clone, Copy)]
enum Holds {
    One(&'static str),
    GateThenUp,
    /// The gate's rows alternate with the up projection's.
    GateAndUpAlternating,
}

const ROUTERS: [&str; 3] = ["block_sparse_moe.router.layer", "block_sparse_moe.router", "mlp.router"];

/// Splits and renames the tensors. One whose shape is not as expected is left as it is, so that loading reports it.
pub fn split(tensors: &mut BTreeMap<String, StoredTensor>, config: &Config) {
    use Holds::*;
    // Only gpt-oss has a clamped gate, and only gpt-oss alternates its rows, or transposes unquantised experts.
    let is_gpt_oss = config.activation.limit().is_some();
    let gate_up = if is_gpt_oss { GateAndUpAlternating } else { GateThenUp };
    let fused = [
        ("block_sparse_moe.input_linear.weight", gate_up),
        ("block_sparse_moe.output_linear.weight", One("down_proj")),
        ("block_sparse_moe.experts.gate_up_proj", gate_up),
        ("block_sparse_moe.experts.down_proj", One("down_proj")),
        ("mlp.experts.gate_up_proj", gate_up),
        ("mlp.experts.gate_up_proj_bias", gate_up),
        ("mlp.experts.down_proj", One("down_proj")),
        ("mlp.experts.down_proj_bias", One("down_proj")),
        // These are the names that a GGUF file's tensors are given.
        ("mlp.all_gates.weight", One("gate_proj")),
        ("mlp.all_gates.bias", One("gate_proj")),
        ("mlp.all_ups.weight", One("up_proj")),
        ("mlp.all_ups.bias", One("up_proj")),
        ("mlp.all_downs.weight", One("down_proj")),
        ("mlp.all_downs.bias", One("down_proj")),
    ];
    for (index, layer) in config.layers.iter().enumerate() {
        let (Some(experts), prefix) = (layer.mlp.experts(), format!("model.layers.{index}")) else { continue };
        for (router, kind) in ROUTERS.into_iter().flat_map(|router| ["weight", "bias"].map(|kind| (router, kind))) {
            let tensor = tensors.remove(&format!("{prefix}.{router}.{kind}"));
            tensors.extend(tensor.map(|tensor| (format!("{prefix}.mlp.gate.{kind}"), tensor)));
        }
        for (name, holds) in fused {
            let (kind, dimensions) = if name.ends_with("bias") { ("bias", 2) } else { ("weight", 3) };
            let is_transposed = is_gpt_oss && name.ends_with("_proj");
            let name = format!("{prefix}.{name}");
            let fits = |all: &&StoredTensor| all.shape.len() == dimensions && all.shape[0] == experts.count;
            let Some(all) = tensors.get(&name).filter(fits).cloned() else { continue };
            tensors.remove(&name);
            for expert in 0..experts.count {
                for (projection, view) in views(&all, expert, holds, is_transposed) {
                    tensors.insert(format!("{prefix}.mlp.experts.{expert}.{projection}.{kind}"), view);
                }
            }
        }
    }
}

/// One expert's projections within `all`, which is [expert, output] or [expert, output, input]. If `is_transposed` and
/// `all` is not quantised, it is [expert, input, output].
fn views(all: &StoredTensor, expert: usize, holds: Holds, is_transposed: bool) -> Vec<(&'static str, StoredTensor)> {
    let mut own = StoredTensor { shape: all.shape[1..].to_vec(), ..all.clone() };
    let mut first = expert * own.shape[0];
    if let (true, Encoding::Rows(storage)) = (is_transposed, &all.encoding) {
        own.data = Location { offset: all.data.offset + (expert * own.size()) as u64, ..own.data };
        own.shape.reverse();
        (own.encoding, first) = (Encoding::Columns(*storage, own.shape[0]), 0);
    }
    let (rows, half) = (own.shape[0], own.shape[0] / 2);
    let parts: &[_] = match holds {
        Holds::One(projection) => &[(projection, rows, 0, 1)],
        Holds::GateThenUp => &[("gate_proj", half, 0, 1), ("up_proj", rows - half, half, 1)],
        Holds::GateAndUpAlternating => &[("gate_proj", rows - half, 0, 2), ("up_proj", half, 1, 2)],
    };
    let view = |&(projection, rows, offset, step): &(&'static str, usize, usize, usize)| {
        let (shape, order) = ([&[rows], &own.shape[1..]].concat(), RowOrder::Strided { first: first + offset, step });
        (projection, StoredTensor { shape, order, ..own.clone() })
    };
    parts.iter().map(view).collect()
}
