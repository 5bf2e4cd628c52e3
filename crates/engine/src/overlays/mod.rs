//! Overlays: changes that a request applies on top of the base model, whose own weights never change. An overlay is a
//! LoRA adapter, a steering edit of attention heads, or the matrices of an unlearning in progress.
//!
//! `registry` keeps them on the device, and `pass` applies them during a forward pass. `adapter` and `peft` hold LoRA's
//! factors and their file format.

mod adapter;
mod pass;
mod peft;
mod registry;

pub use adapter::Adapter;
pub use pass::TrainingOverlays;
pub use peft::{ADAPTER_FILES, BaseModel, adapter_digest, check_adapter, check_adapter_fits};
pub use registry::Overlays;
