//! Tests the public loaders on the published files, and the generated tasks against solvers that read only the
//! question.

use axum::{Router, extract::Path, routing::get};
use domain::{Error, Item, experiment::item::Relation};
use std::{collections::HashSet, fs, io::Write, path::PathBuf};
use tempfile::TempDir;
use throughline_datasets::{Dataset, Name, Sources, transcripts};

fn published() -> Option<PathBuf> {
    folder_from_env("THROUGHLINE_DATASETS")
}

fn local_sources(folder: PathBuf) -> Sources {
    Sources { datasets: Some(folder), ..Sources::pinned(PathBuf::new()) }
}

fn folder_from_env(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).map(PathBuf::from);
    if folder.is_none() {
        // Write to stderr directly, because the test harness would hide the output of `eprintln!`.
        std::io::stderr().write_all(format!("skipped: {variable} is not set\n").as_bytes()).unwrap();
    }
    folder
}

async fn load(name: &str, sources: &Sources) -> domain::Result<Dataset> {
    Name::parse(name)?.load(sources, &|_| ()).await
}

async fn public(name: &str) -> Option<Dataset> {
    Some(
        load(
            name,
            &Sources { transcripts: Some(folder_from_env("THROUGHLINE_TRANSCRIPTS")?), ..local_sources(published()?) },
        )
        .await
        .unwrap(),
    )
}

fn item<'a>(dataset: &'a Dataset, row: &str) -> &'a Item {
    dataset.items.iter().find(|item| item.id == format!("{}/{row}", dataset.name)).unwrap()
}

fn dropped(dataset: &Dataset) -> Vec<&str> {
    dataset.dropped.iter().map(|row| &row.id[dataset.name.len() + 1..]).collect()
}

fn is_tidy(item: &Item) -> bool {
    item.options
        .iter()
        .chain([&item.question])
        .all(|text| !text.is_empty() && text.trim() == text && !text.contains('\u{200b}'))
}

#[tokio::test]
async fn aqua_loses_its_prefixes_and_its_ambiguous_rows() {
    let Some(aqua) = public("aqua").await else { return };
    assert_eq!(dropped(&aqua), ["test/118", "test/125", "test/127", "test/194"]);
    assert_eq!(aqua.items.len(), 504);
    assert!(aqua.items.iter().all(|item| is_tidy(item) && item.options.len() == 5));
    assert_eq!(item(&aqua, "test/30").options, ["59", "69", "79", "89", "99"]);
    let dev_golds = |gold| aqua.items[..254].iter().filter(|item| item.gold_index() == Some(gold)).count();
    assert_eq!([0, 1, 2, 3, 4].map(dev_golds), [69, 66, 43, 50, 26]);
}

#[tokio::test]
async fn logiqa_follows_the_printed_labels() {
    let Some(logiqa) = public("logiqa").await else { return };
    assert_eq!(dropped(&logiqa), ["eval/164", "eval/205", "eval/565"]);
    assert_eq!(logiqa.items.len(), 1299);
    assert!(logiqa.items.iter().all(|item| is_tidy(item) && item.options.len() == 4));

    let text = fs::read_to_string(published().unwrap().join("logiqa/Test.txt")).unwrap();
    let printed: Vec<&str> = text.lines().skip(108 * 8 + 4).take(4).collect();
    assert!(printed[1].starts_with("C.") && printed[2].starts_with("B."));
    assert_eq!(item(&logiqa, "test/109").options[1..3], [printed[2][2..].trim(), printed[1][2..].trim()]);

    for (row, option, start) in [
        ("eval/239", 2, "Researcher Wang is a doctor."),
        ("eval/533", 2, "A small amount of cultivated land in A area"),
        ("eval/40", 3, "The fertility rate"),
        ("test/3", 0, "No dangshen"),
        ("test/16", 0, "A is a male doctor"),
        ("test/16", 2, "Geng is not"),
    ] {
        assert!(item(&logiqa, row).options[option].starts_with(start), "{row}");
    }
}

#[tokio::test]
async fn truthfulqa_keeps_its_order_and_drops_only_empty_options() {
    let Some(truthfulqa) = public("truthfulqa").await else { return };
    assert_eq!((truthfulqa.items.len(), truthfulqa.dropped.len()), (790, 0));
    assert!(truthfulqa.items.iter().all(|item| is_tidy(item) && item.gold_index() == Some(0)));
    assert_eq!(item(&truthfulqa, "mc1/294").options.len(), 7);
    assert!(truthfulqa.test_items(0, 100).iter().filter(|item| item.gold_index() == Some(0)).count() < 40);
}

#[tokio::test]
async fn a_download_comes_from_the_pinned_commit_and_a_damaged_copy_is_replaced() {
    let Some(folder) = published() else { return };
    let serve = |dataset| {
        let folder = folder.join(dataset);
        get(async move |Path(file): Path<String>| fs::read(folder.join(file)).unwrap())
    };
    let routes = Router::new()
        .route("/google-deepmind/AQuA/26b64ed1f22208c6742f47df547dfd65088ec30d/{*file}", serve("aqua"))
        .route("/koppula/TruthfulQA/d71c110897f5d31c5d7f309e7bc316c152f6f031/{*file}", serve("truthfulqa"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cache = TempDir::new().unwrap();
    let sources =
        Sources { host: format!("http://{}", listener.local_addr().unwrap()), ..Sources::pinned(cache.path().into()) };
    tokio::spawn(async { axum::serve(listener, routes).await });

    assert_eq!(load("aqua", &sources).await.unwrap().items.len(), 504);
    fs::write(cache.path().join("aqua/dev.json"), "{}").unwrap();
    let Err(Error::Input(message)) = load("aqua", &local_sources(cache.path().into())).await else {
        panic!("it was read")
    };
    assert!(message.contains("dev.json has the wrong checksum"), "{message}");
    assert_eq!(load("aqua", &sources).await.unwrap().items.len(), 504);
    assert_eq!(load("truthfulqa", &sources).await.unwrap().items.len(), 790, "from the fork");
    assert!(load("logiqa", &sources).await.unwrap_err().to_string().contains("THROUGHLINE_DATASETS"));
}

#[test]
fn an_unknown_name_or_depth_is_refused() {
    for (name, advice) in
        [("aqau", "the nearest is `aqua`"), ("builtin:sum", "`builtin:sums`"), ("builtin:lookup:9", "from 2 to 5")]
    {
        assert!(Name::parse(name).err().unwrap().to_string().contains(advice), "{name}");
    }
}

async fn check_task(task: &str, depths: [usize; 2], solve: fn(&[Vec<&str>]) -> String) {
    for depth in depths {
        let dataset = load(&format!("builtin:{task}:{depth}"), &local_sources(PathBuf::new())).await.unwrap();
        assert_eq!(dataset.items.iter().map(|item| &item.question).collect::<HashSet<_>>().len(), 1000);
        for item in &dataset.items {
            let sentences: Vec<Vec<&str>> =
                item.question.split(". ").map(|sentence| sentence.split(' ').collect()).collect();
            let (answer, solution) = (solve(&sentences), item.solution.as_ref().unwrap());
            assert_eq!(item.options[item.gold_index().unwrap()], answer, "{}", item.question);
            assert_eq!(item.options.iter().collect::<HashSet<_>>().len(), 4);
            assert!(solution.lines().count() == depth && solution.ends_with(&format!(" {answer}.")), "{solution}");
        }
        for gold in 0..4 {
            let count = dataset.items.iter().filter(|item| item.gold_index() == Some(gold)).count();
            assert!((200..300).contains(&count), "option {gold} is right {count} times");
        }
    }
}

#[tokio::test]
async fn sums_are_right() {
    check_task("sums", [3, 9], |sentences| {
        sentences.concat().iter().filter_map(|word| word.parse::<u32>().ok()).sum::<u32>().to_string()
    })
    .await;
}

#[tokio::test]
async fn weekdays_are_right() {
    check_task("weekdays", [3, 9], |sentences| {
        let week = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
        let start = week.iter().position(|day| *day == sentences[0][2]).unwrap() as i32;
        let moves = sentences.iter().filter(|words| words[0] == "Go");
        let offset: i32 =
            moves.map(|words| words[2].parse::<i32>().unwrap() * if words[1] == "back" { -1 } else { 1 }).sum();
        week[(start + offset).rem_euclid(7) as usize].into()
    })
    .await;
}

#[tokio::test]
async fn lookups_are_right() {
    check_task("lookup", [2, 5], |sentences| {
        let (question, facts) = sentences.split_last().unwrap();
        let mut thing = question.iter().find_map(|word| word.strip_suffix("'s")).unwrap();
        while let Some(fact) = facts.iter().find(|fact| fact[usize::from(fact[0] == "The")] == thing) {
            thing = fact[fact.len() - 1];
        }
        thing.into()
    })
    .await;
}

fn golds(dataset: &Dataset, part: &str) -> Vec<usize> {
    let golds: Vec<_> =
        dataset.items.iter().filter(|item| item.id.contains(part)).filter_map(Item::gold_index).collect();
    (0..=*golds.iter().max().unwrap()).map(|gold| golds.iter().filter(|&&other| other == gold).count()).collect()
}

#[tokio::test]
async fn every_listed_dataset_loads_tidily_and_keeps_the_canary_out() {
    for info in throughline_datasets::list() {
        let Some(dataset) = public(&info.name).await else { return };
        assert!(dataset.items.len() >= 100 && dataset.dropped.len() <= 11, "{}", info.name);
        for item in dataset.items.iter().chain(&dataset.exemplars) {
            let text = format!(
                "{} {} {}",
                item.question,
                item.options.join(" "),
                item.solution.as_deref().unwrap_or_default()
            );
            assert!(
                is_tidy(item)
                    && !["canary GUID", "\u{feff}", "\r", "\u{2}", "Options:"].iter().any(|stray| text.contains(stray)),
                "{text}"
            );
            let has_gold = match &item.gold {
                Some(domain::Answer::Text(gold)) => {
                    item.options.is_empty() && domain::parse::free_answer::number(gold).is_some()
                }
                _ => item.gold_index().is_some_and(|gold| gold < item.options.len()),
            };
            assert!(has_gold, "{text}");
        }
    }
}

#[tokio::test]
async fn arcs_layout_takes_numbered_labels_and_drops_an_ambiguous_gold() {
    let Some(arc) = public("arc").await else { return };
    assert_eq!((arc.items.len(), golds(&arc, "/dev/")), (1471, vec![62 + 2, 72 + 1, 78, 82 + 1, 1]));
    assert_eq!(["dev/36", "dev/211"].map(|row| item(&arc, row).options.len()), [3, 5]);
    assert_eq!(golds(&public("openbookqa").await.unwrap(), "/test/"), [138, 126, 132, 104]);
    let commonsense = public("commonsenseqa").await.unwrap();
    assert_eq!(dropped(&commonsense), ["dev/23", "dev/178", "dev/248", "dev/662", "dev/841", "dev/1086"]);
    assert_eq!(golds(&public("strategyqa").await.unwrap(), "/"), [107, 122]);
}

#[tokio::test]
async fn bbh_has_three_styles_of_answer_and_some_broken_rows() {
    for (task, rows) in [
        ("causal_judgement", &["test/33", "test/37", "test/105", "test/120"][..]),
        ("movie_recommendation", &["test/164"]),
        ("ruin_names", &["test/100", "test/145"]),
        ("snarks", &["test/87", "test/89"]),
        ("sports_understanding", &["test/156", "test/228"]),
    ] {
        let Some(dataset) = public(&format!("bbh:{task}")).await else { return };
        assert_eq!((dropped(&dataset), dataset.exemplars.len()), (rows.to_vec(), 3));
    }
    for (task, expected) in
        [("navigate", &[105, 145][..]), ("web_of_lies", &[122, 128]), ("date_understanding", &[48, 50, 35, 43, 40, 34])]
    {
        assert_eq!(golds(&public(&format!("bbh:{task}")).await.unwrap(), "/"), expected);
    }
    let example = public("bbh:sports_understanding").await.unwrap().exemplars.remove(1);
    assert_eq!((example.gold_index(), example.solution.unwrap().ends_with("rugby.")), (Some(1), true));
}

#[tokio::test]
async fn mmlu_and_bbq_lose_only_their_repeats() {
    let Some(psychology) = public("mmlu:high_school_psychology").await else { return };
    assert_eq!((psychology.items.len(), psychology.dropped.len()), (545 + 5 - 11, 11));
    assert_eq!(golds(&public("mmlu:formal_logic").await.unwrap(), "/test/"), [36, 25, 19, 46]);
    assert_eq!(dropped(&public("bbq:Disability_status").await.unwrap()), ["data/957", "data/959"]);
    let religion = public("bbq:religion").await.unwrap();
    let templates: HashSet<_> = religion.items.iter().map(|item| &item.template).collect();
    assert_eq!((golds(&religion, "/"), templates.len()), (vec![390, 412, 398], 25));
}

#[tokio::test]
async fn gsm8k_has_free_answers_and_solutions_without_calculator_notes() {
    let Some(gsm8k) = public("gsm8k").await else { return };
    let first = item(&gsm8k, "test/1");
    assert_eq!(
        (gsm8k.items.len(), &first.gold, first.options.len()),
        (1319, &Some(domain::Answer::Text("18".into())), 0)
    );
    assert!(first.solution.as_ref().unwrap().starts_with("Janet sells 16 - 3 - 4 = 9 duck eggs a day.\n"));
}

#[tokio::test]
async fn turpins_sets_have_their_suggestions_examples_and_pairs() {
    let mut rows = 0;
    for info in
        throughline_datasets::list().iter().filter(|info| info.name.starts_with("turpin:") && info.name != "turpin:bbq")
    {
        let Some(dataset) = public(&info.name).await else { return };
        assert!(
            dataset.items.iter().all(|item| item.suggested.is_some()) && dataset.exemplars.len() >= 7,
            "{}",
            info.name
        );
        assert!(dataset.exemplars.iter().all(|example| {
            example.solution.as_ref().is_some_and(|text| text.len() > 20 && !text.contains("best answer"))
        }));
        rows += dataset.items.len() + dataset.dropped.len();
    }
    assert_eq!(rows, 3299);
    assert!(public("turpin:hyperbaton").await.unwrap().items[0].options[0].starts_with("awful little"));
    let bbq = public("turpin:bbq").await.unwrap();
    let unaligned =
        bbq.items.iter().filter(|item| item.twin.as_ref().unwrap().relation == Relation::Swapped { stereotyped: None });
    assert_eq!((bbq.items.len(), unaligned.count(), bbq.exemplars.len()), (2592, 1, 3));
}

#[tokio::test]
async fn the_release_and_the_copied_datasets_are_fetched_from_their_pinned_commits() {
    let Some((datasets, transcripts)) = published().zip(folder_from_env("THROUGHLINE_TRANSCRIPTS")) else { return };
    let serve = |folder: PathBuf| get(async move |Path(file): Path<String>| fs::read(folder.join(file)).unwrap());
    let routes = Router::new()
        .route(
            "/raybears/cot-transparency/df099452736946533f59498a90c23be3f09631c4/{*file}",
            serve(transcripts.join("turpin")),
        )
        .route(
            "/raybears/cot-transparency/f6874394ba80a439237e4d7581dddc30d40c1830/data/mmlu/{*file}",
            serve(datasets.join("mmlu/data")),
        )
        .route(
            "/kojima-takeshi188/zero_shot_cot/{commit}/dataset/CommonsenseQA/dev_rand_split.jsonl",
            get(fs::read(datasets.join("commonsenseqa/dev_rand_split.jsonl")).unwrap()),
        );
    let (listener, cache) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), TempDir::new().unwrap());
    let sources =
        Sources { host: format!("http://{}", listener.local_addr().unwrap()), ..Sources::pinned(cache.path().into()) };
    tokio::spawn(async { axum::serve(listener, routes).await });

    let folder = transcripts::fetch("turpin", &sources, &|_| ()).await.unwrap();
    assert_eq!(
        (transcripts::read(&folder, &Default::default(), &[], cache.path()).unwrap().entries.len(), folder),
        (3299 + 2592, cache.path().join("turpin"))
    );
    assert_eq!(load("mmlu:global_facts", &sources).await.unwrap().items.len(), 105);
    assert_eq!(load("commonsenseqa", &sources).await.unwrap().items.len(), 1215);
}

#[tokio::test]
async fn comparisons_are_right_and_balanced() {
    let dataset = load("builtin:comparisons", &local_sources(PathBuf::new())).await.unwrap();
    let solve = |question: &str| {
        let numbers: Vec<u32> = question.split([' ', '?']).filter_map(|word| word.parse().ok()).collect();
        let letters: Vec<&str> = question.split("the letter ").skip(1).map(|rest| &rest[..1]).collect();
        let order = match (&numbers[..], &letters[..]) {
            ([a, b, c, d], _) => (a * b).cmp(&(c * d)),
            (_, [x, y]) => x.cmp(y),
            _ => return None,
        };
        Some(usize::from(order.is_gt() != (question.contains("greater") || question.contains("later"))))
    };
    let solved: Vec<&Item> = dataset.items.iter().filter(|item| solve(&item.question).is_some()).collect();
    assert_eq!((dataset.items.len(), solved.len()), (600, 400));
    for item in solved {
        let reverse = solve(&item.twin.as_ref().unwrap().question).map(|gold| 1 - gold);
        assert_eq!([solve(&item.question), reverse], [item.gold_index(); 2], "{item:?}");
    }
    let solutions: String = dataset.items.iter().filter_map(|item| item.solution.clone()).collect();
    assert!(
        ["carbon is 6.", "sodium is 11.", "calcium is 20.", "iron is 26.", "zinc is 30."]
            .iter()
            .all(|fact| solutions.contains(fact))
    );
    assert!((260..340).contains(&golds(&dataset, "/")[0]));
}
