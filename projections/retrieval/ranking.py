"""Adding the signals up."""

import re
from typing import NamedTuple

import numpy as np

from projections.columns import Array, among, distinct, integers
from projections.entity import Entity
from projections.lifecycle import relations, strength
from projections.reader import Reader
from projections.retrieval import conversation, dates, spreading
from projections.retrieval.matching import CANDIDATES, Match
from projections.retrieval.request import CONVERSATION, GRAPH, TEXT, TIME, VECTOR, Request
from projections.retrieval.scores import NOTHING, Scores
from projections.snapshot import Snapshot

_ANCHORED = 1.5
_NAMED = 0.6  # An entity that the query names is an anchor too, but a weaker one.
_LINKED = 0.35
_DATED = 0.5
_BOOSTED = 1.5
_NAMES_TRIED = 5

# Structure and bookkeeping say less than what was learnt.
_TYPE_FACTORS = {"session": 0.6, "event": 0.6, "link": 0.6, "file": 0.7, "symbol": 0.85}
_TYPE_FACTORS |= {"project": 0.8, "task": 0.9, "tool-run": 0.9, "impression": 0.8}
# Shared among the types that the query asks for. Around an anchor, the type is much of the question.
_ASKED_FOR, _ASKED_FOR_NEARBY = 0.25, 0.9
_TYPE_WORDS = {
    "decision": r"decisions?|decided?|why",
    "error": r"errors?|failures?|failed|failing",
    "patch": r"patch(?:es)?|commits?|changed|changes",
    "note": r"notes?",
    "task": r"tasks",
    "constraint": r"constraints?|rules",
    "preference": r"prefers?|preferences?",
}
_ASKS_FOR = re.compile(
    "|".join(rf"\b(?P<{kind}>{said})\b" for kind, said in _TYPE_WORDS.items()), re.I
)


class Ranking(NamedTuple):
    """Candidates, best first."""

    rows: Array
    scores: Array
    parts: dict[str, Array]  # These add up, and then the factors multiply.
    factors: dict[str, Array]
    vouched: Array  # Whether an anchor or a date makes it relevant, whatever it says.
    led_to: Array  # How strongly a good match leads to it: as its answer, or by an edge.


def rank(reader: Reader, request: Request, match: Match) -> Ranking:
    snapshot, signals = reader.snapshot, request.signals
    around = answers = anchored = named = linked = learnt = dated = NOTHING
    periods = match.periods
    if CONVERSATION in signals:
        around, answers = conversation.context(snapshot, match.own)
    if GRAPH in signals and request.anchors:
        anchored = spreading.around_anchors(snapshot, request.anchors, request.scope)
    elif GRAPH in signals:
        linked, learnt = spreading.from_hits(snapshot, match.own, request.scope)
        if mentioned := _named_entities(reader, request.query):
            named = spreading.around_anchors(snapshot, mentioned, request.scope)
    if periods:
        dated = _dated(snapshot, request, periods)
    rows = distinct(
        np.concatenate([s.rows for s in (match.own, around, anchored, named, linked, dated)])
    )
    is_searched = snapshot.projection.traits["content"][rows] != 0
    rows = rows[snapshot.row_filter(request.scope).keep(rows) & is_searched]
    if request.anchors:
        rows = rows[~among(rows, [anchor.row for anchor in request.anchors])]
    share = np.where(
        conversation.in_conversation(snapshot, rows) & (CONVERSATION in signals),
        conversation.OWN,
        1,
    )
    near_anchor, near_named, link, answer = (s.at(rows) for s in (anchored, named, linked, answers))
    parts = {
        TEXT: share * match.text.at(rows),
        VECTOR: share * match.vector.at(rows),
        CONVERSATION: around.at(rows) + answer,
        GRAPH: _ANCHORED * near_anchor
        + _NAMED * near_named
        + _LINKED * (link.clip(0, 1) + learnt.at(rows)),
    }
    if periods:
        parts[TIME] = _DATED * _nearness(snapshot, rows, periods)
    factors = _factors(snapshot, request, rows)
    scores = (sum(parts.values()) * np.prod(list(factors.values()), axis=0)).round(4)
    order = np.lexsort((-rows, -snapshot.catalog.versions["updated"][rows], -scores))
    vouched = near_anchor + near_named > 0
    if periods and not dates.subject_terms(request.query):
        vouched |= dated.at(rows) > 0
    return Ranking(
        rows[order],
        scores[order],
        {name: part[order] for name, part in parts.items()},
        {name: factor[order] for name, factor in factors.items()},
        vouched[order],
        np.maximum(link, answer / conversation.ANSWERS)[order],
    )


def _factors(snapshot: Snapshot, request: Request, rows: Array) -> dict[str, Array]:
    versions, codes = snapshot.catalog.versions, snapshot.catalog.codes
    by_type = np.ones(len(codes.names) + 1)  # The last is for types that the store does not have.
    if not request.listing:
        by_type[list(map(codes.of, _TYPE_FACTORS))] = list(_TYPE_FACTORS.values())
        asked = {str(word.lastgroup) for word in _ASKS_FOR.finditer(request.query)}
        bonus = _ASKED_FOR_NEARBY if request.anchors else _ASKED_FOR
        by_type[list(map(codes.of, asked))] *= 1 + bonus / max(len(asked), 1)
    factors = {
        "type": by_type[versions["type"][rows]],
        "strength": strength.rank_factors(snapshot, rows, relations.present_moment(snapshot)),
    }
    if len(request.boosted):
        factors["boost"] = np.where(
            among(versions["node"][rows], list(request.boosted)), _BOOSTED, 1
        )
    return factors


def _named_entities(reader: Reader, query: str) -> list[Entity]:
    """The files and symbols whose path or id stands in the query."""
    words = (word.strip("`'\"(),?!").rstrip(".") for word in query.split())
    names = [word for word in words if re.search(r"\w[/:.]\w", word)][:_NAMES_TRIED]
    found = [entity for name in names for entity in reader.snapshot.named(name)[:3]]
    projects = reader.scope().projects
    return [entity for entity in found if projects is None or entity.project in projects]


def _nearness(snapshot: Snapshot, rows: Array, periods: list[dates.Period]) -> Array:
    created = snapshot.catalog.versions["created"][rows]
    nearness: Array = np.max([period.nearness(created) for period in periods], axis=0)
    return nearness


def _dated(snapshot: Snapshot, request: Request, periods: list[dates.Period]) -> Scores:
    """The latest memories from within the periods, which may share no word with the query."""
    created = snapshot.catalog.versions["created"][: snapshot.row_limit]
    edges = integers([edge for period in periods for edge in (period.start, period.end)])
    rows = (edges.searchsorted(created, "right") % 2).nonzero()[0]
    rows = rows[snapshot.row_filter(request.scope).keep(rows)][-CANDIDATES:]
    return Scores(rows, _nearness(snapshot, rows, periods))
