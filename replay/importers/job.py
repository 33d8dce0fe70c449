"""What an importer works with: batched writing, progress, and the counts that it reports."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from eventstore.caller import Caller, new_name
from eventstore.checkout import Checkout, printable
from eventstore.errors import HindlogError
from eventstore.events import IMPORTED, Event, Stated
from eventstore.stand_ins import stand_ins
from projections.commit import Decide, commit_many
from projections.draft import Draft, Pending
from projections.keys import hashed
from projections.snapshot import Snapshot
from projections.store import Store
from replay.importers.appender import Appender
from replay.importers.places import Places

TOOL = "import"
RETRACTED_HERE = "retracted or reverted here"
PURGED_HERE = "purged here"
NOT_CHOSEN = "in a repository that is not captured"
_ERRORS_KEPT = 10
_UNDOINGS_NAMED = 5


class Imported(Struct, omit_defaults=True):
    path: str
    format: str
    added: int
    already_present: int
    seq: int
    batch: str | None = None
    project_ids: list[str] = []
    masked: list[str] = []
    skipped: dict[str, int] = {}  # By reason.
    kinds: dict[str, int] = {}  # Of what was added.
    files: int = 1
    errors: list[str] = []  # The first few.
    sessions: int = 0  # That something was added to.
    notes: list[str] = []


class Item(NamedTuple):
    """One thing in a source. It is written whole or not at all, as one record."""

    kind: str
    event_id: str  # Derived from the source's identity. If the store has it, `say` is not called.
    say: Callable[[Draft], object]  # Gives `event_id` to an event. May be called more than once.
    at: int | None = None  # When it happened.
    source_ref: str | None = None
    checkout: Checkout | None = None  # Whose project it goes to, if not the caller's.


class Job:
    """The import of one format from one path, which may be a folder of many files."""

    def __init__(
        self,
        store: Store,
        caller: Caller,
        format_name: str,
        adopt: bool = False,
        project_id: str | None = None,
    ) -> None:
        """`adopt` and `project_id` are as `Places` has them."""
        self._destination = adopt, project_id
        batch = caller.batch or new_name(TOOL)
        self.store, self.format = store, format_name
        self.caller = replace(caller, via=IMPORTED, batch=batch)
        self.advance: Callable[[int], object] = lambda _: None  # Tell it of each byte read.
        self.added = Counter[str]()
        self.already_present = 0
        self.skipped = Counter[str]()
        self.errors: list[str] = []
        self.projects: set[str] = set()  # Their keys.
        self.masked: set[str] = set()
        self.sessions: set[int] = set()
        self.undone = Counter[int]()  # How much each retraction or revert keeps out, by seq.
        self.admits: Callable[[Checkout], bool] | None = None  # Whose sessions, if not all.
        self._callers: dict[Path, Caller] = {}

    @cached_property
    def appender(self) -> Appender:
        """Several times faster than `write`, for events that depend on nothing in the store."""
        return Appender(self.store)

    @cached_property
    def places(self) -> Places:
        return Places(self.appender, self.caller, *self._destination)

    def finish(self) -> None:
        if "appender" in self.__dict__:
            self.appender.flush()
            # What they remember is freed before the cache is built.
            self.__dict__.pop("places", None)
            del self.appender

    def skip(self, reason: str, error: str | None = None) -> None:
        self.skipped[reason] += 1
        if error and len(self.errors) < _ERRORS_KEPT:
            self.errors.append(printable(error))

    def met_again(self, snapshot: Snapshot, event_id: str) -> None:
        """Count what the store has had before."""
        # Masking a secret erases an event too, but leaves a copy in its place.
        if snapshot.was_erased(event_id) and event_id in self._masked_copies:
            event_id = self._masked_copies[event_id].id
        if seq := _undone_at(snapshot, event_id):
            self.undone[seq] += 1
            self.skip(RETRACTED_HERE)
        elif snapshot.was_erased(event_id):
            self.skip(PURGED_HERE)
        else:
            self.already_present += 1

    @cached_property
    def _masked_copies(self) -> Mapping[str, Event]:
        return stand_ins(self.store.log)

    @cached_property
    def anything_taken_back(self) -> bool:
        return self.store.read(
            lambda now: bool(len(now.catalog.erasures) or now.catalog.versions["hidden"].any())
        )

    def caller_in(self, checkout: Checkout | None) -> Caller:
        if checkout is None:
            return self.caller
        if checkout.root not in self._callers:
            self._callers[checkout.root] = replace(self.caller, checkout=checkout)
        return self._callers[checkout.root]

    def write(self, items: Iterable[Item]) -> None:
        """Streams. A `say` sees what earlier ones wrote; if it is refused, its item is skipped."""
        waiting = deque[Item]()

        def decisions() -> Iterator[Decide[None]]:
            for item in items:
                waiting.append(item)
                yield partial(self._decide, item)

        for outcome in commit_many(self.store, decisions()):
            item = waiting.popleft()
            if isinstance(outcome, HindlogError):
                self.skip(f"refused {item.kind}", f"{item.source_ref or item.kind}: {outcome}")
            elif outcome.draft.events:
                self.added[item.kind] += 1
                self.projects.add(outcome.draft.project.key)
                self.masked.update(outcome.draft.masker.counts)
            else:
                self.met_again(outcome.draft.snapshot, item.event_id)

    def result(self, path: Path, files: int) -> Imported:
        # This read also carries out any purge that came with the events.
        seq, names = self.store.read(lambda snapshot: (snapshot.seq, snapshot.directory.ids))
        return Imported(
            printable(str(path)),
            self.format,
            self.added.total(),
            self.already_present,
            seq,
            self.caller.batch if self.added.total() else None,
            sorted({names.get(key, key) for key in self.projects}),
            sorted(self.masked),
            dict(self.skipped.most_common()),
            dict(sorted((+self.added).items())),
            files,
            self.errors,
            len(self.sessions),
            list(self._notes(path)),
        )

    def _notes(self, path: Path) -> Iterator[str]:
        if largest := self.undone.most_common(_UNDOINGS_NAMED):
            ways = ", ".join(f"`hindlog revert {seq}` ({count:,})" for seq, count in largest)
            more = "; then import again to see the rest" if len(self.undone) > len(largest) else ""
            yield (
                f"Left out {self.undone.total():,} that you reverted or retracted after an earlier "
                f"import. To have them back, undo that: {ways}{more}."
            )
        if purged := self.skipped[PURGED_HERE]:
            yield f"Left out {purged:,} that you purged. Only another store (--store) would take them."
        if NOT_CHOSEN in self.skipped:
            yield f"To take every repository, name the source: hindlog import {printable(str(path))}"

    def _decide(
        self, item: Item, snapshot: Snapshot, earlier: Pending | None
    ) -> tuple[Draft, None]:
        draft = Draft(snapshot, self.caller_in(item.checkout), TOOL, None, earlier)
        if not snapshot.has_event(item.event_id):
            draft.at = draft.at if item.at is None else item.at
            draft.cite(self.format, item.source_ref)
            item.say(draft)
        return draft, None


def _undone_at(snapshot: Snapshot, event_id: str) -> int | None:
    """The seq of the retraction or revert that took back what this event said."""
    events = snapshot.catalog.events
    if not len(rows := events.find("id", hashed(event_id))):
        return None
    if (entity := snapshot.at_node(events["node"].item(rows[0]), hidden=True)) is None:
        return None
    if entity.hidden:
        return entity.seq
    if entity.by.tool == "revert" and isinstance(
        body := snapshot.event(rows.item(0)).decode(), Stated
    ):
        is_back = all(entity.fields.get(name) == value for name, value in body.fields.items())
        return None if is_back else entity.seq
    return None
