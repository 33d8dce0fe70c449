"""Browsing what has been learnt, without a query."""

from typing import Annotated, Any

import numpy as np
from msgspec import Struct

from eventstore import times
from eventstore.errors import invalid
from projections import derived
from projections.columns import Array, distinct, integers
from projections.entity import Entity
from projections.lifecycle import categories as category_tree
from projections.lifecycle import preferences as preference_evidence
from projections.lifecycle.categories import Category
from projections.lifecycle.contradictions import current
from projections.lifecycle.nodes import (
    FIRST_CONFIDENCE,
    KNOWLEDGE_TYPES,
    node_type_of,
    node_types,
    number,
    numbers,
    require_node,
)
from projections.lifecycle.preferences import FADED, Preference, domain_of, valence_of
from projections.lifecycle.relations import (
    DERIVED_FROM,
    DUPLICATES,
    all_standing,
    present_moment,
)
from projections.marks import marks
from projections.reader import Reader
from projections.snapshot import Snapshot
from server.registry import Id, Read, doc, reads
from server.tools.alaya.learn import NodeType
from server.tools.origins import Origin, origin_of

_SOURCES_SHOWN = 5


class Knowledge(Read, kw_only=True):
    node_type: NodeType | None = None
    min_confidence: Annotated[float, doc("", clamp=(0, 1))] = 0
    limit: Annotated[int, doc("", clamp=(1, 200))] = 20
    category: Annotated[Id | None, doc("A category's label or id.")] = None


class Known(Struct, omit_defaults=True):
    id: str
    node_id: int
    node_type: str
    content: str
    confidence: float
    corroboration: int  # How many times it was stated in the same words.
    origin: Origin
    category: str | None = None
    sources: list[str] = []
    marks: dict[str, Any] = {}


class KnowledgeFound(Struct):
    total: int
    knowledge: list[Known]


@reads("alaya")
def knowledge(args: Knowledge, reader: Reader) -> KnowledgeFound:
    """The current facts and concepts, most confident first."""
    snapshot, scope = reader.snapshot, reader.scope(list(KNOWLEDGE_TYPES))
    if args.category is None:
        rows = current(snapshot, snapshot.rows_in(scope))
    else:
        named = category_tree.named(reader, args.category)
        rows = distinct([row for category in named for row in category.all_members])
    if args.node_type:
        rows = rows[np.array(node_types(snapshot, rows), object) == args.node_type]
    confidence = numbers(snapshot, rows, "confidence", FIRST_CONFIDENCE)
    is_wanted = confidence >= args.min_confidence
    rows, confidence = rows[is_wanted], confidence[is_wanted]
    stated = repeats(snapshot, rows, confidence)
    ranked = np.lexsort((rows, snapshot.catalog.versions["created"][rows], confidence))[::-1]
    ranked = ranked[stated[ranked] > 0]
    reader.shown += (shown := snapshot.entities(rows[ranked[: args.limit]]))
    reader.truncated = len(ranked) > len(shown)
    known = category_tree.load(snapshot, scope.projects)
    labels = {row: category.label for category in known for row in category.members}
    times_stated = zip(shown, stated[ranked].tolist(), strict=False)
    return KnowledgeFound(
        len(ranked), [_known(reader, e, count, labels.get(e.row)) for e, count in times_stated]
    )


def repeats(snapshot: Snapshot, rows: Array, confidence: Array) -> Array:
    """How often each was stated. Word-for-word repeats count towards the most confident one."""
    first = list(range(len(rows)))
    place = dict(zip(snapshot.catalog.versions["node"][rows].tolist(), first, strict=True))

    def root(at: int) -> int:
        while first[at] != at:
            first[at] = at = first[first[at]]
        return at

    for edge in map(snapshot.edge, all_standing(snapshot, DUPLICATES).tolist()):
        if edge.weight == 1 and edge.source in place and edge.target in place:
            older, newer = root(place[edge.target]), root(place[edge.source])
            if confidence[newer] > confidence[older]:
                older, newer = newer, older
            first[newer] = older
    return np.bincount(integers(list(map(root, first))), minlength=len(rows))


def _known(reader: Reader, entity: Entity, corroboration: int, category: str | None) -> Known:
    citations = reader.snapshot.edges("source", entity.node, DERIVED_FROM)[:_SOURCES_SHOWN]
    sources = [source.id for edge in citations if (source := reader.snapshot.at_node(edge.target))]
    return Known(
        entity.id,
        entity.node_id,
        node_type_of(entity),
        derived.content(entity),
        number(entity, "confidence", FIRST_CONFIDENCE),
        corroboration,
        origin_of(reader, entity),
        category,
        sources,
        marks(reader, entity),
    )


class Preferences(Read, kw_only=True):
    domain: Id | None = None


class Preferred(Struct, omit_defaults=True):
    id: str
    node_id: int
    domain: str
    content: str
    valence: float
    confidence: float
    evidence: int
    evidence_against: int
    last_reinforced_at: str
    origin: Origin
    marks: dict[str, Any] = {}


class PreferencesFound(Struct):
    preferences: list[Preferred]


@reads("alaya")
def preferences(args: Preferences, reader: Reader) -> PreferencesFound:
    """What the user prefers, or with a negative valence dislikes, most confident first."""
    now, domain = present_moment(reader.snapshot), (args.domain or "").strip().casefold()
    found = [p for p in held_preferences(reader) if domain in ("", domain_of(p.entity))]
    found.sort(key=lambda preference: (-preference.confidence(now), preference.entity.id))
    reader.shown += [preference.entity for preference in found]
    return PreferencesFound([_preferred(reader, preference, now) for preference in found])


def held_preferences(reader: Reader) -> list[Preference]:
    now = present_moment(reader.snapshot)
    known = preference_evidence.load(reader.snapshot, reader.scope().projects)
    return [preference for preference in known if preference.confidence(now) >= FADED]


def _preferred(reader: Reader, preference: Preference, now: int) -> Preferred:
    entity = preference.entity
    return Preferred(
        entity.id,
        entity.node_id,
        domain_of(entity),
        derived.content(entity),
        valence_of(entity),
        round(preference.confidence(now), 2),
        len(preference.supporting),
        len(preference.opposing),
        times.iso(preference.reinforced_at),
        origin_of(reader, entity),
        marks(reader, entity),
    )


class Categories(Read, kw_only=True):
    min_stability: Annotated[float, doc("Stability grows from 0 to 1 with age.", clamp=(0, 1))] = 0


class CategoryRow(Struct):
    id: str
    node_id: int
    label: str
    members: int  # With those of the categories below it.
    stability: float
    parent_id: str | None


class CategoriesFound(Struct):
    categories: list[CategoryRow]


@reads("alaya")
def categories(args: Categories, reader: Reader) -> CategoriesFound:
    """The topics that maintenance has found among the facts, by stability and then size."""
    rows = [(_row(reader, category), category) for category in peopled_categories(reader)]
    rows = [pair for pair in rows if pair[0].stability >= args.min_stability]
    rows.sort(key=lambda pair: (-pair[0].stability, -pair[0].members, pair[0].id))
    reader.shown += [category.entity for _, category in rows]
    return CategoriesFound([row for row, _ in rows])


def peopled_categories(reader: Reader) -> list[Category]:
    known = category_tree.load(reader.snapshot, reader.scope().projects)
    return [category for category in known if category.all_members]


class NodeCategory(Read, kw_only=True):
    node_id: Annotated[Id | int, doc("A fact's node_id or id.")]


class Categorised(Struct):
    id: str
    node_id: int
    category: CategoryRow | None


@reads("alaya")
def node_category(args: NodeCategory, reader: Reader) -> Categorised:
    """The category of one fact, or null if it has none yet."""
    entity = require_node(reader, args.node_id)
    if entity.type not in KNOWLEDGE_TYPES:
        raise invalid(f"{entity.id!r} is of type {entity.type}. Only facts have categories.")
    known = category_tree.load(reader.snapshot, reader.project_of(entity).members)
    home = next((category for category in known if entity.row in category.members), None)
    reader.shown += [entity, home.entity] if home else [entity]
    return Categorised(entity.id, entity.node_id, _row(reader, home) if home else None)


def _row(reader: Reader, category: Category) -> CategoryRow:
    entity, snapshot = category.entity, reader.snapshot
    return CategoryRow(
        entity.id,
        entity.node_id,
        category.label,
        len(category.all_members),
        category.stability(snapshot, present_moment(snapshot)),
        category.parent.entity.id if category.parent else None,
    )
