"""Bringing a worktree's index up to date with its files. Safe to kill at any instant."""

import math
import os
import re
import shutil
import sys
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import tantivy
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from eventstore import disk, times
from eventstore.blocking import blocks
from eventstore.checkout import printable
from eventstore.errors import HindlogError, storage_errors
from eventstore.log import Log
from projections.faults import CacheFaultError, cache_faults
from projections.source import listing, passages, policy, stored, syntax
from projections.source.stored import Entry, Manifest

if TYPE_CHECKING:
    from tree_sitter import Node

_AHEAD_BYTES = 256 << 10
_WRITER_BYTES = 128 << 20
_PUBLISH_SECONDS = 5  # During a long run, what is done so far becomes searchable this often.
_BYTES_A_SECOND = 2 << 20  # Roughly. A file is not begun that would overrun the time allowed.
_CLOCK_TICK_NS = 20_000_000  # Two edits this close can leave a file with one signature.
_GENERATED = re.compile(r"(?:\.lock|-lock\.(?:json|yaml)|(?:^|/)go\.sum|\.(?:js|css)\.map|\.svg)$")
# A sync folder is read by `sync` alone, once it is accepted, so that a purge reaches all its text.
_SYNCED = re.compile(r"/[0-9a-f]{12}-\d+/\.?[0-9a-f]{12}-[0-9a-f]{24}\.jsonl")

Advance = Callable[[int], object]


class Changes(Struct):
    new: int = 0
    changed: int = 0
    deleted: int = 0
    unchanged: int = 0


class _Job(NamedTuple):
    path: str
    text: str
    entry: Entry
    tree: "Future[Node] | None"


class Refresh:
    """One run. Raises HindlogError if another process is at it for longer than `wait`."""

    def __init__(self, folder: Path, root: Path, seconds: float = math.inf) -> None:
        self._folder, self._root, self._seconds = folder, root, seconds
        store = folder.parents[2].resolve()
        self._store = f"{store.relative_to(root).as_posix()}/" if root in store.parents else "\0"
        self._log, self._manifest = Log(store), Manifest()
        self._is_edited = False
        self.changes = Changes()
        self.complete = False

    def run(
        self, wait: float = 0, only: Collection[str] = (), advance: Advance | None = None
    ) -> None:
        """With `only`, just those paths are looked at again. They are in the index already."""
        with storage_errors("index the project's files"):
            self._folder.parents[2].mkdir(0o700, parents=True, exist_ok=True)
            with disk.locked(self._folder.with_suffix(".lock"), wait):
                try:
                    self._run(stored.load_manifest(self._folder), only, advance)
                except CacheFaultError:
                    self._start_over(advance)

    def _start_over(self, advance: Advance | None) -> None:
        self.__dict__.pop("_writer", None)
        self.changes = Changes()
        try:
            self._run(None, (), advance)
        except CacheFaultError as fault:
            raise HindlogError(
                "storage", f"Could not index the project's files: {fault}."
            ) from None

    def _run(
        self, manifest: Manifest | None, only: Collection[str], advance: Advance | None
    ) -> None:
        deadline = time.monotonic() + self._seconds
        if manifest is None:
            shutil.rmtree(self._folder, ignore_errors=True)
            only = ()
        else:
            with cache_faults:
                meta = msgspec.json.decode((self._folder / "meta.json").read_bytes())
            if meta.get("opstamp") != manifest.commit:
                raise CacheFaultError("its manifest is behind")
        self._manifest = manifest or Manifest()
        paths = only or listing.list_files(self._root, min(self._seconds, listing.LISTING_SECONDS))
        if paths is None:
            return
        due = self._due(paths, everything=not only)
        left_over = self._manifest.pending if only else 0
        self._is_edited |= manifest is None or self._manifest.pending != left_over
        self._manifest.pending = left_over + len(due)
        self._index(due, deadline, advance)
        if self._is_edited or self._manifest.pending:
            self._publish()
        if writer := self.__dict__.pop("_writer", None):
            with cache_faults:
                writer.wait_merging_threads()
        self.complete = not self._manifest.pending

    def _due(self, paths: Collection[str], everything: bool) -> list[tuple[str, int]]:
        """Drops what is gone, and gives the paths to read with their sizes, documents first."""
        known, due = self._manifest.files, []
        gone = set(known) if everything else known.keys() & set(paths)
        for path in paths:
            if path.startswith(self._store):
                continue
            signature = policy.signature(self._root, path)
            if signature is None and not os.path.lexists(self._root / path):
                continue
            name = path if path.isascii() else printable(path)
            gone.discard(name)
            if (entry := known.get(name)) and entry.settled and entry.signature == signature:
                self.changes.unchanged += bool(entry.digest)
            else:
                due.append((path, min(signature[0], policy.FILE_BYTES) if signature else 0))
        for path in gone:
            self.changes.deleted += self._remove(path)
        return sorted(
            due, key=lambda pair: (-passages.QUALITY[passages.source_type(pair[0])], pair)
        )

    def _index(self, due: list[tuple[str, int]], deadline: float, advance: Advance | None) -> None:
        """tree-sitter lets go of the interpreter, so one thread parses while this one splits."""
        ahead, ahead_bytes, published = deque[_Job](), 0, time.monotonic()
        with ThreadPoolExecutor(1) as parser:
            for path, size in due:
                if (now := time.monotonic()) + (ahead_bytes + size) / _BYTES_A_SECOND > deadline:
                    continue
                if now - published > _PUBLISH_SECONDS:
                    self._publish()
                    published = time.monotonic()
                if job := self._job(path, parser):
                    ahead.append(job)
                    ahead_bytes += len(job.text)
                else:
                    self._manifest.pending -= 1
                while ahead_bytes > _AHEAD_BYTES:
                    ahead_bytes -= len(ahead[0].text)
                    self._add(ahead.popleft())
                if advance:
                    advance(size)
            while ahead:
                self._add(ahead.popleft())

    def _job(self, path: str, parser: ThreadPoolExecutor) -> _Job | None:
        """None if the file is as it was, or is skipped."""
        known, name = self._manifest.files, printable(path)
        self._is_edited, signature = True, policy.signature(self._root, path)
        read_at = time.time_ns()
        try:
            _, raw, signature = self._read(path)
            settled, digest = read_at - signature[2] > _CLOCK_TICK_NS, xxh3_64_intdigest(raw)
            if (entry := known.get(path)) and entry.digest == digest:
                entry.signature, entry.settled = signature, settled
                self.changes.unchanged += 1
                return None
            if (text := policy.decode(raw)) is None:
                raise policy.RefusedError(path, "binary")
            if ".min." in path.rpartition("/")[2] or passages.is_minified(path, text):
                raise policy.RefusedError(path, "minified")
        except policy.RefusedError as refusal:
            self.changes.deleted += self._remove(name)
            known[name] = Entry(signature, 0, 0, refusal.reason, refusal.reason != policy.UNSTEADY)
            return None
        language = syntax.language_of(path)
        tree = parser.submit(syntax.parse, language, text) if language else None
        return _Job(path, text, Entry(signature, digest, settled=settled), tree)

    def _add(self, job: _Job) -> None:
        path, text, entry, tree = job
        if self._remove(path):
            self.changes.changed += 1
        else:
            self.changes.new += 1
        root = tree.result() if tree else None
        chunks, summary, parsed = passages.split(path, text, blocks(self._log), root)
        # Made first: each one that comes after a pause has to wake tantivy's thread.
        documents = list(stored.documents([*chunks, summary] if summary else [], entry.digest))
        with cache_faults:
            for document in documents:
                self._writer.add_document(document)
        entry.chunks = len(chunks)
        entry.remark = "" if parsed else f"does not all parse as {syntax.language_of(path)}"
        self._manifest.files[path] = entry
        self._manifest.pending -= 1

    def _read(self, path: str) -> policy.Content:
        if printable(path) != path:
            raise policy.RefusedError(path, "its name is not UTF-8")
        if not policy.DEPENDENCY_FOLDERS.isdisjoint(path.split("/")) or _GENERATED.search(path):
            raise policy.RefusedError(path, "generated, or a dependency")
        if ".hindlog" in path.split("/") or _SYNCED.search(path):
            raise policy.RefusedError(path, "part of a sync folder")
        if (file := self._root / path).is_symlink():
            raise policy.RefusedError(path, "a symbolic link")
        if file.is_dir():
            raise policy.RefusedError(path, "a submodule or nested repository")
        if (content := policy.read(self._root, path)).path != path:
            raise policy.RefusedError(path, "a symbolic link")
        return content

    def _remove(self, path: str) -> bool:
        """Whether it was indexed."""
        self._is_edited = True
        if not ((entry := self._manifest.files.pop(path, None)) and entry.digest):
            return False
        with cache_faults:
            self._writer.delete_documents_by_term("path", path)
        return True

    @cached_property
    def _writer(self) -> tantivy.IndexWriter:
        self._folder.mkdir(0o700, exist_ok=True)
        index = tantivy.Index(stored.SCHEMA, str(self._folder))
        index.config_reader("manual")
        return index.writer(_WRITER_BYTES, num_threads=1)

    def _publish(self) -> None:
        manifest = self._manifest
        if "_writer" in self.__dict__ or not manifest.revision:
            with cache_faults:
                manifest.commit = self._writer.commit()
            manifest.revision, manifest.indexed_at = manifest.revision + 1, times.now()
        disk.write_atomically(self._folder / stored.MANIFEST, [msgspec.msgpack.encode(manifest)])


if __name__ == "__main__":
    with suppress(HindlogError):  # Whoever reads next meets the same trouble, and reports it.
        Refresh(Path(sys.argv[1]), Path(sys.argv[2])).run()
