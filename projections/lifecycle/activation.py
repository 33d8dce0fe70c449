"""Spreading activation: what comes to mind from one memory, along links in both directions."""

from typing import Final

import numpy as np

from projections import graph
from projections.columns import Array, among, integers
from projections.entity import Entity
from projections.lifecycle.relations import faded_weights, standing
from projections.snapshot import Scope, Snapshot

TEMPORAL_WEIGHT: Final = 0.5

_DAMPING = 0.6
_THRESHOLD = 0.05
_CEILING = 2.0
_SENDERS = 200  # Only the most active so many pass it on at each hop.
_CONTAINERS = ("project", "session")


def spread(
    snapshot: Snapshot, seed: Entity, depth: int, scope: Scope, now: int
) -> list[tuple[int, float]]:
    """Rows and their activation, highest first, without the seed. Each sends once."""
    versions, keep = snapshot.catalog.versions, snapshot.row_filter(scope).keep
    is_container = snapshot.catalog.codes.mask(_CONTAINERS)
    active, senders = {seed.row: 1.0}, [seed.row]
    sent: set[int] = set()
    for hop in range(depth):
        sent.update(senders)
        nodes = versions["node"][integers(senders)]
        level = dict(zip(nodes.tolist(), map(active.__getitem__, senders), strict=True))
        near, far, weights = _links(snapshot, nodes, now, through_hubs=not hop)
        amounts = np.array([level[node] for node in near.tolist()]) * weights * _DAMPING
        targets, which = np.unique(far, return_inverse=True)
        gains = np.bincount(which, amounts * (amounts >= _THRESHOLD / 10), len(targets))
        rows = snapshot.rows_of(targets)
        rows = rows[keep(rows) & ~is_container[versions["type"][rows]]]
        for row, gain in zip(
            rows.tolist(), gains[targets.searchsorted(versions["node"][rows])].tolist(), strict=True
        ):
            if row not in sent:
                active[row] = min(active.get(row, 0) + gain, _CEILING)
        senders = [row for row, _ in _ranked(snapshot, active) if row not in sent][:_SENDERS]
    return [(row, level) for row, level in _ranked(snapshot, active) if row != seed.row]


def temporal_links(snapshot: Snapshot, nodes: Array) -> tuple[Array, Array]:
    """Each episode of the nodes' sessions, and the next. Derived, so no write has to look back."""
    edges, versions = snapshot.catalog.edges, snapshot.catalog.versions
    earlier, later = [integers()], [integers()]
    for session in np.unique(edges["target"][standing(snapshot, "session", "source", nodes)]):
        rows = snapshot.rows_of(edges["source"][standing(snapshot, "session", "target", [session])])
        rows = rows[versions["type"][rows] == snapshot.catalog.codes.of("episode")]
        chain = versions["node"][rows[np.lexsort((rows, versions["created"][rows]))]]
        earlier.append(chain[:-1])
        later.append(chain[1:])
    return np.concatenate(earlier), np.concatenate(later)


def _links(
    snapshot: Snapshot, nodes: Array, now: int, through_hubs: bool
) -> tuple[Array, Array, Array]:
    near, far, rows = graph.adjacent(snapshot, nodes)
    weights = faded_weights(snapshot, rows, now).clip(0, 1)
    earlier, later = temporal_links(snapshot, nodes)
    near, far = np.concatenate((near, earlier, later)), np.concatenate((far, later, earlier))
    weights = np.concatenate((weights, np.full(2 * len(earlier), TEMPORAL_WEIGHT)))
    kept = among(near, nodes) & (through_hubs | (graph.degrees(near) <= graph.HUB_DEGREE))
    return near[kept], far[kept], weights[kept]


def _ranked(snapshot: Snapshot, active: dict[int, float]) -> list[tuple[int, float]]:
    nodes = snapshot.catalog.versions["node"]
    lit = [(row, round(level, 4)) for row, level in active.items() if level >= _THRESHOLD]
    return sorted(lit, key=lambda pair: (-pair[1], nodes.item(pair[0])))
