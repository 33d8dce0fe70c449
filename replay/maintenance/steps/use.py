"""Folds what searches showed into strengths and links, and archives what has long gone unused."""

from collections import defaultdict
from itertools import combinations

from eventstore import showings, times
from projections.columns import Array, among, integers
from projections.draft import Tie
from projections.entity import Entity
from projections.lifecycle import preferences
from projections.lifecycle.nodes import is_archived
from projections.lifecycle.relations import (
    CO_RETRIEVAL,
    STRENGTH,
    all_standing,
    faded_weights,
    link_decay,
    received,
)
from projections.lifecycle.strength import reinforced, strengths
from replay.maintenance.upkeep import Upkeep

COUNTS = (
    "nodes_strengthened",
    "links_strengthened",
    "links_pruned",
    "nodes_decayed",
    "preferences_decayed",
    "nodes_archived",
    "nodes_restored",
)

# Listing everything of a kind is no sign that any of it was wanted.
_SEARCHES = ("recall", "show", "search", "retrieve", "understand")
_STRENGTHENED_RANKS = 5
_LINKED_RANKS = 3
_FIRST_LINK_WEIGHT = 0.3
_WEAKEST_LINK = 0.02
_WEAKEST_MEMORY = 0.05
_IMPRESSIONS_LAST = 90 * times.DAY
_FADED = "$faded"  # Set beside `archived`, so that only what was archived here is restored here.

# When each session last saw something on each day. More sightings on one day count as one.
Sightings = dict[tuple[str, int], int]


def run(upkeep: Upkeep) -> None:
    seen, together = _sightings(upkeep)
    entities = {e.node: e for e in upkeep.snapshot.entities(upkeep.snapshot.rows_of(list(seen)))}
    _strengthen(upkeep, entities, seen)
    _associate(upkeep, entities, together)
    _prune(upkeep, together)
    _archive_memories(upkeep, integers(list(seen)))
    _archive_preferences(upkeep)


def _sightings(upkeep: Upkeep) -> tuple[dict[int, Sightings], dict[tuple[int, int], Sightings]]:
    snapshot, since = upkeep.snapshot, upkeep.bookmark("use")
    recent = [
        showing
        for showing in showings.read(snapshot.projection.log, after=since)
        if showing.at <= upkeep.now and showing.tool.startswith(_SEARCHES)
    ]
    shown = integers([node for showing in recent for node in showing.nodes[:_STRENGTHENED_RANKS]])
    nodes = snapshot.catalog.versions["node"][upkeep.rows()]
    own = set(nodes[among(nodes, shown)].tolist())
    seen: dict[int, Sightings] = defaultdict(dict)
    together: dict[tuple[int, int], Sightings] = defaultdict(dict)
    for showing in recent:
        occasion = showing.session, showing.at // times.DAY
        for node in own.intersection(showing.nodes[:_STRENGTHENED_RANKS]):
            seen[node][occasion] = showing.at
        for pair in combinations(sorted(own.intersection(showing.nodes[:_LINKED_RANKS])), 2):
            together[pair][occasion] = showing.at
    if seen:
        upkeep.move_bookmark("use", max(showing.at for showing in recent))
    return seen, together


def _strengthen(upkeep: Upkeep, entities: dict[int, Entity], seen: dict[int, Sightings]) -> None:
    held = strengths(upkeep.snapshot, integers([e.row for e in entities.values()]), upkeep.now)
    for entity, storage in zip(entities.values(), held.storage.tolist(), strict=True):
        uses = seen[entity.node]
        strength = Tie(STRENGTH, entity, str(max(uses.values())), reinforced(storage, len(uses)))
        upkeep.change(entity, ties=[strength])
        upkeep.counts["nodes_strengthened"] += 1
        if entity.fields.get(_FADED) and entity.type in ("episode", "fact"):
            upkeep.change(entity, {"archived": None, _FADED: None})
            upkeep.note("nodes_restored", entity, "recalled again")


def _associate(
    upkeep: Upkeep, entities: dict[int, Entity], together: dict[tuple[int, int], Sightings]
) -> None:
    ties = defaultdict[int, list[Tie]](list)
    for (source, target), uses in together.items():
        if edge := upkeep.snapshot.link(source, CO_RETRIEVAL, target):
            before = faded_weights(upkeep.snapshot, integers([edge.row]), upkeep.now).item()
        else:
            before = 0
        weight = max(reinforced(before, len(uses)), reinforced(_FIRST_LINK_WEIGHT, len(uses) - 1))
        weight = round(weight * float(link_decay(upkeep.now - max(uses.values()))), 4)
        if weight >= max(before, _WEAKEST_LINK):
            ties[source].append(Tie(CO_RETRIEVAL, entities[target], weight=weight))
            upkeep.counts["links_strengthened"] += 1
    for source, own in ties.items():
        upkeep.change(entities[source], ties=own)


def _prune(upkeep: Upkeep, renewed: dict[tuple[int, int], Sightings]) -> None:
    snapshot = upkeep.snapshot
    links = all_standing(snapshot, CO_RETRIEVAL)
    links = links[faded_weights(snapshot, links, upkeep.now) < _WEAKEST_LINK]
    for edge in map(snapshot.edge, links.tolist()):
        if not upkeep.has_room("links_pruned"):
            return
        source, target = snapshot.at_node(edge.source), snapshot.at_node(edge.target, hidden=True)
        is_own = source and source.project in upkeep.project.members
        if source and target and is_own and (edge.source, edge.target) not in renewed:
            upkeep.change(source, ties=[Tie(CO_RETRIEVAL, target, removed=True)])
            upkeep.counts["links_pruned"] += 1


def _archive_memories(upkeep: Upkeep, used: Array) -> None:
    snapshot, versions = upkeep.snapshot, upkeep.snapshot.catalog.versions
    rows = upkeep.rows(["episode", "fact"])
    rows = rows[~among(versions["node"][rows], used)]
    retrieval = strengths(snapshot, rows, upkeep.now).retrieval
    upkeep.counts["nodes_decayed"] += int((retrieval < 0.5).sum())
    _archive(upkeep, rows[retrieval < _WEAKEST_MEMORY], "not recalled for a long time")
    rows = upkeep.rows(["impression"])
    old = upkeep.now - received(snapshot, versions["seq"][rows]) > _IMPRESSIONS_LAST
    _archive(upkeep, rows[old], "an impression older than 90 days")


def _archive_preferences(upkeep: Upkeep) -> None:
    known = preferences.load(upkeep.snapshot, upkeep.project.members)
    known = [p for p in known if not is_archived(p.entity)]
    idle = [p for p in known if upkeep.now - p.reinforced_at > preferences.GRACE]
    upkeep.counts["preferences_decayed"] += len(idle)
    faded = [p.entity.row for p in known if p.confidence(upkeep.now) < preferences.FADED]
    _archive(upkeep, integers(faded), "too little evidence still speaks for it")


def _archive(upkeep: Upkeep, rows: Array, reason: str) -> None:
    for entity in map(upkeep.snapshot.catalog.entity, rows.tolist()):
        if not upkeep.has_room("nodes_archived"):
            return
        if not is_archived(entity):
            upkeep.change(entity, {"archived": True, _FADED: True})
            upkeep.note("nodes_archived", entity, reason)
