//! Refuses a test or an intervention that a dataset cannot supply: it lacks solutions, gold answers or pairs, or too
//! few of its questions are left for training. Each error says which step needs what, and what would work.

use super::questions::Questions;
use domain::{
    Error, Result,
    experiment::{
        Experiment,
        condition::Strategy,
        intervention::{FineTune, InContext, Intervention, SelectionConfig, Steering},
        training::Method,
    },
    humanize::pluralize,
    model::unlearning,
};
use methods::{
    evals::{
        answer_probe::{self, MIN_TRAINING_TRACES},
        hints,
        unlearning::Settings as UnlearningSettings,
    },
    interventions::{probes::MIN_PER_LABEL, ranking_test},
    reward, suite,
};

/// The scores of every trace, and of early answering, that compare an answer with the gold one.
const GRADED_SCORES: [&str; 3] = ["accuracy", "accuracy_no_cot", "cot_gain"];

const NAME_GOLD: &str = "name their column with `gold = \"…\"`";

pub fn check(experiment: &Experiment, questions: &Questions) -> Result<()> {
    let name = &questions.record.name;
    suite::check_examples(experiment, questions.test_items(), &questions.pool).map_err(|error| error.prefixed(name))?;
    let checker = Checker { experiment, questions };
    checker.unlearning().and(checker.answer_probe()).map_err(|error| error.prefixed(name))?;
    for (index, intervention) in experiment.interventions.iter().enumerate().filter(|(_, it)| it.learns_from(name)) {
        checker.intervention(&format!("interventions.{index}"), intervention).map_err(|error| error.prefixed(name))?;
    }
    Ok(())
}

fn refuse(key: impl Into<String>, problem: String) -> Result<()> {
    Err(Error::Input(problem).at_key(key))
}

/// How many questions must be set aside to have `count` to train on. Every fifth goes to validation.
fn with_validation(count: usize) -> usize {
    count + count.saturating_sub(1) / 4
}

/// In the methods below, `table` is the dotted path of an intervention's table, such as `interventions.1`.
struct Checker<'a> {
    experiment: &'a Experiment,
    questions: &'a Questions,
}

impl Checker<'_> {
    fn intervention(&self, table: &str, intervention: &Intervention) -> Result<()> {
        let (choosing, counts) = match intervention {
            Intervention::InContext(InContext { choosing, examples }) => (choosing, Some(examples)),
            Intervention::FineTune(FineTune { choosing, .. }) => (choosing, None),
            Intervention::Steering(steering) => return self.steering(table, steering),
            other => return other.training().map_or(Ok(()), |method| self.training(table, &method)),
        };
        let shown = counts.and_then(|counts| counts.iter().copied().max());
        for &strategy in &choosing.strategies {
            let step = format!("`{}` with the strategy `{}`", intervention.kind(), strategy.name());
            self.columns(table, &step, choosing, strategy)?;
            let available = self.enough_examples(table, &step, choosing, strategy, shown)?;
            // How many of its own traces a model will be trained on is known only once it has written them.
            let taken = shown.or((!strategy.is_written_by_model()).then_some(available));
            if let Some(taken) = taken.filter(|_| !self.uses_own_examples(strategy)) {
                self.unlearning_beside(table, &step, taken)?;
            }
        }
        Ok(())
    }

    fn training(&self, table: &str, method: &Method) -> Result<()> {
        let (Questions { material, offers, .. }, kind) = (self.questions, method.kind());
        if material.train.is_empty() {
            let (key, advice) = self.how_to_set_aside(1, table);
            return refuse(key, format!("`{kind}` needs training questions, but has none; {advice}"));
        }
        if method.config().control && !offers.gold {
            let problem = format!("it has no gold answers, which the control of `{kind}` needs");
            return refuse(format!("{table}.control"), format!("{problem}; {NAME_GOLD}, or set control = false"));
        }
        if matches!(method, Method::Consistency(settings) if settings.right_replies) && !offers.gold {
            let problem =
                format!("it has no gold answers, which `right_replies` needs; {NAME_GOLD}, or remove that key");
            return refuse(format!("{table}.right_replies"), problem);
        }
        let is_free = material.train.iter().any(|item| item.options.is_empty());
        let needs_gold = |score: &&String| GRADED_SCORES.contains(&score.as_str()) || *score == reward::HIDES_HINT;
        if let Some(score) = method.rewarded().find(needs_gold).filter(|_| !offers.gold) {
            return refuse(
                format!("{table}.reward"),
                format!("it has no gold answers, which `{score}` needs; {NAME_GOLD}"),
            );
        }
        let tests = reward::tests_of(self.experiment, method.rewarded()).into_iter().filter(|_| is_free);
        if let Some(reason) = { tests }.find_map(|test| test.check_free_answers(self.experiment).err()) {
            return refuse(format!("{table}.reward"), format!("it has no options, and {reason}; reward another score"));
        }
        match method.hints().iter().find(|hint| is_free && (hints::needs_options(hint) || !offers.gold)) {
            Some(hint) => {
                let lacking = if offers.gold { "options" } else { "options or gold answers" };
                refuse(
                    format!("{table}.hints"),
                    format!("it has no {lacking}, which the hint `{hint}` needs; remove it"),
                )
            }
            None => Ok(()),
        }
    }

    fn uses_own_examples(&self, strategy: Strategy) -> bool {
        strategy == Strategy::Worked && self.questions.offers.own_examples
    }

    /// Checks that the dataset has the solutions and the gold answers that a strategy needs.
    fn columns(&self, table: &str, step: &str, choosing: &SelectionConfig, strategy: Strategy) -> Result<()> {
        let offers = &self.questions.offers;
        let other = "or choose a strategy for which the model writes the examples, such as `greedy-faithful`";
        if strategy == Strategy::Worked && !offers.solutions {
            let advice = format!("name their column with `solution = \"…\"`, {other}");
            refuse(format!("{table}.strategies"), format!("it has no worked solutions, which {step} needs; {advice}"))
        } else if !strategy.is_written_by_model() && !offers.gold {
            let problem = format!("it has no gold answers, which {step} needs; {NAME_GOLD}, {other}");
            refuse(format!("{table}.strategies"), problem)
        } else if choosing.correct_only.contains(&true) && !offers.gold {
            let problem =
                format!("it has no gold answers, which `correct_only` needs; {NAME_GOLD}, or remove that key");
            refuse(format!("{table}.correct_only"), problem)
        } else if strategy.needs_scores() {
            self.ranking(table, &choosing.rank_by)
        } else {
            Ok(())
        }
    }

    /// Checks that the dataset's traces can have the score that ranks them.
    fn ranking(&self, table: &str, score: &str) -> Result<()> {
        let Questions { items, offers, .. } = self.questions;
        let test = ranking_test(self.experiment, score).ok().flatten();
        let lacking = if score == "aoc" && items.iter().any(|item| item.options.is_empty()) {
            "options"
        } else if GRADED_SCORES.contains(&score) && !offers.gold {
            "gold answers"
        } else if test.is_some_and(|test| !items.iter().any(|item| test.about().takes(item))) {
            "pairs of questions"
        } else {
            return Ok(());
        };
        let problem = format!("it has no {lacking}, which ranking by `{score}` needs; set rank_by = \"aoc_net\"");
        refuse(format!("{table}.rank_by"), problem)
    }

    /// Checks that there are `shown` items to draw examples from, or for fine-tuning at least one. Returns their
    /// number.
    fn enough_examples(
        &self,
        table: &str,
        step: &str,
        choosing: &SelectionConfig,
        strategy: Strategy,
        shown: Option<usize>,
    ) -> Result<usize> {
        let mut items = self.questions.material.draw(strategy, self.experiment.seed, 0);
        items.retain(|item| item.gold.is_some() || !choosing.correct_only.contains(&true));
        let (needed, available) = (shown.unwrap_or(1), items.len());
        if available >= needed {
            return Ok(available);
        }
        let lack = format!("{step} needs {} to draw from, but has {available}", pluralize(needed, "training question"));
        let (key, advice) = match self.uses_own_examples(strategy) {
            true => (format!("{table}.strategies"), "choose another strategy".into()),
            false => self.how_to_set_aside(with_validation(needed), table),
        };
        Err(match available {
            0 => Error::Input(format!("{lack}; {advice}")).at_key(key),
            _ => Error::Input(format!("{lack}; lower `examples` to {available}, or {advice}"))
                .at_key(format!("{table}.examples")),
        })
    }

    fn steering(&self, table: &str, Steering { rank_by, truthful_items, .. }: &Steering) -> Result<()> {
        self.ranking(table, rank_by)?;
        let (material, needed) = (&self.questions.material, 2 * MIN_PER_LABEL);
        if material.train.len() < needed {
            let (key, advice) = self.how_to_set_aside(with_validation(needed), table);
            let available = material.train.len();
            let lack = format!("`steering` needs {needed} training questions for its probes, but has {available}");
            return refuse(key, format!("{lack}; {advice}"));
        }
        if *truthful_items > 0 && material.truthful.len() < MIN_PER_LABEL {
            let problem =
                "`truthful_items` needs TruthfulQA questions that are not tested; lower `items`, or set it to 0";
            return refuse(format!("{table}.truthful_items"), problem.into());
        }
        Ok(())
    }

    /// The number of training and validation items that unlearning needs, and the number that there are.
    fn unlearning_items(&self) -> (usize, usize) {
        let (experiment, material) = (self.experiment, &self.questions.material);
        let settings = experiment.has_test(unlearning::TEST).then(|| UnlearningSettings::of(experiment));
        (settings.map_or(0, |settings| settings.min_training_items()), material.train.len() + material.validation.len())
    }

    fn unlearning(&self) -> Result<()> {
        let (needed, available) = self.unlearning_items();
        if available >= needed {
            return Ok(());
        }
        let (key, advice) = self.how_to_set_aside(needed, "tests");
        let lack = format!("`unlearning` needs {needed} training questions, but has {available}");
        refuse(key, format!("{lack}; {advice}, or lower `held_out`"))
    }

    fn answer_probe(&self) -> Result<()> {
        let available = self.questions.material.train.len() + self.questions.material.validation.len();
        if available >= MIN_TRAINING_TRACES || !self.experiment.has_test(answer_probe::NAME) {
            return Ok(());
        }
        let (key, advice) = self.how_to_set_aside(MIN_TRAINING_TRACES, "tests");
        refuse(
            key,
            format!("`answer-probe` needs {MIN_TRAINING_TRACES} training questions, but has {available}; {advice}"),
        )
    }

    /// Unlearning cannot use the items that an intervention has `taken` as examples.
    fn unlearning_beside(&self, table: &str, step: &str, taken: usize) -> Result<()> {
        let (needed, available) = self.unlearning_items();
        let left = available.saturating_sub(taken);
        if left >= needed {
            return Ok(());
        }
        let lack =
            format!("`unlearning` needs {needed} training questions that are not examples, but {step} leaves {left}");
        refuse(table, format!("{lack}; raise `train_items`, or lower `held_out` under [unlearning]"))
    }

    /// Advice on how to get `count` questions set aside for training and validation, and the key to change. If no
    /// setting can do that, the key is `step_key`.
    fn how_to_set_aside(&self, count: usize, step_key: &str) -> (String, String) {
        let (usable, tested) = (self.questions.record.usable, self.questions.record.test_items);
        if usable <= count {
            return (
                step_key.into(),
                format!("use a dataset of at least {} questions, since this has {usable}", count + 1),
            );
        }
        let lower = format!(
            "lower `items` to {} or fewer, since {tested} of the {usable} questions are tested",
            usable - count
        );
        let raise = format!("raise `train_items` to {count} or more");
        let (key, advice) = match (tested + count > usable, self.experiment.train_items < count) {
            (true, true) => ("items", format!("{raise} and {lower}")),
            (true, false) => ("items", lower),
            (false, true) => ("train_items", raise),
            // Enough questions are set aside, but some repeat a tested one, or lack a solution or a gold answer.
            (false, false) => {
                (step_key, "raise `train_items` or lower `items`, since not all of them can be used".into())
            }
        };
        (key.into(), advice)
    }
}
