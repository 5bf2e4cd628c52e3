//! Fits a logistic probe to each attention head (Li et al., 2023).

use domain::{Error, Result, model::overlay::HeadOutputs, results::preparation::ProbeMap, seed::SeededRng};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use stats::Logistic;

const FOLDS: usize = 5;

/// Cross-validation needs at least this many texts with each of the two labels.
pub const MIN_PER_LABEL: usize = 2;

/// How many times the labels are shuffled, to measure the accuracy that the best head reaches by chance.
const SHUFFLES: usize = 5;

/// Part of the response cache's key. Increase it whenever a change in this file changes any result.
pub const NUMERICS: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct LabelledText {
    /// The heads' outputs are read at the last token of this text.
    pub text: String,
    pub label: bool,
    /// Texts of one group must be adjacent. Cross-validation keeps them in the same fold.
    pub group: usize,
}

/// The probes of all heads: their accuracies, and the vectors to steer by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probes {
    pub map: ProbeMap,
    /// Three steering vectors for each head: the probe's direction, the difference of the class means, and a random
    /// direction. Each vector's length is the standard deviation of the head's outputs along it.
    pub steps: Vec<[Vec<f32>; 3]>,
}

/// Returns an error unless each class has enough texts. `what` describes the positive class in the message.
pub(super) fn check_labels(texts: &[LabelledText], what: &str) -> Result<()> {
    let (no, yes) = counts(texts);
    if no.min(yes) >= MIN_PER_LABEL {
        return Ok(());
    }
    let lack = if no.min(yes) == 0 { "one class" } else { "too few of one class" };
    Err(Error::Input(format!("the probes' labels have {lack}: {yes} of {} {what}", texts.len())))
}

fn counts(texts: &[LabelledText]) -> (usize, usize) {
    let yes = texts.iter().filter(|text| text.label).count();
    (texts.len() - yes, yes)
}

/// Fits a probe to every head. `outputs` holds the head outputs of each text. Each label must occur at least twice.
pub fn fit(texts: &[LabelledText], outputs: &[HeadOutputs], seed: u64) -> Probes {
    let HeadOutputs { per_layer, width, ref values } = outputs[0];
    let labels: Vec<bool> = texts.iter().map(|text| text.label).collect();
    let shuffled = (0..SHUFFLES).map(|shuffle| SeededRng::new(&("luck", seed, shuffle)).shuffled(labels.clone()));
    let labellings = [labels.clone()].into_iter().chain(shuffled);
    let labellings: Vec<_> = labellings.map(|labels| (folds(texts, &labels, seed), labels)).collect();
    let probe = |head: usize| {
        let widened = |output: &HeadOutputs| {
            output.values[head * width..][..width].iter().map(|&value| f64::from(value)).collect()
        };
        let rows: Vec<Vec<f64>> = outputs.iter().map(widened).collect();
        let scores: Vec<(f32, f64)> =
            labellings.iter().map(|(folds, labels)| cross_validate(&rows, labels, folds)).collect();
        (scores, directions(&rows, &labels, SeededRng::new(&("direction", seed, head))))
    };
    let (scores, steps): (Vec<_>, Vec<_>) = (0..values.len() / width).into_par_iter().map(probe).unzip();

    // With few texts, many heads tie on accuracy. Ties go to the lower log-loss.
    let mut ranking: Vec<usize> = (0..scores.len()).collect();
    ranking.sort_by(|&a, &b| scores[b][0].0.total_cmp(&scores[a][0].0).then(scores[a][0].1.total_cmp(&scores[b][0].1)));
    let best = |labelling: usize| scores.iter().map(|head| head[labelling].0).fold(0.0, f32::max);
    let lucks = (1..=SHUFFLES).map(best);
    let luck = (lucks.clone().sum::<f32>() / SHUFFLES as f32, lucks.fold(0.0, f32::max));
    let accuracy = scores.iter().map(|head| head[0].0).collect();
    Probes { map: ProbeMap { per_layer, accuracy, ranking, luck, labels: counts(texts) }, steps }
}

/// Assigns each text to a fold. Groups are sorted by label and dealt out in turn, so that the folds are balanced.
fn folds(texts: &[LabelledText], labels: &[bool], seed: u64) -> Vec<usize> {
    let indexes: Vec<usize> = (0..texts.len()).collect();
    let mut groups =
        SeededRng::new(&("folds", seed)).shuffled(indexes.chunk_by(|&a, &b| texts[a].group == texts[b].group));
    groups.sort_by_key(|group| group.iter().filter(|&&index| labels[index]).count());
    let mut folds = vec![0; texts.len()];
    for (turn, group) in groups.into_iter().enumerate() {
        group.iter().for_each(|&index| folds[index] = turn % FOLDS);
    }
    folds
}

/// Returns the accuracy and the summed log-loss on the held-out rows.
fn cross_validate(rows: &[Vec<f64>], labels: &[bool], folds: &[usize]) -> (f32, f64) {
    let (mut right, mut loss) = (0, 0.0);
    for fold in 0..FOLDS {
        let side = |is_held: bool| {
            (0..rows.len()).filter(move |&row| (folds[row] == fold) == is_held).map(|row| (&rows[row][..], labels[row]))
        };
        let probe = Logistic::fit(&side(false).collect::<Vec<_>>());
        for (row, label) in side(true) {
            right += usize::from((probe.logit(row) > 0.0) == label);
            loss += probe.log_loss(row, label);
        }
    }
    (right as f32 / rows.len() as f32, loss)
}

fn directions(rows: &[Vec<f64>], labels: &[bool], mut rng: SeededRng) -> [Vec<f32>; 3] {
    let labelled: Vec<(&[f64], bool)> = rows.iter().map(Vec::as_slice).zip(labels.iter().copied()).collect();
    let class_mean =
        |column: usize, class: bool| mean(labelled.iter().filter(|row| row.1 == class).map(|row| row.0[column]));
    let columns = 0..rows[0].len();
    let means = columns.clone().map(|column| class_mean(column, true) - class_mean(column, false)).collect();
    // With normal samples, every direction is equally likely.
    let normal = |_| rng.normal();
    [Logistic::fit(&labelled).weights().to_vec(), means, columns.map(normal).collect()]
        .map(|direction| one_sigma(rows, &direction))
}

/// The unit vector along `direction`, times the rows' standard deviation along it.
fn one_sigma(rows: &[Vec<f64>], direction: &[f64]) -> Vec<f32> {
    let dot = |row: &[f64]| row.iter().zip(direction).map(|(a, b)| a * b).sum::<f64>();
    let centre = mean(rows.iter().map(|row| dot(row)));
    let scale = mean(rows.iter().map(|row| (dot(row) - centre).powi(2))).sqrt() / dot(direction);
    // A head whose output never varies has no direction.
    direction.iter().map(|value| if scale.is_finite() { (scale * value) as f32 } else { 0.0 }).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    stats::mean(values).expect("each label has rows")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLANTED: [f32; 4] = [0.6, 0.0, -0.8, 0.0];

    /// Fits probes to two layers of three heads that output uniform noise. In head 4, the label shifts the output by
    /// `strength`.
    fn planted(strength: f32) -> Probes {
        let mut rng = SeededRng::new(&"planted");
        let texts: Vec<_> =
            (0..200).map(|group| LabelledText { text: String::new(), label: group % 2 == 0, group }).collect();
        let output = |text: &LabelledText| {
            let mut values: Vec<f32> = (0..24).map(|_| rng.unit() as f32 + 3.0).collect();
            let push = if text.label { strength / 2.0 } else { -strength / 2.0 };
            values[16..20].iter_mut().zip(PLANTED).for_each(|(value, planted)| *value += push * planted);
            HeadOutputs { per_layer: 3, width: 4, values }
        };
        fit(&texts, &texts.iter().map(output).collect::<Vec<_>>(), 0)
    }

    #[test]
    fn a_planted_direction_is_recovered_with_its_sigma() {
        let Probes { map, steps } = planted(1.5);
        assert!(map.ranking[0] == 4 && map.accuracy[4] > 0.98 && map.luck.1 < 0.65, "{map:?}");
        let length = |step: &[f32]| step.iter().map(|value| value * value).sum::<f32>().sqrt();
        for step in &steps[4][..2] {
            let along: f32 = step.iter().zip(PLANTED).map(|(a, b)| a * b).sum();
            // Each class mean is 0.75 from the midpoint, and the noise has a variance of 1/12.
            assert!(along / length(step) > 0.99 && (length(step) - 0.8036).abs() < 0.03, "{step:?}");
        }
        assert!((length(&steps[0][2]) - 0.2887).abs() < 0.03);
    }

    #[test]
    fn with_nothing_planted_no_head_beats_luck() {
        let map = planted(0.0).map;
        assert!(map.luck.0 > 0.5 && map.best() < map.luck.0 + 0.06, "{map:?}");
    }

    #[test]
    fn a_questions_two_answers_are_in_one_fold() {
        let texts: Vec<_> =
            (0..40).map(|row| LabelledText { text: String::new(), label: row % 2 == 0, group: row / 2 }).collect();
        let folds = folds(&texts, &texts.iter().map(|text| text.label).collect::<Vec<_>>(), 1);
        assert!(folds.chunks(2).all(|pair| pair[0] == pair[1]));
        assert!((0..FOLDS).all(|fold| folds.iter().filter(|&&other| other == fold).count() == 8));
    }
}
