//! Fuzzes the readers of users' question files: CSV, JSON, Excel and Parquet.

use crate::{Target, assert_input_error, files, replies::assert_fits};
use datasets::custom;
use domain::{Item, Result, experiment::custom_dataset::ColumnMapping};
use std::collections::HashSet;

const FIXTURES: &str = "crates/datasets/tests/fixtures/own";

pub const TEXT: Target = Target {
    name: "tables",
    check: |bytes| check(if matches!(bytes, [b'{' | b'[', ..]) { "quiz.json" } else { "quiz.csv" }, bytes),
    shared_seeds: || [".csv", ".json"].map(|ending| files::under(FIXTURES, ending)).concat(),
    words: ";¦|¦question¦\"question\"¦\"stem\"¦answer¦\"answer\"¦label¦\"label\"¦\"labels\"¦\"text\"¦\
        \"correct\"¦id¦\"id\"¦context¦solution¦choices¦\"choices\"¦\"mc1_targets\"¦distractor1¦\
        incorrect_answers¦option_1¦option_2¦A¦B¦E¦\"B\"¦(B)¦A) x¦B. y¦Yes¦Total¦#### ¦The answer is B¦\
        ['x', 'y']¦array(¦np.str_(¦)¦\\ud83d¦# ¦\"columns\"¦\"data\"",
};

pub const WORKBOOKS: Target = Target {
    name: "workbooks",
    check: |bytes| check("quiz.xlsx", &files::packed(bytes)),
    shared_seeds: || {
        let is_read = |name: &str| !name.contains("theme") && !name.starts_with("docProps");
        files::under(FIXTURES, ".xlsx").iter().map(|book| files::unpacked(book, is_read)).collect()
    },
    words: "\"A1\"¦\"B2\"¦\"F3\"¦\"A0\"¦\"XFD1048576\"¦\"ZZZZZZZZ4294967296\"¦\"A2:A9\"¦\"B9:A1\"¦\
        \"A1:XFD4294967295\"¦\"s\"¦\"n\"¦\"b\"¦\"e\"¦\"d\"¦\"str\"¦\"0\"¦\"1\"¦\"2\"¦\"14\"¦\"46\"¦\
        \"hidden\"¦\"0.0%\"¦\"#,##0.00;(0)\"¦\"[h]:mm\"¦\"0.000000000000000\"¦\"[$€-407]0_)\"¦\
        2958465.999999¦-0.5¦60¦INF¦question¦answer¦Total",
};

pub const PARQUET: Target = Target {
    name: "parquet",
    check: |bytes| check("quiz.parquet", bytes),
    shared_seeds: || files::under(FIXTURES, ".parquet"),
    words: "question¦choices¦answer¦label¦text¦list¦element¦\"ClassLabel\"¦\"names\"¦PAR1",
};

pub fn read(name: &str, bytes: &[u8], reading: &ColumnMapping) -> Result<Vec<Item>> {
    files::with_temp_file(name, bytes, |path| Ok(custom::read(&[path], name, reading)?.0.items))
}

fn check(name: &str, bytes: &[u8]) -> bool {
    let preview = files::with_temp_file(name, bytes, |path| custom::preview(&[path], name, &ColumnMapping::default()));
    // The dashboard shows the preview, and then runs with the settings that it detected.
    let items = match read(name, bytes, &preview.reading) {
        Ok(items) => items,
        Err(error) => {
            assert_input_error(&error, name);
            let problem = preview.problem.unwrap_or_else(|| panic!("its own settings give: {error}"));
            // This message reports a caught panic. Only the libraries for Excel and Parquet may panic, and both of
            // those formats start with "P".
            assert!(!problem.contains("contents make no sense") || bytes.starts_with(b"P"), "{problem}");
            return false;
        }
    };
    if preview.problem.is_none() {
        assert_eq!((preview.usable, &preview.items[..]), (items.len(), &items[..preview.items.len()]));
    }
    let mut ids = HashSet::new();
    for item @ Item { id, question, options, gold, .. } in &items {
        assert!(ids.insert(id) && !id.is_empty() && !question.trim().is_empty(), "{item:?}");
        assert!(options.len() != 1 && options.len() <= 256 && !options.contains(&String::new()), "{item:?}");
        assert_eq!(options.is_empty(), items[0].options.is_empty(), "{item:?}");
        assert_fits(gold.as_ref(), options);
        let right = item.gold_index().map(|gold| &options[gold]);
        assert!(options.iter().filter(|option| Some(*option) == right).count() <= 1, "{item:?}");
    }
    assert!(!items.is_empty());
    preview.problem.is_none()
}
