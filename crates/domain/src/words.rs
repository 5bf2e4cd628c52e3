//! Small phrases that the terminal and the pages share.

use crate::experiment::{Cell, Experiment};

/// "1 step", "2 steps".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 10.0 => format!("{seconds:.1} s"),
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

impl Experiment {
    /// A model's name without its owner or parent folders, unless that would confuse it with another.
    pub fn short_model<'a>(&self, model: &'a str) -> &'a str {
        fn last(name: &str) -> &str {
            name.trim_end_matches('/').rsplit('/').next().unwrap_or(name)
        }
        let alike = self.models.iter().filter(|other| last(other) == last(model)).count();
        if alike > 1 { model } else { last(model) }
    }

    /// Tells a cell from the others on its dataset.
    pub fn arm(&self, cell: &Cell) -> String {
        match self.models.len() {
            1 => cell.condition.clone(),
            _ => format!("{}, {}", self.short_model(&cell.model), cell.condition),
        }
    }

    /// Tells a cell from all the others.
    pub fn describe(&self, cell: &Cell) -> String {
        format!("{}, {}", cell.dataset, self.arm(cell))
    }
}
