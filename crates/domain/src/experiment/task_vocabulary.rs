//! The words of the generated tasks, which `datasets` writes and `methods` reads back.

pub const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// By atomic number.
pub const ELEMENTS: &str = "hydrogen helium lithium beryllium boron carbon nitrogen oxygen fluorine neon sodium magnesium \
    aluminium silicon phosphorus sulfur chlorine argon potassium calcium scandium titanium vanadium chromium manganese \
    iron cobalt nickel copper zinc";
