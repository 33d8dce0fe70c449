"""A snapshot as one caller sees it: which project is meant, and which entity an id names."""

from functools import cached_property
from typing import Any

from eventstore import builders
from eventstore.caller import Caller
from eventstore.errors import HindlogError, invalid
from projections import derived
from projections.entity import Entity
from projections.keys import node_of
from projections.projects import EVERY_PROJECT, PERSONAL, Project, missing_project
from projections.remote_view import remote_view
from projections.snapshot import Scope, Snapshot


class Reader:
    writing = False
    historical = False  # Whether it was asked `as_of`, so that today's files must not count.
    background = False  # Whether a child process will do what slow work it leaves.

    def __init__(self, snapshot: Snapshot, caller: Caller, project_id: str | None = None) -> None:
        if caller.grant:
            snapshot = remote_view(snapshot, caller.grant)
        self._snapshot, self.caller, self.project_id = snapshot, caller, project_id
        self.seq, self.directory = snapshot.seq, snapshot.directory
        self.looked_around = False  # Whether anything but entities by id has been read.
        self.shown: list[Entity] = []  # What the reply puts before the caller.
        self.warnings: list[str] = []
        self.truncated = False  # Whether the tool itself left something out.

    @property
    def snapshot(self) -> Snapshot:
        self.looked_around = True
        return self._snapshot

    # Projects

    @cached_property
    def project(self) -> Project:
        """The one named in the call, else the caller's own."""
        if self.project_id == EVERY_PROJECT and self.writing:
            raise invalid("A write goes to one project, so project_id cannot be '*'.")
        if self.project_id in (None, EVERY_PROJECT):
            return self.directory.of_checkout(self.caller.checkout)
        return self.project_named(str(self.project_id))

    def project_named(self, project_id: str) -> Project:
        if project := self.directory.named(project_id):
            return project
        own = self.directory.of_checkout(self.caller.checkout)
        if project_id == own.id:
            return own
        alike = [
            p
            for p in self.directory.projects
            if p.entity and p.entity.fields.get("name") == project_id
        ]
        if len(alike) != 1:
            raise missing_project(project_id, self.writing)
        return alike[0]

    def project_of(self, entity: Entity) -> Project:
        return self.directory.of_key(entity.project)

    def scope(self, types: list[str] | None = None, projects: list[Project] | None = None) -> Scope:
        """These projects, or the call's, and always `personal`."""
        if self.project_id == EVERY_PROJECT:
            return Scope(None, types or None)
        covered = [*(projects or [self.project]), self.directory.of_key(PERSONAL)]
        return Scope({key for project in covered for key in project.members}, types or None)

    # Paths

    def path(self, path: str, project: Project | None = None) -> str:
        """The one spelling of a path within a project."""
        normal = builders.canonical_path(path)
        if not (normal.startswith("/") or normal[1:3] == ":/"):
            return normal
        return builders.canonical_path(normal, self._roots(project or self.project))

    def _roots(self, project: Project) -> list[str]:
        roots, checkout = known_roots(self._snapshot, project), self.caller.checkout
        if checkout and self.directory.of_checkout(checkout).key == project.key:
            roots.append(str(checkout.root))
        return roots

    def locate_file(self, path_or_id: str, default: Project | None = None) -> tuple[Project, str]:
        """The project and path behind a path, `file:<path>` or `file:<project>:<path>`."""
        project, rest = default or self.project, path_or_id.strip()
        if rest.startswith(builders.FILE_PREFIX):
            rest = rest.removeprefix(builders.FILE_PREFIX)
            for cut in reversed([at for at, character in enumerate(rest) if character == ":"]):
                named = project if rest[:cut] == project.id else self.directory.named(rest[:cut])
                if named:
                    project, rest = named, rest[cut + 1 :]
                    break
        return project, self.path(rest, project)

    # Entities

    def within(self, project: Project, entity_id: str, hidden: bool = False) -> Entity | None:
        """The entity of that project that goes by the id."""
        found = self._by_key(project, entity_id) or self._by_other_id(project, entity_id)
        if found is None and entity_id.startswith(builders.FILE_PREFIX):
            owner, path = self.locate_file(entity_id, project)
            found = (
                self._by_key(project, builders.file_key(path)) if owner.key == project.key else None
            )
        return found if found and (hidden or not found.hidden) else None

    def find(self, entity_id: str, hidden: bool = False) -> Entity | None:
        """In the project, then in `personal`, then anywhere if that leaves no doubt.

        A path stands for its file. A read that names its project does not look elsewhere.
        """
        near = [self.project, self.directory.of_key(PERSONAL)]
        as_file = entity_id.startswith(builders.FILE_PREFIX)
        forms = [entity_id] if as_file else [entity_id, builders.file_key(entity_id)]
        if cited := builders.cited_symbol(entity_id):
            forms.append(builders.symbol(self.path(cited[0]), cited[1]).key)
        for form in forms:
            for project in near:
                if found := self.within(project, form, hidden):
                    return found
        if self.project_id not in (None, EVERY_PROJECT) and not self.writing:
            return None
        if any(self.within(self.project, form, hidden=True) for form in forms):
            return None  # It was retracted here, and another project's namesake is not it.
        for form in forms:
            far = [e for p in self._holders(form) if (e := self.within(p, form, hidden))]
            if len(far) > 1:
                ids = sorted(self.project_of(entity).id for entity in far)
                raise invalid(
                    f"{entity_id!r} is in {len(ids)} projects: {', '.join(ids[:10])}. "
                    "Say which with project_id.",
                    project_ids=ids,
                )
            if far:
                return far[0]
        return None

    def require(self, entity_id: str, kind: str = "entity", hidden: bool = False) -> Entity:
        """Like `find`, but the entity must be there, and of type `kind` unless that is "entity"."""
        found = self.find(entity_id, hidden)
        if found and kind in ("entity", found.type):
            return found
        if found:
            problem = f"{entity_id!r} is of type {found.type}, not {kind}."
        elif self.find(entity_id, hidden=True):
            problem = f"{entity_id!r} has been retracted. Read it with as_of, or write it again."
        else:
            problem = f"There is no {kind} {entity_id!r}. Search to find the right id."
        raise HindlogError("runtime", problem, {f"{kind}-id": entity_id})

    def require_own(self, entity_id: str, kind: str = "entity", hidden: bool = False) -> Entity:
        """An entity to change. It must be one that a read of the call's project would show."""
        entity = self.require(entity_id, kind, hidden)
        if (owner := self.project_of(entity)).key not in (self.project.key, PERSONAL):
            problem = (
                f"{entity_id!r} is in {owner.id}, not {self.project.id}. Name it as project_id."
            )
            raise HindlogError("runtime", problem, {f"{kind}-id": entity_id})
        return entity

    def follow(self, entity: Entity, field: str) -> Entity | None:
        """The entity that a reference field such as `@task` points at."""
        node = derived.node_for(entity.fields.get(field), entity.project)
        found = None if node is None else self._at_node(node)
        return None if found is None or found.hidden else found

    def _holders(self, entity_id: str) -> list[Project]:
        """The projects that may have the id."""
        named = self._named(entity_id)
        projects = {self.project_of(entity).key for entity in named}
        if entity_id.startswith(builders.FILE_PREFIX):
            owner, path = self.locate_file(entity_id)
            projects |= {
                owner.key,
                *(self.project_of(e).key for e in self._named(builders.file_key(path))),
            }
        return [self.directory.of_key(key) for key in sorted(projects)]

    def _by_key(self, project: Project, key: str) -> Entity | None:
        twins = [e for member in project.members if (e := self._at_node(node_of(member, key)))]
        return min(twins, key=lambda entity: entity.hidden, default=None)

    def _by_other_id(self, project: Project, entity_id: str) -> Entity | None:
        matches = [
            entity
            for entity in self._named(entity_id)
            if entity.project in project.members and entity_id in (entity.id, *entity.aliases)
        ]
        return min(matches, key=lambda entity: entity.hidden, default=None)

    def _at_node(self, node: int) -> Entity | None:
        return self._snapshot.at_node(node, hidden=True)

    def _named(self, name: str) -> list[Entity]:
        return self._snapshot.named(name, hidden=True)


def known_roots(snapshot: Snapshot, project: Project) -> list[str]:
    """The folders in which the project has been seen."""
    trees = snapshot.entities(snapshot.labelled(derived.WORKTREE))
    return [*project.roots, *(t.fields["root"] for t in trees if t.project in project.members)]


def present(**values: Any) -> dict[str, Any]:
    """The keyword arguments that are set."""
    return {name: value for name, value in values.items() if value is not None}
