"""Put a backup in place of the store's log, which is set aside. Later purges still hold."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from server.cli.shell import Shell


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made by `hindlog backup`")


def run(options: Namespace, shell: Shell) -> int:
    from eventstore.log import Log
    from replay.copies import restore
    from server.cli.confirming import agreed

    log, backup = Log(shell.store_path), Log(options.folder.expanduser())
    is_replaced = log.segments() and backup.store.is_dir() and backup.segments()
    if is_replaced and not agreed(shell, f"Replace all that {log.store} holds?"):
        return 1
    shell.print(restore(backup, log))
    return 0
