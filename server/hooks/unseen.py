"""What a person or a script changed, asked only when a failure would be taken for flaky."""

import os
import posixpath
from pathlib import Path
from typing import NamedTuple

from eventstore import times
from eventstore.activity import Activity, Edited, Ran
from eventstore.checkout import git_bytes, printable
from eventstore.fixes import Watch
from server.hooks import notes

_FILES = 50
_LISTING_SECONDS = 1
_FILES_LOOKED_AT = 100_000  # With more, the hook could run out of time, and lose the run.
_UNTRACKED = ("--others", "--exclude-standard")
_LISTINGS = (("--recurse-submodules",), _UNTRACKED, (*_UNTRACKED, "--ignored", "--directory"))


class Unseen(NamedTuple):
    edit: Edited | None = None
    possible: bool = False  # Something may have changed that is no edit to record.


def unseen_changes(item: Activity, root: Path, note: Path) -> Unseen:
    if not isinstance(item, Ran) or item.exit_code != 0 or item.failed:
        return Unseen()
    watch, began = notes.read(note, Watch) or Watch(), item.began
    if not (since := watch.unexplained_since(item.command, item.folder)):
        return Unseen()

    def has_changed(name: str) -> bool:
        try:
            status = (root / name).lstat()
        except OSError:
            return False
        # A file that was moved, or had its mode set, keeps its time of writing.
        at = max(status.st_mtime, status.st_ctime) * times.SECOND
        return since < at and (began is None or at < began)

    names = list[list[str]]()
    for options in _LISTINGS:
        if (said := git_bytes(root, "ls-files", "-z", *options, timeout=_LISTING_SECONDS)) is None:
            return Unseen(possible=True)
        names.append(os.fsdecode(said).split("\0")[:-1])
    files, ignored = names[0] + names[1], names[2]
    if len(files) + len(ignored) > _FILES_LOOKED_AT:
        return Unseen(possible=True)
    if paths := [printable(name) for name in files if has_changed(name)][:_FILES]:
        return Unseen(Edited(item.at, f"before {item.call_id}", paths, folder=str(root)))
    folders = {"", *map(posixpath.dirname, files)}  # Only these show that a file is gone.
    return Unseen(possible=any(map(has_changed, [*ignored, *folders])))
