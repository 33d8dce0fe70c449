"""Looking at the memory tree."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Struct

from eventstore import excerpts, times
from projections import graph
from projections.context import tree
from projections.context.verification import CHECKED_BY
from projections.entity import RETRACTED, Entity
from projections.marks import marks
from projections.reader import Reader
from server.registry import Id, QueryText, Read, doc, reads
from server.tools.memory_engine.nodes import Kind, Node, kind_of, node, shown, status_of, type_of

_LISTED = 20
_TREE_EDGES = ("parent", tree.SUPPORTS, CHECKED_BY, tree.COMPACTS)
_CONFLICTS = (graph.SUPERSEDES, tree.DISPUTES, "contradicts", "may_contradict")


class InspectMemory(Read, kw_only=True):
    memory_id: Id
    inspection_depth: Annotated[int, doc("Levels of children.", clamp=(1, 5))] = 1
    include_evidence: bool = False
    current_task: Annotated[QueryText | None, doc("", unlisted=True)] = None


class Relation(Struct):
    relation: str
    direction: Literal["outgoing", "incoming"]
    id: str
    kind: str
    title: str
    status: str


class Evidence(Struct, omit_defaults=True):
    id: str
    at: str
    source: str | None = None
    content: str | None = None


class Inspected(Struct):
    memory: Node
    files: list[str]
    children: list[Node]
    related_memories: list[Relation]
    evidence_refs: list[Evidence]
    conflicts: list[Relation]
    inspection_trace: list[str]
    confidence_assessment: dict[str, Any]


@reads("memory-engine")
def inspect_memory(args: InspectMemory, reader: Reader) -> Inspected:
    """One memory of any type, with its children, relations, evidence and conflicts."""
    snapshot, entity = reader.snapshot, reader.require(args.memory_id, hidden=True)
    memory = shown(reader, [entity], 10_000)[0]
    if entity.hidden and entity.type != "candidate":
        memory.status = "retracted"
    below = list(
        islice(_descendants(reader, [entity], args.inspection_depth, {entity.node}), _LISTED + 1)
    )
    relations = list(_relations(reader, entity))
    conflicts = [
        r for r in relations if r.relation in _CONFLICTS or r.status in ("stale", "superseded")
    ]
    evidence = graph.linked(snapshot, entity, tree.SUPPORTS, incoming=True)
    evidence += graph.linked(snapshot, entity, CHECKED_BY)
    reader.truncated |= max(len(below), len(evidence)) > _LISTED
    trace = [
        f"Written by {entity.by.tool}, in {len(snapshot.history(entity.node))} version(s).",
        *(str(entity.fields[name]) for name in ("$reason", RETRACTED) if name in entity.fields),
        f"Looked {args.inspection_depth} level(s) down. Evidence: {len(evidence)} item(s).",
    ]
    return Inspected(
        memory,
        tree.paths(snapshot, entity),
        shown(reader, [child for child, _ in below[:_LISTED]], 300),
        [relation for relation in relations if relation not in conflicts],
        [_evidence(item, args.include_evidence) for item in evidence[-_LISTED:]],
        conflicts,
        trace,
        {
            "confidence": memory.confidence,
            "status": memory.status,
            "freshness": round(tree.freshness(snapshot, entity), 2),
            "label": entity.fields.get("$label"),
        },
    )


def _descendants(
    reader: Reader, parents: list[Entity], levels: int, seen: set[int]
) -> Iterator[tuple[Entity, Entity]]:
    """Each with its parent, depth first. A compacted node comes under its digest."""
    for parent in parents if levels else ():
        for child in tree.children(reader.snapshot, parent):
            digest = tree.digest_of(reader.snapshot, child)
            if child.node not in seen and (digest is None or digest.node == parent.node):
                seen.add(child.node)
                yield child, parent
                yield from _descendants(reader, [child], levels - 1, seen)


def _relations(reader: Reader, entity: Entity) -> Iterator[Relation]:
    snapshot = reader.snapshot
    for outgoing in (True, False):
        rows = snapshot.edge_rows("source" if outgoing else "target", [entity.node])
        reader.truncated |= len(rows) > _LISTED * 5
        for edge in map(snapshot.edge, rows[-_LISTED * 5 :].tolist()):
            if edge.relation in _TREE_EDGES or edge.relation.startswith("$"):
                continue
            other = snapshot.at_node(edge.target if outgoing else edge.source)
            if other and other.type not in ("file", "evidence") and edge.relation != "rival":
                yield Relation(
                    edge.relation,
                    "outgoing" if outgoing else "incoming",
                    other.id,
                    kind_of(other),
                    tree.title(other),
                    tree.status(snapshot, other),
                )


def _evidence(item: Entity, in_full: bool) -> Evidence:
    source = item.fields.get("command") or item.fields.get("source")
    content = excerpts.within(tree.body(item), 2_000) if in_full else None
    return Evidence(
        item.id, times.iso(item.created_at), source and excerpts.within(str(source), 200), content
    )


class MemoryTree(Read, kw_only=True):
    root_id: Annotated[Id | None, doc("Default: every root.")] = None
    limit: Annotated[int, doc("", clamp=(1, 200))] = 100
    include_inactive: Annotated[bool, doc("Superseded, stale and archived nodes too.")] = False


class Branch(Struct, omit_defaults=True):
    outline: str
    id: str
    kind: str
    status: str
    depth: int
    marks: dict[str, Any] = {}


class Tree(Struct):
    nodes: list[Branch]


@reads("memory-engine")
def memory_tree(args: MemoryTree, reader: Reader) -> Tree:
    """The memory tree as an outline, each node followed by its children."""
    listed = list(islice(_outline(reader, args), args.limit + 1))
    reader.truncated |= len(listed) > args.limit
    branches = []
    for entity, depth in listed[: args.limit]:
        reader.shown.append(entity)
        outline, status = f"{'· ' * depth}{tree.title(entity)}", status_of(reader, entity)
        branches.append(
            Branch(outline, entity.id, kind_of(entity), status, depth, marks(reader, entity))
        )
    return Tree(branches)


def _outline(reader: Reader, args: MemoryTree) -> Iterator[tuple[Entity, int]]:
    snapshot, seen = reader.snapshot, set[int]()
    if args.root_id:
        rows = np.array([reader.require(args.root_id).row])
    else:
        # True roots first. Any node that they do not reach, as in a loop, then starts a tree itself.
        rows = tree.node_rows(reader, [*tree.TYPES, "concept"])
        is_below = graph.having(snapshot, rows, "parent")
        is_below |= graph.having(snapshot, rows, tree.COMPACTS, incoming=True)
        is_lesser = snapshot.catalog.versions["type"][rows] != snapshot.catalog.codes.of(
            "architecture"
        )
        rows = rows[np.lexsort((-tree.importances(snapshot, rows), is_lesser, is_below))]
    for top in map(snapshot.catalog.entity, rows.tolist()):
        if top.node in seen:
            continue
        seen.add(top.node)
        depths = {top.node: 0}
        for entity, parent in [(top, None), *_descendants(reader, [top], tree.MAX_DEPTH, seen)]:
            depths[entity.node] = depths[parent.node] + 1 if parent else 0
            if args.include_inactive or tree.is_live(tree.status(snapshot, entity)):
                yield entity, depths[entity.node]


class ListMemories(Read, kw_only=True):
    kinds: Annotated[list[Kind], doc("Default: all.")] = []
    order: Literal["importance", "recent"] = "importance"
    limit: Annotated[int, doc("", clamp=(1, 100))] = 20


class Listed(Struct):
    nodes: list[Node]


@reads("memory-engine")
def list_memories(args: ListMemories, reader: Reader) -> Listed:
    """The live nodes of the memory tree, by kind."""
    snapshot = reader.snapshot
    rows = tree.node_rows(reader, [type_of(kind) for kind in args.kinds] or tree.TYPES)
    keys = [-snapshot.catalog.versions["updated"][rows]]
    keys += [-tree.importances(snapshot, rows)] if args.order == "importance" else []
    found = map(snapshot.catalog.entity, rows[np.lexsort(keys)].tolist())
    live = (entity for entity in found if tree.is_live(tree.status(snapshot, entity)))
    listed = list(islice(live, args.limit + 1))
    reader.truncated |= len(listed) > args.limit
    return Listed(shown(reader, listed[: args.limit]))


class ListCandidates(Read, kw_only=True):
    limit: Annotated[int, doc("", clamp=(1, 100))] = 20


class Waiting(Struct, omit_defaults=True):
    id: str
    kind: str
    status: str
    title: str
    summary: str
    reason: str
    disputes: Node | None = None


class Candidates(Struct):
    candidates: list[Waiting]


@reads("memory-engine")
def list_candidates(args: ListCandidates, reader: Reader) -> Candidates:
    """What waits for promote_candidate: reviews first, then what a gate held back, newest first."""
    found = [e for e in tree.nodes(reader, ["candidate"]) if e.fields.get("status") != "expired"]
    found.sort(key=lambda e: (e.fields.get("status") == "needs_review", e.row), reverse=True)
    reader.truncated |= len(found) > args.limit
    waiting = []
    for entity in found[: args.limit]:
        view, rival = shown(reader, [entity])[0], reader.follow(entity, "@rival")
        kind, reason = (str(entity.fields.get(name, "")) for name in ("$kind", "$reason"))
        waiting.append(
            Waiting(
                view.id,
                kind,
                view.status,
                tree.title(entity),
                view.summary,
                reason,
                node(reader, rival) if rival else None,
            )
        )
    return Candidates(waiting)
