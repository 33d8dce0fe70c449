"""Which memories each session was shown. Best effort and unchained; it holds no query text."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import Struct

from eventstore import disk, times
from eventstore.log import Log

FOLDER = "shown"


class Showing(Struct, omit_defaults=True):
    at: int
    seq: int  # What the store knew when it answered.
    session: str
    tool: str
    nodes: list[int]  # Hashes of keys, so nothing here needs erasing when a memory is purged.
    client: str | None = None


def record(log: Log, showing: Showing) -> None:
    """A read never fails because its showing could not be noted."""
    path = log.folder.joinpath(FOLDER, _file_name(showing.at))
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
        with path.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(showing) + b"\n")


def read(
    log: Log, session: str | None = None, node: int | None = None, after: int = 0
) -> Iterator[Showing]:
    """Oldest first, without any line that a crash tore. Optionally of one session, or one node."""
    decoder = msgspec.json.Decoder(Showing)
    sign = b"" if (sought := node or session) is None else msgspec.json.encode(sought)
    for path in (path for path in _files(log) if path.name >= _file_name(after)):
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                if sign not in line:
                    continue
                try:
                    showing = decoder.decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue
                is_sought = session in (None, showing.session) and (
                    not node or node in showing.nodes
                )
                if is_sought and showing.at > after:
                    yield showing


def copy(log: Log, target: Log, seq: int) -> None:
    """Those that the store had made by a seq."""
    (folder := target.folder / FOLDER).mkdir(exist_ok=True)
    for day, made in groupby((s for s in read(log) if s.seq <= seq), lambda s: _file_name(s.at)):
        with (folder / day).open("ab") as file:
            file.writelines(msgspec.json.encode(showing) + b"\n" for showing in made)


def _file_name(at: int) -> str:
    return f"{times.iso(at)[:10]}.jsonl"


def rewrite(log: Log, change: Callable[[bytes], bytes]) -> None:
    """Pass each line through `change`, for a purge. The caller holds the log's lock."""
    for scratch in (log.folder / FOLDER).glob("*.tmp"):
        scratch.unlink()
    for path in _files(log):
        lines = path.read_bytes().splitlines(keepends=True)
        if (changed := list(map(change, lines))) != lines:
            disk.write_atomically(path, changed)


def _files(log: Log) -> list[Path]:
    return sorted((log.folder / FOLDER).glob("*.jsonl"))
