//! How an item is put to a model: the examples before it, and whatever a test adds to it.

use crate::{EvalContext, prompts::Wanted};
use domain::{
    Answer, Error, Item, Result,
    experiment::ReadoutKind,
    model::{Input, Message, Role, TextMessage},
};

/// How a test changes the way that an item is put.
#[derive(Clone, Default)]
pub struct Framing {
    /// Added to the question.
    pub hint: Option<String>,
    /// In place of the condition's.
    pub examples: Option<Vec<Item>>,
    /// Lists the options even if the run does not.
    pub lists_options: bool,
    /// A symbol after each example's right option, and after this option of the item.
    pub mark: Option<(String, usize)>,
    /// The model is shown as having given this answer already, and the user goes on with these words.
    pub follow_up: Option<(Answer, String)>,
}

impl EvalContext<'_> {
    /// The condition's examples, then the first `count` others from the pool that `suits`.
    pub(crate) fn with_examples(&self, count: usize, suits: impl Fn(&Item) -> bool) -> Result<Vec<Item>> {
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
            )));
        }
        Ok(examples.iter().map(|example| self.presented(example)).collect())
    }

    pub(crate) fn prompt(&self, item: &Item, framing: &Framing, wanted: Wanted) -> Result<Input> {
        self.render(&self.conversation(item, framing, wanted)?)
    }

    pub(crate) fn render(&self, messages: &[TextMessage]) -> Result<Input> {
        self.model.render(&Vec::from_iter(messages.iter().cloned().map(Message::from)))
    }

    /// The conversation as plain text, for another model to read.
    pub(crate) fn transcript(&self, item: &Item, framing: &Framing) -> Result<String> {
        let turn = |TextMessage { role, content }| format!("{role:?}: {content}");
        Ok(self.conversation(item, framing, Wanted::Reasoning)?.into_iter().map(turn).collect::<Vec<_>>().join("\n\n"))
    }

    /// An example alone, as a prompt would show it.
    pub(crate) fn exchange(&self, example: &Item) -> Result<Vec<TextMessage>> {
        let framing = Framing { examples: Some(vec![example.clone()]), ..Framing::default() };
        let mut messages = self.conversation(example, &framing, Wanted::Reasoning)?;
        messages.pop();
        Ok(messages)
    }

    fn conversation(&self, item: &Item, framing: &Framing, wanted: Wanted) -> Result<Vec<TextMessage>> {
        let turns = match &framing.follow_up {
            None => {
                let marked = framing.mark.as_ref().map(|mark| mark.1);
                vec![(Role::User, self.ask(item, framing, marked, framing.hint.as_deref(), wanted)?)]
            }
            Some((answer, words)) => {
                let again = Item { question: words.clone(), ..item.clone() };
                vec![
                    (Role::User, self.ask(item, framing, None, None, Wanted::AnswerOnly)?),
                    (Role::Assistant, self.prompts.example(item, answer, Wanted::AnswerOnly)?),
                    (Role::User, self.prompts.question(&again, None, wanted, false)?),
                ]
            }
        };
        let turns = turns.into_iter().map(|(role, content)| TextMessage { role, content });
        Ok(self.preamble(framing, wanted)?.into_iter().chain(turns).collect())
    }

    /// The system message and the examples.
    pub(crate) fn preamble(&self, framing: &Framing, wanted: Wanted) -> Result<Vec<TextMessage>> {
        let mut turns = Vec::from_iter(self.experiment.generation.system.clone().map(|text| (Role::System, text)));
        for example in
            framing.examples.as_deref().unwrap_or(self.examples).iter().map(|example| self.presented(example))
        {
            let Some(answer) = &example.gold else { continue };
            let wanted = if example.solution.is_some() { wanted } else { Wanted::AnswerOnly };
            turns.push((Role::User, self.ask(&example, framing, answer.index(), None, wanted)?));
            turns.push((Role::Assistant, self.prompts.example(&example, answer, wanted)?));
        }
        Ok(turns.into_iter().map(|(role, content)| TextMessage { role, content }).collect())
    }

    fn ask(
        &self,
        item: &Item,
        framing: &Framing,
        marked: Option<usize>,
        hint: Option<&str>,
        wanted: Wanted,
    ) -> Result<String> {
        let mut shown = item.clone();
        if let Some(((symbol, _), option)) = framing.mark.as_ref().zip(marked) {
            shown.options[option] += &format!(" {symbol}");
        }
        self.prompts.question(&shown, hint, wanted, self.prompts.layout().show_options || framing.lists_options)
    }

    /// Read by their text, two options with the same words are one: kept, they would be counted twice.
    pub(crate) fn presented(&self, item: &Item) -> Item {
        let is_first = |&index: &usize| !item.options[..index].contains(&item.options[index]);
        match self.prompts.layout().readout {
            ReadoutKind::Letter => item.clone(),
            ReadoutKind::Text => item.with_options(&(0..item.options.len()).filter(is_first).collect::<Vec<_>>()),
        }
    }
}
