"""Which repositories hooks capture, and whether they do so now."""

from pathlib import Path

import msgspec
from msgspec import Struct

from eventstore import disk, saved
from eventstore.checkout import Checkout
from eventstore.errors import storage_errors
from eventstore.writer import create_store


class Capture(Struct, forbid_unknown_fields=True):
    repositories: list[str] | None = None  # Absolute folders, with all below them. None is all.
    excluded: list[str] = []
    paused: bool = False

    def covers(self, *folders: str) -> bool:
        return not self.paused and self.chooses(*folders)

    def chooses(self, *folders: str) -> bool:
        """`folders` are a worktree's root, and that of the repository which it belongs to."""
        is_listed = self.repositories is None or _within(folders, self.repositories)
        return is_listed and not self.excludes(*folders)

    def excludes(self, *paths: str) -> bool:
        return _within(paths, self.excluded)


def _within(paths: tuple[str, ...], roots: list[str]) -> bool:
    return any(Path(path).is_relative_to(root) for root in roots for path in paths)


def roots_of(checkout: Checkout) -> list[str]:
    """A linked worktree is captured if its repository is."""
    return [str(folder) for folder in (checkout.root, checkout.common_dir) if folder]


def path(store: Path) -> Path:
    return store / "capture.json"


def read(store: Path) -> Capture:
    remedy = "Nothing is captured until you mend or delete it."
    return saved.read(path(store), Capture, remedy) or Capture()


def write(store: Path, capture: Capture) -> None:
    with storage_errors("save the capture settings"):
        create_store(store)
        disk.write_atomically(path(store), [msgspec.json.format(msgspec.json.encode(capture))])
