//! What a model will cost, known before its weights are loaded. `budget` divides the device's memory, `training` gives
//! training's share of it, and `speed` estimates time.

mod budget;
mod speed;
mod training;

pub use budget::{Budget, CUDA_POSITIONS, CUDA_TOKENS_PER_PASS, LoadOptions, MXFP4_BYTES, too_small};
pub use speed::Speed;
pub use training::TrainingNeeds;
