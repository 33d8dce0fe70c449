"""Send and fetch the project's shared memories, through a folder or PostgreSQL.

The first sync with a remote shows what would leave, and asks. After that, servers sync by themselves.
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from eventstore.errors import HindlogError, invalid, storage_errors
from replay.sync.accepted import Accepted, accepted_remotes, address_of
from server.cli.confirming import agreed
from server.cli.render import render
from server.cli.shell import Shell
from server.cli.terminal import tell

if TYPE_CHECKING:
    from projections.projects import Project
    from replay.sync.report import Report

DEFAULT_FOLDER = ".hindlog"
_ROWS_SHOWN = 200
_GIT_KEEPS = (
    "Purged text is gone from the folder's files, but every git commit that held it still does, "
    "in every clone. Rewrite that history, and change any secret that it held."
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "remote",
        nargs="?",
        metavar="REMOTE",
        help=f"a folder or a postgresql:// URL; default: those accepted, else {DEFAULT_FOLDER}",
    )
    add("--project-id", metavar="ID", help="default: the current project")
    add("--dry-run", action="store_true", help="show what would happen, and change nothing")
    add("--keep", action="store_true", help="keep what others have purged, and show it again")
    add(
        "--automatic", choices=("on", "off"), help="whether servers sync by themselves; at first on"
    )
    add("--join", metavar="KEY", help="take the remote's project KEY to be this project")
    add("--list", action="store_true", help="list the accepted remotes of every project")
    add("--forget", action="store_true", help="stop syncing with REMOTE")


def run(options: Namespace, shell: Shell) -> int:
    from projections.reader import Reader
    from replay.sync.exchange import refuse_personal, standing

    if options.list:
        shell.print(
            {"remotes": [standing(shell.store, r) for r in accepted_remotes(shell.store_path)]}
        )
        return 0
    project = shell.store.read(lambda s: Reader(s, shell.caller, options.project_id).project)
    refuse_personal(project)
    if options.forget:
        return _forget(options, shell, project)
    reports, failures = [], []
    for remote in _remotes_meant(options, shell, project):
        try:
            reports.append(_sync_with(remote, options, shell, project))
        except HindlogError as error:
            failures.append(error)
    _show(reports, options)
    for failure in failures:
        tell(f"hindlog: {failure}")
    return 1 if failures or any(report.refused for report in reports) else 0


def _remotes_meant(options: Namespace, shell: Shell, project: "Project") -> list[Accepted]:
    from projections.reader import known_roots

    known = [r for r in accepted_remotes(shell.store_path) if r.project in project.members]
    checkout, given = shell.caller.checkout, options.remote
    if given is not None:
        return [_named(given, known, project)]
    # Each worktree, clone or moved checkout has its own copy of the folder that is committed.
    roots = shell.store.read(lambda snapshot: known_roots(snapshot, project))
    committed = [r for r in known if r.address in {str(Path(x, DEFAULT_FOLDER)) for x in roots}]
    if checkout and not options.project_id and (committed or not known):
        here = _named(str(checkout.root / DEFAULT_FOLDER), known, project)
        return [here, *(remote for remote in known if remote not in committed and remote != here)]
    if not known:
        raise invalid(f"{project.id} has no remote yet. Name a folder or a postgresql:// URL.")
    return known


def _named(given: str, known: list[Accepted], project: "Project") -> Accepted:
    named = Accepted(project.key, address_of(given))
    same = next((remote for remote in known if remote.name == named.name), None)
    if same and named.address != named.name:  # It comes with a password, perhaps a new one.
        same.address = named.address
    return same or named


def _sync_with(remote: Accepted, options: Namespace, shell: Shell, project: "Project") -> "Report":
    from replay.sync import exchange

    store, is_new = shell.store, not remote.is_saved(shell.store_path)
    if is_new:
        preview = exchange.preview(store, project, remote.name)
        if options.dry_run:
            preview.notes.append("This remote is not accepted yet, so it was not read.")
            return preview
        # The remote has not been read, so what would come from it is not known.
        table = {k: v for k, v in _as_table(preview).items() if k not in ("to_receive", "dry_run")}
        tell(render(table, None))
        if not _agrees(
            shell, f"Send this to {remote.name}, and take in what it holds, from now on?"
        ):
            raise invalid(
                f"{remote.name} was not accepted, so nothing was sent or read. --yes accepts it."
            )
    if options.dry_run:
        return exchange.sync(store, remote, dry_run=True)
    with storage_errors(f"set up {remote.name}"):
        if remote.is_folder and (is_new or Path(remote.address).parent.is_dir()):
            Path(remote.address).mkdir(parents=True, exist_ok=True)
        notes = _introduce(remote, options, shell)
        remote.automatic = options.automatic == "on" if options.automatic else remote.automatic
        remote.save(store.path)
    report = exchange.sync(store, remote)
    report.notes += notes
    _settle_erasures(remote, report, options, shell)
    if remote.is_folder and (report.erasures or report.erasures_sent) and _in_git(remote):
        report.notes.append(_GIT_KEEPS)
    return report


def _introduce(remote: Accepted, options: Namespace, shell: Shell) -> list[str]:
    """Only the user can vouch that a key is this project's: it might be another one's."""
    from replay.sync.introductions import other_keys, register

    with closing(remote.open()) as opened:
        project = register(shell.store, shell.caller, options.project_id, options.join or "")
        others = other_keys(opened, project)
    notes = []
    for key in (key for key, alike in others.items() if alike):
        if shell.store.read(lambda snapshot: snapshot.directory.named(key)):  # noqa: B023
            notes.append(f"{key} seems to be this repository too. join_projects makes them one.")
        elif _agrees(shell, f"{key} says that it is this repository. Make the two one project?"):
            register(shell.store, shell.caller, options.project_id, key)
        else:
            notes.append(f"{key} says that it is this repository. To read it, add --join {key}")
    if others and not any(others.values()) and not remote.is_saved(shell.store_path):
        listed = ", ".join(list(others)[:10])
        notes.append(
            f"The remote also holds {listed}. If one is this project, name it with --join."
        )
    return notes


def _settle_erasures(remote: Accepted, report: "Report", options: Namespace, shell: Shell) -> None:
    from replay.sync.exchange import decide_erasures

    if not (waiting := report.waiting):
        return
    if not (options.keep or options.yes) and sys.stdin.isatty():
        tell(render({"erasures": _as_table(report)["erasures"]}, None))
    if options.keep or _agrees(shell, "Destroy the hidden ones here too, for good?"):
        decided = decide_erasures(shell.store, remote, waiting, destroy=not options.keep)
        report.erasures = [e for e in report.erasures if e.outcome != "hidden"] + decided
    else:
        report.notes.append("Sync with --yes to destroy what is hidden, or with --keep to keep it.")


def _forget(options: Namespace, shell: Shell, project: "Project") -> int:
    from replay.sync.exchange import standing

    if options.remote is None:
        raise invalid("--forget needs the remote's name. `hindlog sync --list` shows them.")
    [remote] = _remotes_meant(options, shell, project)
    if not remote.is_saved(shell.store_path):
        raise invalid(f"{remote.name} is not a remote of {project.id}. See `hindlog sync --list`.")
    if hidden := standing(shell.store, remote).hidden:
        raise invalid(
            f"Its erasures of {', '.join(hidden[:10])} are undecided. First sync with --yes or --keep."
        )
    if not options.dry_run:
        with storage_errors(f"forget {remote.name}"):
            remote.forget(shell.store_path)
    shell.print({"remote": remote.name, "forgotten": not options.dry_run})
    return 0


def _agrees(shell: Shell, question: str) -> bool:
    """The report says what was left undone where nobody is there to ask."""
    return (shell.options.yes or sys.stdin.isatty()) and agreed(shell, question)


def _in_git(remote: Accepted) -> bool:
    from eventstore.checkout import Checkout

    return Checkout.containing(Path(remote.address)) is not None


def _show(reports: list["Report"], options: Namespace) -> None:
    if reports and options.format in (None, "table"):
        print("\n\n".join(render(_as_table(report), None) for report in reports))
    elif reports:
        print(render({"remotes": reports}, options.format))


def _as_table(report: "Report") -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(report)
    for erasure in data.get("erasures", ()):
        erasure["events"] = len(erasure["events"])
    notes = data.pop("notes", [])
    for name, rows in data.items():
        if isinstance(rows, list) and len(rows) > _ROWS_SHOWN:
            notes.append(f"{name} has {len(rows):,} rows. `-f json` lists them all.")
            data[name] = rows[:_ROWS_SHOWN]
    if report.dry_run:
        data = {{"sent": "to_send", "received": "to_receive"}.get(k, k): v for k, v in data.items()}
    return data | ({"notes": [{"note": note} for note in notes]} if notes else {})
