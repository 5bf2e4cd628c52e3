//! Low-level readers that datasets and importers share: text in any encoding (`text`, `lines`), delimited tables
//! (`table`), and JSON as Python writes it (`python_json`).

pub mod lines;
pub mod python_json;
pub mod table;
pub mod text;
