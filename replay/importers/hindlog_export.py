"""hindlog's own JSON Lines export. Every line is checked before any is taken in."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import msgspec

from eventstore import times
from eventstore.errors import HindlogError, invalid
from eventstore.events import Change, Erased, Event
from projections.snapshot import Snapshot
from replay import json_lines
from replay.importers import Importer
from replay.importers.job import Job
from replay.importers.text import open_text
from replay.sync.logged import events_by_id, purged

FORMAT = "hindlog-export"
_RECORDS_A_SYNC = 2_000
_LINE_BYTES = 128 << 20
_NAME = re.compile(r"[\w.:-]{1,128}", re.ASCII)

Rank = tuple[int, str]
_FINAL = (0, "")


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    with open_text(path) as file:
        # The key comes first, unless the file has been through a tool that sorts keys.
        opening = file.read(1 << 16)
        opening += file.readline(_LINE_BYTES) if "\n" not in opening.strip() else ""
    return bool(re.search(r'[{,]\s*"hindlog_export"\s*:\s*[^\s{\[]', opening))


def run(path: Path, job: Job) -> None:
    store, (ids, projects) = job.store, _checked(path)
    held = store.read(lambda snapshot: _held(snapshot, ids))
    known, records = len(held), _news(path, held)
    while batch := list(islice(records, _RECORDS_A_SYNC)):
        with store.writer.locked():
            store.writer.append(batch)
    job.added["event"] += len(ids) - known
    job.already_present += known
    job.projects |= projects
    job.caller.batch = None  # The events keep their own provenance.


def _rank(event: Event) -> Rank:
    """As `entity.outranks` has it, the earliest copy of an event counts, and a blank is final."""
    return _FINAL if event.erased else (event.clock, event.origin)


def _held(snapshot: Snapshot, ids: set[str]) -> dict[str, Rank]:
    held = {event.id: _rank(event) for event in events_by_id(snapshot, ids).values()}
    return held | dict.fromkeys(purged(snapshot, ids), _FINAL)


def _news(path: Path, held: dict[str, Rank]) -> Iterator[list[Event]]:
    """The events that would change the store, grouped as they were written."""
    for _, group in groupby(_events(path), itemgetter(1)):
        events = []
        for _, _, event in group:
            if event.id not in held or _FINAL < _rank(event) < held[event.id]:
                held[event.id] = _rank(event)
                events.append(event)
        if events:
            yield events


def _checked(path: Path) -> tuple[set[str], set[str]]:
    """The file's event ids and project keys."""
    ids, projects, named, blanks = set[str](), set[str](), set[str](), dict[str, int]()
    latest = times.now() + 366 * times.DAY
    for number, _, event in _events(path):
        if not all(map(_NAME.fullmatch, (event.id, event.kind, event.origin, *event.replaces))):
            raise _refused(path, number, "its id, kind, origin or replaces is not a plain name")
        if not 0 < event.clock < latest:
            raise _refused(
                path, number, f"its clock, {event.clock}, is not a time near the present"
            )
        if not event.intact() or b"\n" in bytes(event.body):
            raise _refused(path, number, "its body does not match its digest, so it was edited")
        try:
            msgspec.json.decode(event.body)
            if body := event.decode():
                times.to_datetime(body.at)
        except (msgspec.DecodeError, OverflowError, RecursionError) as error:
            raise _refused(
                path, number, f"it is not a valid {event.kind} event ({error})"
            ) from None
        ids.add(event.id)
        if isinstance(body, Change):
            projects.add(body.project)
        elif isinstance(body, Erased):
            named.update(body.events)
        elif event.erased:
            blanks[event.id] = number
    if unnamed := blanks.keys() - named:
        first = min(blanks[event_id] for event_id in unnamed)
        raise _refused(path, first, "its body is blank, but no purge in the file names it")
    return ids, projects


def _events(path: Path) -> Iterator[tuple[int, int, Event]]:
    """Each with its line number, and the seq that it had."""
    from replay.export.lines import VERSION, Line

    decode = msgspec.json.Decoder(Line, strict=False).decode
    for number, data in json_lines.numbered(path.open("rb"), _LINE_BYTES):
        if data is None:
            raise _refused(path, number, f"it is over the limit of {_LINE_BYTES >> 20} MiB")
        try:
            line = decode(data.decode())
        except UnicodeError:
            raise _refused(path, number, "it is not UTF-8") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise _refused(path, number, f"it is not one whole exported event ({error})") from None
        if line.hindlog_export != VERSION:
            raise _refused(path, number, f"format {line.hindlog_export} needs a newer hindlog")
        yield number, line.seq, line.event()


def _refused(path: Path, number: int, problem: str) -> HindlogError:
    return invalid(f"{path}, line {number}: {problem}. Nothing was imported.", line=number)


IMPORTER = Importer(FORMAT, recognises, run)
