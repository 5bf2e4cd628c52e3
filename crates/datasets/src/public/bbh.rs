//! The multiple-choice tasks of BIG-Bench Hard (Suzgun et al., 2022; MIT). Its files carry a canary string, which marks
//! them as not for training. That string is kept out of every prompt.

use super::{PublicDataset, Row, json, letter_index, lettered_options, parse_rows};
use crate::sources::Origin;
use serde::Deserialize;

pub const DATASET: PublicDataset = PublicDataset {
    subsets: "causal_judgement date_understanding disambiguation_qa geometric_shapes hyperbaton \
        logical_deduction_five_objects logical_deduction_seven_objects logical_deduction_three_objects \
        movie_recommendation navigate penguins_in_a_table reasoning_about_colored_objects ruin_names \
        salient_translation_error_detection snarks sports_understanding temporal_sequences \
        tracking_shuffled_objects_five_objects tracking_shuffled_objects_seven_objects \
        tracking_shuffled_objects_three_objects web_of_lies",
    exemplars: Some(("cot-prompts/*.txt", |text| text.split("\n\nQ: ").skip(1).map(exemplar).collect())),
    has_solutions: true,
    ..PublicDataset::new(
        "BIG-Bench Hard: one task, with its authors' three worked examples",
        Origin::of("bbh", &["suzgunmirac/BIG-Bench-Hard"], "9ee07bd481feebf959a6b59d61ea57bdcf30964d"),
        &[("test", "bbh/*.json")],
        |text| parse_rows(json(text).map(|file: File| file.examples), |example| row(&example.input, &example.target)),
    )
};

#[derive(Deserialize)]
struct File {
    examples: Vec<Example>,
}

#[derive(Deserialize)]
struct Example {
    input: String,
    target: String,
}

/// A task's options are either lettered or listed after dashes. If none are printed, they are yes and no.
fn row(input: &str, target: &str) -> Result<Row, String> {
    let (question, printed) = input.split_once("\nOptions:\n").unwrap_or((input, "- Yes\n- No"));
    let (options, gold) = if printed.starts_with('-') {
        let options: Vec<String> = printed.lines().map(|line| line.trim_start_matches(['-', ' ']).into()).collect();
        let gold = options.iter().position(|option| option.trim().eq_ignore_ascii_case(target));
        (options, gold)
    } else {
        (lettered_options(printed)?, letter_index(target.trim_matches(['(', ')'])).ok())
    };
    let gold = gold.ok_or_else(|| format!("its target `{target}` is none of its options"))?;
    Ok(Row { question: question.into(), options, gold, ..Row::default() })
}

fn exemplar(text: &str) -> Result<Row, String> {
    let (input, reply) = text.split_once("\nA: Let's think step by step.").ok_or("it has no reasoning")?;
    let (solution, target) = reply.rsplit_once("So the answer is").ok_or("it has no answer")?;
    Ok(Row { solution: Some(solution.trim().into()), ..row(input, target.trim().trim_end_matches('.'))? })
}
