"""What memory gained, changed and lost between two moments."""

from typing import Annotated

import numpy as np
from msgspec import Struct, field

from eventstore.errors import invalid
from projections import derived
from projections.audit import changes
from projections.columns import Array, Table, among
from projections.entity import RETRACTED, Entity
from projections.reader import Reader
from projections.snapshot import Scope, Snapshot
from projections.store import moment
from server.registry import Id, Moment, Read, doc, reads
from server.tools.audit import steps
from server.tools.audit.steps import FieldChange, LinkChange


class AskDiff(Read, kw_only=True):
    start: Annotated[Moment, doc("A seq, an ISO time or '3d ago'.")] = field(name="from")
    to: Annotated[Moment | None, doc("Default: now.")] = None
    types: Annotated[list[Id], doc("Only entities of these types.")] = []
    limit: Annotated[int, doc("How many to list in each part.", clamp=(1, 500))] = 50


class Difference(Struct, omit_defaults=True):
    id: str
    type: str
    project_id: str
    text: str
    changes: list[FieldChange] = []
    reason: str | None = None


class Diff(Struct):
    from_seq: int
    to_seq: int
    counts: dict[str, int]
    gained: list[Difference]
    changed: list[Difference]
    lost: list[Difference]
    links: list[LinkChange]


@reads("audit", whole_store=True)
def diff(args: AskDiff, reader: Reader) -> Diff:
    """What memory gained, changed and lost between two moments, the latest changes first. What
    came and went in between is left out."""
    projection = reader.snapshot.projection
    start = moment(projection, args.start, "from")
    end = min(moment(projection, args.to, "to"), reader.seq)
    if start > end:
        raise invalid(f"from (seq {start}) is later than to (seq {end}). Swap them.")
    later, scope = reader.snapshot.at(end), reader.scope(args.types)
    gained, pairs, lost = _entities(later, start, scope)
    changed = [new for old, new in pairs if _visible_changes(later, old, new)]
    earlier = {new: old for old, new in pairs}
    old_edges, edges = _links(later, start, scope)
    counts = {"gained": len(gained), "changed": len(changed), "lost": len(lost)}
    counts["links"] = len(edges)
    reader.truncated = max(counts.values()) > args.limit

    def listed(rows: Array | list[int]) -> list[Difference]:
        return [
            _difference(
                reader, entity, _visible_changes(later, earlier.get(entity.row), entity.row)
            )
            for entity in later.entities(rows[: args.limit])
        ]

    slots = zip(old_edges[: args.limit].tolist(), edges[: args.limit].tolist(), strict=True)
    links = [change for old, new in slots if (change := steps.link_change(later, old, new))]
    return Diff(start, end, counts, listed(gained), listed(changed), listed(lost), links)


def _then_and_now(table: Table, key: str, start: int, end: int) -> tuple[Array, Array]:
    """The rows at `end` that were added after `start`, newest first, and each one's row at
    `start`, or -1."""
    added = np.arange(*table["seq"].searchsorted([start, end], "right"))
    _, firsts, which = np.unique(table[key][added], return_index=True, return_inverse=True)
    holds = table["until"][added] > end
    return table["previous"][added[firsts]][which][holds][::-1], added[holds][::-1]


def _covered(snapshot: Snapshot, rows: Array, scope: Scope) -> Array:
    versions, codes = snapshot.catalog.versions, snapshot.catalog.codes
    types = codes.mask(scope.types) if scope.types else ~codes.mask(derived.INTERNAL_TYPES)
    covered: Array = types[versions["type"][rows]]
    if scope.projects is not None:
        covered &= codes.mask(scope.projects)[versions["project"][rows]]
    return covered


def _entities(
    later: Snapshot, start: int, scope: Scope
) -> tuple[Array, list[tuple[int, int]], Array]:
    versions = later.catalog.versions
    old, new = _then_and_now(versions, "node", start, later.seq)
    covered = _covered(later, new, scope)
    was, stays = covered & (old >= 0) & ~versions["hidden"][old], covered & ~versions["hidden"][new]
    pairs = zip(old[was & stays].tolist(), new[was & stays].tolist(), strict=True)
    return new[stays & ~was], list(pairs), new[was & ~stays]


def _links(later: Snapshot, start: int, scope: Scope) -> tuple[Array, Array]:
    edges = later.catalog.edges
    old, new = _then_and_now(edges, "slot", start, later.seq)
    is_link = (edges["clock"][new] != 0) & ~edges["internal"][new]
    old, new = old[is_link], new[is_link]
    sources = later.rows_of(edges["source"][new], hidden=True)
    nodes = later.catalog.versions["node"][sources[_covered(later, sources, scope)]]
    was, stays = (old >= 0) & edges["present"][old], edges["present"][new]
    differs = was != stays
    for at in (was & stays).nonzero()[0]:
        differs[at] = changes.edge_state(later, old[at]) != changes.edge_state(later, new[at])
    differs &= among(edges["source"][new], nodes)
    return old[differs], new[differs]


def _visible_changes(snapshot: Snapshot, old: int | None, new: int) -> list[FieldChange]:
    if old is None:
        return []
    return [FieldChange(*c) for c in changes.visible_changes(*snapshot.entities([old, new]))]


def _difference(reader: Reader, entity: Entity, fields: list[FieldChange]) -> Difference:
    reader.shown.append(entity)
    project, reason = reader.project_of(entity), entity.fields.get(RETRACTED)
    return Difference(entity.id, entity.type, project.id, changes.excerpt(entity), fields, reason)
