"""What a client sends to a hook, in one shape for all of them."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from eventstore import loose, times, tool_calls
from eventstore.activity import Activity, Edited, Ran, Said
from eventstore.errors import invalid
from eventstore.loose import first_text, mapping, text

_STARTS = ("SessionStart", "sessionStart")
_PROMPTS = ("UserPromptSubmit", "BeforeAgent", "beforeSubmitPrompt")
_SHELLS = ("Bash", "PowerShell", "Shell", "run_shell_command")
_EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit", "replace", "write_file")
_SESSION_CHARACTERS = 200
_ROLLOUT_BYTES = 2 << 20

# Gemini CLI describes a run in labelled lines, some of which it leaves out.
_GEMINI_LABELS = ("Error", "Exit Code", "Signal", "Background PIDs", "Process Group PGID")

Fields = dict[str, Any]


class Payload(Struct):
    event: str
    session: str
    folder: str
    workspace: str = ""
    agent: str = ""  # A subagent, which has a context of its own.
    start: str = ""  # Why the session starts, if it does.
    forgets: bool = False  # Whether the model loses what it was told.
    activity: Activity | None = None
    editing: Edited | None = None  # Done, or about to be.


def decode(data: bytes) -> Fields:
    source = data.decode("utf-8-sig", errors="replace")
    try:
        sent = msgspec.json.decode(source)
    except msgspec.DecodeError as error:
        if (sent := loose.decoded(source)) is None:
            raise invalid(f"The payload is not JSON: {error}.") from None
    if not isinstance(sent, dict) or not text(sent.get("hook_event_name")):
        raise invalid("The payload is not a JSON object with a hook_event_name.")
    return sent


def read(sent: Fields, client: str, at: int) -> Payload:
    event, session = sent["hook_event_name"], first_text(sent, "conversation_id", "session_id")
    if not 0 < len(session) <= _SESSION_CHARACTERS:
        raise invalid(f"The payload needs a session_id of 1 to {_SESSION_CHARACTERS} characters.")
    roots = sent.get("workspace_roots")
    workspace = text(roots[0]) if isinstance(roots, list) and roots else ""
    workspace = workspace or os.environ.get("CLAUDE_PROJECT_DIR", "")
    folder = text(sent.get("cwd")) or workspace or str(Path.cwd())
    payload = Payload(event, session, folder, workspace, text(sent.get("agent_id")))
    if event in _STARTS:
        payload.start = text(sent.get("source")) or "startup"
        payload.forgets = payload.start in ("clear", "compact")
    elif event in _PROMPTS:
        prompt = text(sent.get("prompt"))
        if not prompt.startswith("<task-notification>"):  # Claude Code's own words.
            payload.activity = Said(at, "user", prompt)
    elif event in ("preCompact", "PreCompress"):
        # Gemini CLI sends "auto" before it has decided whether to compress at all.
        payload.forgets = client == "cursor" or sent.get("trigger") == "manual"
    else:
        _read_tool_call(payload, sent, client, at)
    return payload


def _read_tool_call(payload: Payload, sent: Fields, client: str, at: int) -> None:
    tool, given = sent.get("tool_name"), mapping(sent.get("tool_input"))
    response = sent.get("tool_response", sent.get("tool_output"))
    call_id = text(sent.get("tool_use_id")) or os.urandom(16).hex()
    is_done = payload.event != "PreToolUse"
    within = first_text(given, "working_directory", "workdir", "dir_path", "directory")
    words = given.get("command") or given.get("cmd")
    if client == "codex" and tool in _SHELLS and (patch := tool_calls.shell_patch(words)):
        folder = str(Path(payload.folder, within, patch[1]))
        payload.editing = tool_calls.patch(at, call_id, patch[0], folder)
    elif tool in _SHELLS and is_done:
        command = tool_calls.script(words)
        ran = Ran(at, call_id, command, None, folder=str(Path(payload.folder, within)))
        if isinstance(took := sent.get("duration_ms"), int | float) and 0 <= took < at:
            ran.began = at - int(took * times.SECOND / 1000)
        if payload.event.endswith("Failure"):
            payload.activity = _failed(ran, sent)
        elif client == "gemini":
            payload.activity = _described(ran, mapping(response))
        else:
            payload.activity = _returned(ran, given, response, client)
        if client == "codex" and ran.exit_code is None:
            ran.exit_code = _code_in_rollout(text(sent.get("transcript_path")), call_id)
    elif tool == "apply_patch":
        body = first_text(given, "command", "patch", "input") or text(sent.get("tool_input"))
        payload.editing = tool_calls.patch(at, call_id, body, payload.folder)
    elif tool in _EDITORS:
        payload.editing = tool_calls.edit(at, call_id, given, payload.folder)
    if payload.editing and is_done and not _went_wrong(payload.event, response):
        payload.activity = payload.editing


def _failed(ran: Ran, sent: Fields) -> Ran | None:
    if sent.get("failure_type") == "permission_denied":
        return None
    error = first_text(sent, "error", "error_message")
    ran.exit_code, ran.output = tool_calls.exit_code(error)
    if sent.get("is_interrupt"):
        ran.exit_code = None
    else:
        ran.failed = True
    return ran


def _returned(ran: Ran, given: Fields, response: Any, client: str) -> Ran:
    result = mapping(response)
    if not result.keys() & {"stdout", "stderr", "output", "exit_code", "exitCode"}:
        result = {}  # The command itself printed JSON.
    if not result and isinstance(response, str):
        ran.exit_code, ran.output = tool_calls.exit_code(response)
    else:
        ran.output = "\n".join(
            filter(None, map(text, map(result.get, ("stdout", "output", "stderr"))))
        )
        codes = (
            result.get("exit_code"),
            result.get("exitCode"),
            mapping(result.get("metadata")).get("exit_code"),
        )
        ran.exit_code = next((code for code in map(loose.code, codes) if code is not None), None)
    unfinished = ("interrupted", "backgroundTaskId", "returnCodeInterpretation")
    if given.get("run_in_background") or any(map(result.get, unfinished)):
        ran.exit_code = None
    elif ran.exit_code is None and client != "codex":
        ran.exit_code = 0  # These clients have another event for a failure.
    return ran


def _described(ran: Ran, response: Fields) -> Ran:
    said = text(response.get("llmContent")).replace("<untrusted_context>", "")
    said = said.replace("</untrusted_context>", "").strip()
    before, has_output, output = said.partition("Output: ")
    lines, labels = output.split("\n"), {}
    while len(lines) > 1 and (label := lines[-1].partition(": "))[0] in _GEMINI_LABELS:
        if label[0] in labels or (
            label[0] == "Error" and not response.get("error") and label[2] != "(none)"
        ):
            break  # The command's own last line.
        labels[label[0]] = label[2]
        lines.pop()
    code, signal = labels.get("Exit Code", "0"), labels.get("Signal", "(none)")
    if has_output and (not before or before.startswith("Command: ")):
        ran.output = "\n".join(lines).removeprefix("(empty)")
        is_whole = re.fullmatch(r"-?\d{1,10}", code) and signal in ("(none)", "0")
        ran.exit_code = int(code) if is_whole else None
    if error := text(mapping(response.get("error")).get("message")):
        ran.exit_code, ran.failed, ran.output = ran.exit_code or None, True, ran.output or error
    return ran


def _code_in_rollout(path: str, call_id: str) -> int | None:
    """Some versions of Codex give a hook the output alone, and the code only to their transcript."""
    with suppress(OSError, ValueError), Path(path).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _ROLLOUT_BYTES, 0))
        for line in reversed(file.read().split(b"\n")):
            if msgspec.json.encode(call_id) in line:
                item = mapping(mapping(loose.decoded(line)).get("payload"))
                code = loose.code(mapping(item.get("item", item)).get("exit_code"))
                code = tool_calls.exit_code(text(item.get("output")))[0] if code is None else code
                if code is not None:
                    return code
    return None


def _went_wrong(event: str, response: Any) -> bool:
    result, said = mapping(response), text(response)
    if event.endswith("Failure") or result.get("error") or result.get("success") is False:
        return True
    return bool(tool_calls.exit_code(said)[0]) or said.startswith("apply_patch verification failed")
