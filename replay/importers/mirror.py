"""Keeping entities in step with the records of another system.

A record that changes at its source changes only those fields and links here, so edits made here
survive. What was retracted, reverted or purged here stays so.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Final, NamedTuple

import msgspec
from msgspec import Struct
from xxhash import xxh32_hexdigest

from eventstore import builders, limits
from eventstore.builders import Description
from eventstore.checkout import Checkout
from eventstore.errors import HindlogError, invalid
from eventstore.events import IMPORTED, INTERNAL, derived_id
from eventstore.loose import clean
from projections.audit import trail
from projections.draft import Draft, Tie
from projections.entity import RETRACTED, Entity
from projections.projects import Project
from projections.snapshot import Snapshot
from projections.vocabularies import concepts
from replay.importers.job import PURGED_HERE, RETRACTED_HERE, Item, Job
from replay.sync.policy import PRIVATE

GONE: Final = "It is no longer in its source."
SEEN: Final = "$imported"


class Ref(Struct, frozen=True):
    """Names a record, which may come later in the source."""

    type: str
    key: str
    identity: str  # What the source knows it by.
    event_id: str = ""  # For one that can arrive by other routes too.


class File(Struct, frozen=True):
    path: str


Target = Ref | File | Description  # A description is created if it is absent.


class Edge(NamedTuple):
    relation: str
    to: Target
    note: str = ""
    weight: float = 1.0


class Record(Struct):
    ref: Ref
    fields: dict[str, Any]  # Blank ones are left out. A reference is a `Target`.
    at: int | None = None
    edges: Sequence[Edge] = ()
    source_ref: str | None = None
    changed_at: int | None = None
    fixed: bool = False  # It never changes at its source.
    removed: str | None = None  # Why the source dropped it. With no fields, it is not created.
    private: bool = False
    home: Checkout | str | None = None  # Its project's checkout or name, if not the caller's.
    by: dict[str, str | None] = {}  # What the source knows of its provenance.
    unless: str = ""  # An event which shows that it came by another route.
    then: Callable[[Draft, Entity], None] | None = None  # Adds to the write that creates it.


class _Seen(Struct, omit_defaults=True):
    """What the source said last time, as hashes too short to give any text away."""

    origin: str
    whole: str
    parts: dict[str, str]  # By field, and by edge.
    revision: int = 1
    changed_at: int = 0


class _Reverted(NamedTuple):
    """What the source said last time, where a revert has taken that back."""

    seen: _Seen
    seq: int


def ref(kind: str, *identity: object) -> Ref:
    """For a record whose id means nothing to people."""
    digest = derived_id(kind, *(clean(str(part)) for part in identity))
    return Ref(kind, f"{kind}:{digest[:16]}", digest)


def home_of(job: Job, checkout: Checkout | None = None) -> Checkout:
    if found := checkout or job.caller.checkout:
        return found
    raise invalid(
        f"This {job.format} source does not say which project it belongs to. Run the import "
        "inside that project's repository, or name its folder with --project-root."
    )


def mirror(job: Job, records: Iterable[Record], local: bool = False) -> None:
    """`local` if an identity, such as a path, means something else in each project."""
    any_purge = job.store.read(lambda snapshot: bool(len(snapshot.catalog.erasures)))
    state = _Mirror(job.format, any_purge and not local)
    job.write(map(state.item, records))
    job.already_present -= len(state.left_out)
    job.skipped.update(state.left_out.values())
    job.undone.update(state.undone.values())


class _Mirror:
    def __init__(self, format_name: str, look_elsewhere: bool) -> None:
        self._format, self._look_elsewhere = format_name, look_elsewhere
        self._claims: dict[tuple[str, str], str] = {}  # Who is to have each concept's id.
        self.left_out: dict[tuple[str, str], str] = {}
        self.undone: dict[tuple[str, str], int] = {}  # The seq that keeps each out.

    def item(self, record: Record) -> Item:
        checkout = record.home if isinstance(record.home, Checkout) else None
        say = partial(self._say, record)
        return Item(record.ref.type, record.unless, say, record.at, record.source_ref, checkout)

    def _say(self, record: Record, draft: Draft) -> None:
        if isinstance(record.home, str):
            name = draft.masker.text(record.home)
            draft.project = draft.directory.named(name) or Project(name, name)
        entity = self._entity(draft, record.ref)
        if reason := self._obstacle(draft, record, entity):
            self._leave_out(draft, record, entity.seq, reason)
        elif record.removed and not record.fields:
            if seq := _restored_at(draft.snapshot, entity):
                self._leave_out(draft, record, seq, RETRACTED_HERE)
            else:
                draft.retract(entity, record.removed)
        elif not (entity.clock and record.fixed):
            limits.check([v for v in record.fields.values() if not isinstance(v, Target)], "text")
            by = {"branch": None, "commit": None} | draft.masker.value(record.by)
            draft.by = msgspec.structs.replace(draft.by, **by)
            self._bring_up_to_date(draft, record, entity)

    def _leave_out(self, draft: Draft, record: Record, seq: int, reason: str) -> None:
        self.left_out[draft.project.key, record.ref.identity] = reason
        if reason == RETRACTED_HERE:
            self.undone[draft.project.key, record.ref.identity] = seq

    def _obstacle(self, draft: Draft, record: Record, entity: Entity) -> str | None:
        if entity.hidden and entity.fields.get(RETRACTED) != GONE:
            return None if record.removed else RETRACTED_HERE
        if entity.clock:
            is_other_text = (seen := _seen(entity)) and seen.origin != self._origin(record.ref)
            return PURGED_HERE if is_other_text and self._was_purged(draft, record.ref) else None
        if not record.fields:
            return "discarded, or promoted to another record"
        return PURGED_HERE if self._was_purged(draft, record.ref) else None

    def _was_purged(self, draft: Draft, named: Ref) -> bool:
        """In any project, unless it is still there: masking a secret erases an event too."""
        elsewhere = draft.directory.ids if self._look_elsewhere else ()
        return any(
            draft.was_erased(self._event_id(key, named))
            and not (
                key not in draft.project.members
                and draft.within(draft.directory.of_key(key), named.key, hidden=True)
            )
            for key in (*draft.project.members, *elsewhere)
        )

    def _event_id(self, project: str, named: Ref, *revision: str) -> str:
        return named.event_id or derived_id(self._format, project, named.identity, *revision)

    def _bring_up_to_date(self, draft: Draft, record: Record, entity: Entity) -> None:
        edges = sorted(map(_hash, record.edges))
        whole = _hash([record.fields, edges, record.removed, record.private])
        seen = _seen(entity) or _Seen("", "", {}, 0)
        is_older = record.changed_at and record.changed_at < seen.changed_at
        if (seen.whole == whole and entity.hidden == bool(record.removed)) or is_older:
            return
        event_id = self._event_id(draft.project.key, record.ref)
        if reverted := _reverted(draft.snapshot, entity, event_id):
            if reverted.seen.whole == whole:
                self._leave_out(draft, record, reverted.seq, RETRACTED_HERE)
                return
            seen = reverted.seen if entity.clock else seen
        fields, ties = self._resolved(draft, record, entity)
        slots = {f">{_hash([tie.relation, tie.target.node])}": tie for tie in ties}
        parts = {name: _hash(v.node if isinstance(v, Entity) else v) for name, v in fields.items()}
        parts |= {slot: _hash([tie.note, tie.weight]) for slot, tie in slots.items()}
        changed = [n for n in parts | seen.parts if parts.get(n) != seen.parts.get(n)]
        fields = {name: fields.get(name) for name in changed if not name.startswith(">")}
        ties = [slots[name] for name in changed if name in slots]
        if dropped := {name for name in changed if name.startswith(">") and name not in slots}:
            ties += _removals(draft, entity, dropped)
        now = _Seen(self._origin(record.ref), whole, parts, seen.revision + 1)
        now.changed_at = record.changed_at or 0
        memo = {} if record.fixed else {SEEN: msgspec.to_builtins(now)}

        # The plain id is what a purge blocks, so a record that is new in any way takes it.
        if draft.has_event(event_id):
            revision = entity.key, str(now.revision), whole
            event_id = self._event_id(draft.project.key, record.ref, *revision)
        is_new, later = not entity.clock, max(record.changed_at or draft.at, draft.at)
        if draft.has_event(event_id):
            is_purged = draft.was_erased(event_id)
            self._leave_out(draft, record, entity.seq, PURGED_HERE if is_purged else RETRACTED_HERE)
            return
        if is_new and later > draft.at:  # Two events keep both of its times.
            entity = draft.update(entity, fields, ties, event_id, record.private)
            draft.at = later
            entity = draft.update(entity, memo, private=record.private)
        else:
            draft.at = later
            entity = draft.update(entity, fields | memo, ties, event_id, record.private)
        if is_new and record.then:
            record.then(draft, entity)
        if record.removed:
            draft.retract(entity, record.removed)

    def _resolved(
        self, draft: Draft, record: Record, entity: Entity
    ) -> tuple[dict[str, Any], list[Tie]]:
        given = record.fields | {PRIVATE: record.private or None}
        fields: dict[str, Any] = {
            name: self._target(draft, value) if isinstance(value, Target) else value
            for name, value in given.items()
        }
        fields = {name: value for name, value in fields.items() if value not in (None, "", [])}
        # A draft refuses bookkeeping that holds a secret, and leaves the masking to its writer.
        fields |= {n: draft.masker.value(v) for n, v in fields.items() if n.startswith(INTERNAL)}
        ties = [
            Tie(edge.relation, target, edge.note, edge.weight)
            for edge in record.edges
            if (target := self._target(draft, edge.to))
        ]
        if refs := fields.get(concepts.FILE_REFS):
            refs = fields[concepts.FILE_REFS] = concepts.stored_refs(draft, refs)
            ties += concepts.file_ties(draft, entity, refs, ())
        return fields, ties

    def _target(self, draft: Draft, target: Target) -> Entity | None:
        """None if it was purged, or its id cannot be stored: the record is still worth having."""
        try:
            if isinstance(target, File):
                return draft.mention(builders.file(draft.project.id, draft.path(target.path)))
            if isinstance(target, Description):
                return draft.mention(target)
            entity = self._entity(draft, target)
        except HindlogError:
            return None
        return entity if entity.clock or not self._was_purged(draft, target) else None

    def _entity(self, draft: Draft, named: Ref) -> Entity:
        """A concept's id is made from its name, so something else may have it already."""
        key, project = named.key, draft.project
        if named.type == concepts.CONCEPT:
            origin = self._origin(named)
            holder = draft.within(project, key, hidden=True)
            if holder:
                is_taken = (seen := _seen(holder)) is None or seen.origin != origin
            else:
                is_taken = self._claims.setdefault((project.key, key), origin) != origin
            other = f"{key}-{origin[:6]}"
            if is_taken or draft.within(project, other, hidden=True):
                key = other
        return draft.resolve(key, named.type)

    def _origin(self, named: Ref) -> str:
        return _hash([self._format, named.identity])


def _seen(entity: Entity) -> _Seen | None:
    held: Mapping[str, Any] | None = entity.fields.get(SEEN)
    return msgspec.convert(held, _Seen) if held else None


def _reverted(snapshot: Snapshot, entity: Entity, event_id: str) -> _Reverted | None:
    """A record that looks new may be an edit of another entity, which has its event."""
    node = entity.node
    if not entity.clock:
        if not snapshot.has_event(event_id):
            return None
        node = snapshot.catalog.events["node"].item(trail.with_ids(snapshot, [event_id])[0])
    reverts: list[_Reverted] = []
    for before, after in pairwise(snapshot.entities(snapshot.history(node))):
        if (old := _seen(before)) is None or old == (new := _seen(after)):
            continue
        if after.by.tool != "revert":
            reverts.clear()
        elif reverts and reverts[-1].seen == new:
            reverts.pop()
        else:
            reverts.append(_Reverted(old, after.seq))
    return _Reverted(reverts[0].seen, reverts[-1].seq) if reverts else None


def _restored_at(snapshot: Snapshot, entity: Entity) -> int | None:
    """The seq of the revert that undid its removal by an import."""
    versions = [] if entity.hidden else snapshot.entities(snapshot.history(entity.node))
    for after, before in pairwise(reversed(versions)):
        if before.hidden:
            return after.seq if (before.by.via, after.by.tool) == (IMPORTED, "revert") else None
    return None


def _removals(draft: Draft, entity: Entity, slots: set[str]) -> list[Tie]:
    snapshot = draft.snapshot
    return [
        Tie(edge.relation, target, removed=True)
        for edge in snapshot.edges("source", entity.node)
        if f">{_hash([edge.relation, edge.target])}" in slots
        and (target := snapshot.at_node(edge.target, hidden=True))
    ]


def _hash(value: object) -> str:
    return xxh32_hexdigest(msgspec.json.encode(value))
