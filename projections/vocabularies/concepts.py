"""Concepts: their ids, their references to files, and their tree."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Final

from eventstore import builders
from eventstore.builders import Description
from eventstore.checkout import opaque
from projections.columns import Array
from projections.draft import Draft, Tie
from projections.entity import Entity
from projections.reader import Reader
from projections.snapshot import Snapshot

CONCEPT: Final = "concept"
PARENT: Final = "@parent"
FILE_REFS: Final = "file_refs"
CREATED_BY_TASK: Final = "$created_by_task"

_SLUG_CHARACTERS = 120
# What may follow a path: `:10-20`, `#L10`, `::name`, or a remark such as ` (lines 1-9)`.
_PLACE = re.compile(r"::|#|:\s?L?\d|(?<=\w\w):[^\W\d]|,?\s[(\[]|,?\s(?:lines?\s|L)\d|\s[-\u2014]\s")
# The same signs within a name, as in `C#/a.cs`, `old (2)/a.py` and `Design - v2.md`.
_MORE_OF_A_NAME = re.compile(
    r"(?:#|\s[(\[][^()\[\]]{1,80}[)\]]|\s-\s[\w-]{1,80})(?:[/\\]|\.[A-Za-z])"
)
_EXTENSION = re.compile(r"\.\w{1,8}$")
_SYMBOL = re.compile(r"(?:::|#)(?!L?\d)([\w$]+(?:(?:\.|::)[\w$]+)*)$")


def slug(name: str) -> str:
    """MegaMemory's rule, but for every script, and with `C++` and `C#` told from `C`."""
    text = re.sub(r"(?<=[^\W\d_])\+\+", "pp", spelling(name))
    text = re.sub(r"(?<=[^\W\d_])#(?!\w)", "sharp", text)
    kept = "".join(c for c in text if c == "-" or unicodedata.category(c)[0] in "LNM")
    words = re.sub("-+", "-", kept).strip("-")
    if not any(map(str.isalnum, words)) or len(words) > _SLUG_CHARACTERS:
        return distinct_slug(words[:_SLUG_CHARACTERS] if words[:1].isalnum() else CONCEPT, name)
    return words


def distinct_slug(stem: str, name: str) -> str:
    return f"{stem}-{opaque(spelling(name))[:6]}"


def spelling(name: str) -> str:
    """Names that differ only in case or in what parts their words are one name."""
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-")


def split_ref(ref: str) -> tuple[str, str]:
    """The path in a file reference, or "" if it has none, and the rest."""
    ref = ref.strip()
    if "://" in ref:
        return "", ref
    cuts = (place.start() for place in _PLACE.finditer(ref))
    cut = next((at for at in cuts if _ends_the_path(ref, at)), len(ref))
    return ref[:cut].rstrip(), ref[cut:]


def _ends_the_path(ref: str, at: int) -> bool:
    return bool(_EXTENSION.search(ref[max(at - 9, 0) : at]) or not _MORE_OF_A_NAME.match(ref, at))


def stored_refs(reader: Reader, refs: Iterable[str]) -> list[str]:
    """As they were given, but that a path under the project's root is made relative to it."""
    stored = []
    for ref in filter(str.strip, refs):
        path, rest = split_ref(ref)
        is_rooted = path and (relative := reader.path(path)) != builders.canonical_path(path)
        stored.append(relative + rest if is_rooted else ref)
    return stored


def cited(reader: Reader, entity: Entity, refs: Any) -> dict[str, list[Description]]:
    """By its key, what each of the references is about: a file, or a file and a symbol in it."""
    project, found = reader.project_of(entity), {}
    for ref in refs if isinstance(refs, list) else ():
        path, rest = split_ref(ref) if isinstance(ref, str) else ("", "")
        if path:
            named = [builders.file(project.id, path := reader.path(path, project))]
            if symbol := _SYMBOL.match(rest):
                named.append(builders.symbol(path, symbol[1]))
            found[named[-1].key] = named
    return found


def standing_refs(entity: Entity) -> list[Any]:
    """Its list of references, and any that dispute it."""
    rivals = entity.conflicts().get(FILE_REFS, ())
    return [entity.fields.get(FILE_REFS), *(refs for _, refs in rivals)]


def file_ties(draft: Draft, entity: Entity, refs: Any, earlier: Iterable[Any]) -> list[Tie]:
    """Edges to the code that `refs` names, and none to what only an `earlier` list did."""
    project, wanted, ties = draft.project_of(entity), cited(draft, entity, refs), []
    for named in wanted.values():
        *_, subject = (draft.mention(description, project) for description in named)
        ties.append(Tie("refs", subject))
    dropped = {key for listed in earlier for key in cited(draft, entity, listed)} - wanted.keys()
    for key in sorted(dropped):
        if code := draft.within(project, key, hidden=True):
            ties.append(Tie("refs", code, removed=True))
    return ties


def ancestors(snapshot: Snapshot, entity: Entity) -> list[Entity]:
    """Nearest first, removed ones too. If moves made elsewhere closed a ring, it ends with itself."""
    found: dict[int, Entity] = {}
    while edges := snapshot.edges("source", entity.node, PARENT[1:]):
        parent = snapshot.at_node(edges[0].target, hidden=True)
        if parent is None or parent.type != CONCEPT or parent.node in found:
            break
        entity = found[parent.node] = parent
    return list(found.values())


def parent_of(snapshot: Snapshot, entity: Entity) -> Entity | None:
    """Its nearest live ancestor. In a ring, the concept with the least id is the root."""
    live = [ancestor for ancestor in ancestors(snapshot, entity) if not ancestor.hidden]
    if not live or min(live, key=lambda e: e.id).node == entity.node:
        return None
    return live[0]


def children_of(snapshot: Snapshot, entity: Entity) -> list[Entity]:
    """By name. The children of a removed concept stand in its place."""
    children, waiting, seen = list[Entity](), [entity], {entity.node}
    while waiting:
        found = snapshot.edge_rows("target", [waiting.pop().node], PARENT[1:])
        nodes = set(snapshot.catalog.edges["source"][found].tolist())
        for child in snapshot.entities(snapshot.rows_of(list(nodes - seen), hidden=True)):
            seen.add(child.node)
            if child.type == CONCEPT:
                (waiting if child.hidden else children).append(child)
    ring = {e.node for e in ancestors(snapshot, entity)} if children else set()
    return by_name(c for c in children if c.node not in ring or parent_of(snapshot, c))


def roots(snapshot: Snapshot, rows: Array) -> list[Entity]:
    """By name. `rows` are all the live concepts of some projects."""
    row_of = dict(zip(snapshot.catalog.versions["node"][rows].tolist(), rows.tolist(), strict=True))
    edges, found = snapshot.catalog.edges, snapshot.edge_rows("source", list(row_of), PARENT[1:])
    parents = dict(
        zip(edges["source"][found].tolist(), edges["target"][found].tolist(), strict=True)
    )
    # Nearly all hang from a parentless concept by live ones. Only the rest need a walk.
    below: dict[int | None, list[int]] = {}
    for node in row_of:
        below.setdefault(parents.get(node), []).append(node)
    tops = below.pop(None, [])
    waiting = list(tops)
    while waiting:
        waiting += below.pop(waiting.pop(), [])
    unsure = snapshot.entities(row_of[node] for nodes in below.values() for node in nodes)
    lifted = [entity for entity in unsure if parent_of(snapshot, entity) is None]
    return by_name([*snapshot.entities(row_of[node] for node in tops), *lifted])


def name_of(entity: Entity) -> str:
    return str(entity.fields.get("name", entity.id))


def by_name(entities: Iterable[Entity]) -> list[Entity]:
    return sorted(entities, key=lambda entity: (name_of(entity).casefold(), entity.id))
