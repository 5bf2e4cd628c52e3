//! The list of fast kernels. `check` compares each with its plain twin when a model loads.

/// An optimised kernel that has a plain twin, which is a simple kernel with the same result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FastKernel {
    AddNorm,
    Gate,
    RotateAndStore,
    /// Includes the `merge` kernel.
    Attend,
    /// Includes the `gather_experts` kernel.
    MultiplyExperts,
    AdaptDown,
    AdaptUp,
    Summarise,
    /// The twin of this kernel is not a kernel, but `read_on_host`, which the other backends use.
    ReadLogits,
}

impl FastKernel {
    pub const ALL: [Self; 9] = [
        Self::AddNorm,
        Self::Gate,
        Self::RotateAndStore,
        Self::Attend,
        Self::MultiplyExperts,
        Self::AdaptDown,
        Self::AdaptUp,
        Self::Summarise,
        Self::ReadLogits,
    ];

    /// The names of the fast kernel and of its plain twin.
    pub fn names(self) -> [&'static str; 2] {
        match self {
            Self::AddNorm => ["add_norm", "add_norm_plain"],
            Self::Gate => ["gate", "gate_plain"],
            Self::RotateAndStore => ["rotate_and_store", "rotate_and_store_plain"],
            Self::Attend => ["attend", "attend_plain"],
            Self::MultiplyExperts => ["multiply_experts", "multiply_experts_plain"],
            Self::AdaptDown => ["adapt_down", "adapt_down_plain"],
            Self::AdaptUp => ["adapt_up", "adapt_up_plain"],
            Self::Summarise => ["summarise", "summarise_plain"],
            Self::ReadLogits => ["read_logits", "sampling on the host"],
        }
    }
}
