//! Tables. A wide one scrolls by itself, so that the page does not.

use leptos::prelude::*;

/// The first cell of each row is its heading.
pub fn table(label: impl Into<String>, head: Vec<AnyView>, rows: Vec<Vec<AnyView>>) -> AnyView {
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
