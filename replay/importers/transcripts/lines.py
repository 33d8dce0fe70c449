"""The records of a JSON Lines file that may be compressed, damaged, or still being written."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import zstandard

from eventstore import times
from eventstore.loose import UNREADABLE, decoded, mended
from replay import json_lines
from replay.importers.job import Job

T = TypeVar("T")

LINE_BYTES = 64 << 20
_PEEKED_BYTES = 1 << 18
_OPENING_LINES = 8
_LINES_A_REPORT = 2_000


def opening(path: Path) -> Iterator[dict[str, Any]]:
    """The first few objects, if the file starts like JSON Lines. Its first line may be cut."""
    if not path.is_file():
        return
    with (
        path.open("rb") as file,
        BufferedReader(_plain(file), _PEEKED_BYTES) as stream,
        suppress(zstandard.ZstdError),
    ):
        if re.match(rb'(?:\xef\xbb\xbf)?\s*+(?:.*+\s++)?\{[ \t]*"', stream.peek()):
            for _, line in islice(json_lines.numbered(stream, LINE_BYTES), _OPENING_LINES):
                if line and isinstance(found := decoded(line), dict):
                    yield found


def records(path: Path, shape: type[T], job: Job) -> Iterator[T]:
    """A line that cannot be read is counted, and costs nothing but itself."""
    decode, number, reported = msgspec.json.Decoder(shape).decode, 0, 0
    with path.open("rb") as file:
        try:
            for number, line in json_lines.numbered(_plain(file), LINE_BYTES):
                try:
                    record: T | None = decode(line or b"")
                except UNREADABLE:
                    record = _second_try(line, decode, f"{path}, line {number}", job)
                if record is not None:
                    yield record
                if not number % _LINES_A_REPORT:
                    job.advance(file.tell() - reported)
                    reported = file.tell()
        except zstandard.ZstdError as error:
            job.skip("bad line", f"{path}, after line {number}: the rest is damaged ({error})")
    job.advance(path.stat().st_size - reported)


class Clock:
    """A record whose time cannot be read is taken to follow the one before it at once."""

    def __init__(self, path: Path) -> None:
        self._last = path.stat().st_mtime_ns // 1000

    def at(self, timestamp: Any) -> int:
        with suppress(TypeError, ValueError, OverflowError):
            self._last = times.from_datetime(datetime.fromisoformat(timestamp))
        return self._last


def _plain(file: BufferedReader) -> Any:
    if file.peek().startswith(zstandard.FRAME_HEADER):
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    return file


def _second_try(line: bytes | None, decode: Callable[[bytes], T], where: str, job: Job) -> T | None:
    if line is None:
        job.skip("bad line", f"{where}: it is over the limit of {LINE_BYTES >> 20} MiB")
        return None
    try:
        return decode(mended(line))
    except msgspec.ValidationError:
        job.skip("record of an unknown shape")
    except UNREADABLE as error:
        reason = "bad line" if line.endswith(b"\n") else "half-written last line"
        job.skip(reason, f"{where}: it is not JSON ({error})")
    return None
