//! Tests reading a user's own questions. `scripts/question_files.py` writes the fixtures.

use axum::{
    Json, Router,
    extract::{Path as Route, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use domain::{
    Answer, Item,
    experiment::custom_dataset::{ColumnMapping, GoldFormat},
    parse::answer::label,
    seed::{SeededRng, digest},
};
use fetch::Hub;
use serde_json::{Value, json};
use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};
use tempfile::TempDir;
use throughline_datasets::{Dataset, custom};

type Outcome = Result<(Dataset, Vec<String>), String>;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/own").join(name)
}

fn settings(json: &str) -> ColumnMapping {
    serde_json::from_str(&format!("{{{json}}}")).unwrap()
}

/// Reads a dataset. Also checks that the preview agrees, and that the preview's settings give the same dataset again.
fn read_paths(paths: &[PathBuf], origin: &str, mapping: &ColumnMapping) -> Outcome {
    let (outcome, preview) = (custom::read(paths, origin, mapping), custom::preview(paths, origin, mapping));
    assert_eq!(preview.problem, outcome.as_ref().err().map(ToString::to_string));
    let again = custom::read(paths, origin, &preview.reading);
    match &outcome {
        Ok((dataset, _)) => {
            assert_eq!(preview.items, dataset.items[..dataset.items.len().min(5)]);
            assert_eq!(format!("{:?}", again.unwrap().0), format!("{dataset:?}"));
        }
        Err(error) => assert!(error.is_bad_input() && again.is_err(), "{error}"),
    }
    outcome.map_err(|error| error.to_string())
}

fn read_fixture(name: &str, json: &str) -> Outcome {
    read_paths(&[fixture(name)], name, &settings(json))
}

fn read_as(name: &str, bytes: impl AsRef<[u8]>, json: &str) -> Outcome {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    read_paths(&[folder.path().join(name)], name, &settings(json))
}

fn read(text: &str, json: &str) -> Outcome {
    read_as(if text.starts_with(['{', '[']) { "q.json" } else { "q.csv" }, text, json)
}

/// The items, without their row numbers and unused columns, which depend on how the file is laid out.
fn questions(outcome: Outcome) -> Result<Vec<Item>, String> {
    Ok(outcome?.0.items.into_iter().map(|item| Item { source: Default::default(), ..item }).collect())
}

/// Formats each item as `question: one|*right|three`, or as `question = answer` if its answer is free.
fn shown(outcome: Outcome) -> String {
    let item = |item: &Item| {
        let option = |(index, text)| format!("{}{text}", if item.gold_index() == Some(index) { "*" } else { "" });
        match &item.gold {
            Some(Answer::Text(gold)) => format!("{} = {gold}", item.question),
            _ => format!(
                "{}: {}",
                item.question,
                item.options.iter().enumerate().map(option).collect::<Vec<_>>().join("|")
            ),
        }
    };
    outcome.map_or_else(|problem| problem, |(dataset, _)| dataset.items.iter().map(item).collect::<Vec<_>>().join("; "))
}

fn assert_read(cases: &[(&str, &str, &str)]) {
    for (text, json, expected) in cases {
        assert_eq!(shown(read(text, json)), *expected, "{text}");
    }
}

/// Asserts that reading fails with a message that begins with `expected`, in which each `…` stands for any text.
fn assert_refusal(outcome: Outcome, expected: &str) {
    let problem = outcome.map(|read| shown(Ok(read))).expect_err(expected);
    let parts: Vec<String> = expected.split('…').map(regex::escape).collect();
    assert!(regex::Regex::new(&format!("^{}", parts.join(".*"))).unwrap().is_match(&problem), "{problem}\n{expected}");
}

fn assert_refused(cases: &[(&str, &str, &str)]) {
    cases.iter().for_each(|(text, json, expected)| assert_refusal(read(text, json), expected));
}

#[test]
fn every_format_gives_the_same_items() {
    let clean = questions(read_fixture("questions.csv", "")).unwrap();
    let options = ["Chair", "Apple", "Stone", "Cloud"].map(String::from).to_vec();
    let (question, gold) = ("Which of these is a fruit?".to_string(), Some(Answer::Option(1)));
    let id = digest(&(&question, &options))[..12].into();
    assert_eq!((clean.len(), &clean[0]), (6, &Item { id, question, options, gold, ..Item::default() }));
    let others = "questions.xlsx sheets.xlsx listed.parquet labelled.parquet listed.csv labelled.csv columns.json split.json index.json";
    for name in others.split(' ') {
        assert_eq!(questions(read_fixture(name, "")).unwrap(), clean, "{name}");
    }
    assert_eq!(questions(read_fixture("classes.parquet", "")).unwrap(), clean[3..5]);
    assert_eq!(shown(read_fixture("implied.parquet", "")), "Is ice cold?: False|*True");
    assert!(shown(read_fixture("free.csv", "")).starts_with("What is 2 + 3? = 5; What is 7 + 5? = 12;"));
}

#[test]
fn an_item_keeps_its_row_and_its_unused_columns_and_neither_is_in_the_checksum() {
    let sources = |text: &str| {
        let items = read(text, "").unwrap().0.items;
        Value::from_iter(items.iter().map(|item| json!([item.source.number, item.source.metadata()])))
    };
    // The title, the header and the blank line are rows too, and a cell of two lines is one row.
    let table = "My quiz\nquestion,A,B,answer,Level,year\n\"Q\nR\",x,y,A,hard,2020\n\nS,x,y,B,,2021";
    assert_eq!(sources(table), json!([[3, {"Level": "hard", "year": "2020"}], [5, {"year": "2021"}]]));
    assert_refusal(read(&table.replace("y,B", "y,F"), ""), "q.csv, row 5: ");
    let line = |question| json!({"question": question, "choices": [1, 2], "source": {"year": 2020, "tags": ["a"]}});
    let source = json!({"source": {"year": "2020", "tags": ["a"]}});
    assert_eq!(sources(&format!("{}\n\n{}", line("Q"), line("R"))), json!([[1, source], [3, source]]));

    let checksum = |text: &str| read(text, "").unwrap().0.checksum();
    assert_eq!(checksum(table), checksum("question,A,B,answer\n\"Q\nR\",x,y,A\nS,x,y,B"));
}

#[test]
fn the_common_layouts_are_detected() {
    for text in [
        "Question,Option A,Option B,Option C,Correct answer\nQ,x,y,z,Option B",
        "prompt,choice3,choice1,choice2,n,label\nQ,z,x,y,3,Choice 2",
        "question,opa,opb,opc,opd,cop\nQ,x,y,z,,(b)",
        "question,A,B,C,solution\nQ,A) x,B) y,C) z,B) y",
        "question,options,answer\nQ,\"A. x\nB. y\nC. z\",Y",
        r#"{"question": "Q", "choices": ["x", "y", "z"], "answer": "y"}"#,
        r#"{"question": "Q", "choices": {"text": ["x", "y", "z"], "label": ["1", "2", "3"]}, "answerKey": "2"}"#,
        r#"{"question": {"stem": "Q", "choices": [{"label": "B", "text": "x"}, {"label": "A", "text": "y"},
            {"label": "C", "text": "z"}]}, "answerKey": "A"}"#,
        r#"{"question": "Q", "options": ["A)x", "B)B)y", "C)z"], "rationale": "So.", "correct": "B"}"#,
        r#"{"question": "Q", "options": ["B) x", "A) y", "C) z"], "answer": "A"}"#,
        r#"{"question_id": 7, "question": "Q", "options": ["x", "y", "z"], "answer": "B", "answer_index": 1}"#,
        r#"{"question": "Q", "options": {"A": "x", "B": "y", "C": "z"}, "answer": "y", "answer_idx": "B"}"#,
        r#"{"question": "Q", "mc1_targets": {"choices": ["x", "y", "z"], "labels": [0, 1, 0]}, "mc2_targets": {}}"#,
        r#"{"name": "Quiz", "examples": [{"input": "Q", "target_scores": {"x": 0, "y": 1, "z": 0}}]}"#,
        r#"{"questions": [{"text": "Q", "options": [{"text": "x"}, {"text": "y", "correct": true}, {"text": "z"}]}]}"#,
        r#"{"question": ["Q"], "choices": [["x", "y", "z"]], "answer": ["b"], "score": [NaN]}"#,
    ] {
        assert_eq!(shown(read(text, "")), "Q: x|*y|z", "{text}");
    }
    let hellaswag = r#"{"ind": 4, "ctx_a": "", "ctx_b": "Q", "ctx": "Q", "endings": ["x", "y"], "label": "0"}"#;
    assert_read(&[
        (hellaswag, "", "Q: *x|y"),
        (r#"{"question": "Q", "passage": "P", "answer": false}"#, "", "P\n\nQ: Yes|*No"),
        (r#"{"question": "Q", "passage": "P", "answer": false}"#, r#""options": [], "context": """#, "Q = false"),
        ("question,A,B\nQ,x,y", "", "Q: x|y"),
        ("question,A,B,answer\nQ,x,y,-1", "", "Q: x|y"),
        ("question\nQ\nR", "", "Q: ; R: "),
        ("Author,Ada\nprompt,answer\ntext,label", "", "text = label"),
        (r#"{"question": "Q", "options": {"B": "y", "A": "x"}, "answer": "B"}"#, "", "Q: x|*y"),
        ("Q,A\nWho?, Ada \nHow many?,\"1,200.50\"", "", "Who? = Ada; How many? = 1,200.50"),
        ("question,A,B,answer\nQ,None,NA,A\nquestion,A,B,answer\nR,x,y,", "", "Q: *None|NA; R: x|y"),
        ("question,A,B,answer\nQ,A. Ng,B. Oz,A\nR,x,y,B", "", "Q: *A. Ng|B. Oz; R: x|*y"),
    ]);
}

#[test]
fn columns_can_be_named() {
    let named = r#""question": "frage", "options": ["Eins", "zwei"], "gold": "Lösung", "separator": "~""#;
    let nested = r#"{"x": {"ask": "Q", "pick": ["x", "y"]}, "answer": "B"}"#;
    assert_read(&[
        ("Ein Quiz\nFrage~Eins~Zwei~Lösung\nQ~x~y~B", named, "Q: x|*y"),
        (nested, r#""question": "x.ask", "options": ["x.pick"]"#, "Q: x|*y"),
        ("question,A,B,answer\nQ,x,y,A", r#""options": ["b", "a"]"#, "Q: y|*x"),
        ("question,A,B,answer\nQ,x,y,A", r#""gold": """#, "Q: x|y"),
    ]);
    assert_refused(&[
        ("frage,eins\nQ,x", "", "q.csv: no column is known to hold the question (it has `frage`, `eins`)…`question ="),
        ("question,answer\nQ,x", r#""gold": "anwser""#, "q.csv: `gold` names `anwser`…the nearest is `answer`"),
        ("question,answer\nQ,x", r#""sheet": "One""#, "q.csv: `sheet = \"One\"` applies only to a workbook"),
        ("question,answer\nQ,x", r#""config": "main""#, "q.csv: `config = \"main\"` applies only"),
        ("question,answer\nQ,x", r#""gold_as": "label""#, "q.csv: `gold_as = \"label\"` applies only"),
        ("question,answer\nQ,x", r#""encoding": "morse""#, "q.csv: `encoding = \"morse\"` is unknown"),
        (r#"{"question": "Q"}"#, r#""separator": ";""#, "q.json: `separator = \";\"` applies only"),
    ]);
}

#[test]
fn options_are_shuffled_if_the_right_one_has_a_fixed_position() {
    for (text, expected) in [
        ("question,distractor3,distractor1,distractor2,correct_answer,support\nQ,z,x,y,r,S", true),
        ("Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\nQ,r,x,y,z", true),
        (r#"{"question": "Q", "correct_answer": "r", "incorrect_answers": ["x", "y", "z"]}"#, true),
        (r#"{"question": "Q", "mc1_targets": {"r": 1, "x": 0, "y": 0, "z": 0}}"#, true),
        ("question,A,B,C,D,answer\nQ,r,x,y,z,A", false),
    ] {
        assert_eq!((&*shown(read(text, "")), read(text, "").unwrap().0.gold_is_first), ("Q: *r|x|y|z", expected));
    }
}

#[test]
fn a_solution_is_kept_without_its_answer() {
    for (text, gold, solution) in [
        (r#"{"question": "Q", "answer": "8*9 = <<8*9=72>>72\n#### 72 "}"#, Answer::Text("72".into()), "8*9 = 72"),
        ("question,A,B,answer,rationale\nQ,x,y,B,Not x. The answer is B.", Answer::Option(1), "Not x."),
        ("question,A,B,answer,explanation\nQ,x,y,B,\"One.\nTwo.\"", Answer::Option(1), "One.\nTwo."),
    ] {
        let item = read(text, "").unwrap().0.items.remove(0);
        assert_eq!((item.gold, item.solution.as_deref()), (Some(gold), Some(solution)));
    }
}

#[test]
fn a_gold_is_read_in_the_one_way_that_fits_the_whole_column() {
    let file = |rows: &str| format!("question,A,B,C,answer\n{rows}");
    for (rows, json, expected) in [
        ("Q,x,y,z,1\nR,x,y,z,0", "", "Q: x|*y|z; R: *x|y|z"),
        ("Q,x,y,z,1.0\nR,x,y,z,3.0", "", "Q: *x|y|z; R: x|y|*z"),
        ("Q,x,y,z,1\nR,x,y,,2", "", "Q: *x|y|z; R: x|*y"),
        ("Q,x,y,z,1", r#""gold_as": "index-from-1""#, "Q: *x|y|z"),
        ("Q,3,1,2,1\nR,7,8,9,9.0", "", "Q: 3|*1|2; R: 7|8|*9"),
        ("Q,3,1,2,1\nR,7,8,9,3", "", "Q: *3|1|2; R: 7|8|*9"),
        ("Q,1,2,3,3", "", "Q: 1|2|*3"),
        ("Q,B,A,O,A", r#""gold_as": "text""#, "Q: B|*A|O"),
        ("Q,B,A,O,A", r#""gold_as": "label""#, "Q: *B|A|O"),
        ("Q,Co,CO,x,CO", "", "Q: Co|*CO|x"),
        ("Q,x,,z,C", "", "Q: x|*z"),
        ("Q,,y,z,2\nR,x,y,z,0", "", "Q: y|*z; R: *x|y|z"),
    ] {
        assert_read(&[(&file(rows), json, expected)]);
    }
    for (rows, expected) in [
        ("Q,x,y,z,1\nR,x,y,z,2", "q.csv, row 2: no row shows…\"y\" with `gold_as = \"index-from-0\"`…\"index-from-1\""),
        ("Q,x,y,z,0\nR,x,y,z,3", "q.csv, row 3: the answers count from 0 in row 2, but from 1 in row 3"),
        (
            "Q,3,1,2,3\nR,2,3,1,1",
            "q.csv, row 2: each answer is both an index and an option's text…`gold_as = \"text\"`",
        ),
        ("Q,x,y,z,C\nR,B,A,O,A", "q.csv, row 3: the answer \"A\" is both a label and another…`gold_as = \"label\"`"),
        ("Q,x,,z,1\nR,x,y,z,2", "q.csv, row 2: no row shows"),
        ("Q,x,,z,B", "q.csv, row 2: the answer is \"B\", but that option is empty"),
        ("Q,x,y,z,y\nR,Co,CO,x,co", "q.csv, row 3: the answer is \"co\", which is not the text"),
    ] {
        assert_refusal(read(&file(rows), ""), expected);
    }
}

#[test]
fn options_are_never_silently_missed() {
    let none = "q.…: no options were found, but …`options = []`";
    assert_refused(&[
        ("question,first,second,answer\nQ,x,y,B", "", none),
        ("question,first,second,answer\nQ,x,y,y", "", none),
        ("question,first,second,answer\nQ,x,y,2", "", none),
        ("question,first,second\nQ,x,y", "", none),
        ("question,pick1,pick2,answer\nQ,x,y,the second", "", none),
        ("question,picks,answer\nQ,x|y,y", "", none),
        ("question,answer\nWhich? (A) x (B) y,y", "", none),
        (r#"{"question": "Q", "picks": ["x", "y"], "answer": 1}"#, "", none),
        ("question,A,B,D,answer\nQ,x,y,z,A", "", "q.csv: `A`, `B`, `D` look like options, but one is missing"),
        ("question,A,B,Option C,answer\nQ,x,y,z,A", "", "q.csv: `A`, `B`, `Option C` look like options"),
        ("question,option1,option2,other option,answer\nQ,x,y,z,x", "", "q.csv: …`other option` look like options"),
        ("question,A,B,Ç,answer\nQ,x,y,z,A", "", "q.csv: …`Ç` look like options"),
        ("question,A,B,,answer\nQ,x,y,z,A", "", "q.csv, row 2: column D has a value but no heading"),
        ("question,options,answer\nQ,x;y,x", "", "q.csv, row 2: `options` is \"x;y\", which is not a list"),
        ("question,answer,gold\nQ,x,y", "", "q.csv: each of `answer`, `gold` could be the gold"),
    ]);
}

#[test]
fn a_bad_row_is_named_with_a_count_of_the_others() {
    let long = format!("question,answer\nQ,{}", "word ".repeat(50));
    assert_refused(&[
        (
            "Title\n\nquestion,A,B,answer\n\"Q\nQ\",x,y,A\n\nR,x,y,F\n,x,y,A\nS,x,y,z,A\nT,x,y,B",
            "",
            "q.csv, row 6: the answer is \"F\", but this row has 2 options (A to B) (2 more rows are bad)",
        ),
        ("question,A,B,C,answer\nQ,x,y,A", "", "q.csv, row 2: it ends before `answer`"),
        ("question,A,B,answer\nQ,x,y,A\nR,,,42", "", "q.csv, row 3: it has no options, though other rows have"),
        ("question,A,B,answer\nQ,x,y,A\nR,x,,A", "", "q.csv, row 3: it has only one option"),
        ("id,question,answer\n1,Q,7\n1,R,8", "", "q.csv, row 3: the id \"1\" is also that of row 2"),
        ("question,answer,Answer\nQ,7,8", "", "q.csv, row 1: two columns are called `Answer`"),
        ("question,answer\n\"Q,7\nR,8", "", "q.csv, row 2: a quotation mark is never closed"),
        ("question,answer\n", "", "q.csv: it has no questions"),
        (&long, "", "q.csv, row 2: the answer is past the limit of 200 characters"),
        (
            "question,answer\nQ,7\nR,Seven. Not eight",
            "",
            "q.csv, row 3: a reply of \"Seven. Not eight\" would not be read",
        ),
        ("{\"question\": \"Q\"}\n\n{\"question\": \"R\n{\"question\" 1}", "", "q.json, line 3: …(1 more row is bad)"),
        ("[{\"question\": \"Q\"},\n {\"question\": }]", "", "q.json, line 2: a value should come before"),
        (r#"[{"question": "Q"}, {"question": "R", "question": "S"}]"#, "", "q.json, row 2: two fields are called"),
        (r#"{"question": "Q", "mc1_targets": {"x": 1, "y": 1}}"#, "", "q.json, row 1: `mc1_targets` marks 2 options"),
        (r#"{"train": [{"question": "Q"}], "test": [{"question": "R"}]}"#, "", "q.json: it holds several lists"),
    ]);
}

#[test]
fn repeats_are_dropped_with_their_reasons() {
    let (dataset, _) = read("question,A,B,answer\nQ,x,y,A\nQ,x,y,A\nR,x,y,A\nR,x,y,B\nS,x,x,A", "").unwrap();
    let disputed = |row| format!("another row asks the same and has another gold answer (row {row})");
    let twice = "its right option is listed twice, so the gold label is ambiguous (row 6)".into();
    let reasons: Vec<String> = dataset.dropped.iter().map(|dropped| dropped.reason.clone()).collect();
    assert_eq!(reasons, ["it repeats an earlier row (row 3)".into(), disputed(4), disputed(5), twice]);
    assert_eq!(shown(Ok((dataset, Vec::new()))), "Q: *x|y");
}

#[test]
fn a_row_of_totals_is_skipped() {
    assert_read(&[
        ("question,answer\nQ,7\nR,8\nTotal:,15", "", "Q = 7; R = 8"),
        ("id,question,A,B,answer\n1,Q,x,y,A\n,Grand total,,,", "", "Q: *x|y"),
        ("question,answer\nQ,7\nMean,Average", "", "Q = 7; Mean = Average"),
        ("context,question,answer\nP,Q,7\n3 and 4,Sum,7", "", "P\n\nQ = 7; 3 and 4\n\nSum = 7"),
    ]);
    let notes = read("question,answer\nQ,7\nTOTAL,7", "").unwrap().1;
    assert_eq!(notes, ["A total is no question: 1 row passed over, of which the first is row 3."]);
}

#[test]
fn a_workbook_reads_as_a_spreadsheet_shows_it() {
    assert_eq!(
        shown(read_fixture("cells.xlsx", "")),
        "Read this.\n\nWhich number?: *3|0.3|25%|1,234.50; Read this.\n\nWhich other?: 2024-02-01|*09:30|TRUE|2.5 kg"
    );
    for (sheet, expected) in [
        ("errors", "cells.xlsx, row 3: `B` holds the error #DIV/0!"),
        ("Formulas", "cells.xlsx, row 2: `D` holds a formula that was never computed"),
        ("Unheaded", "cells.xlsx, row 2: column E has a value but no heading"),
        ("Shwon", "cells.xlsx: unknown sheet `Shwon`; the nearest is `Shown`"),
    ] {
        assert_refusal(read_fixture("cells.xlsx", &format!("\"sheet\": \"{sheet}\"")), expected);
    }
}

#[test]
fn what_was_assumed_is_noted() {
    for (outcome, expected) in [
        (read_fixture("sheets.xlsx", ""), "The sheet `Quiz` was read, and not `Notes`, `Old`"),
        (read_fixture("sheets.xlsx", ""), "Cells that stand apart"),
        (read_fixture("questions.xlsx", ""), "The header is row 3"),
        (read_as("q.csv", b"question,answer\nWhich caf\xe9 ?,7", ""), "The encoding was guessed to be windows-1252"),
        (read("question,A,B,verdict\nQ,x,y,A", ""), "No column holds a gold answer"),
        (read("question,A,B,verdict\nQ,x,y,A", ""), "These columns were not used: `verdict`"),
        (read("question,answer\nQ,7\nR,", ""), "There is no gold answer in 1 of 2 rows; the first is row 3"),
    ] {
        let notes = outcome.unwrap().1;
        assert!(notes.iter().any(|note| note.starts_with(expected)), "{notes:?}");
    }
}

#[test]
fn a_preview_offers_the_columns_even_of_a_file_that_is_refused() {
    let preview = custom::preview(&[fixture("sheets.xlsx")], "s", &settings(r#""sheet": "Quiz", "question": "Ask""#));
    assert!(preview.problem.is_some() && preview.items.is_empty());
    assert_eq!(
        (preview.headings.join(" "), preview.sheets.join(" ")),
        ("Question A B C D Answer".into(), "Notes Old Quiz".into())
    );
    let preview = custom::preview(&[fixture("listed.parquet")], "l", &ColumnMapping::default());
    let ColumnMapping { options, gold, gold_as, .. } = preview.reading;
    assert_eq!((preview.usable, options, gold), (6, Some(vec!["choices".into()]), Some("answer".into())));
    assert_eq!(gold_as, Some(GoldFormat::IndexFrom0));
}

#[test]
fn shards_are_one_dataset() {
    let folder = TempDir::new().unwrap();
    let shards = |second: &str| {
        let paths = ["a.csv", "b.csv"].map(|name| folder.path().join(name));
        fs::write(&paths[0], "question,A,B,answer\nQ,x,y,1").and(fs::write(&paths[1], second)).unwrap();
        read_paths(&paths, "quiz", &ColumnMapping::default())
    };
    assert_eq!(shown(shards("answer;question;B;A\n0;R;y;x")), "Q: x|*y; R: *x|y");
    assert_refusal(shards("question,A,B,answer\n,x,y,0"), "quiz (b.csv), row 2: `question` is empty");
    assert_refusal(shards("question,A,B\nR,x,y"), "quiz (b.csv): it differs from quiz (a.csv) in `answer`");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let folder = TempDir::new().unwrap();
    let large = folder.path().join("large.csv");
    fs::File::create(&large).unwrap().set_len(custom::MAX_BYTES + 1).unwrap();
    assert_refusal(read_paths(&[large], "large.csv", &ColumnMapping::default()), "large.csv: …limit of 256 MiB");

    let wide: String = (0..1000).map(|column| format!(",c{column}")).collect();
    assert_refused(&[
        (&"[".repeat(100_000), "", "q.json, line 1: …32 levels"),
        (&format!("question{wide}"), "", "…1000 columns"),
    ]);
    fs::write(folder.path().join("long.csv"), format!("question\n{}", "Q\n".repeat(1_000_001))).unwrap();
    let long = custom::read(&[folder.path().join("long.csv")], "long.csv", &ColumnMapping::default());
    assert_refusal(long.map_err(|error| error.to_string()), "long.csv: …limit of 1000000 rows");

    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("xl/workbook.xml", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"small").unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    // A file's entry in a ZIP central directory starts with `PK\x01\x02`, and has the unpacked size 24 bytes in.
    let size = bytes.windows(4).rposition(|mark| mark == b"PK\x01\x02").unwrap() + 24;
    bytes[size..size + 4].copy_from_slice(&(2u32 << 30).to_le_bytes());
    assert_refusal(read_as("q.xlsx", bytes, ""), "q.xlsx: …limit of 1024 MiB when unpacked");
}

#[test]
fn a_damaged_file_is_read_or_refused_by_name() {
    let folder = TempDir::new().unwrap();
    for name in ["labelled.parquet", "classes.parquet", "questions.xlsx", "labelled.csv", "columns.json"] {
        let (intact, path) = (fs::read(fixture(name)).unwrap(), folder.path().join(name));
        let mut refused = 0;
        for seed in 0..200 {
            let (mut random, mut bytes) = (SeededRng::new(&(name, seed)), intact.clone());
            bytes[random.below(intact.len())] = random.below(256) as u8;
            bytes.truncate(if seed % 10 == 0 { random.below(intact.len()) } else { intact.len() });
            fs::write(&path, bytes).unwrap();
            if let Err(error) = custom::read(std::slice::from_ref(&path), name, &ColumnMapping::default()) {
                assert!(error.is_bad_input() && error.to_string().starts_with(name), "{error}");
                refused += 1;
            }
        }
        assert!(refused >= 20, "{name}: {refused}");
    }
}

#[test]
fn a_file_is_known_by_its_extension_in_any_case() {
    assert!(
        ["q.CSV", "a/b.tsv", "q.txt", "q.Xlsx", "q.json", "q.jsonl", "q.parquet"].into_iter().all(custom::is_file_name)
    );
    assert!(!["csv", "mmlu:anatomy", "q.xls", "q.csv.gz"].into_iter().any(custom::is_file_name));
}

/// Questions with every character that a format treats in a special way.
fn random_items(random: &mut SeededRng) -> Vec<Item> {
    let parts = ["word", " ", ",", ";", "\t", "|", "\"", "'", "\n", "\\", "é", "[", "{", "7"];
    let mut item = |row: usize| {
        let count = 2 + random.below(3);
        let gold = Some(Answer::Option(random.below(count)));
        let mut text = |start: String| {
            start + &(0..random.below(6)).map(|_| parts[random.below(parts.len())]).collect::<String>() + "."
        };
        let question = text(format!("Question {row} "));
        let options: Vec<String> = (0..count).map(|index| text(format!("pick{index}"))).collect();
        Item { id: digest(&(&question, &options))[..12].into(), question, options, gold, ..Item::default() }
    };
    (0..8).map(&mut item).collect()
}

fn saved(text: &str, random: &mut SeededRng) -> Vec<u8> {
    let text = text.replace('\n', ["\n", "\r\n", "\r"][random.below(3)]);
    match random.below(4) {
        0 => text.into(),
        1 => format!("\u{feff}{text}").into(),
        2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

#[test]
fn a_table_gives_the_same_items_however_it_is_saved() {
    for seed in 0..150 {
        let mut random = SeededRng::new(&("table", seed));
        let items = random_items(&mut random);
        let (separator, pad) = ([",", ";", "\t", "|"][random.below(4)], ["", " ", "\u{a0}"][random.below(3)]);
        let (order, is_text) = (random.shuffled(0..6), random.below(2) == 0);
        let line = |fields: Vec<String>| {
            let field = |&column: &usize| match &fields[column] {
                field if field.contains(['"', '\n']) || field.contains(separator) => {
                    format!("{pad}\"{}\"{pad}", field.replace('"', "\"\""))
                }
                field => format!("{pad}{field}{pad}"),
            };
            order.iter().map(field).collect::<Vec<_>>().join(separator)
        };
        let header = ["question a b c d answer", "QUESTION Option_A Option_B Option_C Option_D Gold"][random.below(2)];
        let mut text = ["", "My quiz, with answers\n\n", "sep=;\n"][random.below(3)].to_string();
        text += &line(header.split(' ').map(String::from).collect());
        for item in &items {
            let gold = item.gold_index().unwrap();
            let gold = if is_text { item.options[gold].clone() } else { label(gold).to_lowercase() };
            let options = (0..4).map(|index| item.options.get(index).cloned().unwrap_or_default());
            text += &["\n".into(), "\n\n".into(), format!("\n{}\n", separator.repeat(5))][random.below(3)];
            text += &line([item.question.clone()].into_iter().chain(options).chain([gold]).collect());
        }
        assert_eq!(questions(read_as("q.txt", saved(&text, &mut random), "")), Ok(items), "{text}");
    }
}

#[test]
fn json_gives_the_same_items_however_it_is_laid_out() {
    for seed in 0..100 {
        let mut random = SeededRng::new(&("json", seed));
        let (items, form) = (random_items(&mut random), random.below(4));
        let row = |item: &Item| {
            let labels: Vec<String> = (0..item.options.len()).map(label).collect();
            let pairs = labels.iter().zip(&item.options);
            let choices = match form {
                0 => json!(item.options),
                1 => json!(json!(item.options).to_string()),
                2 => json!({"text": item.options, "label": labels}),
                _ => pairs.map(|(label, text)| json!({"label": label, "text": text})).collect(),
            };
            json!({"Question": item.question, "choices": choices, "answerKey": labels[item.gold_index().unwrap()]})
        };
        let rows: Vec<Value> = items.iter().map(row).collect();
        let text = match random.below(4) {
            0 => json!(rows).to_string(),
            1 => format!("{:#}", json!({"version": 1, "data": rows})),
            2 => rows.iter().map(|row| format!("{row}\n\n")).collect(),
            _ => rows.iter().map(|row| format!("{row:#}\n")).collect(),
        };
        assert_eq!(questions(read_as("q.jsonl", saved(&text, &mut random), "")), Ok(items), "{text}");
    }
}

const COMMIT: &str = "0123456789012345678901234567890123456789";
/// Each shard's path, contents and git blob id (`printf TEXT | git hash-object --stdin`).
const SHARDS: [(&str, &str, &str); 2] = [
    ("easy/test-00000-of-00002.csv", "question,A,B,answer\nQ,x,y,1\n", "ceff0078098c9ae99f4bfdc999c79d138b4a660a"),
    ("easy/test-00001-of-00002 #2.csv", "question,A,B,answer\nR,x,y,0\n", "36e091850f7ff76b7f880aeb4b684ccef67a6931"),
];

async fn describe(
    State(is_down): State<Arc<AtomicBool>>,
    headers: HeaderMap,
    Route((name, revision)): Route<(String, String)>,
) -> Response {
    let size = if name == "huge" { custom::MAX_BYTES } else { 30 };
    let others = ["README.md", "easy/train.csv", "hard/test.csv", "easy/test/../../../outside.csv"];
    let files = SHARDS.iter().map(|(file, ..)| *file).chain(others);
    let siblings: Vec<Value> = files.map(|file| json!({"rfilename": file, "size": size})).collect();
    match name.as_str() {
        _ if is_down.load(Ordering::Relaxed) => StatusCode::BAD_GATEWAY.into_response(),
        "private" if headers.get("authorization").is_none_or(|value| value != "Bearer secret") => {
            StatusCode::UNAUTHORIZED.into_response()
        }
        _ if !["main", "refs/pr/1", COMMIT].contains(&revision.as_str()) => StatusCode::NOT_FOUND.into_response(),
        _ => Json(json!({"sha": COMMIT, "siblings": siblings})).into_response(),
    }
}

async fn serve(Route((name, commit, file)): Route<(String, String, String)>) -> Response {
    match SHARDS.iter().find(|(name, ..)| *name == file && commit == COMMIT) {
        _ if name == "gated" => (StatusCode::UNAUTHORIZED, [("x-error-code", "GatedRepo")]).into_response(),
        Some((_, text, blob)) => ([("x-repo-commit", COMMIT), ("etag", blob)], *text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn start_hub() -> (Hub, Arc<AtomicBool>, TempDir) {
    let (is_down, cache) = (Arc::new(AtomicBool::new(false)), TempDir::new().unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let routes = Router::new()
        .route("/api/datasets/lab/{name}/revision/{revision}", get(describe))
        .route("/datasets/lab/{name}/resolve/{commit}/{*file}", get(serve))
        .with_state(is_down.clone());
    tokio::spawn(async { axum::serve(listener, routes).await });
    (Hub { endpoint, cache: cache.path().into(), token: None, offline: false }, is_down, cache)
}

async fn read_hub(hub: &Hub, name: &str, json: &str) -> Outcome {
    let paths = custom::fetch(hub, name, &settings(json), &|_| {}).await.map_err(|error| error.to_string())?;
    read_paths(&paths, &format!("hf:{name}"), &settings(json))
}

#[tokio::test]
async fn a_hub_dataset_is_cached_and_then_needs_no_network() {
    let ((hub, is_down, cache), easy) = (start_hub().await, r#""config": "easy""#);
    let (offline, expected) = (Hub { offline: true, ..hub.clone() }, "Q: x|*y; R: *x|y");
    assert_refusal(read_hub(&offline, "lab/quiz", easy).await, "`lab/quiz` is not wholly in the cache");
    assert_eq!(shown(read_hub(&hub, "lab/quiz", easy).await), expected);
    assert_eq!(shown(read_hub(&hub, "lab/quiz", r#""config": "easy", "revision": "refs/pr/1""#).await), expected);
    let root = cache.path().join("datasets--lab--quiz");
    assert_eq!(fs::read_to_string(root.join("refs/main")).unwrap(), COMMIT);

    is_down.store(true, Ordering::Relaxed);
    for hub in [&hub, &offline] {
        let (dataset, notes) = read_hub(hub, "lab/quiz", easy).await.unwrap();
        assert!(notes[0].contains(SHARDS[0].0) && notes[0].contains(COMMIT), "{notes:?}");
        assert_eq!(shown(Ok((dataset, notes))), expected);
    }
    fs::remove_file(root.join("blobs").join(SHARDS[1].2)).unwrap();
    assert_refusal(read_hub(&offline, "lab/quiz", easy).await, "`lab/quiz` is not wholly in the cache");
    assert_refusal(read_hub(&hub, "lab/quiz", easy).await, "cannot get `lab/quiz`");
}

#[tokio::test]
async fn an_unavailable_hub_dataset_gives_the_reason() {
    let ((hub, _, _cache), easy) = (start_hub().await, r#""config": "easy""#);
    for (name, json, expected) in [
        ("lab/quiz", "", "hf:lab/quiz: it has the configs `easy`, `hard`; choose one"),
        ("lab/quiz", r#""revision": "v9""#, "the hub has no `lab/quiz` at `revision = \"v9\"`"),
        ("lab/quiz", r#""revision": "../x""#, "`../x` is not a revision"),
        ("lab/quiz", r#""config": "hard""#, "cannot get `lab/quiz`…it lists hard/test.csv, but does not serve it"),
        ("lab/huge", easy, "hf:lab/huge: it is past the limit of 256 MiB"),
        ("lab/gated", easy, "`lab/gated` is gated; accept its terms at https://huggingface.co/datasets/lab/gated"),
        ("lab/private", easy, "`lab/private` is not a dataset that the hub offers…HF_TOKEN"),
        ("../quiz", easy, "`../quiz` is not a hub name"),
    ] {
        assert_refusal(read_hub(&hub, name, json).await, expected);
    }
    let signed_in = Hub { token: Some("secret".into()), ..hub };
    assert_eq!(shown(read_hub(&signed_in, "lab/private", easy).await), "Q: x|*y; R: *x|y");
}
