"""What differs between two versions of an entity, or of an edge."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from eventstore import excerpts
from eventstore.events import INTERNAL
from projections import derived
from projections.entity import Entity
from projections.snapshot import Snapshot

_EXCERPT_CHARACTERS = 160


class FieldChange(NamedTuple):
    field: str
    before: Any
    after: Any


class EdgeState(NamedTuple):
    weight: float
    note: str


def same(one: Any, other: Any) -> bool:
    return bool(one == other) and type(one) is type(other)  # True == 1, but not in JSON.


def field_changes(before: Entity | None, after: Entity) -> Iterator[FieldChange]:
    old = before.fields if before else {}
    for name in old | after.fields:
        if not same(old.get(name), after.fields.get(name)):
            yield FieldChange(name, old.get(name), after.fields.get(name))


def visible_changes(before: Entity, after: Entity) -> list[FieldChange]:
    """Without bookkeeping."""
    return [c for c in field_changes(before, after) if not c.field.startswith(INTERNAL)]


def version_before(snapshot: Snapshot, version: Entity) -> Entity | None:
    previous = snapshot.catalog.versions["previous"].item(version.row)
    return snapshot.catalog.entity(previous) if previous >= 0 else None


def edge_state(snapshot: Snapshot, row: int) -> EdgeState | None:
    """None for an edge that is absent, or for row -1."""
    if row < 0 or not snapshot.catalog.edges["present"][row]:
        return None
    edge = snapshot.edge(row)
    return EdgeState(edge.weight, edge.note)


def is_link(snapshot: Snapshot, row: int) -> bool:
    """Whether a `Link` made the edge. The others follow from fields, and have no clock."""
    return bool(snapshot.catalog.edges["clock"][row])


def excerpt(entity: Entity) -> str:
    return excerpts.line(" · ".join(derived.main_texts(entity)), _EXCERPT_CHARACTERS)
