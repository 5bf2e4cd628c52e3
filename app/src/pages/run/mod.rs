//! What all of a run's tabs share, and the tabs that are not about one test or intervention. Start at [`layout`].

pub mod cell_charts;
pub mod comments_tab;
pub mod faithfulness;
pub mod groups;
mod item_table;
pub mod items;
pub mod layout;
pub mod scan;
pub mod tabs;
