"""Pairs of memories that may disagree. Both stand until someone settles the pair."""

from typing import NamedTuple

import numpy as np

from projections.columns import Array, among, integers
from projections.draft import Draft, Tie
from projections.entity import Entity
from projections.graph import SUPERSEDES, having
from projections.lifecycle.relations import DUPLICATES, MAY_CONTRADICT, all_standing, pair_id
from projections.reader import Reader
from projections.snapshot import Snapshot


class Contradiction(NamedTuple):
    id: int  # 53 bits, and the same in every store.
    newer: Entity
    older: Entity
    similarity: float
    reason: str  # What differs, such as "the numbers differ". It never quotes a memory.
    seq: int  # When it was found; 0 if it is not logged yet.


def open_contradictions(reader: Reader, limit: int | None = None) -> list[Contradiction]:
    """Newest first. A pair closes when either side is superseded, retracted or purged."""
    snapshot = reader.snapshot
    edges, versions = snapshot.catalog.edges, snapshot.catalog.versions
    if not len(found := all_standing(snapshot, MAY_CONTRADICT)):
        return []
    sources, targets = edges["source"][found], edges["target"][found]
    rows = snapshot.rows_of(np.concatenate((sources, targets)))
    rows = current(snapshot, rows[snapshot.row_filter(reader.scope()).keep(rows)])
    nodes = versions["node"][rows]
    row_of, entity = dict(zip(nodes.tolist(), rows.tolist(), strict=True)), snapshot.catalog.entity
    found = found[among(sources, nodes) & among(targets, nodes)][::-1][:limit]
    return [
        Contradiction(
            pair_id(edge.source, edge.target),
            entity(row_of[edge.source]),
            entity(row_of[edge.target]),
            edge.weight,
            edge.note,
            edges["seq"].item(edge.row),
        )
        for edge in map(snapshot.edge, found.tolist())
    ]


def settle(draft: Draft, pair: Contradiction, keep: Entity | None, reason: str = "") -> None:
    """The one to `keep` supersedes the other and its repeats.

    With None both hold, and are not paired again.
    """
    if keep is not None:
        loser = pair.older if keep.node == pair.newer.node else pair.newer
        losers = [e for e in with_repeats(draft.snapshot, loser) if e.node != keep.node]
        draft.update(keep, {}, [Tie(SUPERSEDES, entity, reason) for entity in losers])
    draft.update(pair.newer, {}, [Tie(MAY_CONTRADICT, pair.older, removed=True)], private=True)


def with_repeats(snapshot: Snapshot, entity: Entity) -> list[Entity]:
    """It, and the memories that are known to say the same word for word."""
    found = [entity.node]
    seen = set(found)
    for node in found:
        edges = [
            *snapshot.edges("source", node, DUPLICATES),
            *snapshot.edges("target", node, DUPLICATES),
        ]
        ends = {end for edge in edges if edge.weight == 1 for end in (edge.source, edge.target)}
        found += ends - seen
        seen |= ends
    return snapshot.entities(np.sort(snapshot.rows_of(found)))


def current(snapshot: Snapshot, rows: Array) -> Array:
    """Those of the rows that no visible memory supersedes."""
    if snapshot.catalog.codes.of(SUPERSEDES) < 0:
        return rows
    return integers(rows[~having(snapshot, rows, SUPERSEDES, incoming=True)])
