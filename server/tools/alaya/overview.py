"""The lifecycle's part of `status`."""

from collections import Counter

import numpy as np
from msgspec import Struct

from projections.columns import Array, among
from projections.lifecycle.contradictions import current, open_contradictions
from projections.lifecycle.nodes import FIRST_CONFIDENCE, KNOWLEDGE_TYPES, node_types, numbers
from projections.lifecycle.pace import unconsolidated
from projections.lifecycle.relations import (
    CO_RETRIEVAL,
    all_standing,
    faded_weights,
    present_moment,
)
from projections.reader import Reader
from server.tools.alaya.browse import held_preferences, peopled_categories, repeats

_LABELS_SHOWN = 10
_COVERAGE_SAMPLE = 1_000
_SESSION_STRIDE = 500


class Episodes(Struct):
    total: int
    this_session: int
    unconsolidated: int


class Association(Struct):
    ids: list[str]
    weight: float


class Lifecycle(Struct):
    episodes: Episodes
    knowledge: dict[str, int]
    categories: int
    category_labels: list[str]  # Of the largest.
    preferences: int
    impressions: int
    contradictions: int
    links: int
    strongest_link: Association | None  # Of those that recall made.


def lifecycle(reader: Reader) -> Lifecycle:
    snapshot, versions = reader.snapshot, reader.snapshot.catalog.versions
    rows = snapshot.rows_in(reader.scope())

    def of_type(*types: str) -> Array:
        return np.asarray(rows[snapshot.catalog.codes.mask(types)[versions["type"][rows]]])

    known = current(snapshot, of_type(*KNOWLEDGE_TYPES))
    stated = repeats(snapshot, known, numbers(snapshot, known, "confidence", FIRST_CONFIDENCE))
    kinds = Counter(node_types(snapshot, known[stated > 0]))
    categories = sorted(peopled_categories(reader), key=lambda c: -len(c.all_members))
    episodes, nodes = of_type("episode"), versions["node"][rows]
    waiting = unconsolidated(snapshot, reader.project)
    return Lifecycle(
        episodes=Episodes(len(episodes), _of_this_session(reader, episodes), len(waiting)),
        knowledge=dict(sorted(kinds.items())),
        categories=len(categories),
        category_labels=[category.label for category in categories[:_LABELS_SHOWN]],
        preferences=len(held_preferences(reader)),
        impressions=len(of_type("impression")),
        contradictions=len(open_contradictions(reader)),
        links=len(snapshot.edge_rows("source", nodes)),
        strongest_link=_strongest(reader, nodes),
    )


def embedding_coverage(reader: Reader) -> float:
    """The percentage of episodes and facts that have a vector; of a sample in a large store."""
    vectors = reader.snapshot.vectors
    if not (vectors.backlog or vectors.missing):
        return 100.0
    rows = reader.snapshot.rows_in(reader.scope(["episode", "fact"]))
    _, found = vectors.of_rows(rows[:: len(rows) // _COVERAGE_SAMPLE + 1])
    return round(100 * float(found.mean()), 1) if len(rows) else 0.0


def _of_this_session(reader: Reader, episodes: Array) -> int:
    """Counts backwards, until a long stretch has none."""
    total = 0
    for end in range(len(episodes), 0, -_SESSION_STRIDE):
        stretch = reader.snapshot.entities(episodes[max(end - _SESSION_STRIDE, 0) : end])
        if not (found := sum(episode.by.session == reader.caller.session for episode in stretch)):
            break
        total += found
    return total


def _strongest(reader: Reader, nodes: Array) -> Association | None:
    snapshot, edges = reader.snapshot, reader.snapshot.catalog.edges
    if not len(links := all_standing(snapshot, CO_RETRIEVAL)):
        return None
    links = links[among(edges["source"][links], nodes) & among(edges["target"][links], nodes)]
    if not len(links):
        return None
    weights = faded_weights(snapshot, links, present_moment(snapshot))
    edge = snapshot.edge(links.item(weights.argmax()))
    ends = [end.id for node in (edge.source, edge.target) if (end := snapshot.at_node(node))]
    return Association(ends, round(float(weights.max()), 2))
