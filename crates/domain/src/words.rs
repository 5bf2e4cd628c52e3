//! Small phrases that the terminal and the pages share.

use crate::{
    experiment::{Cell, Decoding, Experiment, Statistics},
    model::Work,
    report::Warning,
    run::{Download, Progress, Run},
};

/// "1 step", "2 steps".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "1,234,567".
pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 10.0 => format!("{seconds:.1} s"),
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// "about 4 min": no finer than an estimate deserves.
pub fn roughly(seconds: f64) -> String {
    match seconds {
        ..1.0 => "under a second".into(),
        ..20.0 => format!("about {seconds:.0} s"),
        ..90.0 => format!("about {} s", (seconds / 5.0).round() * 5.0),
        ..5400.0 => format!("about {:.0} min", seconds / 60.0),
        ..36e3 => format!("about {:.1} h", seconds / 3600.0),
        ..180e3 => format!("about {:.0} h", seconds / 3600.0),
        _ => format!("about {:.0} days", seconds / 86_400.0),
    }
}

/// "270 MB", "16.1 GB".
pub fn size(bytes: u64) -> String {
    match bytes as f64 {
        bytes @ ..999.5e3 => format!("{:.0} kB", bytes / 1e3),
        bytes @ ..999.5e6 => format!("{:.0} MB", bytes / 1e6),
        bytes => format!("{:.1} GB", bytes / 1e9),
    }
}

/// The warnings' names in one line, if there are any.
pub fn caution<'a>(warnings: impl Iterator<Item = &'a Warning>) -> Option<String> {
    let mut codes: Vec<String> = Vec::new();
    for code in warnings.map(|warning| warning.code.replace('-', " ")) {
        codes.extend((!codes.contains(&code)).then_some(code));
    }
    (!codes.is_empty()).then(|| format!("Read with care: {}", codes.join(", ")))
}

impl Decoding {
    pub fn phrase(&self) -> String {
        let Self { max_tokens, temperature, top_p, top_k } = *self;
        let top_k = if top_k > 0 { format!(", top_k {top_k}") } else { String::new() };
        let how = if temperature > 0.0 {
            format!("temperature {temperature}, top_p {top_p}{top_k}")
        } else {
            "greedy".into()
        };
        format!("{how}, up to {} tokens", grouped(max_tokens as u64))
    }
}

impl Work {
    pub fn sentence(&self) -> String {
        let [computed, generated, reused] =
            [self.tokens_computed, self.tokens_generated, self.tokens_reused].map(grouped);
        format!("{computed} tokens computed ({generated} generated) and {reused} reused, in {}", duration(self.seconds))
    }
}

impl Progress {
    pub fn sentence(&self) -> String {
        let Self { activity, done, total, work, .. } = self;
        if let Some(waiting) = &self.waiting {
            return format!("{activity}: {waiting}");
        }
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        match &self.download {
            Some(Download { file, bytes, total }) => {
                let whole = total.map(|total| format!(" of {}", megabytes(total))).unwrap_or_default();
                format!("{activity}: {file}, {}{whole} MB", megabytes(*bytes))
            }
            None if activity.is_empty() => "Starting".into(),
            None if work.seconds < 1.0 => activity.clone(),
            None => {
                let rate = work.tokens_computed as f64 / work.seconds;
                format!("{activity}: {done} of {total} traces, {rate:.0} tokens a second")
            }
        }
    }
}

impl Run {
    /// "2025-01-31 09:30", in UTC.
    pub fn created_text(&self) -> String {
        self.created.chars().take(16).collect::<String>().replace('T', " ")
    }
}

impl Statistics {
    /// "95%".
    pub fn level(&self) -> String {
        format!("{}%", (1e4 * self.confidence).round() / 100.0)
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

/// A message from the command line's world, with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let mut rest = message.trim_end_matches('.').chars();
    rest.next().map(|first| format!("{}{}.", first.to_uppercase(), rest.as_str())).unwrap_or_default()
}
