"""Catalog rows as Arrow tables, the form in which DuckDB takes them in.

Arrays are made from buffers: `pa.array` would import pandas wherever that is installed, which
takes half a second.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from eventstore.events import Event
from projections.catalog import Catalog
from projections.columns import Array, Table, packed, packed_json
from projections.entity import Entity

NewRows = dict[str, pa.Table]


def last_rows(
    catalog: Catalog, events: Sequence[Event], entities: Sequence[Entity], edge_count: int
) -> NewRows:
    """A copy of the catalog's last rows: those of these events and versions, and so many edges."""
    names = _strings(*packed([name.encode() for name in catalog.codes.names]))

    def columns(table: Table, count: int, plain: str, coded: str = "") -> dict[str, Any]:
        first = len(table) - count
        return (
            {"row": _numbers(np.arange(first, len(table)))}
            | {name: _numbers(table[name][first:]) for name in plain.split()}
            | {name: names.take(_numbers(table[name][first:])) for name in coded.split()}
        )

    seqs = catalog.events["seq"][len(catalog.events) - len(events) :]
    new_events = columns(catalog.events, len(events), "seq node") | {
        "at": _numbers(catalog.records["at"][seqs - 1]),
        "clock": _numbers(np.array([event.clock for event in events], np.int64)),
        "texts": _json(*packed_json([(e.id, e.kind, e.origin, *e.replaces) for e in events])),
        "body": _json(*packed([event.body for event in events])),
    }
    plain = "previous seq event node hidden created updated series"
    new_versions = columns(catalog.versions, len(entities), plain, "project type") | {
        "texts": _json(*packed_json(list(map(_texts, entities)))),
        "fields": _json(*packed_json([entity.fields for entity in entities])),
    }
    plain = "previous seq event source target weight present"
    new_edges = columns(catalog.edges, edge_count, plain, "relation") | {
        "note": _strings(*catalog.notes.last(edge_count))
    }
    tables = {"new_events": new_events, "new_versions": new_versions, "new_edges": new_edges}
    return {name: pa.table(table) for name, table in tables.items()}


def _texts(entity: Entity) -> tuple[Any, ...]:
    fields, by = entity.fields, entity.by
    return entity.key, fields.get("id"), fields.get("status"), by.source, by.tool, by.source_ref


def _strings(ends: Array, data: bytes) -> pa.Array:
    offsets = np.concatenate(([0], ends))
    return pa.LargeStringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(data))


def _json(ends: Array, data: bytes) -> pa.Array:
    """So marked, DuckDB does not parse it to check it."""
    return pa.ExtensionArray.from_storage(pa.json_(pa.large_string()), _strings(ends, data))


def _numbers(column: Array) -> pa.Array:
    copy = column.astype(np.int8) if column.dtype == bool else column.copy()
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(copy.dtype), len(copy), [None, pa.py_buffer(copy)]
    )
