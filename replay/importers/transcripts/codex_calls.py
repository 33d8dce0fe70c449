"""The runs and edits in a Codex rollout. A call's outcome comes as an item, an event or both."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from eventstore import loose, tool_calls
from eventstore.activity import Edited, Ran
from eventstore.loose import first_text, mapping, text, text_of
from replay.importers.job import Job
from replay.importers.transcripts.recording import Happening, Setting

_SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_KEPT_CHARACTERS = 40_000  # Of the output of a process that is still running.
_REFUSAL = re.compile(
    r"(?:exec command|patch) rejected|aborted|failed to parse function arguments|unsupported call"
    r"|approval policy is|[^\n]{0,200}(?:Rejected\(|rejected by user)"
)
_STILL_RUNNING = re.compile(
    r"(?:.*\n){0,3}?Process running with session ID (\d+)\n?(?:Original token.*\n)?(?:Output:\n?)?"
)

Item = dict[str, Any]


class _Call(NamedTuple):
    id: str
    folder: str
    command: str = ""
    patch: str = ""
    process: str = ""  # That it reads more output from.
    output: str = ""  # So far.


class Calls:
    def __init__(self, job: Job, setting: Callable[[], Setting], now: Callable[[], int]) -> None:
        self._job, self._setting, self._now = job, setting, now
        self._calls: dict[str, _Call] = {}
        self._running: dict[str, _Call] = {}  # By process.

    def note(self, item: Item) -> None:
        name, raw = item.get("name"), first_text(item, "arguments", "input")
        given = mapping(item.get("action") or mapping(raw) or item.get("arguments"))
        folder = self._folder(first_text(given, "workdir", "working_directory"))
        call = _Call(first_text(item, "call_id", "id"), folder)
        if name == "apply_patch":
            call = call._replace(patch=first_text(given, "input", "patch") or raw)
        elif name == "write_stdin":
            call = call._replace(process=str(given.get("session_id")))
        elif name in _SHELLS or item["type"] == "local_shell_call":
            words = given.get("command") or given.get("cmd")
            if patch := tool_calls.shell_patch(words):
                call = call._replace(patch=patch[0], folder=_under(folder, patch[1]))
            else:
                call = call._replace(command=tool_calls.script(words).strip())
        if call.command or call.patch or call.process:
            self._calls[call.id] = call
        else:
            self._job.skip("call of another tool")

    def returned(self, item: Item) -> Iterator[Happening]:
        if (call := self._calls.pop(first_text(item, "call_id", "id"), None)) is None:
            return
        code, output = _result(item.get("output"))
        if call.process:
            if (started := self._running.pop(call.process, None)) is None:
                return
            call = started
        if code is None and (running := _STILL_RUNNING.match(output)):
            output = (call.output + output[running.end() :])[-_KEPT_CHARACTERS:]
            self._running[running[1]] = call._replace(output=output)
        elif code is None and not call.output and _REFUSAL.match(output):
            self._job.skip("refused call")
        elif call.command:
            yield self._ran(call, code, call.output + output)
        elif code == 0 or (code is None and output.startswith(("Success", "Done"))):
            yield from self._edited(tool_calls.patch(self._now(), call.id, call.patch, call.folder))
        else:
            self._job.skip("failed edit")

    def left_running(self) -> Iterator[Happening]:
        """A process that outlives its turn, such as a server, has no known outcome."""
        running, self._running = self._running, {}
        return (self._ran(call, None, call.output) for call in running.values() if call.command)

    def command_ended(self, event: Item) -> Iterator[Happening]:
        call_id, code = first_text(event, "call_id", "id"), event.get("exit_code")
        self._running = {key: call for key, call in self._running.items() if call.id != call_id}
        command = tool_calls.script(event.get("command"))
        call = self._calls.get(call_id) or _Call(call_id, self._folder(event.get("cwd")), command)
        if call.patch:
            return
        self._calls.pop(call_id, None)
        output = text(event.get("aggregated_output")) or text_of(
            [event.get("stdout"), event.get("stderr")]
        )
        if event.get("status") == "declined":
            self._job.skip("refused call")
        elif call.command.strip():
            yield self._ran(call, loose.code(code), output)

    def patch_ended(self, event: Item) -> Iterator[Happening]:
        call_id = first_text(event, "call_id", "id")
        call = self._calls.pop(call_id, None) or _Call(call_id, self._setting().folder)
        if event.get("success") is False or event.get("status") in ("failed", "declined"):
            self._job.skip("failed edit")
            return
        patch = call.patch or "\n".join(_as_patch(mapping(event.get("changes"))))
        yield from self._edited(tool_calls.patch(self._now(), call_id, patch, call.folder))

    def skip_unanswered(self) -> None:
        for call in (*self._calls.values(), *self._running.values()):
            if not call.process:
                self._job.skip("call with no result")

    def _ran(self, call: _Call, code: int | None, output: str) -> Happening:
        return self._setting(), Ran(self._now(), call.id, call.command, code, output, call.folder)

    def _edited(self, edited: Edited) -> Iterator[Happening]:
        if edited.paths:
            yield self._setting(), edited
        else:
            self._job.skip("record of an unknown shape")

    def _folder(self, given: Any) -> str:
        if (path := text(given)).startswith("file://"):
            path = unquote(path.removeprefix("file://"))
        return _under(self._setting().folder, path)


def _under(folder: str, path: str) -> str:
    if not path:
        return folder
    return path if path[1:2] == ":" else posixpath.normpath(posixpath.join(folder, path))


def _result(result: Any) -> tuple[int | None, str]:
    output = text_of(result.get("content", result) if isinstance(result, dict) else result)
    wrapped = mapping(output if output.startswith("{") else result)
    if "exit_code" in (metadata := mapping(wrapped.get("metadata"))):
        return loose.code(metadata["exit_code"]), text(wrapped.get("output"))
    return tool_calls.exit_code(output)


def _as_patch(changes: Item) -> Iterator[str]:
    for path, change in changes.items():
        change = mapping(change)
        yield f"*** Update File: {path}"
        if moved := text(change.get("move_path")):
            yield f"*** Move to: {moved}"
        sign = "-" if change.get("type") == "delete" else "+"
        yield from (sign + line for line in text(change.get("content")).splitlines())
        yield text(change.get("unified_diff"))
