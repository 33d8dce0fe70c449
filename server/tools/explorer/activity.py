"""What happened lately, and how its failures were fixed."""

from typing import Annotated

from msgspec import Struct

from eventstore import excerpts, times
from eventstore.errors import invalid
from projections import timelines
from projections.entity import Entity
from projections.explorer import shelves
from projections.explorer.chains import chains
from projections.reader import Reader
from projections.snapshot import Scope
from server.registry import Id, Read, doc, reads
from server.tools.explorer.cards import Card, card

_OWNERS_LISTED = 30
_TEXT_CHARACTERS = 300
_TEXTS = ("summary", "content", "body", "details", "output", "diff_summary")


class AskActivity(Read, kw_only=True):
    id: Annotated[Id | None, doc("A task or session. Default: the whole project.")] = None
    limit: Annotated[int, doc("How many of the latest entries.", clamp=(1, 2000))] = 50


class Entry(Card, kw_only=True):
    at: str
    text: str  # What there is to say beyond the label.
    role: str | None = None


class Retries(Struct):
    fixed: bool
    seconds: float
    steps: list[int]  # The node_id of each entry.


class Activity(Struct):
    total: int
    entries: list[Entry]
    chains: list[Retries]
    tasks: list[Entry]
    sessions: list[Entry]


@reads("audit", whole_store=True)
def activity(args: AskActivity, reader: Reader) -> Activity:
    """The latest entries of a project, task or session, newest first, with each chain from a
    failed run through edits to its fix, and the newest tasks and sessions."""
    snapshot, projects = reader.snapshot, reader.scope().projects
    if args.id is None:
        counts = shelves.counts(snapshot, Scope(projects))
        counts = {kind: n for kind, n in counts.items() if kind not in timelines.NOT_ENTRIES}
        total, rows = (
            sum(counts.values()),
            shelves.newest(snapshot, Scope(projects, counts), args.limit),
        )
        entries = sorted(snapshot.entities(rows), key=lambda e: (e.created_at, e.row))
    else:
        if (owner := reader.require(args.id)).type not in ("task", "session"):
            raise invalid(f"{args.id!r} is of type {owner.type}. Name a task or a session.")
        total = len(timelines.members(snapshot, owner))
        start = max(total - args.limit, 0)
        entries = snapshot.entities(timelines.timeline(snapshot, owner, start, args.limit))

    def latest(kind: str) -> list[Entry]:
        found = shelves.newest(snapshot, Scope(projects, [kind]), _OWNERS_LISTED)
        return [_entry(reader, entity) for entity in snapshot.entities(found)]

    retries = [
        Retries(
            fixed,
            (steps[-1].created_at - steps[0].created_at) / times.SECOND,
            [step.node_id for step in steps],
        )
        for steps, fixed in chains(snapshot, entries)
    ]
    listed = [_entry(reader, entry) for entry in reversed(entries)]
    return Activity(total, listed, retries, latest("task"), latest("session"))


def _entry(reader: Reader, entity: Entity) -> Entry:
    told, fields = card(reader, entity), entity.fields
    texts = [fields.get(name) for name in _TEXTS]
    lines = (excerpts.line(t, _TEXT_CHARACTERS) for t in texts if isinstance(t, str))
    text = next((line for line in lines if line != told["label"]), "")
    role = role if isinstance(role := fields.get("role"), str) else None
    return Entry(**told, at=times.iso(entity.created_at), text=text, role=role)
