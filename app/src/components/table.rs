//! Tables. A wide table scrolls sideways on its own, so that the page does not.

use super::{html, scope::Scope};
use crate::{
    client::from_json,
    dom::{download, elements},
};
use domain::table::from_named_cells;
use leptos::{prelude::*, web_sys::HtmlElement};

/// A table with buttons that save it as CSV or, as displayed, as LaTeX.
pub fn table(label: impl Into<String>, head: Vec<AnyView>, rows: Vec<Vec<AnyView>>) -> AnyView {
    let label = label.into();
    with_save_buttons(label.clone(), plain(label, head, rows))
}

fn with_save_buttons(label: String, table: AnyView) -> AnyView {
    // The file's name says which model and dataset the page is about.
    let name = format!("{} {label}", use_context::<Scope>().unwrap_or_default().0);
    let button = |format: &'static str, save: fn(&str, Vec<Vec<HtmlElement>>)| {
        let (name, tooltip) = (name.clone(), format!("Save as {format}: {label}"));
        let on_click = move |event: leptos::ev::MouseEvent| {
            let shown = event_target::<HtmlElement>(&event).closest(".table").ok().flatten();
            let rows = shown.iter().flat_map(|shown| elements::select_all(shown, "tr"));
            save(&name, rows.map(|row| elements::select_all(&row, "th, td")).collect());
        };
        view! { <button type="button" title=tooltip on:click=on_click>{format}</button> }
    };
    view! {
        <div class="table">
            {table}
            <div class="tools">{button("CSV", save_csv)}{button("LaTeX", save_latex)}</div>
        </div>
    }
    .into_any()
}

fn save_latex(name: &str, rows: Vec<Vec<HtmlElement>>) {
    download::latex(name, &rows.iter().map(|row| row.iter().map(text).collect()).collect());
}

/// Saves the table with one number in each cell. A cell that shows scores is split into a column for each number.
fn save_csv(name: &str, rows: Vec<Vec<HtmlElement>>) {
    let Some((head, body)) = rows.split_first() else { return };
    let mut headings: Vec<String> = Vec::new();
    for heading in head.iter().map(text) {
        let unique = if headings.contains(&heading) { format!("{heading} ({})", headings.len() + 1) } else { heading };
        headings.push(unique);
    }
    let cells = |(heading, cell): (&String, &HtmlElement)| {
        let holders = elements::select_all(cell, "[data-cells]");
        let named = holders
            .iter()
            .filter_map(|holder| from_json::<Vec<(String, String)>>(&holder.get_attribute("data-cells")?).ok());
        let named: Vec<_> = named.flatten().map(|(part, value)| (format!("{heading}: {part}"), value)).collect();
        if named.is_empty() { vec![(heading.clone(), text(cell))] } else { named }
    };
    let rows = body.iter().map(|row| headings.iter().zip(row).flat_map(cells).collect());
    download::csv(name, &from_named_cells(rows.collect()));
}

/// The value for a `data-cells` attribute, which tells [`table`] the CSV columns of an element: each name and value.
pub fn csv_cells(cells: &[(&str, Option<String>)]) -> String {
    let present = cells.iter().filter_map(|(name, value)| Some((name.to_string(), value.clone()?)));
    serde_json::to_string(&present.collect::<Vec<_>>()).unwrap_or_default()
}

/// A cell's text for a saved table. A cell that describes a metric gives only the metric's title, without the
/// explanation below it.
fn text(cell: &HtmlElement) -> String {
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
