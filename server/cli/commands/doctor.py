"""Start what each agent has registered, and say what is wrong and how to fix it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from server.cli.installing import add_target
from server.cli.shell import Shell
from server.cli.terminal import visible


def configure(parser: ArgumentParser) -> None:
    add_target(parser, "all")
    parser.add_argument(
        "--clear", action="store_true", help="forget the hook faults after showing them"
    )


def run(options: Namespace, shell: Shell) -> int:
    from server.hooks import faults
    from server.install.clients import named
    from server.install.doctor import examine

    only = [client.name for client in named(options.target, None)] if options.target else []
    checkout = shell.caller.checkout
    findings, stores = examine(shell.store_path, Path(checkout.root) if checkout else None, only)
    healthy = all(finding.status != "problem" for finding in findings)
    if shell.prints_data:
        shell.print({"healthy": healthy, "findings": findings})
    else:
        for found in findings:
            fix = f"\n{'':<9}Fix: {found.fix}" if found.fix else ""
            print(visible(f"{found.status:<9}{found.target}, {found.check}: {found.detail}{fix}"))
    if options.clear:
        for store in stores:
            faults.clear(store)
    return int(not healthy)
