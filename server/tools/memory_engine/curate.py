"""Tending the memory tree by hand."""

from typing import Annotated, Literal

from msgspec import Struct

from eventstore.errors import invalid
from projections import graph
from projections.context import promotion, tree
from projections.context.promotion import Lesson, Promoter, Ruling
from projections.draft import Draft, Tie
from projections.lifecycle.relations import DERIVED_FROM
from projections.reader import present
from projections.subjects import subject_named
from server.registry import Id, QueryText, Write, doc, writes
from server.tools.memory_engine.nodes import Kind, type_of
from server.tools.memory_engine.reflect import Candidate, candidate


class AddMemory(Write, kw_only=True):
    kind: Kind
    summary: QueryText
    title: Annotated[QueryText | None, doc("Default: the start of the summary.")] = None
    about: Annotated[
        list[Id], doc("Files, folders or path#Symbol. A constraint with none holds everywhere.")
    ] = []
    parent_id: Annotated[Id | None, doc("Default: the node that fits best.")] = None
    tags: list[Id] = []
    confidence: Annotated[float, doc("", clamp=(0, 1))] = 1.0
    importance: Annotated[float | None, doc("Default: by kind.", clamp=(0, 1))] = None


@writes("memory-engine")
def add_memory(args: AddMemory, draft: Draft) -> Candidate:
    """Add a node to the memory tree, past the gates of reflect_and_write. One that contradicts
    another still goes to review."""
    parent = draft.require_own(args.parent_id) if args.parent_id else None
    if parent and len(list(tree.ancestors(draft, parent))) >= tree.MAX_DEPTH:
        raise invalid(
            f"{parent.id} is {tree.MAX_DEPTH} deep, which is the limit. Choose a higher one."
        )
    title, text = draft.masker.value([args.title or args.summary, args.summary])
    extra = present(tags=args.tags or None, importance=args.importance, **{"@parent": parent})
    about = [subject_named(draft, subject) for subject in args.about if subject.strip()]
    lesson = Lesson(
        type_of(args.kind), tree.title_for(title), text, args.confidence, None, about, (), extra
    )
    return candidate(Promoter(draft).take(lesson))


class PromoteCandidate(Write, kw_only=True):
    candidate_id: Id
    action: Annotated[
        Literal["accept", "keep_both", "discard"],
        doc("accept supersedes the node that it disputes, if there is one."),
    ] = "accept"
    reason: str | None = None


@writes("memory-engine")
def promote_candidate(args: PromoteCandidate, draft: Draft) -> Candidate:
    """Settle a review, or promote what a gate held back or a comparison discarded."""
    held = draft.require_own(args.candidate_id, "candidate", hidden=True)
    if held.fields.get("status") == "promoted":
        raise invalid(f"{held.id} is promoted already. Retract the node to take it back.")
    if draft.project_of(held).key != draft.project.key:
        raise invalid(f"{held.id} is in {draft.project_of(held).id}. Name that as project_id.")
    snapshot, reason = draft.snapshot, args.reason or "Settled by hand."
    rival = draft.follow(held, "@rival")
    ties = [Tie(tree.DISPUTES, rival, removed=True)] if rival else []
    if args.action == "discard":
        draft.retract(draft.update(held, {"status": "discarded"}, ties), f"Discarded. {reason}")
        return candidate(promotion.Settled(Ruling("discard", reason), held))
    replaces = rival if args.action == "accept" else None
    # It may have been restated while the review waited.
    for _ in range(100):
        if not (replaces and (later := graph.successors(snapshot, replaces))):
            break
        replaces = later[-1]
    ruling = Ruling("supersede" if replaces else "create", reason, replaces)
    settled = Promoter(draft).carry_out(promotion.lesson_in(draft, held), ruling)
    for evidence in graph.linked(snapshot, held, tree.SUPPORTS, incoming=True):
        draft.update(evidence, {}, [Tie(tree.SUPPORTS, settled.entity)])
    # It keeps a copy of the text, so a purge of the node must take it too.
    ties.append(Tie(DERIVED_FROM, settled.entity))
    draft.retract(
        draft.update(held, {"status": "promoted"}, ties),
        f"Promoted to {settled.entity.id}. {reason}",
    )
    return candidate(settled)


class AddEvidence(Write, kw_only=True):
    memory_id: Id
    content: Annotated[str, doc("Such as test output, a measurement or a quotation.")]
    source: Annotated[Id | None, doc("Where it is from.")] = None


class Added(Struct):
    id: str
    memory_id: str


@writes("memory-engine")
def add_evidence(args: AddEvidence, draft: Draft) -> Added:
    """Attach evidence to any memory. inspect_memory shows it."""
    memory = draft.require_own(args.memory_id)
    return Added(promotion.add_evidence(draft, [memory], args.content, args.source).id, memory.id)


class RestoreMemory(Write, kw_only=True):
    memory_id: Id


class Restored(Struct):
    restored: list[str]


@writes("memory-engine", idempotent=True)
def restore_memory(args: RestoreMemory, draft: Draft) -> Restored:
    """Undo retention: bring back an archived node or an expired candidate, or take apart a digest,
    named by its own id or a member's."""
    entity = draft.require_own(args.memory_id)
    if entity.fields.get("archived") is True:
        expired = entity.type == "candidate" and entity.fields.get("status") == "expired"
        draft.update(entity, {"archived": None} | ({"status": "pending"} if expired else {}))
        return Restored([entity.id])
    digest = entity if entity.fields.get("$digest") else tree.digest_of(draft.snapshot, entity)
    if digest is None:
        return Restored([])
    draft.retract(digest, "Taken apart by hand.")
    return Restored([member.id for member in graph.linked(draft.snapshot, digest, tree.COMPACTS)])
