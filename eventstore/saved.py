"""The small JSON files that a store keeps beside its log."""

from pathlib import Path
from typing import TypeVar

import msgspec

from eventstore.errors import HindlogError, storage_errors

T = TypeVar("T")


def read(path: Path, kind: type[T], remedy: str) -> T | None:
    """None if there is no such file. `remedy` tells the user what to do if it is damaged."""
    with storage_errors(f"read {path.name}"):
        try:
            return msgspec.json.decode(path.read_text("utf-8-sig"), type=kind)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise HindlogError("storage", f"{path} is damaged ({error}). {remedy}") from None
