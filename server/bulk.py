"""Many tool calls from one file."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from msgspec import Struct

from eventstore.errors import HindlogError, invalid
from projections.commit import Decide, commit_many
from replay import json_lines
from server import arguments
from server.registry import Effect
from server.service import Service

_LINE_BYTES = 64 << 20
_ERRORS_KEPT = 100


class Refusal(Struct):
    line: int
    error: str


class Applied(Struct):
    applied: int = 0
    refused: int = 0
    masked: int = 0  # Writes in which a secret was masked.
    seq: int = 0
    batch: str | None = None
    errors: list[Refusal] = []


def apply(service: Service, file: BinaryIO, progress: Callable[[int], object]) -> Applied:
    result, numbers = Applied(batch=service.caller.batch), deque[int]()

    def refuse(number: int, error: HindlogError) -> None:
        result.refused += 1
        if len(result.errors) < _ERRORS_KEPT:
            result.errors.append(Refusal(number, str(error)))

    def decisions() -> Iterator[Decide[Any]]:
        for number, line in json_lines.numbered(file, _LINE_BYTES):
            if line is None:
                problem = f"It is over the limit of {_LINE_BYTES >> 20} MiB; reading stopped."
                refuse(number, invalid(problem))
                return
            progress(len(line))
            try:
                decision = _decision(service, line)
            except HindlogError as error:
                refuse(number, error)
            else:
                numbers.append(number)
                yield decision

    for outcome in commit_many(service.store, decisions()):
        number = numbers.popleft()
        if isinstance(outcome, HindlogError):
            refuse(number, outcome)
        else:
            result.applied += 1
            result.masked += bool(outcome.draft.masker.counts)
    result.errors.sort(key=lambda refusal: refusal.line)
    result.seq = service.store.read(lambda snapshot: snapshot.seq)
    return result


def _decision(service: Service, line: bytes) -> Decide[Any]:
    match arguments.parse_json(line, "The line"):
        case {"tool": str(name), "arguments": dict(sent), **rest} if not rest:
            tool = service.tool(name)
        case _:
            raise invalid('The line is not of the form {"tool": "…", "arguments": {…}}.')
    if tool.effect is not Effect.WRITE:
        raise invalid(
            f"{name} is not a plain write, so it cannot be applied in bulk. Call it by itself."
        )
    return service.decision(tool, arguments.decode(tool, sent))
