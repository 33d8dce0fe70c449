"""One sync: fetch, act on erasures, send.

The log is locked only to append, never while a remote is spoken to. Each step is safe to repeat,
and the ledger is committed after the step that it records, so a sync can be killed at any instant.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from eventstore import disk, excerpts, times
from eventstore.errors import HindlogError, invalid, storage_errors
from eventstore.events import Event, Provenance
from projections import derived
from projections.entity import Entity
from projections.keys import hashed
from projections.projects import PERSONAL, Project
from projections.snapshot import Snapshot
from projections.store import Store
from replay.purge.erase import erase
from replay.sync import erasures, intake, outgoing
from replay.sync.accepted import Accepted
from replay.sync.introductions import CARDS, card
from replay.sync.ledger import Ledger, open_ledger
from replay.sync.logged import purged
from replay.sync.policy import is_meant_to_share
from replay.sync.remote import Remote
from replay.sync.report import Erasure, Problem, Report, Sending, Standing
from replay.sync.scrubbing import Scrubber

_EVENTS_PER_APPEND = 2_000
_PREVIEW_CHARACTERS = 120


def refuse_personal(project: Project) -> None:
    if PERSONAL in project.members:
        raise invalid(
            "personal is never shared. Run this in a repository, or name a project with --project-id."
        )


def preview(store: Store, project: Project, remote_name: str) -> Report:
    """What a remote would be sent if it had nothing. It is not read."""
    refuse_personal(project)
    report = Report(remote_name, project.id, 0, 0, dry_run=True)
    with open_ledger(None) as ledger:
        outbox = store.read(lambda snapshot: outgoing.select(snapshot, project, ledger, 0))
    _describe(store, project, outbox, report)
    return report


def sync(store: Store, accepted: Accepted, dry_run: bool = False, attended: bool = True) -> Report:
    """Only an attended sync sends again what the remote has lost, since a folder in git
    loses files whenever an older branch is checked out."""
    with _ledger(store, accepted, dry_run, wait=600 if attended else 0) as ledger:
        try:
            with closing(accepted.open()) as remote:
                report = _Exchange(store, accepted, remote, ledger, dry_run).run(attended)
        except HindlogError as error:
            ledger.rollback()
            ledger.outcome["error"] = str(error)
            ledger.commit()
            raise
        ledger.outcome.become({"synced_at": times.iso(times.now())})
        ledger.commit()
    return report


def decide_erasures(
    store: Store, accepted: Accepted, event_ids: Collection[str], destroy: bool
) -> list[Erasure]:
    with _ledger(store, accepted, dry_run=False, wait=600) as ledger:
        return erasures.decide(store, ledger, event_ids, destroy)


def standing(store: Store, accepted: Accepted) -> Standing:
    """How the syncs so far have gone, those that a server started among them."""
    project = store.read(lambda snapshot: snapshot.directory.of_key(accepted.project))
    with open_ledger(accepted.home(store.path)) as ledger:
        waiting = store.read(lambda snapshot: erasures.doomed(snapshot, ledger))
        return Standing(
            accepted.name,
            project.id,
            accepted.automatic,
            ledger.outcome.get("synced_at"),
            ledger.outcome.get("error"),
            sum(len(ledger.refused(channel)) for channel in project.members),
            sorted({item.entity_id for item in waiting}),
        )


@contextmanager
def _ledger(store: Store, accepted: Accepted, dry_run: bool, wait: float) -> Iterator[Ledger]:
    home = accepted.home(store.path)
    with (
        storage_errors(f"sync with {accepted.name}"),
        disk.locked(home / "lock", wait),
        open_ledger(home, scratch=dry_run) as ledger,
    ):
        yield ledger


class _Exchange:
    def __init__(
        self, store: Store, accepted: Accepted, remote: Remote, ledger: Ledger, dry_run: bool
    ) -> None:
        self._store, self._remote, self._ledger, self._dry_run = store, remote, ledger, dry_run
        self._writer = accepted.writer
        self._project = store.read(lambda snapshot: snapshot.directory.of_key(accepted.project))
        refuse_personal(self._project)
        self._report = Report(accepted.name, self._project.id, 0, 0, dry_run)
        self._known: dict[str, str] = {}  # In the log, and seen in this channel in this sync.
        self._erased: set[str] = set()
        self._received: set[str] = set()

    def run(self, attended: bool) -> Report:
        store, ledger = self._store, self._ledger
        if not store.read(self._log_only_grew):
            ledger.start_over()
        self._fetch()
        if attended and ledger.progress.get("shrank"):
            ledger.start_over()
            self._known.clear()
            self._fetch()
        outbox, state = store.read(self._select)
        store.read(lambda snapshot: erasures.note_covered(snapshot, ledger, self._erased))
        ledger.commit()
        self._report.erasures = erasures.settle(store, ledger, self._dry_run)
        _describe(store, self._project, outbox, self._report)
        self._send(outbox)
        ledger.progress["scanned"], ledger.progress["scanned after"] = str(outbox.scanned), state
        ledger.commit()
        self._send_purges()
        return self._report

    def _log_only_grew(self, snapshot: Snapshot) -> bool:
        """It has not if the store was restored from a backup."""
        seq, _, digest = (self._ledger.progress.get("head") or "0").partition(" ")
        if not 0 < int(seq) <= snapshot.seq:
            return not int(seq)
        offset = snapshot.catalog.records["offset"].item(int(seq) - 1)
        return self._store.log.record_at(int(seq), offset).hash == digest

    def _fetch(self) -> None:
        self._report.refused.clear()
        for channel in self._project.members:
            self._fetch_from(channel)

    def _fetch_from(self, channel: str) -> None:
        ledger, report, refused = self._ledger, self._report, self._ledger.refused(channel)
        fetched = self._remote.fetch(channel, ledger.cursor(channel), list(refused))
        arrived = {event.id for events in fetched.events.values() for event in events}
        if not arrived.issuperset(ledger.take_expected(channel)) or fetched.shrank:
            ledger.progress["shrank"] = "yes"
        taken = self._store.read(lambda s: intake.sort(fetched, channel, self._project, s, ledger))
        # Noted before they are logged, or after a crash no erasure from this remote would reach them.
        ledger.share(channel, taken.new, received=True)
        if taken.new:
            ledger.commit_all_but_cursors()
        if not self._dry_run:
            erase(self._store, sorted(taken.revived), Provenance("sync"))
            self._append(sorted(taken.new.values(), key=lambda event: (event.clock, event.id)))
        ledger.share(channel, [*ledger.shared(taken.known), *taken.unerased, *taken.revived])
        if taken.unerased:
            del ledger.progress["purges sent"]
        refused.become(taken.refused)
        self._known |= dict.fromkeys(taken.known, channel)
        self._erased |= taken.erased
        self._received.update(taken.new)
        report.received = len(self._received)
        report.refused += [Problem(*pair) for pair in taken.refused.items()]
        report.masked += [Problem(*pair) for pair in taken.masked.items()]

    def _append(self, events: list[Event]) -> None:
        for start in range(0, len(events), _EVENTS_PER_APPEND):
            with self._store.writer.locked():
                self._store.writer.append([[e] for e in events[start : start + _EVENTS_PER_APPEND]])

    def _select(self, snapshot: Snapshot) -> tuple[outgoing.Outbox, str]:
        """What to send, and what must stay the same for the next sync to carry on from here."""
        ledger, position = self._ledger, snapshot.catalog.position
        # A purge can put masked copies anywhere in the log, and a join brings in old events.
        state = f"{len(snapshot.catalog.erasures)} {sorted(self._project.members)}"
        resumes = ledger.progress.get("scanned after") == state
        scanned = int(ledger.progress.get("scanned") or 0) if resumes else 0
        # One purged since the fetch is in no outbox, and no later fetch would show that it had left.
        for event_id in sorted(purged(snapshot, list(self._known))):
            ledger.share(self._known[event_id], [event_id])
        outbox = outgoing.select(snapshot, self._project, ledger, scanned)
        buried = ledger.buried([e.id for leaving in outbox.leaving for e in leaving.events])
        self._erased.update(buried)
        there = self._known.keys() | buried.keys()
        for leaving in outbox.leaving:
            if ids := [event.id for event in leaving.events if event.id in there]:
                ledger.share(leaving.entity.project, ids)
                leaving.events = [event for event in leaving.events if event.id not in there]
        outbox.leaving = [leaving for leaving in outbox.leaving if leaving.events]
        ledger.progress["head"] = f"{position.seq} {position.hash}"
        return outbox, state

    def _send(self, outbox: outgoing.Outbox) -> None:
        channels: defaultdict[str, list[Event]] = defaultdict(list)
        for leaving in [] if self._dry_run else outbox.leaving:
            channels[leaving.entity.project] += leaving.events
        for channel, events in channels.items():
            introduction = card(channel, self._project, self._writer)
            if not self._ledger.present([hashed(introduction.id)]):
                self._remote.send(CARDS, [introduction])
                self._ledger.share(CARDS, [introduction.id])
            self._remote.send(channel, sorted(events, key=lambda event: event.clock))
            self._ledger.share(channel, [event.id for event in events])
            self._ledger.expect(channel, events[-1].id)

    def _send_purges(self) -> None:
        store, ledger = self._store, self._ledger
        purges = store.read(lambda snapshot: len(snapshot.catalog.erasures))
        if purges and ledger.progress.get("purges sent") != str(purges):
            scrubber = store.read(lambda snapshot: Scrubber.of(snapshot, self._project))
            self._report.erasures_sent = erasures.send_purges(
                store.log, ledger, self._remote, scrubber, self._dry_run
            )
            ledger.progress["purges sent"] = str(purges)


def _describe(store: Store, project: Project, outbox: outgoing.Outbox, report: Report) -> None:
    report.sent = sum(len(leaving.events) for leaving in outbox.leaving)
    report.withheld = [Problem(*pair) for pair in outbox.withheld.items()]
    if report.dry_run:
        scrubber = store.read(lambda snapshot: Scrubber.of(snapshot, project))
        report.leaving = [
            Sending(
                leaving.entity.id,
                leaving.entity.type,
                len(leaving.events),
                leaving.trimmed,
                _preview(leaving.entity, scrubber),
            )
            for leaving in outbox.leaving
        ]


def _preview(entity: Entity, scrubber: Scrubber) -> str:
    if not is_meant_to_share(entity):
        return "(its name only)"
    return excerpts.line(scrubber.text(derived.content(entity)), _PREVIEW_CHARACTERS)
