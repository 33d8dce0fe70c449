"""What is asked of the pipeline, and what it gives back."""

from collections.abc import Collection, Sequence
from typing import Any, Final

from msgspec import Struct

from projections.entity import Entity
from projections.retrieval.reading import Reading
from projections.snapshot import Scope

TEXT: Final = "text"  # BM25.
VECTOR: Final = "vector"
GRAPH: Final = "graph"  # Edges from the anchors, and from the best hits.
CONVERSATION: Final = "conversation"  # An episode's neighbours and session.
TIME: Final = "time"  # A date that the query names.
SIGNALS: Final = frozenset({TEXT, VECTOR, GRAPH, CONVERSATION, TIME})


class Request(Struct, frozen=True):
    query: str
    scope: Scope
    limit: int
    anchors: Sequence[Entity] = ()
    signals: frozenset[str] = SIGNALS
    floor: bool = True  # Whether what is not relevant is left out.
    # A listing has every match of the words, superseded and repeated ones too.
    listing: bool = False
    boosted: Collection[int] = ()  # Nodes to favour.


class Hit(Struct):
    entity: Entity
    score: float
    reasons: dict[str, float]  # What each signal added to the score, or multiplied it by.
    similarity: float  # Its cosine to the query, or 0 without vectors.
    reading: Reading  # Of what matched, which `entity` may have superseded.
    marks: dict[str, Any] = {}
    duplicates: list[str] = []  # The ids of older hits that say the same.

    @property
    def coverage(self) -> float:
        return self.reading.coverage
