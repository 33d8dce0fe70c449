"""Reading agents' tool calls, which look the same in a hook's payload and in a transcript."""

import re
from collections.abc import Mapping
from typing import Any

from eventstore.activity import Edited
from eventstore.loose import first_text, text

_PATCHED_FILE = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$"
# Claude Code's first line, and the few that Codex puts before the output.
_HEADER = (
    r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Error: )?"
    r"(?:Exit code:?|Process exited with code|"
    r"Command (?:failed|exited) with (?:exit |non-zero status )?code)"
    r" (-?\d{1,10})\b\n?(?:(?:Wall time|Original token count|Total output lines): .*\n)*"
    r"(?:(?:Final o|O)utput:\n?)?"
)


def exit_code(output: str) -> tuple[int | None, str]:
    """The code that a header gives, and the output without it."""
    header = re.match(_HEADER, output)
    return (int(header[1]), output[header.end() :]) if header else (None, output)


def script(command: Any) -> str:
    """A command that may come as a list, such as ["bash", "-lc", "make"]."""
    if not isinstance(command, list):
        return text(command)
    import shlex

    words = list(map(str, command))
    is_wrapped = len(words) == 3 and words[1].lower() in ("-c", "-lc", "-command")
    return words[2] if is_wrapped else shlex.join(words)


def edit(at: int, call_id: str, given: Mapping[str, Any], folder: str) -> Edited:
    """From the arguments of a tool that writes one file, or replaces text in it."""
    listed = given.get("edits")
    parts = [p for p in listed if isinstance(p, dict)] if isinstance(listed, list) else [given]
    old = "\n".join(text(part.get("old_string")) for part in parts)
    new = "\n".join(first_text(part, "new_string", "content", "new_source") for part in parts)
    path = first_text(given, "file_path", "notebook_path", "path")
    return Edited(at, call_id, [path], old, new, folder)


def patch(at: int, call_id: str, body: str, folder: str) -> Edited:
    """From the text that Codex gives to apply_patch."""
    lines = body.splitlines()
    old, new = ("\n".join(line[1:] for line in lines if line[:1] == sign) for sign in "-+")
    return Edited(at, call_id, re.findall(_PATCHED_FILE, body), old, new, folder)


def shell_patch(command: Any) -> tuple[str, str] | None:
    """The body and the folder of a patch that Codex applies through its shell."""
    if moved := re.match(r"\s*(?:cd (\S+) && )?apply_?patch\s", whole := script(command)):
        return text(command[-1]) if isinstance(command, list) else whole, moved[1] or ""
    return None
