//! On the Runs page: ticking runs to set beside each other.

use crate::route::Route;
use domain::results::{
    comparison::{ComparisonQuery, FlipCursor, SeriesQuery},
    run::Run,
};
use leptos::prelude::*;

/// The ticked runs, in the order that they were ticked. It outlasts searching and paging.
#[derive(Clone, Copy, Default)]
pub struct Picked(RwSignal<Vec<String>>);

pub fn tick(run: &Run) -> AnyView {
    let (Picked(picked), id) = (expect_context(), StoredValue::new(run.id.clone()));
    let is_picked = move || picked.read().contains(&id.read_value());
    let toggle = move |_| {
        let was_picked = untrack(is_picked);
        picked.update(|ids| {
            if was_picked { ids.retain(|other| *other != *id.read_value()) } else { ids.push(id.get_value()) }
        });
    };
    view! { <label class="check pick"><input type="checkbox" prop:checked=is_picked on:change=toggle />"Pick to compare"</label> }.into_any()
}

/// Shown once a run is ticked.
pub fn bar() -> AnyView {
    let Picked(picked) = expect_context();
    let compare = move || match &picked.read()[..] {
        [a, b] => Some(
            Route::Compare(
                ComparisonQuery { a: a.clone(), b: b.clone(), ..ComparisonQuery::default() },
                FlipCursor::default(),
            )
            .href(),
        ),
        _ => None,
    };
    let series = move || Route::Series(SeriesQuery { runs: picked.read().join(","), ..SeriesQuery::default() }).href();
    view! {
        <div class="card toolbar picked" hidden=move || picked.read().is_empty()>
            <span>{move || format!("{} picked. Compare takes two; a series takes any number, in the order picked.", picked.read().len())}</span>
            <div class="actions">
                <a class="button primary" role="link" href=compare aria-disabled=move || compare().is_none().then_some("true")>"Compare"</a>
                <a class="button" href=series>"Series"</a>
                <button on:click=move |_| picked.set(Vec::new())>"Clear"</button>
            </div>
        </div>
    }
    .into_any()
}
