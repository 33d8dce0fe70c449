"""Every change to one memory, newest first, and who made it."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from server.cli import audit_views
from server.cli.audit_views import heading, value
from server.cli.shell import Shell
from server.cli.tool_command import ToolCommand

_HASHES = ("$code:", "$imported")  # Bookkeeping that tells a reader nothing.


def configure(parser: ArgumentParser) -> None:
    ToolCommand("history").configure(parser)


def run(options: Namespace, shell: Shell) -> int:
    reply = shell.service.call("history", ToolCommand("history").arguments(options))
    return audit_views.show(shell, reply, _lines(reply))


def _lines(reply: dict[str, Any]) -> Iterator[str]:
    for step in reply["versions"]:
        yield heading(step)
        yield f"  {step['action']} {reply['id']}"
        for change in step.get("changes", ()):
            for sign, side in (("-", "before"), ("+", "after")):
                if change[side] is not None and not change["field"].startswith(_HASHES):
                    yield f"    {sign} {change['field']}: {value(change[side])}"
        for link in step.get("links", ()):
            sign = {"added": "+", "removed": "-", "changed": "~"}[link["change"]]
            yield f"    {sign} {link['relation']} -> {link['to']}"
