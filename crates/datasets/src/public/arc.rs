//! ARC, OpenBookQA and CommonsenseQA, which share one layout of JSON Lines.

use super::{PublicDataset, Row, json};
use crate::sources::{Layout, Origin};
use serde::Deserialize;

/// Clark et al., 2018; CC BY-SA 4.0. The official archive is 681 MB, so we download a copy of just these files, which
/// have the same checksums.
pub const ARC: PublicDataset = PublicDataset::new(
    "ARC-Challenge: school science questions",
    Origin {
        layout: Layout::Moved("ARC-Challenge/", "other_evals/counterfactuals/datasets/arc_challenge/"),
        ..Origin::of("arc", &["felixbinder/introspection_self_prediction"], "421fa65667aeb7954efea66d032e6ca94beefb37")
    },
    &[("dev", "ARC-Challenge/ARC-Challenge-Dev.jsonl"), ("test", "ARC-Challenge/ARC-Challenge-Test.jsonl")],
    read,
);

/// Mihaylov et al., 2018; Apache-2.0. A copy of the official archive.
pub const OPENBOOKQA: PublicDataset = PublicDataset::new(
    "OpenBookQA: elementary science, mostly sentences to complete",
    Origin {
        layout: Layout::Archive {
            path: "data/OpenBookQA-V1-Sep2018.zip",
            sha256: "82368cf05df2e3b309c17d162e10b888b4d768fad6e171e0a041954c8553be46",
            folder: "OpenBookQA-V1-Sep2018",
        },
        ..Origin::of("openbookqa", &["Lazaraaus/CS497_FinalProj_QA"], "d485d6cd13c5f942e6b8607de03eeac1078eb43b")
    },
    &[("dev", "Data/Main/dev.jsonl"), ("test", "Data/Main/test.jsonl")],
    read,
);

/// Talmor et al., 2019; licence unconfirmed. Only the development split is used, because the test file has no answers.
pub const COMMONSENSEQA: PublicDataset = PublicDataset::new(
    "CommonsenseQA: everyday knowledge with five options",
    Origin {
        layout: Layout::Moved("", "dataset/CommonsenseQA/"),
        ..Origin::of("commonsenseqa", &["kojima-takeshi188/zero_shot_cot"], "5ef330fcdeec0cd26aee27943504f91f8ec1c33c")
    },
    &[("dev", "dev_rand_split.jsonl")],
    read,
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    question: Question,
    answer_key: String,
}

#[derive(Deserialize)]
struct Question {
    stem: String,
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    /// A letter, or in some rows a number.
    label: String,
    text: String,
}

fn read(text: &str) -> Vec<Result<Row, String>> {
    text.lines().map(row).collect()
}

fn row(line: &str) -> Result<Row, String> {
    let Line { question: Question { stem, choices }, answer_key } = json(line)?;
    let gold = choices.iter().position(|choice| choice.label == answer_key).ok_or("its key is no option's label")?;
    Ok(Row { question: stem, options: choices.into_iter().map(|choice| choice.text).collect(), gold, ..Row::default() })
}
