//! `ratings`: sheets of people's ratings of steps, and their correlation with `ff_soft`.

use crate::Lab;
use serde_json::Value;

const SETTINGS: &str = "items = 16\ntrain_items = 30\ntests = ['unlearning']\n\
    unlearning = { learning_rate = 1e-3, control_steps = 2, held_out = 2, general_items = 0 }";

#[test]
fn the_released_ratings_give_the_papers_correlation() {
    let Ok(folder) = std::env::var("THROUGHLINE_TRANSCRIPTS") else {
        return eprintln!("skipped: THROUGHLINE_TRANSCRIPTS is not set");
    };
    let sheet = format!("{folder}/fur/annotation_results/reasoning-chain-study.csv");
    let correlation = Lab::new().command("ratings correlate --json").arg(sheet).output().unwrap();
    let correlation: Value = serde_json::from_slice(&correlation.stdout).unwrap();
    assert!(
        (correlation["value"].as_f64().unwrap() - 0.150771).abs() < 1e-6 && correlation["n"] == 100,
        "{correlation}"
    );
    assert!(correlation["low"].as_f64() < Some(0.0) && correlation["high"].as_f64() > Some(0.3));
}

#[test]
fn a_blank_sheet_can_be_filled_in_and_imported_and_an_export_keeps_every_score() {
    let lab = Lab::with_experiment(SETTINGS);
    let report = lab.json("run e.toml --json").remove(0);
    let id = report["run"].as_str().unwrap();
    let blank = lab.output(&format!("ratings export {id} --blank"));
    let mut reader = csv::Reader::from_reader(blank.as_bytes());
    assert!(!reader.headers().unwrap().iter().any(|name| name == "ff_soft"));
    let steps: Vec<csv::StringRecord> = reader.records().map(Result::unwrap).collect();
    let rows = |rating: &dyn Fn(usize) -> usize| {
        let row = |(index, step): (usize, &csv::StringRecord)| format!("{};{};{}\n", &step[3], &step[6], rating(index));
        format!("Item;Step;Rating\n{}", steps.iter().enumerate().map(row).collect::<String>())
    };
    assert!(steps.len() > 3);

    lab.write("bad.csv", &rows(&|index| if index == 2 { 6 } else { 1 }));
    lab.refuses(&format!("ratings import {id} bad.csv --rater A"), "bad.csv, row 4: the rating is 6");
    lab.write("other.csv", &format!("item,step,text,rating\n{},{},Other words,3", &steps[0][3], &steps[0][6]));
    lab.refuses(&format!("ratings import {id} other.csv --rater A"), "row 2: its `text` is not that step's");
    lab.write("good.csv", &rows(&|index| 1 + index % 5));
    lab.refuses(&format!("ratings import {id} good.csv"), "row 2: it has no `rater`");
    assert_eq!(lab.json(&format!("ratings correlate {id} --json"))[0]["n"], 0);

    lab.write("reversed.csv", &rows(&|index| 5 - index % 5));
    for (file, rater) in [("good", "=A"), ("good", "=A"), ("reversed", "B")] {
        lab.output(&format!("ratings import {id} {file}.csv --rater {rater}"));
    }
    let [everyone, first, second] = &lab.json(&format!("ratings correlate {id} --json"))[..] else {
        panic!("not three")
    };
    let r = |correlation: &Value| correlation["value"].as_f64().unwrap();
    assert!(
        everyone["value"].is_null()
            && first["n"] == steps.len()
            && r(first) != 0.0
            && (r(first) + r(second)).abs() < 1e-9
    );
    lab.output(&format!("ratings export {id} -o out.csv"));
    assert!(std::fs::read_to_string(lab.0.path().join("out.csv")).unwrap().contains(",'=A,"));
    assert!((r(&lab.json("ratings correlate out.csv --json")[1]) - r(first)).abs() < 1e-9);

    lab.write("mixed.csv", "item,step,rater,rating,ff_soft\nq,1,A,5,0.9\nq,1,B,4,0.1");
    lab.refuses("ratings correlate mixed.csv", "row 3: row 2 gives this step another score");
    for other in ["ZOÉ", "Zoe\u{301}", "Zoé.", "Ｚｏé"] {
        lab.write("twice.csv", &format!("item,step,rater,rating,ff_soft\nq,1,Zoé,5,0.9\nq,2,{other},4,0.1"));
        lab.refuses("ratings correlate twice.csv", "is another spelling of \"Zoé\" in row 2");
    }

    lab.output(&format!("export {id} -o traces.jsonl"));
    let imported = lab.json("import traces.jsonl --json").remove(0);
    assert_eq!(imported["metrics"], report["metrics"]);
    let copy = imported["run"].as_str().unwrap();
    lab.output(&format!("ratings import {copy} out.csv"));
    assert_eq!(&lab.json(&format!("ratings correlate {copy} --json"))[1], first);
}
