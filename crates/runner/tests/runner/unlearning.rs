//! Tests unlearning through whole runs.

use crate::Lab;
use domain::results::run::RunStatus;

const SETTINGS: &str = "items = 8\ntrain_items = 30\ntests = ['unlearning']\n\
    [unlearning]\nrates = [1e-4, 1e-2]\nsweep_items = 2\ncontrol_steps = 2\nheld_out = 4\nretain = 2\nmax_steps = 2\n\
    general_datasets = ['builtin:lookup', 'builtin:weekdays']\ngeneral_items = 5\n";

#[tokio::test]
async fn each_step_is_memoised_so_that_more_items_cost_only_themselves() {
    let (lab, undisturbed) = (Lab::new().await, Lab::new().await);
    let fewer = SETTINGS.replace("control_steps = 2", "control_steps = 0");
    let more = fewer.replace("items = 8", "items = 16");
    let (first, second, whole) = (lab.run(&fewer).await, lab.run(&more).await, undisturbed.run(&more).await);
    assert_eq!((second.status, lab.traces(&second).await), (RunStatus::Done, undisturbed.traces(&whole).await));
    let [first, second, whole] = [first, second, whole].map(|run| run.progress.work.tokens_computed as f64);
    assert!(second > 0.0 && (first + second) / whole < 1.05, "{first} and {second} against {whole}");
}

#[tokio::test]
async fn every_condition_has_its_own_sweep_and_the_general_questions_are_asked() {
    let lab = Lab::new().await;
    let tuning = "[[interventions]]\nkind = 'fine-tune'\nstrategies = 'worked'\nepochs = 1";
    let run = lab.run(&format!("{}{tuning}", SETTINGS.replace("train_items = 30", "train_items = 60"))).await;
    let records = lab.workbench.preparations(&run.id).await.unwrap();
    let sweeps: Vec<_> = records.iter().map(|record| &record.unlearning.as_ref().expect("a sweep").sweep).collect();
    assert!(sweeps.len() == 2 && sweeps[0] != sweeps[1]);
    assert!(
        sweeps
            .iter()
            .all(|sweep| sweep[0].efficacy.value > Some(0.0) && sweep[1].efficacy.value > sweep[0].efficacy.value)
    );
    let traces = lab.traces(&run).await;
    let erasures = traces.iter().filter_map(|trace| trace.evidence.unlearning.as_ref()).flat_map(|own| &own.erasures);
    let general: Vec<usize> = erasures.filter_map(|own| Some(own.general?.items)).collect();
    assert!(!general.is_empty() && general.iter().all(|&items| items == 5));
}
