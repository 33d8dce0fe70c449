"""Create, list or revoke the tokens that open `hindlog serve --http`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from eventstore.errors import invalid
from server.cli.shell import Shell, as_text
from server.cli.terminal import tell
from server.http.tokens import Token, Tokens


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("create", "list", "revoke"))
    parser.add_argument("name", nargs="?", help="goes into the provenance of its writes")
    parser.add_argument("--read-only", action="store_true", help="it cannot write")
    parser.add_argument(
        "--project",
        action="append",
        metavar="ID",
        help="it reads and writes nothing else, not even personal; . is the current one; repeatable",
    )


def run(options: Namespace, shell: Shell) -> int:
    tokens, name = Tokens(shell.store_path), as_text(options.name or "")
    if options.action != "create" and (options.read_only or options.project):
        raise invalid("--read-only and --project go with create.")
    if options.action == "list":
        ids = shell.store.read(lambda snapshot: snapshot.directory.ids)
        shell.print({"tokens": [_listed(token, ids) for token in tokens.all()]})
    elif not name:
        raise invalid(f"Name the token: hindlog token {options.action} NAME.")
    elif options.action == "revoke":
        tokens.revoke(name)
        shell.print({"name": name, "revoked": True})
    else:
        keys = tuple(_key(shell, as_text(project)) for project in options.project or ()) or None
        shell.print({"name": name, "token": tokens.create(name, options.read_only, keys)})
        tell("Keep the token now: it cannot be shown again.")
    return 0


def _key(shell: Shell, project_id: str) -> str:
    from server.http.home import project_key

    if project_id == "*":
        raise invalid("Leave --project out for a token that covers every project.")
    return project_key(shell.store, shell.caller, None if project_id == "." else project_id)


def _listed(token: Token, ids: dict[str, str]) -> dict[str, Any]:
    return {
        "name": token.name,
        "read_only": token.read_only,
        "projects": [ids.get(key, key) for key in token.projects or "*"],
        "created_at": token.created_at,
        "revoked_at": token.revoked_at,
    }
