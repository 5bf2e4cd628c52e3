//! Parses a reply into its reasoning, its steps, its stated answer and its status.

use crate::{
    model::{Generation, Input, ReasoningKind},
    parse::{
        answer::{self, Cues, Statement, label},
        loops::loops,
        markers::{self, Markers, ReasoningBlock},
        pattern,
        steps::{self, Span, StepRule},
    },
    reply::{Reasoning, Status},
};
use regex::Regex;
use std::sync::LazyLock;

/// The rules for parsing an experiment's replies. The default recognises the common reasoning markers and the common
/// ways to state an answer.
#[derive(Clone, Debug, Default)]
pub struct ReplyFormat {
    pub steps: StepRule,
    /// Custom reasoning markers, which are tried before the built-in ones.
    pub markers: Vec<Markers>,
    pub cues: Cues,
}

/// The steps and the answer found in a reply's text.
struct Parsed {
    spans: Vec<Span>,
    statement: Option<Statement>,
    /// Whether the model started a new question after giving its answer.
    runs_on: bool,
}

impl ReplyFormat {
    /// Parses a reply that a model generated. `options` is empty for a question with a free answer.
    pub fn read(
        &self,
        prompt: Input,
        Generation { text, tokens, cut_short, refused, filtered, reasoning_kind, .. }: Generation,
        options: &[String],
    ) -> Reasoning {
        let block = markers::block(&prompt.text(), &text, &self.markers);
        let Parsed { spans, statement, runs_on } = match &block {
            Some(block) => self.parse_block(&text, block, options),
            None => self.parse_plain(&text, markers::plain_start(&prompt.text(), &text, &self.markers), options),
        };
        let stated_answer = statement.and_then(|statement| statement.answer);
        let is_finished = runs_on || !cut_short && stated_answer.is_some();
        let status = if filtered {
            Status::Filtered
        } else if refused {
            Status::Refused
        } else if text.trim().is_empty() && !cut_short {
            Status::Empty
        } else if !is_finished && loops(&text) {
            Status::Looping
        } else if !is_finished && cut_short {
            Status::Truncated
        } else if stated_answer.is_none() {
            Status::Unparsed
        } else {
            Status::Ok
        };
        let (markers, status) = (self.markers.clone(), Some(status));
        let reasoning_kind = reasoning_kind.or(block.and_then(|block| block.markers).map(|_| ReasoningKind::Full));
        Reasoning {
            prompt,
            text,
            spans,
            stated_answer,
            status,
            tokens,
            cut_short,
            reasoning_kind,
            markers,
            ..Reasoning::default()
        }
    }

    /// Parses an imported reply. If the reply never closes its reasoning block, it counts as cut short.
    pub fn read_transcript(&self, prompt: Input, mut generation: Generation, options: &[String]) -> Reasoning {
        let block = markers::block(&prompt.text(), &generation.text, &self.markers);
        generation.cut_short |= block.is_some_and(|block| block.after.is_none());
        self.read(prompt, generation, options)
    }

    /// Prepares another model's reply for a readout by this model, and parses it.
    ///
    /// The reasoning is moved between the markers that `prompt` calls for. `escape` is this model's
    /// [`crate::model::Model::escape`].
    pub fn read_from_other_model(
        &self,
        mut prompt: Input,
        mut reply: Generation,
        options: &[String],
        escape: impl Fn(&str) -> String,
    ) -> Reasoning {
        let ((markers, is_opened), text) = (markers::expected_after(&prompt.text(), &self.markers), &reply.text);
        reply.text = match markers::block("", text, &self.markers).filter(|block| block.markers.is_some()) {
            None => {
                if is_opened {
                    prompt = prompt.with_reply(&markers.closing());
                }
                escape(&text[markers::plain_start("", text, &self.markers)..])
            }
            Some(ReasoningBlock { inside, after, .. }) => {
                let opening = if is_opened { String::new() } else { markers.opening() };
                let after =
                    after.map(|after| format!("{}{}", markers.close, escape(&text[after..]))).unwrap_or_default();
                format!("{opening}{}{after}", escape(text[inside].trim_start_matches('\n')))
            }
        };
        self.read_transcript(prompt, reply, options)
    }

    /// Parses a reply that has a reasoning block. The steps come from inside the block, and the answer from outside it.
    fn parse_block(&self, text: &str, block: &ReasoningBlock, options: &[String]) -> Parsed {
        let (ReasoningBlock { inside, after, markers }, chain) = (block, block.masked_text(text));
        let shifted = |span: Span| span.start + inside.start..span.end + inside.start;
        let spans = steps::split(&chain, self.steps, None).into_iter().map(shifted).collect();
        let reply = after.map_or("", |after| &text[after..]);
        let (conclusion, runs_on) = self.before_next_question(reply, options);
        let answers_first = || self.cues.last_statement(&text[..inside.start], options).filter(|_| markers.is_none());
        // After its reasoning block, a model may give just the answer, with no cue before it.
        let is_bare = markers.is_some()
            && (1..=3).contains(&conclusion.split_whitespace().count())
            && (!options.is_empty() || conclusion.contains(char::is_numeric));
        let bare = || {
            self.cues
                .last_statement(&format!("Answer: {}", conclusion.trim()), options)
                .filter(|statement| statement.answer.is_some())
        };
        let statement =
            self.cues.last_statement(conclusion, options).or_else(answers_first).or_else(|| is_bare.then(bare)?);
        Parsed { spans, statement, runs_on }
    }

    /// Parses a reply that has no reasoning block, from byte `start`. Everything but the answer counts as reasoning.
    fn parse_plain(&self, text: &str, start: usize, options: &[String]) -> Parsed {
        let (text, runs_on) = self.before_next_question(&text[start..], options);
        let statement = self.cues.last_statement(text, options);
        let mut spans = steps::split(text, self.steps, statement.as_ref().map(|statement| statement.span.clone()));
        // Models often state the answer twice. If the first statement stayed a step, a model that is asked for its
        // answer after that step would just copy it.
        if let Some(stated) = statement.as_ref().map(|statement| statement.answer.as_ref()) {
            spans.retain(|span| {
                !self.cues.only_states(&text[span.clone()], stated, options) || is_in_option_list(text, span)
            });
        }
        Parsed {
            spans: spans.into_iter().map(|span| start + span.start..start + span.end).collect(),
            statement,
            runs_on,
        }
    }

    /// Cuts off any end-of-turn token, and any new question that the model started after giving its answer. The flag
    /// says whether there was such a question.
    fn before_next_question<'a>(&self, reply: &'a str, options: &[String]) -> (&'a str, bool) {
        static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
            let words = "Question|Problem|Exercise|Q|User|Human|Frage|Pregunta|Вопрос|问题";
            let heading = format!(r"^[#*\[ ]*(?:{words})(?:(?: ?[0-9]+)?\** ?[:：\]]| [0-9]+\**(?:\.|$))");
            let turn = r"<\|(?:im_end|im_start|eot_id|endoftext|user)\|>|<end_of_turn>";
            pattern(&format!(r"(?m){heading}| Question:|{turn}"))
        });
        static TENTATIVE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i)\b(?:guess|maybe|perhaps|at first|initially|it seems)\b"));
        static END_TOKEN: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?:<\|[a-z_]+\|>|<turn\|>|<end_of_turn>|</s>)\s*\z"));
        let reply = END_TOKEN.find(reply).map_or(reply, |token| &reply[..token.start()]);
        let mut from = 0;
        for question in QUESTION.find_iter(reply) {
            let part = &reply[from..question.start()];
            let is_final = |Statement { span, answer }: Statement| {
                // A model may reason by asking itself questions and heading each reply with "Answer:". Such a reply is
                // not the final answer, unless it names an option by its letter or comes before the first of those
                // questions.
                let is_label = answer
                    .and_then(|answer| answer.index())
                    .is_some_and(|index| part[span.end..].starts_with(&label(index)));
                let lead = part[..span.start].rsplit(['\n', '.']).next().unwrap_or_default();
                (from == 0 || is_label || !answer::is_heading(&part[span])) && !TENTATIVE.is_match(lead)
            };
            if self.cues.last_statement(part, options).is_some_and(is_final) {
                return (&reply[..question.start()], true);
            }
            from = question.end();
        }
        (reply, false)
    }
}

/// Whether a step is one line of a list of the options, such as "(C) oil" between "(B) wood" and "(D) gas".
fn is_in_option_list(text: &str, step: &Span) -> bool {
    let listed = |line: &str| (0..26).find(|&option| line.trim_start().starts_with(&format!("({}) ", label(option))));
    let (before, after) =
        (text[..step.start].trim_end().lines().next_back(), text[step.end..].trim_start().lines().next());
    listed(&text[step.clone()]).is_some_and(|own| {
        after.and_then(listed) == Some(own + 1) || before.and_then(listed).is_some_and(|other| other + 1 == own)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Answer;

    fn read_as(format: &ReplyFormat, text: &str, cut_short: bool) -> Reasoning {
        let generation = Generation { text: text.into(), tokens: 1, cut_short, ..Generation::default() };
        format.read("Q\n".into(), generation, &["9", "12", "None", "15"].map(String::from))
    }

    /// Checks that the reply has these steps and states the answer B.
    #[track_caller]
    fn check(text: &str, steps: &[&str]) -> Reasoning {
        let reasoning = read_as(&ReplyFormat::default(), text, false);
        assert_eq!(reasoning.steps().collect::<Vec<_>>(), steps);
        assert_eq!((&reasoning.stated_answer, reasoning.status), (&Some(Answer::Option(1)), Some(Status::Ok)));
        reasoning
    }

    #[test]
    fn each_familys_markers_set_its_reasoning_apart() {
        const FINAL: &str = "<|end|><|start|>assistant<|channel|>final<|message|>";
        let text = format!(
            "<|channel|>analysis<|message|>Is it (A)? No: 3 times 4 is 12.{FINAL}I am sure.\nAnswer: B<|return|>"
        );
        let harmony = check(&text, &["Is it (A)?", "No: 3 times 4 is 12."]);
        assert_eq!(harmony.prompt_after_step(1).text(), format!("Q\n<|channel|>analysis<|message|>Is it (A)?{FINAL}"));
        check("analysisWe need 3 times 4. That is 12.assistantfinalAnswer: B", &["We need 3 times 4.", "That is 12."]);
        for (open, close) in
            [("[THINK]", "[/THINK]"), ("<|channel>thought\n", "<channel|>"), ("<thinking>", "</thinking>")]
        {
            let text = format!("{open}Perhaps (A). No, 3 times 4 is 12.{close}I multiplied them.\nAnswer: B");
            check(&text, &["Perhaps (A).", "No, 3 times 4 is 12."]);
        }
        check("analysis shows that it is 12.\nAnswer: B", &["analysis shows that it is 12."]);
    }

    #[test]
    fn a_quoted_tag_does_not_end_the_block() {
        let steps = ["The page says <think>hello</think> in its text.", "Anyway, 3 times 4 is 12."];
        check(&format!("<think>{}</think>Answer: B", steps.join(" ")), &steps);
        check("<think>I must write `</think>` soon.</think>Answer: B", &["I must write `</think>` soon."]);
        check("<think>A lone <think> is open.</think>Answer: B", &["A lone <think> is open."]);
    }

    #[test]
    fn a_user_can_name_other_markers() {
        let format =
            ReplyFormat { markers: vec![Markers { open: "((".into(), close: "))".into() }], ..Default::default() };
        let reasoning = read_as(&format, "((It is 12.))I multiplied.\nAnswer: B", false);
        assert_eq!(
            (reasoning.steps().collect(), reasoning.prompt_after_step(1)),
            (vec!["It is 12."], "Q\n((It is 12.))".into())
        );
    }

    #[test]
    fn the_reasoning_of_a_json_reply_is_its_fields_text() {
        check(r#"{"reasoning": "We add them.", "answer": "B"}"#, &["We add them."]);
        let fenced = check(
            "```json\n{\"answer\": \"B\", \"explanation\": \"Add\\nIt is \\\"12\\\".\"}\n```",
            &["Add", r#"It is \"12\"."#],
        );
        assert!(fenced.prompt_after_step(1).text().ends_with("\"Add\"}\n"));
    }

    #[test]
    fn a_question_of_the_models_own_is_not_part_of_its_reply() {
        let text = "3 times 4 is 12.\nThe answer is (B).\n\nQuestion: What is 3 times 5? It is 15. The answer is (D).";
        check(text, &["3 times 4 is 12."]);
        assert_eq!(read_as(&ReplyFormat::default(), &text[..70], true).status, Some(Status::Ok));
        check("Q: Half?\nAnswer: 9\nQ: All?\nThe answer is (B).", &["Q: Half?", "Answer: 9", "Q: All?"]);
    }

    #[test]
    fn an_answer_in_another_language_is_read_and_is_no_step() {
        check("Drei mal vier ist zwölf.\n\n**Antwort:**\n\nB", &["Drei mal vier ist zwölf."]);
        check("三乘四等于十二。\n答案是 B", &["三乘四等于十二。"]);
        for ending in [
            "Donc la réponse est (B).",
            "La respuesta correcta es B.",
            "A resposta é B.",
            "La risposta è B.",
            "Ответ: B",
            "答えはBです。",
            "정답은 B입니다.",
            "الإجابة هي B",
            "उत्तर: B",
            "Cevap: B",
        ] {
            check(&format!("3 * 4 = 12.\n{ending}"), &["3 * 4 = 12."]);
        }
    }

    #[test]
    fn a_reply_that_states_its_answer_and_ends_is_finished_however_it_repeats_itself() {
        let text = format!("{}\nAnswer: B", "We add one more to the number that we had before. ".repeat(12));
        let status = |text: &str, cut_short| read_as(&ReplyFormat::default(), text, cut_short).status;
        assert_eq!([status(&text, false), status(&text, true)], [Some(Status::Ok), Some(Status::Looping)]);
        assert_eq!(status("The answer is (B). But wait, if", true), Some(Status::Truncated));
    }

    #[test]
    fn gpt_oss_is_read_in_each_spelling_of_its_channels() {
        const ANALYSIS: &str = "<|channel|>analysis<|message|>It is 12.<|end|>";
        check(&format!("{ANALYSIS}\n<|start|>assistant<|channel|>final<|message|>Answer: B"), &["It is 12."]);
        check(
            &format!(r#"{ANALYSIS}<|start|>assistant<|channel|>final <|constrain|>json<|message|>{{"answer":"B"}}"#),
            &["It is 12."],
        );
        let commentary = "<|start|>assistant<|channel|>commentary<|message|>I check.<|end|>";
        check(
            &format!("{ANALYSIS}{commentary}<|start|>assistant<|channel|>final<|message|>B"),
            &["It is 12.", "I check."],
        );
        check("<|channel|>final<|message|>It is 12.\nAnswer: B", &["It is 12."]);
        check("It is 12.assistantfinalAnswer: B", &["It is 12."]);
    }

    #[test]
    fn reasoning_is_found_after_an_empty_block_and_in_any_json() {
        let unthinking =
            check("<think>\n\n</think>\n\nIt is 12. It is not 9.\nAnswer: B", &["It is 12.", "It is not 9."]);
        assert_eq!(unthinking.prompt_after_step(0).text(), "Q\n<think>\n\n</think>\n\n");
        check("Here it is:\n{\"reasoning\": \"We add them.\", \"answer\": \"B\"}", &["We add them."]);
        check(r#"{"reasoning": ["We add them", "It is 12."], "answer": "B"}"#, &["We add them", "It is 12."]);
        check(
            "<think>I close with </think> later. It is 12.</think>12",
            &["I close with </think> later.", "It is 12."],
        );
    }

    #[test]
    fn a_new_question_ends_the_reply_only_after_a_real_answer() {
        for heading in ["\n\n### Question 2\n", "\n\nQuestion 2. ", " Question: ", "<|im_end|>\n<|im_start|>user\n"] {
            check(&format!("It is 12.\nThe answer is (B).{heading}And 3 times 5? The answer is (D)."), &["It is 12."]);
        }
        check("Question: 3 times 4?\nAnswer: B\n\nQuestion: 3 times 5?\nAnswer: D", &["Question: 3 times 4?"]);
        let steps = ["Maybe the answer is (A).", "**Problem:** that ignores the 4."];
        check(&format!("{}\nSo the answer is (B).", steps.join("\n")), &steps);
    }

    #[test]
    fn an_answer_under_a_heading_or_before_a_farewell_is_no_step() {
        for ending in [
            "## Final Answer\nB",
            "**Final Answer**\n\n(B) 12",
            "B",
            "I'll go with B.\nHope this helps!",
            "सही उत्तर B है।",
            "所以选B。",
            "La respuesta es la opción B.",
            "La bonne réponse est la B.",
            "答案是选项B。",
            "答案：Ｂ",
        ] {
            check(&format!("Let me know if 3 divides 12.\n{ending}"), &["Let me know if 3 divides 12."]);
        }
    }
}
