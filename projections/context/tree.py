"""The memory tree: which entities are its nodes, what state each is in, and where a new one goes."""

import math
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Final

import numpy as np

from eventstore import excerpts, times
from projections import derived, graph, words
from projections.columns import Array
from projections.entity import Entity
from projections.lifecycle.nodes import FIRST_CONFIDENCE, number, numbers
from projections.lifecycle.relations import present_moment
from projections.reader import Reader
from projections.retrieval.twins import overlap
from projections.snapshot import Scope, Snapshot
from projections.staleness.branches import MAINLINE_NAMES
from projections.staleness.stamps import FLAGGED

# Each type of node, and how much one matters unless it says otherwise.
IMPORTANCE: Final = {
    "constraint": 0.92,
    "dead-end": 0.85,
    "incident": 0.85,
    "decision": 0.82,
    "architecture": 0.75,
    "procedure": 0.72,
    "module": 0.62,
}
TYPES: Final = tuple(IMPORTANCE)
RULES: Final = ("constraint", "procedure")
MAX_DEPTH: Final = 10

REFS: Final = "refs"
SUPPORTS: Final = "supports"  # From evidence.
DISPUTES: Final = "disputes"  # From a candidate, until its review is settled.
COMPACTS: Final = "compacts"  # From a digest.

_TITLE_CHARACTERS = 100
_CHILDREN_NAMED = 8
_PARENTS_READ = 500
_LEAST_FIT = 0.2
_HALF_LIFE = 180 * times.DAY


def title_for(text: str) -> str:
    line = text[: _TITLE_CHARACTERS * 4].strip().partition("\n")[0]
    return excerpts.line(line, _TITLE_CHARACTERS)


def title(entity: Entity) -> str:
    name = entity.fields.get("name")
    return title_for(name if isinstance(name, str) and name != entity.type else body(entity))


def body(entity: Entity) -> str:
    """Its text, without the title if there is more."""
    text, name = derived.content(entity), entity.fields.get("name")
    return text.removeprefix(f"{name}\n") if isinstance(name, str) else text


def importance(entity: Entity) -> float:
    return min(max(number(entity, "importance", IMPORTANCE.get(entity.type, 0.5)), 0.0), 1.0)


def importances(snapshot: Snapshot, rows: Array) -> Array:
    """The `importance` of each of many rows."""
    usual = np.array([IMPORTANCE.get(kind, 0.5) for kind in snapshot.names("type", rows)])
    return numbers(snapshot, rows, "importance", usual).clip(0, 1)


def confidence(entity: Entity) -> float:
    return min(max(number(entity, "confidence", FIRST_CONFIDENCE), 0.0), 1.0)


def freshness(snapshot: Snapshot, entity: Entity) -> float:
    age = max(present_moment(snapshot) - entity.updated_at, 0)
    return max(math.exp2(-age / _HALF_LIFE), 0.2)


def status(snapshot: Snapshot, entity: Entity) -> str:
    is_target_of = partial(graph.linked, snapshot, entity, incoming=True)
    return _status(entity.type, entity.fields, is_target_of)


def statuses(snapshot: Snapshot, rows: Array) -> list[str]:
    """The `status` of each of many rows."""
    relations = graph.SUPERSEDES, DISPUTES, COMPACTS
    targets = (graph.having(snapshot, rows, name, incoming=True).tolist() for name in relations)
    tests = (dict(zip(relations, own, strict=True)).get for own in zip(*targets, strict=True))
    return list(map(_status, snapshot.names("type", rows), snapshot.fields(rows), tests))


def _status(kind: str, fields: Mapping[str, Any], is_target_of: Callable[[str], object]) -> str:
    if kind == "candidate":
        return str(fields.get("status"))
    if fields.get("archived") is True:
        return "archived"
    if kind != "tool-run" and is_target_of(graph.SUPERSEDES):
        return "superseded"
    if FLAGGED in fields:
        return "stale"
    if is_target_of(DISPUTES):
        return "needs_review"
    return "compacted" if is_target_of(COMPACTS) else "active"


def is_mainline(branch: str | None) -> bool:
    return branch is None or branch in MAINLINE_NAMES


def is_live(status: str) -> bool:
    return status in ("active", "needs_review", "compacted")


def digest_of(snapshot: Snapshot, entity: Entity) -> Entity | None:
    return next(iter(graph.linked(snapshot, entity, COMPACTS, incoming=True)), None)


def node_rows(reader: Reader, types: Sequence[str] = TYPES) -> Array:
    return reader.snapshot.rows_in(reader.scope(list(types)))


def nodes(reader: Reader, types: Sequence[str] = TYPES) -> list[Entity]:
    return reader.snapshot.entities(node_rows(reader, types))


def ancestors(reader: Reader, entity: Entity) -> Iterator[Entity]:
    """Nearest first. Merged histories can make a loop, which ends the walk."""
    seen = {entity.node}
    while len(seen) <= MAX_DEPTH:
        parent = reader.follow(entity, "@parent")
        if parent is None or parent.node in seen:
            return
        seen.add(parent.node)
        yield (entity := parent)


def children(snapshot: Snapshot, entity: Entity) -> list[Entity]:
    members = graph.linked(snapshot, entity, COMPACTS) if entity.fields.get("$digest") else []
    return members + graph.linked(snapshot, entity, "parent", incoming=True)


def summary(snapshot: Snapshot, entity: Entity) -> str:
    """Its text, then the children that it has now. Derived, so that it cannot fall behind."""
    shown = ("active", "needs_review", *(["compacted"] if entity.fields.get("$digest") else []))
    below = children(snapshot, entity)[::-1]
    named = [title(c) for c in below[: _CHILDREN_NAMED * 3] if status(snapshot, c) in shown]
    more = "; …" if len(named) > _CHILDREN_NAMED else "."
    tail = f" Includes: {'; '.join(named[:_CHILDREN_NAMED])}{more}" if named else ""
    return body(entity) + tail


def paths(snapshot: Snapshot, entity: Entity) -> list[str]:
    """The files and folders that it is about."""
    rows = snapshot.edge_rows("source", [entity.node])
    if not len(rows):
        return []
    rows = snapshot.rows_of(snapshot.catalog.edges["target"][rows])
    files = rows[snapshot.catalog.versions["type"][rows] == snapshot.catalog.codes.of("file")]
    return sorted(str(file.fields.get("path")) for file in snapshot.entities(files))


def common_path(paths: Sequence[str]) -> str | None:
    shared = posixpath.commonprefix([path.split("/") for path in paths]) if paths else []
    return "/".join(shared) or None


def parent_for(
    reader: Reader, kind: str, fields: Mapping[str, Any], recent: Sequence[Entity] = ()
) -> Entity | None:
    """The module or architecture node that fits best by path, then by title."""
    above = {"architecture": (), "constraint": (), "module": ("architecture",)}.get(
        kind, ("architecture", "module")
    )
    snapshot = reader.snapshot
    rows = snapshot.rows_in(Scope(reader.project.members, above))[-_PARENTS_READ:]
    own_terms = frozenset(words.query_terms(fields["name"]))

    def fit(node: Entity) -> float:
        by_title = overlap(own_terms, frozenset(words.query_terms(title(node))))
        return 0.6 * _path_fit(fields.get("$path"), node.fields.get("$path")) + 0.3 * by_title

    options = [*snapshot.entities(rows), *(node for node in recent if node.type in above)]
    fitting = sorted(((fit(node), at) for at, node in enumerate(options)), reverse=True)
    for node in (options[at] for score, at in fitting if score >= _LEAST_FIT):
        if status(snapshot, node) == "active" and len(list(ancestors(reader, node))) < MAX_DEPTH:
            return node
    # With no closer home, a module hangs under the project's overview.
    overviews = [node for node in options if node.fields.get("$overview")]
    return overviews[-1] if overviews and kind == "module" else None


def _path_fit(own: str | None, parents: str | None) -> float:
    if not own or not parents or not f"{own}/".startswith(f"{parents}/"):
        return 0.0
    return 0.5 + 0.5 * (parents.count("/") + 1) / (own.count("/") + 1)
