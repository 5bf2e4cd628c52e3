//! Recognises paths and addresses by pattern. This catches those that are in no run's settings, such as a path in a
//! worker's error.

use regex::{Captures, Regex};
use std::sync::LazyLock;

/// Replacements for a host, a URL and the name of an API key's environment variable. Each is valid in an experiment
/// file, and a `.invalid` host never resolves.
pub const HOST: &str = "hidden.invalid";
pub const SERVER: &str = "http://hidden.invalid/v1";
pub const VARIABLE: &str = "HIDDEN_KEY";

/// The start of an absolute path, or of a path that is clearly relative.
const ROOT: &str = r"(?:(?:~|\.\.?)?/|(?:[A-Za-z]:|\.\.?|\\)\\|[A-Za-z]:/)";

static PATH_START: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"^{ROOT}\S")));

/// Matches a path with at least one folder. It must follow a space, punctuation, or a provider's prefix as in
/// `hf//data/model`. A folder's name may have up to three words, as in `Application Support`.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"[^\s/\\"'`<>|,;:()\[\]{}]+"#;
    regex(&format!(r#"(^|[\s"'`(\[{{=,;|]|\w[:/]){ROOT}(?:{word}(?: {word}){{0,2}}[/\\]+)+({word})[/\\]?"#))
});

static URL: LazyLock<Regex> = LazyLock::new(|| regex(r#"[a-zA-Z][a-zA-Z0-9+]*://[^\s"'`<>]*[^\s"'`<>).,;:]"#));

/// Matches an IP address, `localhost`, a domain with a port, or the `host:pid` that names a worker in a run's message.
static MACHINE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?-u)\b(?:\d{1,3}(?:\.\d{1,3}){3}|localhost)\b(?::\d+)?|\[[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]+\](?::\d+)?|\b(on )[\w.-]+:\d+(: )|\b[\w.-]+\.[a-zA-Z]{2,}:(?:\d{4,5}|80|443)\b",
    )
});

static KEY_VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)\b[A-Z][A-Z0-9_]*_(?:KEY|TOKEN|SECRET)\b"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

pub fn is_path(text: &str) -> bool {
    PATH_START.is_match(text)
}

/// The last component of a path.
pub fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or("folder")
}

/// Redacts a value that is one name or one path.
pub fn redact_name(name: &str) -> String {
    if is_path(name) { last_part(name).into() } else { redact_text(name) }
}

/// Redacts every path, address and key variable in free text.
pub fn redact_text(text: &str) -> String {
    // Fast path: most strings are plain field names.
    if !text.contains(|letter: char| "/\\:.".contains(letter) || letter.is_ascii_uppercase()) {
        return text.into();
    }
    let without_paths = |text: &str| {
        let text = PATH.replace_all(text, "$1$2");
        let text = MACHINE.replace_all(&text, |captures: &Captures| {
            let around = |index| captures.get(index).map_or("", |group| group.as_str());
            [around(1), HOST, around(2)].concat()
        });
        KEY_VARIABLE.replace_all(&text, VARIABLE).into_owned()
    };
    URL.split(text).map(without_paths).collect::<Vec<_>>().join(SERVER)
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_and_addresses_go_and_other_text_stays() {
        for (text, redacted) in [
            ("cannot read /home/ann/q.csv: denied", "cannot read q.csv: denied"),
            ("`/Users/ann/Application Support/tl/a1` is gone", "`a1` is gone"),
            (r"in C:\Users\ann\model, or \\nas\share\model", "in model, or model"),
            ("(~/models/a/) and ../b/c", "(a) and c"),
            ("vllm//data/ckpt-3, run:ab12:/data/m", "vllm/ckpt-3, run:ab12:m"),
            ("cannot reach https://gpu-1:8000/v1/chat: refused", "cannot reach http://hidden.invalid/v1: refused"),
            ("10.0.0.7:80 or [fd00::2]:80", "hidden.invalid or hidden.invalid"),
            ("gpu7.corp.example:8000 is down", "hidden.invalid is down"),
            ("on node7.lab:4121: set HF_TOKEN", "on hidden.invalid: set HIDDEN_KEY"),
        ] {
            assert_eq!([super::redact_text(text), super::redact_text(redacted)], [redacted; 2]);
        }
        for text in [
            "Qwen/Qwen3-8B",
            "3 / 4 and/or 1/2",
            "</think>",
            "[/THINK]",
            "2026-01-02T03:04:05.678Z",
            "0.1.0+ab",
            "[0:1]",
        ] {
            assert_eq!(super::redact_text(text), text);
        }
    }
}
