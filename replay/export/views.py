"""The documented views as the tables of a DuckDB file, or as partitioned Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from eventstore.errors import HindlogError
from projections.snapshot import Snapshot
from projections.sql_text import quoted
from projections.tables import VIEWS

# Row numbers of the cache, which mean nothing outside it.
_PUBLIC = "COLUMNS(lambda name: name NOT IN ('row', 'ordinal', 'series'))"
_TIME_OF = {
    "events": "coalesce(happened_at, received_at)",
    "links": "(SELECT min(created_at) FROM current_versions WHERE node = from_node)",
}


@contextmanager
def _views(snapshot: Snapshot, projects: list[str] | None) -> Iterator[duckdb.DuckDBPyConnection]:
    relations = snapshot.relations(projects)
    try:
        with relations.connection.cursor() as connection:
            yield connection
    except duckdb.Error as error:
        raise HindlogError("storage", f"Could not write the export: {error}") from error


def write_database(snapshot: Snapshot, path: Path, projects: list[str] | None) -> dict[str, int]:
    with _views(snapshot, projects) as connection:
        # The oldest storage version, so that any DuckDB since 1.0 opens it.
        connection.execute(f"ATTACH {quoted(str(path))} AS export (STORAGE_VERSION 'v1.0.0')")
        try:
            return {
                view: _count(
                    connection, f"CREATE TABLE export.{view} AS SELECT {_PUBLIC} FROM {view}"
                )
                for view in VIEWS
            }
        finally:
            connection.execute("DETACH export")


def write_parquet(snapshot: Snapshot, path: Path, projects: list[str] | None) -> dict[str, int]:
    path.mkdir()
    with _views(snapshot, projects) as connection:
        return {view: _write_view(connection, view, path / view) for view in VIEWS}


def _write_view(connection: duckdb.DuckDBPyConnection, view: str, folder: Path) -> int:
    # JSON goes as plain text, which every reader of Parquet takes.
    described = connection.execute(f"DESCRIBE SELECT {_PUBLIC} FROM {view}").fetchall()
    columns = [
        f'"{n}"::VARCHAR AS "{n}"' if kind == "JSON" else f'"{n}"' for n, kind, *_ in described
    ]
    month = f"strftime({_TIME_OF.get(view, 'created_at')}, '%Y-%m') AS month"
    rows = f"(SELECT {', '.join(columns)}, {month} FROM {view})"
    options = "FORMAT parquet, COMPRESSION zstd"
    partitioned = f"{options}, PARTITION_BY (project_id, month)"
    if count := _count(connection, f"COPY {rows} TO {quoted(str(folder))} ({partitioned})"):
        return count
    folder.mkdir(exist_ok=True)  # A reader still finds a file, and the columns.
    return _count(connection, f"COPY {rows} TO {quoted(str(folder / 'empty.parquet'))} ({options})")


def _count(connection: duckdb.DuckDBPyConnection, statement: str) -> int:
    [(count,)] = connection.execute(statement).fetchall()
    return int(count)
