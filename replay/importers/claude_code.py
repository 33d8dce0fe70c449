"""Claude Code's transcripts: what was said, run and edited."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw, Struct

from eventstore import loose, tool_calls
from eventstore.activity import Activity, Ran, Said
from eventstore.caller import Caller
from replay import agent_homes
from replay.importers import Importer
from replay.importers.job import Job
from replay.importers.transcripts.lines import Clock, opening, records
from replay.importers.transcripts.recording import Happening, Setting, Titled, record

_SHELLS = ("bash", "powershell")
_EDITORS = ("edit", "write", "multiedit", "notebookedit")
_OTHER_SPEAKERS = ("task-notification", "peer", "coordinator", "channel")
_INTERRUPTED = "[Request interrupted by user"
_END_BYTES = 1 << 16
_NULL = Raw(b"null")

# An element that is never closed runs to the end, which keeps the search linear.
_INSERTED = re.compile(
    r"(?s)<(system-reminder|command-(?:name|message)|local-command-(?:stdout|stderr|caveat)"
    r"|bash-(?:stdout|stderr)|ide_(?:opened_file|selection|diagnostics)|task-notification"
    r"|teammate-message|user-prompt-submit-hook)(?: [^<>]{0,500})?>(?:.*?(</\1>)|.*)"
)
_REFUSAL = re.compile(
    r"(?:Error: )?(?:<tool_use_error>|The user doesn't want|User rejected|\[Request interrupted"
    r"|Permission (?:to use|for this)|Claude requested permission|(?:Hook )?PreToolUse:"
    r"|This (?:Bash )?command (?:requires approval|contains multiple operations))"
)


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = _NULL  # Most of a file is tools' input and output, which is parsed only if needed.
    tool_use_id: str | None = None
    content: Raw = _NULL
    is_error: bool | None = None


class Message(Struct, gc=False):
    content: str | list[Block] | None = None
    model: str | None = None


class Attachment(Struct, gc=False):
    type: str = ""
    prompt: Any = None
    commandMode: Any = None
    origin: Any = None
    isMeta: Any = False
    source_uuid: Any = None


class Record(Struct, rename="camel", gc=False):
    type: str = ""
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    git_branch: str | None = None
    message: Message | str | None = None
    attachment: Attachment | None = None
    tool_use_result: Raw = _NULL
    tool_denial_kind: Any = None
    origin: Any = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    summary: Any = None
    leaf_uuid: str | None = None
    ai_title: str | None = None
    custom_title: str | None = None


class _Call(NamedTuple):
    tool: str
    input: Raw
    setting: Setting  # The result's own `cwd` is where the command left the shell.


class _Transcript:
    def __init__(self, path: Path, job: Job) -> None:
        self._path, self._job, self._clock = path, job, Clock(path)
        self._setting = Setting()
        self._calls: dict[str, _Call] = {}
        self._said: set[int] = set()
        self._summaries: dict[str | None, str] = {}  # By the record that each was written after.
        self._titles: dict[str, str] = {}  # By the type of the record that gave it.

    def happenings(self) -> Iterator[Happening]:
        last_uuid = None
        for line in records(self._path, Record, self._job):
            if line.type in ("user", "assistant") and isinstance(line.message, Message):
                yield from self._conversation(line, line.message)
            elif line.attachment and line.attachment.type == "queued_command":
                yield from self._queued(line, line.attachment)
            elif title := line.custom_title or line.ai_title:
                self._titles[line.type] = title
            elif line.type == "summary" and isinstance(line.summary, str):
                self._summaries[line.leaf_uuid] = line.summary
            else:
                self._job.skip("bookkeeping record")
            last_uuid = line.uuid or last_uuid
            if self._summaries and last_uuid and last_uuid in self._summaries:
                self._titles["summary"] = self._summaries.pop(last_uuid)
        title = loose.first_text(self._titles, "custom-title", "ai-title", "summary")
        if title.strip() and self._setting != Setting():
            yield self._setting, Titled(self._clock.at(None), title)
        for _ in self._calls:
            self._job.skip("call with no result")

    def _follow(self, line: Record) -> None:
        session, folder, branch, _ = self._setting
        now = line.session_id or session, line.cwd or folder, line.git_branch or None
        if now != (session, folder, branch):
            self._setting = Setting(*now)

    def _conversation(self, line: Record, message: Message) -> Iterator[Happening]:
        self._follow(line)
        content, texts = message.content or "", []
        for block in [Block("text", content)] if isinstance(content, str) else content:
            if block.type == "text" and block.text:
                texts.append(block.text)
            elif block.type == "tool_use":
                self._note_call(block)
            elif block.type == "tool_result" and (
                call := self._calls.pop(block.tool_use_id or "", None)
            ):
                if isinstance(outcome := self._outcome(call, block, line), str):
                    self._job.skip(outcome)
                else:
                    yield call.setting, outcome
        if not texts:
            return
        if line.type == "user":
            yield from self._prompt(line, "\n".join(texts))
        elif line.is_api_error_message or message.model == "<synthetic>":
            self._job.skip("text that no model wrote")
        else:
            yield from self._say(line, "assistant", "\n".join(texts))

    def _note_call(self, block: Block) -> None:
        if (tool := (block.name or "").lower()) not in (*_SHELLS, *_EDITORS):
            self._job.skip("call of another tool")
        elif block.id:
            self._calls[block.id] = _Call(tool, block.input, self._setting)
        else:
            self._job.skip("call with no result")

    def _queued(self, line: Record, queued: Attachment) -> Iterator[Happening]:
        self._follow(line)
        line.uuid = loose.text(queued.source_uuid) or line.uuid
        line.origin = queued.origin or {"kind": queued.commandMode}
        line.is_meta = line.is_meta or bool(queued.isMeta)
        return self._prompt(line, loose.text_of(queued.prompt))

    def _prompt(self, line: Record, text: str) -> Iterator[Happening]:
        speaker = line.origin.get("kind") if isinstance(line.origin, dict) else None
        is_own = not (line.is_meta or line.is_sidechain or line.is_compact_summary)
        if is_own and speaker not in _OTHER_SPEAKERS and (typed := _typed(text)):
            yield from self._say(line, "user", typed)
        else:
            self._job.skip("not the user's words")

    def _say(self, line: Record, role: str, text: str) -> Iterator[Happening]:
        if not (text := text.strip()):
            return
        if line.parent_uuid and line.timestamp:
            # Compaction may replay a record as its own sibling, under a new uuid.
            sibling = hash((line.parent_uuid, str(line.timestamp), self._setting.session, text))
            if sibling in self._said:
                self._job.already_present += 1
                return
            self._said.add(sibling)
        own = line.uuid or f"{self._setting.session} {line.timestamp}"
        yield self._setting, Said(self._clock.at(line.timestamp), role, text, 0, f"{own} {text}")

    def _outcome(self, call: _Call, result: Block, line: Record) -> Activity | str:
        """What the call did, or else why it is skipped."""
        at, call_id, folder = (
            self._clock.at(line.timestamp),
            result.tool_use_id or "",
            call.setting.folder,
        )
        is_run = call.tool in _SHELLS
        output = loose.text_of(loose.decoded(result.content)) if is_run or result.is_error else ""
        if result.is_error and (line.tool_denial_kind or _REFUSAL.match(output)):
            return "refused call"
        if result.is_error and not is_run:
            return "failed edit"
        given = loose.mapping(call.input)
        if not is_run:
            edited = tool_calls.edit(at, call_id, given, folder)
            return edited if edited.paths[0].strip() else "record of an unknown shape"
        if not (command := tool_calls.script(given.get("command"))).strip():
            return "record of an unknown shape"
        details = loose.mapping(line.tool_use_result)
        code, output = tool_calls.exit_code(output) if result.is_error else (0, output)
        if output.startswith("<persisted-output>"):
            output = self._spilled(output, call.setting.session)
        unfinished = details.get("backgroundTaskId") or given.get("run_in_background")
        if details.get("interrupted") or _INTERRUPTED in output[:80]:
            return Ran(at, call_id, command, None, output, folder)
        if not result.is_error and (unfinished or details.get("returnCodeInterpretation")):
            code = None
        return Ran(at, call_id, command, code, output, folder, bool(result.is_error))

    def _spilled(self, notice: str, session: str) -> str:
        """The end of a long output, from the session's own folder, whatever path the notice gives."""
        if named := re.search(r"tool-results[/\\]([\w-]{1,100}\.txt)", notice[:2_000]):
            for folder in (self._path.with_suffix(""), *self._path.parents):
                spill = folder / "tool-results" / named[1]
                if folder.name == session and spill.is_file():
                    return _ending(spill).decode(errors="replace").partition("\n")[2] or notice
        return notice


def _typed(text: str) -> str:
    """What the user typed, as a hook is told it, without what the client put around it."""
    if "<" in text:
        name = re.search(r"<command-name>/?([^<]*)</command-name>", text)
        # A prompt may speak of one of these tags, without closing it.
        text = _INSERTED.sub(lambda found: "" if found[2] or not found.start() else found[0], text)
        text = text.strip()
        if typed := re.fullmatch(r"(?s)<(command-args|bash-input)>(.*)</\1>", text):
            lead = "!" if typed[1] == "bash-input" else f"/{name[1]} " if name else ""
            text = typed[2].strip() and lead + typed[2].strip()
    return (text.partition("]")[2] if text.startswith(_INTERRUPTED) else text).strip()


def _ending(path: Path) -> bytes:
    """Its last lines, after a first that is empty or cut."""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - _END_BYTES, 0))
        return (b"" if start else b"\n") + file.read(_END_BYTES)


def recognises(path: Path) -> bool:
    return any(
        "type" in found
        and (
            found.keys() & {"sessionId", "leafUuid", "parentUuid", "messageId"}
            or (found["type"] in ("user", "assistant") and isinstance(found.get("message"), dict))
        )
        for found in opening(path)
    )


def last_written(path: Path) -> tuple[bytes, str]:
    """A resumed session copies the one before it, which ended earlier and owns what they share."""
    found = re.findall(rb'"timestamp": ?"(\d{4}-[^"]{1,30})"', _ending(path))
    return max(found, default=b"~"), str(path)


def usual(caller: Caller) -> list[Path]:
    return [agent_homes.claude() / "projects"]


def run(path: Path, job: Job) -> None:
    record(_Transcript(path, job).happenings(), job)


IMPORTER = Importer("claude-code", recognises, run, usual, last_written)
