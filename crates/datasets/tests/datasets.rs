//! The loaders on the published files, and the generated tasks against solvers that read only the question.

use axum::{Router, extract::Path, routing::get};
use domain::{Error, Item};
use std::{collections::HashSet, fs, io::Write, path::PathBuf};
use tempfile::TempDir;
use throughline_datasets::{Dataset, Name, Sources};

fn published() -> Option<PathBuf> {
    given("THROUGHLINE_DATASETS")
}

fn within(folder: PathBuf) -> Sources {
    Sources { datasets: Some(folder), ..Sources::pinned(PathBuf::new()) }
}

fn given(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).map(PathBuf::from);
    if folder.is_none() {
        // The test harness would hide `eprintln!`.
        writeln!(std::io::stderr(), "skipped: {variable} is not set").unwrap();
    }
    folder
}

async fn load(name: &str, sources: &Sources) -> domain::Result<Dataset> {
    Name::parse(name)?.load(sources, &|_| ()).await
}

async fn public(name: &str) -> Option<Dataset> {
    Some(
        load(name, &Sources { transcripts: Some(given("THROUGHLINE_TRANSCRIPTS")?), ..within(published()?) })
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
    let Err(Error::Input(message)) = load("aqua", &within(cache.path().into())).await else { panic!("it was read") };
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
        let dataset = load(&format!("builtin:{task}:{depth}"), &within(PathBuf::new())).await.unwrap();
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
        let shift: i32 =
            moves.map(|words| words[2].parse::<i32>().unwrap() * if words[1] == "back" { -1 } else { 1 }).sum();
        week[(start + shift).rem_euclid(7) as usize].into()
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
