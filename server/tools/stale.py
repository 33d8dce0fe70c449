"""Memories whose code has moved on, and settling them."""

from collections import Counter
from typing import Annotated, Any, Literal

from msgspec import Struct

from eventstore import excerpts
from eventstore.errors import invalid
from projections import derived
from projections.draft import Draft
from projections.entity import Entity
from projections.marks import marks
from projections.reader import Reader
from projections.staleness.review import needing_review
from projections.staleness.stamps import FLAGGED, PROSE, renewed
from projections.staleness.verdicts import CODE
from projections.staleness.worktree import worktree_for
from server.registry import Id, Read, Write, doc, reads, writes
from server.tools.origins import Origin, origin_of

_CONTENT_CHARACTERS = 600


class Stale(Read, kw_only=True):
    about: Annotated[list[Id], doc("Only memories about these files or folders.")] = []
    types: Annotated[list[Id], doc("Only these, such as decision or constraint.")] = []
    limit: Annotated[int, doc("", clamp=(1, 100))] = 20
    offset: Annotated[int, doc("", clamp=(0, 10**9))] = 0


class StaleMemory(Struct):
    id: str
    type: str
    content: str
    marks: dict[str, Any]
    origin: Origin


class StaleMemories(Struct, omit_defaults=True):
    memories: list[StaleMemory]
    total: int
    counts: dict[str, int]
    hint: str | None = None


@reads("memory-engine", "audit")
def stale(args: Stale, reader: Reader) -> StaleMemories:
    """List the memories that need another look, because the code that they are about is gone or
    has changed since they were written, or because someone flagged them."""
    if not worktree_for(reader, reader.project.key):
        why = "with as_of" if reader.historical else "outside the project's checkout"
        reader.warnings.append(f"Code is not compared {why}, so only flagged memories are listed.")
    found = needing_review(reader, [reader.path(path) for path in args.about], args.types)
    page = reader.snapshot.entities(row for row, _ in found[args.offset : args.offset + args.limit])
    reader.shown += page
    memories = [
        StaleMemory(
            e.id,
            e.type,
            excerpts.within(derived.content(e), _CONTENT_CHARACTERS),
            marks(reader, e),
            origin_of(reader, e),
        )
        for e in page
    ]
    can_settle = found and reader.caller.sees("settle_stale")
    return StaleMemories(
        memories,
        len(found),
        dict(Counter(state for _, state in found)),
        "Read the code, then confirm, correct or retract each with settle_stale."
        if can_settle
        else None,
    )


class SettleStale(Write, kw_only=True):
    id: Id
    action: Annotated[
        Literal["confirm", "correct", "retract", "flag"],
        doc(
            "confirm: it still holds. correct: replace its text. retract: hide it. flag: doubt it."
        ),
    ]
    content: Annotated[str | None, doc("For correct: what is true now.")] = None
    reason: Annotated[str | None, doc("For retract and flag: why.")] = None


class Settled(Struct):
    id: str
    action: str
    changed: bool  # False if it already was so.


@writes("memory-engine", "audit", idempotent=True)
def settle_stale(args: SettleStale, draft: Draft) -> Settled:
    """Say what became of a stale memory after a look at the code, or flag one as doubtful.
    Its earlier text stays in its history."""
    entity = draft.require_own(args.id, hidden=args.action == "retract")
    if entity.type == "project":
        raise invalid(f"{args.id!r} is a project. Name one of its memories.")
    content = args.content if args.content and args.content.strip() else None
    if (args.action == "correct") != (content is not None):
        raise invalid("The action correct needs content, and no other action takes it.")
    if args.action == "retract":
        draft.retract(entity, args.reason or "The code that it is about has changed.")
    elif args.action == "flag":
        draft.update(entity, {FLAGGED: draft.masker.text(args.reason or "Flagged as stale.")[:500]})
    else:
        fields = renewed(draft, entity.project, entity.fields, keep_shapes=content is None)
        if unseen := [n for n in entity.fields if n.startswith(CODE) and n not in fields]:
            draft.warnings.append(
                f"{len(unseen)} of its files are not in this checkout, so they were not compared."
            )
        draft.update(entity, fields | (_reworded(entity, content) if content else {}))
    return Settled(entity.id, args.action, bool(draft.events))


def _reworded(entity: Entity, content: str) -> dict[str, str]:
    """The new text takes the place of its main one, and of any copy of that."""
    fields = entity.fields
    main = next((name for name in PROSE if name in fields), "summary")
    return {main: content} | {
        name: content
        for name in ("name", *PROSE)
        if name in fields and fields[name] == fields.get(main)
    }
