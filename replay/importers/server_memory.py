"""The file of @modelcontextprotocol/server-memory: entities, their observations, and relations."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from eventstore.caller import Caller
from eventstore.loose import clean, strings
from eventstore.masking import Masker
from projections.graph import SUPERSEDES
from projections.lifecycle.nodes import FIRST_CONFIDENCE, NODE_TYPE
from projections.lifecycle.relations import DERIVED_FROM
from projections.vocabularies.concepts import CONCEPT, slug
from replay import json_lines
from replay.importers import Importer
from replay.importers.job import Job
from replay.importers.mirror import Edge, Record, Ref, home_of, mirror, ref

_NEEDED = {"entity": ("name", "entityType"), "relation": ("from", "to", "relationType")}
# Free text must not hide a memory, move it in the tree or widen a purge by chance.
_RESERVED = (SUPERSEDES, DERIVED_FROM, "parent")
_LINES_TRIED = 5
_LINE_BYTES = 64 << 20
_RELATION_CHARACTERS = 100


def recognises(path: Path) -> bool:
    return path.is_file() and any(item for _, item, _ in islice(_items(path), _LINES_TRIED))


def usual(_: Caller) -> Iterator[Path]:
    if named := os.environ.get("MEMORY_FILE_PATH"):
        yield Path(named)
    package = "node_modules/@modelcontextprotocol/server-memory/dist"
    yield from Path.home().glob(f".npm/_npx/*/{package}/memory.json*")


def run(path: Path, job: Job) -> None:
    home_of(job)
    mirror(job, _records(path, job))


def _items(path: Path) -> Iterator[tuple[int, dict[str, Any] | None, int]]:
    """Each with its line's number and size."""
    for number, line in json_lines.numbered(path.open("rb"), _LINE_BYTES):
        yield number, _parsed(line or b""), len(line or b"")


def _parsed(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        item: dict[str, Any] = json.loads(line.decode())
        if all(isinstance(item[key], str) for key in _NEEDED[item["type"]]):
            return item | {key: clean(item[key]) for key in _NEEDED[item["type"]]}
    return None


def _records(path: Path, job: Job) -> Iterator[Record]:
    """The file is read twice, because an entity's relations come after all the entities."""
    at, edges = path.stat().st_mtime_ns // 1000, defaultdict[str, list[Edge]](list)
    kinds: dict[str, str] = {}
    for number, item, _ in _items(path):
        if item is None:
            problem = f"{path}, line {number}, is not a whole entity or relation in UTF-8."
            job.skip("unreadable line", problem)
        elif item["type"] == "entity":
            kinds[item["name"]] = kinds.get(item["name"]) or item["entityType"]
        else:
            edges[item["from"]].append(_edge(item["relationType"], item["to"]))
            # An end may name no entity. The relation is still something that was known.
            kinds.setdefault(item["from"], "")
            kinds.setdefault(item["to"], "")
    for name, kind in kinds.items():
        fields = {"name": name, "kind": kind}
        yield Record(_concept(name), fields, at, edges.pop(name, []), path.name)
    for _, item, size in _items(path):
        job.advance(size)
        if item and item["type"] == "entity":
            name = item["name"]
            for text in strings(item.get("observations")):
                # An observation seldom repeats its subject, and a search would miss it by that.
                content = text if name.casefold() in text.casefold() else f"{name}: {text}"
                yield Record(
                    ref("fact", "server-memory", name, text),
                    {"content": content, "confidence": FIRST_CONFIDENCE, NODE_TYPE: "fact"},
                    at,
                    [Edge(DERIVED_FROM, _concept(name))],
                    path.name,
                    fixed=True,
                )


def _concept(name: str) -> Ref:
    return Ref(CONCEPT, slug(Masker().text(name)), name)


def _edge(wording: str, to: str) -> Edge:
    words = re.sub(r"\W+", "_", Masker().text(wording).lower())[:_RELATION_CHARACTERS].strip("_")
    relation = f"related_{words or 'to'}" if not words or words in _RESERVED else words
    return Edge(relation, _concept(to), "" if relation == wording else wording)


IMPORTER = Importer("server-memory", recognises, run, usual)
