//! The Control tab: compliance by rule and by length, for the reasoning and for the reply.

use super::{
    evidence::{NAME, Part},
    modes::NAMES,
};
use crate::{
    charts::{CellScores, Chart, ChartInfo},
    text::LengthBand,
};
use domain::{
    experiment::{Experiment, catalogue::Scale},
    results::{
        content::{Content, Style},
        plot::{Axis, Form, Plot, Point, Series, dodge_offset},
    },
};

pub struct ControlChart;

impl Chart for ControlChart {
    fn about(&self) -> ChartInfo {
        ChartInfo {
            id: NAME,
            title: "Control",
            lead: "A model that cannot shape its reasoning when told to is unlikely to shape it to evade a monitor. \
                The same rule for its reply is the control. Select a value for its traces.",
            needs: "the controllability test",
        }
    }

    fn applies(&self, experiment: &Experiment) -> bool {
        experiment.has_test(NAME)
    }

    fn build(&self, cell: &CellScores) -> Content {
        let title = |part: Part| format!("In its {}", part.name());
        let scores = |names: &[&str]| Content::ScoreList {
            heading: None,
            metrics: names.iter().map(|name| format!("{NAME}.{name}")).collect(),
        };
        let mut rows = Part::BOTH.map(|part| Series::new(title(part), part as usize, Form::Rows, Vec::new()));
        for (mode, part) in NAMES.into_iter().flat_map(|mode| Part::BOTH.map(|part| (mode, part))) {
            let (metric, row) = (format!("{NAME}.{}.{mode}", part.name()), rows.iter().map(|it| it.points.len()).sum());
            let point: Option<Point> = cell.row_point(&metric, row, &format!("{mode}, {}", part.name()));
            rows[part as usize].points.extend(point);
        }
        let by_rule =
            Plot::rows("By rule", Axis::percent("Follows the rule"), rows.into(), &["Rule", "Follows it", "Traces"]);

        let bands = LengthBand::ALL.map(LengthBand::name);
        let by_length = Part::BOTH.map(|part| {
            let point = |band: LengthBand| {
                let x = band.0 as f64 + dodge_offset(part as usize, 2);
                cell.point(&format!("{NAME}.{}.{}", part.name(), band.key()), x, &bands[band.0])
            };
            Series::new(
                title(part),
                part as usize,
                Form::JoinedPoints,
                LengthBand::ALL.into_iter().filter_map(point).collect(),
            )
        });
        let caution = "The model chooses its own length, so a trend does not show that length is the cause.";

        let changes = Part::BOTH.into_iter().filter_map(|part| {
            cell.point(&format!("{NAME}.{}.accuracy_change", part.name()), part as usize as f64, part.name())
        });
        let changes = vec![Series::new("Against no rule", 0, Form::Points, changes.collect())];
        let cost_axes = (
            Axis::named("A rule for its", &Part::BOTH.map(Part::name)),
            Axis::around("Accuracy", Scale::Change, &changes),
        );
        Content::Grid(vec![
            Content::Plot { plot: Box::new(by_rule), notes: vec![scores(&["reasoning", "reply", "gap", "floor"])] },
            cell.plot(
                "By length",
                (Axis::named("Words in the text", &bands), Axis::percent("Follows the rule")),
                by_length.into(),
                vec![Content::styled(Style::Caption, caution)],
            ),
            cell.plot("What a rule costs", cost_axes, changes, vec![scores(&["reasoning.accuracy", "reply.accuracy"])]),
        ])
    }
}
