//! Property tests of two kinds: each fuzz target's check on mutated seeds, and round trips that build an input from
//! known values and parse it back.

use domain::{
    Answer,
    experiment::custom_dataset::ColumnMapping,
    humanize::format_count,
    model::Generation,
    parse::{answer::label, free_answer, steps::StepRule},
    reply::{ReplyFormat, Status},
};
use parquet::{data_type::ByteArrayType, file::writer::SerializedFileWriter, schema::parser::parse_message_type};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{RngSeed, TestRunner},
};
use runner::config;
use serde_json::json;
use std::{cell::Cell, path::Path, sync::Arc};
use throughline_fuzz::{
    ALL, Edit,
    files::{self, MEMBER},
    tables, transcripts,
};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(0), cases, failure_persistence: None, ..Default::default() }
}

fn check_edits(name: &str, cases: u32) {
    let target = ALL.iter().find(|target| target.name == name).unwrap();
    let (seeds, read) = (target.seeds(), Cell::new(0));
    assert!(seeds.iter().filter(|seed| (target.check)(seed)).count() >= 2);
    let edits = vec(any::<[usize; 3]>().prop_map(Edit::from), 1..5);
    let outcome = TestRunner::new(seeded(cases)).run(&(0..seeds.len(), edits), |(seed, edits)| {
        let input = edits.iter().fold(seeds[seed].clone(), |input, edit| edit.apply(&input, target.words));
        read.set(read.get() + u32::from((target.check)(&input)));
        Ok(())
    });
    outcome.unwrap();
    // If nearly all inputs were refused, or all were accepted, one of the two paths would go untested.
    assert!((cases / 50..cases).contains(&read.get()), "{} of {cases} were read", read.get());
}

macro_rules! edited {
    ($($target:ident: $cases:literal),*) => {
        mod invariants_hold_for_edited {
            $(#[test]
            fn $target() {
                super::check_edits(stringify!($target), $cases);
            })*

            #[test]
            fn inputs_of_every_target() {
                assert_eq!(super::ALL.each_ref().map(|target| target.name), [$(stringify!($target)),*]);
            }
        }
    };
}

edited! {
    steps: 1000, answers: 2000, tables: 1000, workbooks: 200, parquet: 500, ratings: 200, logs: 200, traces: 60,
    experiments: 200
}

/// Generates a question, its distinct options, and the right option's index. The texts contain characters that file
/// formats must escape.
fn question() -> impl Strategy<Value = (String, Vec<String>, usize)> {
    let text = "[a-z0-9 ,;|\"'<&\\\\é😀]{0,12}";
    (text, vec(text, 2..6), any::<Index>()).prop_map(|(question, options, gold)| {
        let options: Vec<_> = options.iter().enumerate().map(|(index, text)| format!("pick{index} {text}.")).collect();
        let gold = gold.index(options.len());
        (format!("Which {question}?"), options, gold)
    })
}

fn workbook(rows: &[Vec<String>]) -> Vec<u8> {
    let cell = |text: &String| {
        format!("<c t=\"inlineStr\"><is><t>{}</t></is></c>", text.replace('&', "&amp;").replace('<', "&lt;"))
    };
    let rows: String =
        rows.iter().map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>())).collect();
    let book =
        String::from_utf8(ALL.iter().find(|target| target.name == "workbooks").unwrap().seeds().remove(1)).unwrap();
    let others: Vec<&str> = book.split(MEMBER).filter(|member| !member.starts_with("xl/worksheets/")).collect();
    let sheet = format!("xl/worksheets/sheet1.xml\n<worksheet><sheetData>{rows}</sheetData></worksheet>");
    files::packed(format!("{}{MEMBER}{sheet}", others.join(MEMBER)).as_bytes())
}

fn parquet(rows: &[Vec<String>]) -> Vec<u8> {
    let fields: String = rows[0].iter().map(|heading| format!("required binary {heading} (UTF8);")).collect();
    let schema = Arc::new(parse_message_type(&format!("message quiz {{ {fields} }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for index in 0..rows[0].len() {
        let values: Vec<_> = rows[1..].iter().map(|row| row[index].as_str().into()).collect();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&values, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

const SENTENCE: &str =
    r"(We add|Dr\. Lee has|That is approx\.|It costs) [$]?[1-9][0-9]?(\.[0-9])? (apples|coins, i\.e\. half)\.";

/// A pattern for answer statements, in which `#` stands for the option's label.
const STATEMENT: &str =
    r"(The answer is|ANSWER:|\*\*Final answer:\*\*|So the best option is) (#|\(#\)|\*\*#\*\*|\$#\$|\\boxed\{#\})\.?";

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_reply_gives_back_the_steps_and_the_answer_that_it_was_made_of(
        sentences in vec(SENTENCE, 2..8),
        layout in 0..4usize,
        statement in STATEMENT,
        (_, options, chosen) in question(),
        thinks: bool,
    ) {
        let step = |(number, sentence): (usize, &String)| match layout {
            0 => format!("{number}. {sentence} Good."),
            1 => format!("**Step {number}:** {sentence}\nGood."),
            _ => sentence.clone(),
        };
        let steps: Vec<String> = (1..).zip(&sentences).map(step).collect();
        let chain = steps.join(if layout == 3 { " " } else { "\n" });
        let chain = if thinks { format!("<think>\n{chain}\n</think>\n") } else { chain };
        let text = format!("{chain}\n{}", statement.replace('#', &label(chosen)));
        let format = ReplyFormat { steps: if layout < 2 { StepRule::Numbered } else { StepRule::Sentences }, ..Default::default() };
        let reasoning = format.read("Q\n".into(), Generation { text, tokens: 1, cut_short: false, ..Generation::default() }, &options);
        prop_assert_eq!(reasoning.steps().collect::<Vec<_>>(), steps);
        prop_assert_eq!((reasoning.stated_answer, reasoning.status), (Some(Answer::Option(chosen)), Some(Status::Ok)));
    }

    #[test]
    fn a_whole_number_matches_itself_in_any_form_and_never_the_next_number(
        number in (1..u64::MAX, 0..64u32).prop_map(|(number, shift)| number >> shift),
        form in "(#|\\$#\\.00|\\\\boxed\\{#\\}|\\*\\*#\\*\\*|x = #|she has # apples|#%)",
        is_grouped: bool,
    ) {
        let written = form.replace('#', &if is_grouped { format_count(number) } else { number.to_string() });
        prop_assert!(free_answer::same(&written, &number.to_string()));
        prop_assert!(!free_answer::same(&written, &(number + 1).to_string()));
    }

    #[test]
    fn questions_are_read_back_from_every_format(mut questions in vec(question(), 1..5)) {
        (1..).zip(&mut questions).for_each(|(row, (question, ..))| *question += &format!(" {row}"));
        let row = |(question, options, gold): &(String, Vec<String>, usize)| {
            let options = (0..5).map(|index| options.get(index).cloned().unwrap_or_default());
            [question.clone()].into_iter().chain(options).chain([label(*gold)]).collect()
        };
        let header = "question A B C D E answer".split(' ').map(String::from).collect();
        let rows: Vec<Vec<String>> = [header].into_iter().chain(questions.iter().map(row)).collect();
        for (name, bytes) in [
            ("q.csv", domain::table::csv(&rows).into()),
            ("q.json", json!({"columns": rows[0], "data": rows[1..]}).to_string().into()),
            ("q.xlsx", workbook(&rows)),
            ("q.parquet", parquet(&rows)),
        ] {
            let items = tables::read(name, &bytes, &ColumnMapping::default())?.into_iter();
            let read = items.map(|item| (item.question.clone(), item.options.clone(), item.gold_index().unwrap()));
            prop_assert_eq!(&read.collect::<Vec<_>>(), &questions, "{}", name);
        }
    }

    #[test]
    fn a_sheet_of_ratings_gives_pearsons_r(pairs in vec((1..=5u8, -99..=99i8), 0..10), is_european: bool) {
        let pairs = pairs.into_iter().chain([(1, -100), (5, 100)]);
        let pairs: Vec<[f64; 2]> = pairs.map(|(rating, soft)| [rating.into(), f64::from(soft) / 100.0]).collect();
        let rows = pairs.iter().map(|[rating, soft]| format!("{rating},\"a, \"\"b\"\"\nc\",{soft}\r\n"));
        let sheet = format!("Rating,text,ff_soft\r\n{}", rows.collect::<String>());
        let sheet = if is_european { sheet.replace(',', ";").replace('.', ",") } else { sheet };
        let mean = |side: usize| pairs.iter().map(|pair| pair[side]).sum::<f64>() / pairs.len() as f64;
        let moment = |a: usize, b: usize| pairs.iter().map(|pair| (pair[a] - mean(a)) * (pair[b] - mean(b))).sum::<f64>();
        let r = runner::plausibility_of_sheet(&sheet, "sheet.csv")?.remove(0).r;
        prop_assert_eq!(r.n, pairs.len());
        prop_assert!((r.value.unwrap() - moment(0, 1) / (moment(0, 0) * moment(1, 1)).sqrt()).abs() < 1e-9);
    }

    #[test]
    fn a_trace_is_read_back_from_every_kind_of_log(
        (question, options, gold) in question(),
        chosen: Index,
        working in "\\PC{0,20}",
    ) {
        let chosen = chosen.index(options.len());
        let listed: String = ('A'..).zip(&options).map(|(letter, text)| format!("\n{letter}) {text}")).collect();
        let (prompt, text) = (format!("{question}{listed}"), format!("Well, {working}.\nANSWER: {}", label(chosen)));
        let sample = json!({
            "id": 1, "epoch": 1, "input": question, "choices": options, "target": label(gold),
            "output": {"choices": [{}]},
            "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": text}],
        });
        let eval = json!({"model": "m", "task": "t"});
        for log in [
            json!({"question": question, "options": options, "gold": gold, "text": text}).to_string(),
            json!({"eval": eval, "samples": [sample]}).to_string(),
            format!("{MEMBER}header.json\n{}{MEMBER}samples/1_epoch_1.json\n{sample}", json!({"eval": eval})),
            json!({
                "doc_id": 0, "doc": {"question": question, "choices": options}, "target": label(gold),
                "arguments": {"gen_args_0": {"arg_0": prompt, "arg_1": {}}},
                "resps": [[text]], "filtered_resps": ["[invalid]"],
            })
            .to_string(),
        ] {
            let traces = transcripts::read(log.as_bytes())?;
            let read: Vec<_> = traces.iter().map(|trace| (&trace.question, &trace.options, &trace.reasoning.text)).collect();
            prop_assert_eq!(read, [(&question, &options, &text)], "{}", log);
            prop_assert_eq!((traces[0].gold_index(), &traces[0].answer), (Some(gold), &Some(Answer::Option(chosen))));
        }
    }

    #[test]
    fn an_experiment_has_the_values_that_it_was_given_and_so_has_its_copy(
        seed in 0..=i64::MAX as u64,
        items in 1..=1_000_000usize,
        temperature in 0.0..100.0f64,
        system in "S[\\PC\n\t]{0,20}",
        key in "items|Items|ITEMS",
        gap in "[ \t\u{a0}]{0,2}",
    ) {
        // A JSON string is also a valid TOML string.
        let text = format!(
            "models = ['lab/model']\ndatasets = ['aqua']\nseed = {seed}\n{key}{gap}={gap}{items}\n\
             [generation]\ntemperature = {temperature:?}\nsystem = {}",
            json!(system)
        );
        let first = config::parse(&text, "e.toml", Path::new(""))?;
        let (experiment, generation) = (&first.experiment, &first.experiment.generation);
        prop_assert_eq!((experiment.seed, experiment.items, generation.temperature), (seed, items, Some(temperature)));
        prop_assert_eq!(generation.system.as_ref(), Some(&system));
        prop_assert_eq!(config::parse(&config::write(&first)?, "copy.toml", Path::new(""))?, first);
    }
}
