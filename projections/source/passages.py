"""Cutting a file into passages, each with its lines."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec import Struct

from eventstore.blocking import Block
from projections.source import policy, syntax

if TYPE_CHECKING:
    from tree_sitter import Node

CHUNK: Final = "chunk"
SUMMARY: Final = "summary"

# The most that a passage holds, at four characters a token.
_PROSE_CHARACTERS, _CODE_CHARACTERS, _LOG_CHARACTERS = 4_800, 4_000, 2_400
_SHORT_PARAGRAPH = 60  # Such as a title, which belongs with what follows.
_LOG_CONTEXT = 3
_SUMMARY_CHARACTERS = 600

_HEADED = (".md", ".markdown", ".mdx", ".rst")
_PROSE = (*_HEADED, ".txt", ".adoc", ".org", ".tex")
# A source type, the paths that have it, and how far its word is trusted. The first match wins.
_SOURCE_TYPES = (
    ("diff", r"\.(?:diff|patch)$", 0.6),
    (
        "test_report",
        r"(?:(?:tests?[_-]?(?:report|result|output)|junit|pytest)[^/]*|test[_-]reports?/.*)"
        r"\.(?:txt|log|out|xml)$|\.tap$",
        0.6,
    ),
    ("runtime_log", r"\.log(?:\.\d+)?$", 0.5),
    ("adr", r"(?:^|/)(?:adrs?|rfcs?|decisions)\b.*\.(?:md|rst|txt)$", 1.0),
    ("architecture_doc", r"(?:architecture|design).*\.(?:md|rst|txt)$", 0.95),
    ("api_spec", r"(?:openapi|swagger)[^/]*\.(?:json|ya?ml)$|\.(?:proto|graphql)$", 0.9),
    ("readme", r"(?:^|/)(?:readme|agents|claude|memory|contributing)(?:\.(?:md|rst|txt))?$", 0.85),
    ("documentation", rf"(?:{'|'.join(map(re.escape, _PROSE))})$", 0.8),
    ("test_file", r"(?:^|/)(?:tests?/|__tests__/|test_)|[._](?:test|spec)\.\w+$", 0.65),
)
QUALITY: Final = {kind: quality for kind, _, quality in _SOURCE_TYPES} | {
    "code_file": 0.8,
    "text_file": 0.65,
}

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"([=~^*+#-])\1{2,}[ \t]*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_LOGGED_ERROR = re.compile(r"(?i)error|exception|traceback|fatal|panic|critical|\bfail")
_TEST_RESULT = re.compile(
    r"\b(?:PASS(?:ED)?|FAIL(?:ED)?|ERROR|SKIP(?:PED)?|XFAIL)\b|^(?:not )?ok\b|\.\.\. ok\b"
    r"|<testcase\b|^\s*[✓✔✕✗]|^_{3,} .* _{3,}$"
)
_LEADS_IN = ("#", "//", "/*", "*", "@")  # Comments and attributes above a definition.


class Passage(Struct, frozen=True, array_like=True, gc=False):
    path: str
    start_line: int  # From 1.
    end_line: int  # Inclusive.
    title: str
    content: str
    source_type: str
    heading_path: tuple[str, ...] = ()
    symbol: str | None = None
    defines: tuple[str, ...] = ()  # The qualified names whose definitions start here.
    layer: str = CHUNK
    proposition_type: str | None = None

    @property
    def chunk_id(self) -> str:
        layer = "" if self.layer == CHUNK else f"@{self.layer}"
        return f"{self.path}:{self.start_line}-{self.end_line}{layer}"


class Split(NamedTuple):
    chunks: list[Passage]
    summary: Passage | None
    parsed: bool  # False if some of it was not valid in its language.


class _Section(NamedTuple):
    start: int  # Lines from 0, and past the end.
    end: int
    headings: tuple[str, ...] = ()
    symbol: str | None = None


@lru_cache(maxsize=4096)
def source_type(path: str) -> str:
    lowered = path.lower()
    other = "code_file" if syntax.language_of(path) else "text_file"
    return next((kind for kind, pattern, _ in _SOURCE_TYPES if re.search(pattern, lowered)), other)


def is_minified(path: str, text: str) -> bool:
    return len(text) > 300 * (text.count("\n") + 3) and not path.lower().endswith(_PROSE)


def split(path: str, text: str, blocked: Sequence[Block] = (), root: "Node | None" = None) -> Split:
    """`root` is the text's syntax tree, if that has been made already."""
    lines, kind = policy.masked_lines(text, blocked), source_type(path)
    defined: list[syntax.Definition] = []  # The next one last.
    limit, parsed = _PROSE_CHARACTERS, True
    if language := syntax.language_of(path):
        root = root or syntax.parse(language, text)
        found, limit, parsed = (
            syntax.definitions(language, root),
            _CODE_CHARACTERS,
            not root.has_error,
        )
        if (masked := "\n".join(lines)) != text:  # The key of an object can be a secret.
            found = [d for d in found if all(name in masked for name in d.names)]
        sections = _by_symbol(lines, found)
        defined = [definition for definition in reversed(found) if definition.kind != "scope"]
    elif kind == "diff":
        sections = _by_hunk(lines)
    elif kind == "test_report":
        sections = _cut_at(lines, [n for n, line in enumerate(lines) if _TEST_RESULT.search(line)])
    elif kind == "runtime_log":
        sections, limit = _around_errors(lines), _LOG_CHARACTERS
    elif path.lower().endswith(_HEADED):
        sections = _by_heading(lines, is_markdown=not path.lower().endswith(".rst"))
    else:
        sections = _by_paragraph(lines)
    chunks, ends = [], list(accumulate(map(len, lines), initial=0))
    for first, last, headings, symbol in sections:
        title = symbol or " > ".join(headings) or posixpath.basename(path)
        for start, end, content in _parts(lines, ends, first, last, limit):
            names = []
            while defined and defined[-1].start < end:
                names.append(defined.pop().qualified)
            chunks.append(
                Passage(path, start + 1, end, title, content, kind, headings, symbol, tuple(names))
            )
    return Split(chunks, _summary(chunks, len(lines) - (not lines[-1])), parsed)


def paragraphs(lines: list[str]) -> Iterator[tuple[int, int]]:
    """The runs of lines that are not blank."""
    start = None
    for number, line in enumerate([*lines, ""]):
        if line.strip():
            start = number if start is None else start
        elif start is not None:
            yield start, number
            start = None


def _parts(
    lines: list[str], ends: list[int], start: int, end: int, limit: int
) -> Iterator[tuple[int, int, str]]:
    """Without blank lines at either end, and cut at blank lines where it is over the limit.

    `ends` has the number of characters before each line, not counting line ends.
    """
    while True:
        while start < end and not lines[start].strip():
            start += 1
        if start >= end:
            return
        stop = end
        if (most := ends[start] + start + limit) < ends[end] + end:
            fits = bisect_right(range(end), most, start, key=lambda line: ends[line] + line) - 1
            stop = next((n for n in range(fits, start, -1) if not lines[n]), max(fits, start + 1))
        while not lines[stop - 1].strip():
            stop -= 1
        content = "\n".join(lines[start:stop])
        for at in range(0, len(content), limit):  # More than once only for one very long line.
            yield start, stop, content[at : at + limit]
        start = stop


def _by_symbol(lines: list[str], found: list[syntax.Definition]) -> Iterator[_Section]:
    """A function is one section. A class has one for each member, and for what lies between."""
    owners: list[str | None] = [None] * (len(lines) + 1)
    cuts = {0, len(lines)}
    for definition in found:
        parent, start, end = definition.parent, definition.start, definition.end
        while parent and not _is_kept_whole(parent):
            parent = parent.parent
        if parent or (definition.kind == "value" and end - start < 4):
            continue
        while start not in cuts and lines[start - 1].lstrip().startswith(_LEADS_IN):
            start -= 1
        cuts.update((start, end))
        owners[start:end] = [definition.qualified] * (end - start)
    return (_Section(start, end, (), owners[start]) for start, end in pairwise(sorted(cuts)))


def _is_kept_whole(definition: syntax.Definition) -> bool:
    size = definition.node.end_byte - definition.node.start_byte
    return definition.kind == "function" and size <= _CODE_CHARACTERS


def _by_heading(lines: list[str], is_markdown: bool) -> Iterator[_Section]:
    start, fence = 0, ""
    above: dict[int, str] = {}
    underlines = ["=", "-"] if is_markdown else []
    has_front_matter = lines[0] == "---" and "---" in lines[1:]
    first = lines.index("---", 1) + 1 if has_front_matter else 0
    for number, (line, following) in enumerate(pairwise([*lines[first:], ""]), first):
        if is_markdown and (mark := _FENCE.match(line)) and "`" not in line[mark.end() :]:
            closes = mark[1].startswith(fence) and not line[mark.end() :].strip()
            fence = mark[1] if not fence else "" if closes else fence
            continue
        if fence:
            continue
        if is_markdown and (heading := _HEADING.match(line)):
            level, title = len(heading[1]), heading[2].rstrip()
            title = title.rstrip("#").rstrip() if title.rstrip("#").endswith(" ") else title
        elif line[:1].isalnum() and _UNDERLINE.fullmatch(following):
            if following[0] not in underlines and is_markdown:
                continue
            underlines = list(dict.fromkeys([*underlines, following[0]]))
            level, title = underlines.index(following[0]) + 1, line.strip()
        else:
            continue
        yield _Section(start, number, tuple(above.values()))
        start, above = number, {n: t for n, t in above.items() if n < level} | {level: title[:200]}
    yield _Section(start, len(lines), tuple(above.values()))


def _by_paragraph(lines: list[str]) -> Iterator[_Section]:
    start = size = 0
    for first, end in paragraphs(lines):
        if (size := size + sum(map(len, lines[first:end]))) >= _SHORT_PARAGRAPH:
            yield _Section(start, end)
            start, size = end, 0
    yield _Section(start, len(lines))


def _by_hunk(lines: list[str]) -> Iterator[_Section]:
    """A file's header goes with its first hunk."""
    start, has_hunk = 0, False
    changed: tuple[str, ...] = ()
    for number, (line, following) in enumerate(pairwise([*lines, ""])):
        names_file = line.startswith("--- ") and following.startswith("+++ ")
        if has_hunk and (names_file or line.startswith(("@@", "diff "))):
            yield _Section(start, number, changed)
            start, has_hunk = number, False
        if names_file:
            named = line if following.startswith("+++ /dev/null") else following
            changed = (re.sub(r"^[ab]/", "", named[4:].partition("\t")[0])[:200],)
        has_hunk |= line.startswith("@@")
    yield _Section(start, len(lines), changed)


def _cut_at(lines: list[str], cuts: list[int]) -> Iterator[_Section]:
    return (_Section(start, end) for start, end in pairwise([0, *cuts, len(lines)]))


def _around_errors(lines: list[str]) -> Iterator[_Section]:
    start = end = 0
    for number, line in enumerate(lines):
        if _LOGGED_ERROR.search(line):
            if number - _LOG_CONTEXT > end:
                yield _Section(start, end)
                start = number - _LOG_CONTEXT
            end = min(number + _LOG_CONTEXT + 1, len(lines))
    yield _Section(start, end)


def _summary(chunks: list[Passage], line_count: int) -> Passage | None:
    """The file's opening words, and the names of its parts."""
    if not chunks:
        return None
    first = chunks[0]
    blocks = (b for chunk in chunks[:3] for b in chunk.content.split("\n\n") if not chunk.symbol)
    boilerplate = r"(?i)copyright|licen[sc]e|^\s*(?:import|from|package|use|#include|#!|---|<|\[!)"
    prose = (b for b in blocks if len(b.split()) > 3 and not re.search(boilerplate, b))
    opening = " ".join(next(prose, "").split()).strip("\"'#/* ")[: _SUMMARY_CHARACTERS // 2]
    names = dict.fromkeys(
        chunk.symbol.partition(".")[0] if chunk.symbol else chunk.heading_path[-1]
        for chunk in chunks
        if chunk.symbol or chunk.heading_path
    )
    label = "Defines" if syntax.language_of(first.path) else "Covers"
    listed = f"{label}: {', '.join(names)}" if names else ""
    content = "\n".join(filter(None, (opening, listed))) or first.content
    return Passage(
        first.path,
        1,
        line_count,
        first.path,
        content[:_SUMMARY_CHARACTERS],
        first.source_type,
        layer=SUMMARY,
    )
