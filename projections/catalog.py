"""The projected rows, laid out for look-ups that cost microseconds at any size.

A version or an edge holds from its `seq` up to its `until`, so the past is a filter. DuckDB and
the text index are both fed from here, and refer to these row numbers.
"""

from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec import Struct

from eventstore.log import START, Position
from projections.columns import Array, Blobs, Codes, Table
from projections.entity import Entity

FOREVER: Final = 2**31 - 1

_decode_entity = msgspec.json.Decoder(Entity).decode


class CatalogState(Struct):
    """All of a catalog that is not in its tables."""

    position: Position
    counts: dict[str, int]
    names: list[str]
    project_rows: list[int]
    unknown_kinds: dict[str, int]


class Catalog:
    def __init__(self) -> None:
        self.position = START
        self.codes = Codes()
        self.project_rows: list[int] = []
        self.unknown_kinds: dict[str, int] = {}
        # Row n is the record with seq n + 1.
        self.records = Table("records", {"at": "i8", "offset": "i8"})
        # `node` is 0 for an event that is erased, unknown or about no entity.
        self.events = Table(
            "events",
            {"id": "i8", "node": "i8", "seq": "i4", "index": "i4", "held": "?"},
            indexed=["id", "node"],
        )
        self.erasures = Table("erasures", {"id": "i8"}, indexed=["id"])
        self.versions = Table(
            "versions",
            {
                "node": "i8",
                "created": "i8",
                "updated": "i8",
                "series": "i8",
                "seq": "i4",
                "until": "i4",
                "previous": "i4",
                "event": "i4",
                "project": "i4",
                "type": "i4",
                "hidden": "?",
                "asserted": "?",  # Not captured or imported.
            },
            indexed=["node"],
            mutable=True,
        )
        self.states = Blobs("states")
        self.labels = Table("labels", {"label": "i8", "node": "i8"}, indexed=["label"])
        # A slot holds one edge at a time: a (source, relation, target), or an entity's field.
        self.edges = Table(
            "edges",
            {
                "slot": "i8",
                "source": "i8",
                "target": "i8",
                "clock": "i8",
                "seq": "i4",
                "until": "i4",
                "previous": "i4",
                "event": "i4",
                "relation": "i4",
                "weight": "f4",
                "present": "?",
                "internal": "?",  # Its relation starts with `$`: bookkeeping, which no walk follows.
            },
            indexed=["slot", "source", "target"],
            mutable=True,
        )
        self.notes = Blobs("notes")

    def entity(self, row: int) -> Entity:
        entity = _decode_entity(self.states[row])
        entity.row = row
        entity.node, entity.seq = self.versions["node"].item(row), self.versions["seq"].item(row)
        return entity

    def entities(self, rows: Array) -> list[Entity]:
        listed, versions = rows.tolist(), self.versions
        found = list(map(_decode_entity, self.states.take(rows)))
        nodes, seqs = versions["node"][rows].tolist(), versions["seq"][rows].tolist()
        for entity, row, node, seq in zip(found, listed, nodes, seqs, strict=True):
            entity.row, entity.node, entity.seq = row, node, seq
        return found

    def counts(self) -> dict[str, int]:
        return {table.name: len(table) for table in self._tables()}

    def spill(self, folder: Path) -> None:
        self.states.spill(folder)
        self.notes.spill(folder)

    def save(self, folder: Path) -> CatalogState:
        self.spill(folder)
        for table in self._tables():
            table.save(folder)
        return CatalogState(
            self.position, self.counts(), self.codes.names, self.project_rows, self.unknown_kinds
        )

    @classmethod
    def load(cls, folder: Path, state: CatalogState) -> "Catalog":
        catalog = cls()
        catalog.position, catalog.codes = state.position, Codes(state.names)
        catalog.project_rows = list(state.project_rows)
        catalog.unknown_kinds = dict(state.unknown_kinds)
        for table in catalog._tables():
            table.load(folder, state.counts[table.name])
        catalog.states.map(folder)
        catalog.notes.map(folder)
        return catalog

    def _tables(self) -> list[Table]:
        own = [self.records, self.events, self.erasures, self.versions, self.labels, self.edges]
        return [*own, self.states.ends, self.notes.ends]


def open_rows(table: Table, column: str, keys: list[int]) -> dict[int, int]:
    """For each key, its row that nothing has ended yet."""
    rows = table.find_all(column, keys)
    rows = rows[table["until"][rows] == FOREVER]
    return dict(zip(table[column][rows].tolist(), rows.tolist(), strict=True))


def append_rows(table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Add rows, and end the one that each follows."""
    first = len(table)
    table.extend(rows)
    previous = table["previous"][first:]
    following = previous >= 0
    table["until"][previous[following]] = table["seq"][first:][following]
