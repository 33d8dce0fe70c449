"""The edges that the lifecycle writes, and reading many of one relation at once."""

from typing import Final

import numpy as np

from eventstore import times
from projections.columns import Array, integers
from projections.edge_rows import link_slot
from projections.keys import hashed
from projections.snapshot import End, Nodes, Snapshot

DERIVED_FROM: Final = "derived_from"
MEMBER_OF: Final = "member_of"  # From a fact to its category.
CO_RETRIEVAL: Final = "co_retrieval"  # Has no direction, so it starts at the lower node.
DUPLICATES: Final = "duplicates"  # From the newer memory to the older, as is the next.
MAY_CONTRADICT: Final = "may_contradict"
SUPPORTS: Final = "supports"  # From an impression to a preference, as is the next.
OPPOSES: Final = "opposes"

# Bookkeeping is an edge from an entity to itself: unlike a field, it makes no new version and
# cannot conflict.
STRENGTH: Final = "$strength"
REVIEWED: Final = "$reviewed"  # On an episode that was read for facts, whether or not it had any.
MAINTAINED: Final = "$maintained"  # On a project.

CITATION_WEIGHT: Final = 0.7  # Of a fact's edge to what it was drawn from.
MEMBERSHIP_WEIGHT: Final = 0.8

_LINK_HALF_LIFE = 45 * times.DAY


def standing(snapshot: Snapshot, relation: str, end: End, nodes: Nodes) -> Array:
    """The rows of the edges of one relation that have one of the nodes at that end."""
    if (code := snapshot.catalog.codes.of(relation)) < 0:
        return integers()
    edges = snapshot.catalog.edges
    rows = edges.find_all(end, nodes)
    return np.sort(_in_force(snapshot, rows[edges["relation"][rows] == code]))


def all_standing(snapshot: Snapshot, relation: str) -> Array:
    """The rows of every edge of one relation, oldest first. This scans."""
    if (code := snapshot.catalog.codes.of(relation)) < 0:
        return integers()
    return _in_force(snapshot, (snapshot.catalog.edges["relation"] == code).nonzero()[0])


def _in_force(snapshot: Snapshot, rows: Array) -> Array:
    edges, seq = snapshot.catalog.edges, snapshot.seq
    holds = edges["present"][rows] & (edges["seq"][rows] <= seq) & (edges["until"][rows] > seq)
    return integers(rows[holds])


def ever_linked(snapshot: Snapshot, source: int, relation: str, target: int) -> bool:
    """True also if the edge was removed, so that maintenance does not redo what was undone."""
    return bool(len(snapshot.catalog.edges.find("slot", link_slot(source, relation, target))))


def received(snapshot: Snapshot, seqs: Array) -> Array:
    """When this store logged each record. Decay counts from here, never from a caller's time."""
    return integers(snapshot.catalog.records["at"][seqs - 1])


def present_moment(snapshot: Snapshot) -> int:
    """The clock, or for a read of the past, the time that it was then."""
    is_past = snapshot.seq < snapshot.catalog.position.seq
    return snapshot.received_at if is_past else max(times.now(), snapshot.received_at)


def faded_weights(snapshot: Snapshot, edge_rows: Array, now: int) -> Array:
    """The weights of edges as they stand `now`. Only co-retrieval fades; provenance never does."""
    edges = snapshot.catalog.edges
    fading = edges["relation"][edge_rows] == snapshot.catalog.codes.of(CO_RETRIEVAL)
    age = np.maximum(now - received(snapshot, edges["seq"][edge_rows]), 0)
    weights: Array = edges["weight"][edge_rows] * link_decay(age * fading)
    return weights


def link_decay(age: Array | int) -> Array:
    return np.asarray(np.exp2(-age / _LINK_HALF_LIFE))


def pair_id(one: int, other: int) -> int:
    """The same 53-bit number for two nodes in either order."""
    return hashed(f"{min(one, other)}\0{max(one, other)}") >> 10
