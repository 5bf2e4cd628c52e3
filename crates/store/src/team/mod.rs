//! People and their credentials, and the reviews and comments that they write. Start at `people.rs`.

pub mod comments;
pub mod credentials;
mod meetings;
mod people;
mod reviews;
