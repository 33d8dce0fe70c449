"""What an agent said, ran and edited, as events. Hooks and importers both come through here.

Ids follow from the item alone, so one that arrives by both routes is recorded once. Text must be
valid Unicode; it is trimmed and masked here.
"""

import posixpath
from collections.abc import Callable, Sequence
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from eventstore import builders, evidence, limits
from eventstore.builders import Description
from eventstore.events import (
    DERIVED,
    REFERENCE,
    Event,
    Link,
    Mentioned,
    Provenance,
    Stated,
    derived_id,
    new_event,
)
from eventstore.fixes import Failure, Watch

RESOLVED_BY: Final = "resolved_by"
MODIFIED_FILES: Final = "modified_files"
PASSED_IN: Final = "passed_in"
FLAKY: Final = "flaky"

_UNIQUE_CALL_ID = 20  # A shorter one, such as call_3, is only a count within its session.


class Said(Struct, gc=False):
    at: int
    role: str
    text: str
    repeat: int = 0  # How often this role said the very same before, in this session.
    source_id: str = ""  # A transcript's own id for it, which a forked session's copy keeps.


class Ran(Struct, gc=False):
    at: int
    call_id: str
    command: str
    exit_code: int | None
    output: str = ""
    folder: str = ""
    failed: bool = False  # For a source that says so without giving the code.
    reported_as: str = ""  # The key of the run, if the agent has recorded it itself.
    began: int | None = None


class Edited(Struct, gc=False):
    at: int
    call_id: str
    paths: Sequence[str]  # Absolute, or relative to `folder`.
    old: str = ""
    new: str = ""
    folder: str = ""


Activity = Said | Ran | Edited


def said_id(session: str, said: Said) -> str:
    """A hook is given no id for a prompt, so the text has to stand for it."""
    return derived_id("said", session, said.role, said.text.strip(), str(said.repeat))


def transcribed_id(said_id: str) -> str:
    """Of a mark on a prompt that has a transcript's id, for sources that know only its text."""
    return derived_id("transcribed", said_id)


class Recorder:
    """For the activity of one session, `by.session`, in order. `by` may be replaced as it goes."""

    def __init__(
        self,
        project: str,
        project_id: str,
        roots: Sequence[str],
        by: Provenance,
        watch: Watch | None = None,
        known: Callable[[str], bool] = lambda event_id: False,
    ) -> None:
        """`known` says whether an event is logged already, and so need not be made."""
        self.project, self.project_id, self.roots, self.by = project, project_id, roots, by
        self.session, self.watch, self.known = by.session or "", watch or Watch(), known
        self.mentioned: set[str] = set()  # Event ids.

    def events(self, item: Activity) -> list[Event]:
        """For one record, the item's own event first. Empty if it is known, or says nothing."""
        if isinstance(item, Said):
            events = self._said(item)
        else:
            events = self._ran(item) if isinstance(item, Ran) else self._edited(item)
        return events and events + self._mention(builders.session(self.session), item.at)

    def event_id(self, item: Activity) -> str:
        """The id that it is logged under, or is to be."""
        if not isinstance(item, Said):
            return self._call_id("ran" if isinstance(item, Ran) else "edited", item.call_id)
        by_text = said_id(self.session, item)
        if item.source_id and not self.known(by_text):
            return derived_id("said", item.source_id)
        return by_text

    def path(self, path: str, folder: str) -> str:
        """Relative to the worktree, if it is inside."""
        if not (path.startswith(("/", "\\")) or path[1:2] == ":"):
            path = posixpath.join(folder, path)
        return builders.canonical_path(path, self.roots)

    def _said(self, said: Said) -> list[Event]:
        event_id = self.event_id(said)
        if self.known(event_id) or not (text := evidence.message(said.text)):
            return []
        fields = {"content": text, "role": said.role}
        key = f"episode:{event_id[:16]}"
        events = [self._state(key, "episode", said.at, fields, event_id)]
        if said.source_id and said.role == "user":
            mark = transcribed_id(said_id(self.session, said))
            if not self.known(mark):
                events.append(self._state(key, "episode", said.at, {}, mark, weak=True))
        return events

    def _ran(self, ran: Ran) -> list[Event]:
        run_id = self.event_id(ran)
        run, error = ran.reported_as or f"run:{run_id[:16]}", f"error:{run_id[:16]}"
        failed, ended = ran.failed or bool(ran.exit_code), []
        if failed:
            self.watch.failed(error, ran.command, ran.folder, ran.at)
        elif ran.exit_code == 0:
            ended = self.watch.passed(run, ran.command, ran.folder)
        if self.known(run_id) or not (command := evidence.command(ran.command)):
            return []
        output, signs = evidence.outcome(ran.command, ran.output, failed)
        fields = builders.run_fields(command, ran.exit_code) | {"output": output}
        if failed:
            fields["status"] = "failed"
        events = [self._state(run, "tool-run", ran.at, fields, run_id, weak=bool(ran.reported_as))]
        if failed:
            summary, *details = signs or [f"{command[:200]} failed"]
            fields = {"summary": summary, "details": "\n".join(details), "status": "open"}
            fields["@tool_run"] = run
            events.append(self._state(error, "error", ran.at, fields, derived_id(error)))
        closings = (self._closing(failure, run, ran.at) for failure in ended)
        return events + [event for event in closings if not self.known(event.id)]

    def _closing(self, failure: Failure, run: str, at: int) -> Event:
        """Derived and without a type, it brings back no failure that was retracted or purged."""
        fields = {"status": "resolved", REFERENCE + PASSED_IN: run, "$resolved_at": at}
        if not failure.changes:
            fields |= {
                "status": "closed",
            } | ({"category": FLAKY} if failure.watched else {})
        body = Stated(
            project=self.project,
            entity=failure.key,
            at=at,
            by=replace(self.by, via=DERIVED),
            type="",
            fields=fields,
            links=[Link(RESOLVED_BY, change, "likely fix") for change in failure.changes],
        )
        return new_event(body, [derived_id(failure.key)], derived_id(failure.key, "closed"))

    def _edited(self, edited: Edited) -> list[Event]:
        event_id = self.event_id(edited)
        key = f"edit:{event_id[:16]}"
        named = (self.path(path, edited.folder) for path in edited.paths if path.strip())
        paths = [path for path in dict.fromkeys(named) if len(path) < limits.ID_CHARACTERS]
        if any(not path.startswith("/") and path[1:2] != ":" for path in paths):
            self.watch.changed(key)
        if not paths or self.known(event_id):
            return []
        paths = list(map(evidence.command, paths))
        fields = {
            "summary": f"Edited {', '.join(paths[:10])}",
            "diff_summary": evidence.change(paths, edited.old, edited.new),
        }
        files = [builders.file(self.project_id, path) for path in paths]
        links = [Link(MODIFIED_FILES, file.key) for file in files]
        mentions = [event for file in files for event in self._mention(file, edited.at)]
        return [self._state(key, "patch", edited.at, fields, event_id, links), *mentions]

    def _call_id(self, kind: str, call_id: str) -> str:
        return derived_id(kind, self.session if len(call_id) < _UNIQUE_CALL_ID else "", call_id)

    def _state(
        self,
        key: str,
        kind: str,
        at: int,
        fields: dict[str, Any],
        event_id: str,
        links: list[Link] | None = None,
        weak: bool = False,
    ) -> Event:
        """A `weak` statement changes nothing that is there."""
        fields = {name: value for name, value in fields.items() if value not in (None, "")}
        fields["@session"] = self.session
        said: dict[str, Any] = {"project": self.project, "entity": key, "at": at, "by": self.by}
        said |= {"type": kind, "fields": fields}
        body = Mentioned(**said) if weak else Stated(**said, links=links or [])
        return new_event(body, (), event_id)

    def _mention(self, description: Description, at: int) -> list[Event]:
        key, kind, fields = description
        event_id = derived_id("mentioned", self.project, self.session, key)
        if event_id in self.mentioned:
            return []
        self.mentioned.add(event_id)
        if self.known(event_id):
            return []
        body = Mentioned(
            project=self.project, entity=key, at=at, by=self.by, type=kind, fields=fields
        )
        return [new_event(body, (), event_id)]
