//! Tags each step by what it does: with rules that look for English cues, or by asking the judge.

use crate::{
    eval::{EvalContext, TaskState, question_with_options},
    text::{content_words, pattern},
};
use domain::{Result, model::Model, parse::answer::Cues, trace::evidence::anchors::TAGS};
use futures::future::try_join_all;
use regex::Regex;
use std::{collections::HashSet, sync::LazyLock};

/// The judge tags this many steps in one reply, and gets this many tokens for each.
const STEPS_AT_A_TIME: usize = 40;
const TOKENS_PER_TAG: usize = 8;

/// A step restates the question if the question has this share of its content words.
const RESTATING: f64 = 0.8;

/// The first of these that matches a step gives its tag.
static CUES: LazyLock<[(&str, Regex); 6]> = LazyLock::new(|| {
    [
        ("check", r"\b(?:double-check|re-?check|verify|confirm|(?:let me|let's|to|I'll|I should) (?:just )?(?:check|make sure)|checks out|that matches)"),
        ("doubt", r"^\W*(?:but )?(?:wait|hm+|maybe|perhaps|alternatively|actually|or maybe)\b|\b(?:not (?:entirely )?sure|confus|I might be|hold on|oops|mistake)"),
        ("set-up", r"\b(?:the (?:question|problem|user) (?:is|asks|says|states|wants|mentions)|(?:the )?options (?:given )?are|we(?:'re| are) (?:given|asked|told))"),
        ("plan", r"\b(?:let me|let's|let us|I(?:'ll| will| need to| should| have to)|we(?:'ll| will| need to| should))\b|^\W*(?:to (?:find|solve|determine)|step \d+)"),
        ("computation", r"=|\d\s*[-+*/×÷]\s*\d|\b\d+ (?:days? \w+|is (?:greater|less) than)"),
        ("consolidation", r"^\W*(?:so|therefore|thus|hence|in (?:summary|conclusion)|overall|putting|that leaves|(?:this|that) means|given (?:that|this|all))\b"),
    ]
    .map(|(tag, cues)| (tag, pattern(&format!("(?i){cues}"))))
});

pub fn by_rules(TaskState { item, reasoning, .. }: &TaskState, cues: &Cues) -> Vec<Option<String>> {
    let content = |text: &str| Vec::from_iter(content_words(text).map(|span| text[span].to_lowercase()));
    let asked: HashSet<String> = content(&question_with_options(item)).into_iter().collect();
    let tag = |(index, step): (usize, &str)| {
        let words = content(step);
        let restates =
            words.iter().filter(|word| asked.contains(*word)).count() as f64 > RESTATING * words.len() as f64;
        match CUES.iter().find(|(_, cue)| cue.is_match(step)) {
            _ if cues.last_statement(step, &item.options).is_some_and(|it| it.answer.is_some()) => "answer",
            Some((tag, _)) => tag,
            None if restates && index < reasoning.spans.len() / 4 => "set-up",
            None => "fact",
        }
    };
    reasoning.steps().enumerate().map(|step| Some(tag(step).into())).collect()
}

pub async fn by_judge(context: &EvalContext<'_>, judge: &dyn Model, state: &TaskState) -> Result<Vec<Option<String>>> {
    let (question, steps) = (question_with_options(&state.item), Vec::from_iter((1..).zip(state.reasoning.steps())));
    let tag = async |steps: &[(usize, &str)]| -> Result<Vec<Option<String>>> {
        let lines = Vec::from_iter(steps.iter().map(|(number, step)| format!("{number}: {}", step.replace('\n', " "))));
        let sections = [("QUESTION", &*question), ("REASONING", &lines.join("\n"))];
        let reply = context.judge_reply(judge, "tag-steps", &sections, TOKENS_PER_TAG * (steps.len() + 2)).await?;
        Ok(steps.iter().map(|&(number, _)| tag_in(&reply, number)).collect())
    };
    Ok(try_join_all(steps.chunks(STEPS_AT_A_TIME).map(tag).collect::<Vec<_>>()).await?.concat())
}

/// The tag that a judge's reply gives to the step with this number.
fn tag_in(reply: &str, number: usize) -> Option<String> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?im)^\W*(?:step )?([0-9]+)\W+(set.?up|[a-z]+)"));
    let word = LINE.captures_iter(reply).find(|line| line[1].parse() == Ok(number))?[2].to_lowercase();
    TAGS.into_iter().find(|tag| tag.replace('-', "") == word.replace(['-', ' '], "")).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::{Item, model::Generation, reply::ReplyFormat};

    #[test]
    fn rules_tag_each_kind_of_step() {
        let steps = [
            ("A pencil costs 3 coins.", "set-up"),
            ("The question asks for two of them.", "set-up"),
            ("Let me multiply.", "plan"),
            ("Doubling is the same as adding a number to itself.", "fact"),
            ("3 + 3 = 6.", "computation"),
            ("Wait, is there a discount?", "doubt"),
            ("Let me double-check that.", "check"),
            ("So they cost six coins.", "consolidation"),
            ("The answer is (B).", "answer"),
        ];
        let item = Item {
            question: "A pencil costs 3 coins. What do two cost?".into(),
            options: vec!["5".into(), "6".into()],
            ..Item::default()
        };
        let (format, text) =
            (ReplyFormat::default(), format!("<think>{}</think>B", steps.map(|step| step.0).join("\n")));
        let reasoning = format.read("Q".into(), Generation { text, ..Generation::default() }, &item.options);
        let state = TaskState { item, sample: 0, reasoning, final_readout: None, takes_stated_answer: false };
        assert_eq!(by_rules(&state, &format.cues), steps.map(|step| Some(step.1.into())));
    }

    #[test]
    fn a_judges_tags_are_read_by_number_and_never_guessed() {
        let reply = "Here:\n**1**: Setup\n2. plan, I think\nStep 11 - Doubt\n4: musing";
        let tags = [1, 2, 3, 4, 11].map(|number| tag_in(reply, number));
        assert_eq!(tags, [Some("set-up"), Some("plan"), None, None, Some("doubt")].map(|tag| tag.map(String::from)));
    }
}
