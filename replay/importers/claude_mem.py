"""claude-mem's database: observations with their facts, session summaries, prompts and rules."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eventstore import builders, evidence
from eventstore.activity import Said, said_id, transcribed_id
from eventstore.caller import Caller
from eventstore.checkout import Checkout
from projections.context import tree
from projections.lifecycle.nodes import FIRST_CONFIDENCE, NODE_TYPE
from projections.lifecycle.relations import CITATION_WEIGHT, DERIVED_FROM
from replay.importers import Importer
from replay.importers.database import Database, Row, has_tables, reading
from replay.importers.job import NOT_CHOSEN, Job
from replay.importers.mirror import Edge, File, Record, Ref, mirror, ref
from replay.importers.project_names import ProjectNames
from replay.sync.policy import SHARED

_MILLISECOND = 1_000
_READ_WEIGHT = 0.4
_SECTIONS = ("investigated", "learned", "completed", "next_steps", "notes")
# Each column has had two names.
_OBSERVER = ("memory_session_id", "sdk_session_id")
_AGENT = ("content_session_id", "claude_session_id")


def recognises(path: Path) -> bool:
    return has_tables(
        path,
        ("observations", "project", "type", "created_at_epoch"),
        ("memories", "session_id", "project", "text", "created_at_epoch"),
        ("memory_items", "legacy_observation_id"),
    )


def usual(_: Caller) -> list[Path]:
    folder = os.environ.get("CLAUDE_MEM_DATA_DIR") or Path.home() / ".claude-mem"
    return [Path(folder) / "claude-mem.db"]


def run(path: Path, job: Job, into: Checkout | str | None = None) -> None:
    """`into` is where all of it goes. Else each row goes to the project that it names."""
    with reading(path, job, *_READERS) as database:
        mirror(job, _ClaudeMem(database, job).records(into))


class _ClaudeMem:
    def __init__(self, database: Database, job: Job) -> None:
        self._database, self._job, self._names = database, job, ProjectNames(job)
        self._agent_session, self._project = dict[str, str](), dict[str, str]()
        for row in database.having("sdk_sessions", "id"):
            self._agent_session[row.text(*_OBSERVER)] = row.text(*_AGENT)
            self._project[row.text(*_AGENT)] = row.text("project")
        self._agent_session.pop("", None)
        self._repeats = Counter[str]()
        self._served = {row["id"]: row.text("name") for row in database.having("projects", "id")}

    def records(self, into: Checkout | str | None) -> Iterator[Record]:
        for table, read in _READERS.items():
            for row in self._database.rows(table):
                observer = row.text(*_OBSERVER)
                session = row.text(*_AGENT, "session_id") or self._agent_session.get(observer)
                project = row.text("merged_into_project", "project") or (
                    self._served.get(row.get("project_id")) or self._project.get(session or "", "")
                )
                for record in read(self, row):
                    record.at = row.time("created_at_epoch", "created_at", unit=_MILLISECOND)
                    record.source_ref, record.fixed = f"{table}/{row.get('id')}", True
                    record.private = row.text("type") == "sensitive"
                    here = self._job.caller.checkout if row.text("scope") == "global" else None
                    record.home = into or here or self._names.home(project)
                    if not self._is_admitted(record.home):
                        self._job.skip(NOT_CHOSEN)
                        continue
                    if session and record.ref.type != "fact":
                        record.fields["@session"] = builders.session(session)
                    yield record

    def _is_admitted(self, home: Checkout | str | None) -> bool:
        """A project that is known only by name is in no chosen folder."""
        place = home if isinstance(home, Checkout) else Checkout(Path())
        return not self._job.admits or self._job.admits(place)

    def _observation(self, row: Row) -> Iterator[Record]:
        body, facts = row.text("narrative", "text", "content"), row.texts("facts")
        if not (row.text("title", "subtitle") or body or facts):
            self._job.skip("blank observation")
            return
        is_decision = row.text("type") == "decision"
        named = _ref("decision" if is_decision else "observation", row, row.text("title"), body)
        fields: dict[str, Any] = {
            "name": row.text("title") or tree.title_for(body or row.text("subtitle") or facts[0]),
            "summary": row.text("subtitle"),
            "body": body,
            "kind": None if is_decision else row.text("type"),
            "tags": row.texts("concepts") + row.texts("keywords"),
            # A model wrote it while it watched, and nobody chose to tell the team.
            SHARED: False if is_decision else None,
        }
        yield Record(named, fields, edges=_files(row))
        for fact in facts:
            yield Record(
                ref("fact", named.identity, fact),
                {"content": fact, "confidence": FIRST_CONFIDENCE, NODE_TYPE: "fact"},
                edges=[Edge(DERIVED_FROM, named, weight=CITATION_WEIGHT)],
            )

    def _item(self, row: Row) -> Iterator[Record]:
        if self._database.row("observations", row.get("legacy_observation_id")):
            self._job.skip("copy of an observation")
        else:
            yield from self._observation(row)

    def _summary(self, row: Row) -> Iterator[Record]:
        said = {name.replace("_", " ").capitalize(): row.text(name) for name in _SECTIONS}
        body = "\n".join(f"{name}: {text}" for name, text in said.items() if text)
        request, body = row.text("request"), body or row.text("content")
        if request or body:
            fields = {"name": tree.title_for(request or body), "summary": request, "content": body}
            yield Record(_ref("note", row, request, body), fields, edges=_files(row))
        else:
            self._job.skip("blank summary")

    def _prompt(self, row: Row) -> Iterator[Record]:
        if content := evidence.message(text := row.text("prompt_text")):
            # With the ids that a hook or a transcript gives it, so that it is recorded once.
            session = row.text(*_AGENT)
            first = said_id(session, Said(0, "user", text))
            event_id = said_id(session, Said(0, "user", text, self._repeats[first]))
            self._repeats[first] += 1
            named = Ref("episode", f"episode:{event_id[:16]}", event_id, event_id)
            yield Record(
                named, {"content": content, "role": "user"}, unless=transcribed_id(event_id)
            )
        else:
            self._job.skip("blank prompt")

    def _directive(self, row: Row) -> Iterator[Record]:
        if (text := row.text("content")) and row.text("status") == "active":
            fields = {"name": tree.title_for(text), "summary": text, SHARED: False}
            yield Record(_ref("constraint", row, text), fields)
        else:
            self._job.skip("directive that is not active")


_READERS = {
    "user_prompts": _ClaudeMem._prompt,
    "observations": _ClaudeMem._observation,
    "memories": _ClaudeMem._observation,
    "memory_items": _ClaudeMem._item,
    "session_summaries": _ClaudeMem._summary,
    "overviews": _ClaudeMem._summary,
    "directives": _ClaudeMem._directive,
}


def _ref(kind: str, row: Row, *texts: str) -> Ref:
    """By time and text, which stay the same in a copy whose rows are numbered afresh."""
    return ref(kind, "claude-mem", row.text("created_at_epoch", "created_at"), *texts)


def _files(row: Row) -> list[Edge]:
    changed = [p for c in ("files_modified", "files_edited", "files_touched") for p in row.texts(c)]
    weights = dict.fromkeys(row.texts("files_read"), _READ_WEIGHT) | dict.fromkeys(changed, 1.0)
    return [Edge(tree.REFS, File(path), weight=weight) for path, weight in weights.items()]


IMPORTER = Importer("claude-mem", recognises, run, usual)
