"""Check the log against its hashes, and the cache against a replay. Exits with 1 on damage."""

from argparse import ArgumentParser, Namespace

from eventstore.errors import invalid
from server.cli.shell import Shell
from server.cli.terminal import tell
from server.cli.tool_command import ToolCommand


def configure(parser: ArgumentParser) -> None:
    ToolCommand("verify").configure(parser)


def run(options: Namespace, shell: Shell) -> int:
    if not shell.store.path.exists():  # A mistyped path must not pass for a sound store.
        raise invalid(f"There is no store at {shell.store.path}.")
    verdict = shell.service.call("verify", ToolCommand("verify").arguments(options, "head"))
    shell.print(verdict)
    if verdict["problems"]:
        first = verdict["problems"][0]
        tell(
            f"hindlog: the log is damaged in {first['segment']} at seq {first['seq']}. "
            "`hindlog repair --dry-run` shows what can be saved."
        )
    elif not verdict["ok"]:
        tell(f"hindlog: the log is sound, but the cache is {verdict['cache']}")
    return 0 if verdict["ok"] else 1
