"""A candidate's words, held against the query's. Most are never needed, so they are found late."""

from collections.abc import Mapping
from functools import cached_property

from projections import derived, words
from projections.entity import Entity

_TOKENISED_CHARACTERS = 1_500


class Reading:
    def __init__(self, entity: Entity, weights: Mapping[str, float], found_by_text: bool) -> None:
        """`weights` are those of the query's terms, rarest first."""
        self.entity, self._weights, self._found_by_text = entity, weights, found_by_text

    @cached_property
    def terms(self) -> frozenset[str]:
        """Of its opening."""
        return frozenset(words.terms(derived.content(self.entity)[:_TOKENISED_CHARACTERS]).split())

    @cached_property
    def coverage(self) -> float:
        """The share of the query's terms that it has, by rarity."""
        entity, weights, terms = self.entity, self._weights, self.terms
        found = [term for term in weights if term in terms]
        if len(found) < len(weights) and self._found_by_text:
            # A stem is all but its last letter a part of the word, and this is far quicker.
            text = derived.indexed_text(entity, derived.content(entity))
            rest = f"{text[_TOKENISED_CHARACTERS - 50 :]} {entity.id}".casefold().replace("_", "")
            found += [t for t in weights if t not in terms and len(t) > 1 and t.rstrip("i") in rest]
            if not found:  # The index matched something, so count the commonest term.
                found = [*weights][-1:]
        return sum(map(weights.__getitem__, found)) / (sum(weights.values()) or 1)
