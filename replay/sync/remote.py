"""What a remote must do. tests/test_sync_remotes.py holds every remote to it.

A remote keeps events in channels, one for each project key. It only grows, except that the
contents of an event can be erased. Nothing that it gives back is trusted.
"""

from collections.abc import Collection, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from eventstore.errors import HindlogError
from eventstore.events import Event

# A remote's own notes on how far one reader has got in one channel. Empty is the start.
Cursor = MutableMapping[str, str]


@dataclass
class Fetched:
    """Each file or row goes by a name. An event may come more than once."""

    events: dict[str, list[Event]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # Why.
    shrank: bool = False  # Whether something that this cursor had passed may be gone.


class Remote(Protocol):
    """Each call raises HindlogError if the remote cannot be reached or refuses."""

    def fetch(self, channel: str, cursor: Cursor, again: Collection[str] = ()) -> Fetched:
        """All that is past the cursor, which is moved on, and what is named in `again`."""

    def send(self, channel: str, events: Sequence[Event]) -> None:
        """They are durable when this returns."""

    def erase(self, channel: str, event_ids: Collection[str]) -> None:
        """Destroy the contents of these events. Their envelopes stay."""

    def close(self) -> None: ...


def unreachable(remote: str, problem: object) -> HindlogError:
    return HindlogError(
        "remote",
        f"Could not sync with {remote}: {' '.join(str(problem).split()).rstrip('.')}. "
        "Local memory is unaffected, and the next sync sends what is waiting.",
    )
