"""BM25 over versions: tantivy for the checkpoint, and postings in memory for the tail."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import tantivy
from msgspec import Struct
from tantivy import Occur, Query

from projections import derived, words
from projections.catalog import Catalog
from projections.columns import Array, Table, integers
from projections.entity import Entity
from projections.faults import cache_faults
from projections.term_batches import TermBatches
from projections.traits import add_traits, new_traits

_K1, _B = 1.2, 0.75  # tantivy's own, so that both halves score alike.
_WRITER_BYTES = 32 << 20
_TIES_FOLLOWED = 1_000
_TERMS_COUNTED = 20_000
_FILTERED = ("project", "type", "asserted")


class TextTotals(Struct):
    documents: int = 0
    terms: int = 0
    rows: int = 0


class RowFilter(Struct):
    """Which rows a search may return. `keep` decides; the rest lets the index skip ahead."""

    keep: Callable[[Array | slice], Array]
    row_limit: int
    codes: dict[str, list[int]]
    old_output: tuple[int, int]  # A type, and the row before which it must be asserted.


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    builder.add_integer_field("row", fast=True)
    builder.add_integer_field("project", indexed=True)
    builder.add_integer_field("type", indexed=True)
    builder.add_integer_field("asserted", indexed=True)
    return builder.build()


_SCHEMA = _schema()


class TextWriter:
    """Adds versions to the index in a checkpoint that is being built."""

    def __init__(self, folder: Path, totals: TextTotals) -> None:
        folder.mkdir(exist_ok=True)
        self.totals = TextTotals(totals.documents, totals.terms, totals.rows)
        self._folder, self._traits = folder, saved_traits(folder, totals)
        self._writer = tantivy.Index(_SCHEMA, str(folder)).writer(_WRITER_BYTES, num_threads=1)
        self._batches = TermBatches()
        self._pending: Iterable[
            tuple[int, ...]
        ] = ()  # For each text begun: its row, and `_FILTERED`.

    def add(self, catalog: Catalog, entities: Sequence[Entity]) -> None:
        """`entities` are the catalog's last rows. They are indexed a batch later."""
        self._index_pending()
        texts = list(map(derived.searched_content, entities))
        add_traits(self._traits, entities, texts)
        rows = slice(self.totals.rows, len(self._traits))
        columns = (catalog.versions[name][rows].tolist() for name in _FILTERED)
        self._batches.begin(list(map(derived.indexed_text, entities, texts)))
        self._pending = zip(range(rows.start, rows.stop), *columns, strict=True)
        self.totals.rows = rows.stop

    def _index_pending(self) -> None:
        found = zip(self._batches.finish(), self._pending, strict=True)
        for terms, (row, project, kind, asserted) in found:
            if terms:
                document = tantivy.Document()
                document.add_text("terms", terms)
                document.add_integer("row", row)
                document.add_integer("project", project)
                document.add_integer("type", kind)
                if asserted:
                    document.add_integer("asserted", 1)
                self._writer.add_document(document)
                self.totals.documents += 1
                self.totals.terms += terms.count(" ") + 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with closing(self._batches):
            if not failure:
                self._index_pending()
        self._writer.commit()
        self._writer.wait_merging_threads()
        self._traits.save(self._folder)


def saved_traits(folder: Path | None, totals: TextTotals) -> Table:
    traits = new_traits()
    if folder and totals.rows:
        with cache_faults:
            traits.load(folder, totals.rows)
    return traits


class TextIndex:
    def __init__(self, catalog: Catalog, folder: Path | None, totals: TextTotals) -> None:
        self._catalog, self._folder, self._saved = catalog, folder, totals
        self._first_row = len(catalog.versions)
        self._lengths = array("i")  # Of each tail row that is indexed so far.
        self._recent = TextTotals()
        self._counted: dict[str, int] = {}  # How many of the checkpoint's versions have a term.
        # For each term: a row past `_first_row`, how often it has the term, and so on.
        self._postings: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))

    def rarity(self, terms: Iterable[str]) -> dict[str, float]:
        """The inverse document frequency of each term."""
        counts = self.frequency(terms)
        total = self._saved.documents + self._recent.documents
        return {term: _idf(count, total) for term, count in counts.items()}

    def frequency(self, terms: Iterable[str]) -> dict[str, int]:
        """How many versions have each term."""
        self._index_tail()
        return {term: sum(self._frequencies(term)) for term in terms}

    def search(
        self, weights: Mapping[str, float], only: RowFilter, limit: int
    ) -> tuple[Array, Array]:
        """The best rows for any of the weighted terms, and their scores; newer first among equals."""
        self._index_tail()
        total = self._saved.documents + self._recent.documents
        boosts, tail_weights = {}, {}
        for term, weight in weights.items():
            saved, recent = self._frequencies(term)
            weighted = weight * _idf(saved + recent, total)
            if saved:  # tantivy multiplies by its own idf, which knows nothing of the tail.
                boosts[term] = weighted / _idf(saved, self._saved.documents)
            if recent:
                tail_weights[term] = weighted
        halves = self._search_saved(boosts, only, limit), self._search_tail(tail_weights, only)
        rows, scores = (np.concatenate(parts) for parts in zip(*halves, strict=True))
        scores = scores.round(4)
        best = np.lexsort((-rows, -scores))[:limit]
        return rows[best], scores[best]

    def _frequencies(self, term: str) -> tuple[int, int]:
        if (saved := self._counted.get(term)) is None:
            if len(self._counted) > _TERMS_COUNTED:
                self._counted.clear()
            with cache_faults:
                saved = self._searcher.doc_freq("terms", term) if self._saved.documents else 0
            self._counted[term] = saved
        return saved, len(self._postings.get(term, ())) // 2

    @cached_property
    def _searcher(self) -> tantivy.Searcher:
        index = tantivy.Index.open(str(self._folder))
        index.config_reader("manual")  # Or a thread polls the folder for as long as we run.
        return index.searcher()

    def _search_saved(
        self, boosts: dict[str, float], only: RowFilter, limit: int
    ) -> tuple[Array, Array]:
        if not boosts:
            return integers(), np.empty(0)
        any_term = Query.boolean_query(
            [
                (
                    Occur.Should,
                    Query.boost_query(Query.term_query(_SCHEMA, "terms", term, "freq"), boost),
                )
                for term, boost in boosts.items()
            ]
        )
        # Unfiltered, tantivy can skip whole blocks; and most searches cover most of a store.
        spread = min(max(self._saved.rows / max(only.row_limit, 1), 1), 4)  # For an earlier moment.
        query, asked = any_term, int((limit + limit // 2 + 8) * spread)
        while True:
            with cache_faults:
                hits = self._searcher.search(query, asked, count=False).hits
                found = self._searcher.fast_field_values("row", [address for _, address in hits])
            rows, scores = np.array(found, np.int64), np.array([score for score, _ in hits])
            kept = only.keep(rows)
            rows, scores = rows[kept], scores[kept]
            if len(hits) < asked:
                return rows, scores
            if len(rows) < limit:
                query = _filtered(any_term, only)
            elif scores[limit - 1] > hits[-1][0] or asked > limit + _TIES_FOLLOWED:
                return rows, scores
            asked *= 4

    def _search_tail(self, weights: dict[str, float], only: RowFilter) -> tuple[Array, Array]:
        if not weights:
            return integers(), np.empty(0)
        totals = self._saved if self._saved.documents else self._recent
        pairs = [np.array(self._postings[term]).reshape(-1, 2) for term in weights]
        offsets, counts = np.concatenate(pairs).T
        weight = np.repeat(list(weights.values()), [len(pair) for pair in pairs])
        length = np.array(self._lengths)[offsets] * (totals.documents / totals.terms)
        gains = weight * counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * length))
        scores = np.bincount(offsets, gains)
        offsets = scores.nonzero()[0]
        offsets = offsets[only.keep(offsets + self._first_row)]
        return offsets + self._first_row, scores[offsets]

    def _index_tail(self) -> None:
        for offset in range(len(self._lengths), len(self._catalog.versions) - self._first_row):
            entity = self._catalog.entity(self._first_row + offset)
            text = derived.indexed_text(entity, derived.searched_content(entity))
            terms = words.terms(text).split()
            for term, count in Counter(terms).items():
                self._postings[term].extend((offset, count))
            self._lengths.append(len(terms))
            self._recent.documents += bool(terms)
            self._recent.terms += len(terms)


def _filtered(query: Query, only: RowFilter) -> Query:
    def before(row: int) -> Query:
        return Query.range_query(_SCHEMA, "row", tantivy.FieldType.Integer, 0, row, True, False)

    conditions = [before(only.row_limit)]
    conditions += [Query.term_set_query(_SCHEMA, f, c) for f, c in only.codes.items()]
    unscored = (Query.const_score_query(condition, 0.0) for condition in conditions)
    clauses = [(Occur.Must, part) for part in (query, *unscored)]
    kind, row = only.old_output
    if row:
        old = [(Occur.Must, before(row)), (Occur.Must, Query.term_query(_SCHEMA, "type", kind))]
        old.append((Occur.MustNot, Query.term_query(_SCHEMA, "asserted", 1)))
        clauses.append((Occur.MustNot, Query.boolean_query(old)))
    return Query.boolean_query(clauses)


def _idf(frequency: int, documents: int) -> float:
    return math.log(1 + (documents - frequency + 0.5) / (frequency + 0.5))
