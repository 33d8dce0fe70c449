"""Checkpoints on disk: immutable folders under `cache/<schema version>/`."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec
import xxhash
from msgspec import Struct

from eventstore import disk
from projections.catalog import Catalog, CatalogState
from projections.faults import CacheFaultError, cache_faults
from projections.text_index import TextTotals

# Raise this with any change to what is projected or how it is laid out.
SCHEMA_VERSION: Final = "v7"

TABLES_FILE: Final = "tables.duckdb"
TEXT_FOLDER: Final = "text"
_MANIFEST = "manifest.json"
_SCRATCH = "building"
_ABANDONED_SECONDS = 7 * 86_400


class Manifest(Struct):
    catalog: CatalogState
    text: TextTotals
    files: dict[str, tuple[int, int, int]]  # Size, time of last change, checksum.


class Checkpoint:
    """Raises CacheFaultError unless every file is as it was written."""

    def __init__(self, folder: Path, thorough: bool = False) -> None:
        self.folder = folder
        with cache_faults:
            checksum, _, stored = (folder / _MANIFEST).read_bytes().partition(b"\n")
            if checksum != xxhash.xxh3_64_hexdigest(stored).encode():
                raise CacheFaultError("its manifest is damaged")
            self.manifest = msgspec.json.decode(stored, type=Manifest)
            for name, (size, changed, expected) in self.manifest.files.items():
                status = (folder / name).stat()
                untouched = (status.st_size, status.st_mtime_ns) == (size, changed)
                if (thorough or not untouched) and _checksum(folder / name) != expected:
                    raise CacheFaultError(f"{name} is damaged")

    def catalog(self) -> Catalog:
        with cache_faults:
            return Catalog.load(self.folder, self.manifest.catalog)


class Checkpoints:
    def __init__(self, store: Path) -> None:
        self.folder = store / "cache" / SCHEMA_VERSION
        self.scratch = self.folder / _SCRATCH

    def newest(self) -> str | None:
        try:
            names = os.listdir(self.folder)  # noqa: PTH208 - on the path of every call
        except OSError:
            return None
        return max((name for name in names if name[0].isdigit()), default=None)

    def publish(self, catalog: CatalogState, text: TextTotals) -> None:
        """Swap the scratch folder in, and remove the checkpoints that it outdates."""
        files = {}
        for path in self.scratch.rglob("*"):
            if path.is_file() and path.name != _MANIFEST and path.suffix != ".lock":
                with path.open("r+b") as file:
                    os.fsync(file.fileno())  # Or a power cut could leave zeros of the right size.
                status, name = path.stat(), path.relative_to(self.scratch).as_posix()
                files[name] = status.st_size, status.st_mtime_ns, _checksum(path)
        stored = msgspec.json.encode(Manifest(catalog, text, files))
        (self.scratch / _MANIFEST).write_bytes(
            f"{xxhash.xxh3_64_hexdigest(stored)}\n".encode() + stored
        )
        published = self.folder / f"{catalog.position.seq:012d}-{time.time_ns():x}"
        disk.replace(self.scratch, published)
        for other in self.folder.glob("[0-9]*"):
            if other != published:
                self.discard(other.name)
        with suppress(OSError):
            self._discard_abandoned()

    def _discard_abandoned(self) -> None:
        """An older hindlog's cache is left for a while, since that may still be installed."""
        names = (re.fullmatch(r"(.*v)(\d+)", path.name) for path in self.folder.parent.iterdir())
        versions = sorted((name[1], int(name[2])) for name in names if name)
        for kind, number in set(versions) - dict(versions).items():
            folder = self.folder.with_name(f"{kind}{number}")
            changed = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
            if changed < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(folder)

    def discard(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)

    def discard_before(self, seq: int) -> bool:
        """Remove whatever any version of hindlog derived from the log before `seq`.

        Gives whether all of it went. On Windows, what another process has mapped stays.
        """
        gone = []
        for version in sorted(self.folder.parent.glob("*/")):
            # A build under way goes first, or it could be published behind our back.
            _remove_at_once(version / self.scratch.name)
            for path in sorted(version.glob("*/")):
                current = version == self.folder and path.name[:12].isdecimal()
                if not (current and int(path.name[:12]) >= seq):
                    gone.append(_remove_at_once(path))
            _remove_at_once(version / self.scratch.name)  # It may have begun as a copy of those.
            with suppress(FileNotFoundError, NotADirectoryError):
                disk.sync_folder(version)
        return all(gone)


def _remove_at_once(folder: Path) -> bool:
    """Renamed first, so that a process which is filling it can add no more."""
    with suppress(OSError):
        if folder.is_dir():
            folder = folder.rename(folder.with_name(f"discarded-{os.urandom(4).hex()}"))
    shutil.rmtree(folder, ignore_errors=True)
    return folder.name == _SCRATCH or not folder.exists()  # A new build may have begun there.


def _checksum(path: Path) -> int:
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.intdigest()
