"""A part of the graph that is small enough to draw."""

from typing import Annotated

from msgspec import Meta, Struct

from projections.columns import among, integers
from projections.entity import Entity
from projections.explorer import overview, shelves
from projections.keys import NODE_ID_SHIFT
from projections.reader import Reader
from server.registry import Id, Read, doc, reads
from server.tools.explorer.cards import Card, card, kind_of

_EDGES_SHOWN = 1_000


class Place(Struct, forbid_unknown_fields=True):
    id: Id
    project_id: Id | None = None
    neighbours: Annotated[int, Meta(ge=0, le=300)] = 20


class AskOverview(Read, kw_only=True):
    limit: Annotated[int, doc("How many entities to choose.", clamp=(0, 300))] = 60
    without_types: Annotated[list[Id], doc("Types, or kinds of concept, to leave out.")] = []
    around: Annotated[
        list[Place], Meta(max_length=50), doc("Entities to add: {id, project_id?, neighbours?}.")
    ] = []


class Node(Card, kw_only=True):
    links: int


class Line(Struct, omit_defaults=True):
    source: int
    target: int
    relation: str
    note: str = ""


class Overview(Struct):
    counts: dict[str, int]
    nodes: list[Node]
    edges: list[Line]


@reads("audit", whole_store=True)
def graph_overview(args: AskOverview, reader: Reader) -> Overview:
    """A part of the graph that is small enough to draw: the best linked recent knowledge and the
    latest work, the edges among them by node_id, and how many there are of each type in all."""
    snapshot, scope = reader.snapshot, reader.scope()
    counts = {
        t: n for t, n in shelves.counts(snapshot, scope).items() if t not in overview.NOT_DRAWN
    }
    types = [kind for kind in counts if kind not in args.without_types]
    without, rows = {*args.without_types, *overview.NOT_DRAWN}, []
    for place in args.around:
        if entity := _located(reader, place):
            rows.append(entity.row)
            rows += overview.neighbours(snapshot, entity.node, without, place.neighbours)
    if args.limit:
        rows += overview.representatives(snapshot, scope.projects, types, args.limit)
    entities = [e for e in snapshot.entities(dict.fromkeys(rows)) if kind_of(e) not in without]
    chosen = integers([entity.row for entity in entities])
    degrees, nodes = overview.degrees(snapshot, chosen), snapshot.catalog.versions["node"][chosen]
    edges = snapshot.edge_rows("source", nodes)
    edges = edges[among(snapshot.catalog.edges["target"][edges], nodes)]
    reader.truncated = len(edges) > _EDGES_SHOWN
    return Overview(
        counts,
        [Node(**card(reader, e), links=degrees[e.row]) for e in entities],
        [
            Line(e.source >> NODE_ID_SHIFT, e.target >> NODE_ID_SHIFT, e.relation, e.note)
            for e in map(snapshot.edge, edges[-_EDGES_SHOWN:].tolist())
        ],
    )


def _located(reader: Reader, place: Place) -> Entity | None:
    """It is no error if it did not exist at that moment."""
    if place.project_id is None:
        return reader.find(place.id)
    project = reader.directory.named(place.project_id)
    return reader.within(project, place.id) if project else None
