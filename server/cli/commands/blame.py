"""Who is behind each current field and link of a memory."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from server.cli import audit_views
from server.cli.audit_views import heading, value
from server.cli.shell import Shell
from server.cli.tool_command import ToolCommand


def configure(parser: ArgumentParser) -> None:
    ToolCommand("blame").configure(parser)


def run(options: Namespace, shell: Shell) -> int:
    reply = shell.service.call("blame", ToolCommand("blame").arguments(options))
    return audit_views.show(shell, reply, _lines(reply))


def _lines(reply: dict[str, Any]) -> Iterator[str]:
    parts = sorted([*reply["fields"], *reply["links"]], key=lambda part: -part["seq"])
    for who, written in groupby(parts, heading):
        yield who
        for part in written:
            if "field" in part:
                note = "  (overridden in a conflict)" if part.get("overridden") else ""
                yield f"  {part['field']}: {value(part['value'])}{note}"
            elif "to" in part:
                yield f"  {part['relation']} -> {part['to']}"
            else:
                yield f"  {part['relation']} <- {part['linked_from']}"
