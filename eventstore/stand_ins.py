"""Masked copies. Each stands in for an erased event, at that event's place in the log."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from eventstore.events import Event, digest_of
from eventstore.log import Entry, Log
from eventstore.records import encode_line

_FIELD = "stands_for"
_MARK = b'"stands_for":['


class _Copy(Struct):
    stands_for: list[str] = []


def copy_of(event: Event, body: dict[str, Any]) -> Event:
    """The event with another body. It keeps its origin and clock, so it folds as it did."""
    entropy = os.urandom(32).hex()
    encoded = Raw(msgspec.json.encode(body | {_FIELD: [*body.get(_FIELD, ()), event.id]}))
    return with_body(msgspec.structs.replace(event, id=entropy[:32], salt=entropy[32:]), encoded)


def with_body(event: Event, body: Raw) -> Event:
    return msgspec.structs.replace(event, body=body, digest=digest_of(event.salt, body))


def stand_ins(log: Log) -> dict[str, Event]:
    """The copy for each id that has one."""
    found: dict[str, Event] = {}
    for segment in reversed(log.segments()):
        status = log.path(segment).stat()
        found |= _copies_in(log.store, segment, (status.st_ino, status.st_size, status.st_mtime_ns))
    return found


def substituted(log: Log, entries: Sequence[Entry]) -> list[Entry]:
    """With each blank replaced by its copy, which at its own place is then a mere repeat."""
    if all(event.salt for entry in entries for event in entry.record.events):
        return list(entries)
    copies = stand_ins(log)
    return [_substituted(entry, copies) for entry in entries]


def _substituted(entry: Entry, copies: dict[str, Event]) -> Entry:
    if not any(event.erased and event.id in copies for event in entry.record.events):
        return entry
    events = [copies.get(e.id, e) if e.erased else e for e in entry.record.events]
    record = msgspec.structs.replace(entry.record, events=events)
    return Entry(record, encode_line(record), entry.segment, entry.offset)


@lru_cache(maxsize=256)
def _copies_in(store: Path, segment: int, version: tuple[int, ...]) -> dict[str, Event]:
    log = Log(store)
    copies: dict[str, Event] = {}
    with log.path(segment).open("rb") as file:
        for seq, line in enumerate(file, segment):
            if _MARK in line and line.endswith(b"\n"):
                for event in log.decode(line, segment, seq).events:
                    for original in _stands_for(event):
                        copies.setdefault(original, event)
    return copies


def _stands_for(event: Event) -> list[str]:
    try:
        return msgspec.json.decode(event.body, type=_Copy).stands_for
    except msgspec.ValidationError:  # A blank, or a kind that this version lacks.
        return []
