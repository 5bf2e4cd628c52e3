//! Converts a plot to a standalone figure or to rows of data, and validates plots that arrive from a browser.

use super::{Plot, Point, Series, draw};
use domain::{
    Error, Result,
    api::people::is_local_address,
    error::Context,
    table::{self, Rows},
};
use serde::Deserialize;

const MAX_SERIES: usize = 200;

/// Converts a plot to the formats in which it can be saved.
pub trait PlotExport: Sized {
    /// Parses and validates a plot that a browser has sent.
    fn read(json: &serde_json::Value) -> Result<Self>;

    /// The plot as SVG for a paper: one column wide, with its title and legend.
    fn figure(&self) -> String;

    /// The name for a saved file. It says the model and the dataset, and the y axis's label, since charts can share a
    /// title.
    fn file_name(&self) -> String;

    /// The rows of the chart's data table, as the page shows them.
    fn rows(&self) -> Rows;

    /// A row for each point, for a CSV file: the model and dataset, and then one number in each cell, at full
    /// precision.
    fn exact_rows(&self) -> Rows;
}

impl PlotExport for Plot {
    fn read(json: &serde_json::Value) -> Result<Self> {
        let plot = Self::deserialize(json).or_input("that is not a chart of the dashboard's")?;
        let mut hrefs = plot.series.iter().flat_map(|series| &series.points).map(|point| &point.href);
        let is_valid = hrefs.all(|href| href.is_empty() || is_local_address(href))
            && plot.series.len() <= MAX_SERIES
            && plot.series.iter().all(|series| series.style <= 1 << 20)
            && plot.guide.iter().all(|(_, corners)| corners.len() <= 10_000);
        let invalid =
            || Error::Input(format!("a chart has at most {MAX_SERIES} series, and links only to this server's pages"));
        is_valid.then_some(plot).ok_or_else(invalid)
    }

    fn figure(&self) -> String {
        draw::figure(self)
    }

    fn file_name(&self) -> String {
        format!("{} {} {}", self.scope, self.title, self.y.label)
    }

    fn rows(&self) -> Rows {
        let rows = self.series.iter().flat_map(|series| {
            series.points.iter().map(|point| [vec![series.name.clone()], point.facts.clone()].concat())
        });
        [[vec!["Series".into()], self.columns.clone()].concat()].into_iter().chain(rows).collect()
    }

    fn exact_rows(&self) -> Rows {
        let points = || self.series.iter().flat_map(|series| series.points.iter().map(move |point| (series, point)));
        // A fact such as "25% (12% to 45%)" holds several numbers, which have columns of their own.
        let is_simple =
            |&column: &usize| points().all(|(_, point)| point.facts.get(column).is_none_or(|fact| !is_compound(fact)));
        let simple: Vec<usize> = (0..self.columns.len()).filter(is_simple).collect();
        let row = |(series, point): (&Series, &Point)| {
            let mut cells = vec![("scope".to_string(), self.scope.clone()), ("series".into(), series.name.clone())];
            let fact = |&column: &usize| Some((self.columns[column].clone(), point.facts.get(column)?.clone()));
            cells.extend(simple.iter().filter_map(fact));
            for (name, axis, value, interval) in
                [("x", &self.x, point.x, point.x_interval), ("y", &self.y, point.y, point.y_interval)]
            {
                // A category's position is no measurement. The point's facts name the category.
                let ends = interval.into_iter().flat_map(|(low, high)| [("_low", low), ("_high", high)]);
                let numbers = [("", value)].into_iter().chain(ends).filter(|_| !axis.is_categorical());
                cells.extend(numbers.map(|(end, number)| (format!("{name}{end}"), number.to_string())));
                cells.extend((!axis.is_categorical()).then(|| (format!("{name}_title"), axis.label.clone())));
            }
            cells.extend(point.numbers.iter().map(|(name, number)| (name.clone(), number.to_string())));
            cells
        };
        table::from_named_cells(points().map(row).collect())
    }
}

fn is_compound(fact: &str) -> bool {
    let numbers = fact.split(' ').filter(|word| {
        word.trim_start_matches(['(', '+', '-', '<', '>']).starts_with(|first: char| first.is_ascii_digit())
    });
    numbers.count() > 1 && (fact.contains(" to ") || fact.contains(", "))
}
