"""Erasing for good."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Struct

from eventstore import showings, times
from eventstore.errors import HindlogError, invalid
from eventstore.events import Event
from projections import derived
from projections.audit import tokens
from projections.projects import EVERY_PROJECT, PERSONAL
from projections.reader import Reader
from projections.snapshot import Nodes, Snapshot
from projections.vocabularies.concepts import CONCEPT
from replay.purge import scopes
from replay.purge.erase import erase_under_lock
from replay.purge.plan import Plan
from server.registry import Arguments, Id, doc, manages
from server.service import Service

_LISTED = 30

Scope = Literal["id", "session", "older_than", "project", "all"]


class Purge(Arguments, kw_only=True):
    scope: Annotated[Scope | None, doc("What to erase. Needed for project and all.")] = None
    id: Annotated[list[Id], doc("Memories, with all their versions.")] = []
    session_id: Annotated[Id | None, doc("All that a session wrote.")] = None
    before: Annotated[str | None, doc("What is older than an ISO time or '90d ago'.")] = None
    before_timestamp: Annotated[int | None, doc("The same, in Unix seconds.")] = None
    captured: Annotated[bool, doc("Only what hooks recorded: all of it, or that before.")] = False
    token: Annotated[Id | None, doc("From the preview. Without it, nothing is erased.")] = None


class Purged(Struct, kw_only=True, omit_defaults=True):
    applied: bool
    message: str
    seq: int
    entities: int
    counts: dict[str, int]
    episodes_deleted: int
    events: int
    ids: list[str] = []
    derived: list[str] = []
    masked_in: list[str] = []
    also_in: list[str] = []
    token: str | None = None
    warnings: list[str] = []


class _Order(Struct):
    """Unlike a plan it holds no snapshot, whose mapped files Windows would not delete."""

    token: str
    event_ids: Sequence[str]
    copies: Sequence[Event]
    is_unbounded: bool


@manages("alaya", "audit", destructive=True, idempotent=True)
def purge(args: Purge, service: Service) -> Purged:
    """Erase memories for good, with their history and what was derived from them: by id, by
    session, by age, or the whole project. The first call previews and gives a token; a second
    with that token erases. It cannot be undone: to hide a memory, use retract."""
    store, scope = service.store, _scope(args)

    def decide(snapshot: Snapshot) -> tuple[_Order, Purged]:
        plan = _plan(args, scope, Reader(snapshot, service.caller, args.project_id))
        copies = plan.copies() if args.token else []
        return _Order(plan.token, plan.event_ids, copies, plan.bounds is None), summary(plan)

    order, reply = store.read(decide)
    if not order.event_ids:
        return completed(reply, reply.seq) if args.token else reply
    if not (token := args.token):
        reply.token = order.token
        return reply

    def under_lock(last_seq: int) -> Purged:
        final, told = (order, reply) if last_seq == reply.seq else store.read(decide)
        tokens.check(token, final.token, service.caller)
        if scope == "all" and final.is_unbounded and args.project_id in (None, EVERY_PROJECT):
            showings.rewrite(store.log, lambda _: b"")
        by = service.caller.provenance("purge")
        if by.session == args.session_id:
            by = msgspec.structs.replace(by, session=None)
        return completed(told, erase_under_lock(store, final.event_ids, by, final.copies))

    return store.locked(under_lock)


def summary(plan: Plan) -> Purged:
    """As a preview."""
    snapshot, counts = plan.snapshot, plan.counts()

    def listed(nodes: Nodes) -> list[str]:
        rows = np.sort(snapshot.rows_of(nodes, hidden=True))[:_LISTED]
        return [e.id for e in snapshot.entities(rows) if e.type not in derived.INTERNAL_TYPES]

    edited = snapshot.catalog.events["node"][[*plan.rewritten, *plan.ordinals.tolist()]]
    preview = Purged(
        applied=False,
        message=f"This is a preview.{tokens.SEND_IT} to erase it for good."
        if plan.event_ids
        else "Nothing matches, so there is nothing to erase.",
        seq=snapshot.seq,
        entities=sum(counts.values()),
        counts=counts,
        episodes_deleted=counts.get("episode", 0),
        events=len(plan.event_ids),
        ids=listed(np.setdiff1d(plan.nodes, plan.cascaded)),
        derived=listed(plan.cascaded),
        masked_in=listed(np.setdiff1d(edited, plan.nodes)),
        also_in=listed(list(plan.also_in)),
    )
    if plan.also_in:
        preview.warnings.append(
            "The memories under also_in have some of this text as their own, and keep it. "
            "Purge them too if it must go everywhere."
        )
    if heirs := _named_after(plan):
        preview.warnings.append(
            f"An id cannot change, so an erased concept's id stays in those of {len(heirs):,} made "
            f"under it: {', '.join(heirs[:_LISTED])}. Purge them too if it must go everywhere."
        )
    if plan.out_of_bounds:
        preview.warnings.append(
            f"{len(plan.out_of_bounds):,} in other projects draw on this and are left alone. "
            "`hindlog purge` in a shell reaches them."
        )
    if plan.event_ids and any(snapshot.projection.log.store.glob("sync/*")):
        preview.warnings.append(
            "What was shared stays on its remotes until the next `hindlog sync`."
        )
    if plan.event_ids and any(snapshot.projection.log.set_aside.glob("*")):
        preview.warnings.append("All that is set aside under log/set-aside is deleted with it.")
    return preview


def _named_after(plan: Plan) -> list[str]:
    """The kept concepts whose ids start with that of one that goes."""
    snapshot = plan.snapshot

    def ids(nodes: Nodes) -> list[tuple[str, str]]:
        rows = snapshot.rows_of(plan.of_type(np.asarray(nodes), [CONCEPT]), hidden=True)
        return [(entity.project, entity.id) for entity in snapshot.entities(rows)]

    if not (gone := set(ids(plan.nodes))):
        return []
    concepts = snapshot.catalog.versions["type"] == snapshot.catalog.codes.of(CONCEPT)
    staying = np.setdiff1d(snapshot.catalog.versions["node"][concepts], plan.nodes)
    return sorted(
        name
        for project, name in ids(staying)
        if any((project, name[:at]) in gone for at, sign in enumerate(name) if sign == "/")
    )


def completed(preview: Purged, seq: int) -> Purged:
    message = f"Purge complete: {preview.episodes_deleted} episodes deleted"
    if preview.entities and not preview.episodes_deleted:  # Alaya's words would say it did nothing.
        message = f"Purge complete: {preview.entities:,} deleted"
    return msgspec.structs.replace(preview, applied=True, seq=seq, message=message)


def _scope(args: Purge) -> Scope:
    """Arguments that disagree are refused: guessing could erase the wrong thing."""
    has_time = args.before or args.before_timestamp
    given: dict[Scope, object] = {
        "id": args.id,
        "session": args.session_id,
        "older_than": has_time or (args.scope == "older_than" and args.before_timestamp == 0),
    }
    implied = [scope for scope, value in given.items() if value]
    if args.captured and {args.scope, *implied} - {None, "older_than"}:
        raise invalid("captured goes by itself, or with a time. Purge one thing at a time.")
    if args.captured and not (implied or args.scope):
        return "project"
    if (scope := args.scope or (implied[0] if implied else None)) is None:
        raise invalid("Say what to purge: id, session_id, before, or a scope of project or all.")
    needed = {"id": "id", "session": "session_id", "older_than": "before_timestamp or before"}
    if scope in needed and scope not in implied:
        raise invalid(f"The scope {scope} needs {needed[scope]}.")
    if others := [needed[other] for other in implied if other != scope]:
        raise invalid(f"The scope {scope} does not take {others[0]}. Purge one thing at a time.")
    if args.before and args.before_timestamp:
        raise invalid("Send before or before_timestamp, not both.")
    return scope


def _plan(args: Purge, scope: Scope, reader: Reader) -> Plan:
    plan, projects = Plan(reader.snapshot), None
    if reader.caller.listed is not None:
        own = reader.directory.of_checkout(reader.caller.checkout)
        if args.project_id == EVERY_PROJECT or reader.project.key != own.key:
            raise _out_of_bounds(own.id)
        plan.bounds = projects = own.members
    elif args.project_id != EVERY_PROJECT:
        projects = reader.project.members
    if args.captured:
        scopes.by_capture(plan, _instant(args) if scope == "older_than" else None, projects)
    elif scope == "id":
        scopes.by_id(plan, [node for one in args.id for node in _nodes(reader, plan, one)])
    elif scope == "session":
        scopes.by_session(plan, str(args.session_id), projects)
    elif scope == "older_than":
        scopes.by_age(plan, _instant(args), projects)
    elif projects is None or (scope == "all" and not (plan.bounds or args.project_id)):
        scopes.everything(plan)
    else:
        scopes.by_project(plan, projects)
    return plan


def _nodes(reader: Reader, plan: Plan, entity_id: str) -> list[int]:
    """With its twins in projects that were joined into its own."""
    entity = reader.require(entity_id, hidden=True)
    if plan.bounds is not None and entity.project not in plan.bounds:
        raise _out_of_bounds(reader.project.id)
    if not reader.project_id and reader.project.key != PERSONAL:
        reader.require_own(entity_id, hidden=True)
    if entity.type == "project":
        raise invalid(f"{entity_id!r} is a project. Purge it with the scope project.")
    members = reader.project_of(entity).members
    twins = (reader.snapshot.entity(member, entity.key, hidden=True) for member in members)
    return [twin.node for twin in twins if twin]


def _instant(args: Purge) -> int:
    if args.before:
        if unclear := re.fullmatch(r"(?i)\s*([\d.]+) ?m ?ago\s*", args.before):
            count = unclear[1]
            raise invalid(f"{count}m could be minutes or months. Say {count}min or {count}mo.")
        return times.parse(args.before, "before")
    if not 0 <= (seconds := args.before_timestamp or 0) < 10**11:
        raise invalid(f"before_timestamp {seconds} is not in Unix seconds. Is it in milliseconds?")
    return seconds * times.SECOND


def _out_of_bounds(project_id: str) -> HindlogError:
    return invalid(
        f"Here, purge reaches only the current project, {project_id}. "
        "For anything else, run `hindlog purge` in a shell."
    )
