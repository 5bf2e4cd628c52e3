//! Describes the dialogs that a page can open. `crate::dialogs` renders them.

use crate::client::ApiRequest;
use domain::{
    api::{
        people::{Person, ShareTarget},
        review::{PinRequest, TextEdit},
    },
    results::run::Labels,
};

/// Which dialog is open, with the data that it needs.
#[derive(Clone)]
pub enum Dialog {
    Pin(PinRequest),
    Share(ShareTarget),
    /// Lists the export formats for the run with this id.
    Export(String),
    Edit(EditRequest),
    /// Renames, tags, archives or deletes the run with this id.
    Relabel(String, Labels),
    /// Changes this person's role.
    Role(Person),
    Confirm(Confirmation),
    /// Shows a new token or link. The fields are the title, a sentence on how to use the secret, and the secret.
    Secret(String, &'static str, String),
}

/// An action that the user must confirm.
#[derive(Clone)]
pub struct Confirmation {
    pub verb: &'static str,
    pub name: String,
    pub consequence: &'static str,
    pub call: ApiRequest,
    pub afterwards: Afterwards,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Afterwards {
    Nothing,
    /// Offer to restore what was deleted.
    OfferUndo,
    /// The action ended this browser's sign-in.
    SignedOut,
}

impl Confirmation {
    /// Confirms a DELETE request to `path`.
    pub fn deletion(verb: &'static str, name: String, consequence: &'static str, path: String) -> Self {
        Self { verb, name, consequence, call: ApiRequest::with("DELETE", path, &()), afterwards: Afterwards::Nothing }
    }

    pub fn with_undo(self) -> Self {
        Self { afterwards: Afterwards::OfferUndo, ..self }
    }

    pub fn signing_out(self) -> Self {
        Self { afterwards: Afterwards::SignedOut, ..self }
    }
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
