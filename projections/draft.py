"""Deciding one write: the events that would make the store say something, given what it says."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from eventstore import builders, limits, times
from eventstore.builders import Description
from eventstore.caller import Caller
from eventstore.checkout import Checkout, printable
from eventstore.errors import HindlogError, invalid
from eventstore.events import (
    CAPTURED,
    INTERNAL,
    REFERENCE,
    Event,
    Link,
    Linked,
    Mentioned,
    Provenance,
    Retracted,
    Stated,
    new_event,
)
from eventstore.masking import Masker
from projections.audit.changes import same
from projections.entity import ALIAS, Edit, Entity, evolve
from projections.keys import node_of
from projections.projects import Project, marks_of
from projections.reader import Reader, present
from projections.snapshot import Snapshot
from projections.staleness.stamps import stamps

_SHORTEST_SECRET = 12
_LATEST_ROWS = 2_000
_IDENTIFYING_FIELDS = ("id", "path", "root")


class Tie(NamedTuple):
    """An edge to write."""

    relation: str
    target: Entity
    note: str = ""
    weight: float = 1.0
    removed: bool = False


@dataclass
class Pending:
    """Entities as they will be once the events decided so far are logged."""

    by_node: dict[int, Entity] = field(default_factory=dict)
    by_id: dict[str, set[int]] = field(default_factory=dict)

    def add(self, entity: Entity) -> None:
        self.by_node[entity.node] = entity
        for name in (entity.key, entity.id, *entity.aliases):
            self.by_id.setdefault(name, set()).add(entity.node)


class Draft(Reader):
    """Look-ups by id see the draft's own events, and those of `earlier` drafts of a batch."""

    writing = True

    def __init__(
        self,
        snapshot: Snapshot,
        caller: Caller,
        tool: str,
        project_id: str | None = None,
        earlier: Pending | None = None,
    ) -> None:
        super().__init__(snapshot, caller, project_id)
        self.at = times.now()
        self.by: Provenance = caller.provenance(tool)
        self.events: list[Event] = []
        self.masker = Masker()
        self.pending = Pending()
        self.changed_projects = False
        self._layers = [self.pending, earlier] if earlier else [self.pending]
        self._registered: set[str] = set()

    def cite(self, source: str | None, source_ref: str | None) -> None:
        """Say where the events from here on got their content."""
        source, source_ref = self.masker.value([source, source_ref])
        self.by = msgspec.structs.replace(self.by, source=source, source_ref=source_ref)

    def new_id(self, kind: str) -> str:
        return f"{kind}:{os.urandom(8).hex()}"

    def has_event(self, event_id: str) -> bool:
        return self._snapshot.has_event(event_id)

    def was_erased(self, event_id: str) -> bool:
        return self._snapshot.was_erased(event_id)

    # What can be said

    def state(
        self,
        entity_id: str,
        kind: str,
        fields: Mapping[str, Any],
        ties: Iterable[Tie] = (),
        event_id: str | None = None,
    ) -> Entity:
        """Create or update an entity of the call's project, reviving it if it was retracted."""
        entity = self.resolve(entity_id, kind, fields.get("path"))
        naming: dict[str, Any] = {}
        if kind == "file":
            fields = {**fields, "path": entity.key.removeprefix(builders.FILE_PREFIX)}
        if not entity.clock:
            naming = entity.fields
        elif self.within(self.project_of(entity), entity_id, hidden=True) is None:
            naming = {ALIAS + entity_id: True}
        return self.update(entity, {**naming, **fields}, ties, event_id)

    def resolve(self, entity_id: str, kind: str, path: str | None = None) -> Entity:
        """The entity that a write of this id is about. If it is new, its clock is 0."""
        project, key, fields = self.project, entity_id, dict[str, Any]()
        found = self.within(project, entity_id, hidden=True)
        if kind == "file" and (found is None or (path and found.type == kind)):
            owner, path = self.locate_file(path or entity_id)
            if owner.key != project.key:
                raise _clash(entity_id, f"names a file of {owner.id}, not of {project.id}")
            key, _, fields = builders.file(project.id, path)
            if found and found.key != key:
                raise _clash(entity_id, f"is the file {found.fields.get('path')}, not {path}")
            found, fields["id"] = self._by_key(project, key), entity_id
        if found and found.type != kind:
            raise _clash(entity_id, f"is already of type {found.type}, so it cannot be a {kind}")
        return found or self.absent(project.key, Description(key, kind, fields))

    def absent(self, project: str, description: Description) -> Entity:
        """Stands for an entity that is not written yet, so that others can point at it."""
        key, kind, fields = description
        self._check_id(key)
        self._check_id(kind)
        entity = Entity(project, key, kind, fields, self.at, self.at, self.by, 0, [])
        entity.node = node_of(project, key)
        return entity

    def update(
        self,
        entity: Entity,
        fields: Mapping[str, Any],
        ties: Iterable[Tie] = (),
        event_id: str | None = None,
        private: bool = False,
    ) -> Entity:
        """Set fields (None unsets; an Entity is a reference) and edges. A repeat logs nothing."""
        self._register(self.project_of(entity))
        before = self._at_node(entity.node)
        if event_id and self._snapshot.has_event(event_id):
            return before or entity
        changed = {name: self._stored(entity, name, value) for name, value in fields.items()}
        old, disputed = (before.fields, before.conflicts()) if before else ({}, {})
        changed = {n: v for n, v in changed.items() if n in disputed or not same(v, old.get(n))}
        ties = list(ties)
        links = self._links(entity, ties, is_new=before is None)
        if changed or links:
            changed |= stamps(self, entity, old, changed, fields, ties)
        common: dict[str, Any] = {
            "project": entity.project,
            "entity": entity.key,
            "at": self.at,
            "by": self.by,
        }
        if before and not changed and not before.hidden:
            if links:
                linked = Linked(**common, private=private, links=links)
                self.events.append(new_event(linked, (), event_id))
                self.pending.add(before)
            return before
        edit = Stated(**common, private=private, type=entity.type, fields=changed, links=links)
        return self._log(before, edit, before.heads_on(changed) if before else [], event_id)

    def mention(
        self, description: Description, project: Project | None = None, private: bool = False
    ) -> Entity:
        """Create the entity if it is absent. Never changes one that is there."""
        project = project or self.project
        self._register(project)
        key, kind, fields = description
        if (found := self.within(project, key, hidden=True)) is None:
            self._check_id(key)
            edit = Mentioned(
                project=project.key,
                entity=key,
                at=self.at,
                by=self.by,
                private=private,
                type=kind,
                fields=fields,
            )
            return self._log(None, edit, [])
        if found.type != kind:
            raise _clash(key, f"is already of type {found.type}, so it cannot be a {kind}")
        return found

    def file(self, path_or_id: str) -> Entity:
        if (found := self.within(self.project, path_or_id, hidden=True)) and found.type == "file":
            return found
        project, path = self.locate_file(path_or_id)
        return self.mention(builders.file(project.id, path), project)

    def files(self, paths_or_ids: Iterable[str]) -> list[Entity]:
        distinct = {file.node: file for file in map(self.file, filter(str.strip, paths_or_ids))}
        return list(distinct.values())

    def lately_captured(self, kind: str) -> list[Entity]:
        """The newest first, without those that a draft has asserted since."""
        catalog, end = self._snapshot.catalog, self._snapshot.row_limit
        rows = slice(max(end - _LATEST_ROWS, 0), end)
        versions = catalog.versions
        is_one = (versions["type"][rows] == catalog.codes.of(kind)) & ~versions["asserted"][rows]
        nodes = versions["node"][rows][is_one][:-100:-1].tolist()
        latest = map(self._at_node, dict.fromkeys(nodes))
        own = (e for e in latest if e and not e.hidden and e.project in self.project.members)
        return [entity for entity in own if entity.by.via == CAPTURED]

    def session(self, session_id: str | None) -> Entity | None:
        return self.mention(builders.session(session_id)) if session_id else None

    def retract(self, entity: Entity, reason: str) -> Entity:
        before = self._at_node(entity.node) or entity
        if before.hidden:
            return before
        masked = self.masker.text(reason)
        edit = Retracted(
            project=entity.project, entity=entity.key, at=self.at, by=self.by, reason=masked
        )
        return self._log(before, edit, before.heads_on(()))

    def describe_project(
        self,
        project: Project,
        fields: Mapping[str, Any],
        checkout: Checkout | None,
        event_id: str | None = None,
    ) -> Entity:
        """Create or update a project's own entity, with all that its checkout is known by."""
        self._registered.add(project.key)
        entity = self._at_node(node_of(project.key, project.key))
        if entity is None:
            name = checkout.identity.name if checkout else project.id
            fields = {"name": name, **fields}
            entity = self.absent(project.key, Description(project.key, "project", {}))
        marks = marks_of(checkout) if checkout else {}
        new_marks = {n: v for n, v in marks.items() if n not in project.marks}
        shared = {n: v for n, v in fields.items() if n != "root"}
        entity = self.update(entity, shared | new_marks, (), event_id)
        # A folder's path says too much about a machine to be shared.
        entity = self.update(entity, present(root=fields.get("root")), private=True)
        if checkout:
            place = {"root": printable(str(checkout.root))}
            worktree = Description(f"worktree:{checkout.worktree}", "worktree", place)
            self.mention(worktree, project, private=True)
        return entity

    def checkout_of(self, project: Project) -> Checkout | None:
        """The caller's, if it is that project's."""
        checkout = self.caller.checkout
        return (
            checkout
            if checkout and self.directory.of_checkout(checkout).key == project.key
            else None
        )

    # How it is logged

    def _register(self, project: Project) -> None:
        """The caller's project is made on its first write, and learns each new checkout."""
        if project.key in self._registered:
            return
        self._registered.add(project.key)
        checkout = self.checkout_of(project)
        if project.entity is None or (checkout and self._is_news(project, checkout)):
            self.describe_project(project, {}, checkout)

    def _is_news(self, project: Project, checkout: Checkout) -> bool:
        tree = f"worktree:{checkout.worktree}"
        if not project.marks.issuperset(marks_of(checkout)):
            return True
        if tree not in project.worktrees and self._by_key(project, tree):
            project.worktrees.add(tree)
        return tree not in project.worktrees

    def _log(
        self, before: Entity | None, edit: Edit, replaces: list[str], event_id: str | None = None
    ) -> Entity:
        event = new_event(edit, replaces, event_id)
        self.events.append(event)
        after = evolve(before, event, edit)
        after.node, after.clock = node_of(edit.project, edit.entity), self.at or 1
        self.pending.add(after)
        self.changed_projects |= after.type in ("project", "worktree")
        return after

    def _stored(self, entity: Entity, name: str, value: Any) -> Any:
        if len(name) >= _SHORTEST_SECRET:
            self._check_id(name)
        if isinstance(value, Entity):
            return entity.reference_to(value)
        if name.startswith((REFERENCE, INTERNAL)) or name in _IDENTIFYING_FIELDS:
            self._check_id(value if isinstance(value, str) else name)
            return value
        return self.masker.keyed(name, value)

    def _links(self, source: Entity, ties: Iterable[Tie], is_new: bool) -> list[Link]:
        unlogged = any(source.node in layer.by_node for layer in self._layers)
        links = {}
        for tie in ties:
            self._check_id(tie.relation)
            note = self.masker.text(tie.note)
            if not (is_new or unlogged):
                edge = self._snapshot.link(source.node, tie.relation, tie.target.node)
                wanted = None if tie.removed else (note, tie.weight)
                if (edge and (edge.note, edge.weight)) == wanted:
                    continue
            to = source.reference_to(tie.target)
            link = Link(tie.relation, to, note, tie.weight, tie.removed)
            links[tie.relation, tie.target.node] = link
        return list(links.values())

    def _check_id(self, text: str) -> None:
        """Masking an id would make it another entity's, so one with a secret is refused."""
        if len(text) > limits.ID_CHARACTERS:
            raise invalid(
                f"An id or path has {len(text):,} characters; the limit is {limits.ID_CHARACTERS:,}."
            )
        if (masked := Masker().text(text, by_context=False)) != text:
            raise invalid(f"The id or path {masked!r} holds a secret. Choose one that does not.")

    def _at_node(self, node: int) -> Entity | None:
        for layer in self._layers:
            if node in layer.by_node:
                return layer.by_node[node]
        return super()._at_node(node)

    def _named(self, name: str) -> list[Entity]:
        nodes = [entity.node for entity in super()._named(name)]
        nodes += [node for layer in self._layers for node in layer.by_id.get(name, ())]
        return [entity for node in dict.fromkeys(nodes) if (entity := self._at_node(node))]


def _clash(entity_id: str, problem: str) -> HindlogError:
    return HindlogError(
        "conflict", f"{entity_id!r} {problem}. Use another id.", {"entity-id": entity_id}
    )
