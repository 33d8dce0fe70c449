"""Undoing events by appending their opposites. Like `git revert`, it undoes a change only where
what the change left is still there."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eventstore.events import (
    DERIVED,
    INTERNAL,
    Change,
    Event,
    Link,
    Linked,
    Provenance,
    Retracted,
    Stated,
    new_event,
)
from projections.audit import changes, trail
from projections.audit.changes import EdgeState
from projections.columns import Array, among
from projections.entity import RETRACTED, Entity
from projections.projects import PLACE, REMOTE, ROOT_COMMIT
from projections.snapshot import Snapshot

# How a project is found from its checkouts. Any write may record these in passing.
_LANDMARKS = (REMOTE, ROOT_COMMIT, PLACE)


class Kept(NamedTuple):
    """A later edit that stands in the way."""

    entity: Entity
    what: str
    ordinal: int


@dataclass
class Undo:
    entity: Entity
    fields: dict[str, Any] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)

    @property
    def retracts(self) -> bool:
        return self.fields.get(RETRACTED) is not None


class Reversal:
    def __init__(self, snapshot: Snapshot, ordinals: Array, reason: str) -> None:
        self._snapshot, self._reason = snapshot, reason
        self._targets = set(ordinals.tolist())
        self.undos: dict[int, Undo] = {}
        self.kept: dict[tuple[int, str], Kept] = {}
        self._mentions, self._private = set[int](), set[int]()
        for logged in trail.read(snapshot, ordinals):
            if logged.event.kind == "mentioned":
                self._mentions.add(logged.ordinal)
            elif isinstance(body := logged.body, Change) and body.private:
                self._private.add(snapshot.catalog.events["node"].item(logged.ordinal))
        for node in dict.fromkeys(snapshot.catalog.events["node"][ordinals].tolist()):
            self._undo_fields(node)
        self._undo_links(among(snapshot.catalog.edges["event"], ordinals).nonzero()[0])

    def events(self, at: int, by: Provenance) -> list[Event]:
        return [event for undo in self.undos.values() for event in self._events(undo, at, by)]

    def _undo_fields(self, node: int) -> None:
        versions = self._snapshot.entities(self._snapshot.history(node))
        if not versions or not (current := versions[-1]).type:
            return
        state = dict(current.fields)
        for before, after in reversed(list(zip([None, *versions], versions, strict=False))):
            if self._event_of(after) not in self._targets:
                continue
            if before is None:
                if self._undo_creation(versions, state):
                    return
                continue
            for name, old, new in changes.field_changes(before, after):
                if name.startswith(_LANDMARKS):
                    continue
                if changes.same(state.get(name), new):
                    state[name] = old
                elif (
                    not changes.same(state.get(name), old)
                    and (node, name) not in self.kept
                    and (edit := self._later_edit(versions, name))
                ):
                    self.kept[node, name] = edit
        restored = {n: v for n, v in state.items() if not changes.same(v, current.fields.get(n))}
        if restored:
            self.undos[node] = Undo(current, restored)

    def _undo_creation(self, versions: list[Entity], state: dict[str, Any]) -> bool:
        """Whether the entity ends up retracted. It then keeps its fields, for the way back."""
        first, current = versions[0], versions[-1]
        # A file or session that was only referred to says nothing, and others will refer to it.
        if self._event_of(first) in self._mentions or first.type == "project":
            return False
        if current.hidden:
            return True
        edits = [
            edit
            for name in first.fields | state
            if not changes.same(first.fields.get(name), state.get(name))
            and (edit := self._later_edit(versions, name))
        ]
        self.kept |= {(current.node, edit.what): edit for edit in edits}
        if edits or self._is_still_cited(current):
            return False
        self.undos[current.node] = Undo(current, {RETRACTED: self._reason})
        return True

    def _is_still_cited(self, entity: Entity) -> bool:
        if entity.type not in ("file", "symbol", "session"):
            return False
        rows = self._snapshot.edge_rows("target", [entity.node])
        for ordinal in self._snapshot.catalog.edges["event"][rows].tolist():
            if ordinal not in self._targets:
                self.kept[entity.node, ""] = Kept(entity, "a link to it", ordinal)
                return True
        return False

    def _later_edit(self, versions: list[Entity], name: str) -> Kept | None:
        """The last change to a field by someone else. Upkeep is nobody's edit."""
        if name.startswith(INTERNAL) and name != RETRACTED:
            return None
        for before, after in zip(versions[-2::-1], versions[::-1], strict=False):
            if (ordinal := self._event_of(after)) in self._targets:
                continue
            if not changes.same(before.fields.get(name), after.fields.get(name)):
                body = self._snapshot.event(ordinal).decode()
                if body and body.by.via != DERIVED:
                    return Kept(versions[-1], name, ordinal)
        return None

    def _undo_links(self, rows: Array) -> None:
        snapshot, edges = self._snapshot, self._snapshot.catalog.edges
        by_slot = defaultdict[int, list[int]](list)
        for row in rows.tolist():
            undo = self.undos.get(edges["source"].item(row))
            if changes.is_link(snapshot, row) and not (undo and self._is_uncreated(undo)):
                by_slot[edges["slot"].item(row)].append(row)
        for slot, changed in by_slot.items():
            latest = edges.find("slot", slot).item(-1)
            edge = snapshot.edge(latest)
            source, target = (snapshot.at_node(n, hidden=True) for n in (edge.source, edge.target))
            if source is None or target is None or (source.hidden and self._was_created(source)):
                continue
            state = current = changes.edge_state(snapshot, latest)
            for row in reversed(changed):
                old = changes.edge_state(snapshot, edges["previous"].item(row))
                if state == changes.edge_state(snapshot, row):
                    state = old
                elif state != old:
                    what = f"{edge.relation} {target.id}"
                    self.kept[source.node, what] = Kept(source, what, edges["event"].item(latest))
                    break
            if state != current:
                link = _link(source, edge.relation, target, state)
                self.undos.setdefault(source.node, Undo(source)).links.append(link)

    def _is_uncreated(self, undo: Undo) -> bool:
        return undo.retracts and self._was_created(undo.entity)

    def _was_created(self, entity: Entity) -> bool:
        first = self._snapshot.history(entity.node).item(0)
        return self._snapshot.catalog.versions["event"].item(first) in self._targets

    def _event_of(self, version: Entity) -> int:
        ordinal: int = self._snapshot.catalog.versions["event"].item(version.row)
        return ordinal

    def _events(self, undo: Undo, at: int, by: Provenance) -> list[Event]:
        """Not through a draft, which would record today's code as what the old text was about."""
        entity, events = undo.entity, []
        common: dict[str, Any] = {"project": entity.project, "entity": entity.key}
        common |= {"at": at, "by": by, "private": entity.node in self._private}
        fields = {name: value for name, value in undo.fields.items() if name != RETRACTED}
        reason = undo.fields.get(RETRACTED, entity.fields.get(RETRACTED))
        is_stated = bool(fields) or (reason is None and RETRACTED in undo.fields)
        if is_stated:
            stated = Stated(**common, type=entity.type, fields=fields, links=undo.links)
            events.append(new_event(stated, entity.heads_on(fields)))
        elif undo.links:
            events.append(new_event(Linked(**common, links=undo.links)))
        if reason is not None and (is_stated or undo.retracts):  # A statement would revive it.
            replaced = [events[0].id] if is_stated else entity.heads_on(())
            events.append(new_event(Retracted(**common, reason=reason), replaced))
        return events


def _link(source: Entity, relation: str, target: Entity, state: EdgeState | None) -> Link:
    to = source.reference_to(target)
    if state is None:
        return Link(relation, to, removed=True)
    return Link(relation, to, state.note, state.weight)
