"""Audit tools as commands: optional values without their flags, and events as `git log` has them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

import msgspec

from eventstore import excerpts
from server.cli.render import visible
from server.cli.shell import Shell, as_text
from server.cli.tool_command import ToolCommand

_VALUE_CHARACTERS = 300


def configure_tool(tool: str, parser: ArgumentParser) -> None:
    ToolCommand(tool).configure(parser)


def arguments(tool: str, options: Namespace, optional: str | None = None) -> dict[str, Any]:
    """A word past the required ones fills the `optional` argument."""
    command = ToolCommand(tool)
    required = command.tool.schema["required"]
    unfilled = [name for name in required if not getattr(options, f"argument:{name}")]
    words = [word for word in options.words if word != "-"]
    if optional and len(words) == len(unfilled) + 1:
        options.words = [*words[:-1], *(["-"] if "-" in options.words else [])]
        return {optional: as_text(words[-1])} | command.arguments(options)
    return command.arguments(options)


def show(shell: Shell, reply: dict[str, Any], lines: Iterator[str]) -> int:
    if shell.options.format in ("json", "edn"):
        shell.print(reply)
        return 0
    for line in lines:
        print(visible(line))
    if reply.get("truncated"):
        print("(There is more. Narrow it, or page through it.)")
    return 0


def heading(told: dict[str, Any]) -> str:
    """Who logged an event, on one line."""
    place = "@".join(filter(None, (told.get("branch"), (told.get("commit") or "")[:8])))
    parts = [f"seq {told['seq']}", f"{told['received_at'][:19]}Z", told.get("tool")]
    parts += [(told.get("author") or "").partition(" <")[0], told.get("client")]
    parts += [told.get("session"), place, told.get("batch")]
    if (happened := told.get("happened_at")) and happened[:16] != told["received_at"][:16]:
        parts.append(f"happened {happened[:19]}Z")
    return "  ".join(filter(None, parts)).replace("\n", " ")


def value(stored: Any) -> str:
    return excerpts.within(msgspec.json.encode(stored).decode(), _VALUE_CHARACTERS)
