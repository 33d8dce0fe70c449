"""Scores by catalog row."""

from typing import NamedTuple

import numpy as np

from projections.columns import Array, distinct, integers


class Scores(NamedTuple):
    rows: Array  # Distinct and ascending.
    values: Array

    @classmethod
    def of(cls, rows: Array, values: Array) -> "Scores":
        """The values of a row that occurs more than once add up."""
        once = distinct(rows)
        return cls(once, np.bincount(once.searchsorted(rows), values, len(once)))

    def at(self, rows: Array) -> Array:
        """0 for a row that has no score."""
        if not len(self.rows):
            return np.zeros(rows.shape)
        places = self.rows.searchsorted(rows)
        found: Array = self.values.take(places, mode="clip") * (
            self.rows.take(places, mode="clip") == rows
        )
        return found

    def best(self, count: int) -> "Scores":
        """The highest, and the newest among equals."""
        kept = np.sort(np.lexsort((-self.rows, -self.values))[:count])
        return Scores(self.rows[kept], self.values[kept])


NOTHING = Scores(integers(), np.empty(0))
