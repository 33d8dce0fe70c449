"""Whether recorded runs bear out what an agent says that it checked."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Final, Literal

from msgspec import Struct

from eventstore import times
from projections import graph
from projections.draft import Draft
from projections.entity import Entity
from projections.snapshot import Scope

Stated = Literal["tests_passed", "build_success", "manual_check", "unverified", "tests_failed"]
Standing = Literal["verified", "claim", "contradicted", "unverified"]

CHECKED_BY: Final = "checked_by"

_WINDOW = 6 * 3600 * times.SECOND
_RUNS_READ = 1_000
# When a run bears it out, and when it is only the agent's word.
_CONFIDENCE: Final = {"tests_passed": (0.95, 0.85), "build_success": (0.85, 0.8)}
_UNCHECKED_CONFIDENCE: Final = {"manual_check": 0.75}
_LEAST_CONFIDENCE = 0.6

_LAUNCHER = re.compile(
    r"(?:(?:\w+=\S*|env|time|timeout \S+|npx|bunx|uvx|bundle exec|(?:ba|z)?sh"
    r"|(?:uv|poetry|pipenv|pdm|hatch|pnpm|yarn|coverage) (?:run|exec)(?: -m)?"
    r"|(?:\S*/)?python[\d.]*(?: -[A-Za-ln-z])*(?: -m)?) )*(?:\S*/)?"
)
_TASK_RUNNER = (
    r"(?:npm|pnpm|yarn|bun|deno|go|cargo|dotnet|swift|mix|make|just|rake|rails|mvnw?|gradlew?|sbt"
    r"|bazel|zig|run|manage\.py)"
)
_COMMANDS: Final = {
    "tests_passed": re.compile(
        r"(?:py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|playwright test"
        r"|node --test|(?:run[_-]?)?tests?\.(?:sh|py)"
        rf"|{_TASK_RUNNER}(?: (?:run|clean|-\S+))* (?:test|nextest|check|verify|spec)[\w:-]*)(?: |$)"
        r"(?<!cargo check )(?<!cargo check)"
    ),
    "build_success": re.compile(
        r"(?:tsc|ninja|gcc|g\+\+|clang|javac|rustc|build|cmake --build|docker build|uv build|make(?=$| -j)"
        rf"|{_TASK_RUNNER}(?: (?:run|clean|-\S+))* (?:build|compile|package|assemble|all)[\w:-]*)(?: |$)"
    ),
}
_PHASES: Final = {"tests_passed": "test", "build_success": "build"}
_RUNS_NOTHING = re.compile(r" --(?:help|version|collect-only|co|list|listTests|no-run|dry-run)\b")


class Verdict(Struct):
    stated: Stated
    standing: Standing
    confidence: float
    reason: str
    runs: list[Entity] = []


def verify(draft: Draft, stated: Stated, files: Sequence[Entity], task: str) -> Verdict:
    if stated not in _CONFIDENCE:
        standing: Standing = "unverified" if stated == "unverified" else "claim"
        confidence = _UNCHECKED_CONFIDENCE.get(stated, _LEAST_CONFIDENCE)
        return Verdict(stated, standing, confidence, "No run was looked for.")
    borne_out, claimed = _CONFIDENCE[stated]
    runs = _latest_runs(draft, stated, _last_edit(draft, files), task)
    failed = [run for run in runs if run.fields["status"] == "failed"]
    if not runs:
        reason = f"No {_PHASES[stated]} run is recorded since the files last changed."
        return Verdict(stated, "claim", claimed, reason)
    if not failed:
        return Verdict(stated, "verified", borne_out, f"{runs[0].id} passed.", runs[:5])
    reason = f"{failed[0].id} failed, and has not passed since."
    if failed[0] is runs[0]:
        return Verdict(stated, "contradicted", _LEAST_CONFIDENCE, reason, failed[:5])
    return Verdict(stated, "claim", claimed, reason, failed[:5])


def _latest_runs(draft: Draft, stated: Stated, since: int, task: str) -> list[Entity]:
    """The last run of each command here, newest first. A run of a whole suite stands for its parts."""
    snapshot = draft.snapshot
    rows = snapshot.rows_in(Scope(draft.project.members, ["tool-run"]))
    ran = snapshot.catalog.versions["updated"][rows]
    rows = rows[(ran >= max(since, draft.at - _WINDOW)) & (ran <= draft.at)]
    recent = snapshot.entities(rows[-_RUNS_READ:][::-1])
    latest: dict[str, Entity] = {}
    for run in sorted(recent, key=lambda run: -run.updated_at):
        here = run.by.worktree in (None, draft.by.worktree)
        if not here or (check := _check_in(run, stated)) is None:
            continue
        # What vouched for another task was run before this one began.
        vouched = graph.linked(snapshot, run, CHECKED_BY, incoming=True)
        if vouched and not any(task in str(node.fields.get("name")) for node in vouched):
            break
        if not any(f"{check} ".startswith(f"{later} ") for later in latest):
            latest[check] = run
    return list(latest.values())


def _check_in(run: Entity, stated: Stated) -> str | None:
    """The check that the run's exit code speaks for. That of `pytest | tail` speaks for none."""
    command = str(run.fields.get("command", ""))[:5_000]
    if run.fields.get("status") not in ("success", "failed") or _RUNS_NOTHING.search(command):
        return None
    # The line's end stays, or a comment would run on over the lines after it.
    script = command.strip().replace("\\\n", "").replace("\n", "\n; ")
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return None
    steps: list[list[str]] = [[]]
    for word in words:
        if word == "||" and run.fields["status"] == "success":
            steps = [[word]]  # What follows it may not have run.
        elif word in (";", "|", "|&", "||", "&"):
            steps = [[]]
        elif word == "&&":
            steps.append([])
        else:
            steps[-1].append(word)
    for step in map(" ".join, steps):
        program = step[launcher.end() :] if (launcher := _LAUNCHER.match(step)) else step
        if _COMMANDS[stated].match(program):
            return re.sub(r" (?:-[qvxs]+|--quiet|--verbose|2 >& 1)(?= |$)", "", program)
    return command if run.fields.get("phase") == _PHASES[stated] else None


def _last_edit(draft: Draft, files: Sequence[Entity]) -> int:
    edits = []
    if checkout := draft.caller.checkout:
        for file in files:
            with suppress(OSError, ValueError):
                edits.append((checkout.root / file.fields["path"]).stat().st_mtime_ns // 1000)
    return max((edit for edit in edits if edit <= draft.at), default=0)
