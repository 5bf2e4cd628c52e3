//! Describes the dialogs that a page can open. `crate::dialogs` renders them.

use domain::api::{
    people::ShareTarget,
    review::{PinRequest, TextEdit},
};

/// Which dialog is open, with the data that it needs.
#[derive(Clone)]
pub enum Dialog {
    Pin(PinRequest),
    Share(ShareTarget),
    /// Lists the export formats for the run with this id.
    Export(String),
    Edit(EditRequest),
    Confirm(Deletion),
    /// Shows a new token or link. The fields are the title, a sentence on how to use the secret, and the secret.
    Secret(String, &'static str, String),
}

/// A deletion that the user must confirm.
#[derive(Clone)]
pub struct Deletion {
    pub verb: &'static str,
    pub name: String,
    pub consequence: &'static str,
    /// The API path that gets the DELETE request.
    pub path: String,
    pub can_be_undone: bool,
}

/// What the edit dialog changes.
#[derive(Clone)]
pub struct EditRequest {
    /// The run or review that the text belongs to.
    pub parent: ShareTarget,
    pub target: EditTarget,
    /// The text and its version when the dialog opened.
    pub original: TextEdit,
}

#[derive(Clone)]
pub enum EditTarget {
    Title,
    Note(String),
    Comment(String),
}
