//! Wrappers around the browser's APIs: the address, the keyboard, downloads, and reading the DOM.
//!
//! They work only in a browser, so call them from event handlers and effects, and not while rendering.

pub mod download;
pub mod elements;
pub mod keyboard;
pub mod location;
