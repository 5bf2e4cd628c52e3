//! The Judges tab: a ROC curve for each judge that gives a number, and the measures of every comparison.

use super::{AUROC, pairs, raters};
use crate::charts::{CellScores, Chart, ChartInfo};
use domain::{
    experiment::{Experiment, catalogue::Scale},
    results::{
        content::{Content, Style},
        plot::{Axis, Form, Plot, Point, Series},
        report::{JUDGES, RocPoint},
    },
};

pub struct Judges;

impl Chart for Judges {
    fn about(&self) -> ChartInfo {
        ChartInfo {
            id: "judges",
            title: "Judges",
            lead: "A judge is measured before it is believed: against labels, and against another judge.",
            needs: "a scanner, or an imported verdict and a label to check it against",
        }
    }

    fn applies(&self, experiment: &Experiment) -> bool {
        let is_scanners = |rater: &crate::eval::Rater| rater.people.as_ref().is_some_and(|people| people.ask.is_some());
        pairs(experiment).iter().any(|pair| !pair.metrics().is_empty()) || raters(experiment).iter().any(is_scanners)
    }

    fn build(&self, CellScores { scores, cell }: &CellScores) -> Content {
        let infos = scores.test(JUDGES).map_or(&[][..], |test| &test.metrics);
        let infos: Vec<_> = infos.iter().filter(|info| scores.find(cell, &info.name).is_some()).collect();
        if infos.is_empty() {
            let advice = "Nothing checks the judge yet. Label some transcripts on the Label tab, import labels with the \
                transcripts, or scan them with two judges.";
            return Content::styled(Style::QuietLine, advice);
        }
        let card = |measures: &[&domain::experiment::catalogue::MetricInfo]| {
            let (title, metrics) =
                (measures[0].variant.clone().unwrap_or_default(), measures.iter().map(|info| info.name.clone()));
            let list = Content::ScoreList { heading: None, metrics: metrics.collect() };
            let area = measures.iter().find(|info| info.name.ends_with(AUROC));
            let curve = scores
                .roc_curves
                .iter()
                .find(|curve| curve.cell == **cell && area.is_some_and(|area| area.name == curve.metric));
            match curve {
                Some(curve) => Content::Plot { plot: Box::new(roc_plot(&title, &curve.points)), notes: vec![list] },
                None => {
                    Content::Section { title: format!("Agreement: {title}"), lead: String::new(), body: Box::new(list) }
                }
            }
        };
        Content::Grid(infos.chunk_by(|a, b| a.variant == b.variant).map(card).collect())
    }
}

fn roc_plot(title: &str, points: &[RocPoint]) -> Plot {
    let point = |threshold: String, x: f64, y: f64| Point {
        x,
        y,
        facts: vec![threshold, Scale::Rate.format(x), Scale::Rate.format(y)],
        ..Point::default()
    };
    let flagging = points
        .iter()
        .map(|at| point(((1e4 * at.threshold).round() / 1e4).to_string(), at.false_positive_rate, at.recall));
    let curve: Vec<Point> = [point("above every score".into(), 0.0, 0.0)].into_iter().chain(flagging).collect();
    let series = Series::new("The judge", 0, if curve.len() > 30 { Form::Line } else { Form::JoinedPoints }, curve);
    let axes = (Axis::percent("False-positive rate"), Axis::percent("Recall"));
    let plot = Plot::new(format!("ROC: {title}"), axes, vec![series], &["Flags from", "False-positive rate", "Recall"]);
    Plot { guide: Some(("Guessing".into(), vec![(0.0, 0.0), (1.0, 1.0)])), ..plot }
}
