"""Vectors by catalog row."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from eventstore import disk
from eventstore.errors import HindlogError
from projections import derived
from projections.catalog import Catalog
from projections.columns import Array, Table, distinct, integers, look_up
from projections.text_index import RowFilter
from projections.vectors.embeddings import Embeddings
from projections.vectors.files import VectorFiles

_BATCH_TEXTS, _BATCH_CHARACTERS = 16, 4_000
_FAVOUR_CHARACTERS = 12_000  # About a third of a second's work.
_RESCORED = 2  # This many times the rows wanted are scored exactly.
_WIDENING = 8
_WAIT_SECONDS = 60

Computed = dict[int, Array]  # The passages of each text, by its hash.


class Vectors:
    def __init__(self, embeddings: Embeddings, catalog: Catalog, traits: Table) -> None:
        self.embeddings, self._catalog, self._traits = embeddings, catalog, traits
        self._waiting, self._checked_rows = integers(), 0
        self._generation: object = None

    @property
    def missing(self) -> str | None:
        return self.embeddings.missing

    @property
    def backlog(self) -> int:
        """How many texts wait for the model."""
        if self.embeddings.name is None:
            return 0
        self._waiting = self.without_vector(self._waiting_rows())
        return len(distinct(self._traits["content"][self._waiting]))

    def embed(self, texts: Sequence[str]) -> Array | None:
        """A unit vector for the opening of each text, or None without a model."""
        if (ready := self.embeddings.ready()) is None:
            return None
        openings = [ready.model.opening(text) for text in texts]
        return np.array(openings, np.float32).reshape(-1, ready.model.dimensions)

    def of_rows(self, rows: Array) -> tuple[Array, Array]:
        """The unit vector of each row's first passage, and which rows have one."""
        files, rows = self.embeddings.files(), integers(rows)
        matrix = np.zeros((len(rows), files.dimensions if files is not None else 1), np.float32)
        found = np.zeros(len(rows), bool)
        if files is not None and len(rows):
            contents = self._traits["content"][rows]
            places = files.contents.find_all("content", contents)
            known = files.contents["content"][places]
            order = np.lexsort((places, known))
            at, found = look_up(known[order], contents)
            matrix[found] = files.unit_vectors(places[order[at[found]]])
        return matrix, found

    def similarity(self, query: Array, rows: Array) -> Array:
        """The cosine of each row's closest passage; NaN where it has no vector yet."""
        files, contents = self.embeddings.files(), self._traits["content"][rows]
        cosines = np.full(len(rows), np.nan)
        if files is not None:
            known, best = _best_passages(files, query, files.contents.find_all("content", contents))
            at, has = look_up(known, contents)
            cosines[has] = best[at[has]]
        return cosines

    def nearest(self, query: Array, only: RowFilter, limit: int) -> tuple[Array, Array]:
        """Up to `limit` rows by the cosine of their closest passage, and those cosines."""
        if files := self.embeddings.files():
            distances, count = files.distances(query), limit * _RESCORED
            rows, cosines = self._scored(files, query, _least(distances, count), only)
            if len(rows) < limit // 2 and count < len(files):  # Most lay out of scope.
                among = self._in_scope(files, distances, count, only)
                places = among[_least(distances[among], count)]
                rows, cosines = self._scored(files, query, places, only)
            best = np.lexsort((-rows, -cosines))[:limit]
            return rows[best], cosines[best]
        return integers(), np.empty(0)

    def _in_scope(self, files: VectorFiles, distances: Array, count: int, only: RowFilter) -> Array:
        """Places in scope, with the `count` closest among them. Listing all takes a scan."""
        contents, wider = self._traits["content"], count * _WIDENING
        while wider < len(files) // _WIDENING:
            near = files.contents["content"][_least(distances, wider)]
            rows = self._traits.find_all("content", near)
            if len(kept := distinct(contents[rows[only.keep(rows)]])) >= count:
                return files.contents.find_all("content", kept)
            wider *= _WIDENING
        return files.contents.find_all(
            "content", contents[: only.row_limit][only.keep(slice(0, only.row_limit))]
        )

    def _scored(
        self, files: VectorFiles, query: Array, places: Array, only: RowFilter
    ) -> tuple[Array, Array]:
        known, best = _best_passages(files, query, places)
        rows = self._traits.find_all("content", known)
        rows = rows[only.keep(rows)]
        return rows, best[known.searchsorted(self._traits["content"][rows])]

    # Computing them

    def fill(
        self,
        most: int | None = None,
        progress: Callable[[int], object] | None = None,
        wait: float = _WAIT_SECONDS,
    ) -> None:
        """Embed the backlog now, or about `most` texts of it, newest first."""
        done = 0
        while (most is None or done < most) and self.has_work() and self.embeddings.ready():
            with disk.locked(self.embeddings.lock, wait):
                computed = self.compute()
                self.save(computed)
            done += len(computed)
            if progress:
                progress(len(computed))

    def fill_some(self) -> None:
        """As a favour to a search, which must not wait long, or fail on a full disk."""
        rows = self.without_vector(self._waiting_rows()[-_FAVOUR_CHARACTERS // 50 :])
        with suppress(HindlogError, OSError):
            self.fill(len(self._last_within(rows, _FAVOUR_CHARACTERS)), wait=0)

    def has_work(self) -> bool:
        return self.embeddings.name is not None and bool(len(self._next_rows()))

    def compute(self) -> Computed:
        """The next few texts. The caller holds the lock, or two would do the same ones."""
        if (ready := self.embeddings.ready()) is None:
            return {}
        rows = {self._traits["content"].item(row): row for row in self._next_rows().tolist()}
        texts = {
            content: derived.content(self._catalog.entity(row)) for content, row in rows.items()
        }
        return {content: ready.model.passages(text) for content, text in texts.items()}

    def save(self, computed: Computed) -> None:
        """Leaves out any text that has been purged since it was embedded."""
        kept = {
            c: passages for c, passages in computed.items() if len(self._traits.find("content", c))
        }
        if kept and (files := self.embeddings.files()) is not None:
            self.embeddings.pin()
            contents = [content for content, passages in kept.items() for _ in passages]
            files.append(contents, np.concatenate(list(kept.values())))

    def _next_rows(self) -> Array:
        """The last few rows that wait, dropping on the way those that others have done."""
        waiting, step = self._waiting_rows(), _BATCH_TEXTS
        while len(waiting) and not len(self.without_vector(waiting[-step:])):
            waiting, step = waiting[:-step], step * 2
        self._waiting = waiting
        rows = self.without_vector(waiting[-step:])[-_BATCH_TEXTS:]
        return self._last_within(rows, _BATCH_CHARACTERS)

    def _last_within(self, rows: Array, characters: int) -> Array:
        """The last rows, up to the one whose text passes that length in all."""
        lengths = self._traits["length"][rows[::-1]].cumsum()
        return rows[-1 - int(lengths.searchsorted(characters)) :]

    def _waiting_rows(self) -> Array:
        """Every row that lacks a vector, and maybe some that have got one."""
        files = self.embeddings.files()
        if (generation := files.generation if files is not None else None) is not self._generation:
            self._waiting, self._checked_rows, self._generation = integers(), 0, generation
        if self._checked_rows < len(self._traits):
            fresh = self._traits["content"][self._checked_rows :].nonzero()[0] + self._checked_rows
            self._waiting = np.concatenate((self._waiting, self.without_vector(fresh)))
            self._checked_rows = len(self._traits)
        return self._waiting

    def without_vector(self, rows: Array) -> Array:
        if not len(rows) or not (files := self.embeddings.files()):
            return rows
        contents = self._traits["content"][rows]
        sought = distinct(contents)
        known = distinct(files.contents["content"][files.contents.find_all("content", sought)])
        if len(known) == len(sought):
            return integers()
        # Both are in order, and few are lacking, so neither search jumps about a large array.
        lacking = sought[~look_up(known, sought)[1]]
        return integers(rows[look_up(lacking, contents)[1]])


def _least(distances: Array, count: int) -> Array:
    """Where about `count` of the least are. All that tie are taken, so order does not matter."""
    limit = int(np.bincount(distances).cumsum().searchsorted(count, "right"))
    return (distances <= limit).nonzero()[0][: count * 8]


def _best_passages(files: VectorFiles, query: Array, places: Array) -> tuple[Array, Array]:
    """The distinct texts at these places, in order of hash, and the best cosine of each."""
    cosines, contents = files.cosines(query, places).round(4), files.contents["content"][places]
    order = np.lexsort((cosines, contents))
    contents, cosines = contents[order], cosines[order]
    last = np.empty(len(contents), bool)
    last[:-1], last[-1:] = contents[1:] != contents[:-1], True
    return contents[last], cosines[last].astype(float)
