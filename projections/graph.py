"""Walks over the one graph."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from projections import derived
from projections.columns import Array, among, integers
from projections.entity import Entity
from projections.snapshot import End, Scope, Snapshot

# A walk reaches an entity with more neighbours than this, but does not go on through it.
HUB_DEGREE: Final = 200
SUPERSEDES: Final = "supersedes"
LINEAGE: Final = (SUPERSEDES, "retries_of")


def degrees(near: Array) -> Array:
    """For each edge, how many of these edges share its near end."""
    _, which, counts = np.unique(near, return_inverse=True, return_counts=True)
    shared: Array = counts[which]
    return shared


def adjacent(snapshot: Snapshot, nodes: Array) -> tuple[Array, Array, Array]:
    """Each edge at any of the nodes, either way round: the near node, the far one, its row."""
    edges = snapshot.catalog.edges
    outgoing, incoming = snapshot.edge_rows("source", nodes), snapshot.edge_rows("target", nodes)
    near = np.concatenate((edges["source"][outgoing], edges["target"][incoming]))
    far = np.concatenate((edges["target"][outgoing], edges["source"][incoming]))
    return near, far, np.concatenate((outgoing, incoming))


def newest_first(snapshot: Snapshot, rows: Array) -> Array:
    versions = snapshot.catalog.versions
    ordered: Array = rows[np.lexsort((versions["node"][rows], versions["created"][rows]))[::-1]]
    return ordered


def walk(snapshot: Snapshot, start: Entity, hops: int, scope: Scope) -> Iterator[Array]:
    """The rows at each distance from `start`, newest first, in both directions of every edge."""
    versions, keep = snapshot.catalog.versions, snapshot.row_filter(scope).keep
    seen = frontier = integers([start.row])
    for hop in range(hops):
        near, far, _ = adjacent(snapshot, versions["node"][frontier])
        if hop:
            far = far[degrees(near) <= HUB_DEGREE]
        reached = [snapshot.rows_of(far), *_retries(snapshot, frontier)]
        if start.type == "project" and not hop:
            members = snapshot.directory.of_key(start.project).members
            reached.append(snapshot.rows_in(Scope(members)))
        rows = np.setdiff1d(np.concatenate(reached), seen)
        rows = rows[keep(rows)]
        yield newest_first(snapshot, rows)
        seen = np.concatenate((seen, rows))
        frontier = rows[versions["type"][rows] != snapshot.catalog.codes.of("project")]


def linked(
    snapshot: Snapshot, entity: Entity, relation: str, incoming: bool = False
) -> list[Entity]:
    """The visible entities at the far end of its edges of one relation, oldest edge first."""
    edges = snapshot.edges("target" if incoming else "source", entity.node, relation)
    if not edges:
        return []
    nodes = dict.fromkeys(edge.source if incoming else edge.target for edge in edges)
    by_node = {other.node: other for other in snapshot.entities(snapshot.rows_of(list(nodes)))}
    return [by_node[node] for node in nodes if node in by_node]


def having(snapshot: Snapshot, rows: Array, relation: str, incoming: bool = False) -> Array:
    """For each of many rows, whether `linked` gives anything."""
    near: End = "target" if incoming else "source"
    edges, nodes = snapshot.catalog.edges, snapshot.catalog.versions["node"]
    found = snapshot.edge_rows(near, nodes[rows], relation)
    far = edges["source" if incoming else "target"][found]
    found = found[among(far, nodes[snapshot.rows_of(far)])]
    return among(nodes[rows], edges[near][found])


def successors(snapshot: Snapshot, entity: Entity) -> list[Entity]:
    """The memories that supersede it. A run that was retried is still what happened."""
    return [] if entity.type == "tool-run" else linked(snapshot, entity, SUPERSEDES, incoming=True)


def inferred_predecessor(snapshot: Snapshot, run: Entity) -> Entity | None:
    """The run before it of the same command, task and session, unless it states its lineage."""
    series = derived.series(run) if run.type == "tool-run" else 0
    if not series or any(snapshot.edges("source", run.node, relation) for relation in LINEAGE):
        return None
    rows = snapshot.in_series(series).tolist()
    place = rows.index(run.row) if run.row in rows else 0
    return snapshot.catalog.entity(rows[place - 1]) if place else None


def _retries(snapshot: Snapshot, rows: Array) -> Iterator[Array]:
    """The runs next to these in their series: lineage is derived, so no edge holds it."""
    versions = snapshot.catalog.versions
    runs = rows[versions["type"][rows] == snapshot.catalog.codes.of("tool-run")]
    for series in set(versions["series"][runs].tolist()) - {0}:
        alike = snapshot.in_series(series)
        here = among(alike, runs)
        yield alike[1:][here[:-1]]
        yield alike[:-1][here[1:]]
