"""Codex's rollouts: what was said, run and edited."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from eventstore.activity import Said
from eventstore.caller import Caller
from eventstore.events import derived_id
from eventstore.loose import first_text, mapping, text, text_of
from replay import agent_homes
from replay.importers import Importer
from replay.importers.job import Job
from replay.importers.transcripts.codex_calls import Calls, Item
from replay.importers.transcripts.lines import Clock, opening, records
from replay.importers.transcripts.recording import (
    UNKNOWN_SESSION,
    Happening,
    Setting,
    Titled,
    record,
)

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")

_INJECTED = re.compile(r"\s*(?:</?[a-z]+[_ ][\w =\"#\[\]-]*>|</?(?:skill|image)\b|# AGENTS\.md)")


class Line(Struct, gc=False):
    """With an envelope, or as early versions wrote it: a header, then bare items."""

    timestamp: Any = None
    type: str = ""
    payload: Item | None = None
    id: Any = None
    git: Any = None
    role: Any = None
    content: Any = None
    name: Any = None
    call_id: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None


class _Rollout:
    def __init__(self, path: Path, job: Job) -> None:
        self._path, self._job, self._clock = path, job, Clock(path)
        self._setting, self._timestamp = Setting(), None
        self._is_subagent = self._has_prompt_events = self._has_spoken = False
        # Nothing has an id. A hash of the prompts so far is the same in a fork's copy of them.
        self._thread = ""
        self._name, self._ancestors = "", set[str]()
        self._heard = Counter[tuple[str, str]]()  # Since the last prompt, by channel and text.
        self._last_prompt: tuple[str, str] | None = None  # While nothing has followed it.
        self._unconfirmed: list[tuple[int, str]] = []
        self._calls = Calls(job, lambda: self._setting, self._now)
        self._title = ""

    def happenings(self) -> Iterator[Happening]:
        for line in records(self._path, Line, self._job):
            self._timestamp = line.timestamp or self._timestamp
            item = line.payload or {name: getattr(line, name) for name in Line.__struct_fields__}
            if line.type == "session_meta" or (line.id and not line.type):
                self._begin(item)
            elif line.type == "turn_context":
                self._move_to(text(item.get("cwd")))
            elif line.type == "event_msg":
                yield from self._event(item)
            else:
                yield from self._item(item)
        yield from self._confirmed()
        if self._title and not self._is_subagent:
            yield self._setting, Titled(self._now(), self._title)
        self._calls.skip_unanswered()

    def _now(self) -> int:
        return self._clock.at(self._timestamp)

    def _begin(self, meta: Item) -> None:
        """A fork's own header is followed by its parent's. A file may also join several rollouts."""
        self._now()
        name, parent = text(meta.get("id")), text(meta.get("forked_from_id"))
        if name not in self._ancestors:
            source, git = meta.get("source"), mapping(meta.get("git"))
            if not self._name:
                self._is_subagent = isinstance(source, dict) and "subagent" in source
            above = first_text(meta, "session_id", "parent_thread_id") if self._is_subagent else ""
            self._setting = Setting(
                above or name or UNKNOWN_SESSION,
                text(meta.get("cwd")),
                text(git.get("branch")) or None,
                text(git.get("commit_hash")) or None,
            )
            if name != self._name:
                self._name, self._ancestors, self._has_spoken = name, set(), False
        if parent not in ("", self._name):
            self._ancestors.add(parent)
        if not self._has_spoken:
            self._thread = parent or name

    def _move_to(self, folder: str) -> None:
        if folder and folder != self._setting.folder:
            self._setting = self._setting._replace(folder=folder)

    def _event(self, event: Item) -> Iterator[Happening]:
        kind = event.get("type")
        if kind == "item_completed":
            event = mapping(event.get("item"))
            kind = event.get("type")
        if kind in ("user_message", "UserMessage"):
            at = self._unconfirmed[-1][0] if self._unconfirmed else self._now()
            self._has_prompt_events, self._unconfirmed = True, []
            said = text(event.get("message")) or text_of(event.get("content"))
            if event.get("kind") in ("environment_context", "user_instructions"):
                self._job.skip("not the user's words")
            else:
                yield from self._prompt(at, kind, said)
        elif kind in ("agent_message", "AgentMessage"):
            yield from self._reply(
                kind, text(event.get("message")) or text_of(event.get("content"))
            )
        elif kind in ("exec_command_end", "CommandExecution"):
            yield from self._calls.command_ended(event)
        elif kind in ("patch_apply_end", "FileChange"):
            yield from self._calls.patch_ended(event)
        else:
            self._job.skip("bookkeeping record")
            if kind == "thread_name_updated":
                self._title = text(event.get("thread_name")).strip()
            elif kind in ("task_started", "task_complete", "turn_aborted"):
                self._last_prompt = None
                yield from self._calls.left_running()

    def _item(self, item: Item) -> Iterator[Happening]:
        kind, role = item.get("type"), item.get("role")
        if kind == "message" and role == "assistant":
            yield from self._reply("item", text_of(item.get("content")))
        elif kind == "message":
            self._hold(item.get("content"), role == "user")
        elif kind in _CALLS:
            yield from self._confirmed()
            self._calls.note(item)
        elif kind in _OUTPUTS:
            yield from self._calls.returned(item)
        else:
            self._job.skip("bookkeeping record")

    def _hold(self, content: Any, is_user: bool) -> None:
        """Events tell which items were typed. Only a file that has none is judged by its items."""
        texts = list(map(text_of, content if isinstance(content, list) else [content]))
        if not self._setting.folder:
            self._move_to("".join(re.findall(r"<cwd>([^<]*)</cwd>", "".join(texts))[:1]))
        if not (is_user and (typed := text_of([t for t in texts if not _INJECTED.match(t)]))):
            self._job.skip("not the user's words")
        elif not self._has_prompt_events:
            self._unconfirmed.append((self._now(), typed))

    def _confirmed(self) -> Iterator[Happening]:
        held, self._unconfirmed, self._last_prompt = self._unconfirmed, [], None
        for at, said in held:
            yield from self._prompt(at, "item", said)

    def _prompt(self, at: int, channel: str, said: str) -> Iterator[Happening]:
        said, last = said.strip(), self._last_prompt
        self._last_prompt = channel, said
        if last and last[0] != channel and last[1] == said:
            return
        yield from self._calls.left_running()
        self._thread, self._has_spoken = derived_id(self._thread, said), True
        self._heard.clear()
        if said and not self._is_subagent:
            yield self._setting, Said(at, "user", said, 0, self._thread)
        else:
            self._job.skip("not the user's words")

    def _reply(self, channel: str, said: str) -> Iterator[Happening]:
        """Each comes through up to three channels, in any order."""
        yield from self._confirmed()
        said, heard = said.partition("<oai-mem-citation>")[0].strip(), self._heard
        heard[channel, said] += 1
        if said and heard[channel, said] > heard["", said]:
            heard["", said] += 1
            source_id = f"{self._thread} {heard['', said]} {said}"
            yield self._setting, Said(self._now(), "assistant", said, 0, source_id)


def recognises(path: Path) -> bool:
    return any(
        (found.get("type") in _ENVELOPES and "payload" in found)
        or found.keys() >= {"id", "timestamp", "instructions"}
        or found.get("record_type") == "state"
        for found in opening(path)
    )


def usual(caller: Caller) -> list[Path]:
    home = agent_homes.codex()
    return [home / "archived_sessions", home / "sessions"]


def run(path: Path, job: Job) -> None:
    record(_Rollout(path, job).happenings(), job)


# A rollout's name starts with its time, so a parent comes before its forks.
IMPORTER = Importer("codex", recognises, run, usual, lambda path: path.name)
