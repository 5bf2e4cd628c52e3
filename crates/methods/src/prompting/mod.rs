//! The wording of every prompt. Start at [`Prompts`], which renders the [`Template`]s that a user can replace.

mod framing;
pub mod options;
mod prompts;
mod template;

pub use framing::Framing;
pub use prompts::{PromptLayout, Prompts};
pub(crate) use prompts::{ReplyMode, sample_item};
pub use template::Template;
pub(crate) use template::{builtin_template, shared_templates};
pub use templates::{Value as TemplateValues, context};
