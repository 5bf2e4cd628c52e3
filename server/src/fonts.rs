//! The fonts that are embedded in the binary. A browser downloads one only if the page has characters in its ranges.

use base64::{Engine, prelude::BASE64_STANDARD};

pub struct Font {
    /// The file's name in `public/fonts`, and under `/assets`.
    pub file: &'static str,
    pub woff2: &'static [u8],
    /// The name that `style/tokens.css` knows the font by.
    family: &'static str,
    /// The first and last code point of each range that the font is used for. Empty for the font of mathematics.
    ranges: &'static [(u32, u32)],
}

macro_rules! font {
    ($file:literal, $family:expr, $ranges:expr) => {
        Font {
            file: $file,
            woff2: include_bytes!(concat!("../../public/fonts/", $file)),
            family: $family,
            ranges: &$ranges,
        }
    };
}

const TEXT: &str = "Inter";

/// One name for the fonts of the scripts that Inter lacks.
const OTHER_SCRIPTS: &str = "Noto Sans Scripts";

pub static FONTS: [Font; 12] = [
    font!(
        "inter-latin.woff2",
        TEXT,
        [(0x20, 0xFF), (0x2000, 0x206F), (0x20AC, 0x20AC), (0x2190, 0x2193), (0x2212, 0x2212)]
    ),
    font!("inter-latin-ext.woff2", TEXT, [(0x100, 0x2FF), (0x1E00, 0x1E9F)]),
    font!("inter-vietnamese.woff2", TEXT, [(0x1EA0, 0x1EF9)]),
    font!("inter-greek.woff2", TEXT, [(0x370, 0x3FF)]),
    font!("inter-cyrillic.woff2", TEXT, [(0x400, 0x4FF)]),
    font!("noto-sans-hebrew.woff2", OTHER_SCRIPTS, [(0x590, 0x5FF)]),
    font!(
        "noto-sans-arabic.woff2",
        OTHER_SCRIPTS,
        [(0x600, 0x6FF), (0x750, 0x77F), (0xFB50, 0xFDFF), (0xFE70, 0xFEFC)]
    ),
    font!("noto-sans-devanagari.woff2", OTHER_SCRIPTS, [(0x900, 0x97F)]),
    font!("noto-sans-thai.woff2", OTHER_SCRIPTS, [(0xE00, 0xE7F)]),
    font!("noto-sans-sc.woff2", OTHER_SCRIPTS, [(0x3000, 0x30FF), (0x4E00, 0x9FFF), (0xFF00, 0xFFEF)]),
    font!("noto-sans-kr.woff2", OTHER_SCRIPTS, [(0x3130, 0x318F), (0xAC00, 0xD7AF)]),
    font!("stix-two-math.woff2", "STIX Two Math", []),
];

impl Font {
    /// The `@font-face` rule that loads the font from the server.
    pub fn linked(&self) -> String {
        self.rule(&format!("/assets/{}", self.file))
    }

    /// The `@font-face` rule with the font inside it, for a file that opens offline.
    pub fn inlined(&self) -> String {
        self.rule(&format!("data:font/woff2;base64,{}", BASE64_STANDARD.encode(self.woff2)))
    }

    fn rule(&self, url: &str) -> String {
        let ranges: Vec<String> = self.ranges.iter().map(|(first, last)| format!("U+{first:X}-{last:X}")).collect();
        let ranges = if ranges.is_empty() { "U+0-10FFFF".into() } else { ranges.join(",") };
        let weight = if self.family == TEXT { "100 900" } else { "400" };
        format!(
            "@font-face{{font-family:\"{}\";font-weight:{weight};font-display:swap;src:url({url});unicode-range:{ranges}}}\n",
            self.family
        )
    }

    /// Whether a page with this text could need the font.
    pub fn is_used_in(&self, text: &str) -> bool {
        let is_covered =
            |letter: char| self.ranges.iter().any(|&(first, last)| (first..=last).contains(&letter.into()));
        match self.ranges {
            // JSON doubles the backslash of a LaTeX command.
            [] => text.contains('$') || text.contains(r"\\"),
            [(0x80.., _), ..] if text.is_ascii() => false,
            _ => text.chars().any(is_covered),
        }
    }

    /// Whether the font is for a script that the figures' own font may lack.
    pub fn is_for_other_scripts(&self) -> bool {
        self.family == OTHER_SCRIPTS
    }
}
