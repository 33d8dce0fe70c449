"""Reading another program's SQLite file, whose columns depend on its version."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from eventstore import times
from eventstore.checkout import Checkout
from eventstore.errors import HindlogError, invalid
from eventstore.loose import strings
from replay.importers.job import Job
from replay.importers.mirror import home_of

_MAGIC = b"SQLite format 3\0"
_SCHEMA_BYTES = 1 << 16
_WAL_FLAG = slice(18, 20)


class Row(dict[str, Any]):
    """SQLite lets any column hold any type. A column that this version lacks is empty."""

    def __missing__(self, _: str) -> Any:
        return None

    def text(self, *columns: str) -> str:
        """The first that is not blank."""
        for value in map(self.get, columns):
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            if value is not None and text.strip():
                return text.strip()
        return ""

    def json(self, column: str) -> Any:
        with suppress(ValueError, RecursionError):
            return json.loads(self.text(column))
        return self.text(column)

    def texts(self, column: str) -> list[str]:
        return strings(self.json(column))

    def number(self, column: str) -> float:
        value = self.get(column)
        return value if isinstance(value, int | float) else 0

    def share(self, column: str, default: float, least: float = 0) -> float:
        value = self.get(column)
        is_number = isinstance(value, int | float)
        return round(float(min(max(value or 0, least), 1)), 4) if is_number else default

    def time(self, *columns: str, unit: int = times.SECOND) -> int | None:
        """The first that holds one. `unit` is that of a number; text with no zone is UTC."""
        for value in map(self.get, columns):
            with suppress(ValueError, OverflowError):
                if isinstance(value, str):
                    return times.from_datetime(datetime.fromisoformat(value))
                if isinstance(value, int | float) and value > 0:
                    return times.from_datetime(times.to_datetime(int(value * unit)))
        return None


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("BEGIN")  # Every table is read as of one moment.
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._tables = {name for (name,) in names}
        self.read: Callable[[], object] = lambda: None  # Called for each row of a whole table.

    def has(self, table: str, *columns: str) -> bool:
        if table not in self._tables:
            return False
        known = self._connection.execute("SELECT name FROM pragma_table_info(?)", [table])
        return {name for (name,) in known}.issuperset(columns)

    def count(self, table: str) -> int:
        query = f"SELECT count(*) FROM {table}"
        return int(self._connection.execute(query).fetchone()[0]) if self.has(table) else 0

    def rows(self, table: str) -> Iterator[Row]:
        for row in self._select(table, "ORDER BY rowid"):
            self.read()
            yield row

    def where(self, table: str, column: str, value: object) -> Iterator[Row]:
        if self.has(table, column):
            yield from self._select(table, f"WHERE {column} = ? ORDER BY rowid", value)

    def having(self, table: str, column: str) -> Iterator[Row]:
        if self.has(table, column):
            yield from self._select(table, f"WHERE {column} IS NOT NULL ORDER BY rowid")

    def row(self, table: str, row_id: object) -> Row | None:
        return next(self._select(table, "WHERE id = ?", row_id), None)

    def grouped(self, table: str, column: str) -> dict[Any, list[Row]]:
        """All in memory, so for rows that are small."""
        groups: dict[Any, list[Row]] = {}
        for row in self._select(table, "ORDER BY rowid"):
            groups.setdefault(row.get(column), []).append(row)
        return groups

    def _select(self, table: str, clause: str, *values: object) -> Iterator[Row]:
        if table in self._tables:
            cursor = self._connection.execute(f"SELECT * FROM {table} {clause}", values)
            columns = [column[0] for column in cursor.description]
            yield from (Row(zip(columns, row, strict=True)) for row in cursor)


def has_tables(path: Path, *choices: tuple[str, ...]) -> bool:
    """Whether it is a database with any of these, each a table and some of its columns."""
    if not path.is_file() or not _header(path).startswith(_MAGIC):
        return False
    try:
        with _opened(path) as database:
            return any(database.has(*choice) for choice in choices)
    except HindlogError:
        # The schema is stored as text. If it looks right, importing it will name the damage.
        opening = _header(path, _SCHEMA_BYTES)
        return any(all(word.encode() in opening for word in choice) for choice in choices)


def owner(path: Path, folder: str, job: Job) -> Checkout:
    """One that lies in its program's own folder belongs to the project around that."""
    parent = path.resolve().parent
    return home_of(job, Checkout.at(parent.parent) if parent.name == folder else None)


@contextmanager
def reading(path: Path, job: Job, *tables: str) -> Iterator[Database]:
    """Progress is told by the rows of these tables."""
    with _opened(path) as database:
        step = path.stat().st_size // max(sum(map(database.count, tables)), 1)
        database.read = lambda: job.advance(step)
        yield database


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    path = path.resolve()
    # Even a reader would leave -wal and -shm files beside a database that nobody has open.
    is_at_rest = _header(path)[_WAL_FLAG] == b"\2\2" and not Path(f"{path}-wal").exists()
    uri = f"{path.as_uri()}?mode=ro&immutable={is_at_rest:d}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            yield Database(connection)
    except sqlite3.Error as error:
        raise invalid(f"{path} cannot be read as a SQLite database: {error}.") from None


def _header(path: Path, size: int = _WAL_FLAG.stop) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
