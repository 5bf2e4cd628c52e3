//! Detects the encoding of a text file, decodes it, and cleans up its text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use domain::{Error, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use regex::Regex;
use std::{borrow::Cow, fs, path::Path, sync::LazyLock};

/// How many non-ASCII lines the encoding detector sees. It is slow, and more lines would not change its guess.
const SAMPLE_LINES: usize = 2000;

/// A file's text, and the encoding that it was read in.
pub(crate) struct Decoded {
    /// The text, with every line ending converted to `\n`.
    pub text: String,
    pub encoding: &'static Encoding,
    pub is_guessed: bool,
}

/// Reads a text file in UTF-8, UTF-16 or a legacy encoding, and converts every line ending to `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path)
        .map_err(|error| Error::Input(format!("cannot read {} ({error}); check the path", path.display())))?;
    let decoded = decode(bytes, None).map_err(|problem| Error::Input(format!("{}, {problem}", path.display())))?;
    Ok(decoded.text)
}

/// Decodes a file's bytes. A byte order mark overrides the `given` encoding. An error begins with the line's number.
pub(crate) fn decode(mut bytes: Vec<u8>, given: Option<&'static Encoding>) -> Result<Decoded, String> {
    let bom = Encoding::for_bom(&bytes);
    bytes.drain(..bom.map_or(0, |(_, length)| length));
    let known = bom.map(|(encoding, _)| encoding).or(given).or_else(|| guess_utf16(&bytes));
    let guessed = if known.is_none() { guess_legacy_encoding(&bytes) } else { None };
    let encoding = known.or(guessed).unwrap_or(UTF_8);
    let decoded = |bytes: &[u8]| {
        let (text, is_damaged) = encoding.decode_without_bom_handling(bytes);
        (text.into_owned(), is_damaged)
    };
    let (text, is_damaged) = if encoding == UTF_8 {
        String::from_utf8(bytes).map_or_else(|error| decoded(error.as_bytes()), |text| (text, false))
    } else {
        decoded(&bytes)
    };
    let text = normalise_newlines(text).into_owned();
    // A single-byte encoding never fails to decode: it turns unassigned bytes into control characters.
    let unmapped = guessed.and_then(|_| text.find(|c| ('\u{80}'..='\u{9f}').contains(&c)));
    let damage = is_damaged.then(|| text.find('\u{fffd}')).flatten();
    if let Some(at) = [text.find('\0'), damage, unmapped].into_iter().flatten().min() {
        let (line, expected) = (1 + text[..at].matches('\n').count(), known.unwrap_or(UTF_8).name());
        return Err(format!("line {line}: it is not {expected} text; save it again as UTF-8"));
    }
    Ok(Decoded { text, encoding, is_guessed: guessed.is_some() })
}

/// Converts every line ending to `\n`.
pub(crate) fn normalise_newlines<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let text = text.into();
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

/// Removes invisible characters, terminal colour codes, and leading and trailing whitespace.
pub(crate) fn tidy(text: &str) -> String {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("valid pattern"));
    let text = if text.contains('\u{1b}') { COLOUR.replace_all(text, "") } else { text.into() };
    let is_stray = |c: char| matches!(c, '\u{200b}' | '\u{feff}') || c.is_control() && !matches!(c, '\n' | '\t');
    text.replace(is_stray, "").trim().to_string()
}

/// Detects UTF-16 that has no byte order mark. Its ASCII characters leave a zero in every other byte.
pub(crate) fn guess_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = &bytes[..bytes.len().min(4096)];
    let [even, odd] = [0, 1].map(|side| start.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count());
    let (most, least) = (even.max(odd), even.min(odd));
    (most > 1 && most * 10 > start.len() && most > least * 10).then_some(if odd > even { UTF_16LE } else { UTF_16BE })
}

/// Guesses a legacy encoding, such as Windows-1252. Returns `None` if the text looks like UTF-8, even with a few
/// invalid bytes, because decoding it as anything else would garble the valid characters.
pub(crate) fn guess_legacy_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let damaged = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
    if damaged == 0 {
        return None;
    }
    let valid = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii()).count();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii()).take(SAMPLE_LINES) {
        detector.feed(line, false);
    }
    let guess = detector.guess(None, Utf8Detection::Deny);
    // Legacy text in a non-Western script contains some valid multi-byte UTF-8 by chance, so it may have a little.
    // Windows-1252 text rarely does, so there any such character means that the file is damaged UTF-8.
    (valid == 0 || valid < damaged && guess != WINDOWS_1252).then_some(guess)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_the_encoding_that_it_was_saved_in() {
        let french = "Où est le café préféré de la mère d’Hélène ?\n";
        let utf16 = |order: fn(u16) -> [u8; 2], mark: &str| {
            format!("{mark}{french}").encode_utf16().flat_map(order).collect::<Vec<u8>>()
        };
        let saved = |encoding: &'static Encoding, text| (encoding.encode(text).0.into_owned(), text);
        for (bytes, expected) in [
            (format!("\u{feff}{}", french.replace('\n', "\r\n")).into_bytes(), french),
            (utf16(u16::to_le_bytes, "\u{feff}"), french),
            (utf16(u16::to_le_bytes, ""), french),
            (utf16(u16::to_be_bytes, ""), french),
            saved(WINDOWS_1252, french),
            saved(encoding_rs::WINDOWS_1251, "Какая река длиннее всех остальных в Европе?"),
            saved(encoding_rs::SHIFT_JIS, "日本でいちばん高い山はどれですか。"),
            saved(encoding_rs::GBK, "下面哪一条河流是中国最长的河流？请选择正确的答案。"),
        ] {
            assert_eq!(decode(bytes, None).unwrap().text, expected);
        }
    }

    #[test]
    fn colour_codes_are_removed_whole() {
        assert_eq!(tidy("\u{1b}[1;32mWhat is a[0m?\u{1b}[0m"), "What is a[0m?");
    }

    #[test]
    fn damaged_text_is_refused_by_line() {
        for (bytes, line) in [
            (&b"caf\xc3\xa9\nth\xc3\xa9\r\nbad \xff\n"[..], 3),
            (b"caf\xc3\xa9\nd\xe9j\xe0 \xe9t\xe9 pr\xe9f\xe9r\xe9\n", 2),
            (b"\xef\xbb\xbfa\ncaf\xe9", 2),
            (b"a line of text\nand a zero \0", 2),
        ] {
            let problem = decode(bytes.into(), None).err().unwrap();
            assert!(problem.starts_with(&format!("line {line}: it is not UTF-8")), "{problem}");
        }
    }
}
