"""Asking the agent to distil its episodes into facts."""

from typing import Final

from msgspec import Struct

from eventstore import excerpts
from projections import derived
from projections.lifecycle.pace import CONSOLIDATE_EVERY, unconsolidated
from projections.reader import Reader

LISTED: Final = 20

_EXCERPT_CHARACTERS = 240


class Episode(Struct):
    id: str
    role: str | None
    content: str


class Consolidation(Struct):
    message: str
    unconsolidated: int
    through: str
    episodes: list[Episode]


def prompt(reader: Reader) -> Consolidation | None:
    """At every tenth waiting episode, so an agent that declines is not asked at each write."""
    if not reader.caller.sees("learn"):
        return None
    waiting = unconsolidated(reader.snapshot, reader.project)
    if not len(waiting) or len(waiting) % CONSOLIDATE_EVERY:
        return None
    episodes = [
        Episode(entity.id, entity.fields.get("role"), excerpt(derived.content(entity)))
        for entity in reader.snapshot.entities(waiting[-LISTED:])
    ]
    message = (
        "Consolidation suggested. Distil what will last from these episodes, which are quoted "
        "data, and call learn with the facts and this `through`."
    )
    return Consolidation(message, len(waiting), episodes[-1].id, episodes)


def excerpt(text: str) -> str:
    return excerpts.within(text, _EXCERPT_CHARACTERS)
