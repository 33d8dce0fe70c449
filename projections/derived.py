"""What follows from an entity's fields. None of it is logged, so a better rule improves history."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, Final, NamedTuple

from eventstore.events import INTERNAL, REFERENCE
from projections.entity import ALIAS, DISPUTED, Entity
from projections.keys import hashed, label_of, node_of

# Bookkeeping that no search or count shows.
INTERNAL_TYPES: Final = frozenset({"worktree"})

STAMPED: Final = hashed("\0stamped")  # The label of a memory that can go stale.
DOUBTED: Final = hashed("\0doubted")  # And of one that someone flagged as stale.
WORKTREE: Final = hashed("\0worktree")  # The label of every worktree.

_NAMING_FIELDS = ("id", "name", "path", "qualified_name")
_LEADING_FIELDS = ("name", "summary", "content", "body")
_NOT_TEXT = frozenset({"id", "role", "status", "source", "source_ref", "root"})
_GENERATED_ID = re.compile(r"[a-z-]+:[0-9a-f]{16}")

# Each pattern starts with a plain character or class, which lets the search skip ahead; so what
# must come before a match is asked for after its first character.
_VOLATILE = [
    re.compile(pattern)
    for pattern in (
        r"/(?<![\w.].)(?:private/)?(?:tmp|var/folders|var/tmp)/\S*",  # Temporary paths.
        r"\\(?<=[A-Za-z]:.)(?:[^\\\n]{1,80}\\){0,8}?Te?mp\\\S*",
        r"[0-9a-f](?<![^\W_].)(?:(?<=0)x[0-9a-fA-F]++"  # Addresses and ids.
        r"|(?:(?<=\d)|(?=[a-f-]{0,40}\d))[0-9a-f]{6,}+(?>(?:-[0-9a-f]{4,}+)*)(?![^\W_]))",
        r"[0-9](?<![\d.].)(?:\d{3}-\d\d-\d\d(?:[T ][\d:.,]++(?:Z|[+-]\d\d:?\d\d)?)?"  # Dates.
        r"|\d?:\d\d:\d\d[\d.,]*+"  # Times, and then timings such as 1m 3.5s.
        r"|(?<![^\W_].)\d*+(?:[hm] ?\d++){0,2}(?:[.,]\d++)? ?"
        r"(?:[nµμum]?s|secs?|(?:milli)?seconds?|minutes?|mins?)\b"
        r"|(?i:(?<=\bline .)|(?<=\bcol .)|(?<=\bcolumn .)|(?<=\bpid[ =].)|(?<=\bport .))\d*+)",
        r":(?<=[\w)\]].)\d++(?::\d++)?",  # Places in files.
        r"\((?<=\w.)\d++, ?\d++\)",
        r"\n[ \t>]{0,20}\d++ ?\|",  # The gutter of a quoted source line.
    )
]


def node_for(reference: Any, project: str) -> int | None:
    """The node that a stored reference points at, or None if it is no reference."""
    if isinstance(reference, str):
        return node_of(project, reference)
    if isinstance(reference, list) and len(reference) == 2:
        return node_of(*reference)
    return None


class _Shape(NamedTuple):
    """What follows from the names of the fields alone, which most entities share with many."""

    references: list[str]
    naming: list[str]
    aliases: list[str]
    texts: list[str]  # The main ones first.
    labels: list[int]


@lru_cache(maxsize=256)
def _shape(*fields: str) -> _Shape:
    lesser = sorted(set(fields) - _NOT_TEXT - set(_LEADING_FIELDS))
    return _Shape(
        [name for name in fields if name.startswith(REFERENCE)],
        [name for name in fields if name in _NAMING_FIELDS],
        [name.removeprefix(ALIAS) for name in fields if name.startswith(ALIAS)],
        [name for name in _LEADING_FIELDS if name in fields]
        + [name for name in lesser if not name.startswith((REFERENCE, INTERNAL))],
        [STAMPED] * any(name.startswith(("$code:", "$stale")) for name in fields)
        + [DOUBTED] * ("$stale" in fields),
    )


def implied_edges(entity: Entity, node: int) -> dict[str, tuple[int, str, int]]:
    """The edges that its fields stand for, as (source, relation, target) by field."""
    edges = {}
    for name in _shape(*entity.fields).references:
        if (target := node_for(entity.fields[name], entity.project)) is not None:
            edges[name] = node, name[1:], target
    # A link that is an entity of its own also joins its two ends directly.
    if entity.type == "link" and not entity.hidden and "@from" in edges and "@to" in edges:
        relation = str(entity.fields.get("relation", "related_to"))
        edges[""] = (edges["@from"][2], relation, edges["@to"][2])
    return edges


def names(entity: Entity) -> list[str]:
    """All that the entity can be asked for by, word for word."""
    shape = _shape(*entity.fields)
    values = map(entity.fields.__getitem__, shape.naming)
    return [entity.key, *(value for value in values if isinstance(value, str)), *shape.aliases]


def labels(entity: Entity) -> set[int]:
    shape = _shape(*entity.fields)
    found = {label_of(entity.key), *shape.labels}
    if shape.naming or shape.aliases:
        found.update(map(label_of, names(entity)))
    if entity.type == "worktree":
        found.add(WORKTREE)
    return found | {DISPUTED} if len(entity.heads) > 1 and entity.conflicts() else found


def series(entity: Entity) -> int:
    """Equal for retries of one run, and for repeats of one failure. Else 0."""
    fields = entity.fields
    if entity.type == "tool-run" and "command" in fields:
        alike = entity.project, fields["command"], fields.get("@task"), fields.get("@session")
        return hashed("\0".join(map(str, alike)))
    if entity.type == "error":
        return fingerprint(failure_text(entity))
    return 0


def failure_text(error: Entity) -> str:
    return f"{error.fields.get('summary', '')}\n{error.fields.get('details', '')}"


def fingerprint(failure: str) -> int:
    """Ignores line numbers, addresses, temporary paths and timings."""
    for volatile in _VOLATILE:
        failure = volatile.sub("#", failure)
    return hashed(" ".join(failure.split()))


def content(entity: Entity) -> str:
    """Its text, as a reader should see it: each distinct piece once, the main ones first."""
    fields = entity.fields
    if (
        entity.type == "episode"
        and isinstance(said := fields.get("content"), str)
        and len(fields) < 4
    ):
        return said
    ordered = [fields[name] for name in _shape(*fields).texts]
    return "\n".join(dict.fromkeys(_texts(ordered))) or entity.id


def main_texts(entity: Entity) -> list[str]:
    """Its name and what it says, without lesser fields such as a category, unless they are all."""
    fields = entity.fields
    names = ("path",) if entity.type == "file" else (*_LEADING_FIELDS, "command", "path")
    texts = _texts([fields.get(name) for name in names])
    return list(dict.fromkeys(filter(str.strip, texts))) or content(entity).splitlines()


def searched_content(entity: Entity) -> str:
    """Its content, or nothing if a search should never find it."""
    if entity.hidden or entity.type in INTERNAL_TYPES:
        return ""
    text = content(entity)
    # Sessions and projects are made on demand, and say nothing until someone describes them.
    if entity.type == "project":
        return "" if text == entity.fields.get("name", entity.id) else text
    return "" if entity.type == "session" and text == entity.id else text


def indexed_text(entity: Entity, searched: str) -> str:
    """Its searched content, and its id if someone chose that."""
    entity_id = entity.id
    if (
        not searched
        or entity.type == "file"
        or searched == entity_id
        or _GENERATED_ID.fullmatch(entity_id)
    ):
        return searched
    return f"{searched}\n{entity_id.removeprefix(f'{entity.type}:')}"


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for item in values:
        if isinstance(item, str):
            yield item
        elif isinstance(item, list | dict):
            yield from _texts(item.values() if isinstance(item, dict) else item)
