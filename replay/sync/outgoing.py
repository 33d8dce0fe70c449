"""Choosing the events that leave, and what each may say."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from eventstore.events import REFERENCE, Change, Event, Stated
from eventstore.masking import Masker
from projections import derived
from projections.audit import trail
from projections.entity import Entity
from projections.keys import hashed
from projections.lifecycle.relations import DERIVED_FROM
from projections.projects import Project
from projections.snapshot import Snapshot
from projections.staleness.verdicts import CODE, stamped
from projections.vocabularies.concepts import FILE_REFS, PARENT
from replay.sync.erasures import is_veil
from replay.sync.ledger import Ledger
from replay.sync.logged import events_of
from replay.sync.policy import (
    PLACE_TYPES,
    PRIVATE,
    SHARE_TOOL,
    SHARED,
    SHARED_TYPES,
    Policy,
    is_meant_to_share,
    is_outside,
)
from replay.sync.scrubbing import Scrubber, masked
from replay.sync.wire import EVENT_BYTES, saying

_PLACE_FIELDS = ("id", "name", "path", "qualified_name", "kind", "@file")


@dataclass
class Leaving:
    entity: Entity
    events: list[Event]
    trimmed: bool  # Whether any of them says less than it does here.


@dataclass
class Outbox:
    scanned: int  # How many of the log's events this accounts for.
    leaving: list[Leaving] = field(default_factory=list)
    withheld: dict[str, str] = field(default_factory=dict)  # Why, by entity id.


def select(snapshot: Snapshot, project: Project, ledger: Ledger, scanned: int) -> Outbox:
    """What the remote lacks of each entity that the log has touched past its first events."""
    outbox = Outbox(len(snapshot.catalog.events))
    if scanned < outbox.scanned:
        _Selection(snapshot, project, ledger, outbox).run(scanned)
    return outbox


class _Selection:
    def __init__(
        self, snapshot: Snapshot, project: Project, ledger: Ledger, outbox: Outbox
    ) -> None:
        self._snapshot, self._members, self._ledger = snapshot, project.members, ledger
        self._outbox, self._masker = outbox, Masker()
        self._scrubber = Scrubber.of(snapshot, project)
        events = snapshot.catalog.events

        def is_known(node: int) -> bool:
            return bool(ledger.present(events["id"][events.find("node", node)].tolist()))

        self._policy = Policy(snapshot, project, self._scrubber, is_known)
        self._named: set[int] = set()

    def run(self, scanned: int) -> None:
        events = self._snapshot.catalog.events
        known = self._ledger.present(events["id"][scanned:].tolist())
        pairs = zip(events["id"][scanned:].tolist(), events["node"][scanned:].tolist(), strict=True)
        fresh = {node for key, node in pairs if key not in known}
        entities = {entity.node: entity for entity in self._meant_to_share(fresh)}
        for node, entity in list(entities.items()):
            if obstacle := self._policy.obstacle(entity):
                self._outbox.withheld[entity.id] = obstacle
                del entities[node]
        self._add_histories(entities)
        done = set(entities)
        while places := self._named - done:
            done |= places
            self._add_places(places)

    def _meant_to_share(self, fresh: set[int]) -> Iterator[Entity]:
        """With all that was drawn from them or made under them, which may have been waiting for this."""
        snapshot, catalog = self._snapshot, self._snapshot.catalog
        in_project, seen = catalog.codes.mask(self._members), set(fresh)
        waits = catalog.codes.mask([DERIVED_FROM, PARENT.removeprefix(REFERENCE)])
        while fresh:
            rows = snapshot.rows_of(list(fresh), hidden=True)
            rows = rows[in_project[catalog.versions["project"][rows]]]
            found = list(filter(is_meant_to_share, map(catalog.entity, sorted(rows.tolist()))))
            yield from found
            edges = catalog.edges.find_all("target", [entity.node for entity in found])
            edges = edges[waits[catalog.edges["relation"][edges]]]
            fresh = set(catalog.edges["source"][edges].tolist()) - seen
            seen |= fresh

    def _add_histories(self, entities: dict[int, Entity]) -> None:
        table = self._snapshot.catalog.events
        ordinals = np.sort(table.find_all("node", list(entities)))
        present = self._ledger.present(table["id"][ordinals].tolist())
        histories: dict[int, dict[str, Event]] = {}
        for ordinal, _, event in trail.read(self._snapshot, ordinals):
            histories.setdefault(table["node"].item(ordinal), {})[event.id] = event
        for node, history in histories.items():
            sent = {event_id for event_id in history if hashed(event_id) in present}
            public = _public(entities[node], history.values())
            staying = _by_any_id(e for i, e in history.items() if i not in public and i not in sent)
            copies = [
                (event, self._copy(_bridged(event, staying), msgspec.json.decode(event.body)))
                for event in history.values()
                if event.id in public and event.id not in sent
            ]
            self._add(entities[node], copies)

    def _add_places(self, nodes: set[int]) -> None:
        """A link to a file or symbol is of no use unless the other side knows what that is."""
        table = self._snapshot.catalog.events
        for entity in self._snapshot.entities(self._snapshot.rows_of(list(nodes), hidden=True)):
            ordinals = table.find("node", entity.node)
            if entity.type not in PLACE_TYPES or self._ledger.present(
                table["id"][ordinals].tolist()
            ):
                continue
            for event in events_of(self._snapshot, [entity.node]):
                body = msgspec.json.decode(event.body)
                if "type" in body and not body.get("private"):
                    body.pop("links", None)
                    given = body.get("fields", {})
                    body["fields"] = {n: v for n, v in given.items() if n in _PLACE_FIELDS}
                    mention = msgspec.structs.replace(event, kind="mentioned", replaces=())
                    self._add(entity, [(event, self._copy(mention, body))])
                    break

    def _add(self, entity: Entity, pairs: list[tuple[Event, Event | None]]) -> None:
        copies = [copy for _, copy in pairs if copy and len(copy.body) <= EVENT_BYTES]
        if any(copy and len(copy.body) > EVENT_BYTES for _, copy in pairs):
            self._outbox.withheld[entity.id] = f"one write of it is over {EVENT_BYTES:,} bytes"
        if copies:
            trimmed = any(not copy or copy.digest != event.digest for event, copy in pairs)
            self._outbox.leaving.append(Leaving(entity, copies, trimmed))

    def _copy(self, event: Event, body: dict[str, Any]) -> Event | None:
        """The event itself, unless it gives something away. None if that is all it does."""
        project = body["project"]
        if fields := body.get("fields"):
            body["fields"] = {
                name: value if name[:1] != REFERENCE or self._may_name(value, project) else None
                for name, value in fields.items()
                if name != PRIVATE and self._may_stamp(name, value, project)
            }
            if isinstance(refs := fields.get(FILE_REFS), list):
                body["fields"][FILE_REFS] = [r for r in refs if not is_outside(str(r))]
        if links := body.get("links"):
            body["links"] = [link for link in links if self._may_name(link["to"], project)]
            if event.kind == "linked" and not body["links"]:
                return None
        for name in ("fields", "links", "reason", "by"):
            if name in body:
                body[name] = self._scrubber.value(body[name])
        return saying(event, masked(body, self._masker))

    def _may_stamp(self, name: str, value: Any, project: str) -> bool:
        """A stamp gives the path of its file, which may be in another project."""
        return not name.startswith(CODE) or self._may_name(stamped(name, value, project), project)

    def _may_name(self, reference: Any, project: str) -> bool:
        if (node := derived.node_for(reference, project)) is None:
            return False
        owner, key = (project, reference) if isinstance(reference, str) else reference
        if owner not in self._members or self._scrubber.text(key) != key:
            return False
        if allowed := self._policy.may_name(node):
            self._named.add(node)
        return allowed


def _public(entity: Entity, history: Iterable[Event]) -> set[str]:
    """What was said while the entity was private stays here when it is shared later."""
    public: set[str] = set()
    unmarked: list[str] = []
    is_shared, is_kept = entity.type in SHARED_TYPES, False
    for event in history:
        body = event.decode()
        if isinstance(body, Stated):
            is_kept = bool(body.fields.get(PRIVATE, is_kept))
            is_shared = body.fields.get(SHARED, is_shared) is True
            if body.fields.get(PRIVATE):
                public.clear()  # It may have been marked for what it already said.
            if body.fields.get(SHARED) is True and body.by.tool == SHARE_TOOL:
                unmarked.clear()
        if isinstance(body, Change) and not body.private and not is_kept:
            unmarked.append(event.id)
            # A mark that does not restate the entity would be useless without what came before.
            if is_shared:
                public.update(unmarked)
                unmarked.clear()
    return public


def _by_any_id(events: Iterable[Event]) -> dict[str, Event]:
    """A veil is left out: it is erased in the end, so it will be unknown here as well."""
    return {
        event_id: event
        for event in events
        if isinstance(body := event.decode(), Change) and not is_veil(event)
        for event_id in (event.id, *body.stands_for)
    }


def _bridged(event: Event, staying: dict[str, Event]) -> Event:
    """Name what the predecessors that stay here replaced, in place of them.

    A replica that lacks a predecessor takes the event to replace everything, and would miss a
    conflict that this one sees.
    """
    if staying.keys().isdisjoint(event.replaces):
        return event
    seen, pending = set(event.replaces), list(event.replaces)
    while pending:
        if earlier := staying.get(pending.pop()):
            pending += set(earlier.replaces) - seen
            seen.update(earlier.replaces)
    return msgspec.structs.replace(event, replaces=tuple(sorted(seen - staying.keys())))
