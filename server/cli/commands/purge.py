"""Erase memories for good after a preview, or with --secret mask a leaked string everywhere."""

import getpass
import sys
from argparse import ArgumentParser, Namespace
from typing import get_args

from eventstore.errors import invalid
from server.cli.shell import Shell
from server.cli.tool_command import ToolCommand


def configure(parser: ArgumentParser) -> None:
    ToolCommand("purge").configure(parser)
    parser.add_argument("--older-than", metavar="AGE", help="such as 30d; like --before '30d ago'")
    parser.add_argument(
        "--secret",
        action="store_true",
        help="read a string from standard input, mask it in every project, and block it",
    )


def run(options: Namespace, shell: Shell) -> int:
    from server.cli.confirming import preview_then_apply
    from server.tools.audit.purge import Scope

    if not options.secret:
        word = "scope" if set(options.words) & set(get_args(Scope)) else "id"
        sent = ToolCommand("purge").arguments(options, word)
        if age := options.older_than:
            if "before" in sent:
                raise invalid("Give --older-than or --before, not both.")
            is_time = age.endswith("ago") or age[4:5] == "-"
            sent["before"] = age if is_time else f"{age} ago"
        return preview_then_apply(options, shell, "purge", sent, "Erase this for good?")
    if options.words or options.older_than or ToolCommand("purge").arguments(options):
        raise invalid("--secret takes the secret on standard input, and no other argument.")
    return _purge_secret(shell)


def _purge_secret(shell: Shell) -> int:
    from replay.purge.plan import Plan
    from replay.purge.secret import LONGEST, Secret
    from server.cli.confirming import agreed
    from server.tools.audit.purge import summary

    try:
        piped = None if sys.stdin.isatty() else sys.stdin.buffer.read(8 * LONGEST).decode()
    except UnicodeDecodeError:
        raise invalid("The secret is not UTF-8 text.") from None
    secret = Secret(getpass.getpass("Secret: ") if piped is None else piped)

    def report(plan: Plan, seq: int, applied: bool) -> dict[str, object]:
        told = summary(plan)
        ids = list(map(secret.masked, told.masked_in))
        return {"applied": applied, "seq": seq, "events": told.events, "masked_in": ids}

    if not shell.options.yes:
        shell.print(shell.store.read(lambda now: report(secret.plan(now), now.seq, False)))
    if agreed(shell, "Mask it everywhere, and block it from now on?"):
        shell.print(report(*secret.purge(shell.store, shell.caller.provenance("purge")), True))
    return 0
