"""Explore the store in a browser: its graph, history, failures and what needs review."""

from argparse import ArgumentParser, Namespace

from server.cli.shell import Shell, exit_on_terminate
from server.explorer import launch


def configure(parser: ArgumentParser) -> None:
    launch.configure(parser)


def run(options: Namespace, shell: Shell) -> int:
    exit_on_terminate()
    launch.serve(shell, shell.store_path, shell.caller)
    return 0
