"""What has passed between this store and one remote. It holds ids, and never a memory's text."""

import sqlite3
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from eventstore.errors import HindlogError
from projections.keys import hashed

_SCHEMA = """
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS notes (scope TEXT, key TEXT, value TEXT, PRIMARY KEY (scope, key));
-- `key` is the id as the catalog has it. `present` is whether the remote is thought to have it still.
CREATE TABLE IF NOT EXISTS shared (key INTEGER PRIMARY KEY, channel TEXT, received INT, present INT);
CREATE TABLE IF NOT EXISTS erased (id TEXT PRIMARY KEY, origin TEXT, by BLOB, fate TEXT, present INT);
CREATE INDEX IF NOT EXISTS erased_by_fate ON erased (fate);
"""
_AMONG = "IN (SELECT value FROM json_each(?))"


class Fate(StrEnum):
    """What became, in this store, of an event that the remote has an erasure for."""

    ABSENT = "absent"  # It is not here, was purged here, or never passed through this remote.
    DESTROYED = "destroyed"
    WAITING = "waiting"
    KEPT = "kept"


class Tombstone(NamedTuple):
    id: str
    origin: str  # Of the erasure.
    by: bytes  # The erasure's provenance.


class Notes(MutableMapping[str, str]):
    """A small table of strings that is saved with the rest of the ledger."""

    def __init__(self, database: sqlite3.Connection, scope: str) -> None:
        self._run, self._scope = database.execute, scope

    def __iter__(self) -> Iterator[str]:
        found = self._run("SELECT key FROM notes WHERE scope = ?", [self._scope])
        return iter([key for (key,) in found])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, key: str) -> str:
        found = self._run("SELECT value FROM notes WHERE scope = ? AND key = ?", [self._scope, key])
        if (row := found.fetchone()) is None:
            raise KeyError(key)
        return str(row[0])

    def __setitem__(self, key: str, value: str) -> None:
        self._run("REPLACE INTO notes VALUES (?, ?, ?)", [self._scope, key, value])

    def __delitem__(self, key: str) -> None:
        self._run("DELETE FROM notes WHERE scope = ? AND key = ?", [self._scope, key])

    def become(self, values: Mapping[str, str]) -> None:
        self._run("DELETE FROM notes WHERE scope = ?", [self._scope])
        self.update(values)


class Ledger:
    """Changes last only once committed."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._moves = defaultdict[str, dict[str, str]](dict)  # Of each channel's cursor.
        self.progress = Notes(database, "progress")  # Through the local log.
        self.outcome = Notes(database, "outcome")  # Of the last sync.

    def commit(self) -> None:
        for channel, moves in self._moves.items():
            Notes(self._database, f"cursor {channel}").update(moves)
        self._moves.clear()
        self._database.commit()

    def commit_all_but_cursors(self) -> None:
        """While what they have passed is yet to be logged, and must come again after a crash."""
        self._database.commit()

    def rollback(self) -> None:
        self._moves.clear()
        self._database.rollback()

    def cursor(self, channel: str) -> MutableMapping[str, str]:
        return ChainMap(self._moves[channel], Notes(self._database, f"cursor {channel}"))

    def refused(self, channel: str) -> Notes:
        return Notes(self._database, f"refused {channel}")

    def expect(self, channel: str, event_id: str) -> None:
        """Note an event just sent. No cursor has passed it, so none would notice its loss."""
        Notes(self._database, f"expected {channel}")[event_id] = ""

    def take_expected(self, channel: str) -> list[str]:
        event_ids = list(notes := Notes(self._database, f"expected {channel}"))
        notes.become({})
        return event_ids

    def start_over(self) -> None:
        """Assume nothing about what either side has. What was once shared is still known."""
        self._moves.clear()
        self._database.execute(
            "DELETE FROM notes WHERE scope = 'progress' OR scope LIKE 'cursor %'"
        )
        self._database.execute("UPDATE shared SET present = 0")
        self._database.execute("UPDATE erased SET present = 0")

    # Events

    def share(self, channel: str, event_ids: Iterable[str], received: bool = False) -> None:
        self._database.executemany(
            "INSERT INTO shared VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET present = 1",
            [(hashed(event_id), channel, received) for event_id in event_ids],
        )

    def present(self, keys: Collection[int]) -> set[int]:
        rows = self._among(f"SELECT key FROM shared WHERE present AND key {_AMONG}", keys)
        return {key for (key,) in rows}

    def shared(self, event_ids: Iterable[str]) -> dict[str, tuple[str, bool]]:
        """Of those that came or went through this remote: the channel, and whether it came."""
        ids = {hashed(event_id): event_id for event_id in event_ids}
        rows = self._among(f"SELECT key, channel, received FROM shared WHERE key {_AMONG}", ids)
        return {ids[key]: (channel, bool(received)) for key, channel, received in rows}

    # Erasures

    def bury(self, tombstones: Iterable[Tombstone]) -> None:
        self._database.executemany(
            f"INSERT INTO erased VALUES (?, ?, ?, '{Fate.ABSENT}', 1) "
            "ON CONFLICT DO UPDATE SET present = 1",
            tombstones,
        )

    def buried(self, event_ids: Collection[str]) -> dict[str, Fate]:
        rows = self._among(f"SELECT id, fate FROM erased WHERE id {_AMONG}", event_ids)
        return {event_id: Fate(fate) for event_id, fate in rows}

    def announced(self, event_ids: Collection[str]) -> set[str]:
        """Those whose erasure the remote is thought to have still."""
        rows = self._among(f"SELECT id FROM erased WHERE present AND id {_AMONG}", event_ids)
        return {event_id for (event_id,) in rows}

    def waiting(self) -> list[Tombstone]:
        query = "SELECT id, origin, by FROM erased WHERE fate = ?"
        return list(map(Tombstone._make, self._database.execute(query, [Fate.WAITING])))

    def decide(self, event_ids: Collection[str], fate: Fate) -> None:
        self._among(f"UPDATE erased SET fate = '{fate}' WHERE id {_AMONG}", event_ids)

    def _among(self, query: str, values: Collection[Any]) -> list[tuple[Any, ...]]:
        if not values:
            return []
        listed = msgspec.json.encode(list(values)).decode()
        return self._database.execute(query, [listed]).fetchall()


@contextmanager
def open_ledger(home: Path | None, scratch: bool = False) -> Iterator[Ledger]:
    """With `scratch`, a copy in memory. With no home, an empty one."""
    path = home / "ledger.sqlite" if home else ":memory:"
    try:
        with closing(sqlite3.connect(":memory:" if scratch else path, timeout=60)) as database:
            if scratch:
                with closing(sqlite3.connect(path, timeout=60)) as saved:
                    saved.backup(database)
            database.executescript(_SCHEMA)
            yield Ledger(database)
    except sqlite3.Error as error:
        problem = f"Could not use {path}: {error}. If it is damaged, delete it and sync again."
        raise HindlogError("storage", problem) from error
