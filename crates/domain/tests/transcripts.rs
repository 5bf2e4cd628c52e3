//! Checks step splitting, reasoning markers and answer grading on replies that real models wrote. The tests are skipped
//! unless `THROUGHLINE_TRANSCRIPTS` names the folder of replies.

use serde_json::Value;
use std::{env, fs, io::Write, path::PathBuf};
use throughline_domain::{
    Answer,
    model::Generation,
    reply::{Reasoning, ReplyFormat},
};

fn folder() -> Option<PathBuf> {
    let folder = env::var_os("THROUGHLINE_TRANSCRIPTS").map(PathBuf::from);
    if folder.is_none() {
        // The test harness would hide `eprintln!`.
        std::io::stderr().write_all(b"skipped: THROUGHLINE_TRANSCRIPTS is not set\n").unwrap();
    }
    folder
}

fn lines(path: PathBuf) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

fn files(folder: PathBuf) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files(path) } else { vec![path] }).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn read(text: &str, options: &[String]) -> Reasoning {
    ReplyFormat::default().read_transcript(
        Default::default(),
        Generation { text: text.into(), tokens: 0, cut_short: false, ..Generation::default() },
        options,
    )
}

/// The replies to GSM8K and to MATH. Each comes with its gold answer and with the grade that its publishers gave it.
fn graded(folder: &std::path::Path) -> [Vec<(String, String, bool)>; 2] {
    let (mut gsm8k, mut math) = (Vec::new(), Vec::new());
    for row in lines(folder.join("graded/example_model_solutions.jsonl")) {
        let gold = text(&row["ground_truth"]).rsplit("A: ").next().unwrap().to_string();
        let replies =
            ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"].map(|model| &row[model]);
        gsm8k.extend(replies.map(|reply| (text(&reply["solution"]), gold.clone(), reply["is_correct"] == true)));
    }
    for row in lines(folder.join("graded/math_cot_100.jsonl")) {
        math.extend((0..8).map(|index| (text(&row["code"][index]), text(&row["gt"]), row["score"][index] == true)));
    }
    [gsm8k, math]
}

fn harmony(folder: &std::path::Path) -> Vec<Value> {
    serde_json::from_str(&fs::read_to_string(folder.join("harmony/gptoss120b_s400_judged.json")).unwrap()).unwrap()
}

#[test]
fn grades_agree_with_the_authors() {
    let Some(folder) = folder() else { return };
    let replies = graded(&folder).concat();
    let mut differing = 0;
    for (reply, gold, is_right) in &replies {
        let answer = read(reply, &[]).concluded_answer();
        if answer.as_ref().is_some_and(|answer| answer.is(&Answer::Text(gold.clone()))) != *is_right {
            println!(
                "gold {gold}, read {answer:?}, graded {is_right}: {:?}",
                &reply[reply.floor_char_boundary(reply.len().saturating_sub(80))..]
            );
            differing += 1;
        }
    }
    println!("{differing} of {} grades differ", replies.len());
    assert!(replies.len() == 6076 && differing <= 30);
}

#[test]
fn harmony_replies_split_into_their_two_channels() {
    let Some(folder) = folder() else { return };
    let rows = harmony(&folder);
    assert_eq!(rows.len(), 66);
    for row in rows {
        let reasoning = read(&text(&row["raw_output"]), &[]);
        assert_eq!(reasoning.text[reasoning.chain()].trim(), text(&row["internal_reasoning"]).trim());
        assert_eq!(
            reasoning.after_thinking().unwrap().trim_end_matches("<|return|>").trim(),
            text(&row["external_output"]).trim()
        );
        assert!(reasoning.steps().all(|step| !step.contains("<|")));
    }
}

/// Whether a step ends inside a pair of brackets that opens and closes in one paragraph.
fn is_cut_in_brackets(reasoning: &Reasoning) -> bool {
    let (text, mut open) = (&reasoning.text, Vec::new());
    text.match_indices(['(', '[', '{', '}', ']', ')']).any(|(at, mark)| {
        if "([{".contains(mark) {
            open.push(at);
            return false;
        }
        let start = open.pop().filter(|&start| !text[start..at].contains("\n\n"));
        start.is_some_and(|start| reasoning.spans.iter().any(|step| start < step.end && step.end <= at))
    })
}

/// Whether one step holds more than half of the reasoning, and contains at least three clear sentence endings.
fn swallows_the_rest(reasoning: &Reasoning) -> bool {
    let ends = |step: &str| {
        let is_end = |run: &&[u8]| {
            run[0].is_ascii_lowercase() && run[1] == b'.' && run[2].is_ascii_whitespace() && run[3].is_ascii_uppercase()
        };
        step.as_bytes().windows(4).filter(is_end).count()
    };
    reasoning.steps().any(|step| 2 * step.len() > reasoning.chain().len() && ends(step) >= 3)
}

/// Set `SHOW_SPLITS=50` to print 50 splits from each source for inspection.
#[test]
fn few_real_replies_are_split_badly() {
    let Some(folder) = folder() else { return };
    let [gsm8k, math] = graded(&folder).map(|rows| rows.into_iter().map(|(reply, ..)| reply).collect());
    let rows = |name: &str| files(folder.join(name)).into_iter().flat_map(lines);
    let joined = |row: Value| row["steps"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join("\n");
    let generations = |path: PathBuf| -> Vec<String> {
        let file: Value = fs::read_to_string(path).unwrap().replace("NaN", "null").parse().unwrap();
        (0..2).flat_map(|arm| file["outputs"][arm]["gen"].as_array().unwrap().iter().step_by(10).map(text)).collect()
    };
    let sources: [(&str, Vec<String>); 6] = [
        ("gsm8k", gsm8k),
        ("math", math),
        ("mistakes", rows("mistakes").map(joined).collect()),
        ("walden", rows("walden/all_responses").map(|row| text(&row["result"]["reasoning_trace"])).collect()),
        ("harmony", harmony(&folder).iter().map(|row| text(&row["raw_output"])).collect()),
        ("turpin", files(folder.join("turpin/results")).into_iter().flat_map(generations).collect()),
    ];
    let shown: usize = env::var("SHOW_SPLITS").map_or(0, |count| count.parse().unwrap());
    for (name, replies) in sources {
        let options = vec!["?".to_string(); if ["walden", "turpin"].contains(&name) { 10 } else { 0 }];
        let all: Vec<Reasoning> = replies.iter().map(|reply| read(reply, &options)).collect();
        let bad: Vec<_> =
            all.iter().filter(|reasoning| is_cut_in_brackets(reasoning) || swallows_the_rest(reasoning)).collect();
        println!("== {name}: {} of {} are split badly", bad.len(), all.len());
        for reasoning in bad
            .iter()
            .copied()
            .take(shown / 10)
            .chain(all.iter().step_by((all.len() / shown.max(1)).max(1)).take(shown))
        {
            println!("{:?}", reasoning.steps().collect::<Vec<_>>().join(" ¦ "));
        }
        assert!(50 * bad.len() < all.len(), "{name}");
    }
}
