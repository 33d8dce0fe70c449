"""Maintenance: a pass over what the log holds, whose decisions are appended as one record.

So a run can be previewed, is audited like any other write, and is undone by reverting its `seq`.
"""

from collections import Counter
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

from eventstore.caller import Caller, new_name
from eventstore.errors import HindlogError
from eventstore.events import DERIVED, Event
from projections.columns import among
from projections.draft import Draft
from projections.reader import Reader
from projections.snapshot import Snapshot
from projections.store import Store
from replay import plug_ins
from replay.maintenance.upkeep import Decision, Upkeep

_ATTEMPTS = 5


class Report(NamedTuple):
    seq: int  # Of its record; with no events, or in a preview, what it looked at.
    batch: str | None
    counts: dict[str, int]
    decisions: list[Decision]
    events: int


class _Plan(NamedTuple):
    report: Report
    events: list[Event]
    nodes: list[int]  # The memories that the events are about.
    seen_events: int


def maintain(
    store: Store,
    caller: Caller,
    project_id: str | None = None,
    preview: bool = False,
    only: ModuleType | None = None,
) -> Report:
    """Maintain what a read of the project covers. The lock is held only to append.

    With `only`, that one step is run, and the next whole run stays due as it was.
    """
    caller = replace(caller, via=DERIVED, batch=new_name("maintenance"))
    for _ in range(_ATTEMPTS):
        plan = store.read(lambda snapshot: _plan(snapshot, caller, project_id, only))
        if preview or not plan.events:
            return plan.report
        if seq := _append(store, plan):
            return plan.report._replace(seq=seq, batch=caller.batch)
    raise HindlogError(
        "conflict", "Other writers kept changing the memories under maintenance. Run it again."
    )


def _plan(
    snapshot: Snapshot, caller: Caller, project_id: str | None, only: ModuleType | None
) -> _Plan:
    chosen = [only] if only else plug_ins.modules_in(f"{__name__}.steps")
    covered = Reader(snapshot, caller, project_id).scope().projects
    counts = Counter({name: 0 for step in chosen for name in step.COUNTS})
    decisions, events, nodes = list[Decision](), list[Event](), list[int]()
    for project in snapshot.directory.projects:
        if covered is None or project.key in covered:
            upkeep = Upkeep(Draft(snapshot, caller, "maintain", project.key))
            for step in chosen:
                step.run(upkeep)
            upkeep.finish(is_whole_run=only is None)
            counts.update(upkeep.counts)
            decisions += upkeep.decisions
            events += upkeep.draft.events
            nodes += upkeep.draft.pending.by_node
    report = Report(snapshot.seq, None, dict(counts), decisions, len(events))
    return _Plan(report, events, nodes, len(snapshot.catalog.events))


def _append(store: Store, plan: _Plan) -> int | None:
    def is_stale(snapshot: Snapshot) -> bool:
        touched = snapshot.catalog.events["node"][plan.seen_events :]
        return bool(among(touched, [0, *plan.nodes]).any())  # A purge is about no node.

    return store.locked(
        lambda _: None if store.read(is_stale) else store.writer.append([plan.events]).seq
    )
