"""The lines of a JSON Lines file, however it was saved."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from typing import Any


def numbered(file: Any, limit: int) -> Iterator[tuple[int, bytes | None]]:
    """Each line that is not blank, in UTF-8; None for one over the limit. Closes the binary file."""
    stream = BufferedReader(file)
    encoding = json.detect_encoding(stream.peek()[:4].lstrip(b"\0"))  # A crash can leave zeros.
    # Latin-1 carries UTF-8 through byte for byte, so a bad byte costs only its own line.
    reading, giving = ("latin-1", "latin-1") if "8" in encoding else (encoding, "utf-8")
    with TextIOWrapper(stream, reading, errors="replace") as text:
        for number, line in enumerate(iter(lambda: text.readline(limit), ""), 1):
            if len(line) == limit and not line.endswith("\n"):
                yield number, None
                while line and not line.endswith("\n"):
                    line = text.readline(limit)
            elif (data := line.encode(giving).removeprefix(BOM_UTF8)) and not data.isspace():
                yield number, data
