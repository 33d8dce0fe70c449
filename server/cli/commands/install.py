"""Connect agents: register the server, and add instructions, commands and hooks."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from eventstore.errors import HindlogError, invalid
from server.cli.commands import import_
from server.cli.confirming import agreed
from server.cli.installing import add_options, carry_out, installer_for
from server.cli.shell import Shell
from server.cli.terminal import ask, tell
from server.hooks import settings
from server.registry import parse_sets

if TYPE_CHECKING:
    from server.install.clients import Client


def configure(parser: ArgumentParser) -> None:
    add_options(parser, "ask about each that is found")
    parser.add_argument(
        "--tools", metavar="SET,…", help="as for serve; default: as installed, or core"
    )
    parser.add_argument(
        "--capture",
        action="append",
        metavar="all|none|DIR",
        help="the repositories in which hooks record; repeatable; default: ask",
    )
    parser.add_argument("--no-import", action="store_true", help="do not offer to import the past")


def run(options: Namespace, shell: Shell) -> int:
    from server.install.clients import named
    from server.install.parts import Launch, this_program

    installer, program = installer_for(shell), this_program()
    sets = tuple(parse_sets(options.tools)) if options.tools is not None else None
    chosen = _folders(options.capture) if options.capture else None
    targets = (
        named(options.target, installer.root)
        if options.target
        else _asked(shell, list(installer.clients))
    )
    if not targets:
        return 1
    hooked = any(client.hooks for client in targets)
    if (hooked or options.capture) and not options.dry_run:  # Before any hook can run.
        capture = settings.read(shell.store_path)
        capture.repositories = (
            chosen if options.capture else _to_capture(shell, capture, installer.root)
        )
        settings.write(shell.store_path, capture)

    def launch(client: "Client") -> Launch:
        installed = installer.launch(client)
        return Launch(
            program,
            shell.store_path.as_posix(),
            sets or (installed.sets if installed else ("core",)),
        )

    done = carry_out(shell, installer, targets, launch)
    if done and not options.dry_run:
        covered = settings.read(shell.store_path).repositories
        if any(client.hooks for client in done):
            where = "every repository" if covered is None else ", ".join(covered) or "no repository"
            tell(f"Hooks record in {where}. `hindlog capture` changes that.")
        for note in filter(None, (client.note for client in done)):
            tell(note)
        _offer_import(shell, captures_all=covered is None)
        tell("Restart the agent. `hindlog doctor` checks the installation.")
    return int(len(done) < len(targets))


def _asked(shell: Shell, names: list[str]) -> list["Client"]:
    from server.install.clients import clients

    available = installer_for(shell).clients
    found = [
        available[name] for name, client in clients(None).items() if client.found and name in names
    ]
    if not found:
        raise invalid(f"Found no agent here. Name one with --target: {', '.join(names)}.")
    tell(f"Found {', '.join(client.name for client in found)}.")
    if shell.options.dry_run:
        return found
    if not sys.stdin.isatty():
        return found if agreed(shell, "") else []
    return [client for client in found if agreed(shell, f"Install into {client.name}?")]


def _to_capture(shell: Shell, capture: settings.Capture, project: Path | None) -> list[str] | None:
    """An earlier choice stands, and with nobody to ask the narrow one is made."""
    is_first = not settings.path(shell.store_path).exists()
    here = [str(shell.caller.checkout.root)] if shell.caller.checkout else []
    listed = [] if is_first else capture.repositories
    if project:
        return None if listed is None else list(dict.fromkeys(listed + here))
    if not is_first:
        return listed
    if shell.options.yes:
        return None
    while sys.stdin.isatty():
        tell("Hooks record prompts, commands and edits on this machine, with secrets masked.")
        default = here[0] if here else "none"
        answer = ask(f"Where? all, none, or folders with {os.pathsep} between [{default}]")
        try:
            return _folders((answer or default).split(os.pathsep))
        except HindlogError as error:
            tell(str(error))
    return here


def _folders(words: list[str]) -> list[str] | None:
    if words in (["all"], ["none"]):
        return None if words == ["all"] else []
    for word in words:
        if not (word and Path(word).expanduser().is_dir()):
            raise invalid(f"{word!r} is not a folder. Give folders to capture, or all, or none.")
    return [str(Path(word).expanduser().resolve()) for word in words]


def _offer_import(shell: Shell, captures_all: bool) -> None:
    if shell.options.no_import:
        return
    # A blanket yes must not import the repositories that were just left out.
    if not (captures_all if shell.options.yes else sys.stdin.isatty()):
        tell("`hindlog import` offers your past sessions, notes and git history.")
        return
    try:
        with redirect_stdout(sys.stderr):
            import_.run(Namespace(paths=[]), shell)
    except HindlogError as error:
        tell(f"hindlog is installed, but the import stopped: {error}")
