//! The schema migrations in `migrations/`, embedded in the binary.
//!
//! They are listed by hand because sqlx's `migrate!` is a procedural macro, for which cargo would build TLS and tokio a
//! second time.

use sqlx::{
    SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

macro_rules! embed {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../../../migrations/", $name, ".sql"))),)*] };
}

/// Each file's name and SQL, in order. The first is version 1.
const FILES: &[(&str, &str)] = embed![
    "0001_runs",
    "0002_labels",
    "0003_preparations",
    "0004_ratings",
    "0005_own_tests_and_usage",
    "0006_workers",
    "0007_people_and_reviews",
    "0008_kept_scores",
    "0009_rescoring",
    "0010_kept_views",
    "0011_meetings",
];

pub const LATEST_VERSION: i64 = FILES.len() as i64;

pub fn migrator() -> Migrator {
    let migration = |(version, &(name, sql)): (i64, &(&str, &'static str))| {
        let description = name["0000_".len()..].replace('_', " ");
        Migration::new(version, description.into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations((1..).zip(FILES).map(migration).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A database records each migration's checksum, and is refused if one differs.
    #[tokio::test]
    async fn the_list_matches_what_sqlx_reads_from_the_folder() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../migrations");
        let summary = |migrator: Migrator| {
            Vec::from_iter(
                migrator
                    .iter()
                    .map(|migration| (migration.version, migration.description.clone(), migration.checksum.clone())),
            )
        };
        assert_eq!(summary(migrator()), summary(Migrator::new(folder).await.unwrap()));
    }
}
