//! Wrappers around the browser's APIs, such as the address, the keyboard, scrolling and downloads.
//!
//! They work only in a browser, so call them from event handlers and effects, and not while rendering.

pub mod busy;
pub mod download;
pub mod elements;
pub mod keyboard;
pub mod location;
pub mod scroll;
pub mod timer;
