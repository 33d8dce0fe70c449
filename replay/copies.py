"""Copies of a store: a backup, its restoration, and a store as it once was.

Records are copied byte for byte, so `seq` and the hashes stay. No copy brings back what was purged.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from eventstore import blocking, disk, erasure, head_note, showings, times
from eventstore.errors import HindlogError, LogDamagedError, invalid, storage_errors
from eventstore.events import Event
from eventstore.log import Log
from eventstore.records import GENESIS
from eventstore.stand_ins import stand_ins
from eventstore.writer import Writer, create_store, lock_of
from projections.checkpoints import Checkpoints
from replay.verify import every_line, verify


class Copied(Struct, omit_defaults=True):
    path: str
    seq: int
    head: str
    events: int
    purges_carried_over: int = 0  # They stand in one more record, after `seq`.
    set_aside: str | None = None


def copy_store(source: Log, target: Path, until: int | None = None) -> Copied:
    """Takes no lock. The target appears whole and verified, or not at all."""
    if not source.segments():
        raise invalid(f"There is nothing in the store at {source.store}.")
    with storage_errors(f"write {target}"):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise invalid(f"{target} is in use. Name a new or empty folder.")
        if target.resolve().is_relative_to(source.store.resolve()):
            raise invalid(f"{target} is inside the store. Name a folder outside it.")
        with _scratch(target.parent, f".{target.name}-") as copy:
            copied = _copy(source, copy, until)
            target.mkdir(mode=0o700, exist_ok=True)
            copy.folder.rename(Log(target).folder)
            disk.sync_folder(target)
            disk.sync_folder(target.parent)
    copied.path = str(target)
    return copied


def restore(backup: Log, log: Log) -> Copied:
    """Put the backup in place of the log, which is set aside. Run it again if it is interrupted."""
    if not (backup.store.is_dir() and backup.segments()):
        raise invalid(f"{backup.store} is not a backup: it has no log/*.jsonl.")
    if backup.store.resolve() == log.store.resolve():
        raise invalid("That is the store itself. Name a backup.")
    with storage_errors("restore the store"):
        create_store(log.store)
        log.folder.mkdir(mode=0o700, exist_ok=True)
        # Made where a purge finds it, on the log's own disk.
        with _scratch(log.set_aside, "restoring-") as copy:
            copied = _copy(backup, copy, None)
            with lock_of(log):
                copied.purges_carried_over = _carry_purges(log, copy, even_unneeded=True)
                copied.set_aside = _swap(copy, log)
    copied.path = str(log.store)
    return copied


@contextmanager
def _scratch(parent: Path, prefix: str) -> Iterator[Log]:
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as folder:
        yield Log(Path(folder))


def _copy(source: Log, copy: Log, until: int | None) -> Copied:
    copy.folder.mkdir(mode=0o700)
    acknowledged, _ = head_note.read(source) or (0, "")
    seq, head, events = 0, GENESIS.hash, 0
    for segment, entries in groupby(islice(source.read(), until), lambda entry: entry.segment):
        with copy.path(segment).open("wb") as file:
            for entry in entries:
                file.write(entry.line)
                seq, head = entry.record.seq, entry.record.hash
                events += len(entry.record.events)
            file.flush()
            disk.sync(file.fileno())
    if until is None and seq < acknowledged:
        problem = f"the log is cut short: it had reached seq {acknowledged}"
        raise LogDamagedError(source.path(source.segments()[-1]).name, seq + 1, problem)
    head_note.write(copy, seq, head)
    showings.copy(source, copy, seq)
    carried = _carry_purges(source, copy, even_unneeded=False)
    if not (verdict := verify(copy)).ok:
        first = verdict.problems[0]
        raise LogDamagedError(first.segment, first.seq, first.problem)
    disk.sync_folder(copy.folder)
    return Copied("", seq, head, events, carried)


def _carry_purges(source: Log, copy: Log, even_unneeded: bool) -> int:
    """Give the copy the purges that came after it, and carry out all that it then has."""
    blocking.add(copy, blocking.blocks(source))
    known = {event.id for event, _ in erasure.purges(copy)}
    later = [(event, set(ids)) for event, ids in _readable_purges(source) if event.id not in known]
    carried: list[Event] = []
    if later:
        held = {event.id for entry in copy.read() for event in entry.record.events}
        carried = [event for event, ids in later if even_unneeded or not ids.isdisjoint(held)]
        copies: dict[str, Event] = {}
        with suppress(HindlogError):  # A damaged log may have lost them; the text still goes.
            copies = {e.id: e for original, e in stand_ins(source).items() if original in held}
        if carried:
            Writer(copy).write([*carried, *(e for e in copies.values() if e.id not in held)])
    if known or carried:
        erasure.blank_named_events(copy)
    return len(carried)


def _readable_purges(log: Log) -> Iterator[tuple[Event, list[str]]]:
    """A log that is restored over is often damaged."""
    for segment, _, line in every_line(log):
        with suppress(HindlogError):
            for event, purge in erasure.purges_on(log, line, segment, segment):
                yield event, purge.events


def _swap(copy: Log, log: Log) -> str | None:
    """At each step the log is a prefix of the old one or of the new."""
    old, kept = log.segments(), log.set_aside / f"replaced-{times.now()}"
    head_note.write(log, *head_note.read(copy) or (0, ""))
    if old:
        kept.mkdir(parents=True)
        for segment in reversed(old):
            log.path(segment).rename(kept / log.path(segment).name)
    if (shown := log.folder / showings.FOLDER).exists():
        kept.mkdir(parents=True, exist_ok=True)
        shown.rename(kept / showings.FOLDER)
    (log.folder / "replica").unlink(missing_ok=True)
    blocking.add(log, blocking.blocks(copy))
    for segment in copy.segments():
        copy.path(segment).rename(log.path(segment))
    with suppress(OSError):  # A read may have made the folder again; showings are best effort.
        (copy.folder / showings.FOLDER).rename(shown)
    disk.sync_folder(log.folder)
    checkpoints = Checkpoints(log.store)
    if newest := checkpoints.newest():
        checkpoints.discard(newest)
    return str(kept) if old else None
