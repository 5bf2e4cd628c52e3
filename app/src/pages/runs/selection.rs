//! Selecting runs on the Runs page, to compare them or to view them as a series.

use crate::route::Route;
use domain::results::{
    comparison::{ComparisonQuery, FlipCursor, SeriesQuery},
    run::Run,
};
use leptos::prelude::*;

/// The ids of the selected runs, in the order of selection. `crate::shell` holds them outside the page, so they survive
/// searching and paging.
#[derive(Clone, Copy, Default)]
pub struct SelectedRuns(RwSignal<Vec<String>>);

pub fn checkbox(run: &Run) -> AnyView {
    let (SelectedRuns(selected), id) = (expect_context(), StoredValue::new(run.id.clone()));
    let is_selected = move || selected.read().contains(&id.read_value());
    let toggle = move |_| {
        let was_selected = untrack(is_selected);
        selected.update(|ids| {
            if was_selected { ids.retain(|other| *other != *id.read_value()) } else { ids.push(id.get_value()) }
        });
    };
    view! {
        <label class="check pick">
            <input type="checkbox" prop:checked=is_selected on:change=toggle />
            "Pick to compare"
        </label>
    }
    .into_any()
}

/// The bar with the Compare and Series buttons. It is hidden until a run is selected.
pub fn bar() -> AnyView {
    let SelectedRuns(selected) = expect_context();
    let compare = move || match &selected.read()[..] {
        [a, b] => Some(
            Route::Compare(
                ComparisonQuery { a: a.clone(), b: b.clone(), ..ComparisonQuery::default() },
                FlipCursor::default(),
            )
            .href(),
        ),
        _ => None,
    };
    let series =
        move || Route::Series(SeriesQuery { runs: selected.read().join(","), ..SeriesQuery::default() }).href();
    view! {
        <div class="card toolbar picked" hidden=move || selected.read().is_empty()>
            <span>
                {move || {
                    format!(
                        "{} picked. Compare takes two; a series takes any number, in the order picked.",
                        selected.read().len()
                    )
                }}
            </span>
            <div class="actions">
                <a
                    class="button primary"
                    role="link"
                    href=compare
                    aria-disabled=move || compare().is_none().then_some("true")
                >
                    "Compare"
                </a>
                <a class="button" href=series>"Series"</a>
                <button on:click=move |_| selected.set(Vec::new())>"Clear"</button>
            </div>
        </div>
    }
    .into_any()
}
