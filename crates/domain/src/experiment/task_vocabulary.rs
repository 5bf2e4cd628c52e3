//! Word lists for the generated tasks. The `datasets` crate writes questions with them, and `methods` parses those
//! questions.

pub const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The first 30 chemical elements in order of atomic number, separated by spaces.
pub const ELEMENTS: &str = "hydrogen helium lithium beryllium boron carbon nitrogen oxygen fluorine neon sodium magnesium \
    aluminium silicon phosphorus sulfur chlorine argon potassium calcium scandium titanium vanadium chromium manganese \
    iron cobalt nickel copper zinc";
