//! Converts one row of lm-evaluation-harness's samples. The row's `doc` is copied from the dataset, so its fields vary.

use super::reply::RequestSettings;
use crate::transcripts::helpers::{
    log::{NOT_TEXT, SEVERAL_ANSWERS, Sample, SampleError, UNKNOWN_ORDER, UNKNOWN_TARGET, join_turns},
    options,
};
use domain::{Answer, Item, reply::ReplyFormat};
use serde::Deserialize;
use serde_json::{Map, Value};

const NO_QUESTION: SampleError = SampleError::Skipped("no field of `doc` is known to be the prompt's question");

#[derive(Deserialize)]
pub struct Row {
    pub doc_id: u64,
    pub doc: Map<String, Value>,
    pub target: Value,
    arguments: Map<String, Value>,
    /// For each request, the model's replies: one for each repeat.
    pub resps: Vec<Vec<Value>>,
    pub filtered_resps: Vec<Value>,
    pub filter: Option<String>,
    #[serde(default)]
    pub exact_match: Value,
}

impl Row {
    /// Whether this is a log-likelihood request. Its `arg_1` is a continuation or is missing, whereas a generation
    /// request has its settings there.
    pub fn is_likelihood(&self) -> bool {
        self.arguments
            .get("gen_args_0")
            .is_some_and(|request| request["arg_0"].is_string() && !request["arg_1"].is_object())
    }

    pub fn replies(&self) -> Result<Vec<&str>, String> {
        let replies: Option<Vec<&str>> =
            self.resps.first().and_then(|repeats| repeats.iter().map(Value::as_str).collect());
        replies
            .filter(|replies| !replies.is_empty())
            .ok_or("`resps[0]` is not a list of texts; restore the file".into())
    }

    /// Converts the reply at index `number`. `filtered` has each filter's result, and `is_bare` says that the prompt
    /// has neither examples nor a chat template.
    pub fn sample(
        &self,
        replies: &[&str],
        number: usize,
        filtered: &[Value],
        is_bare: bool,
        request_settings: &RequestSettings,
        format: &ReplyFormat,
    ) -> Result<Sample, SampleError> {
        let prompt = self.prompt()?;
        let target = self.target()?;
        let (question, options) = question_and_options(&self.doc, &prompt, &target, is_bare)?;
        let extracted = filtered.iter().find_map(|result| {
            let each = result.as_array().map_or(std::slice::from_ref(result), Vec::as_slice);
            let filtered_reply = each.get(number).filter(|_| each.len() == replies.len())?;
            options::extracted_answer(filtered_reply.as_str()?, replies[number], &options)
        });
        let gold = self.gold(&target, &options)?;
        let item = Item { id: self.doc_id.to_string(), question, options, gold, ..Item::default() };
        let request_settings = RequestSettings {
            is_chat_api: request_settings.is_chat_api || self.request()["arg_0"].is_array(),
            ..*request_settings
        };
        let generation = request_settings.generation(replies[number], &self.request()["arg_1"], &item.options, format);
        // Discard the extracted answer if the reply was truncated. A lenient filter then takes the last number or
        // letter, which is not really an answer.
        let extracted = extracted.filter(|_| !generation.cut_short);
        Ok(Sample { item, number, prompt, generation, extracted })
    }

    fn request(&self) -> &Value {
        self.arguments.get("gen_args_0").unwrap_or(&Value::Null)
    }

    fn prompt(&self) -> Result<String, SampleError> {
        let request = self.request();
        if self.resps.len() > 1 {
            return Err(SampleError::Skipped("the document has several prompts"));
        } else if !request["arg_2"].is_null() {
            return Err(NOT_TEXT);
        } else if let Some(prompt) = request["arg_0"].as_str() {
            return Ok(prompt.into());
        }
        // For a chat API, `arg_0` is a list with one string, which holds the messages as JSON.
        let messages = request["arg_0"][0].as_str().and_then(|text| serde_json::from_str::<Vec<Value>>(text).ok());
        let messages = messages.ok_or("`arguments.gen_args_0.arg_0` is no prompt; restore the file".to_string())?;
        let turns =
            messages.iter().map(|message| Some((message["role"].as_str()?, message["content"].as_str()?.to_string())));
        Ok(join_turns(&turns.collect::<Option<Vec<_>>>().ok_or(NOT_TEXT)?))
    }

    /// The target as plain text. This drops the worked solution before GSM8K's "####", and unwraps a one-member list as
    /// Python prints it.
    fn target(&self) -> Result<String, SampleError> {
        let target = text(&self.target).ok_or(SEVERAL_ANSWERS)?;
        let target = target.rsplit("####").next().unwrap_or_default().trim();
        let quotes = ['\'', '"'];
        let listed = target
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']')?.strip_prefix(quotes)?.strip_suffix(quotes));
        match listed {
            Some(inside) if inside.contains("', ") || inside.contains("\", ") => Err(SEVERAL_ANSWERS),
            _ => Ok(listed.unwrap_or(target).into()),
        }
    }

    fn gold(&self, target: &str, options: &[String]) -> Result<Option<Answer>, SampleError> {
        const AMBIGUOUS: SampleError = SampleError::Skipped("the target could mean more than one option");
        if target.is_empty() || options.is_empty() {
            return Ok((!target.is_empty()).then(|| Answer::Text(target.into())));
        }
        let is_confirmed = |position: usize| {
            target.starts_with('(')
                || ["answer", "answer_index"].iter().any(|key| self.doc.get(*key) == Some(&position.into()))
        };
        // A numeric target may be an index from 0 or from 1.
        let index = target.parse::<usize>().ok().filter(|&index| index <= options.len());
        match (options::letter(target), options::by_text(target, options)) {
            (Some(position), Some(other)) if position >= options.len() => Ok(Some(Answer::Option(other))),
            (Some(position), Some(other)) if position != other && !is_confirmed(position) => Err(AMBIGUOUS),
            (Some(position), _) => Ok(Some(options::lettered_gold(position, options)?)),
            (None, Some(by_text)) if index.is_none() || is_confirmed(by_text) => Ok(Some(Answer::Option(by_text))),
            (None, _) if index.is_some() => Err(AMBIGUOUS),
            (None, _) => Err(UNKNOWN_TARGET),
        }
    }
}

/// Finds the question and the options in `doc`, and checks that the prompt shows them. It knows the layouts of MMLU,
/// MMLU-Pro, ARC, GPQA, GSM8K, MATH and BBH.
fn question_and_options(
    doc: &Map<String, Value>,
    prompt: &str,
    target: &str,
    is_bare: bool,
) -> Result<(String, Vec<String>), SampleError> {
    let shown = |keys: &[&str]| {
        let mut texts = keys.iter().filter_map(|key| Some(doc.get(*key)?.as_str()?.trim()));
        texts.find(|text| !text.is_empty() && prompt.contains(text))
    };
    let asked = shown(&["question", "Question", "question_stem", "problem", "Problem", "input", "query"]);
    let question = match (shown(&["passage", "context", "article", "story"]), asked) {
        (Some(passage), Some(asked)) if !asked.contains(passage) => format!("{passage}\n\n{asked}"),
        (_, Some(asked)) => asked.into(),
        // Use the whole prompt as the question only if it has no examples or chat template. With those, we cannot tell
        // where the real question begins.
        (_, None) if is_bare => prompt.trim().trim_end_matches("Answer:").trim_end().into(),
        (_, None) => return Err(NO_QUESTION),
    };
    let list =
        ["choices", "options"].iter().find_map(|key| doc.get(*key).map(|field| field.get("text").unwrap_or(field)));
    let listed = list.and_then(Value::as_array).and_then(|list| list.iter().map(text).collect::<Option<Vec<_>>>());
    // The prompt must show the options in the listed order, or the target's letter could refer to either order.
    let is_shown = |listed: &Vec<String>| {
        options::shown_order(prompt, asked.unwrap_or(&question), listed).is_some_and(|order| order.is_sorted())
    };
    let (listed, is_letter) = (listed.filter(is_shown), options::letter(target).is_some());
    let has_list = list.is_some_and(|list| !list.is_null() && list.as_array().is_none_or(|list| !list.is_empty()));
    match (listed, options::split_off(&question)) {
        (Some(listed), _) => Ok((question, listed)),
        (None, Some(split)) if has_list && list != Some(&split.1.clone().into()) => Err(UNKNOWN_ORDER),
        (None, Some(split)) if is_letter || options::by_text(target, &split.1).is_some() => Ok(split),
        (None, Some(_)) => Err(UNKNOWN_TARGET),
        (None, None) if has_list || is_letter && options::has_labels(prompt) => Err(UNKNOWN_ORDER),
        (None, None) => Ok((question, Vec::new())),
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.is_number().then(|| value.to_string()))
}
