"""What `install` and `uninstall` share: their options, and carrying plans out."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eventstore.errors import HindlogError, invalid
from server.cli.shell import Shell
from server.cli.terminal import tell, visible

if TYPE_CHECKING:
    from server.install.clients import Client
    from server.install.installer import Installer
    from server.install.parts import Launch


def add_target(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="T,…",
        help="claude-code, claude-desktop, codex, opencode, antigravity, cursor, vscode, gemini or "
        f"all; default: {default}",
    )


def add_options(parser: ArgumentParser, default: str) -> None:
    add_target(parser, default)
    parser.add_argument(
        "--project", action="store_true", help="in this repository's settings, not the user's"
    )
    parser.add_argument("--dry-run", action="store_true", help="show the diff, and change nothing")


def installer_for(shell: Shell) -> "Installer":
    from server.install.installer import Installer

    if not shell.options.project:
        return Installer(None)
    if not shell.caller.checkout:
        raise invalid("--project needs a repository. Run it in one, or add --project-root DIR.")
    return Installer(Path(shell.caller.checkout.root))


def carry_out(
    shell: Shell,
    installer: "Installer",
    targets: list["Client"],
    launch: Callable[["Client"], "Launch | None"],
) -> list["Client"]:
    """The targets that succeeded. One that fails does not stop the rest."""
    done, changes, errors = [], list[dict[str, Any]](), []
    for client in targets:
        try:
            plan = installer.plan(client, launch(client))
            rows = [
                {
                    "target": client.name,
                    "action": file.action,
                    "path": str(file.path),
                    "holds": plan.kinds[file.path],
                }
                | ({"diff": file.diff()} if shell.options.dry_run else {})
                for file in plan.changes
            ]
            if shell.options.dry_run:
                installer.imagine(plan)
            else:
                installer.write(client, plan)
        except HindlogError as error:
            errors.append({"target": client.name, "error": str(error)})
            tell(f"hindlog: {client.name}: {error}")
            continue
        done.append(client)
        changes += rows
        for path in plan.kept:
            tell(f"{path} is not hindlog's, so it was kept. The server has a prompt of that name.")
    if shell.prints_data:
        shell.print({"changes": changes, "errors": errors, "dry_run": shell.options.dry_run})
        return done
    for row in changes:
        print(visible(row.get("diff") or f"{row['target']:<15}{row['action']:<9}{row['path']}"))
    if done and not changes:
        print("Nothing to change.")
    return done
