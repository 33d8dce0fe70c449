"""Events as `git log` would show them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from eventstore import excerpts
from server.cli.shell import Shell
from server.cli.terminal import visible

_VALUE_CHARACTERS = 300


def show(shell: Shell, reply: dict[str, Any], lines: Iterator[str]) -> int:
    if shell.prints_data:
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
