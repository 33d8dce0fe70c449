"""The projects in a store, and which of them a checkout belongs to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Final

from eventstore.checkout import Checkout, Identity, opaque
from eventstore.errors import HindlogError
from projections.entity import Entity

PERSONAL: Final = "personal"
EVERY_PROJECT: Final = "*"

# Fields of a project's entity.
REMOTE: Final = "$remote:"
ROOT_COMMIT: Final = "$root-commit:"
PLACE: Final = "$place:"
JOINED: Final = "$joined"


@dataclass(eq=False)
class Project:
    key: str  # What its events carry. Never changes.
    id: str  # What it is called.
    entity: Entity | None = None  # None until its first write.
    members: list[str] = field(default_factory=list)  # Its key, then those joined into it.
    marks: set[str] = field(default_factory=set)  # What its members' checkouts are known by.
    roots: list[str] = field(default_factory=list)
    worktrees: set[str] = field(default_factory=set)  # Those known to be logged; saves a look-up.

    def __post_init__(self) -> None:
        self.members.append(self.key)

    def has_any(self, kind: str) -> bool:
        return any(mark.startswith(kind) for mark in self.marks)


def marks_of(checkout: Checkout) -> dict[str, Any]:
    """The fields by which a project is found again from this checkout, or from a clone."""
    identity = checkout.identity
    remotes = [REMOTE + remote for remote in identity.remotes]
    roots = [ROOT_COMMIT + commit for commit in identity.root_commits]
    return dict.fromkeys([*remotes, *roots, PLACE + checkout.place], True)


def key_for(checkout: Checkout) -> str:
    """A teammate's clone comes to the same key without asking anyone."""
    identity = checkout.identity
    name = re.sub(r"[^\w.]+", "-", identity.name.casefold()).strip("-")[:60]
    return f"project:{name}-{opaque((*identity.remotes, *identity.root_commits, checkout.place)[0])[:8]}"


class Directory:
    """The projects as of one moment."""

    def __init__(self, entities: Iterable[Entity]) -> None:
        by_key = {entity.project: entity for entity in entities if entity.key == entity.project}
        self._by_name: dict[str, Project] = {}
        self._matches: dict[tuple[str, Identity], Project] = {}
        leaders = {key: _leader(key, by_key) for key in by_key}
        self.projects = [Project(k, by_key[k].id, by_key[k]) for k in by_key if leaders[k] == k]
        self._by_member = {project.key: project for project in self.projects}
        self._by_member.setdefault(PERSONAL, Project(PERSONAL, PERSONAL))
        for key, entity in by_key.items():
            project = self._by_member[key] = self._by_member[leaders[key]]
            if key != project.key:
                project.members.append(key)
            project.marks.update(
                n for n in entity.fields if n.startswith((REMOTE, ROOT_COMMIT, PLACE))
            )
            if isinstance(root := entity.fields.get("root"), str):
                project.roots.append(root)
            self._by_name |= dict.fromkeys([*entity.aliases, entity.id], project)
        self._by_name |= self._by_member
        self.ids = {key: project.id for key, project in self._by_member.items()}

    def of_key(self, key: str) -> Project:
        return self._by_member.get(key) or Project(key, key)

    def named(self, project_id: str) -> Project | None:
        """By its id, or by one that it had before."""
        return self._by_name.get(project_id)

    def of_checkout(self, checkout: Checkout | None) -> Project:
        """The checkout's project. If it is new, it has no entity yet."""
        if checkout is None:
            return self._by_member[PERSONAL]
        asked = checkout.place, checkout.identity
        if asked not in self._matches:
            self._matches[asked] = self._match(checkout) or self.of_key(key_for(checkout))
        return self._matches[asked]

    def _match(self, checkout: Checkout) -> Project | None:
        ranked = [(rank, p) for p in self.projects if (rank := _likeness(p, checkout))]
        return max(ranked, key=lambda pair: (pair[0], pair[1].key))[1] if ranked else None


def _likeness(project: Project, checkout: Checkout) -> int:
    """0 if the checkout is not of this project; else the higher, the surer."""
    identity = checkout.identity
    if any(REMOTE + remote in project.marks for remote in identity.remotes):
        return 4
    same_root = any(ROOT_COMMIT + commit in project.marks for commit in identity.root_commits)
    other_root = not same_root and identity.root_commits and project.has_any(ROOT_COMMIT)
    other_remote = identity.remotes and project.has_any(REMOTE)
    if PLACE + checkout.place in project.marks and (same_root or not (other_root or other_remote)):
        return 3
    if same_root and not other_remote:  # With another remote it is a fork, or from one template.
        return 1 if project.has_any(REMOTE) else 2
    return 0


def _leader(key: str, by_key: dict[str, Entity]) -> str:
    """Follow joins to their end. Two stores may have joined a pair in opposite directions."""
    path = [key]
    while (joined := by_key[path[-1]].fields.get(JOINED)) in by_key:
        if joined in path:
            return min(path[path.index(joined) :])
        path.append(joined)
    return path[-1]


def missing_project(project_id: str, writing: bool) -> HindlogError:
    if writing:
        hint = "Create it with ensure_project."
        data: dict[str, Any] = {
            "attr": "entity/project",
            "ref-id": project_id,
            "suggested_tool": "ensure_project",
        }
    else:
        hint = "list_projects gives the ids that there are."
        data = {"project-id": project_id, "suggested_tools": ["list_projects", "ensure_project"]}
    data |= {"hint": hint, "suggested_args": {"project_id": project_id}}
    return HindlogError(
        "bootstrap_missing_project",
        f"There is no project {project_id!r}. Leave project_id out to use the current one.",
        data,
    )
