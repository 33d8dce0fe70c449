"""How well each memory matches the query by itself: by its terms and by its meaning."""

from typing import Final

import numpy as np

from eventstore import times
from projections import words
from projections.columns import Array
from projections.lifecycle import relations
from projections.retrieval import dates
from projections.retrieval.reading import Reading
from projections.retrieval.request import TEXT, TIME, VECTOR, Request
from projections.retrieval.scores import NOTHING, Scores
from projections.snapshot import Snapshot

CANDIDATES: Final = 100
_TEXT_SHARE = 0.67
_GOOD_MATCH = 0.35  # Of the score that having every term once would give.
_QUERY_TERMS = 64  # Of a longer query, the rarest.
_UNRELATED_COSINE = 0.1


class Match:
    """`text` and `vector` each run from 0, for a memory like any other, to their share of 1."""

    def __init__(self, snapshot: Snapshot, request: Request) -> None:
        self._snapshot, count = snapshot, max(CANDIDATES, request.limit)
        self._found_by_text: set[int] = set()
        self._readings: dict[int, Reading] = {}
        is_wanted = VECTOR in request.signals and snapshot.row_limit
        embedded = snapshot.vectors.embed([request.query]) if is_wanted else None
        self.query_vector = None if embedded is None else embedded[0]
        rarity = snapshot.projection.text.rarity(words.query_terms(request.query))
        rarest = sorted(rarity, key=lambda term: (-rarity[term], term))[:_QUERY_TERMS]
        self.periods = _periods(snapshot, request.query) if TIME in request.signals else []
        subject = dates.subject_terms(request.query) if self.periods else rarest
        # The root, or in a small store one unknown word would outweigh all the known ones.
        self._weights = {term: rarity[term] ** 0.5 for term in rarest if term in subject}
        self.text, self.vector, share = NOTHING, NOTHING, 0.0
        if TEXT in request.signals:
            rows, scores = snapshot.search(dict.fromkeys(rarest, 1.0), request.scope, count)
            best, whole = scores.max(initial=1e-9), sum(map(rarity.__getitem__, rarest))
            # When even the best has few of the words, meaning is the better guide.
            # Not so around an anchor, where all is on topic and any shared word tells.
            share = _TEXT_SHARE * (
                1 if request.anchors else min(best / (_GOOD_MATCH * whole or 1), 1)
            )
            share = 1.0 if embedded is None else share
            self.text = Scores.of(rows, share * scores / best)
            self._found_by_text.update(rows.tolist())
        if self.query_vector is not None:
            self.vector = self._by_vector(self.query_vector, request, count, 1 - share)
        is_whole_scope = 0 < len(self.vector.rows) < CANDIDATES // 2
        self.searched = len(self.vector.rows) if is_whole_scope else snapshot.row_limit  # Roughly.
        both = zip(self.text, self.vector, strict=True)
        self.own = Scores.of(*(np.concatenate(parts) for parts in both))

    def _by_vector(self, query: Array, request: Request, count: int, share: float) -> Scores:
        snapshot = self._snapshot
        rows, cosines = snapshot.vectors.nearest(query, snapshot.row_filter(request.scope), count)
        ordinary = cosines[CANDIDATES - 1] if len(cosines) >= CANDIDATES else _UNRELATED_COSINE
        spread = max(cosines.max(initial=0) - ordinary, 0.05)
        values = share * ((cosines - ordinary) / spread).clip(0)
        # What was written a moment ago has no vector yet, and must not rank lower for that.
        waiting = snapshot.vectors.without_vector(self.text.rows)
        guessed = self.text.at(waiting) * share / max(1 - share, _TEXT_SHARE)
        return Scores.of(np.concatenate((rows, waiting)), np.concatenate((values, guessed)))

    def similarity(self, rows: Array) -> Array:
        """NaN where there is no vector to go by."""
        if self.query_vector is None:
            return np.full(len(rows), np.nan)
        return self._snapshot.vectors.similarity(self.query_vector, rows)

    def read(self, row: int) -> Reading:
        if row not in self._readings:
            entity = self._snapshot.catalog.entity(row)
            self._readings[row] = Reading(entity, self._weights, row in self._found_by_text)
        return self._readings[row]


def _periods(snapshot: Snapshot, query: str) -> list[dates.Period]:
    now = relations.present_moment(snapshot)
    year = times.to_datetime(now).year
    return dates.periods(query, now, range(year - 10, year + 1))
