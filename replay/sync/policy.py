"""Which entities are shared."""

from collections.abc import Callable, Iterator
from typing import Final

from eventstore import builders
from projections.entity import Entity
from projections.lifecycle.relations import DERIVED_FROM
from projections.projects import Project
from projections.snapshot import Snapshot
from projections.vocabularies.concepts import CONCEPT, slug
from replay.sync.scrubbing import Scrubber

SHARED_TYPES: Final = frozenset({"concept", "decision", "constraint", "procedure", "incident"})
# What shared memories are about. Such an entity's name goes with them, and nothing else of it.
PLACE_TYPES: Final = frozenset({"file", "symbol"})
NEVER_SHARED_TYPES: Final = frozenset({"project", "worktree"})

SHARED: Final = "$shared"
PRIVATE: Final = "$private"  # This store's own choice: it neither leaves nor is taken in.
SHARE_TOOL: Final = "share"  # Its events restate the whole entity.


def is_meant_to_share(entity: Entity) -> bool:
    if entity.fields.get(PRIVATE) or entity.type in NEVER_SHARED_TYPES:
        return False
    return entity.fields.get(SHARED, entity.type in SHARED_TYPES) is True


def is_outside(path: str) -> bool:
    normal = builders.canonical_path(path)
    return f"{normal}/".startswith(("/", "../", "~/")) or normal[1:3] == ":/"


class Policy:
    def __init__(
        self,
        snapshot: Snapshot,
        project: Project,
        scrubber: Scrubber,
        is_known: Callable[[int], bool] = lambda node: False,
    ) -> None:
        """`is_known` says whether the remote has an entity already, and so its id."""
        self._is_known = is_known
        self._snapshot, self._members, self._scrubber = snapshot, project.members, scrubber
        self._obstacles: dict[int, str | None] = {}
        self._nameable: dict[int, bool] = {}

    def shares(self, entity: Entity) -> bool:
        return (
            entity.project in self._members
            and is_meant_to_share(entity)
            and not self.obstacle(entity)
        )

    def obstacle(self, entity: Entity) -> str | None:
        """Why it must stay here even if it is meant to be shared."""
        if entity.node not in self._obstacles:
            problem = None
            if not self._has_clean_name(entity):
                problem = "its id gives away a path or this machine's name"
            elif above := self._private_ancestor(entity):
                problem = f"its id holds the name of {above.id}, which is private"
            elif source := self._private_source(entity):
                problem = f"it was drawn from {source.id}, which is private"
            self._obstacles[entity.node] = problem
        return self._obstacles[entity.node]

    def may_name(self, node: int) -> bool:
        """Whether a shared event may point at it. One that is not written yet has no secrets."""
        if node not in self._nameable:
            entity = self._snapshot.at_node(node, hidden=True)
            self._nameable[node] = entity is None or self._is_place(entity) or self.shares(entity)
        return self._nameable[node]

    def _is_place(self, entity: Entity) -> bool:
        return (
            entity.type in PLACE_TYPES
            and entity.project in self._members
            and not entity.fields.get(PRIVATE)
            and self._has_clean_name(entity)
        )

    def _has_clean_name(self, entity: Entity) -> bool:
        path = str(entity.fields.get("path", "")) if entity.type in PLACE_TYPES else ""
        is_clean = not is_outside(path) and self._scrubber.text(entity.key) == entity.key
        return is_clean and not any(map(self._is_named_after_a_path, self._lineage(entity)))

    def _is_named_after_a_path(self, concept: Entity) -> bool:
        """Its id spells the name that it first had, where no pattern would know a path again."""
        first = self._snapshot.entities(self._snapshot.history(concept.node)[:1])
        name = str((first or [concept])[0].fields.get("name", ""))
        is_spelt = concept.key.rpartition("/")[2].startswith(slug(name)[:100])
        return is_spelt and self._scrubber.text(name) != name and not self._is_known(concept.node)

    def _lineage(self, entity: Entity) -> Iterator[Entity]:
        """A concept, then those that it was made under, whose ids its own starts with."""
        key = entity.key if entity.type == CONCEPT else ""
        while key:
            if concept := self._snapshot.entity(entity.project, key, hidden=True):
                yield concept
            key = key.rpartition("/")[0]

    def _private_ancestor(self, entity: Entity) -> Entity | None:
        above = (concept for concept in self._lineage(entity) if concept.key != entity.key)
        return next((concept for concept in above if concept.fields.get(PRIVATE)), None)

    def _private_source(self, entity: Entity) -> Entity | None:
        """Removing the link does not change where the text came from, so every link counts."""
        edges, codes = self._snapshot.catalog.edges, self._snapshot.catalog.codes
        seen, pending = {entity.node}, [entity.node] if codes.of(DERIVED_FROM) >= 0 else []
        while pending:
            rows = edges.find("source", pending.pop())
            drawn_from = edges["target"][rows[edges["relation"][rows] == codes.of(DERIVED_FROM)]]
            for node in sorted(set(drawn_from.tolist()) - seen):
                seen.add(node)
                source = self._snapshot.at_node(node, hidden=True)
                if source is None or self._is_place(source):
                    continue
                if source.project not in self._members or not is_meant_to_share(source):
                    return source
                pending.append(node)
        return None
