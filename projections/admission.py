"""Which of a batch's events count: not repeats, and nothing that a purge names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from eventstore.errors import LogDamagedError
from eventstore.events import Erased, Event, Linked
from eventstore.log import Entry, Log, PositionLostError
from eventstore.stand_ins import stand_ins
from projections.catalog import Catalog
from projections.entity import Edit, outranks
from projections.keys import hashed, node_of

Said = Edit | Linked
Admitted = tuple[int, int, int, Event, Said]  # Its row of `catalog.events`, its seq, and its node.
_Placed = tuple[int, Entry, int, Event]  # The hash of its id, its record, and its index there.


class Admission(NamedTuple):
    events: list[Event]  # The new rows of `catalog.events`.
    changes: list[Admitted]  # Those that change an entity.
    displaced: dict[int, Said]  # For each that outranks a copy of itself, what that copy said.


class ErasurePendingError(Exception):
    """Text that a purge names is still in the log, or in the rows projected so far."""

    def __init__(self, seq: int) -> None:
        self.seq = seq


def logged_event(catalog: Catalog, log: Log, ordinal: int) -> Event:
    """Read back the event in a row of `catalog.events`."""
    seq = catalog.events["seq"].item(ordinal)
    record = log.record_at(seq, catalog.records["offset"].item(seq - 1))
    event: Event = record.events[catalog.events["index"].item(ordinal)]
    return unless_purged(
        catalog, ordinal, stand_ins(log).get(event.id, event) if event.erased else event
    )


def unless_purged(catalog: Catalog, ordinal: int, event: Event) -> Event:
    """Reads take no lock, so a purge may have blanked the event since it was projected."""
    if event.erased and catalog.events["held"].item(ordinal):
        raise PositionLostError
    return event


def admit(catalog: Catalog, log: Log, entries: Sequence[Entry]) -> Admission:
    """Note each event that is not a repeat."""
    arrived = [
        (hashed(event.id), entry, index, event)
        for entry in entries
        for index, event in enumerate(entry.record.events)
    ]
    placed, displaced = _without_repeats(catalog, log, arrived)
    rows: list[tuple[Any, ...]] = []
    changes: list[Admitted] = []
    named: list[int] = []
    stood_for: list[int] = []
    for ordinal, (event_id, entry, index, event) in enumerate(placed, len(catalog.events)):
        seq = entry.record.seq
        try:
            body = event.decode()
        except msgspec.DecodeError as error:
            problem = f"event {event.id} is not a valid {event.kind} event ({error})"
            raise LogDamagedError(log.path(entry.segment).name, seq, problem) from None
        if body is not None and not isinstance(body, Erased):
            node = node_of(body.project, body.entity)
            changes.append((ordinal, seq, node, event, body))
            rows.append((event_id, node, seq, index, True))
            if body.stands_for:
                stood_for += map(hashed, body.stands_for)
            continue
        if body is not None:
            named += map(hashed, body.events)
        elif not event.known:
            catalog.unknown_kinds[event.kind] = catalog.unknown_kinds.get(event.kind, 0) + 1
        rows.append((event_id, 0, seq, index, _holds_text(event)))
    catalog.events.extend(rows)
    catalog.erasures.extend(list(zip(named)))
    if _is_erasure_pending(catalog, log, arrived, named, stood_for):
        raise ErasurePendingError(entries[-1].record.seq)
    return Admission([event for _, _, _, event in placed], changes, displaced)


def _without_repeats(
    catalog: Catalog, log: Log, arrived: list[_Placed]
) -> tuple[list[_Placed], dict[int, Said]]:
    events, ids = catalog.events, [event_id for event_id, _, _, _ in arrived]
    earlier = sorted(events.find_all("id", ids).tolist())
    if not earlier and len(set(ids)) == len(ids):
        return arrived, {}
    seen: dict[int, int | Event] = dict(zip(events["id"][earlier].tolist(), earlier, strict=True))
    kept: list[_Placed] = []
    displaced: dict[int, Said] = {}
    for placed in arrived:
        event_id, _, _, event = placed
        if (copy := seen.get(event_id)) is not None:
            if isinstance(copy, int):
                copy = seen[event_id] = logged_event(catalog, log, copy)
            if not (outranks(event, copy) and isinstance(said := _readable(copy), Said)):
                continue
            displaced[len(events) + len(kept)] = said
        seen[event_id] = event
        kept.append(placed)
    return kept, displaced


def _readable(event: Event) -> object:
    """None if its body is damaged, which `admit` reports when it comes to it."""
    try:
        return event.decode()
    except msgspec.DecodeError:
        return None


def _holds_text(event: Event) -> bool:
    return not event.erased and event.kind != "erased"


def _is_erasure_pending(
    catalog: Catalog, log: Log, arrived: list[_Placed], named: list[int], stood_for: list[int]
) -> bool:
    events, erasures = catalog.events, catalog.erasures
    if len(erasures):
        held = [event_id for event_id, _, _, event in arrived if _holds_text(event)]
        if len(erasures.find_all("id", held)) or events["held"][events.find_all("id", named)].any():
            return True
    # A masked copy that came after its original was projected as a blank must take its place.
    originals = events.find_all("id", stood_for)
    empty = originals[~events["held"][originals]].tolist()
    # Only if a replay would put it there: waiting for anything else would never end.
    return any(_holds_text(logged_event(catalog, log, ordinal)) for ordinal in empty)
