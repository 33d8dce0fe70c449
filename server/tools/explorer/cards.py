"""An entity in as few words as a drawing or a list has room for."""

import re
from typing import Any

from msgspec import Struct

from eventstore import excerpts
from projections.audit.changes import excerpt
from projections.entity import Entity
from projections.reader import Reader
from projections.vocabularies.concepts import CONCEPT

_LABEL_CHARACTERS = 120
# A session with such an id and no name goes by the first thing said in it.
_OPAQUE_ID = re.compile("[0-9a-f]{8}")
_OPENING_ENTRIES = 5


class Card(Struct, kw_only=True, omit_defaults=True):
    id: str
    node_id: int
    project_id: str
    type: str
    label: str
    status: str | None = None
    kind: str | None = None  # Of a concept.


def card(reader: Reader, entity: Entity) -> dict[str, Any]:
    """The fields of a `Card`."""
    reader.shown.append(entity)
    fields = entity.fields
    return {
        "id": entity.id,
        "node_id": entity.node_id,
        "project_id": reader.project_of(entity).id,
        "type": entity.type,
        "label": excerpts.line(_title(reader, entity), _LABEL_CHARACTERS),
        "status": status if isinstance(status := fields.get("status"), str) else None,
        "kind": kind_of(entity),
    }


def _title(reader: Reader, entity: Entity) -> str:
    for name in ("command", "name", "summary"):
        if isinstance(title := entity.fields.get(name), str) and title.strip():
            return title
    if entity.type == "session" and _OPAQUE_ID.search(entity.id):
        snapshot = reader.snapshot
        edges = snapshot.edge_rows("target", [entity.node])[:_OPENING_ENTRIES]
        for node in snapshot.catalog.edges["source"][edges].tolist():
            if (opening := snapshot.at_node(node)) and opening.type == "episode":
                reader.shown.append(opening)
                return excerpt(opening)
    return excerpt(entity)


def kind_of(entity: Entity) -> str | None:
    kind = entity.fields.get("kind")
    return kind if entity.type == CONCEPT and isinstance(kind, str) else None
