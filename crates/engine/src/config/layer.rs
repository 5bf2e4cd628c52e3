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
    pub qk_norm: QkNorm,
    /// Whether each query head has an attention sink: a learned score that joins its softmax, but has no value.
    pub has_sinks: bool,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
}

/// How a token's queries, and its keys, are normalised before they are rotated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QkNorm {
    None,
    EachHead,
    /// All the heads together, as one vector.
    AllHeads,
}

/// A kind of attention, such as full or sliding-window. Backends prepare each kind once a pass, for all its layers.
#[derive(Clone, Debug, PartialEq)]
pub struct AttentionKind {
    /// The number of positions that a token attends to, including its own. `usize::MAX` for full attention.
    pub window: usize,
    pub rope: Rope,
}

/// The kind of a layer's feed-forward block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MlpConfig {
    Dense(DenseMlpConfig),
    Experts(ExpertsConfig),
}

impl MlpConfig {
    pub fn experts(self) -> Option<ExpertsConfig> {
        if let Self::Experts(experts) = self { Some(experts) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DenseMlpConfig {
    /// Whether the checkpoint stores the gate and up projections as one `gate_up_proj`.
    pub is_fused: bool,
    pub has_bias: bool,
}

/// A mixture of experts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpertsConfig {
    pub count: usize,
    /// The number of experts that each token goes through.
    pub active: usize,
    /// The width of one expert.
    pub intermediate: usize,
    /// Whether the router and the experts have biases.
    pub has_bias: bool,
    /// Whether the router's softmax is over the chosen experts alone, so that their weights sum to 1.
    pub renormalises: bool,
}

/// Where a layer's norms are, around attention and around the MLP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NormPlacement {
    Before,
    After,
    BeforeAndAfter,
}

/// The activation function of the MLP's gate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Silu,
    GeluTanh,
    /// gpt-oss's gate. The gate is at most `limit`, and the value that it multiplies is kept within ±`limit` and then
    /// raised by 1.
    ClampedSwiglu {
        alpha: f32,
        limit: f32,
    },
}

impl Activation {
    /// Every activation has the form x × sigmoid(a x + b x³). Returns a and b.
    pub fn terms(self) -> (f32, f32) {
        const ROOT_8_OVER_PI: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
        match self {
            Self::Silu => (1.0, 0.0),
            Self::GeluTanh => (ROOT_8_OVER_PI, ROOT_8_OVER_PI * 0.044_715),
            Self::ClampedSwiglu { alpha, .. } => (alpha, 0.0),
        }
    }

    /// The limit of a clamped gate.
    pub fn limit(self) -> Option<f32> {
        if let Self::ClampedSwiglu { limit, .. } = self { Some(limit) } else { None }
    }

    /// The names that `config.json` may use for this activation. Gemma 1's files say `gelu` but mean the tanh form.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Silu | Self::ClampedSwiglu { .. } => &["silu", "swish"],
            Self::GeluTanh => &["gelu_pytorch_tanh", "gelu"],
        }
    }
}
