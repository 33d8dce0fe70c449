"""Importers. A module here that defines `IMPORTER` is used without being listed anywhere."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from eventstore.caller import Caller
from eventstore.checkout import Checkout
from eventstore.errors import HindlogError, invalid, storage_errors
from eventstore.log import Log
from projections.store import Store
from replay import plug_ins
from replay.importers.job import Imported, Job

_NOT_SEARCHED = (".git", "node_modules", ".venv", "__pycache__", "tool-results")


@dataclass(frozen=True)
class Importer:
    format: str
    recognises: Callable[[Path], bool]  # A file or a folder: by content, and cheaply.
    run: Callable[[Path, Job], None]
    # Where its sources usually are, for this caller. They need not exist; folders are searched.
    usual: Callable[[Caller], Iterable[Path]] = lambda _: ()
    order: Callable[[Path], Any] = str  # Sorts the files of a folder.
    incidental: bool = False  # Its files lie about anywhere, so other formats in a folder win.


class Source(NamedTuple):
    """All of one format at or under a path."""

    path: Path
    importer: Importer
    files: list[Path]

    @property
    def size(self) -> int:
        return sum(map(_size, self.files))

    def take_in(
        self,
        store: Store,
        caller: Caller,
        adopt: bool = False,
        project_id: str | None = None,
        admits: Callable[[Checkout], bool] | None = None,
    ) -> Imported:
        """A file that is named by itself is meant for the caller's project, unless it has its own."""
        adopt = adopt or self.files == [self.path]
        job = Job(store, caller, self.importer.format, adopt, project_id)
        job.admits = admits
        with store.progress(f"Importing {job.format}", self.size) as advance:
            job.advance = advance or job.advance
            for file in sorted(self.files, key=self.importer.order):
                self._take_file(file, job)
            job.finish()
        return job.result(self.path, len(self.files))

    def _take_file(self, file: Path, job: Job) -> None:
        try:
            with storage_errors(f"read {file}"):
                self.importer.run(file, job)
        except HindlogError as error:
            if file == self.path or error.error_type != "validation":
                raise
            job.skip("refused file", str(error))


@cache
def importers() -> list[Importer]:
    modules = plug_ins.modules_in(__name__)
    return [module.IMPORTER for module in modules if hasattr(module, "IMPORTER")]


def sources_at(path: Path, among: Sequence[Importer] = ()) -> list[Source]:
    """What the path is, or else what it holds. Raises if that is nothing."""
    among = among or importers()
    if "\0" in str(path):
        raise invalid("A path cannot hold a NUL character.")
    with storage_errors(f"read {path}"):
        path.stat()
        if found := _search(path, among):
            return found
        if path.is_file() and not _size(path):
            raise invalid(f"{path} is empty.")
    if path.is_dir() and Log(path).segments():
        raise invalid(f"{path} is a store or a backup. Use `hindlog merge` or `hindlog restore`.")
    if path.suffix.lower() in (".duckdb", ".parquet"):
        raise invalid(f"{path} is for analysis. Only an export that ends in .jsonl is read back.")
    formats = ", ".join(importer.format for importer in among)
    problem = "holds no file" if path.is_dir() else "is not"
    raise invalid(f"{path} {problem} in a format that can be imported. Those are: {formats}.")


def usual_sources(caller: Caller) -> list[Source]:
    """What there is to import on this machine."""
    return [
        source
        for importer in importers()
        for path in dict.fromkeys(importer.usual(caller))
        if os.access(path, os.R_OK)
        for source in _search(path, [importer])
    ]


def _search(path: Path, among: Sequence[Importer]) -> list[Source]:
    if importer := _importer_of(path, among):
        return [Source(path, importer, [path])]
    found: dict[Importer, list[Path]] = {}
    for file in _files_under(path):
        if importer := _importer_of(file, among):
            found.setdefault(importer, []).append(file)
    sources = [Source(path, importer, found[importer]) for importer in among if importer in found]
    return [source for source in sources if not source.importer.incidental] or sources


def _importer_of(path: Path, among: Sequence[Importer]) -> Importer | None:
    return next((importer for importer in among if importer.recognises(path)), None)


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
        paths = (Path(parent, name) for name in names)
        yield from (path for path in paths if path.is_file() and os.access(path, os.R_OK))


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
