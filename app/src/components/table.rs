//! Tables. A wide table scrolls sideways on its own, so that the page does not.

use super::html;
use crate::dom::{download, elements};
use domain::table::Rows;
use leptos::{prelude::*, web_sys::HtmlElement};

/// A table with buttons that save it, as displayed, in CSV or LaTeX.
pub fn table(label: impl Into<String>, head: Vec<AnyView>, rows: Vec<Vec<AnyView>>) -> AnyView {
    let label = label.into();
    with_save_buttons(label.clone(), plain(label, head, rows))
}

fn with_save_buttons(label: String, table: AnyView) -> AnyView {
    let button = |format: &'static str, write: fn(&str, &Rows)| {
        let (name, tooltip) = (label.clone(), format!("Save as {format}: {label}"));
        let on_click = move |event: leptos::ev::MouseEvent| {
            let shown = event_target::<HtmlElement>(&event).closest(".table").ok().flatten();
            let rows = shown.iter().flat_map(|shown| elements::select_all(shown, "tr"));
            write(&name, &rows.map(|row| elements::select_all(&row, "th, td").iter().map(cell).collect()).collect());
        };
        view! { <button type="button" title=tooltip on:click=on_click>{format}</button> }
    };
    view! {
        <div class="table">
            {table}
            <div class="tools">{button("CSV", download::csv)}{button("LaTeX", download::latex)}</div>
        </div>
    }
    .into_any()
}

/// A table cell's text for a saved table. A cell that describes a metric gives only the metric's title, without the
/// explanation below it.
fn cell(cell: &HtmlElement) -> String {
    let name = elements::select_all(cell, ":scope > .meaning > strong").pop();
    elements::visible_text(name.as_ref().unwrap_or(cell))
}

/// A table without the save buttons. The first cell of each row is the row's header.
pub fn plain(label: impl Into<String>, head: Vec<AnyView>, rows: Vec<Vec<AnyView>>) -> AnyView {
    let row = |cells: Vec<AnyView>| {
        let mut cells = cells.into_iter();
        view! {
            <tr>
                <th scope="row">{cells.next()}</th>
                {cells.map(|cell| view! { <td>{cell}</td> }).collect_view()}
            </tr>
        }
    };
    view! {
        <div class="scroll" role="group" aria-label=label.into() tabindex="0">
            <table>
                <thead>
                    <tr>{head.into_iter().map(|cell| view! { <th scope="col">{cell}</th> }).collect_view()}</tr>
                </thead>
                <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
    .into_any()
}

pub fn texts(cells: impl IntoIterator<Item = impl Into<String>>) -> Vec<AnyView> {
    cells.into_iter().map(html::text).collect()
}
