//! Lets training go on when the device has less memory than was planned, as when another program takes some.

use crate::errors::is_out_of_memory;
use candle_core::Result;

/// Runs `work` with `tape_bytes` for the activations that it keeps. If the device runs out of memory, `work` is run
/// again keeping none, as is all later training. That is slower, and changes no result.
pub fn shrinking_tape<T>(tape_bytes: &mut usize, mut work: impl FnMut(usize) -> Result<T>) -> Result<T> {
    match work(*tape_bytes) {
        Err(error) if is_out_of_memory(&error) && *tape_bytes > 0 => {
            *tape_bytes = 0;
            work(0)
        }
        outcome => outcome,
    }
}
