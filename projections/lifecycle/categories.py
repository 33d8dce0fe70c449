"""Categories of facts: which there are, what belongs to each, and where a new fact fits."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from eventstore import times
from eventstore.errors import invalid
from projections import derived
from projections.columns import Array, integers
from projections.draft import Tie
from projections.entity import Entity
from projections.lifecycle.contradictions import current
from projections.lifecycle.meaning import Meanings, meanings
from projections.lifecycle.nodes import is_archived
from projections.lifecycle.relations import MEMBER_OF, MEMBERSHIP_WEIGHT, received, standing
from projections.lifecycle.wording import topic_words
from projections.reader import Reader
from projections.snapshot import Scope, Snapshot

DEEPEST: Final = 2  # A category at this depth is not split.

_LABEL_WORDS = 3
_LABEL_WORD_CHARACTERS = 30
_SAMPLED_MEMBERS = 24


@dataclass(eq=False)
class Category:
    entity: Entity
    members: list[int] = field(default_factory=list)  # Rows of its own facts, oldest first.
    parent: "Category | None" = None
    children: list["Category"] = field(default_factory=list)

    @property
    def label(self) -> str:
        return str(self.entity.fields.get("name", self.entity.id))

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def all_members(self) -> list[int]:
        return [*self.members, *(row for child in self.children for row in child.all_members)]

    def stability(self, snapshot: Snapshot, now: int) -> float:
        """From 0 towards 1: a tenth of the gap for each day that it has lasted."""
        first = snapshot.catalog.versions["seq"][snapshot.history(self.entity.node)[:1]]
        days = max(now - received(snapshot, first).item(), 0) / times.DAY
        return round(1 - float(0.9**days), 2)


def load(snapshot: Snapshot, projects: Collection[str] | None) -> list[Category]:
    """Those that are not archived, oldest first. Each fact is in at most one."""
    if snapshot.catalog.codes.of("category") < 0:
        return []
    entities = snapshot.entities(snapshot.rows_in(Scope(projects, ["category"])))
    by_node = {entity.node: Category(entity) for entity in entities if not is_archived(entity)}
    for category in by_node.values():
        above = derived.node_for(category.entity.fields.get("@parent"), category.entity.project)
        parent = by_node.get(above or 0)
        if parent and parent.depth < DEEPEST and not _is_within(parent, category):
            category.parent = parent
            parent.children.append(category)
    edges, versions = snapshot.catalog.edges, snapshot.catalog.versions
    found = standing(snapshot, MEMBER_OF, "target", list(by_node))
    found = found[np.lexsort((edges["slot"][found], edges["clock"][found]))]
    # Two merged stores may each have placed a fact. The later placing holds.
    home = dict(zip(edges["source"][found].tolist(), edges["target"][found].tolist(), strict=True))
    rows = np.sort(current(snapshot, snapshot.rows_of(list(home))))
    for row, node in zip(rows.tolist(), versions["node"][rows].tolist(), strict=True):
        by_node[home[node]].members.append(row)
    return list(by_node.values())


def _is_within(category: Category | None, other: Category) -> bool:
    return category is not None and (category is other or _is_within(category.parent, other))


def named(reader: Reader, name: int | str) -> list[Category]:
    """By label, id or `node_id`."""
    known, wanted = load(reader.snapshot, reader.scope().projects), str(name).strip().casefold()
    found = [c for c in known if wanted in (c.label.casefold(), c.entity.id, str(c.entity.node_id))]
    if not found:
        labels = "; ".join(category.label for category in known[:20]) or "none yet"
        raise invalid(f"There is no category {wanted[:100]!r}. The categories are: {labels}.")
    return found


def boosted_nodes(reader: Reader, name: int | str) -> Array:
    """The nodes of the facts in a category and in those below it."""
    rows = integers([row for category in named(reader, name) for row in category.all_members])
    return integers(reader.snapshot.catalog.versions["node"][rows])


def membership(category: Entity, removed: bool = False) -> Tie:
    return Tie(MEMBER_OF, category, weight=MEMBERSHIP_WEIGHT, removed=removed)


def closeness(space: Meanings, depth: int) -> float:
    """The mean cosine that holds a category together. Facts on one topic are far from twins."""
    return (0.21 if space.by_model else 0.17) + 0.16 * depth


class Placement:
    """Facts and categories in one space. The facts come first in `space`."""

    def __init__(
        self, snapshot: Snapshot, facts: Sequence[Entity], known: list[Category], most_computed: int
    ) -> None:
        samples = [_spread(category.all_members) for category in known]
        members = snapshot.entities(row for sample in samples for row in sample)
        self.known, self.space = known, meanings(snapshot, [*facts, *members], most_computed)
        ends = np.cumsum([len(facts), *map(len, samples)])
        self.centres = np.zeros((len(known), self.space.vectors.shape[1]), np.float32)
        for at in range(len(known)):
            self.centres[at] = self.space.centre(np.arange(ends[at], ends[at + 1]))
        self._needed = np.array([closeness(self.space, category.depth) for category in known])

    def best_for(self, fact: int) -> Category | None:
        cosines = self.centres @ self.space.vectors[fact]
        fitting = (cosines >= self._needed).nonzero()[0]
        return self.known[fitting[cosines[fitting].argmax()]] if len(fitting) else None


def _spread(rows: list[int]) -> list[int]:
    return rows[:: -(-len(rows) // _SAMPLED_MEMBERS) or 1]


def label_for(
    snapshot: Snapshot, facts: Sequence[Entity], parent_label: str = ""
) -> tuple[str, list[Entity]]:
    """The words that most set these facts apart, and the facts that they were taken from."""
    taken = topic_words(parent_label)
    sources: dict[str, tuple[str, Entity]] = {}
    counts = Counter[str]()
    for fact in facts:
        for terms, word in topic_words(derived.content(fact)).items():
            if terms not in taken and any(map(str.isalpha, word)):
                sources.setdefault(terms, (word[:_LABEL_WORD_CHARACTERS], fact))
                counts[terms] += 1
    rarity = snapshot.projection.text.rarity({terms.split()[-1] for terms in counts})
    least = 2 if max(counts.values(), default=0) > 1 else 1
    ranked = sorted(
        (terms for terms, count in counts.items() if count >= least),
        key=lambda terms: -(counts[terms] ** 1.5) * rarity[terms.split()[-1]],
    )
    chosen = [sources[terms] for terms in ranked[:_LABEL_WORDS]]
    label = ", ".join(word.lower() if word.istitle() else word for word, _ in chosen)
    return label or parent_label or "miscellaneous", [fact for _, fact in chosen]
