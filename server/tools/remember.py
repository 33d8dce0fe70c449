"""Writing a memory, and taking one back."""

from collections.abc import Callable, Iterable
from typing import Annotated

from msgspec import Struct

from eventstore.errors import invalid
from projections import derived
from projections.draft import Draft, Tie
from projections.entity import Entity
from projections.graph import SUPERSEDES
from projections.lifecycle.likeness import STATEMENTS, quick_matches
from projections.reader import Reader, present
from projections.subjects import subject_named
from server.registry import Id, Write, doc, writes
from server.tools.alaya.consolidation import Consolidation, excerpt, prompt

ROLES = ("user", "assistant", "system")

_CONTAINERS = ("project", "session", "file", "symbol")
_SIMILAR_SHOWN = 2


class Remember(Write, kw_only=True):
    content: Annotated[str, doc("What to remember, in words that will make sense later.")]
    role: Annotated[str, doc("Who said it: user, assistant or system.")] = "assistant"
    session_id: Annotated[Id | None, doc("The conversation that it belongs to.")] = None
    about: Annotated[list[Id], doc("Entity ids or file paths that it concerns.")] = []
    supersedes: Annotated[list[Id], doc("Ids of memories that this makes outdated.")] = []


class Similar(Struct):
    id: str
    possible: str  # "duplicate" or "contradiction".
    reason: str
    content: str


class Remembered(Struct, omit_defaults=True):
    id: str
    node_id: int
    project_id: str
    session_id: str | None = None
    superseded: list[str] = []
    similar: list[Similar] = []
    hint: str | None = None
    consolidation: Consolidation | None = None


@writes("core", "alaya")
def remember(args: Remember, draft: Draft) -> Callable[[Reader], Remembered]:
    """Store something worth knowing in a later session. Secrets in it are masked."""
    if (role := args.role.strip().lower()) not in ROLES:
        raise invalid(f"role cannot be {args.role[:40]!r}. Choose from: {', '.join(ROLES)}.")
    fields = {"content": args.content, "role": role} | present(
        **{"@session": draft.session(args.session_id)}
    )
    outdated = superseding(draft, args.supersedes)
    ties = [Tie("refs", subject_named(draft, subject)) for subject in args.about]
    episode = draft.state(draft.new_id("episode"), "episode", fields, [*ties, *outdated])
    project_id = draft.project.id

    def reply(reader: Reader) -> Remembered:
        similar = similar_to(reader, episode, STATEMENTS)
        return Remembered(
            episode.id,
            episode.node_id,
            project_id,
            args.session_id,
            [tie.target.id for tie in outdated],
            similar,
            "Both are kept. Retract one if it is outdated." if similar else None,
            prompt(reader),
        )

    return reply


def superseding(draft: Draft, ids: Iterable[str]) -> list[Tie]:
    """The edges by which a new memory takes these out of default results."""
    outdated = {entity.node: entity for entity in map(draft.require_own, ids)}
    for entity in outdated.values():
        if entity.type in _CONTAINERS:
            raise invalid(
                f"{entity.id!r} is a {entity.type}, not a memory, so it cannot be superseded."
            )
    return [Tie(SUPERSEDES, entity) for entity in outdated.values()]


def similar_to(reader: Reader, written: Entity, types: Iterable[str]) -> list[Similar]:
    """What a memory that was just written may repeat or contradict."""
    matches = quick_matches(reader.snapshot, written, reader.scope(list(types)))
    return [
        Similar(other.id, likeness.kind, likeness.reason, excerpt(derived.content(other)))
        for other, likeness in matches[:_SIMILAR_SHOWN]
    ]


class Retract(Write, kw_only=True):
    id: Annotated[Id, doc("The memory to hide.")]
    reason: Annotated[str, doc("Why it no longer holds.")]


class Retracted(Struct):
    id: str
    retracted: bool  # False if it already was.


@writes("core", "datalaga", "alaya", "memory-engine", idempotent=True)
def retract(args: Retract, draft: Draft) -> Retracted:
    """Hide a memory that is wrong or outdated. Its history stays, and as_of still shows it."""
    entity = draft.require_own(args.id, hidden=True)
    if entity.type == "project":
        raise invalid(f"{args.id!r} is a project, which cannot be retracted. Retract its memories.")
    draft.retract(entity, args.reason)
    return Retracted(entity.id, retracted=not entity.hidden)
