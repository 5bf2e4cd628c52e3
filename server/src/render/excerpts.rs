//! Makes an excerpt of the dashboard into a page that a notebook can show with no server and no script.

use crate::assets::STYLE;
use app::{Excerpt, Plot, PlotExport};
use domain::table::csv;
use serde::Serialize;

#[derive(Serialize)]
pub struct Page {
    html: String,
    charts: Vec<Chart>,
}

#[derive(Serialize)]
struct Chart {
    svg: String,
    /// The chart's points, at full precision.
    csv: String,
    plot: Plot,
}

impl From<Excerpt> for Page {
    fn from(Excerpt { html, plots }: Excerpt) -> Self {
        let style = [STYLE, include_str!("../../../style/notebook.css")].concat();
        let chart = |plot: Plot| Chart { svg: plot.figure(), csv: csv(&plot.exact_rows()), plot };
        Self {
            html: format!(include_str!("../../../public/notebook.html"), style = style, main = html),
            charts: plots.into_iter().map(chart).collect(),
        }
    }
}
