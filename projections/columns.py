"""Append-only structures that start as mapped files of a checkpoint and grow in memory."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from projections.mapped import mapped

Array = NDArray[Any]
Packed = tuple[Array, bytes]  # Byte strings end to end, and where each ends.

# A look-up scans so many rows, or one in so many of a huge table, before they are sorted in.
_UNSORTED_ROWS, _UNSORTED_SHARE = 20_000, 32
_SPARE_ROWS = 30_000
_SIEVE_BITS = (1 << 15) - 1

_encode_lines = msgspec.json.Encoder().encode_lines


def integers(values: Sequence[int] | Array = ()) -> Array:
    return np.asarray(values, np.int64)


def distinct(values: Sequence[int] | Array) -> Array:
    """In order. `np.unique` hashes, which on many integers is dozens of times slower."""
    ordered = np.array(values, np.int64)
    ordered.sort()
    is_first = np.empty(len(ordered), bool)
    is_first[:1], is_first[1:] = True, ordered[1:] != ordered[:-1]
    firsts: Array = ordered[is_first]
    return firsts


def look_up(ordered: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each wanted value is in a sorted array, and whether it is there."""
    at = ordered.searchsorted(wanted)
    if not len(ordered):
        return at, np.zeros(len(wanted), bool)
    return at, ordered.take(at, mode="clip") == wanted


def among(values: Sequence[int] | Array, others: Sequence[int] | Array) -> Array:
    """What `np.isin` gives, several times sooner for many values."""
    return look_up(distinct(others), integers(values))[1]


def packed(blobs: Sequence[bytes | msgspec.Raw]) -> Packed:
    return np.fromiter(map(len, blobs), np.int64, len(blobs)).cumsum(), b"".join(blobs)


def packed_json(values: Sequence[Any]) -> Packed:
    """One call for all is several times quicker than one for each."""
    lines = _encode_lines(values)
    newlines = (np.frombuffer(lines, np.uint8) == ord("\n")).nonzero()[0]
    return newlines - np.arange(len(newlines)), lines.replace(b"\n", b"")


class Table:
    """Rows of numbers. `find` works on the columns in `indexed`. Only `mutable` rows can change."""

    def __init__(
        self, name: str, columns: dict[str, str], indexed: Sequence[str] = (), mutable: bool = False
    ) -> None:
        self.name, self._mutable = name, mutable
        self._rows: Array = np.empty(0, np.dtype(list(columns.items()), align=True))
        self._count = self._sorted_count = 0
        self._columns: dict[str, Array] = {}  # Views of `_rows`, which a search asks for often.
        self._mapped_from: Path | None = None
        # Several times faster than numpy at taking in tuples. A count of 0 pads the end.
        kinds = [np.dtype(kind) for kind in columns.values()]
        widest = max(kinds, key=lambda kind: kind.alignment)
        self._pack = struct.Struct("".join(kind.char for kind in kinds) + f"0{widest.char}").pack
        # For each indexed column, its values in order and the row of each.
        self._sorted = {column: (integers(), np.empty(0, np.int32)) for column in indexed}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, column: str) -> Array:
        if (view := self._columns.get(column)) is None:
            view = self._columns[column] = self._rows[column][: self._count]
            view.flags.writeable = self._mutable
        return view

    def extend(self, rows: Sequence[tuple[Any, ...]] | Array) -> None:
        if not len(rows):
            return
        end, size = self._count + len(rows), self._rows.itemsize
        if end > len(self._rows):
            grown = np.zeros(end + end // 2 + 256, self._rows.dtype)
            grown.view(np.uint8)[: self._count * size] = self._rows[: self._count].view(np.uint8)
            self._rows = grown
        if isinstance(rows, np.ndarray):
            self._rows[self._count : end] = rows
        else:
            packed = np.frombuffer(b"".join(starmap(self._pack, rows)), np.uint8)
            self._rows.view(np.uint8)[self._count * size : end * size] = packed
        self._count, self._columns = end, {}
        if end - self._sorted_count > max(_UNSORTED_ROWS, end // _UNSORTED_SHARE):
            self._sort()

    def find(self, column: str, key: int) -> Array:
        """The rows that hold `key`, in order."""
        keys, rows = self._sorted[column]
        older = rows[keys.searchsorted(key) : keys.searchsorted(key, "right")]
        newer = (self._rows[column][self._sorted_count : self._count] == key).nonzero()[0]
        return np.concatenate((older, newer + self._sorted_count))

    def find_all(self, column: str, wanted: Sequence[int] | Array) -> Array:
        """The rows that hold any of the keys, each once, in no set order."""
        if len(wanted) <= 1:
            return self.find(column, wanted[0]) if len(wanted) else integers()
        sought, found = distinct(wanted), [integers()]
        if self._sorted_count:
            keys, rows = self._sorted[column]
            ends = keys.searchsorted(sought, "right")
            counts = ends - keys.searchsorted(sought)
            totals = counts.cumsum()
            found.append(rows[(ends - totals).repeat(counts) + np.arange(totals[-1])])
        if len(recent := self._rows[column][self._sorted_count : self._count]):
            # Keys are hashes, so their last bits rule out most rows without a search.
            sieve = np.zeros(_SIEVE_BITS + 1, bool)
            sieve[sought & _SIEVE_BITS] = True
            newer = sieve[recent & _SIEVE_BITS].nonzero()[0]
            found.append(newer[look_up(sought, recent[newer])[1]] + self._sorted_count)
        return np.concatenate(found)

    def _sort(self) -> None:
        for column, (keys, rows) in self._sorted.items():
            recent = self[column][self._sorted_count :]
            order = recent.argsort(kind="stable")
            places = keys.searchsorted(recent[order], "right")
            self._sorted[column] = (
                np.insert(keys, places, recent[order]),
                np.insert(rows, places, order + self._sorted_count),
            )
        self._sorted_count = self._count

    def save(self, folder: Path) -> None:
        self._sort()
        if folder == self._mapped_from:  # A file that is mapped must not be written anew.
            self._rows, self._columns = self._rows.copy(), {}
        with (folder / f"{self.name}.rows").open("wb") as file:
            file.write(self._rows[: self._count].data)
            spare = min(self._count // 8, _SPARE_ROWS)  # So that a tail need not copy the table.
            file.truncate((self._count + spare) * self._rows.itemsize)
        for column, (keys, rows) in self._sorted.items():
            (folder / f"{self.name}.{column}.keys").write_bytes(keys.data)
            (folder / f"{self.name}.{column}.order").write_bytes(rows.data)

    def load(self, folder: Path, count: int) -> None:
        kept = 0 if self._mutable else count * self._rows.itemsize
        self._rows = np.frombuffer(mapped(folder / f"{self.name}.rows", kept), self._rows.dtype)
        self._count = self._sorted_count = count
        self._mapped_from, self._columns = folder, {}
        for column in self._sorted:
            self._sorted[column] = (
                np.frombuffer(mapped(folder / f"{self.name}.{column}.keys"), np.int64),
                np.frombuffer(mapped(folder / f"{self.name}.{column}.order"), np.int32),
            )


class Blobs:
    """Byte strings by row."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ends = Table(name, {"end": "i8"})
        self._saved: mmap.mmap | bytearray = bytearray()
        self._recent = bytearray()

    def __getitem__(self, row: int) -> bytes:
        ends = self.ends["end"]
        return self._between(ends.item(row - 1) if row else 0, ends.item(row))

    def take(self, rows: Array) -> Iterator[bytes]:
        ends = self.ends["end"]
        starts = np.where(rows > 0, ends[rows - 1], 0)
        return map(self._between, starts.tolist(), ends[rows].tolist())

    def _between(self, start: int, end: int) -> bytes:
        if start < (saved := len(self._saved)):
            return bytes(self._saved[start:end])
        return bytes(self._recent[start - saved : end - saved])

    def extend(self, ends: Array, data: bytes) -> None:
        size = len(self._saved) + len(self._recent)
        self.ends.extend((ends + size).view([("end", "i8")]))
        self._recent += data

    def last(self, count: int) -> Packed:
        """None of them may have been spilled."""
        ends, first = self.ends["end"], len(self.ends) - count
        start = ends.item(first - 1) if first else 0
        return ends[first:] - start, bytes(memoryview(self._recent)[start - len(self._saved) :])

    def spill(self, folder: Path) -> None:
        """Move what is in memory to the end of the folder's file, which holds all before it."""
        with (folder / f"{self.name}.blobs").open("ab") as file:
            file.write(self._recent)
        self.map(folder)

    def map(self, folder: Path) -> None:
        self._saved, self._recent = mapped(folder / f"{self.name}.blobs"), bytearray()


class Codes:
    """Small integers for the names of projects, types and relations."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = list(names)
        self._codes = {name: code for code, name in enumerate(names)}

    def add(self, name: str) -> int:
        if (code := self._codes.get(name)) is None:
            code = self._codes[name] = len(self.names)
            self.names.append(name)
        return code

    def of(self, name: str) -> int:
        return self._codes.get(name, -1)

    def mask(self, names: Any) -> Array:
        """A table from each code to whether it is one of `names`."""
        mask = np.zeros(len(self.names), bool)
        for name in names:
            if name in self._codes:
                mask[self._codes[name]] = True
        return mask
