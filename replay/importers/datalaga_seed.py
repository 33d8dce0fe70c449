"""Datalaga's seed file: one EDN vector of flat maps, taken in whole or not at all."""

import re
from pathlib import Path
from typing import Any

import msgspec

from eventstore import builders, limits, times
from eventstore.errors import HindlogError, invalid
from eventstore.events import derived_id
from projections.commit import commit
from projections.draft import Draft, Pending
from projections.entity import Entity
from projections.projects import PERSONAL, Project
from projections.snapshot import Snapshot
from projections.vocabularies import datalaga, edn
from replay.importers import Importer
from replay.importers.job import Job
from replay.importers.text import open_text, read_text

FORMAT = "datalaga-seed"
_FILE_BYTES = 20 << 20

Item = dict[str, Any]

_ENVELOPE = ("artifact/type", "entity/id", "project/id", "timestamp", "source", "source-ref")
_IRREGULAR_KEYS = {
    "ref-ids": "note/refers-to",
    "subject-ids": "event/subjects",
    "evidence-ids": "link/evidence",
    "link-type": "link/type",
}


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    with open_text(path) as file:
        opening = file.read(1 << 16)
    return bool(re.match(r"(?>(?:[\s,]|;[^\n]*+)*)\[", opening)) and ":artifact/type" in opening


def run(path: Path, job: Job) -> None:
    items = _read(path)

    def decide(snapshot: Snapshot, earlier: Pending | None) -> tuple[Draft, _Seed]:
        draft = Draft(snapshot, job.caller, "import")
        return draft, _Seed(draft, items, path)

    _, draft, seed = commit(job.store, decide)
    job.added["record"] += seed.added
    job.already_present += len(items) - seed.added - len(seed.met_again)
    for event_id in seed.met_again:
        job.met_again(draft.snapshot, event_id)
    job.projects.update(project.key for project in seed.projects.values())
    job.masked.update(draft.masker.counts)


def _read(path: Path) -> list[Item]:
    if path.stat().st_size > _FILE_BYTES:
        raise invalid(
            f"{path} is over the limit of {_FILE_BYTES >> 20} MiB for a seed file. Split it."
        )
    items = edn.plain(edn.parse(read_text(path), str(path)))
    for number, item in enumerate(items, 1):
        limits.check(item, f"{path}: record {number}")
        if not isinstance(item, dict) or not all(
            isinstance(item.get(key), str) for key in _ENVELOPE[:2]
        ):
            raise invalid(
                f"{path}: record {number} is not a map with :artifact/type and :entity/id."
            )
        if item["artifact/type"] not in datalaga.CORE_TYPES:
            known = ", ".join(sorted(datalaga.CORE_TYPES))
            raise invalid(
                f"{path}: record {number} is of unknown type {item['artifact/type']}. Known: {known}."
            )
    return list(items)


class _Seed:
    """Decides the events for a file's items. Any item may refer to a later one."""

    def __init__(self, draft: Draft, items: list[Item], path: Path) -> None:
        self._draft, self._started = draft, draft.at
        self._current = draft.project
        self._entities: dict[tuple[str, str], Entity] = {}
        self._by_id: dict[str, Entity] = {}
        self.projects: dict[str, Project] = {}
        self.added, self.met_again = 0, list[str]()
        items = sorted(items, key=lambda item: item["artifact/type"] != "project")
        for step in (self._declare, self._state):
            for item in items:
                try:
                    self._enter(item)
                    step(item)
                except HindlogError as error:
                    problem = f"{path}: {item['entity/id']}: {error} Nothing was imported."
                    raise HindlogError(error.error_type, problem, error.data) from None

    def _enter(self, item: Item) -> None:
        """Point the draft at the item's project, time and source."""
        draft, is_project = self._draft, item["artifact/type"] == "project"
        project_id = (
            item["entity/id"] if is_project else str(item.get("project/id") or self._current.id)
        )
        if project_id == PERSONAL:
            raise invalid("It needs a :project/id, or else run this inside its repository.")
        if project_id not in self.projects:
            known = (
                draft.directory.named(project_id) if is_project else draft.project_named(project_id)
            )
            self.projects[project_id] = known or Project(project_id, project_id)
        draft.project, moment = self.projects[project_id], item.get("timestamp")
        draft.at = self._started if moment is None else times.parse(str(moment), ":timestamp")
        reference = item.get("source-ref")
        draft.cite(str(item.get("source", item["artifact/type"])), reference and str(reference))

    def _declare(self, item: Item) -> None:
        draft, entity_id, kind, path = (
            self._draft,
            item["entity/id"],
            item["artifact/type"],
            item.get("path"),
        )
        if kind == "project":
            entity = draft.project.entity or draft.absent(
                entity_id, builders.Description(entity_id, kind, {})
            )
        else:
            entity = draft.resolve(entity_id, kind, path if isinstance(path, str) else None)
        declared = self._entities.setdefault((draft.project.key, entity_id), entity)
        if declared.type != kind:
            raise invalid(f"It is both a {declared.type} and a {kind}.")
        self._by_id.setdefault(entity_id, entity)

    def _state(self, item: Item) -> None:
        draft, kind = self._draft, item["artifact/type"]
        event_id = derived_id(
            FORMAT, draft.project.key, msgspec.json.encode(item, order="sorted").decode()
        )
        if draft.snapshot.has_event(event_id):
            self.met_again.append(event_id)
            return
        entity = self._entities[draft.project.key, item["entity/id"]]
        attributes = {
            _attribute(key, kind): value for key, value in item.items() if key not in _ENVELOPE
        }
        if kind == "event":
            attributes.setdefault("event/at", times.iso(draft.at))
        fields, ties = datalaga.translate(entity, attributes, self._target)
        before = len(draft.events)
        if kind == "project":
            draft.update(draft.describe_project(draft.project, fields, None, event_id), {}, ties)
        else:
            if kind == "tool-run" and isinstance(exit_code := fields.get("exit_code"), int):
                fields.setdefault("status", builders.run_fields("", exit_code)["status"])
            draft.state(item["entity/id"], kind, fields, ties, event_id)
        self.added += len(draft.events) > before

    def _target(self, attribute: str, reference: str) -> Entity:
        draft = self._draft
        found = self._entities.get((draft.project.key, reference)) or draft.within(
            draft.project, reference
        )
        if found := found or self._by_id.get(reference) or draft.find(reference):
            return found
        if reference.startswith(builders.FILE_PREFIX):
            return draft.file(reference)
        raise invalid(
            f"{attribute} refers to {reference!r}, which is neither in the file nor in the store."
        )


def _attribute(key: str, kind: str) -> str:
    """`:task/id` is the task it belongs to; `:touched-file-ids` is `touched-files`."""
    name = _IRREGULAR_KEYS.get(key) or re.sub(r"-ids$", "s", key.removesuffix("/id"))
    return datalaga.attribute_named(name, kind) or key


IMPORTER = Importer(FORMAT, recognises, run)
