//! Converts a plot to a standalone figure or to rows of data, and validates plots that arrive from a browser.

use super::{Plot, draw};
use domain::{Error, Result, api::people::is_local_address, error::Context, table::Rows};
use serde::Deserialize;

const MAX_SERIES: usize = 200;

/// Converts a plot to the formats in which it can be saved.
pub trait PlotExport: Sized {
    /// Parses and validates a plot that a browser has sent.
    fn read(json: &serde_json::Value) -> Result<Self>;

    /// The plot as SVG for a paper: one column wide, with its title and legend.
    fn figure(&self) -> String;

    /// The name for a saved file. It includes the y axis's label, because charts of different scores can share a title.
    fn file_name(&self) -> String;

    /// The rows of the chart's data table, as the page shows them.
    fn rows(&self) -> Rows;

    /// The rows of the data table, plus each point's coordinates and intervals at full precision.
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
        format!("{} {}", self.title, self.y.label)
    }

    fn rows(&self) -> Rows {
        let rows = self.series.iter().flat_map(|series| {
            series.points.iter().map(|point| [vec![series.name.clone()], point.facts.clone()].concat())
        });
        [[vec!["Series".into()], self.columns.clone()].concat()].into_iter().chain(rows).collect()
    }

    fn exact_rows(&self) -> Rows {
        let numbers = self.series.iter().flat_map(|series| &series.points).map(|point| {
            let ((x_low, x_high), (y_low, y_high)) = (point.x_interval.unzip(), point.y_interval.unzip());
            [Some(point.x), x_low, x_high, Some(point.y), y_low, y_high]
                .map(|number| number.map(|number| number.to_string()).unwrap_or_default())
        });
        let header = ["x", "x_low", "x_high", "y", "y_low", "y_high"].map(String::from);
        self.rows()
            .into_iter()
            .zip([header].into_iter().chain(numbers))
            .map(|(row, more)| [row, more.into()].concat())
            .collect()
    }
}
