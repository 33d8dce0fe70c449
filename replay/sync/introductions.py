"""Finding a teammate's key for the same project.

Clones usually derive the same key, but not if one began before the repository had a remote. So
each channel that is written to gets a card, with the hashed remotes and root commits of its project.
"""

from contextlib import suppress
from typing import Final

import msgspec

from eventstore import limits, times
from eventstore.caller import Caller
from eventstore.errors import invalid
from eventstore.events import Event, Mentioned, Provenance, derived_id, new_event
from projections.commit import commit
from projections.draft import Draft, Pending
from projections.projects import EVERY_PROJECT, JOINED, PERSONAL, REMOTE, ROOT_COMMIT, Project
from projections.snapshot import Scope, Snapshot
from projections.store import Store
from replay.sync.remote import Remote
from replay.sync.wire import UNDECODABLE

CARDS: Final = "*projects"  # The channel.


def card(key: str, project: Project, writer: str) -> Event:
    marks = sorted(mark for mark in project.marks if mark.startswith((REMOTE, ROOT_COMMIT)))
    body = Mentioned(
        project=key,
        entity=key,
        at=times.now(),
        by=Provenance("sync"),
        type="project",
        fields=dict.fromkeys(marks, True),
    )
    event = new_event(body, event_id=derived_id(CARDS, key, *marks))
    return msgspec.structs.replace(event, origin=writer, clock=body.at)


def other_keys(remote: Remote, project: Project) -> dict[str, bool]:
    """The remote's other projects, and whether each says that it is the same repository."""
    keys: dict[str, bool] = {}
    for events in remote.fetch(CARDS, {}).events.values():
        for event in events:
            with suppress(*UNDECODABLE):
                body = event.decode()
                if isinstance(body, Mentioned) and body.project not in project.members:
                    keys[body.project] = keys.get(body.project) or _alike(set(body.fields), project)
    return {key: alike for key, alike in sorted(keys.items()) if _could_be_key(key)}


def _alike(marks: set[str], project: Project) -> bool:
    """One root commit under two remotes is a fork, or two repositories from one template."""
    common = marks & project.marks
    both_have_remotes = project.has_any(REMOTE) and any(m.startswith(REMOTE) for m in marks)
    return any(m.startswith(REMOTE if both_have_remotes else ROOT_COMMIT) for m in common)


def _could_be_key(key: str) -> bool:
    is_reserved = key in (PERSONAL, EVERY_PROJECT, CARDS)
    return not is_reserved and key.isprintable() and 0 < len(key) <= limits.ID_CHARACTERS


def register(store: Store, caller: Caller, project_id: str | None, joining: str = "") -> Project:
    """Make sure that the project exists and knows this checkout. `joining` becomes one with it."""

    def decide(snapshot: Snapshot, earlier: Pending | None) -> tuple[Draft, str]:
        draft = Draft(snapshot, caller, "sync", project_id, earlier)
        own = draft.project
        entity = draft.describe_project(own, {}, draft.checkout_of(own))
        if not joining or joining in own.members:
            return draft, own.key
        if not _could_be_key(joining) or draft.directory.named(joining):
            raise invalid(
                f"{joining[:100]!r} is another project of this store, or cannot name one. "
                "To make two of your projects one, use join_projects."
            )
        theirs = Project(joining, joining)
        # With nothing written yet, writing under their key from the start avoids twins.
        if own.id == own.key and len(snapshot.rows_in(Scope(own.members))) <= 1:
            draft.describe_project(theirs, {"name": entity.fields.get("name")}, None)
            draft.describe_project(own, {JOINED: joining}, None)
        else:
            draft.describe_project(theirs, {JOINED: own.key}, None)
        return draft, own.key

    key = commit(store, decide).outcome
    return store.read(lambda snapshot: snapshot.directory.of_key(key))
