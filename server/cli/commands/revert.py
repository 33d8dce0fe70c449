"""Undo a write, a session or an import, after a preview: revert SEQ, --session-id or --batch."""

from argparse import ArgumentParser, Namespace

from server.cli.shell import Shell
from server.cli.tool_command import ToolCommand


def configure(parser: ArgumentParser) -> None:
    ToolCommand("revert").configure(parser)


def run(options: Namespace, shell: Shell) -> int:
    from server.cli.confirming import preview_then_apply

    sent = ToolCommand("revert").arguments(options, "seq")
    return preview_then_apply(options, shell, "revert", sent, "Revert this?")
