//! Tables. A wide one scrolls by itself, so that the page does not.

use super::{save, screen};
use domain::table::Rows;
use leptos::{prelude::*, web_sys::HtmlElement};

/// With buttons that save it as it is shown.
pub fn table(label: impl Into<String>, head: Vec<AnyView>, rows: Vec<Vec<AnyView>>) -> AnyView {
    let label = label.into();
    saved(label.clone(), plain(label, head, rows))
}

fn saved(label: String, table: AnyView) -> AnyView {
    let button = |format: &'static str, write: fn(&str, &Rows)| {
        let (name, spoken) = (label.clone(), format!("Save as {format}: {label}"));
        let press = move |event: leptos::ev::MouseEvent| {
            let shown = event_target::<HtmlElement>(&event).closest(".table").ok().flatten();
            let rows = shown.iter().flat_map(|shown| screen::found(shown, "tr"));
            write(&name, &rows.map(|row| screen::found(&row, "th, td").iter().map(cell).collect()).collect());
        };
        view! { <button type="button" title=spoken on:click=press>{format}</button> }
    };
    view! { <div class="table">{table}<div class="tools">{button("CSV", save::csv)}{button("LaTeX", save::latex)}</div></div> }.into_any()
}

/// A score goes by its name, without its meaning.
fn cell(cell: &HtmlElement) -> String {
    let name = screen::found(cell, ":scope > .meaning > strong").pop();
    screen::words(name.as_ref().unwrap_or(cell))
}

/// The first cell of each row is its heading.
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
    cells.into_iter().map(super::text).collect()
}
