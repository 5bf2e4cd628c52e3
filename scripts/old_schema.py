"""Copies a SQLite store into an earlier schema, to test the migrations from that schema.

    python scripts/old_schema.py VERSION SOURCE.db TARGET.db

The copy is built by the first VERSION migrations, and gets the source's rows for every table and column that it has.
"""

import hashlib
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

MIGRATIONS = Path(__file__).resolve().parent.parent / "migrations"
HISTORY = "_sqlx_migrations"


def copy_to_version(version: int, source: Path, target: Path) -> None:
    with closing(sqlite3.connect(target)) as store, store:
        store.execute("ATTACH DATABASE ? AS source", [str(source)])
        store.execute(store.execute("SELECT sql FROM source.sqlite_master WHERE name = ?", [HISTORY]).fetchone()[0])
        for number, path in enumerate(sorted(MIGRATIONS.glob("*.sql"))[:version], start=1):
            store.executescript(path.read_text())
            store.execute(
                f"INSERT INTO main.{HISTORY} (version, description, success, checksum, execution_time) "
                "VALUES (?, ?, 1, ?, 0)",
                [number, path.stem, hashlib.sha384(path.read_bytes()).digest()],
            )

        def columns(database: str, table: str) -> set[str]:
            return {row[1] for row in store.execute(f"PRAGMA {database}.table_info({table})")}

        tables = store.execute("SELECT name FROM main.sqlite_master WHERE type = 'table' AND name != ?", [HISTORY])
        for (table,) in tables.fetchall():
            shared = ", ".join(columns("main", table) & columns("source", table))
            store.execute(f"INSERT INTO main.{table} ({shared}) SELECT {shared} FROM source.{table} ORDER BY rowid")


if __name__ == "__main__":
    copy_to_version(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
