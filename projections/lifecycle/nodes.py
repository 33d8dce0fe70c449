"""Alaya's way of naming a memory: a kind and an integer."""

from typing import Final

import numpy as np

from eventstore.errors import HindlogError
from projections.columns import Array
from projections.entity import Entity
from projections.keys import NODE_ID_SHIFT
from projections.reader import Reader
from projections.snapshot import Snapshot

KNOWLEDGE_TYPES: Final = ("fact", "concept")
NODE_TYPE: Final = "$node_type"  # The field of a fact that says which sort it is.
FIRST_CONFIDENCE: Final = 0.8


def kind_of(entity: Entity) -> str:
    return "semantic" if entity.type in KNOWLEDGE_TYPES else entity.type


def node_type_of(entity: Entity) -> str:
    return str(entity.fields.get(NODE_TYPE, entity.type))


def node_types(snapshot: Snapshot, rows: Array) -> list[str]:
    """The `node_type_of` each of many rows."""
    described = zip(snapshot.fields(rows), snapshot.names("type", rows), strict=True)
    return [str(fields.get(NODE_TYPE, kind)) for fields, kind in described]


def number(entity: Entity, field: str, default: float) -> float:
    """Other tools can write any value to any field."""
    value = entity.fields.get(field)
    return float(value) if isinstance(value, int | float) else default


def numbers(snapshot: Snapshot, rows: Array, field: str, default: float | Array) -> Array:
    """The `number` of each of many rows."""
    values = (fields.get(field) for fields in snapshot.fields(rows))
    found = np.array([v if isinstance(v, (int, float)) else np.nan for v in values], float)
    return np.where(np.isnan(found), default, found)


def is_archived(entity: Entity) -> bool:
    return entity.fields.get("archived") is True


def find_node(reader: Reader, node_id: int | str) -> Entity | None:
    """By its `node_id`, or by its id."""
    text = str(node_id).strip()
    if not (text.isascii() and text.isdecimal() and len(text) < 17 and int(text) < 2**53):
        return reader.find(text)
    nodes = (int(text) << NODE_ID_SHIFT) + np.arange(1 << NODE_ID_SHIFT)
    rows = reader.snapshot.rows_of(nodes)
    if reader.project_id is not None:
        rows = rows[reader.snapshot.row_filter(reader.scope()).keep(rows)]
    return reader.snapshot.catalog.entity(rows.item(0)) if len(rows) else reader.find(text)


def require_node(reader: Reader, node_id: int | str) -> Entity:
    if found := find_node(reader, node_id):
        return found
    problem = f"There is no memory {node_id!r}. Search to find the right id."
    raise HindlogError("runtime", problem, {"entity-id": node_id})
