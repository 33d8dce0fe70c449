"""When consolidation and maintenance are due. Counted from the log, so a restart loses nothing.

Every write asks, so each answer is kept and extended by the rows that are new since.
"""

from bisect import bisect_right
from typing import Final, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from projections.columns import Array, Table, among, integers
from projections.lifecycle.relations import DERIVED_FROM, MAINTAINED, REVIEWED, all_standing
from projections.projects import Project
from projections.snapshot import Scope, Snapshot

CONSOLIDATE_EVERY: Final = 10
MAINTAIN_EVERY: Final = 25

_LESSONS = ("fact", "impression")


class _Tally(NamedTuple):
    seq: int
    rows: int  # Versions before this one are counted.
    total: int


class _Waiting(NamedTuple):
    seq: int
    rows: int
    edges: int
    episodes: Array


_tallies: WeakKeyDictionary[Table, dict[tuple[str, ...], _Tally]] = WeakKeyDictionary()
_waiting: WeakKeyDictionary[Table, dict[tuple[str, ...], _Waiting]] = WeakKeyDictionary()


def unmaintained(snapshot: Snapshot, project: Project) -> int:
    """How many episodes and facts have arrived since the last maintenance."""
    catalog, versions = snapshot.catalog, snapshot.catalog.versions
    edge = project.entity and snapshot.link(project.entity.node, MAINTAINED, project.entity.node)
    seq = catalog.edges["seq"].item(edge.row) if edge else 0
    tallies, key = _tallies.setdefault(versions, {}), tuple(project.members)
    tally = tallies.get(key)
    if tally is None or tally.seq != seq or tally.rows > snapshot.row_limit:
        tally = _Tally(seq, bisect_right(versions["seq"], seq), 0)
    rows = slice(tally.rows, snapshot.row_limit)
    new = _are_of(snapshot, rows, project, ["episode", "fact"]) & (versions["previous"][rows] < 0)
    tallies[key] = tally = _Tally(seq, snapshot.row_limit, tally.total + int(new.sum()))
    return tally.total


def unconsolidated(snapshot: Snapshot, project: Project) -> Array:
    """The rows of the episodes that agents remembered and nothing was learnt from, oldest first.

    Captured and imported episodes are not among them: nobody is asked to read those through.
    """
    catalog, known = snapshot.catalog, _waiting.setdefault(snapshot.catalog.versions, {})
    before = known.get(key := tuple(project.members))
    if before is not None and _only_grew(snapshot, before):
        rows = slice(before.rows, snapshot.row_limit)
        new = _are_of(snapshot, rows, project, ["episode"]) & catalog.versions["asserted"][rows]
        episodes = np.concatenate((before.episodes, new.nonzero()[0] + before.rows))
    else:
        episodes = snapshot.rows_in(Scope(project.members, ["episode"]))
        episodes = episodes[catalog.versions["asserted"][episodes]]
        episodes = episodes[~among(catalog.versions["node"][episodes], _consolidated(snapshot))]
    if snapshot.seq == catalog.position.seq:
        known[key] = _Waiting(snapshot.seq, snapshot.row_limit, len(catalog.edges), episodes)
    return integers(episodes)


def _only_grew(snapshot: Snapshot, before: _Waiting) -> bool:
    """Whether all that happened since leaves the waiting episodes as they were."""
    catalog, versions = snapshot.catalog, snapshot.catalog.versions
    if snapshot.seq != catalog.position.seq:
        return False
    citing = catalog.codes.mask([DERIVED_FROM, REVIEWED])[catalog.edges["relation"][before.edges :]]
    rewritten = (versions["previous"][before.rows :] >= 0) & catalog.codes.mask(
        ["episode", *_LESSONS]
    )[versions["type"][before.rows :]]
    return not (citing.any() or rewritten.any())


def _consolidated(snapshot: Snapshot) -> Array:
    edges, versions = snapshot.catalog.edges, snapshot.catalog.versions
    citations = all_standing(snapshot, DERIVED_FROM)
    citing = snapshot.rows_of(edges["source"][citations])
    citing = citing[snapshot.catalog.codes.mask(_LESSONS)[versions["type"][citing]]]
    citations = citations[among(edges["source"][citations], versions["node"][citing])]
    return integers(edges["target"][np.concatenate((citations, all_standing(snapshot, REVIEWED)))])


def _are_of(snapshot: Snapshot, rows: slice, project: Project, types: list[str]) -> Array:
    versions, mask = snapshot.catalog.versions, snapshot.catalog.codes.mask
    found: Array = mask(types)[versions["type"][rows]] & ~versions["hidden"][rows]
    found &= mask(project.members)[versions["project"][rows]]
    return found
