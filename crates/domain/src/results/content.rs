//! What a test or a chart shows on a page, as data. The server builds it, and the dashboard draws it.

use super::plot::Plot;
use crate::Answer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Text(String, Style),
    /// An answer to a question with these options, marked right or wrong if there is a gold answer.
    Answer {
        answer: Option<Answer>,
        gold: Option<Answer>,
        options: Vec<String>,
    },
    /// Hidden until its summary is clicked.
    Folded {
        summary: String,
        body: Vec<Content>,
    },
    Table {
        label: String,
        head: Vec<String>,
        rows: Vec<Vec<Content>>,
    },
    /// Several pieces in one place, such as a table cell.
    Group(Vec<Content>),
    /// Plots side by side, as many as fit.
    Grid(Vec<Content>),
    /// A heading and a sentence above a card.
    Section {
        title: String,
        lead: String,
        body: Box<Content>,
    },
    Plot {
        plot: Box<Plot>,
        notes: Vec<Content>,
    },
    /// One score of the cell on show, by name, with its interval and its number of traces.
    Score(String),
    /// The same for several scores, a line each.
    ScoreList {
        heading: Option<String>,
        metrics: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Style {
    Plain,
    /// Grey, for a remark.
    Quiet,
    /// Grey, on a line of its own.
    QuietLine,
    /// Small and grey, under a plot.
    Caption,
    /// A step of reasoning.
    Step,
    /// With its line breaks and spaces kept.
    Verbatim,
    Code,
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self::styled(Style::Plain, text)
    }

    pub fn styled(style: Style, text: impl Into<String>) -> Self {
        Self::Text(text.into(), style)
    }

    /// A long text, such as a model's reply, behind a summary.
    pub fn folded_text(summary: impl Into<String>, text: &str) -> Self {
        Self::Folded { summary: summary.into(), body: vec![Self::styled(Style::Verbatim, text)] }
    }

    pub fn table(label: &str, head: &[&str], rows: impl IntoIterator<Item = Vec<Self>>) -> Self {
        let head = head.iter().map(|&name| name.into()).collect();
        Self::Table { label: label.into(), head, rows: rows.into_iter().collect() }
    }
}
