"""A memory as these tools show it."""

from typing import Any, Final, Literal

from msgspec import Struct

from eventstore import excerpts
from projections.context import tree
from projections.entity import Entity
from projections.marks import marks
from projections.reader import Reader
from server.tools.origins import Origin, origin_of

Kind = Literal[
    "architecture", "constraint", "module", "decision", "procedure", "debug", "incident", "dead-end"
]

_KIND_OF_TYPE: Final = {"incident": "debug"}


class Node(Struct, omit_defaults=True):
    id: str
    kind: str
    summary: str
    status: str
    title: str | None = None
    confidence: float | None = None
    importance: float | None = None
    depth: int | None = None
    parent_id: str | None = None
    module_path: str | None = None
    tags: list[Any] | None = None
    score: float | None = None
    marks: dict[str, Any] = {}
    origin: Origin | None = None


def type_of(kind: Kind) -> str:
    return "incident" if kind == "debug" else kind


def kind_of(entity: Entity) -> str:
    return _KIND_OF_TYPE.get(entity.type, entity.type)


def status_of(reader: Reader, entity: Entity, status: str | None = None) -> str:
    """An active one may say more of itself, as a decision that is only proposed does."""
    status = status or tree.status(reader.snapshot, entity)
    return str(entity.fields.get("status", status)) if status == "active" else status


def node(
    reader: Reader,
    entity: Entity,
    characters: int = 600,
    status: str | None = None,
    found: dict[str, Any] | None = None,
) -> Node:
    """`status` and `found`, its marks, are worked out unless they are given."""
    fields, above = entity.fields, list(tree.ancestors(reader, entity))
    tags = fields.get("tags")
    return Node(
        entity.id,
        kind_of(entity),
        excerpts.within(tree.summary(reader.snapshot, entity), characters),
        status_of(reader, entity, status),
        tree.title(entity),
        tree.confidence(entity) if "confidence" in fields else None,
        tree.importance(entity) if entity.type in tree.TYPES else None,
        len(above),
        above[0].id if above else None,
        fields.get("$path"),
        tags[:20] if isinstance(tags, list) else None,
        marks=marks(reader, entity) if found is None else found,
        origin=origin_of(reader, entity),
    )


def shown(reader: Reader, entities: list[Entity], characters: int = 600) -> list[Node]:
    reader.shown += entities
    return [node(reader, entity, characters) for entity in entities]
