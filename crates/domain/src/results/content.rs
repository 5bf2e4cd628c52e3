//! Describes what a test or a chart shows on a page. The server builds this data, and the dashboard renders it.

use super::plot::Plot;
use crate::Answer;
use serde::{Deserialize, Serialize};

/// A piece of a page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Text(String, Style),
    /// An answer to a question with these options, marked right or wrong if there is a gold answer.
    Answer {
        answer: Option<Answer>,
        gold: Option<Answer>,
        options: Vec<String>,
    },
    /// Content that is hidden until its summary is clicked.
    Folded {
        summary: String,
        body: Vec<Content>,
    },
    Table {
        label: String,
        head: Vec<String>,
        rows: Vec<Vec<Content>>,
    },
    /// Several pieces that are shown together, for example in one table cell.
    Group(Vec<Content>),
    /// Plots side by side, with as many in a row as fit.
    Grid(Vec<Content>),
    /// A card with a heading and an introductory sentence above it.
    Section {
        title: String,
        lead: String,
        body: Box<Content>,
    },
    Plot {
        plot: Box<Plot>,
        notes: Vec<Content>,
    },
    /// The named metric's score for the current cell, with its interval and its number of traces.
    Score(String),
    /// Several such scores, one on each line.
    ScoreList {
        heading: Option<String>,
        metrics: Vec<String>,
    },
}

/// How a piece of text is displayed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Style {
    Plain,
    /// Grey text, for a side remark.
    Quiet,
    /// Grey text on its own line.
    QuietLine,
    /// Small grey text under a plot.
    Caption,
    /// A step of reasoning.
    Step,
    /// Text whose line breaks and spaces are preserved.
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

    /// A long text, such as a model's reply, that is hidden behind a summary.
    pub fn folded_text(summary: impl Into<String>, text: &str) -> Self {
        Self::Folded { summary: summary.into(), body: vec![Self::styled(Style::Verbatim, text)] }
    }

    pub fn table(label: &str, head: &[&str], rows: impl IntoIterator<Item = Vec<Self>>) -> Self {
        let head = head.iter().map(|&name| name.into()).collect();
        Self::Table { label: label.into(), head, rows: rows.into_iter().collect() }
    }
}
