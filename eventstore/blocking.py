"""Keeping a purged secret out of the log, without keeping the secret.

Each byte is given one bit by a salted table. The bits of a secret's first bytes find the few
places where it could stand, at the speed of `bytes.find`, and a salted hash settles each.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b, shake_128
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from eventstore import disk, erasure, saved, stand_ins
from eventstore.events import Event, Provenance
from eventstore.log import Log

FILE = "blocked"
_SKETCH_BYTES = 14


class Block(Struct, frozen=True):
    salt: bytes
    length: int
    sketch: bytes
    digest: bytes
    mask: str

    @classmethod
    def of(cls, secret: str, mask: str) -> "Block":
        salt, data = os.urandom(16), escaped(secret)
        sketch = data[:_SKETCH_BYTES].translate(_bits(salt))
        return cls(salt, len(data), sketch, _digest(salt, data), mask)

    def find(self, data: bytes) -> bytes | None:
        """The secret as JSON spells it, if it is in this JSON."""
        bits, at = data.translate(_bits(self.salt)), -1
        while (at := bits.find(self.sketch, at + 1)) >= 0:
            if _digest(self.salt, window := data[at : at + self.length]) == self.digest:
                return window
        return None

    def masked(self, event: Event) -> dict[str, Any] | None:
        """The event's body without the secret, or None if it holds none."""
        if event.kind == "erased" or (found := self.find(bytes(event.body))) is None:
            return None
        secret = msgspec.json.decode(b'"%b"' % found)
        return reworded(event, lambda text: text.replace(secret, self.mask))


def escaped(text: str) -> bytes:
    """As it stands in a line of the log."""
    return msgspec.json.encode(text)[1:-1]


def reworded(event: Event, change: Callable[[str], str]) -> dict[str, Any] | None:
    """The body with `change` applied to all that a caller wrote, or None if that alters nothing."""

    def walk(value: Any, is_data: bool) -> Any:
        if isinstance(value, dict):
            return {
                change(key) if is_data else key: walk(item, is_data or key == "fields")
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [walk(item, is_data) for item in value]
        if isinstance(value, str) or (is_data and type(value) in (int, float)):
            return value if (text := change(str(value))) == str(value) else text
        return value

    body = msgspec.json.decode(event.body)
    changed: dict[str, Any] = walk(body, False)
    return None if changed == body else changed


def blocks(log: Log) -> Sequence[Block]:
    path = log.folder / FILE
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return _read(path, (status.st_ino, status.st_size, status.st_mtime_ns))


def add(log: Log, more: Sequence[Block]) -> None:
    """The caller holds the log's lock."""
    if more:
        distinct = dict.fromkeys([*blocks(log), *more])
        disk.write_atomically(log.folder / FILE, [msgspec.json.encode(list(distinct))])


def screened(events: Sequence[Event], blocked: Sequence[Block]) -> list[Event]:
    """The events as they may be logged. One from another store cannot be changed, so it is
    erased on arrival and followed by its masked copy."""
    return [kept for event in events for kept in _screened(event, blocked)]


def _screened(event: Event, blocked: Sequence[Block]) -> Iterator[Event]:
    clean = event
    for block in blocked:
        if (body := block.masked(clean)) is not None:
            clean = stand_ins.with_body(clean, Raw(msgspec.json.encode(body)))
    if clean is event or not event.origin:
        yield clean
        return
    yield erasure.blanked(event)
    yield from erasure.naming([event.id], Provenance("purge"))
    yield stand_ins.copy_of(event, msgspec.json.decode(clean.body))


@lru_cache(maxsize=4)
def _read(path: Path, version: tuple[int, ...]) -> list[Block]:
    return saved.read(path, list[Block], "Delete it, then purge each secret again.") or []


@lru_cache(maxsize=1024)
def _bits(salt: bytes) -> bytes:
    return bytes(byte & 1 for byte in shake_128(salt).digest(256))


def _digest(salt: bytes, data: bytes) -> bytes:
    return blake2b(data, key=salt, digest_size=16).digest()
