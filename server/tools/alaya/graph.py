"""The links between memories: followed from one of them, or drawn."""

import re
from typing import Annotated, Any

import numpy as np
from msgspec import Struct

from eventstore import excerpts
from eventstore.errors import invalid
from projections import derived
from projections.columns import Array, among
from projections.entity import Entity
from projections.lifecycle import activation
from projections.lifecycle.contradictions import current
from projections.lifecycle.nodes import KNOWLEDGE_TYPES, kind_of, require_node
from projections.lifecycle.relations import faded_weights, present_moment
from projections.marks import marks
from projections.reader import Reader
from projections.snapshot import Scope, Snapshot
from server import replies
from server.registry import Id, Read, doc, reads
from server.tools.alaya.consolidation import excerpt

# Each kind, the types that it covers, and the brackets that give it its shape in Mermaid.
_KINDS = {
    "episode": (("episode",), "[", "]"),
    "semantic": (KNOWLEDGE_TYPES, "(", ")"),
    "preference": (("preference",), "{{", "}}"),
    "category": (("category",), "[[", "]]"),
}
_EDGES_DRAWN = 200
_LABEL_CHARACTERS = 30


class Neighbors(Read, kw_only=True):
    node_id: Annotated[Id | int, doc("A memory's node_id or id.")]
    node_type: Annotated[Id | None, doc(f"Checked if given: {', '.join(_KINDS)}.")] = None
    depth: Annotated[int, doc("", clamp=(1, 5))] = 1
    limit: Annotated[int, doc("", clamp=(1, 100))] = 50


class Neighbor(Struct, omit_defaults=True):
    id: str
    node_id: int
    node_type: str
    weight: float
    content: str
    marks: dict[str, Any] = {}


class NeighborsFound(Struct):
    id: str
    neighbors: list[Neighbor]


@reads("alaya")
def neighbors(args: Neighbors, reader: Reader) -> NeighborsFound:
    """What one memory brings to mind, by spreading activation. The weight is the activation."""
    seed, snapshot = require_node(reader, args.node_id), reader.snapshot
    if args.node_type and args.node_type.strip().lower() not in (kind_of(seed), seed.type):
        raise invalid(
            f"node_type cannot be {args.node_type[:40]!r}: {seed.id} is {kind_of(seed)}. "
            f"The choices are {', '.join(_KINDS)}, or the memory's own type."
        )
    scope = reader.scope(projects=[reader.project, reader.project_of(seed)])
    lit = activation.spread(snapshot, seed, args.depth, scope, present_moment(snapshot))
    reader.truncated = len(lit) > args.limit
    found = []
    for row, weight in lit[: args.limit]:
        reader.shown.append(entity := snapshot.catalog.entity(row))
        content, marked = excerpt(derived.content(entity)), marks(reader, entity)
        found.append(Neighbor(entity.id, entity.node_id, kind_of(entity), weight, content, marked))
    return NeighborsFound(seed.id, found)


class Visualize(Read, kw_only=True):
    max_nodes: Annotated[int, doc("The newest so many of each kind.", clamp=(1, 200))] = 50
    min_weight: Annotated[float, doc("", clamp=(0, 1))] = 0.1


class Diagram(Struct):
    nodes: int
    edges: int
    mermaid: str


@reads("alaya")
def visualize(args: Visualize, reader: Reader) -> Diagram:
    """Episodes, facts, preferences and categories with their links, as a Mermaid graph."""
    snapshot = reader.snapshot
    kinds = [
        current(snapshot, snapshot.rows_in(Scope(reader.scope().projects, types)))
        for types, _, _ in _KINDS.values()
    ]
    most = args.max_nodes
    while True:  # A diagram that was cut to fit the reply would not parse, so draw less instead.
        entities = snapshot.entities(np.concatenate([rows[-most:] for rows in kinds]))
        links = _links(snapshot, entities, args.min_weight)
        diagram = _drawn(entities, links[:_EDGES_DRAWN])
        if most == 1 or replies.size(diagram) < replies.REPLY_BYTES - 500:
            break
        most = most * 3 // 4
    reader.shown += entities
    reader.truncated = len(links) > _EDGES_DRAWN or any(len(rows) > most for rows in kinds)
    return diagram


def _links(
    snapshot: Snapshot, entities: list[Entity], min_weight: float
) -> list[tuple[float, int, str, int]]:
    """Weight, source, relation and target, strongest first; the ends are places in `entities`."""
    places = {entity.node: at for at, entity in enumerate(entities)}
    edges, nodes = snapshot.catalog.edges, np.array(list(places), np.int64)
    rows: Array = snapshot.edge_rows("source", nodes)
    rows = rows[among(edges["target"][rows], nodes)]
    weights = faded_weights(snapshot, rows, present_moment(snapshot)).round(2).tolist()
    links = [
        (weight, edge.source, edge.relation, edge.target)
        for weight, edge in zip(weights, map(snapshot.edge, rows.tolist()), strict=True)
    ]
    earlier, later = activation.temporal_links(snapshot, nodes)
    links += [
        (activation.TEMPORAL_WEIGHT, one, "temporal", other)
        for one, other in zip(earlier.tolist(), later.tolist(), strict=True)
        if one in places and other in places
    ]
    kept = [(w, places[a], relation, places[b]) for w, a, relation, b in links if w >= min_weight]
    return sorted(kept, key=lambda link: (-link[0], *link[1:]))


def _drawn(entities: list[Entity], links: list[tuple[float, int, str, int]]) -> Diagram:
    lines = ["graph TD"]
    for at, entity in enumerate(entities):
        _, opening, closing = _KINDS[kind_of(entity)]
        lines.append(f'  n{at}{opening}"{_label(derived.content(entity))}"{closing}')
    lines += [
        f'  n{source} -->|"{_label(relation)} {weight:.2f}"| n{target}'
        for weight, source, relation, target in links
    ]
    return Diagram(len(entities), len(links), "\n".join(lines))


def _label(text: str) -> str:
    """Whatever Mermaid or HTML could read as syntax becomes a character code."""
    cut = excerpts.line(text, _LABEL_CHARACTERS)
    return re.sub(r"[^\w ,.…]", lambda match: f"#{ord(match[0])};", cut) or "…"
