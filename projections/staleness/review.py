"""The marks that staleness puts on a memory, and which memories need another look."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from projections import derived, graph
from projections.entity import Entity
from projections.reader import Reader, present
from projections.staleness import branches
from projections.staleness.stamps import FLAGGED
from projections.staleness.verdicts import (
    CHANGED,
    FRESH,
    GONE,
    Stamp,
    Verdict,
    commits_since,
    judge,
    stamps_in,
)
from projections.staleness.worktree import Worktree, worktree_for

STALE = (GONE, CHANGED, "flagged")  # The worst first.

_CODE_SHOWN = 5
# Statuses of what is finished with, so that it matters little whether its code has moved on.
_SETTLED = frozenset(
    {"done", "closed", "cancelled", "resolved", "superseded", "discarded", "promoted", "expired"}
)
_HISTORY_TYPES = frozenset({"patch", "event", "link", "evidence", "candidate"})


def code_marks(reader: Reader, entity: Entity, detail: bool) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if reader.caller.checkout and not reader.historical:
        scope, branch = branches.standing(reader, entity)
        judged = verdicts(reader, entity)
        if scope == branches.OTHER_BRANCH:
            found["branch"] = branch
            if any(verdict.state != FRESH for _, _, verdict in judged):
                judged = []  # Its code is on that branch, so the files here say nothing about it.
        if judged:
            states = {verdict.state for _, _, verdict in judged}
            found["staleness"] = states.pop() if len(states) == 1 else CHANGED
            notable = [j for j in judged if j[2] != (FRESH, j[1].path, j[1].symbol)]
            if notable and detail:
                found["code"] = [_described(*one) for one in notable[:_CODE_SHOWN]]
    if doubt := entity.fields.get(FLAGGED):
        found["stale_reason"] = doubt
        if found.get("staleness") not in STALE:
            found["staleness"] = "flagged"
    return found


def verdicts(reader: Reader, entity: Entity) -> list[tuple[Worktree, Stamp, Verdict]]:
    """A memory that cites a symbol and its file is about that symbol."""
    stamps = [stamp for _, stamp in stamps_in(entity.fields)]
    narrowed = {stamp.path for stamp in stamps if stamp.symbol}
    return [
        (tree, stamp, judge(tree, stamp))
        for stamp in stamps
        if (stamp.symbol or stamp.path not in narrowed)
        and (tree := worktree_for(reader, stamp.project or entity.project))
    ]


def needing_review(
    reader: Reader, paths: Sequence[str] = (), types: list[str] | None = None
) -> list[tuple[int, str]]:
    """The rows of standing memories that are stale, and how: the worst first, then the newest."""
    snapshot, found, states = reader.snapshot, [], {}
    compares_code = reader.caller.checkout and not reader.historical
    rows = snapshot.labelled(derived.STAMPED if compares_code else derived.DOUBTED)
    rows = graph.newest_first(snapshot, rows[snapshot.row_filter(reader.scope(types)).keep(rows)])

    @cache  # Most memories share their stamps with others, and most stamps are fresh.
    def has_moved_on(project: str, stamp: Stamp) -> bool:
        tree = worktree_for(reader, stamp.project or project)
        return tree is not None and judge(tree, stamp).state != FRESH

    def is_suspect(project: str, kind: str, fields: dict[str, Any]) -> bool:
        if FLAGGED in fields or (not types and _is_finished_with(kind, fields)):
            return FLAGGED in fields
        return any(has_moved_on(project, stamp) for _, stamp in stamps_in(fields))

    described = snapshot.names("project", rows), snapshot.names("type", rows), snapshot.fields(rows)
    rows = rows[np.fromiter(map(is_suspect, *described), bool)]
    is_run = snapshot.catalog.versions["type"][rows] == snapshot.catalog.codes.of("tool-run")
    rows = rows[is_run | ~graph.having(snapshot, rows, graph.SUPERSEDES, incoming=True)]
    for entity in map(snapshot.catalog.entity, rows.tolist()):
        scope, doubt = branches.standing(reader, entity)[0], bool(entity.fields.get(FLAGGED))
        if (alike := (entity.project, scope, doubt, *stamps_in(entity.fields))) not in states:
            state = code_marks(reader, entity, detail=False).get("staleness")
            states[alike] = state if state in STALE and _is_under(reader, entity, paths) else None
        if state := states[alike]:
            found.append((entity.row, state))
    return sorted(found, key=lambda pair: STALE.index(pair[1]))


def _is_finished_with(kind: str, fields: dict[str, Any]) -> bool:
    return (
        kind in _HISTORY_TYPES
        or fields.get("archived") is True
        or str(fields.get("status")) in _SETTLED
    )


def _is_under(reader: Reader, entity: Entity, paths: Sequence[str]) -> bool:
    if not paths or "." in paths:
        return True
    own = [
        path
        for _, stamp, verdict in verdicts(reader, entity)
        for path in (stamp.path, verdict.path)
    ]
    return any(f"{one}/".startswith(f"{path}/") for one in own for path in paths)


def _described(tree: Worktree, stamp: Stamp, verdict: Verdict) -> dict[str, Any]:
    state, path, symbol = verdict
    is_renamed = (path, symbol) != (stamp.path, stamp.symbol)
    return present(
        path=stamp.path,
        symbol=stamp.symbol,
        state=state,
        renamed_to="#".join(filter(None, (path, symbol))) if is_renamed else None,
        commits=None if state == FRESH else commits_since(tree, stamp, verdict),
    )
