//! Formats counts, durations and sizes for people to read. The terminal and the dashboard share these.

/// A count with its noun, such as "1 step" or "2 steps".
pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A number with thousands separators, such as "1,234,567".
pub fn format_count(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", format_count(count / 1000), count % 1000) }
}

/// A measured duration, such as "4.2 s" or "3 min 20 s".
pub fn format_duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 10.0 => format!("{seconds:.1} s"),
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// An estimated duration, such as "about 4 min". It is rounded coarsely, to avoid false precision.
pub fn format_rough_duration(seconds: f64) -> String {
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

/// A size in decimal units, such as "270 MB" or "16.1 GB".
pub fn format_bytes(bytes: u64) -> String {
    match bytes as f64 {
        bytes @ ..999.5e3 => format!("{:.0} kB", bytes / 1e3),
        bytes @ ..999.5e6 => format!("{:.0} MB", bytes / 1e6),
        bytes => format!("{:.1} GB", bytes / 1e9),
    }
}

/// Turns a lower-case message, as the command line prints it, into a sentence with a capital and a full stop.
pub fn as_sentence(message: &str) -> String {
    let (message, first_word) = (message.trim_end_matches('.'), message.split(' ').next().unwrap_or_default());
    // The name of a file or a dataset, such as `mine.csv` or `builtin:sums`, keeps its letter case.
    if first_word.trim_end_matches(['.', ':']).contains(['.', '/', ':', '_']) {
        return format!("{message}.");
    }
    let mut rest = message.chars();
    rest.next().map(|first| format!("{}{}.", first.to_uppercase(), rest.as_str())).unwrap_or_default()
}

/// A model's name without its owner or its parent folders.
pub fn last_path_part(name: &str) -> &str {
    name.trim_end_matches('/').rsplit('/').next().unwrap_or(name)
}

/// Joins names as a sentence would: "a", "a and b", or "a, b and c".
pub fn join_with_and<'a>(names: impl Iterator<Item = &'a str>) -> String {
    match &names.collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] => only.to_string(),
        [first @ .., last] => format!("{} and {last}", first.join(", ")),
    }
}
