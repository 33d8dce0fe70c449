"""A plan for each way of saying what to purge. `projects` are keys, and None is all of them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from eventstore.events import CAPTURED, DERIVED, INTERNAL, Event
from projections.audit import trail
from projections.audit.trail import Filter
from projections.columns import Array, among, integers
from projections.keys import node_of
from replay.purge import quotes
from replay.purge.plan import ERASED, Plan, body_of

Projects = Collection[str] | None

_FRAMEWORK = ("project", "worktree")  # These go only with the project.
_MADE_ON_DEMAND = ("file", "symbol", "session")
_ANCHORS = (*_MADE_ON_DEMAND, "task", "category")  # These stay while a kept memory cites them.
_OCCURRENCES = ("episode", "tool-run", "error", "event")  # Upkeep does not make these younger.
_ACTIVITY = ("episode", "tool-run", "error", "patch")
_IDENTITY = ("id", "name", "path", "qualified_name", "@file")


def by_id(plan: Plan, nodes: list[int]) -> None:
    asked = integers(nodes)
    # A symbol's id spells out the path of its file.
    plan.take(asked, plan.drawn_from(asked, ways=[("file", "symbol")]))
    _finish(plan)
    quotes.mask(plan, plan.erased(), shortest=20)


def by_session(plan: Plan, session: str, projects: Projects) -> None:
    """What it made goes whole. From what others made, only its own words go."""
    snapshot, catalog = plan.snapshot, plan.snapshot.catalog
    found = trail.matching(snapshot, Filter(session=session, projects=projects, not_via=DERIVED))
    ordinals = trail.about_entities(snapshot, found)
    ordinals = ordinals[~among(_nodes(plan, ordinals), _framework(plan, ordinals))]
    is_own = among(catalog.versions["event"], ordinals)
    made = catalog.versions["node"][is_own & (catalog.versions["previous"] < 0)]
    anchors = plan.of_type(made, _ANCHORS)
    own = [node_of(key, session) for key in projects or snapshot.directory.ids]
    itself = plan.of_type(integers(own), ["session"])
    plan.ordinals = ordinals
    plan.take(np.union1d(np.setdiff1d(made, anchors), itself), _drawn_from_edits(plan, ordinals))
    plan.take_unless_cited(np.setdiff1d(anchors, catalog.versions["node"][~is_own]))
    said = plan.erased()
    edits = ordinals[~among(_nodes(plan, ordinals), plan.nodes)]
    firsts = set(catalog.versions["event"][is_own & (catalog.versions["previous"] < 0)].tolist())
    for ordinal, event in plan.current(edits):
        if bare := _without_words(event, ordinal in firsts):
            plan.rewrite(ordinal, event, bare)
    plan.ordinals = np.setdiff1d(edits, integers(list(plan.rewritten)))
    _finish(plan)
    quotes.mask(plan, said, shortest=40)


def by_age(plan: Plan, before: int, projects: Projects) -> None:
    """What took place, or was last changed, strictly before that instant."""
    versions, codes = plan.snapshot.catalog.versions, plan.snapshot.catalog.codes
    rows = (versions["until"] > plan.snapshot.seq).nonzero()[0]
    types = versions["type"][rows]
    is_occurrence = codes.mask(_OCCURRENCES)[types]
    is_old = np.where(is_occurrence, versions["created"][rows], versions["updated"][rows]) < before
    is_old &= ~codes.mask(_FRAMEWORK)[types]
    if projects is not None:
        is_old &= codes.mask(projects)[versions["project"][rows]]
    is_anchor = codes.mask(_ANCHORS)[types]
    plan.take(versions["node"][rows[is_old & ~is_anchor]])
    _finish(plan, versions["node"][rows[is_old & is_anchor]])


def by_capture(plan: Plan, before: int | None, projects: Projects) -> None:
    """What hooks recorded. Whatever an agent has asserted on top of it stays."""
    snapshot, versions = plan.snapshot, plan.snapshot.catalog.versions
    rows = ((versions["until"] > snapshot.seq) & ~versions["asserted"]).nonzero()[0]
    rows = rows[snapshot.catalog.codes.mask(_ACTIVITY)[versions["type"][rows]]]
    if before is not None:
        rows = rows[versions["created"][rows] < before]
    found = map(snapshot.catalog.entity, rows.tolist())
    own = (e for e in found if e.by.via == CAPTURED and (projects is None or e.project in projects))
    plan.nodes = np.unique(integers([entity.node for entity in own]))
    _finish(plan)


def by_project(plan: Plan, projects: Collection[str]) -> None:
    found = trail.matching(plan.snapshot, Filter(projects=projects))
    plan.take(np.unique(_nodes(plan, trail.about_entities(plan.snapshot, found))))
    plan.detach()


def everything(plan: Plan) -> None:
    events = plan.snapshot.catalog.events
    plan.nodes, plan.ordinals = np.setdiff1d(events["node"], [0]), events["held"].nonzero()[0]


def _finish(plan: Plan, anchors: Array | None = None) -> None:
    """Add the files and sessions that exist only because an erased write named them."""
    catalog = plan.snapshot.catalog
    erased = plan.erased()
    cited = catalog.edges["target"][among(catalog.edges["event"], erased)]
    rows = plan.snapshot.rows_of(plan.of_type(cited, _MADE_ON_DEMAND), hidden=True)
    in_erased_write = among(catalog.versions["seq"][rows], catalog.events["seq"][erased])
    rows = rows[in_erased_write & (catalog.versions["previous"][rows] < 0)]
    events = trail.read(plan.snapshot, np.sort(catalog.versions["event"][rows]))
    stubs = _nodes(plan, integers([e.ordinal for e in events if e.event.kind == "mentioned"]))
    plan.take_unless_cited(stubs if anchors is None else np.union1d(stubs, anchors))
    plan.detach()


def _nodes(plan: Plan, ordinals: Array) -> Array:
    return integers(plan.snapshot.catalog.events["node"][ordinals])


def _framework(plan: Plan, ordinals: Array) -> Array:
    return plan.of_type(_nodes(plan, ordinals), _FRAMEWORK)


def _drawn_from_edits(plan: Plan, ordinals: Array) -> Array:
    """What was drawn from an entity after one of these events gave it new words."""
    catalog, found = plan.snapshot.catalog, [integers()]
    is_edit = among(catalog.versions["event"], ordinals) & (catalog.versions["previous"] >= 0)
    for ordinal, seq, event in trail.read(plan.snapshot, catalog.versions["event"][is_edit]):
        if event.kind == "stated" and quotes.prose(body_of(event).get("fields", {})):
            found.append(plan.drawn_from(_nodes(plan, integers([ordinal])), seq))
    return np.concatenate(found)


def _without_words(event: Event, is_first: bool) -> dict[str, Any] | None:
    """The part of an edit that is no text, or None. Losing it would bring back what the edit
    retracted, unlinked or stopped sharing."""
    body = body_of(event)
    body["by"] = {"tool": body["by"]["tool"]}
    if event.kind == "retracted":
        return body | {"reason": ERASED}
    identity = ("id",) if body.get("type") not in _MADE_ON_DEMAND else _IDENTITY
    fields = {
        name: value
        for name, value in body.get("fields", {}).items()
        if (is_first and name in identity)
        or name == "status"
        or value is None
        or (isinstance(value, bool) and (name == "archived" or name.startswith(INTERNAL)))
    }
    links = [link | {"note": ""} for link in body.get("links", ()) if link.get("removed")]
    if not (is_first or links or (fields and event.kind == "stated")):
        return None
    return body | {k: v for k, v in {"fields": fields, "links": links}.items() if k in body}
