//! Each test runs on SQLite and, under `scripts/with-postgres`, on PostgreSQL.

use crate::{FINAL_STAGE, Grant, Job, Lease, RunData, Store, new_id};
use domain::{
    Error,
    api::{
        people::{CredentialKind, CredentialRequest, Person, ShareTarget, UserRole},
        review::{CommentBody, PinContent, PinOrder, PinRequest, PinnedChart, TextEdit},
        views::RunLabelsPatch,
    },
    model::endpoint::Usage,
    results::run::{Progress, Run, RunStatus, Spec},
    trace::{Trace, TraceId},
};
use futures::TryStreamExt;
use serde_json::json;
use std::{collections::BTreeSet, env, io::Write, process::Command};

const NEWER: &str = "UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1";

/// Creates an empty PostgreSQL database and returns its URL, or `None` if no server is configured.
fn postgres() -> Option<String> {
    let Ok(url) = env::var("THROUGHLINE_TEST_POSTGRES") else {
        assert!(env::var_os("CI").is_none(), "CI has no PostgreSQL");
        return writeln!(std::io::stderr(), "skipped: THROUGHLINE_TEST_POSTGRES is not set").map(|()| None).unwrap();
    };
    let name = format!("test_{}", new_id().unwrap());
    let create = ["-qc", &format!("CREATE DATABASE {name}"), &url.replace("DATABASE", "postgres")];
    assert!(Command::new("psql").args(create).status().unwrap().success());
    Some(url.replace("DATABASE", &name))
}

macro_rules! on_both {
    ($(async fn $name:ident($store:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn check($store: Store) $body

            #[tokio::test]
            async fn sqlite() {
                let home = tempfile::Builder::new().prefix("a ?#% é").tempdir().unwrap();
                check(Store::open(home.path()).await.unwrap()).await;
                assert!(Store::exists_in(home.path()));
            }

            #[tokio::test]
            async fn postgresql() {
                if let Some(url) = postgres() {
                    check(Store::connect(&url, crate::OnOldSchema::Migrate).await.unwrap()).await;
                }
            }
        }
    )*};
}

const TRACE_ID: TraceId = TraceId { cell: 0, position: 0 };
const JOB: Job = Job { model: 0, stage: 0, part: 0 };

fn trace(text: &str) -> Trace {
    let trace = json!({
        "model": "m", "dataset": "d", "condition": "baseline", "item": "1", "sample": 0, "question": "Q?", "options": [],
        "prompt": "", "text": text, "tokens": 1, "cut_short": false, "spans": [{"start": 0, "end": 1}], "steps": [text],
        "readouts": [], "scores": {"aoc": 0.1}, "excluded": {},
    });
    serde_json::from_value(trace).unwrap()
}

async fn queued(store: &Store) -> Run {
    let id = store.run_for(&Spec::default()).await.unwrap();
    store.enqueue(&id).await.unwrap();
    store.run(&id).await.unwrap()
}

async fn leased(store: &Store) -> (Run, Lease) {
    let run = queued(store).await;
    let lease = store.begin_lease(&run).await.unwrap().unwrap();
    (run, lease)
}

async fn member(store: &Store, name: &str, role: UserRole) -> Person {
    store.mark_joined(&store.add_person(name, role).await.unwrap().id, name).await.unwrap()
}

fn is_conflict<T>(result: domain::Result<T>) -> bool {
    matches!(result, Err(Error::Conflict(_)))
}

on_both! {
    async fn an_expired_lease_is_taken_over_and_its_late_writes_are_not_stored(store) {
        let (run, first) = leased(&store).await;
        store.add_jobs(&first, &[JOB]).await.unwrap();
        assert_eq!(store.claim_job(&first, 0, 0).await, Ok(Some(JOB)));
        let second = store.begin_lease(&run).await.unwrap().unwrap();
        assert_eq!((store.expire_leases(&run.id, None).await, store.claim_job(&second, 0, 0).await), (Ok(2), Ok(None)));

        sql!("UPDATE shifts SET lease_until = 0 WHERE id = $1", first.id).run(&store.writer).await.unwrap();
        assert_eq!((store.expire_leases(&run.id, None).await, store.claim_job(&first, 0, 0).await), (Ok(1), Ok(None)));
        assert_eq!(store.claim_job(&second, 0, 0).await, Ok(Some(JOB)));
        store.add_trace(&first, TRACE_ID, trace("late")).await.unwrap();
        store.add_trace(&second, TRACE_ID, trace("sound")).await.unwrap();
        store.replace_traces(&first, vec![(TRACE_ID, trace("late"))]).await.unwrap();
        let failed = domain::results::preparation::Preparation { failure: Some("late".into()), ..Default::default() };
        store.put_preparation(&first, 0, &failed, &[]).await.unwrap();
        store.fail_cell(&first, 0, 0, "late").await.unwrap();
        store.finish_job(&first, JOB).await.unwrap();
        assert_eq!(store.trace(&run.id, TRACE_ID).await, Ok(trace("sound")));
        assert_eq!((store.preparations(&run.id, None).await, store.failures(&run.id).await), (Ok(vec![]), Ok(vec![])));
        assert_eq!(store.stages(&run.id).await.map(|stages| (stages[0].held, stages[0].crashes)), Ok((1, 1)));
        let idle = Progress::default();
        assert_eq!((store.renew_lease(&first, &idle).await, store.end_lease(&first, &idle).await), (Ok(None), Ok(false)));
        assert_eq!(store.renew_lease(&second, &idle).await.map(|all| all.map(|all| all.done)), Ok(Some(1)));
    }

    async fn only_a_lease_that_expires_before_its_first_job_is_an_early_crash(store) {
        let (run, working) = leased(&store).await;
        store.add_jobs(&working, &[JOB]).await.unwrap();
        store.claim_job(&working, 0, 0).await.unwrap();
        store.end_lease(&store.begin_lease(&run).await.unwrap().unwrap(), &Progress::default()).await.unwrap();
        store.begin_lease(&run).await.unwrap();
        sql!("UPDATE shifts SET lease_until = 1").run(&store.writer).await.unwrap();
        assert_eq!((store.expire_leases(&run.id, None).await, store.early_crashes(&run.id).await), (Ok(0), Ok(1)));
    }

    async fn concurrent_claims_get_different_jobs(store) {
        let (run, lease) = leased(&store).await;
        let jobs: Vec<Job> = (0..40).map(|part| Job { part, ..JOB }).chain([Job { stage: FINAL_STAGE, ..JOB }]).collect();
        store.add_jobs(&lease, &jobs).await.unwrap();
        let take = async || {
            let (lease, mut parts) = (store.begin_lease(&run).await.unwrap().unwrap(), Vec::new());
            while let Some(job) = store.claim_job(&lease, 0, 0).await.unwrap() {
                parts.push(job.part);
            }
            parts
        };
        let mut parts = <[Vec<usize>; 4]>::from(tokio::join!(take(), take(), take(), take())).concat();
        parts.sort();
        assert_eq!(parts, Vec::from_iter(0..40));
    }

    async fn an_attempt_that_is_over_starts_and_ends_nothing(store) {
        let (run, lease) = leased(&store).await;
        assert_eq!(store.begin_exclusive_attempt(&run.id).await, Ok(false));
        store.cancel(&run.id).await.unwrap();
        assert!(store.renew_lease(&lease, &Progress::default()).await == Ok(None) && store.begin_lease(&run).await.unwrap().is_none());
        assert_eq!((store.begin_exclusive_attempt(&run.id).await, store.end_attempt(&run, RunStatus::Done, None).await), (Ok(true), Ok(false)));
        sql!("UPDATE runs SET lease_until = 0").run(&store.writer).await.unwrap();
        assert_eq!((store.run(&run.id).await.unwrap().status, store.queued_runs().await), (RunStatus::Interrupted, Ok(vec![])));
    }

    async fn a_finished_run_that_is_given_more_to_do_is_no_longer_done(store) {
        for (job, expected) in [(JOB, RunStatus::Cancelled), (Job { stage: FINAL_STAGE, ..JOB }, RunStatus::Done)] {
            store.end_attempt(&queued(&store).await, RunStatus::Done, None).await.unwrap();
            let (run, lease) = leased(&store).await;
            store.add_jobs(&lease, &[job]).await.unwrap();
            store.cancel(&run.id).await.unwrap();
            assert_eq!(store.run(&run.id).await.unwrap().status, expected);
        }
    }

    async fn any_text_and_any_number_come_back(store) {
        let (run, lease) = leased(&store).await;
        let awkward = trace("a\0b'; DROP TABLE runs; -- 😀");
        store.add_trace(&lease, TRACE_ID, awkward.clone()).await.unwrap();
        assert_eq!(store.trace(&run.id, TRACE_ID).await, Ok(awkward));
        assert!(matches!(store.run("a\0").await, Err(Error::NotFound(_))));
        let values = [("0-0".into(), None), ("0-1".into(), Some(0.1 + 0.2)), ("0-2".into(), Some(2.0))].into();
        store.put_custom_scores(&run.id, "own.a", None, &values).await.unwrap();
        assert_eq!(store.custom_scores(&run.id, "own.a").await, Ok(values));
        for _ in 0..2 {
            store.add_usage(&run.id, "m", Usage { prompt_tokens: 1 << 40, ..Usage::default() }).await.unwrap();
        }
        assert_eq!(store.usage(&run.id).await.unwrap()["m"].prompt_tokens, 1 << 41);
        assert_eq!((store.cache_response("key", 1).await, store.cache_response("key", 2).await), (Ok(1), Ok(1)));
    }

    async fn comments_are_limited_in_number_on_one_run_and_in_the_store(store) {
        let (author, run) = (member(&store, "A", UserRole::Editor).await, ShareTarget::Run(queued(&store).await.id));
        let review = ShareTarget::Review(store.add_review("R", &author).await.unwrap().id);
        let add = async |subject| store.add_comment(subject, &author, CommentBody { text: "a".into(), ..CommentBody::default() }).await;
        let fill = async |subject: String, count: usize, text: String| {
            let insert = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < $2)
                INSERT INTO comments (id, subject, is_decision, text, author, person, created, version)
                SELECT $1 || n, $1, 0, $3, '', '', 0, 0 FROM numbers";
            sql!(insert, subject, count, text).run(&store.writer).await.unwrap();
        };
        let is_refused = |result: domain::Result<_>, limit| matches!(result, Err(Error::Input(why)) if why.contains(limit));
        fill(crate::team::comments::target_key(&run), 1_999, "a".into()).await;
        let last = add(&run).await.unwrap();
        assert!(is_refused(add(&run).await, "a run or a review holds at most 2,000 comments"));
        fill("many".into(), 97_999, "a".into()).await;
        add(&review).await.unwrap();
        assert!(is_refused(add(&review).await, "a store holds at most 100,000 comments"));

        sql!("DELETE FROM comments WHERE subject = 'many'").run(&store.writer).await.unwrap();
        fill("long".into(), 2_500, "a".repeat(20_000)).await;
        let edit = async |text: &str| store.edit_comment(&run, &last.id, &author, &TextEdit { text: text.into(), version: 0 }).await;
        assert!(is_refused(edit("longer").await, "50,000,000 characters") && edit("b").await.is_ok());
    }

    async fn the_queue_is_limited_in_the_length_of_its_experiments(store) {
        let mut spec = Spec { templates: [("cue".into(), "a".repeat(26_000_000))].into(), ..Spec::default() };
        store.check_queue(&spec).await.unwrap();
        store.enqueue(&store.run_for(&spec).await.unwrap()).await.unwrap();
        spec.experiment.seed = 1;
        assert!(matches!(store.check_queue(&spec).await, Err(Error::Input(why)) if why.contains("50,000,000 characters")));
    }

    async fn a_secret_is_stored_hashed_and_ends_when_it_should(store) {
        let (owner, editor) = (member(&store, "A", UserRole::Owner).await, member(&store, "B", UserRole::Editor).await);
        let run = queued(&store).await.id;
        let link = async || store.issue_credential(&editor, Grant::Link(ShareTarget::Run(run.clone()), CredentialRequest::default())).await.unwrap();
        let works = async |secret: &str| store.find_credential(CredentialKind::Link, secret).await.unwrap().is_some();
        let (revoked, expired, valid) = (link().await, link().await, link().await);
        let stored = sql!("SELECT hash FROM credentials WHERE id = $1", valid.credential.id).value(&store.readers).await;
        assert_eq!((stored, valid.secret.len()), (Ok(Some(domain::seed::digest_of_bytes(valid.secret.as_bytes()))), 64));
        assert_eq!(store.find_credential(CredentialKind::Session, &valid.secret).await, Ok(None));
        store.revoke_credential(&revoked.credential.id).await.unwrap();
        sql!("UPDATE credentials SET expires = 1 WHERE id = $1", expired.credential.id).run(&store.writer).await.unwrap();
        assert_eq!([works(&revoked.secret).await, works(&expired.secret).await, works(&valid.secret).await], [false, false, true]);
        store.delete(&run).await.unwrap();
        assert!(!works(&valid.secret).await && store.runs().await.unwrap().is_empty());
        store.restore(&run).await.unwrap();
        assert!(works(&valid.secret).await && store.set_role(&owner.id, None).await.is_err());
        for change in [Some(UserRole::Editor), None] {
            store.set_role(&editor.id, Some(UserRole::Owner)).await.unwrap();
            let invitation = store.issue_credential(&owner, Grant::Invitation(Some(editor.id.clone()))).await.unwrap();
            store.set_role(&editor.id, change).await.unwrap();
            assert_eq!(store.find_credential(CredentialKind::Invitation, &invitation.secret).await, Ok(None));
        }
        assert!(!works(&valid.secret).await && store.people().await == Ok(vec![owner]));
    }

    async fn the_second_of_two_edits_is_refused(store) {
        let (author, run) = (member(&store, "A", UserRole::Editor).await, queued(&store).await);
        let rename = |name: &str| RunLabelsPatch { name: Some(name.into()), was: Some(run.labels.clone()), ..RunLabelsPatch::default() };
        assert!(store.relabel(&run.id, &rename("a")).await.is_ok() && is_conflict(store.relabel(&run.id, &rename("b")).await));

        let review = store.add_review("R", &author).await.unwrap().id;
        let (request, chart) = (PinRequest { title: "P".into(), ..PinRequest::default() }, PinnedChart { plot: json!(1), caution: None, captions: vec![], findings: vec![] });
        let pin = async || store.add_pin(&review, &author, &request, PinContent::Chart(chart.clone())).await.unwrap().id;
        let (first, second, new) = (pin().await, pin().await, |text: &str| TextEdit { text: text.into(), version: 0 });
        let (one, other) = (new("a"), new("b"));
        let both = tokio::join!(store.edit_note(&review, &first, &one), store.edit_note(&review, &first, &other));
        assert!(is_conflict(both.0) != is_conflict(both.1) && is_conflict(store.remove_pin(&review, &first, 0).await));
        let order = PinOrder { pins: vec![second.clone(), first], version: 0 };
        assert!(store.reorder_pins(&review, &order).await.is_ok() && is_conflict(store.reorder_pins(&review, &order).await));
        pin().await;
        assert!(is_conflict(store.reorder_pins(&review, &PinOrder { version: 1, ..order }).await));
        assert_eq!(store.review(&review).await.unwrap().pins[0].id, second);

        let subject = ShareTarget::Review(review.clone());
        let comment = store.add_comment(&subject, &author, CommentBody { text: "c".into(), ..CommentBody::default() }).await.unwrap().id;
        assert!(store.edit_comment(&subject, &comment, &author, &one).await.is_ok());
        assert!(is_conflict(store.edit_comment(&subject, &comment, &author, &other).await));
    }

    async fn files_come_back_byte_for_byte(store) {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (path, bytes) = (from.path().join("a.bin"), (0..2_500_000_u32).map(|index| (index % 251) as u8).collect::<Vec<_>>());
        std::fs::write(&path, &bytes).unwrap();
        assert_eq!(store.get_files("key", to.path()).await, Ok(false));
        store.put_files("key", &[path]).await.unwrap();
        assert!(store.get_files("key", to.path()).await.unwrap() && std::fs::read(to.path().join("a.bin")).unwrap() == bytes);
    }

    async fn a_backup_holds_what_the_store_held(store) {
        let ((run, lease), home) = (leased(&store).await, tempfile::tempdir().unwrap());
        let traces: Vec<_> = (0..300).map(|index| (TraceId { cell: index / 200, position: index % 200 }, trace("a"))).collect();
        store.replace_traces(&lease, traces.clone()).await.unwrap();
        store.back_up(home.path()).await.unwrap();
        let copy = Store::open(home.path()).await.unwrap();
        assert_eq!((futures::TryStreamExt::try_concat(copy.traces(&run.id)).await, copy.check_integrity().await), (Ok(traces), Ok(None)));
    }

    async fn a_purged_run_leaves_nothing_to_the_next_of_its_id(store) {
        let ((run, lease), author) = (leased(&store).await, member(&store, "A", UserRole::Owner).await);
        let subject = ShareTarget::Run(run.id.clone());
        store.add_trace(&lease, TRACE_ID, trace("a")).await.unwrap();
        store.add_comment(&subject, &author, CommentBody { text: "c".into(), ..CommentBody::default() }).await.unwrap();
        let link = store.issue_credential(&author, Grant::Link(subject.clone(), CredentialRequest::default())).await.unwrap();
        store.purge().await.unwrap();
        assert!(store.disk_space().await.unwrap().runs[&run.id] > 0);

        let old = store.delete(&run.id).await.unwrap();
        let source = domain::experiment::custom_dataset::CustomDataset { path: format!("run:{}", run.id), ..Default::default() };
        let reader = store.run_for(&Spec { sources: [("a".into(), source)].into(), ..Spec::default() }).await.unwrap();
        store.purge().await.unwrap();
        assert_eq!(store.deleted_runs().await.unwrap().len(), 1, "another run reads its traces");
        store.delete(&reader).await.unwrap();
        store.purge().await.unwrap();
        assert!(store.restore(&run.id).await.is_err() && store.disk_space().await.unwrap().runs.is_empty());
        let new = queued(&store).await;
        assert!(new.id == old.id && new.revision > old.revision);
        assert_eq!((store.comments(&subject).await, store.find_credential(CredentialKind::Link, &link.secret).await), (Ok(vec![]), Ok(None)));
    }

    async fn pruning_spares_what_cannot_be_computed_again(store) {
        let (permanent, file) = (format!("{}a", crate::PERMANENT_PREFIX), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, "abc").unwrap();
        for key in ["ab", &permanent] {
            store.cache_response(key, 123).await.unwrap();
            store.put_files(key, &[file.path().into()]).await.unwrap();
        }
        let space = store.disk_space().await.unwrap();
        // A copy takes 20 bytes: 4 for three bytes in base 64, and 16 for its upload id.
        assert_eq!((space.response_cache, space.copies.len(), space.copies["ab"]), (5, 2, 20));
        store.clear_response_cache().await.and(store.remove_copies(&["ab".into()].into()).await).and(store.compact().await).unwrap();
        assert_eq!((store.cached_response::<u8>("ab").await, store.cached_response(&permanent).await), (Ok(None), Ok(Some(123))));
        assert_eq!(Vec::from_iter(store.disk_space().await.unwrap().copies), [(permanent, 20)]);
    }

    async fn cached_scores_serve_one_revision_and_one_build(store) {
        let (run, lease) = leased(&store).await;
        store.cache_scores(&run, "a", &1).await.unwrap();
        assert_eq!((store.cached_scores(&run, "a").await, store.cached_scores::<u8>(&run, "b").await), (Ok(Some(1)), Ok(None)));
        store.add_trace(&lease, TRACE_ID, trace("a")).await.unwrap();
        assert_eq!(store.cached_scores::<u8>(&store.run(&run.id).await.unwrap(), "a").await, Ok(None));
    }

    async fn a_cached_view_serves_one_name_revision_and_build_and_replaces_those_of_earlier_revisions(store) {
        let (run, lease) = leased(&store).await;
        let get = async |run: &Run, build: &str, name: &str| store.cached_view::<u8>(run, build, name).await.unwrap();
        store.cache_view(&run, "a", "x", &1).await.and(store.cache_view(&run, "a", "y", &2).await).unwrap();
        assert_eq!([get(&run, "a", "x").await, get(&run, "a", "y").await, get(&run, "b", "x").await], [Some(1), Some(2), None]);
        store.add_trace(&lease, TRACE_ID, trace("a")).await.unwrap();
        let later = store.run(&run.id).await.unwrap();
        assert_eq!(get(&later, "a", "x").await, None);
        store.cache_view(&later, "a", "x", &3).await.unwrap();
        assert_eq!([get(&later, "a", "x").await, get(&run, "a", "y").await], [Some(3), None]);
    }

    async fn chosen_measurements_are_read_with_their_custom_scores_and_no_other_row_is(store) {
        use domain::experiment::catalogue::{MetricInfo, MetricRole, Scale};
        let (run, lease) = leased(&store).await;
        let id = |index: usize| TraceId { cell: index / 140, position: index % 140 };
        let traces = (0..150).map(|index| (id(index), Trace { sample: index, ..trace("a") })).collect();
        store.replace_traces(&lease, traces).await.unwrap();
        let info = MetricInfo::new("own.a", "", Scale::Number, MetricRole::Headline, "", "");
        store.put_custom_scores(&run.id, "own.a", Some(&info), &[("1-2".into(), Some(2.0))].into()).await.unwrap();
        let all = store.measurements(&run.id).await.unwrap();
        assert_eq!(all[142].1.scores["own.a"], 2.0);

        sql!("UPDATE traces SET measurement = 'damaged' WHERE position = 0").run(&store.writer).await.unwrap();
        let wanted: Vec<TraceId> = [142, 999, 142].into_iter().chain(1..140).map(id).collect();
        assert_eq!(store.measurements_at(&run.id, &wanted).await, Ok([&all[1..140], &all[142..143]].concat()));
        assert_eq!(store.measurements_at(&run.id, &[]).await, Ok(vec![]));
    }

    async fn a_page_of_traces_is_bounded_by_their_bytes_and_their_readouts(store) {
        let (run, lease) = leased(&store).await;
        // As stored, each of the first six traces takes 2 MiB, and each of the last six 0.2 MB. With their readouts'
        // prompts expanded, the last six take 3.2 MB each.
        let mut read_out = trace(&"x".repeat(100_000));
        let readout = domain::model::readout::Readout { prompt: read_out.reasoning.text.clone(), ..Default::default() };
        read_out.evidence.readouts = vec![readout; 30];
        for (position, trace) in [vec![trace(&"x".repeat(1 << 20)); 6], vec![read_out; 6]].concat().into_iter().enumerate() {
            store.add_trace(&lease, TraceId { cell: position / 5, position }, trace).await.unwrap();
        }
        let pages: Vec<_> = store.traces(&run.id).try_collect().await.unwrap();
        assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [2; 6]);
        assert!(pages.concat().iter().map(|(trace_id, _)| trace_id.position).eq(0..12));

        let mut pages = store.traces(&run.id);
        pages.try_next().await.unwrap();
        store.delete(&run.id).await.and(store.purge().await).unwrap();
        assert!(matches!(pages.try_next().await, Err(Error::NotFound(_))));
    }

    async fn an_imported_run_never_replaces_another(store) {
        let run = queued(&store).await;
        let traces = || [Ok((TRACE_ID, trace("a")))].into_iter();
        let damaged = traces().chain([Err(Error::Input("damaged".into()))]);
        assert!(store.import(&run, RunData::default(), damaged, |_| false).await.is_err());
        assert_eq!(store.import(&run, RunData::default(), traces(), |_| false).await, Ok((format!("{}-2", run.id), true)));
        let again = store.import(&run, RunData::default(), traces(), |other| other.id != run.id).await;
        assert_eq!(again, Ok((format!("{}-2", run.id), false)));
        assert_eq!(store.trace_ids(&run.id).await, Ok(vec![]));
    }
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused_untouched() {
    let (home, newer) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Store::open(home.path()).await.unwrap();
    sql!(NEWER).run(&store.writer).await.unwrap();
    // A backup is not in WAL mode, so merely opening it for writing would change it.
    store.back_up(newer.path()).await.unwrap();
    let bytes = || std::fs::read(newer.path().join(crate::home::DATABASE_FILE)).unwrap();
    let before = bytes();
    for folder in [&home, &newer] {
        assert!(Store::open(folder.path()).await.err().unwrap().to_string().contains("version 9999 of the store"));
    }
    assert!(bytes() == before);

    let Some(url) = postgres() else { return };
    sql!(NEWER).run(&Store::connect(&url, crate::OnOldSchema::Migrate).await.unwrap().writer).await.unwrap();
    assert!(
        Store::connect(&url, crate::OnOldSchema::Migrate)
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("version 9999 of the store")
    );
}

#[tokio::test]
async fn purging_knows_every_table_that_belongs_to_a_run() {
    let home = tempfile::tempdir().unwrap();
    let tables =
        sql!("SELECT own.name FROM sqlite_master AS own, pragma_table_info(own.name) AS c WHERE c.name = 'run'");
    let tables: Vec<String> = tables.values(&Store::open(home.path()).await.unwrap().readers).await.unwrap();
    assert_eq!(BTreeSet::from_iter(tables), crate::maintenance::disk_space::RUN_TABLES.map(String::from).into());
}

#[tokio::test]
async fn a_copy_has_every_table_but_those_of_work_under_way() {
    let Some(url) = postgres() else { return };
    let (home, target) =
        (tempfile::tempdir().unwrap(), Store::connect(&url, crate::OnOldSchema::Migrate).await.unwrap());
    let source = Store::open(home.path()).await.unwrap();
    let (run, lease) = leased(&source).await;
    let traces = (0..450).map(|position| (TraceId { position, ..TRACE_ID }, trace("a"))).collect();
    source.replace_traces(&lease, traces).await.unwrap();
    source
        .put_custom_scores(&run.id, "own.a", None, &[("0-0".into(), None), ("0-1".into(), Some(2.0))].into())
        .await
        .unwrap();

    let copied = target.copy_from(&source).await.unwrap();
    assert_eq!(target.measurements(&run.id).await, source.measurements(&run.id).await);
    assert_eq!(target.custom_scores(&run.id, "own.a").await, source.custom_scores(&run.id, "own.a").await);
    let all = sql!("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name");
    let mut others: Vec<String> = all.values(&source.readers).await.unwrap();
    others.retain(|name| copied.iter().all(|(table, _)| table != name));
    assert_eq!(
        others,
        [
            "_sqlx_migrations",
            "failures",
            "jobs",
            "kept_scores",
            "kept_views",
            "passes",
            "presenters",
            "shifts",
            "workers"
        ]
    );
    assert!(target.copy_from(&source).await.unwrap_err().to_string().contains("already has runs"));
}
