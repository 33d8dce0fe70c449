"""Make many writes from JSON Lines of {"tool": …, "arguments": {…}}.

Each line is a write of its own. A line that is refused is reported by number, and the rest are made.
"""

import os
from argparse import ArgumentParser, Namespace

from server.cli.shell import Shell, open_input, progress_bar
from server.cli.terminal import tell

_ERRORS_PRINTED = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="`-` is standard input")


def run(options: Namespace, shell: Shell) -> int:
    from server.bulk import apply

    shell.start_batch("apply")
    with (
        open_input(options.file) as file,
        progress_bar("Applying", os.fstat(file.fileno()).st_size) as advance,
    ):
        applied = apply(shell.service, file, advance)
    for refusal in applied.errors[:_ERRORS_PRINTED]:
        tell(f"hindlog: line {refusal.line}: {refusal.error}")
    shell.print(applied)
    return 1 if applied.refused else 0
