"""Hits of one search that say nearly the same thing."""

from itertools import zip_longest

from projections import derived, words
from projections.columns import integers
from projections.entity import Entity
from projections.retrieval.matching import Match
from projections.retrieval.request import Hit
from projections.snapshot import Snapshot

_TWIN_COSINE, _TWIN_OVERLAP, _NO_TWIN_COSINE = 0.8, 0.6, 0.5
_TWIN_SCORE = 0.5  # A hit that scores less than this of another answers a different question.
# Each of these is a thing of its own, however alike their words are. The rest are claims.
_OCCURRENCES = frozenset(
    {"patch", "file", "symbol", "task", "session", "project", "tool-run", "error", "link", "event"}
)


def terms_of(entity: Entity) -> frozenset[str]:
    return frozenset(words.query_terms(derived.content(entity)[:2000]))


def overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / max(len(one | other), 1)


def newest_first(snapshot: Snapshot, hits: list[Hit], match: Match) -> list[Hit]:
    """Fold hits that say the same into the newest, and put the newer of two near-twins first."""
    claims = [at for at, hit in enumerate(hits) if hit.entity.type not in _OCCURRENCES]
    if len(claims) < 2:
        return hits
    vectors, _ = snapshot.vectors.of_rows(integers([hits[at].entity.row for at in claims]))
    cosines = (vectors @ vectors.T).tolist()
    said = [match.read(hits[at].entity.row) for at in claims]
    groups: list[list[int]] = []  # Of places in `claims`; the first of each ranks best.
    for one, at in enumerate(claims):
        for group in groups:
            best, cosine = group[0], cosines[one][group[0]]
            if (
                hits[at].score < hits[claims[best]].score * _TWIN_SCORE
                or 0 < cosine < _NO_TWIN_COSINE
            ):
                continue
            if (
                cosine >= _TWIN_COSINE
                or overlap(said[one].terms, said[best].terms) >= _TWIN_OVERLAP
            ):
                group.append(one)
                break
        else:
            groups.append([one])
    arranged: list[Hit | None] = list(hits)
    for places in ([claims[one] for one in group] for group in groups if len(group) > 1):
        scores = [hits[at].score for at in places]
        kept = _folded(sorted((hits[at] for at in places), key=_age_order, reverse=True))
        for at, score, hit in zip_longest(places, scores, kept):
            arranged[at] = hit
            if hit is not None and hit.score != score:
                hit.reasons["recency"], hit.score = score / (hit.score or 1), score
    return [hit for hit in arranged if hit is not None]


def _age_order(hit: Hit) -> tuple[int, int]:
    return hit.entity.updated_at, hit.entity.row


def _folded(hits: list[Hit]) -> list[Hit]:
    """Only the same words in the same order are a duplicate: one "not" makes another claim."""
    kept: dict[tuple[str, ...], Hit] = {}
    for hit in hits:
        said = words.terms(derived.content(hit.entity)) or derived.content(hit.entity)
        if (first := kept.setdefault((hit.entity.type, hit.entity.project, said), hit)) is not hit:
            first.duplicates.append(hit.entity.id)
    return list(kept.values())
