"""Reading events back from the local log by what the catalog knows of them."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from eventstore.events import Event
from projections.audit import trail
from projections.columns import Array
from projections.keys import hashed
from projections.snapshot import Nodes, Snapshot


def events_of(snapshot: Snapshot, nodes: Nodes) -> Iterator[Event]:
    """In the log's order."""
    ordinals = np.sort(snapshot.catalog.events.find_all("node", nodes))
    return (found.event for found in trail.read(snapshot, ordinals))


def events_by_id(snapshot: Snapshot, event_ids: Iterable[str]) -> dict[str, Event]:
    """Those that the log has. Of several copies, the one that stands."""
    ordinals = trail.with_ids(snapshot, list(event_ids))
    return {found.event.id: found.event for found in trail.read(snapshot, ordinals)}


def logged(snapshot: Snapshot, event_ids: Collection[str]) -> set[str]:
    return _found(
        snapshot.catalog.events["id"][trail.with_ids(snapshot, list(event_ids))], event_ids
    )


def purged(snapshot: Snapshot, event_ids: Collection[str]) -> set[str]:
    """Those that an erasure in the local log names."""
    erasures = snapshot.catalog.erasures
    return _found(erasures["id"][erasures.find_all("id", list(map(hashed, event_ids)))], event_ids)


def _found(keys: Array, event_ids: Collection[str]) -> set[str]:
    found = set(keys.tolist())
    return {event_id for event_id in event_ids if hashed(event_id) in found}
