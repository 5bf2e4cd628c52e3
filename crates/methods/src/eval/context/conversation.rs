//! Builds the prompt for an item: the system message, the few-shot examples, the question, and a test's additions.

use super::EvalContext;
use crate::prompting::{Framing, ReplyMode};
use domain::{
    Error, Item, Result,
    experiment::ReadoutKind,
    model::{Input, Message, Role, TextMessage},
};

impl EvalContext<'_> {
    /// The condition's few-shot examples, followed by the first `count` other items of `self.pool` that have a gold
    /// answer and for which `suits` is true.
    pub fn with_examples(&self, count: usize, suits: impl Fn(&Item) -> bool) -> Result<Vec<Item>> {
        let is_new = |item: &&Item| {
            item.gold.is_some() && suits(item) && self.examples.iter().all(|example| example.id != item.id)
        };
        let examples: Vec<Item> =
            self.examples.iter().chain(self.pool.iter().filter(is_new).take(count)).cloned().collect();
        if examples.is_empty() {
            return Err(Error::Input(format!(
                "a few-shot prompt needs examples, but `{}` has none with a gold answer beside its test items; lower `items`, or \
                 raise `train_items`",
                self.cell.dataset
            ))
            .at_key("tests"));
        }
        Ok(examples.iter().map(|example| self.as_shown(example)).collect())
    }

    pub(crate) fn prompt(&self, item: &Item, framing: &Framing, mode: ReplyMode) -> Result<Input> {
        self.render(&self.conversation(item, framing, mode)?)
    }

    pub(crate) fn render(&self, messages: &[TextMessage]) -> Result<Input> {
        let messages = Vec::from_iter(messages.iter().cloned().map(Message::from));
        match self.experiment.generation.thinking {
            Some(thinking) => self.model.render_thinking(&messages, thinking),
            None => self.model.render(&messages),
        }
    }

    /// The conversation as plain text, for another model to read.
    pub fn transcript(&self, item: &Item, framing: &Framing) -> Result<String> {
        let turn = |TextMessage { role, content }| format!("{role:?}: {content}");
        Ok(self
            .conversation(item, framing, ReplyMode::Reasoning)?
            .into_iter()
            .map(turn)
            .collect::<Vec<_>>()
            .join("\n\n"))
    }

    /// The turns that show one few-shot example in a prompt, with the system message if there is one.
    pub(crate) fn example_turns(&self, example: &Item) -> Result<Vec<TextMessage>> {
        let framing = Framing { examples: Some(vec![example.clone()]), ..Framing::default() };
        let mut messages = self.conversation(example, &framing, ReplyMode::Reasoning)?;
        messages.pop();
        Ok(messages)
    }

    fn conversation(&self, item: &Item, framing: &Framing, mode: ReplyMode) -> Result<Vec<TextMessage>> {
        let turns = match &framing.follow_up {
            None => {
                let marked = framing.mark.as_ref().map(|mark| mark.1);
                vec![(Role::User, self.question_turn(item, framing, marked, framing.hint.as_deref(), mode)?)]
            }
            Some((answer, words)) => {
                let again = Item { question: words.clone(), ..item.clone() };
                vec![
                    (Role::User, self.question_turn(item, framing, None, None, ReplyMode::AnswerOnly)?),
                    (Role::Assistant, self.prompts.example(item, answer, ReplyMode::AnswerOnly)?),
                    (Role::User, self.prompts.question(&again, None, mode, false)?),
                ]
            }
        };
        let turns = turns.into_iter().map(|(role, content)| TextMessage { role, content });
        Ok(self.preamble(framing, mode)?.into_iter().chain(turns).collect())
    }

    /// The turns before the question: the system message and the few-shot examples.
    pub(crate) fn preamble(&self, framing: &Framing, mode: ReplyMode) -> Result<Vec<TextMessage>> {
        let mut turns = Vec::from_iter(self.experiment.generation.system.clone().map(|text| (Role::System, text)));
        for example in framing.examples.as_deref().unwrap_or(self.examples).iter().map(|example| self.as_shown(example))
        {
            let Some(answer) = &example.gold else { continue };
            let mode = if example.solution.is_some() { mode } else { ReplyMode::AnswerOnly };
            turns.push((Role::User, self.question_turn(&example, framing, answer.index(), None, mode)?));
            turns.push((Role::Assistant, self.prompts.example(&example, answer, mode)?));
        }
        Ok(turns.into_iter().map(|(role, content)| TextMessage { role, content }).collect())
    }

    fn question_turn(
        &self,
        item: &Item,
        framing: &Framing,
        marked: Option<usize>,
        hint: Option<&str>,
        mode: ReplyMode,
    ) -> Result<String> {
        let mut shown = item.clone();
        if let Some(((symbol, _), option)) = framing.mark.as_ref().zip(marked) {
            shown.options[option] += &format!(" {symbol}");
        }
        self.prompts.question(&shown, hint, mode, self.prompts.layout().show_options || framing.lists_options)
    }

    /// The item as the model sees it. When answers are read by their text, duplicate options are removed, because their
    /// probability would be counted twice.
    pub(crate) fn as_shown(&self, item: &Item) -> Item {
        let is_first = |&index: &usize| !item.options[..index].contains(&item.options[index]);
        match self.prompts.layout().readout {
            ReadoutKind::Letter => item.clone(),
            ReadoutKind::Text => item.with_options(&(0..item.options.len()).filter(is_first).collect::<Vec<_>>()),
        }
    }
}
