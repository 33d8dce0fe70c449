"""Making, changing, moving, removing and reviving concepts."""

from typing import Annotated, Any

import msgspec
from msgspec import Struct

from eventstore.errors import HindlogError, invalid
from projections.draft import Draft
from projections.entity import Entity
from projections.reader import present
from projections.vocabularies import concepts
from projections.vocabularies.concepts import CONCEPT, CREATED_BY_TASK, FILE_REFS, PARENT
from server.registry import Id, Write, doc, writes
from server.tools.concepts.links import RELATIONS, tie_to
from server.tools.concepts.views import Kind

FileRefs = Annotated[list[Id] | None, doc("Paths, each perhaps with lines: src/auth.py:10-40.")]


class Done(Struct):
    id: str
    message: str


class NewEdge(Struct, forbid_unknown_fields=True):
    to: Id
    relation: Annotated[Id, doc(f"One of: {', '.join(RELATIONS)}.")]
    description: str | None = None


class CreateConcept(Write, kw_only=True):
    name: Annotated[Id, doc("Its id is made from this.")]
    kind: Kind
    summary: Annotated[str, doc("What it is. Name real parameters, defaults and paths.")]
    why: Annotated[str | None, doc("Why it is this way.")] = None
    parent_id: Annotated[Id | None, doc("The concept that it is part of.")] = None
    file_refs: FileRefs = None
    edges: Annotated[list[NewEdge], doc("Links from it to what already exists.")] = []
    created_by_task: Annotated[str | None, doc("The work that led to it.")] = None


@writes("megamemory")
def create_concept(args: CreateConcept, draft: Draft) -> Done:
    """Record a feature, module, pattern or decision, with its reasons, files and links. Search
    first: updating a concept is better than making its twin."""
    parent = draft.require_own(args.parent_id, CONCEPT) if args.parent_id else None
    entity = _vacant(draft, args.name, parent)
    refs = None if args.file_refs is None else concepts.stored_refs(draft, args.file_refs)
    task = args.created_by_task and draft.masker.text(args.created_by_task)
    fields = {
        "name": args.name,
        "kind": args.kind,
        "summary": args.summary,
        "why": args.why,
        FILE_REFS: refs,
        PARENT: parent,
        CREATED_BY_TASK: task and {"text": task},  # A bare string would be held to an id's limits.
    }
    ties = concepts.file_ties(draft, entity, refs, concepts.standing_refs(entity))
    ties += [tie_to(draft, entity, e.to, e.relation, e.description) for e in args.edges]
    draft.update(entity, fields, ties)
    verb = "Revived" if entity.hidden else "Created"
    return Done(entity.id, f'{verb} concept "{entity.id}".')


def _vacant(draft: Draft, name: str, parent: Entity | None) -> Entity:
    """The new concept, or the removed one whose place it takes."""
    stem = concepts.slug(draft.masker.text(name))
    concept_id = f"{parent.id}/{stem}" if parent else stem
    holder = draft.within(draft.project, concept_id, hidden=True)
    if holder and (holder.type != CONCEPT or _only_looks_alike(concepts.name_of(holder), name)):
        concept_id = concepts.distinct_slug(concept_id, name)
    entity = draft.resolve(concept_id, CONCEPT)
    if entity.clock and not entity.hidden:
        problem = f'Concept "{concept_id}" already exists. Update it, or choose another name.'
        raise HindlogError("conflict", problem, {"concept-id": concept_id})
    return entity


def _only_looks_alike(one: str, other: str) -> bool:
    """As `A*` and `A` do, whose ids would be the same."""
    differ = concepts.spelling(one) != concepts.spelling(other)
    return differ and concepts.slug(one) == concepts.slug(other)


class Changes(Struct, forbid_unknown_fields=True):
    name: Id | None = None
    kind: Kind | None = None
    summary: str | None = None
    why: str | None = None
    file_refs: FileRefs = None


class UpdateConcept(Write, kw_only=True):
    id: Id
    changes: Annotated[Changes, doc("Each field given is replaced whole.")]
    clear_why: Annotated[bool, doc("Unset why.")] = False


@writes("megamemory", idempotent=True)
def update_concept(args: UpdateConcept, draft: Draft) -> Done:
    """Change a concept. Its id stays, even under a new name, and history keeps the old text."""
    entity = draft.require_own(args.id, CONCEPT)
    changes: dict[str, Any] = {"why": None} if args.clear_why else {}
    changes |= present(**msgspec.structs.asdict(args.changes))
    if blank := [n for n in ("name", "summary") if n in changes and not changes[n].strip()]:
        raise invalid(f"changes.{blank[0]} cannot be blank. Leave it out to keep it as it is.")
    ties = []
    if FILE_REFS in changes:
        changes[FILE_REFS] = concepts.stored_refs(draft, changes[FILE_REFS])
        ties = concepts.file_ties(draft, entity, changes[FILE_REFS], concepts.standing_refs(entity))
    if changes:
        draft.update(entity, changes, ties)
    if not draft.events:
        return Done(entity.id, f'No changes to concept "{entity.id}": nothing changed.')
    return Done(entity.id, f'Updated concept "{entity.id}": {", ".join(changes)}.')


class MoveConcept(Write, kw_only=True):
    id: Id
    parent_id: Annotated[Id | None, doc("Leave it out to make the concept a root.")] = None


@writes("megamemory", idempotent=True)
def move_concept(args: MoveConcept, draft: Draft) -> Done:
    """Put a concept under another parent. Its id stays, and its children move with it."""
    entity = draft.require_own(args.id, CONCEPT)
    parent = draft.require_own(args.parent_id, CONCEPT) if args.parent_id else None
    above = [parent, *concepts.ancestors(draft.snapshot, parent)] if parent else []
    if any(ancestor.node == entity.node for ancestor in above):
        raise invalid(f"{entity.id!r} cannot go under itself or under one of its own descendants.")
    draft.update(entity, {PARENT: parent})
    place = f'under "{parent.id}"' if parent else "a root"
    return Done(entity.id, f'Concept "{entity.id}" is now {place}.')


class RemoveConcept(Write, kw_only=True):
    id: Id
    reason: Annotated[str, doc("Why it no longer holds.")]


@writes("megamemory")
def remove_concept(args: RemoveConcept, draft: Draft) -> Done:
    """Hide a concept that no longer holds. Its children move up a level, and it can be revived."""
    entity = draft.require_own(args.id, CONCEPT, hidden=True)
    if entity.hidden:
        problem = f'Concept "{entity.id}" is already removed.'
        raise HindlogError("runtime", problem, {"concept-id": entity.id})
    draft.retract(entity, args.reason)
    reason = draft.masker.text(args.reason)
    return Done(entity.id, f'Removed concept "{entity.id}". Reason: {reason}')


class ReviveConcept(Write, kw_only=True):
    id: Id


@writes("megamemory", idempotent=True)
def revive_concept(args: ReviveConcept, draft: Draft) -> Done:
    """Bring a removed concept back as it was, with its links and children."""
    entity = draft.require_own(args.id, CONCEPT, hidden=True)
    if not entity.hidden:
        return Done(entity.id, f'Concept "{entity.id}" is not removed.')
    draft.update(entity, {})
    return Done(entity.id, f'Revived concept "{entity.id}".')
