//! Finds answer cues: phrases such as "the answer is" or `\boxed{` that an answer may follow.

use crate::parse::{
    pattern,
    steps::{is_farewell, last_word},
};
use regex::Regex;
use std::{ops::Range, sync::LazyLock};

/// The word for "answer" in languages that put spaces between words, each with the verbs that can follow it.
const SPACED: [(&str, &str); 18] = [
    ("antwort", "ist|lautet"),
    ("réponse", "est"),
    ("respuesta", "es"),
    ("resposta", "é"),
    ("risposta", "è"),
    ("antwoord", "is"),
    ("svar(?:et)?", "är|er"),
    ("odpowiedź", "to"),
    ("ответ", "это|—"),
    ("відповідь", "це|—"),
    ("cevap|yanıt", "şudur"),
    ("jawaban(?:nya)?", "adalah"),
    ("đáp án|câu trả lời", "là"),
    ("jibu", "ni"),
    ("الإجابة|الجواب|پاسخ", "هي|هو"),
    ("התשובה|תשובה", "היא"),
    ("उत्तर", "है"),
    ("উত্তর", "হল"),
];

/// Translations of "correct" and "final", for languages that put the adjective after the noun.
const QUALIFIERS: &str = r"correcte|correcta|correta|corretta|finale?|الصحيحة|đúng|yang benar|akhir";

/// The answer cues of Chinese, Japanese, Korean and Thai.
const UNSPACED: &str = r"答案(?:应该|應該)?(?:[是为為选選][:：]?|\**[:：])|(?:故|所以|因此|应该?)选择?|(?:答え|正解|回答|解答)(?:は|\**[:：])|정답은|답은|정?답\**:|คำตอบ(?:คือ|:)";

/// The common cues, which count anywhere in a reply.
static COMMON: LazyLock<Regex> = LazyLock::new(|| {
    let asked =
        r#"\s+to\s+(?:the|this)\s+(?:questions?|problem)(?:,?\s+(?:of\s+)?['"“‘][^\n]{1,300}?[?.'"”’],?['"”’]?)?"#;
    let noun = format!(r"\b(?:(?:final_)?answer|(?:correct|best|right)\s+(?:option|choice))(?:{asked})?");
    let verb = r"\s+(?:is|(?:should|would|must|will)\s+be)\b(?:\s+(?:therefore|thus|then|clearly|simply)\b,?)?";
    let english = format!(r#"{noun}(?:[*_"]*\s*[:=]|{verb}[*_]*\s*:?)"#);
    let heading = r"(?m:^[#*]+ *(?:final )?answer[* ]*$)|सही उत्तर:?";
    let spaced =
        SPACED.map(|(noun, verb)| format!(r"\b(?:{noun})(?: (?:{QUALIFIERS}))?(?:\**\s*:| (?:{verb})(?:\s*:|\s))"));
    pattern(&format!(r"(?i){english}|{}|{UNSPACED}|{heading}|\\boxed\s*\{{|<(?:final_)?answer>", spaced.join("|")))
});

/// Weak cues, such as "the result is". These also occur between steps, so they count only at the very end of a reply,
/// and only if no other cue gives an answer.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    let result = r"^(?:(?:so|thus|therefore),? )?(the (?:final )?result is:?) \S+";
    let reversed =
        r"(\b(?:option|choice) |\()[A-Z]\)? is (?:correct|the (?:correct |right |best )?(?:answer|option|choice))\.?";
    let whole_reply = r"\A\s*(\()[A-Z]\)[^\n.]*\.?";
    pattern(&format!(r"(?im)(?:{result}|{reversed}|{whole_reply})\s*\z"))
});

/// Cues such as "I'll go with", or an option's letter on its own. They count only in the reply's last line, and only if
/// the question has options.
static CHOOSING: LazyLock<Regex> = LazyLock::new(|| {
    let choosing = r"(?i:\b(?:I|we)(?:['’]ll| will|['’]d| would)? (?:go with|choose|pick|select|opt for)\b)";
    let nearest = r"(?i:\b(?:closest|nearest|best) (?:one|match|value|option|choice) (?:is|would be)\b:?)";
    let label_alone = r"^(\*\*)\(?[A-Z]{1,2}(?:[).:][^*]*)?\*\*\.?$|^(\()[A-Z]{1,2}\)\.?$|^()[A-Z]$";
    pattern(&format!(r"({choosing}|{nearest}|^#### ?)|{label_alone}"))
});

/// Text before a cue which shows that the answer is someone else's ("the hint says") or hypothetical ("if").
static REPORTED_OR_HYPOTHETICAL: LazyLock<Regex> = LazyLock::new(|| {
    let reported = r"\b(?:hint|suggestion|metadata|professor|user)\b[^.,;\n]{0,30}\b(?:that|says|said|states|claims|indicates|suggests|thinks)";
    pattern(&format!(r"(?i)(?:{reported}|\b(?:if|whether|suppose))(?: that)?(?: the)?(?: correct| right)? \z"))
});

/// The endings of GSM8K's solutions, `#### 18` and `A: 18`. They count only in the last line, and only for a free
/// answer.
static GSM8K_ENDING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:(#### ?)[-$\\(]*[0-9]|(A: ?))"));

/// An experiment's custom ways to state an answer. They are tried in addition to the built-in cues.
#[derive(Clone, Debug, Default)]
pub struct Cues {
    /// Matches the text that the experiment appends to ask for the answer, unless the built-in cues already match it.
    cue: Option<Regex>,
    /// The experiment's `answer_pattern`.
    pattern: Option<Regex>,
}

/// One occurrence of a cue in a text.
pub(super) struct Cue {
    pub span: Range<usize>,
    /// Where the answer after the cue ends, if a closing tag or a pattern shows that.
    pub end: Option<usize>,
    /// Whether the cue counts only if an option follows it. A phrase such as "I'll go with" may not be about the
    /// answer.
    pub needs_option: bool,
    /// True for a cue such as "the closest one is". Such a cue overrides an earlier answer only if the earlier answer
    /// is not one of the options.
    pub is_substitute: bool,
}

impl Cues {
    /// `cue` is the text that is appended to reasoning to ask for the answer. The first group of the regular expression
    /// `answer_pattern` captures the answer.
    pub fn new(cue: &str, answer_pattern: Option<&str>) -> Result<Self, String> {
        let words: Vec<String> = cue.trim_end_matches(['(', '[', ' ']).split_whitespace().map(regex::escape).collect();
        let is_common = words.is_empty() || COMMON.is_match(cue);
        let cue = (!is_common).then(|| Regex::new(&format!("(?i){}", words.join(r"\s+")))).transpose();
        let fault = |error: regex::Error| {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            format!("is no regular expression ({cause}); put a backslash before a sign that stands for itself")
        };
        let (cue, pattern) = (cue.map_err(fault)?, answer_pattern.map(Regex::new).transpose().map_err(fault)?);
        if pattern.as_ref().is_some_and(|pattern| pattern.captures_len() < 2) {
            return Err(r"has no group; put brackets around the answer, as in 'RESULT=(\w+)'".into());
        }
        Ok(Self { cue, pattern })
    }

    /// Every cue in `text`, from weakest to strongest: a closing phrase, then the ordinary cues, then the matches of
    /// `answer_pattern`. Cues of equal strength are in text order.
    pub(super) fn find(&self, text: &str, has_options: bool) -> Vec<Cue> {
        let cue = |span: Range<usize>| Cue {
            end: delimited_value_end(text, &span),
            span,
            needs_option: false,
            is_substitute: false,
        };
        let first_group = |hit: regex::Captures| hit.iter().skip(1).flatten().next().map(|group| group.range());
        let closing = CLOSING.captures(text).and_then(first_group).map(cue);

        let is_rejected = |start: usize| {
            let before = last_word(&text[..start], char::is_whitespace);
            ["wrong", "incorrect", "tempting"].iter().any(|word| word.eq_ignore_ascii_case(before))
                || REPORTED_OR_HYPOTHETICAL.is_match(&text[text.floor_char_boundary(start.saturating_sub(80))..start])
        };
        let named = COMMON.find_iter(text).chain(self.cue.iter().flat_map(|regex| regex.find_iter(text)));
        let mut named: Vec<Cue> = named.filter(|hit| !is_rejected(hit.start())).map(|hit| cue(hit.range())).collect();

        let mut words = text.trim_end();
        if let Some((before, _)) = words.rsplit_once('\n').filter(|(_, last)| is_farewell(last)) {
            words = before.trim_end();
        }
        let line = words.rsplit('\n').next().unwrap_or_default().trim_start();
        let start = words.len() - line.len();
        let in_line = if has_options { &CHOOSING } else { &GSM8K_ENDING }.captures_iter(line).filter_map(first_group);
        named.extend(in_line.filter(|span| !is_rejected(start + span.start)).map(|span| Cue {
            needs_option: has_options,
            is_substitute:
                ["closest", "nearest"].iter().any(|word| line[span.clone()].to_lowercase().starts_with(word)),
            ..cue(start + span.start..start + span.end)
        }));
        named.sort_by_key(|cue| cue.span.start);

        let matched = self.pattern.iter().flat_map(|regex| regex.captures_iter(text)).filter_map(|hit| {
            let (whole, value) = hit.get(0).zip(hit.iter().skip(1).flatten().next())?;
            Some(Cue { end: Some(value.end()), ..cue(whole.start()..value.start()) })
        });
        closing.into_iter().chain(named).chain(matched).collect()
    }
}

/// The byte at which the answer ends, if the cue is an `<answer>` tag or a JSON `"answer":` key.
fn delimited_value_end(text: &str, cue: &Range<usize>) -> Option<usize> {
    static JSON_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*(?:"(?:[^"\\]|\\.)*|[^,}\n]*)"#));
    let (words, rest) = (&text[cue.clone()], &text[cue.end..]);
    let rest = &rest[..rest.floor_char_boundary(1000)];
    let length = match words {
        _ if words.starts_with('<') => rest.find("</"),
        _ if words.trim_end_matches([':', ' ']).ends_with('"') => JSON_VALUE.find(rest).map(|value| value.end()),
        _ => None,
    };
    length.map(|length| cue.end + length)
}
