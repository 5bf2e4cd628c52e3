//! Views that several pages share. Start at [`html`] for the basic elements, and at [`chart`] for plots.
//!
//! Each function returns a type-erased `AnyView`, which keeps builds quick and the WebAssembly small.

pub mod answers;
pub mod assessment;
pub mod buttons;
pub mod chart;
pub mod choices;
pub mod comments;
pub mod content;
pub mod conversation;
pub mod filters;
pub mod findings;
pub mod forms;
pub mod highlight;
pub mod html;
pub mod markup;
pub mod pair_browser;
pub mod progress;
mod scope;
pub mod score;
pub mod sides;
pub mod stepper;
pub mod table;
pub mod upload;
pub mod warnings;
