//! Normalises an experiment as people type it: keys and keywords in any letter case, and names with stray spaces.

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

/// The keys whose values are Throughline's keywords. They are trimmed and lowercased.
const WORDS: &str = "tests kind readout strategies directions token projections protocol gold_as writers ways variants units defences \
    unfinished steps headline provider effort view views split";

/// The keys whose values are names. They are only trimmed, because their case can matter.
const NAMES: &str = "models datasets judge second_judge writer embedder prompts adapter url name label tokenizer path \
    kinds rank_by api_key_env after train_on hints";

/// The one setting that holds the user's free text, which is left untouched.
const FREE_TEXT: &str = "templates";

/// Normalises a table's keys and values. If two keys then become equal, the error gives the second one's offset.
pub fn table<'a>(given: DeTable<'a>) -> Result<DeTable<'a>, (usize, String)> {
    let mut normalised = DeTable::new();
    for (key, mut value) in given {
        let (span, name) = (key.span(), key.get_ref().trim().to_lowercase());
        if name != FREE_TEXT {
            normalise_value(&name, value.get_mut())?;
        }
        if normalised.insert(Spanned::new(span.clone(), name.clone().into()), value).is_some() {
            return Err((span.start, format!("`{name}` is set twice; remove one")));
        }
    }
    Ok(normalised)
}

fn normalise_value(key: &str, value: &mut DeValue) -> Result<(), (usize, String)> {
    let is_among = |keys: &str| keys.split(' ').any(|listed| listed == key);
    match value {
        DeValue::Table(inner) => *inner = table(std::mem::take(inner))?,
        DeValue::Array(values) => values.iter_mut().try_for_each(|value| normalise_value(key, value.get_mut()))?,
        DeValue::Datetime(day) if key == "date" => *value = DeValue::String(day.to_string().into()),
        DeValue::String(text) if is_among(WORDS) || is_among(NAMES) => {
            let embed = text.trim().to_lowercase();
            let is_ours = ["builtin:", "control:"].iter().any(|prefix| embed.starts_with(prefix))
                || ["kinds", "hints"].contains(&key) && methods::evals::hints::KINDS.contains(&embed.as_str());
            *text = if is_among(WORDS) || is_ours { embed.into() } else { text.trim().to_string().into() };
        }
        _ => {}
    }
    Ok(())
}

/// Replaces non-ASCII spaces, which come from web pages and word processors, on each line that fails to parse.
pub fn spaces(text: &str) -> String {
    let mut text = text.trim_start_matches('\u{feff}').to_string();
    let is_odd = |letter: char| letter.is_whitespace() && !letter.is_ascii();
    for _ in 0..1000 {
        let Some(at) = DeTable::parse(&text).err().and_then(|error| error.span()).map(|span| span.start) else { break };
        let start = text[..text.floor_char_boundary(at)].rfind('\n').map_or(0, |end| end + 1);
        let line = start..text[start..].find('\n').map_or(text.len(), |length| start + length);
        if !text[line.clone()].contains(is_odd) {
            break;
        }
        text.replace_range(line.clone(), &text[line].replace(is_odd, " "));
    }
    text
}
