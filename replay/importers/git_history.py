"""A repository's commits, as patches linked to the files that they changed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from eventstore import builders, times
from eventstore.activity import MODIFIED_FILES
from eventstore.caller import Caller
from eventstore.checkout import Checkout, git, git_bytes
from eventstore.errors import HindlogError, invalid
from projections.draft import Draft, Tie
from projections.entity import Entity
from projections.snapshot import Snapshot
from projections.staleness.renames import RENAMED_FROM
from projections.staleness.stamps import FOLLOWS
from replay.importers import Importer
from replay.importers.job import Job
from replay.importers.mirror import Edge, File, Record, Ref, mirror

_COMMITS_A_CALL = 500
_FILES_LINKED = 200  # A larger commit is a sweep, which says little about any one file.
_PATCHES_FOLLOWING = 200  # The newest so many of a renamed file.
_MESSAGE_CHARACTERS = 20_000
_SECONDS = 600
# The user's settings must change neither the output nor what git runs.
_LOG = ("-c", "log.showRoot=true", "log", "--no-walk=unsorted", "--no-show-signature", "--no-notes")
_FORMAT = ("-z", "--name-status", "--encoding=UTF-8", "--format=%H%x00%at%x00%aN <%aE>%x00%s%x00%b")


def recognises(path: Path) -> bool:
    is_bare = (path / "objects").is_dir() and (path / "HEAD").is_file()
    return path.is_dir() and (is_bare or (path / ".git").exists())


def usual(caller: Caller) -> list[Path]:
    return [caller.checkout.root] if caller.checkout and caller.checkout.git_dir else []


def run(path: Path, job: Job) -> None:
    path = path.resolve()
    checkout = Checkout.at(path.parent if path.name == ".git" else path)
    if not checkout.git_dir:
        checkout = Checkout(path, path, path)
    if not git(path, "rev-parse", "--git-dir"):
        raise invalid(f"git cannot read {path}. `git -C {path} status` says why.")
    if git(path, "rev-parse", "--quiet", "--verify", "HEAD"):
        commits = _commits(checkout, job)
        news = job.store.read(lambda snapshot: _unknown(snapshot, checkout, commits))
        job.already_present += len(commits) - len(news)
        mirror(job, _records(checkout, news, job))


def _git(checkout: Checkout, *arguments: str) -> str:
    output = git_bytes(checkout.root, *arguments, "--", timeout=_SECONDS)
    if output is None:
        raise invalid(f"git cannot read the history of {checkout.root}. `git fsck` may say why.")
    return output.decode(errors="replace")


def _commits(checkout: Checkout, job: Job) -> list[str]:
    """Those of the current branch, parents first."""
    is_shallow = git(checkout.root, "rev-parse", "--is-shallow-repository") == "true"
    commits = []
    for line in _git(checkout, "rev-list", "--parents", "--date-order", "HEAD").splitlines()[::-1]:
        commit, *parents = line.split()
        if len(parents) > 1:
            job.skip("merge commit")
        elif is_shallow and not parents:  # It would seem to have added every file.
            job.skip("commit at which a shallow clone is cut")
        else:
            commits.append(commit)
    return commits


def _ref(commit: str) -> Ref:
    return Ref("patch", f"patch:{commit[:12]}", commit)


def _unknown(snapshot: Snapshot, checkout: Checkout, commits: list[str]) -> list[str]:
    members = snapshot.directory.of_checkout(checkout).members
    return [c for c in commits if not any(snapshot.entity(m, _ref(c).key) for m in members)]


def _records(checkout: Checkout, commits: list[str], job: Job) -> Iterator[Record]:
    # To compare contents, a partial clone would fetch them.
    is_partial = git(checkout.root, "config", "--get-regexp", r"^remote\..*\.promisor$")
    renames = "-M100%" if is_partial else "-M"
    with job.store.progress("Importing commits", len(commits)) as advance:
        for start in range(0, len(commits), _COMMITS_A_CALL):
            asked = commits[start : start + _COMMITS_A_CALL]
            words = _git(checkout, *_LOG, *_FORMAT, renames, *asked).split("\0")[-2::-1]
            while words:
                yield _patch(words, checkout, job)
            if advance:
                advance(len(asked))


def _patch(words: list[str], checkout: Checkout, job: Job) -> Record:
    """Takes one commit off the end of the reversed output."""
    commit, at, author, subject, body = (words.pop() for _ in range(5))
    paths, moves = list[str](), list[tuple[str, str]]()
    while words and len(words[-1]) < len(commit):  # A status such as M or R087, not the next hash.
        is_move = words.pop().strip().startswith("R")
        if is_move:
            moves.append((words.pop(), words[-1]))
        paths.append(words.pop())
    if len(paths) > _FILES_LINKED:
        job.skipped["link to a file, past the first 200 of a commit"] += len(paths) - _FILES_LINKED
    fields = {"summary": subject, "body": body.strip(), "commit": commit}
    return Record(
        _ref(commit),
        {name: text[:_MESSAGE_CHARACTERS] for name, text in fields.items()},
        min(int(at) * times.SECOND, times.now()) if at.isdecimal() else None,
        [Edge(MODIFIED_FILES, File(path)) for path in paths[:_FILES_LINKED]],
        commit,
        fixed=True,
        home=checkout,
        by={"author": author, "commit": commit},
        then=partial(_follow, moves) if moves else None,
    )


def _follow(moves: list[tuple[str, str]], draft: Draft, _: Entity) -> None:
    """Let a file's new name find the commits that changed it under its old one."""
    snapshot, project = draft.snapshot, draft.project
    for old_path, new_path in moves:
        try:
            if (old := draft.within(project, builders.file_key(draft.path(old_path)))) is None:
                continue
            new, earlier = draft.file(builders.file_key(new_path)), list[int]()
        except HindlogError:  # The name cannot be stored, but the commit is still worth having.
            continue
        for edge in snapshot.edges("target", old.node):
            if edge.relation == RENAMED_FROM:  # Until then the name was another file's.
                earlier.clear()
            elif edge.relation in (MODIFIED_FILES, FOLLOWS):
                earlier.append(edge.source)
        for patch in snapshot.entities(snapshot.rows_of(earlier[-_PATCHES_FOLLOWING:])):
            if patch.type == "patch":
                draft.update(patch, {}, [Tie(FOLLOWS, new)])
        if not new.hidden:
            draft.update(new, {}, [Tie(RENAMED_FROM, old)])


IMPORTER = Importer("git", recognises, run, usual)
