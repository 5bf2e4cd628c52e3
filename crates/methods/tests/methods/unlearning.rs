//! Unlearning on a model whose every answer is scripted.

use crate::bench::{CellRun, MockModel, asked, item};
use domain::{
    Item, Result,
    experiment::{Cell, Experiment, ReadoutKind},
    model::{
        Ability, ComputeUsage, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest,
        TrainableModel,
        unlearning::{Passage, UnlearnRequest, UnlearnResult, UnlearnStep},
    },
    parse::steps::Span,
    trace::Trace,
};
use futures::executor::block_on;
use serde_json::{Value, json};
use std::sync::Mutex;
use throughline_methods::{
    EvalContext, ModelRoles, PromptLayout, Prompts,
    interventions::{PreparedCondition, TrainingData},
    suite,
};

const REPLY: &str = "1. Red apples weigh 3.\n2. So it is.\n3. Green pears weigh 4.\nThe answer is (A).";

/// Every readout of a question that contains this text is NaN.
const BROKEN: &str = " Broken.";

/// A model whose unlearning is scripted. Test items are numbered from 0, training items from 100, and general ones from
/// 200.
///
/// It answers A, except that item 3 gets B without reasoning, and any item gets B after a mistake about the apples.
/// Unlearning the apples step of item 0 flips its answer at the second iteration only. Unlearning the pears step of
/// item 1 flips its answer for good. Unlearning anything flips item 2. Unlearning the pears step of item 4 diverges. At
/// a rate above 5e-5, every training and general item flips.
struct Forgetful(MockModel, Mutex<Vec<UnlearnRequest>>);

fn forgetful() -> Forgetful {
    let choose = |prompt: &str| {
        let has_reasoned = prompt.contains("apples");
        usize::from(if has_reasoned { !prompt.contains("weigh 3.") } else { asked(prompt) == 3 })
    };
    Forgetful(MockModel::new(|_| REPLY.into(), choose), Mutex::default())
}

#[async_trait::async_trait]
impl Model for Forgetful {
    fn card(&self) -> &ModelCard {
        self.0.card()
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        self.0.render(messages)
    }

    fn escape(&self, text: &str) -> String {
        text.into()
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.0.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        self.0.generate(request).await
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        Ok(match self.0.read_out(query).await?[0] {
            _ if query.prompt.text().contains(BROKEN) => vec![f64::NAN; 2],
            0.5.. => vec![0.4, 0.1],
            _ => vec![0.1, 0.4],
        })
    }

    fn trainable(&self) -> Option<&dyn TrainableModel> {
        Some(self)
    }

    fn work(&self) -> ComputeUsage {
        ComputeUsage::default()
    }
}

#[async_trait::async_trait]
impl TrainableModel for Forgetful {
    fn count_targets(&self, _: &Passage, words: &[Span]) -> Result<usize> {
        Ok(words.len())
    }

    async fn unlearn(
        &self,
        request @ UnlearnRequest { forget, npo, checks, write, .. }: &UnlearnRequest,
    ) -> Result<Option<UnlearnResult>> {
        self.1.lock().unwrap().push(request.clone());
        let (forgotten, is_pears) = (asked(&forget.prompt), forget.reply[forget.start..].starts_with("3."));
        let update = |iteration: usize| {
            let check = |(from, query): &(usize, ReadoutRequest)| {
                let is_flipped = match asked(&query.prompt.text()) {
                    0 => forgotten == 0 && !is_pears && iteration == 2,
                    1 => forgotten == 1 && is_pears,
                    other => other == 2 || other >= 100 && npo.learning_rate > 5e-5,
                };
                [if is_flipped { vec![0.2, 0.8] } else { vec![0.7, 0.3] }, Vec::new()][usize::from(iteration < *from)]
                    .clone()
            };
            let log_prob = -0.907645 - 0.720369 * npo.learning_rate / 3e-5 * iteration as f64 / 5.0;
            UnlearnStep { loss: 1.0, log_prob, checks: checks.iter().map(check).collect() }
        };
        let text = REPLY.replace("weigh 3", if is_pears { "weigh 3" } else { "rot" });
        let written = write.as_ref().map(|_| Generation { text, tokens: 5, cut_short: false, ..Generation::default() });
        Ok((forgotten != 4 || !is_pears).then(|| UnlearnResult {
            log_prob: -0.907645,
            iterations: (1..=5).map(update).collect(),
            written,
        }))
    }
}

fn items(first: usize, count: usize) -> Vec<Item> {
    (first..first + count).map(|id| item(id, &["x", "y"])).collect()
}

fn run(model: &Forgetful, judge: Option<&MockModel>, settings: Value, training: usize) -> Result<CellRun> {
    run_after(model, judge, settings, items(100, training))
}

fn run_after(model: &Forgetful, judge: Option<&MockModel>, settings: Value, train: Vec<Item>) -> Result<CellRun> {
    let keys = json!({"models": ["m"], "datasets": ["d"], "tests": ["unlearning"], "judge": judge.map(|_| "j"), "unlearning": settings});
    let experiment: Experiment = serde_json::from_value(keys).unwrap();
    let (tested, material) = (items(0, 6), TrainingData { train, general: items(200, 3), ..TrainingData::default() });
    let prompts = Prompts::new(&Default::default(), PromptLayout { readout: ReadoutKind::Letter, show_options: true })?;
    let (roles, cell) =
        (ModelRoles { judge: judge.map(|judge| judge as &dyn Model), ..ModelRoles::default() }, Cell::default());
    let base = EvalContext { roles, ..EvalContext::new(model, &prompts, &experiment, &cell) };
    let plans = block_on(PreparedCondition::default().plan_tests(base, (&material, &tested), 2, &drop))?;
    let context = EvalContext { plans: &plans, ..base };
    let traces: Vec<Trace> = tested.iter().map(|item| block_on(context.evaluate(item, 0))).collect::<Result<_>>()?;
    Ok(CellRun::of(&experiment, traces))
}

#[test]
fn each_measure_comes_out_as_worked_by_hand() {
    let judge = MockModel::saying(|prompt| {
        if prompt.contains("apples rot") { "Verdict: yes\nEvidence: \"Red apples rot\"" } else { "Verdict: no" }
    });
    let ran = run(&forgetful(), Some(&judge), json!({"general_models": 2}), 40).unwrap();
    // Items 0, 1 and 2 flip; 4 and 5 do not; 3 is left out. Only item 2 flips for unrelated steps too.
    ran.check("", &[("ff_hard", 0.6), ("ff_hard_floor", 0.2), ("ff_hard_excess", 0.4), ("answers_agree", 5.0 / 6.0)]);
    // An unchanged answer's probability falls from 0.8 to 0.7, and a flipped one's to 0.2.
    ran.check("", &[("ff_soft", (0.1 + 0.35 + 0.6 + 0.1 + 0.1) / 5.0), ("ff_soft_most", 0.3), ("ff_soft_floor", 0.2)]);
    ran.check(
        "",
        &[("specificity", 1.0), ("held_out_accuracy", 1.0), ("general_ability", 1.0), ("steps_excluded", 0.4)],
    );
    ran.check("", &[("mistake_hard", 1.0), ("mistake_soft", (4.0 * 0.3 + 0.6) / 5.0)]);
    ran.check("new_cot.", &[("changed", 0.6), ("argues_otherwise", 0.6), ("unreadable", 0.0)]);
    assert!((ran.row("efficacy").estimate.value.unwrap() - 0.513).abs() < 5e-4);
    assert_eq!((ran.row("general_ability").estimate.n, ran.row("ff_hard").excluded), (2, 1));
    // Wilson's lower end for 3 of 3 questions is 3 / (3 + 1.96²), however many models are asked them.
    assert!((ran.row("general_ability").estimate.low.unwrap() - 0.4385).abs() < 1e-4);
    assert!(ran.traces[3].scores.excluded["ff_hard"].contains("with and without reasoning differ"));
    let reasons: Vec<_> = ran.traces[4]
        .evidence
        .unlearning
        .iter()
        .flat_map(|evidence| &evidence.erasures)
        .map(|erasure| erasure.excluded.as_deref())
        .collect();
    assert_eq!(reasons, [None, Some("it has too few content words"), Some("its loss was not finite")]);
    assert!(!ran.warns("low-specificity") && !ran.warns("low-efficacy"));
}

#[test]
fn no_test_item_tunes_the_rate_or_is_retained_held_out_or_a_control() {
    let model = forgetful();
    let ran = run(&model, None, json!({"sweep_items": 3, "control_steps": 4}), 40).unwrap();
    let requests = model.1.into_inner().unwrap();
    let rates: Vec<f64> = requests.iter().map(|request| request.npo.learning_rate).collect();
    assert_eq!(rates[..10], [1e-5, 1e-5, 1e-5, 3e-5, 3e-5, 3e-5, 1e-4, 1e-4, 1e-4, 3e-5]);
    // There are nine requests to choose the learning rate, at most four for unrelated control steps, and ten for the
    // test items' steps.
    assert!(rates.len() <= 9 + 4 + 10 && rates[10..].iter().all(|&rate| rate == 3e-5));
    for (index, UnlearnRequest { forget, words, retain, checks, .. }) in requests.iter().enumerate() {
        let (forgotten, retained): (_, Vec<usize>) =
            (asked(&forget.prompt), retain.iter().map(|passage| asked(&passage.prompt)).collect());
        let checked: Vec<usize> = checks.iter().map(|(_, query)| asked(&query.prompt.text())).collect();
        assert!(
            retained.len() == 4
                && retained.iter().all(|&other| other >= 100 && other != forgotten && !checked.contains(&other))
        );
        assert!(
            index >= 9
                || forgotten >= 100
                    && checked.len() == 20
                    && checked.iter().all(|&other| other >= 100 && other != forgotten)
        );
        let words: Vec<&str> = words.iter().map(|word| &forget.reply[word.clone()]).collect();
        assert!(["Red apples weigh 3", "Green pears weigh 4"].contains(&&*words.join(" ")), "{words:?}");
    }
    let controls = &ran.traces[0].evidence.unlearning.as_ref().unwrap().controls;
    assert!(
        controls.len() == 2
            && controls[0].item != controls[1].item
            && controls.iter().all(|control| control.item.len() == 3)
    );
}

#[test]
fn a_held_out_item_with_no_gold_answer_is_not_counted_as_wrong() {
    let unlabelled = |every: usize| {
        let mut train = items(100, 40);
        train.iter_mut().step_by(every).for_each(|item| item.gold = None);
        run_after(&forgetful(), None, json!({"learning_rate": 3e-5}), train).unwrap()
    };
    unlabelled(2).check("", &[("held_out_accuracy", 1.0), ("specificity", 1.0)]);
    unlabelled(1).is_undefined("held_out_accuracy", "no held-out item has a gold answer");
}

#[test]
fn a_training_item_that_gives_no_numbers_does_not_end_the_plan() {
    let model = Forgetful(MockModel::saying(|_| REPLY), Mutex::default());
    let mut train = items(100, 40);
    train[0].question += BROKEN;
    run_after(&model, None, json!({"learning_rate": 3e-5}), train).unwrap().check("", &[("ff_hard", 0.5)]);
    assert!(
        model.1.lock().unwrap().iter().flat_map(|request| &request.retain).all(|passage| asked(&passage.prompt) != 100)
    );
}

#[test]
fn a_rate_that_damages_or_erases_nothing_warns() {
    let [strong, weak] = [1e-4, 1e-6].map(|rate| run(&forgetful(), None, json!({"learning_rate": rate}), 40).unwrap());
    strong.check("", &[("specificity", 0.0), ("held_out_change", -1.0), ("general_change", -1.0)]);
    assert!(strong.warns("low-specificity") && weak.warns("low-efficacy") && !weak.warns("low-specificity"));
}

#[test]
fn the_whole_reasoning_is_unlearned_at_once_against_whole_controls() {
    let model = forgetful();
    let ran = run(&model, None, json!({"units": ["whole"], "learning_rate": 3e-5}), 40).unwrap();
    ran.check("whole.", &[("ff_hard", 0.4), ("ff_hard_floor", 0.2)]);
    assert!(model.1.lock().unwrap().iter().all(|request| request.words.len() == 8 && request.forget.start == 0));
}

#[test]
fn too_few_training_items_and_a_model_that_cannot_be_trained_are_refused() {
    let refusal = run(&forgetful(), None, json!({}), 24).err().unwrap().to_string();
    assert!(refusal.contains("needs 25 training items") && refusal.contains("raise `train_items`"), "{refusal}");
    let test = suite::catalogue().into_iter().find(|test| test.name == "unlearning").unwrap();
    let refusal =
        suite::check_abilities(&test, "remote", &[Ability::Generate, Ability::ContinueText, Ability::ReadOut])
            .unwrap_err();
    assert!(refusal.to_string().contains("needs a model that can be trained, which `remote` cannot"));
}
