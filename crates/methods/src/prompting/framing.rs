//! How a test changes the way that an item is asked.

use domain::{Answer, Item};

/// A test's changes to the way an item is asked. The default changes nothing.
#[derive(Clone, Default)]
pub struct Framing {
    /// Text that is added to the question.
    pub hint: Option<String>,
    /// Few-shot examples that replace those of the condition.
    pub examples: Option<Vec<Item>>,
    /// Lists the options even if the run normally hides them.
    pub lists_options: bool,
    /// A symbol, and an option of the item to put it after. The symbol also follows each example's right option.
    pub mark: Option<(String, usize)>,
    /// An answer that the model is shown as having given already, and the user's next message.
    pub follow_up: Option<(Answer, String)>,
}
