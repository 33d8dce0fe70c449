"""From a task to the passages that bear on it."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import tantivy
from msgspec import Struct
from tantivy import Occur, Query

from projections import words
from projections.source import stored, syntax
from projections.source.passages import QUALITY, Passage

_QUERY_TERMS = 32  # The rarest. A task may be a whole stack trace.
_TELLING_TERMS = 6  # A passage that has this many of the rarest terms scores about a half.
_NAMES = 12
_NAMESAKES = 12  # The most definitions that one name brings.
_TITLE_BOOST = 0.3
_FLOOR, _SHARE_OF_BEST = 0.1, 0.45

_NAME = re.compile(r"[\w$]++(?>(?:(?:\.|::|#|/|-)[\w$]++)*)")
_KIND_OF_CODE = r"(?:function|method|class|def|fn|func|struct|type|macro|helper|constant)"
_INTRODUCED = re.compile(rf"(?i)(?:[`'\"]|\b{_KIND_OF_CODE} )$")
_FOLLOWED = re.compile(rf"(?i)\(|`| {_KIND_OF_CODE}\b")


class Found(Struct, frozen=True):
    passage: Passage
    score: float  # From 0 to 1.
    named: bool = False  # Whether it defines something that was asked for by name.
    digest: int = 0  # Of the file that it was cut from.


class Search:
    """One task, against the index as it was at one moment."""

    def __init__(self, searcher: tantivy.Searcher, task: str, files: Sequence[str] = ()) -> None:
        self._searcher, self._task = searcher, task
        self._mentions = list(_NAME.finditer(task))
        self._files = [*files, *(m[0] for m in self._mentions if "." in m[0])]

    @cached_property
    def weights(self) -> dict[str, float]:
        """How rare each of the task's terms is, for those that the index has."""
        rarest = sorted(self._rarities.items(), key=lambda pair: -pair[1][1])
        return dict([(term, idf) for term, (known, idf) in rarest if known][:_QUERY_TERMS])

    def chunks(self, symbols: Iterable[str], limit: int) -> list[Found]:
        names = [*symbols, *(m[0] for m in self._mentions if self._is_name(m))]
        named = self.definitions(names, limit)
        # A plain word may be a name too. The shorter the task, the likelier it is.
        boost = min(2 / max(len(self._rarities), 1), 0.6)
        plain = (m[0] for m in self._mentions[:_QUERY_TERMS] if stored.terms(m[0]) in self.weights)
        guesses = [_term("defines", word, boost) for word in dict.fromkeys(plain)]
        titles = [_term("title", term, _TITLE_BOOST) for term in self.weights]
        query = _any([*self._terms("text"), *titles, *guesses])
        seen = {found.passage for found in named}
        others = [found for found in self._best(query, limit) if found.passage not in seen]
        return [*named, *others][:limit]

    def summaries(self, limit: int) -> list[Found]:
        return self._best(_any(self._terms("summary")), limit)

    def definitions(self, names: Iterable[str], limit: int) -> list[Found]:
        """Each name's best definition, then each one's second best, and so on."""
        known = {ending: name for name in names if (ending := self._defined_as(name))}
        by_rarity = sorted(known, key=lambda name: self._searcher.doc_freq("defines", name))
        ranked: list[tuple[int, tuple[float, int, Passage]]] = []
        for ending in by_rarity[:_NAMES]:
            # The rest of the task, and of a dotted name, tells one namesake from another.
            qualifiers = stored.terms(known[ending].removesuffix(ending)).split()
            hints = [*self._terms("text"), *(_term("text", term) for term in qualifiers)]
            query = _boosted(_term("defines", ending), [*hints, *self._file_boosts()])
            ranked += enumerate(self._hits(query, max(_NAMESAKES // len(known), 2)))
        ranked.sort(key=lambda pair: pair[0])
        distinct: dict[Passage, Found] = {}
        for place, (_, digest, passage) in ranked:
            distinct.setdefault(passage, Found(passage, round(0.98**place, 4), True, digest))
        return list(distinct.values())[:limit]

    def of_file(self, path: str, limit: int) -> list[Found]:
        hits = self._hits(_term("path", path), limit)
        return [Found(passage, 1.0, False, digest) for _, digest, passage in hits]

    @cached_property
    def _rarities(self) -> dict[str, tuple[bool, float]]:
        total, found = self._searcher.num_docs, {}
        for term in words.query_terms(stored.plain(self._task)):
            count = min(self._searcher.doc_freq("text", term), total)
            found[term] = bool(count), math.log(1 + (total - count + 0.5) / (count + 0.5))
        return found

    @cached_property
    def _par(self) -> float:
        """The raw score of a good match. Words that no file has make any match a poorer one."""
        rarities = (idf if known else idf / 2 for known, idf in self._rarities.values())
        return sum(sorted(rarities)[-_TELLING_TERMS:]) or 1.0

    def _is_name(self, mention: re.Match[str]) -> bool:
        word, (start, end) = mention[0], mention.span()
        if "/" in word or "-" in word or syntax.language_of(word):
            return False
        return (
            not (word.isalpha() and (word.islower() or (word.istitle() and start == 0)))
            or len(self._mentions) == 1
            or _INTRODUCED.search(self._task, max(start - 10, 0), start) is not None
            or _FOLLOWED.match(self._task, end) is not None
        )

    def _defined_as(self, name: str) -> str | None:
        dotted = re.sub(r"::|[#/:]", ".", name.strip().removesuffix("()"))[-300:]
        return next(
            (e for e in syntax.endings(dotted) if self._searcher.doc_freq("defines", e)), None
        )

    def _terms(self, field: str) -> list[Query]:
        return [_term(field, term) for term in self.weights]

    def _file_boosts(self) -> list[Query]:
        files = [path for path in self._files if self._searcher.doc_freq("path", path)]
        chosen = Query.term_set_query(stored.SCHEMA, "path", files)
        return [Query.const_score_query(chosen, self._par / 2)] if files else []

    def _best(self, query: Query, limit: int) -> list[Found]:
        if boosts := self._file_boosts():
            query = _boosted(query, boosts)
        found = []
        for raw, digest, passage in self._hits(query, limit + limit // 2):
            raw *= QUALITY[passage.source_type] / QUALITY["code_file"]
            found.append(Found(passage, round(raw / (raw + self._par), 4), False, digest))
        found.sort(key=lambda hit: (-hit.score, hit.passage.path, hit.passage.start_line))
        floor = max(_FLOOR, _SHARE_OF_BEST * found[0].score) if found else 0
        return [hit for hit in found[:limit] if hit.score >= floor]

    def _hits(self, query: Query, limit: int) -> Iterator[tuple[float, int, Passage]]:
        for score, address in self._searcher.search(query, max(limit, 1), count=False).hits:
            yield score, *stored.decode_passage(self._searcher.doc(address)["passage"][0])


def _term(field: str, term: str, boost: float = 1.0) -> Query:
    detail = "basic" if field in ("defines", "path") else "freq"
    query = Query.term_query(stored.SCHEMA, field, term, detail)
    return query if boost == 1 else Query.boost_query(query, boost)


def _any(queries: list[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _boosted(required: Query, extras: list[Query]) -> Query:
    return Query.boolean_query([(Occur.Must, required), *((Occur.Should, q) for q in extras)])
