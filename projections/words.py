"""Text to search terms. Memories and queries go through the same function, and none is syntax."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache

import tantivy

_CACHED_WORDS = 200_000
_TERM_CHARACTERS = 80

_UNSPACED = (  # Scripts written without spaces between words, and Hangul, which glues on particles.
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_LETTER = r"[\w\u0900-\u0963\u0966-\u0dff]"  # Indic vowel signs are not \w, but are in words.
# A word, an identifier, a flag, or several joined as in a path; or else one symbol, such as an emoji.
_TOKEN = re.compile(
    rf"(?:^--?)?{_LETTER}++(?>(?:[-./\\:#@']{{1,3}}{_LETTER}++)*)(?:\+\+|#(?!\w))?"
    r"|[\u2190-\u2bff\U0001f000-\U0001faff]"
)
_IDENTIFIER = re.compile(rf"{_LETTER}++(?>(?:-{_LETTER}++)*)")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^A-Z\d_-]+|\d+")
_HASH = re.compile(r"(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,}")
_ACCENT = re.compile("[\u0300-\u036f]")
_PLAIN_LETTERS = str.maketrans("øØłŁđĐı\u2019", "oOlLdDi'")

_STOP_WORDS = """a about am an and any are as at be been being but by can could did do does for from
had has have he her hers him his how i if in into is it its me my of on or our she should so than that
the their them then there these they this those to us use was we were what when where which who whom whose
why will with would you your"""


class _Memo(dict[str, str]):
    """Most words have been seen before, and a dictionary hit is the cheapest call there is."""

    def __init__(self, compute: Callable[[str], str]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> str:
        if len(self) > _CACHED_WORDS:
            self.clear()
        value = self._compute(key)
        if len(key) <= 200:
            self[key] = value
        return value


def terms(text: str) -> str:
    """The terms of a text, with spaces between them."""
    return " ".join(filter(None, map(_chunks.__getitem__, text.split())))


def query_terms(text: str) -> list[str]:
    """Its distinct terms, without stop words unless there is nothing else."""
    distinct = list(dict.fromkeys(terms(text).split()))
    return [term for term in distinct if term not in _stop_terms()] or distinct


@cache
def _stop_terms() -> frozenset[str]:
    return frozenset(terms(_STOP_WORDS).split())


def _chunk_terms(chunk: str) -> str:
    if chunk.isascii() and chunk.isidentifier() and (found := _identifier_terms(chunk)):
        return found
    if chunk.isascii():
        found = " ".join(map(_token_terms, _TOKEN.findall(chunk)))
        # An operator such as `&&` or `=>` is all that there is to find it by.
        return found or (chunk if 1 < len(chunk) < 4 and chunk.isprintable() else "")
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", chunk)).translate(_PLAIN_LETTERS)
    pieces = _UNSPACED_RUN.split(unicodedata.normalize("NFC", plain))
    spaced = (_token_terms(token) for piece in pieces[::2] for token in _TOKEN.findall(piece))
    return " ".join([*spaced, *(gram for run in pieces[1::2] for gram in _grams(run))])


def _grams(run: str) -> Iterator[str]:
    """Pairs of characters, and single ones where one can be a word."""
    for at, character in enumerate(run):
        if character >= "\u3400" or len(run) == 1:
            yield character
        if at:
            yield run[at - 1 : at + 1]


def _token_terms(token: str) -> str:
    token = token.removesuffix("'s")
    if "'" in token:
        return " ".join(_token_terms(piece) for piece in token.split("'") if len(piece) > 1)
    identifiers = _IDENTIFIER.findall(token)
    found = [_identifiers[identifier] for identifier in identifiers]
    if identifiers != [token]:
        whole = token.casefold().replace("\\", "/")
        found.append(whole[-_TERM_CHARACTERS:])
        if "/" in whole and "." in (name := whole.rpartition("/")[2]):
            found.append(name[-_TERM_CHARACTERS:])
    return " ".join(filter(None, found))


def _identifier_terms(identifier: str) -> str:
    """`refreshSession`, `refresh_session` and `refresh-session` all give the same three."""
    lowered = identifier.casefold()
    if _HASH.fullmatch(lowered):  # Short and full forms of a commit hash find each other.
        return " ".join(dict.fromkeys((lowered[:_TERM_CHARACTERS], lowered[:7])))
    parts = _PART.findall(identifier) if len(identifier) <= _TERM_CHARACTERS * 2 else [identifier]
    if len(parts) > 1:
        parts.append("".join(parts))
    return " ".join(map(_stems.__getitem__, parts))


def _stem(word: str) -> str:
    return "".join(_stemmer.analyze(word.casefold()[:_TERM_CHARACTERS]))


_stemmer = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw())
    .filter(tantivy.Filter.stemmer("english"))
    .build()
)
_chunks, _identifiers, _stems = _Memo(_chunk_terms), _Memo(_identifier_terms), _Memo(_stem)
