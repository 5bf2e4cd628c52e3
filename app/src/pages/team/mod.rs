//! Pages for working together: [`reviews`] of pinned charts and traces, and [`people`] with their credentials.

pub mod meeting;
pub mod people;
pub mod pin_content;
pub mod review;
pub mod reviews;
pub mod sign_in;
