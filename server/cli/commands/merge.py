"""Merge two stores into a new one. The two are only read; conflicts are kept, not errors."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from server.cli.shell import Shell, as_text, progress_bar
from server.cli.terminal import tell


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("left", metavar="A", help="a store's folder")
    parser.add_argument("right", metavar="B", help="another store's folder")
    parser.add_argument("--into", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument("--left-label", metavar="L", default="left", help="names A's versions")
    parser.add_argument("--right-label", metavar="R", default="right", help="names B's versions")


def run(options: Namespace, shell: Shell) -> int:
    from replay.merge import merge

    left, right, into = (Path(p).expanduser() for p in (options.left, options.right, options.into))
    labels = as_text(options.left_label), as_text(options.right_label)
    merged = merge(left, right, into, shell.caller.provenance("merge"), labels, progress_bar)
    shell.print(merged)
    if merged.conflicts or merged.conflicts_carried_over:
        tell(f"See them with: hindlog conflicts --store {shlex.quote(merged.into)}")
    return 0
