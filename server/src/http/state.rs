//! The router's state. A handler extracts only the service that it uses, as in `State<Results>`.

use axum::extract::FromRef;
use runner::{Annotations, Context, CustomScores, ModelSessions, Results, Runs, Services, Transfer};
use std::sync::Arc;
use store::Store;

#[derive(Clone)]
pub struct AppState(pub Arc<Services>);

macro_rules! extractable {
    ($($service:ty: $($field:ident).+),* $(,)?) => {$(
        impl FromRef<AppState> for $service {
            fn from_ref(AppState(services): &AppState) -> Self {
                services.$($field).+.clone()
            }
        }
    )*};
}

// `Worker` and `Admin` do not check a shared server's allowlist of models and files, so they are left out here and no
// handler can extract them.
extractable! {
    Context: context,
    Store: context.store,
    Runs: runs,
    Results: results,
    ModelSessions: sessions,
    CustomScores: custom_scores,
    Transfer: transfer,
    Annotations: annotations,
}
