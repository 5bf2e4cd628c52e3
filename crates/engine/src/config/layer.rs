//! The description of a decoder layer, independent of the model family (Llama, Gemma and so on). `crate::layers` builds
//! each layer from this description.

use super::rope::Rope;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerConfig {
    pub attention: AttentionConfig,
    pub mlp: MlpConfig,
    pub norms: NormPlacement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttentionConfig {
    /// An index into `Config::attention_kinds`.
    pub kind: usize,
    /// Whether the checkpoint stores the query, key and value projections as one `qkv_proj`.
    pub is_fused: bool,
    /// Whether each query head and key head is normalised (QK-norm).
    pub has_head_norms: bool,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
}

/// A kind of attention, such as full or sliding-window. Backends prepare each kind once a pass, for all its layers.
#[derive(Clone, Debug, PartialEq)]
pub struct AttentionKind {
    /// The number of positions that a token attends to, including its own. `usize::MAX` for full attention.
    pub window: usize,
    pub rope: Rope,
}

/// The kind of a layer's feed-forward block. `layers/mlp.rs` is the only code that matches on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MlpConfig {
    Dense(DenseMlpConfig),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DenseMlpConfig {
    /// Whether the checkpoint stores the gate and up projections as one `gate_up_proj`.
    pub is_fused: bool,
    pub has_bias: bool,
}

/// Where a layer's norms are, around attention and around the MLP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NormPlacement {
    Before,
    BeforeAndAfter,
}

/// The activation function of the MLP's gate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Silu,
    GeluTanh,
}

impl Activation {
    /// Both activations have the form x × sigmoid(a x + b x³). Returns a and b.
    pub fn terms(self) -> (f32, f32) {
        const ROOT_8_OVER_PI: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
        match self {
            Self::Silu => (1.0, 0.0),
            Self::GeluTanh => (ROOT_8_OVER_PI, ROOT_8_OVER_PI * 0.044_715),
        }
    }

    /// The names that `config.json` may use for this activation. Gemma 1's files say `gelu` but mean the tanh form.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Silu => &["silu", "swish"],
            Self::GeluTanh => &["gelu_pytorch_tanh", "gelu"],
        }
    }
}
