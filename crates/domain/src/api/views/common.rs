//! Response shapes that many routes share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Paged<T> {
    pub rows: Vec<T>,
    /// The number of this page, counting from 1.
    pub page: usize,
    /// The number of pages.
    pub pages: usize,
    /// The number of rows on all pages.
    pub total: usize,
}

impl<T> Paged<T> {
    /// Takes one page of `size` rows from `all`. A page number that is out of range gives the nearest page.
    pub fn of(all: Vec<T>, page: usize, size: usize) -> Self {
        let total = all.len();
        let pages = total.div_ceil(size).max(1);
        let page = page.clamp(1, pages);
        Self { rows: all.into_iter().skip((page - 1) * size).take(size).collect(), page, pages, total }
    }

    /// The same page with its rows replaced.
    pub fn with_rows<U>(&self, rows: Vec<U>) -> Paged<U> {
        Paged { rows, page: self.page, pages: self.pages, total: self.total }
    }
}

/// The body of every error response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorResponse {
    pub error: String,
}
