"""An episode is understood through what was said around it."""

import numpy as np

from projections.columns import Array, distinct
from projections.retrieval.scores import Scores
from projections.snapshot import Snapshot

_SEEDS = 30
_REACH = 12  # How far apart in the log two turns of one session may lie.
_SIGNS = np.array([[-1], [1]])
_WINDOW = _SIGNS[:, None] * np.arange(1, _REACH + 1)

# Shares of an episode's score.
OWN = 0.55
_SESSION = 0.34  # The best match in its session.
ANSWERS = 0.30  # The turn before it, if that asks something.
_NEARBY = {-2: 0.19, -1: 0.03, 1: 0.04, 2: 0.13}
_SUBSTANCE = 0.1  # Lost by a turn as short as "Sounds good!".


def in_conversation(snapshot: Snapshot, rows: Array) -> Array:
    versions, episode = snapshot.catalog.versions, snapshot.catalog.codes.of("episode")
    is_turn: Array = (versions["type"][rows] == episode) & (
        snapshot.projection.traits["session"][rows] != 0
    )
    return is_turn


def context(snapshot: Snapshot, own: Scores) -> tuple[Scores, Scores]:
    """What episodes gain from their neighbours and session, and what replies gain from questions."""
    traits = snapshot.projection.traits
    is_turn = in_conversation(snapshot, own.rows)
    turns = Scores(own.rows[is_turn], own.values[is_turn])
    seeds = turns.best(_SEEDS)
    if not len(seeds.rows):
        return seeds, seeds
    around = _neighbours(snapshot, seeds.rows)
    rows = np.concatenate([around[-offset] for offset in _NEARBY])
    gains = np.concatenate([seeds.values * weight for weight in _NEARBY.values()])
    nearby = Scores.of(
        np.concatenate((turns.rows, rows[rows >= 0])), np.append(turns.values * 0, gains[rows >= 0])
    )
    sessions = traits["session"][nearby.rows]
    which, best = distinct(sessions).searchsorted(sessions), np.zeros(len(sessions))
    np.maximum.at(best, which, turns.at(nearby.rows))
    brevity = np.log(200 / traits["length"][nearby.rows].clip(30, 200)) / np.log(200 / 30)
    total = nearby.values + best[which] * (_SESSION - _SUBSTANCE * brevity)
    asked = traits["asks"][seeds.rows] & (around[1] >= 0)
    return Scores(nearby.rows, total), Scores.of(around[1][asked], seeds.values[asked] * ANSWERS)


def _neighbours(snapshot: Snapshot, rows: Array) -> dict[int, Array]:
    """For each offset, the row of the turn that far from each of these, or -1."""
    sessions, versions = snapshot.projection.traits["session"], snapshot.catalog.versions
    window = rows[:, None] + _WINDOW  # By direction, row and distance.
    inside = window.clip(0, snapshot.row_limit - 1)
    same = (inside == window) & (sessions[inside] == sessions[rows][:, None])
    same &= versions["type"][inside] == versions["type"][rows][:, None]
    # A later version of an episode stands where it was edited, not where it was said.
    counts, found = (same & (versions["previous"][inside] < 0)).cumsum(axis=2), {}
    for step in (1, 2):
        distance = (counts < step).sum(axis=2) + 1
        found[-step], found[step] = np.where(distance <= _REACH, rows + _SIGNS * distance, -1)
    return found
