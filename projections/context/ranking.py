"""Which memories bear on a task, in which section of its pack, and how much."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, Final

import numpy as np
from msgspec import Struct

from eventstore import builders
from projections import derived, graph
from projections.columns import Array, among, integers
from projections.context import tree
from projections.context.analysis import Analysis, Intent
from projections.entity import Entity
from projections.keys import node_of
from projections.lifecycle.contradictions import current
from projections.lifecycle.relations import standing
from projections.marks import marks, rank_factor
from projections.reader import Reader
from projections.retrieval.captured import is_captured, is_claim
from projections.retrieval.pipeline import retrieve
from projections.retrieval.request import GRAPH, Request
from projections.staleness import branches
from projections.staleness.renames import under_former_names

SECTIONS: Final = (
    "constraints",
    "architecture",
    "modules",
    "decisions",
    "incidents",
    "procedures",
    "related",
)
_SECTION_OF: Final = {
    "constraint": "constraints",
    "architecture": "architecture",
    "module": "modules",
    "decision": "decisions",
    "incident": "incidents",
    "dead-end": "incidents",
    "error": "incidents",
    "procedure": "procedures",
}
_SECTION_OF_CONCEPT: Final = {
    "decision": "decisions",
    "pattern": "architecture",
    "config": "architecture",
}
_CURATED: Final = [*(kind for kind in _SECTION_OF if kind != "error"), "concept"]
_NEVER_PACKED: Final = frozenset(
    {"file", "session", "project", "link", "tool-run", "candidate", "evidence", "category"}
    | {"impression", *derived.INTERNAL_TYPES}
)

# How well each section, in the order above, serves each intent.
_FIT: Final[dict[Intent, tuple[float, ...]]] = {
    "bug_fix": (0.9, 0.3, 0.6, 0.5, 1.0, 0.4, 0.5),
    "test_failure": (0.8, 0.2, 0.5, 0.4, 1.0, 0.7, 0.5),
    "feature_implementation": (0.9, 0.7, 1.0, 0.8, 0.4, 0.5, 0.5),
    "refactor": (0.9, 1.0, 0.8, 0.8, 0.4, 0.3, 0.5),
    "architecture_review": (0.7, 1.0, 0.7, 0.9, 0.3, 0.2, 0.4),
    "repository_onboarding": (0.7, 1.0, 0.8, 0.6, 0.2, 0.7, 0.4),
    "code_explanation": (0.4, 0.8, 1.0, 0.7, 0.3, 0.2, 0.5),
    "workflow_question": (0.5, 0.3, 0.3, 0.4, 0.3, 1.0, 0.5),
}
_AFFINITY: Final = {
    "current_branch": 1.0,
    "inherited_branch": 0.7,
    "mainline": 0.6,
    "global": 0.5,
    "other_branch": 0.1,
}
_WEIGHTS: Final = {"relevance": 0.45, "intent": 0.2, "branch": 0.15, "trust": 0.15, "recency": 0.05}
_CURATED_HITS, _OTHER_HITS = 20, 8
_STANDING_READ, _STANDING_KEPT = 200, 12
_BINDING_READ = 300  # More than the largest reply can hold.
_WARNINGS_READ = 10
_SMALL_TASKS = ("trivial_edit", "documentation")
_SURVEYS = ("repository_onboarding", "architecture_review")


class Brief(Struct):
    task: str
    analysis: Analysis
    paths: list[str]
    symbols: list[str]
    branch: str | None

    @property
    def is_small(self) -> bool:
        return self.analysis.intent in _SMALL_TASKS and self.analysis.risk == "low"


class Ranked(Struct):
    entity: Entity
    section: str
    status: str
    marks: dict[str, Any]
    score: float
    breakdown: dict[str, float]
    reason: str
    binding: bool  # A constraint on the task's own files.
    excluded: bool = False

    def marks_in_full(self, reader: Reader) -> dict[str, Any]:
        """With the commits that changed its code, which cost too much to list for all."""
        is_fresh = self.marks.get("staleness", "fresh") == "fresh"
        code = None if is_fresh else marks(reader, self.entity).get("code")
        return self.marks | ({"code": code} if code else {})


class _Lead(Struct):
    entity: Entity
    relevance: float
    reason: str
    binding: bool = False
    marks: dict[str, Any] | None = None


def rank(reader: Reader, brief: Brief) -> list[Ranked]:
    """Binding constraints, then the rest, best first. Those that are left out say why."""
    leads: dict[int, _Lead] = {}
    for lead in _leads(reader, brief):
        if (known := leads.setdefault(lead.entity.node, lead)) is not lead:
            known.relevance = 1 - (1 - known.relevance) * (1 - lead.relevance)
            known.binding |= lead.binding
            known.marks = lead.marks if known.marks is None else known.marks
    for entity in _replaced_by(reader, list(leads)):
        leads.setdefault(entity.node, _Lead(entity, 0.0, ""))
    ranked = [_weigh(reader, brief, lead) for lead in leads.values()]
    ranked.sort(key=lambda item: (not item.binding, -item.score, -item.entity.row))
    claims = (item.score for item in ranked if is_claim(item.entity) and not item.excluded)
    ceiling = round(min(claims, default=float("inf")) - 0.001, 3)
    for item in ranked:
        if is_captured(item.entity):
            item.score = min(item.score, ceiling)
    return _fold_digests(reader, ranked)


def cautions(reader: Reader, paths: Sequence[str]) -> list[Entity]:
    """The constraints on these files and the dead ends in them, newest first, without a search."""
    about = _about(reader, paths, _anchors(reader, paths))
    naming = [lead.entity for lead in _standing_constraints(reader, paths) if lead.binding]
    rules = _newest(reader, about, "constraint", _BINDING_READ)[::-1] + naming
    return rules + _newest(reader, about, "dead-end", _WARNINGS_READ)[::-1]


def standing_constraints(reader: Reader) -> list[Entity]:
    """Those that hold for the whole project, the most important first."""
    return [lead.entity for lead in _standing_constraints(reader, ())]


def section_of(entity: Entity) -> str:
    if entity.type == "concept":
        return _SECTION_OF_CONCEPT.get(str(entity.fields.get("kind")), "modules")
    return _SECTION_OF.get(entity.type, "related")


def _leads(reader: Reader, brief: Brief) -> Iterator[_Lead]:
    snapshot = reader.snapshot
    anchors = _anchors(reader, brief.paths, brief.symbols)
    about = _about(reader, brief.paths, anchors)
    for entity in _newest(reader, about, "constraint", _BINDING_READ):
        yield _Lead(entity, 0.6, "It applies to the task's files.", binding=True)
    for kind in ("dead-end", "error"):
        for entity in filter(_is_open, _newest(reader, about, kind, _WARNINGS_READ)):
            yield _Lead(entity, 0.4, "It went wrong in the task's files.")

    # Searched apart, so that thousands of episodes cannot crowd out one lesson.
    others = [
        n for n in snapshot.catalog.codes.names if n not in _NEVER_PACKED and n not in _CURATED
    ]
    for types, limit in ((_CURATED, _CURATED_HITS), (others, _OTHER_HITS)):
        request = Request(brief.task, reader.scope(types), limit, anchors)
        hits = retrieve(reader, request) if types else []
        for hit in hits:
            if hit.entity.type != "symbol" or "summary" in hit.entity.fields:
                # A score compares hits of one search only; the other half is the same for both.
                evidence = min(max(hit.similarity, 0) + hit.coverage / 2, 1)
                unmarked = hit.score / hit.reasons.get("marks", 1)  # Marks are weighed later.
                relevance = (unmarked / max(hits[0].score, 1) + evidence) / 2
                near = anchors and not hit.coverage and hit.reasons.get(GRAPH)
                reason = "It is linked to the task's code." if near else "It matches the task."
                yield _Lead(hit.entity, min(relevance, 1), reason, marks=hit.marks)

    yield from _standing_constraints(reader, brief.paths)
    if brief.analysis.intent in _SURVEYS:
        for kind in ("architecture", "module", "procedure", "decision"):
            rows = snapshot.rows_in(reader.scope([kind]))
            for entity in snapshot.entities(np.union1d(rows[:2], rows[-4:])):
                yield _Lead(entity, 0.2, "The task asks about the whole project.")


def _replaced_by(reader: Reader, nodes: list[int]) -> list[Entity]:
    """The search passes over these, but the trace should tell of them."""
    snapshot = reader.snapshot
    edges = standing(snapshot, graph.SUPERSEDES, "source", nodes)[-_WARNINGS_READ:]
    return (
        snapshot.entities(snapshot.rows_of(snapshot.catalog.edges["target"][edges]))
        if len(edges)
        else []
    )


def _anchors(reader: Reader, paths: Sequence[str], names: Sequence[str] = ()) -> list[Entity]:
    snapshot, projects = reader.snapshot, reader.scope().projects
    files = snapshot.entities(snapshot.rows_of(_file_nodes(reader, paths)))
    named = (entity for name in names for entity in snapshot.named(name))
    symbols = [
        e for e in named if e.type == "symbol" and (projects is None or e.project in projects)
    ]
    moved = (entity for path in paths for entity in under_former_names(reader, path))
    return [*files, *moved, *symbols]


def _file_nodes(reader: Reader, paths: Sequence[str]) -> list[int]:
    return [
        node_of(key, builders.file_key(path)) for key in reader.project.members for path in paths
    ]


def _about(reader: Reader, paths: Sequence[str], anchors: list[Entity]) -> Array:
    """The rows of all that points at the task's files, their folders or their symbols."""
    snapshot = reader.snapshot
    edges, versions = snapshot.catalog.edges, snapshot.catalog.versions
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    places = [*_file_nodes(reader, sorted(folders)), *(anchor.node for anchor in anchors)]
    if not places:
        return integers()
    rows = snapshot.rows_of(edges["source"][snapshot.edge_rows("target", places)])
    symbols = rows[versions["type"][rows] == snapshot.catalog.codes.of("symbol")]
    if len(symbols):
        further = edges["source"][snapshot.edge_rows("target", versions["node"][symbols])]
        rows = np.concatenate((rows, snapshot.rows_of(further)))
    return np.unique(rows[snapshot.row_filter(reader.scope()).keep(rows)])


def _newest(reader: Reader, rows: Array, kind: str, limit: int) -> list[Entity]:
    catalog = reader.snapshot.catalog
    return reader.snapshot.entities(
        rows[catalog.versions["type"][rows] == catalog.codes.of(kind)][-limit:]
    )


def _is_open(entity: Entity) -> bool:
    return entity.fields.get("status") not in ("resolved", "closed")


def _standing_constraints(reader: Reader, paths: Sequence[str]) -> Iterator[_Lead]:
    """One that is tied to no file holds for the whole project."""
    snapshot = reader.snapshot
    rows = current(snapshot, snapshot.rows_in(reader.scope(["constraint"])))
    if not len(rows):
        return
    nodes, edges = snapshot.catalog.versions["node"][rows], snapshot.catalog.edges
    tied = edges["source"][standing(snapshot, tree.REFS, "source", nodes)]
    free = snapshot.entities(rows[~among(nodes, tied)][-_STANDING_READ:])
    spellings = {
        spelling
        for path in map(PurePosixPath, paths)
        for spelling in (str(path), path.name, *(f"{folder}/" for folder in path.parents[:-1]))
    }
    free.sort(key=lambda entity: (-tree.importance(entity), -tree.confidence(entity)))
    for place, entity in enumerate(free):
        if spellings and not spellings.isdisjoint(_words(entity)):
            yield _Lead(entity, 0.6, "It names one of the task's files.", binding=True)
        elif place < _STANDING_KEPT:
            yield _Lead(entity, 0.1, "It holds for the whole project.")


def _words(entity: Entity) -> Iterator[str]:
    said = str(entity.fields.get("summary", ""))[:2_000]
    return (word.strip(".,;:`'\"()*") for word in said.split())


def _weigh(reader: Reader, brief: Brief, lead: _Lead) -> Ranked:
    entity, section = lead.entity, section_of(lead.entity)
    found = marks(reader, entity, detail=False) if lead.marks is None else lead.marks
    scope, branch = branches.standing(reader, entity, brief.branch)
    if scope == "inherited_branch" and brief.branch not in (None, _checked_out(reader)):
        scope = branches.OTHER_BRANCH  # It is the checked-out branch that has its work.
    found = {name: value for name, value in found.items() if name != "branch"}
    found |= {"branch": branch} if scope == "other_branch" else {}
    is_dead_end = entity.type == "dead-end"
    fit = _FIT.get(brief.analysis.intent)
    breakdown = {
        "relevance": lead.relevance,
        # A dead end matters whatever the task, and most lie on branches that were given up.
        "intent": 1.0 if is_dead_end else fit[SECTIONS.index(section)] if fit else 0.5,
        "branch": 1.0 if is_dead_end else _AFFINITY[scope],
        "trust": (tree.importance(entity) + tree.confidence(entity)) / 2,
        "recency": tree.freshness(reader.snapshot, entity),
    }
    score = sum(_WEIGHTS[name] * value for name, value in breakdown.items()) * rank_factor(found)
    status = tree.status(reader.snapshot, entity)
    rounded = {name: round(value, 2) for name, value in breakdown.items()}
    item = Ranked(
        entity, section, status, found, round(score, 3), rounded, lead.reason, lead.binding
    )
    if not tree.is_live(status):
        item.excluded, item.reason = True, f"It is {status}."
    elif brief.is_small and entity.type not in ("constraint", "dead-end"):
        item.excluded, item.reason = (
            True,
            f"A low-risk {brief.analysis.intent} task does not need it.",
        )
    return item


def _checked_out(reader: Reader) -> str | None:
    return reader.caller.checkout.head().branch if reader.caller.checkout else None


def _fold_digests(reader: Reader, ranked: list[Ranked]) -> list[Ranked]:
    """Of nodes that were compacted together, the best stays and their digest names the rest."""
    met: set[int] = set()
    folded = {item.entity.node: item for item in ranked}
    for item in ranked:
        if item.status != "compacted" or item.excluded:
            continue
        if (digest := tree.digest_of(reader.snapshot, item.entity)) is None:
            continue
        if digest.node in met:
            reason = "It stands for others that match."
            stand_in = Ranked(
                digest, item.section, "active", {}, item.score, item.breakdown, reason, False
            )
            folded.setdefault(digest.node, stand_in)
            item.excluded, item.reason = True, f"It is compacted into {digest.id}."
        met.add(digest.node)
    return sorted(folded.values(), key=lambda item: (not item.binding, -item.score))
