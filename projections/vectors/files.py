"""The vectors of one model on disk: two append-only files, read without a lock.

`values` has each vector in 8 bits a dimension. `signs` has the hash of its text and one bit a
dimension, which is enough to find the few worth scoring exactly. `signs` is written last.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eventstore import disk
from projections.columns import Array, Table
from projections.faults import CacheFaultError
from projections.mapped import mapped

_READ_RECORDS = 65_536
_SCANNED = 8_192  # So many stay in the processor's cache.


class VectorFiles:
    def __init__(self, folder: Path, dimensions: int, searched: bool) -> None:
        """Unless they are `searched`, vectors can only be added, and their signs are not held."""
        self.folder, self.dimensions, self._searched = folder, dimensions, searched
        self._words = -(-dimensions // 64)
        self._record = np.dtype([("content", "i8"), ("signs", "u8", (self._words,))])
        self._forget()

    def _forget(self) -> None:
        self.contents = Table("vectors", {"content": "i8"}, indexed=["content"])
        self._values: Array = np.empty((0, self.dimensions), np.int8)
        self._signs: Array = np.empty((self._words, 0), np.uint64)  # By word, for a fast scan.
        self._lengths: Array = np.empty(0, np.float32)  # 0 until the vector is read.
        self._identity: tuple[int, int] | None = None
        self.generation = object()  # Changes when vectors that were here are gone.

    def __len__(self) -> int:
        return len(self.contents)

    def refresh(self) -> None:
        """Take in what any process has added. Start again if the files were replaced."""
        try:
            self._refresh()
        except (FileNotFoundError, ValueError):
            if len(self):
                self._forget()

    def _refresh(self) -> None:
        signs, values = os.stat(f"{self.folder}/signs"), os.stat(f"{self.folder}/values")  # noqa: PTH116
        count = min(signs.st_size // self._record.itemsize, values.st_size // self.dimensions)
        # Our mapping keeps the old file's inode from being used again.
        if len(self) and (self._identity != (signs.st_ino, values.st_ino) or count < len(self)):
            self._forget()
        if count == len(self):
            return
        self._identity = signs.st_ino, values.st_ino
        # No more is mapped, since Windows could not cut a torn end off, or delete `signs`.
        data = mapped(self.folder / "values", size=count * self.dimensions)
        self._values = np.frombuffer(data, (np.int8, self.dimensions), count)
        if self._searched and count > len(self._lengths):
            grown = np.zeros((self._words, count + count // 8 + 1024), np.uint64)
            grown[:, : len(self)] = self._signs[:, : len(self)]
            self._signs, self._lengths = grown, np.zeros(grown.shape[1], np.float32)
        contents = []
        for first in range(len(self), count, _READ_RECORDS):
            wanted, offset = min(_READ_RECORDS, count - first), first * self._record.itemsize
            records = np.fromfile(self.folder / "signs", self._record, wanted, offset=offset)
            if self._searched:
                self._signs[:, first : first + wanted] = records["signs"].T
            contents.append(records["content"].copy())
        self.contents.extend(np.concatenate(contents).view([("content", "i8")]))

    def append(self, contents: Sequence[int], vectors: Array) -> None:
        """The caller holds the lock that covers these files."""
        self.refresh()
        values = np.rint(
            vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-9))
        ).astype(np.int8)
        records = np.empty(len(contents), self._record)
        records["content"], records["signs"] = contents, self._signs_of(values)
        for name, data in (("values", values), ("signs", records)):
            with (self.folder / name).open("ab", buffering=0) as file:
                file.truncate(len(self) * data[:1].nbytes)  # Drops what a crash left half written.
                file.write(data.tobytes())
                disk.sync(file.fileno())
        self.refresh()

    def unit_vectors(self, places: Array) -> Array:
        values, lengths = self._checked(places)
        unit: Array = values / lengths[:, None]
        return unit

    def cosines(self, query: Array, places: Array) -> Array:
        values, lengths = self._checked(places)
        cosines: Array = values @ query / lengths
        return cosines

    def _checked(self, places: Array) -> tuple[Array, Array]:
        """The vectors and their lengths. The first read of each holds it against its signs."""
        values = self._values.take(places, axis=0).astype(np.float32)
        if len(unread := (self._lengths[places] == 0).nonzero()[0]):
            new = values[unread]
            if not np.array_equal(self._signs_of(new), self._signs[:, places[unread]].T):
                self.discard()
                raise CacheFaultError("its vectors were damaged")
            self._lengths[places[unread]] = np.sqrt(np.einsum("ij,ij->i", new, new)).clip(1e-9)
        return values, self._lengths[places]

    def distances(self, query: Array) -> Array:
        """For each vector, how many of its signs differ from the query's."""
        signs, wanted = self._signs[:, : len(self)], self._signs_of(query[None]).T
        distances = np.empty(len(self), np.uint16)
        for first in range(0, len(self), _SCANNED):
            differing = np.bitwise_count(signs[:, first : first + _SCANNED] ^ wanted)
            differing.sum(axis=0, dtype=np.uint16, out=distances[first : first + _SCANNED])
        return distances

    def discard(self) -> None:
        self._forget()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _signs_of(self, vectors: Array) -> Array:
        packed = np.zeros((len(vectors), self._words * 8), np.uint8)
        packed[:, : -(-self.dimensions // 8)] = np.packbits(vectors > 0, axis=1)
        return packed.view(np.uint64)
