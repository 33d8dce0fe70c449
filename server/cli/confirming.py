"""Asking before something that is hard to take back."""

import sys
from argparse import Namespace
from typing import Any

from projections.audit.tokens import SEND_IT, UNSEEN
from server.cli.shell import Shell
from server.cli.terminal import ask, tell


def agreed(shell: Shell, question: str) -> bool:
    """False, with a note, where nobody is there to ask."""
    if shell.options.yes:
        return True
    if not sys.stdin.isatty():
        tell("hindlog: nothing was changed. Add --yes to go ahead.")
        return False
    return ask(f"{question} [y/N]").lower() in ("y", "yes")


def preview_then_apply(
    options: Namespace, shell: Shell, tool: str, sent: dict[str, Any], question: str
) -> int:
    if options.yes:
        sent = {"token": UNSEEN} | sent
    reply = shell.service.call(tool, sent)
    if "message" in reply:
        reply["message"] = reply["message"].partition(SEND_IT)[0]
    shell.print(reply)
    if "token" in reply and agreed(shell, question):
        shell.print(shell.service.call(tool, sent | {"token": reply["token"]}))
    return 0
