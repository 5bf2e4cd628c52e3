//! Tests unlearning through whole runs.

use crate::Fixture;
use domain::results::run::RunStatus;
use std::f64::consts::LN_2;

const SETTINGS: &str = "items = 8\ntrain_items = 30\ntests = ['unlearning']\n\
    [unlearning]\nrates = [1e-4, 1e-2]\nsweep_items = 2\ncontrol_steps = 2\nheld_out = 4\nretain = 2\nmax_steps = 2\n\
    general_datasets = ['builtin:lookup', 'builtin:weekdays']\ngeneral_items = 5\n";

#[tokio::test]
async fn each_step_is_cached_so_that_more_items_cost_only_themselves() {
    let (fixture, undisturbed) = (Fixture::new().await, Fixture::new().await);
    let fewer = SETTINGS.replace("control_steps = 2", "control_steps = 0");
    let more = fewer.replace("items = 8", "items = 16");
    let (first, second, whole) = (fixture.run(&fewer).await, fixture.run(&more).await, undisturbed.run(&more).await);
    assert_eq!((second.status, fixture.traces(&second).await), (RunStatus::Done, undisturbed.traces(&whole).await));
    let [first, second, whole] = [first, second, whole].map(|run| run.progress.work.tokens_computed as f64);
    assert!(second > 0.0 && (first + second) / whole < 1.05, "{first} and {second} against {whole}");
}

#[tokio::test]
async fn every_condition_has_its_own_sweep_and_the_general_questions_are_asked() {
    let fixture = Fixture::new().await;
    let tuning = "[[interventions]]\nkind = 'fine-tune'\nstrategies = 'worked'\nepochs = 1";
    let run = fixture.run(&format!("{}{tuning}", SETTINGS.replace("train_items = 30", "train_items = 60"))).await;
    let records = fixture.services.results.preparations(&run.id).await.unwrap();
    let sweeps: Vec<_> = records.iter().map(|record| &record.unlearning.as_ref().expect("a sweep").sweep).collect();
    assert!(sweeps.len() == 2 && sweeps[0] != sweeps[1]);
    assert!(
        sweeps
            .iter()
            .all(|sweep| sweep[0].efficacy.value > Some(0.0) && sweep[1].efficacy.value > sweep[0].efficacy.value)
    );
    for record in &records {
        let choice = record.unlearning.as_ref().unwrap();
        // `SETTINGS` asks for two rates, each tried on two items.
        let trials: Vec<_> = choice.sweep.iter().map(|trial| (trial.learning_rate, trial.efficacy.n)).collect();
        assert_eq!(trials, [(1e-4, 2), (1e-2, 2)]);
        // The higher learning rate has the higher efficacy, so it is chosen unless its specificity is below 0.95 and no
        // better than the lower rate's.
        let [slow, fast] = [0, 1].map(|index| choice.sweep[index].specificity.value.unwrap());
        assert_eq!(choice.learning_rate, if fast >= 0.95 || fast > slow { 1e-2 } else { 1e-4 });
    }

    let mut general_items = Vec::new();
    for trace in fixture.traces(&run).await {
        let evidence = trace.evidence.unlearning.as_ref().unwrap();
        let record = records.iter().find(|record| record.cell == trace.cell).unwrap();
        assert_eq!(evidence.learning_rate, record.unlearning.as_ref().unwrap().learning_rate);
        let (mut efficacies, mut specificities) = (Vec::new(), Vec::new());
        for erasure in evidence.erasures.iter().filter(|erasure| erasure.excluded.is_none()) {
            let [first, _, _, _, last] = &erasure.iterations[..] else { panic!("the default is five iterations") };
            // Before the first update the model is the original, so NPO's loss is (2 / beta) ln 2, with beta = 0.1.
            assert!((first.loss - 20.0 * LN_2).abs() < 1e-4, "{}", first.loss);
            // Efficacy is the share of its probability that the step has lost (Tutek et al., 2025).
            let (before, after) = (erasure.log_prob.exp(), last.log_prob.exp());
            efficacies.push((before - after) / before);
            let held_out = last.held_out.unwrap();
            assert_eq!((evidence.retain.len(), held_out.items), (2, 4));
            specificities.push(held_out.unchanged as f64 / 4.0);
            general_items.extend(erasure.general.map(|counts| counts.items));
        }
        for (metric, values) in [("efficacy", efficacies), ("specificity", specificities)] {
            match trace.scores.values.get(metric) {
                Some(score) => assert!((score - values.iter().sum::<f64>() / values.len() as f64).abs() < 1e-9),
                None => assert!(values.is_empty(), "{} has no {metric}", trace.item),
            }
        }
    }
    assert!(!general_items.is_empty() && general_items.iter().all(|&items| items == 5));
}
