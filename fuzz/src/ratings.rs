//! Fuzzes the reader of CSV sheets of ratings.

use crate::{Target, assert_input_error};
use datasets::table;
use domain::api::rating::Plausibility;

pub const SHEETS: Target = Target {
    name: "ratings",
    check,
    shared_seeds: Vec::new,
    words: ";¦|¦\"\"¦rating¦Rating¦rater¦ff_soft¦dp¦item¦step¦question¦dataset¦3¦5¦6¦0,5¦−0.25¦mostly¦\
        Fully supportive¦'=Ann",
};

fn check(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let raters = match runner::plausibility_of_sheet(&text, "sheet.csv") {
        Ok(raters) => raters,
        Err(error) => {
            assert_input_error(&error, "sheet.csv");
            return false;
        }
    };
    let rows = table::rows(&text, "sheet.csv", "rating").unwrap();
    assert!(rows.is_sorted_by(|earlier, later| earlier.number < later.number));
    assert!(rows.iter().all(|row| (2..=text.split(['\n', '\r']).count()).contains(&row.number)));
    let rated = rows.iter().filter(|row| row.text("rating").is_some()).count();
    for Plausibility { r, .. } in &raters {
        assert!(r.n <= rated && (r.value.is_some() || r.reason.is_some()), "{r:?}");
        assert!([r.value, r.low, r.high].into_iter().flatten().all(|value| value.abs() <= 1.0 + 1e-9), "{r:?}");
    }
    true
}
