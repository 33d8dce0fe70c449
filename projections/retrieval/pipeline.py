"""From a query and its anchors to the few memories worth showing. See docs/retrieval.md."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from projections import graph
from projections.columns import integers
from projections.entity import Entity
from projections.marks import marks, rank_factor
from projections.reader import Reader
from projections.retrieval import captured, twins
from projections.retrieval.matching import Match
from projections.retrieval.ranking import Ranking, rank
from projections.retrieval.request import VECTOR, Hit, Request

_SPARE_HITS = 4  # Beyond the limit, in case marks or folding move some of the best down.
_EXAMINED = 30  # Beyond the limit. What lies deeper than so many irrelevant hits is no better.

# Evidence is a hit's cosine plus this much of its coverage.
_COVERAGE_WEIGHT = 0.5
# One hit must have this much, or the query is about nothing in the store. The more memories there
# are, the closer the closest is by chance, so it rises between these two.
_ON_TOPIC_AMONG_FEW, _ON_TOPIC, _MANY = 0.22, 0.48, 500
_RELEVANT = 0.22  # Each hit must have this much, or be led to by a good one.
_LED_TO = 0.35
_COSINE_BY_COVERAGE = 1.1  # Stands in for the cosine of a hit that has no vector.


def retrieve(reader: Reader, request: Request) -> list[Hit]:
    """Best first."""
    vectors = reader.snapshot.vectors
    if vectors.embeddings.eager and VECTOR in request.signals and not reader.writing:
        vectors.fill_some()
    if request.listing:
        return _search(reader, request)
    scope = captured.without_old_output(reader.snapshot, request.scope)
    hits = _search(reader, replace(request, scope=scope))
    if not any(captured.is_captured(hit.entity) for hit in hits):
        return hits
    asserted = _search(reader, replace(request, scope=replace(request.scope, asserted=True)))
    return captured.below_asserted(hits, asserted)[: request.limit]


def _search(reader: Reader, request: Request) -> list[Hit]:
    match = Match(reader.snapshot, request)
    ranking = rank(reader, request, match)
    relevant = _relevant(request, match, ranking)
    if request.listing:
        return list(islice(relevant, request.limit))
    hits = list(islice(_current(reader, request, relevant), request.limit + _SPARE_HITS))
    hits.sort(key=lambda hit: -hit.score)
    return twins.newest_first(reader.snapshot, hits, match)[: request.limit]


def _relevant(request: Request, match: Match, ranking: Ranking) -> Iterator[Hit]:
    """The candidates that clear the floor, in order."""
    rows = ranking.rows[: request.limit * 2 + _EXAMINED]
    cosines: list[float] = match.similarity(rows).tolist()

    def has_evidence(at: int, enough: float) -> bool:
        if cosines[at] >= enough:
            return True
        coverage = match.read(rows.item(at)).coverage
        cosine = _COSINE_BY_COVERAGE * coverage if math.isnan(cosines[at]) else cosines[at]
        return cosine + _COVERAGE_WEIGHT * coverage >= enough

    rise = min(math.log(1 + match.searched) / math.log(_MANY), 1)
    needed = _ON_TOPIC_AMONG_FEW + (_ON_TOPIC - _ON_TOPIC_AMONG_FEW) * rise
    on_topic = not request.floor or any(
        has_evidence(at, needed) for at in range(min(len(rows), _EXAMINED))
    )
    least = needed if request.listing else _RELEVANT
    for at, cosine in enumerate(cosines):
        if (
            not request.floor
            or ranking.vouched.item(at)
            or (request.listing and ranking.parts["text"].item(at) > 0)
            or (on_topic and (has_evidence(at, least) or ranking.led_to.item(at) >= _LED_TO))
        ):
            reading, score = match.read(rows.item(at)), ranking.scores.item(at)
            known = 0.0 if math.isnan(cosine) else cosine
            yield Hit(reading.entity, score, _reasons(ranking, at), known, reading)


def _reasons(ranking: Ranking, at: int) -> dict[str, float]:
    parts = {name: value for name, part in ranking.parts.items() if (value := part.item(at))}
    return parts | {
        name: value for name, part in ranking.factors.items() if (value := part.item(at)) != 1
    }


def _current(reader: Reader, request: Request, hits: Iterator[Hit]) -> Iterator[Hit]:
    """With their marks. Whatever superseded a hit takes its place, though its words differ."""
    seen = set()
    for hit in hits:
        hit.marks = marks(reader, hit.entity, detail=False)
        if "superseded_by" in hit.marks:
            if (successor := _latest(reader, request, hit.entity)) is None:
                continue
            hit.entity, hit.marks = successor, marks(reader, successor, detail=False)
        if hit.entity.node in seen or (hit.entity.type == "category" and not request.scope.types):
            continue
        seen.add(hit.entity.node)
        if (factor := rank_factor(hit.marks)) != 1:
            hit.score, hit.reasons["marks"] = round(hit.score * factor, 4), factor
        yield hit


def _latest(reader: Reader, request: Request, entity: Entity) -> Entity | None:
    """The end of a chain of successors, if it is in scope. In a ring, the last one written."""
    chain = {entity.node: entity}
    while successors := graph.successors(reader.snapshot, entity):
        if (entity := successors[-1]).node in chain:
            entity = max(chain.values(), key=lambda link: link.row)
            break
        chain[entity.node] = entity
    in_scope = reader.snapshot.row_filter(request.scope).keep(integers([entity.row]))
    return entity if np.all(in_scope) else None
