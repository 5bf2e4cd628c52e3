//! The layers of the decoder, written once for every family and backend. Start at `decoder_layer`, which joins an
//! `attention` block and an `mlp` block to the residual stream.
//!
//! Each block owns its loading, its forward pass, its backward pass and its sizes, so the decoder, training and the
//! memory budget do not know what is inside it. Adapters, steering and gradients reach a block through `hooks`.

mod attention;
mod decoder_layer;
mod experts;
mod hooks;
mod linear;
mod loader;
mod mlp;
mod shapes;

pub use decoder_layer::{DecoderLayer, LayerTape, normed};
pub use hooks::{BackwardHooks, InferenceHooks, Projector, TrainingHooks};
pub use linear::{Linear, LinearId, Module, Proj};
pub use loader::Loader;
pub use shapes::{
    activation_width, active_weights, down_proj_shape, expert_weights, matrix_sizes, modules, tape_width,
};
