"""Comparing what code was with what it is, wherever it has gone."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

import msgspec
from msgspec import Struct

from projections.source import syntax
from projections.staleness.shapes import Version
from projections.staleness.worktree import Uncommitted, Worktree

CODE: Final = "$code:"  # Starts a field that holds a stamp. The key of what it is about follows.
FRESH, CHANGED, GONE = "fresh", "changed", "gone"

_RENAMES_FOLLOWED = 20
_CANDIDATES = 200
_COMMITS_EXAMINED, _COMMITS_SHOWN = 20, 5
_LINES_IN_COMMON = 0.5  # As for git, a file that keeps half of its lines was renamed.


class Stamp(Struct, frozen=True, omit_defaults=True):
    """What a file or symbol was. This is stored for good."""

    path: str
    digest: str  # Of the file's bytes. While that is the same, nothing needs parsing.
    shapes: tuple[str, ...]  # Any of these is fresh: as it was written, or confirmed since.
    symbol: str | None = None
    commit: str | None = None
    project: str | None = None  # The file's, if that is not the memory's.


class Verdict(NamedTuple):
    state: str
    path: str  # Where the code is now; where it last was, if it is gone.
    symbol: str | None


def stamps_in(fields: Mapping[str, Any]) -> Iterator[tuple[str, Stamp]]:
    for name, value in fields.items():
        if name.startswith(CODE):
            try:
                yield name, msgspec.convert(value, Stamp)
            except msgspec.ValidationError:
                continue  # Another version's, or not hindlog's at all.


def judge(tree: Worktree, stamp: Stamp) -> Verdict:
    version = tree.version(stamp.path)
    if version and (verdict := _compare(version, stamp, stamp.symbol)):
        return verdict
    if version is None and tree.has(stamp.path):  # It is now too large, or no plain file.
        return Verdict(CHANGED, stamp.path, stamp.symbol)
    work = tree.uncommitted(stamp.path)
    asked = stamp, tree.checkout.head()
    verdict = work.answers.get(asked)
    if verdict and verdict.state != GONE:  # It was found elsewhere, but may have changed there.
        found = tree.version(verdict.path)
        verdict = _compare(found, stamp, verdict.symbol) if found else None
    if not verdict:
        verdict = work.answers[asked] = _seek(tree, work, stamp)
    return verdict


def commits_since(tree: Worktree, stamp: Stamp, verdict: Verdict) -> list[str]:
    """The newest commits that changed the code itself, back to the one that it was stamped at."""
    if (span := tree.since(stamp.commit)) is None or stamp.commit == tree.checkout.head().commit:
        return []
    asked = (
        "log",
        f"-{_COMMITS_EXAMINED}",
        "--follow",
        "--name-status",
        "-z",
        "--format=%x01%H %P%x02%s",
    )
    found = []
    for entry in (tree.history(*asked, span, "--", verdict.path) or "").split("\x01")[1:]:
        header, *changes = entry.rstrip("\0").split("\0")
        ids, _, subject = header.partition("\x02")
        commit, parent = [*ids.split(), None][:2]
        paths = changes[1:] or [verdict.path]
        after = _shape(tree.version_at(commit, paths[-1]), stamp, verdict)
        if after in stamp.shapes:
            break
        if after != _shape(tree.version_at(parent, paths[0]), stamp, verdict):
            found.append(f"{str(commit)[:10]} {subject[:100]}")
        if len(found) == _COMMITS_SHOWN:
            break
    return found


def renamed_by_git(tree: Worktree, work: Uncommitted, path: str, commit: str | None) -> str:
    """The last name that git knows the file by, whether or not it is still there."""
    span = tree.since(commit)
    for _ in range(_RENAMES_FOLLOWED):
        if tree.has(path):
            break
        if not (
            renamed := work.renamed.get(path) or (span and _committed_rename(tree, span, path))
        ):
            break
        path = renamed
    return path


def _shape(version: Version | None, stamp: Stamp, verdict: Verdict) -> str | None:
    return (version.shape(verdict.symbol) or version.shape(stamp.symbol)) if version else None


def _compare(version: Version, stamp: Stamp, symbol: str | None) -> Verdict | None:
    """None if the file lacks the symbol."""
    if symbol and stamp.symbol and symbol != stamp.symbol and symbol in version.symbols:
        is_same = not version.shapes_if_named(symbol, stamp.symbol).isdisjoint(stamp.shapes)
        return Verdict(FRESH if is_same else CHANGED, version.path, symbol)
    if version.digest == stamp.digest or (shape := version.shape(symbol)) in stamp.shapes:
        return Verdict(FRESH, version.path, symbol)
    return Verdict(CHANGED, version.path, symbol) if shape else None


def _seek(tree: Worktree, work: Uncommitted, stamp: Stamp) -> Verdict:
    path = renamed_by_git(tree, work, stamp.path, stamp.commit)
    version = tree.version(path) or _lookalike(tree, work, stamp, path)
    if version and (verdict := _compare(version, stamp, stamp.symbol)):
        return verdict
    if stamp.symbol:
        if version and (verdict := _renamed_symbol(tree, version, stamp)):
            return verdict
        if version and version.may_hide(stamp.symbol):
            return Verdict(CHANGED, version.path, stamp.symbol)
        if verdict := _moved_symbol(tree, work, stamp, stamp.symbol):
            return verdict
    return Verdict(GONE, version.path if version else path, stamp.symbol)


def _committed_rename(tree: Worktree, span: str, path: str) -> str | None:
    asked = "log", "-1", "--no-renames", "--no-follow", "--diff-filter=D", "--format=%H"
    if not (removal := (tree.history(*asked, span, "--", path) or "").strip()):
        return None
    asked = "diff-tree", "-r", "-z", "--find-renames", "--diff-filter=R", "--name-status"
    fields = (tree.history(*asked, "--no-commit-id", removal) or "").split("\0")
    return dict(zip(fields[1::3], fields[2::3], strict=False)).get(path)


def _touched(tree: Worktree, work: Uncommitted, stamp: Stamp, only_new: bool) -> Iterator[Version]:
    """The files of the stamp's kind that were added, or edited too, since it was made."""
    paths = work.added if only_new else work.added + work.edited
    if (head := tree.checkout.head().commit) and tree.has_commit(stamp.commit):
        asked = "diff-tree", "-r", "-z", "--name-only", f"--diff-filter={'A' if only_new else 'AM'}"
        paths = paths + (tree.history(*asked, str(stamp.commit), head) or "").split("\0")
    alike = [path for path in dict.fromkeys(paths) if path and _kind(path) == _kind(stamp.path)]
    alike.sort(key=lambda path: -len(posixpath.commonprefix([path, stamp.path])))
    return filter(None, map(tree.version, alike[:_CANDIDATES]))


def _kind(path: str) -> str:
    return syntax.language_of(path) or posixpath.splitext(path)[1]


def _lookalike(tree: Worktree, work: Uncommitted, stamp: Stamp, path: str) -> Version | None:
    """The file after a move that git does not know to be one."""
    head = tree.checkout.head().commit
    old = tree.version_at(head, path) or tree.version_at(stamp.commit, stamp.path)
    lines, best, most = _lines(old), None, _LINES_IN_COMMON
    for version in _touched(tree, work, stamp, only_new=True):
        if version.digest == stamp.digest and version.text != "":
            return version
        if (
            lines
            and (share := len(lines & (new := _lines(version))) / max(len(lines), len(new))) > most
        ):
            best, most = version, share
    return best


def _lines(version: Version | None) -> set[str]:
    return {line.strip() for line in ((version.text if version else None) or "").split("\n")} - {""}


def _renamed_symbol(tree: Worktree, version: Version, stamp: Stamp) -> Verdict | None:
    """The one definition that is new in the file and has the old one's shape."""
    before = tree.version_at(stamp.commit, stamp.path)
    alike = [
        name
        for name, is_telling in version.symbols.items()
        if is_telling
        and not (before and name in before.symbols)
        and not version.shapes_if_named(name, str(stamp.symbol)).isdisjoint(stamp.shapes)
    ]
    return Verdict(FRESH, version.path, alike[0]) if len(alike) == 1 else None


def _moved_symbol(tree: Worktree, work: Uncommitted, stamp: Stamp, symbol: str) -> Verdict | None:
    """A definition of that name in a file that had none: the same, or else the only one."""
    name, found = symbol.rpartition(".")[2], []
    for version in _touched(tree, work, stamp, only_new=False):
        if name in (version.text or "") and symbol in version.symbols:
            before = tree.version_at(stamp.commit, version.path)
            if not (before and symbol in before.symbols):
                found.append(_compare(version, stamp, symbol))
    same = next((verdict for verdict in found if verdict and verdict.state == FRESH), None)
    return same or (found[0] if len(found) == 1 and tree.has_commit(stamp.commit) else None)


def stamped(name: str, stamp: Any, project: str) -> list[str]:
    """A reference to the file or symbol that a stored stamp is about, in any project."""
    elsewhere = isinstance(stamp, dict) and stamp.get("project")
    return [elsewhere or project, name.removeprefix(CODE)]
