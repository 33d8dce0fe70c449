"""What memory gained, changed and lost between two moments: diff FROM [TO]."""

from argparse import ArgumentParser, Namespace

from server.cli.shell import Shell
from server.cli.tool_command import ToolCommand


def configure(parser: ArgumentParser) -> None:
    ToolCommand("diff").configure(parser)


def run(options: Namespace, shell: Shell) -> int:
    shell.print(shell.service.call("diff", ToolCommand("diff").arguments(options, "to")))
    return 0
