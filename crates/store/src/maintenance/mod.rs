//! Operations that span many tables: backups, imports, and freeing disk space.

mod backup;
pub mod disk_space;
pub mod import;
