"""What a purge destroys: the entities that were asked for, and all that holds a piece of them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from eventstore import stand_ins
from eventstore.events import REFERENCE, Event
from projections import derived
from projections.audit import tokens, trail
from projections.columns import Array, among, integers
from projections.snapshot import Snapshot
from projections.staleness.stamps import CODE_TYPES
from projections.staleness.verdicts import CODE, stamped

ERASED = "[ERASED]"

Way = tuple[str, str | None]  # A relation, and the type that its source must have, if any.

# A link entity speaks of its ends, and an error holds its run's output.
_DRAWN_FROM = (("derived_from", None), ("from", "link"), ("to", "link"), ("tool_run", "error"))


@dataclass
class Plan:
    snapshot: Snapshot
    bounds: Collection[str] | None = None  # The keys of the only projects that it may touch.
    nodes: Array = field(default_factory=integers)  # Entities that go whole.
    ordinals: Array = field(default_factory=integers)  # Other events that go.
    rewritten: dict[int, Event] = field(default_factory=dict)  # Events that stay, reworded.
    cascaded: Array = field(default_factory=integers)  # Those of `nodes` that were not asked for.
    also_in: set[int] = field(default_factory=set)  # Kept entities with the text as their own.
    out_of_bounds: set[int] = field(default_factory=set)

    def erased(self) -> Array:
        """The events that go without a copy."""
        events = self.snapshot.catalog.events
        ordinals = np.union1d(events.find_all("node", self.nodes), self.ordinals)
        return integers(ordinals[events["held"][ordinals]])

    @cached_property
    def event_ids(self) -> list[str]:
        """Ask for this once the plan is whole."""
        doomed = np.union1d(self.erased(), integers(list(self.rewritten)))
        return [logged.event.id for logged in trail.read(self.snapshot, doomed)]

    @property
    def token(self) -> str:
        return tokens.token_for("purge", [*self.event_ids, str(len(self.rewritten))])

    def copies(self) -> list[Event]:
        return [stand_ins.copy_of(e, body_of(e)) for _, e in sorted(self.rewritten.items())]

    def counts(self) -> dict[str, int]:
        """The entities that go, by type."""
        catalog, rows = self.snapshot.catalog, self.snapshot.rows_of(self.nodes, hidden=True)
        counts = Counter(map(catalog.codes.names.__getitem__, catalog.versions["type"][rows]))
        return {k: n for k, n in sorted(counts.items()) if k and k not in derived.INTERNAL_TYPES}

    def current(self, ordinals: Array | list[int]) -> Iterator[tuple[int, Event]]:
        """The events, with the rewording that is planned so far."""
        for ordinal, _, event in trail.read(self.snapshot, ordinals):
            yield ordinal, self.rewritten.get(ordinal, event)

    def rewrite(self, ordinal: int, event: Event, body: dict[str, Any]) -> None:
        self.rewritten[ordinal] = stand_ins.with_body(event, Raw(msgspec.json.encode(body)))

    def within_bounds(self, nodes: Array) -> Array:
        """Notes those that it leaves out."""
        if self.bounds is None:
            return nodes
        catalog, rows = self.snapshot.catalog, self.snapshot.rows_of(nodes, hidden=True)
        inside = catalog.codes.mask(self.bounds)[catalog.versions["project"][rows]]
        outside = catalog.versions["node"][rows[~inside]]
        self.out_of_bounds.update(outside.tolist())
        return integers(np.setdiff1d(nodes, outside))

    def citing(self, nodes: Array) -> tuple[Array, Array]:
        """Every edge that ever pointed at the nodes, and the entity whose event made it."""
        catalog = self.snapshot.catalog
        rows = catalog.edges.find_all("target", nodes)
        return rows, catalog.events["node"][catalog.edges["event"][rows]]

    def of_type(self, nodes: Array, types: Collection[str]) -> Array:
        catalog, rows = self.snapshot.catalog, self.snapshot.rows_of(nodes, hidden=True)
        rows = rows[catalog.codes.mask(types)[catalog.versions["type"][rows]]]
        return integers(np.sort(catalog.versions["node"][rows]))

    def drawn_from(
        self, nodes: Array, since_seq: int = 0, ways: Sequence[Way] = _DRAWN_FROM
    ) -> Array:
        """The entities whose text came from these."""
        edges, codes = self.snapshot.catalog.edges, self.snapshot.catalog.codes
        rows, owners = self.citing(nodes)
        counted = edges["present"][rows] & (edges["seq"][rows] >= since_seq)
        found = []
        for relation, kind in ways:
            sources = owners[counted & (edges["relation"][rows] == codes.of(relation))]
            found.append(self.of_type(sources, [kind]) if kind else sources)
        return integers(np.unique(np.concatenate(found)))

    def take(self, asked: Array, following: Array | None = None) -> None:
        """Add entities, any that follow from them, and whatever was drawn from either."""
        self.nodes = np.union1d(self.nodes, asked)
        frontier = np.union1d(
            self.drawn_from(asked), integers() if following is None else following
        )
        while len(frontier := self.within_bounds(np.setdiff1d(frontier, self.nodes))):
            self.nodes = np.union1d(self.nodes, frontier)
            self.cascaded = np.union1d(self.cascaded, frontier)
            frontier = self.drawn_from(frontier)

    def take_unless_cited(self, candidates: Array) -> None:
        """Add those that nothing kept points at. Keeping one may keep another."""
        edges = self.snapshot.catalog.edges
        candidates = self.within_bounds(np.setdiff1d(candidates, self.nodes))
        rows, owners = self.citing(candidates)
        while True:
            is_kept = ~among(owners, np.union1d(self.nodes, candidates))
            is_kept &= ~among(edges["event"][rows], self.ordinals)
            uncited = np.setdiff1d(candidates, edges["target"][rows[is_kept]])
            if len(uncited) == len(candidates):
                break
            candidates = uncited
        self.nodes = np.union1d(self.nodes, candidates)

    def detach(self) -> None:
        """Take the links to what goes out of what stays: an id or a link's note is text too."""
        catalog, gone = self.snapshot.catalog, set(self.nodes.tolist())
        rows, owners = self.citing(self.nodes)
        staying = self.within_bounds(np.setdiff1d(owners, self.nodes))
        ordinals = catalog.edges["event"][rows[among(owners, staying)]]
        if len(self.of_type(self.nodes, CODE_TYPES)):  # A stamp holds a path, and makes no edge.
            stamping = trail.holding(self.snapshot, lambda data: CODE.encode() in data)
            is_staying = among(catalog.events["node"][stamping], staying)
            ordinals = np.union1d(ordinals, stamping[is_staying])
        for ordinal, event in self.current(np.setdiff1d(ordinals, self.ordinals)):
            body = body_of(event)
            if (detached := _detached(body, gone)) == body:
                continue
            self.rewrite(ordinal, event, detached)
        erased = set(self.erased().tolist())
        self.rewritten = {o: event for o, event in self.rewritten.items() if o not in erased}


def body_of(event: Event) -> dict[str, Any]:
    body: dict[str, Any] = msgspec.json.decode(event.body)
    return body


def _detached(body: dict[str, Any], gone: set[int]) -> dict[str, Any]:
    def is_gone(reference: Any) -> bool:
        return derived.node_for(reference, body["project"]) in gone

    detached = dict(body)
    if "links" in body:
        detached["links"] = [link for link in body["links"] if not is_gone(link["to"])]
    if "fields" in body:
        detached["fields"] = {
            name: None if name.startswith(REFERENCE) and is_gone(value) else value
            for name, value in body["fields"].items()
            if not (name.startswith(CODE) and is_gone(stamped(name, value, body["project"])))
        }
    return detached
