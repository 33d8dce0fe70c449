"""JSON that other programs wrote, whose shape and encoding cannot be relied on."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

import msgspec

UNREADABLE: Final = (ValueError, RecursionError)


def decoded(source: str | bytes | msgspec.Raw) -> Any:
    """None if it is not JSON."""
    with suppress(*UNREADABLE):
        return msgspec.json.decode(source)
    with suppress(*UNREADABLE):
        return msgspec.json.decode(mended(source))
    return None


def mended(source: str | bytes | msgspec.Raw) -> bytes:
    """JavaScript cuts text in the middle of a character, and a strict parser refuses the half."""
    import json  # Few hooks need it.

    whole = source if isinstance(source, str) else bytes(source).decode(errors="replace")
    return json.dumps(json.loads(whole, strict=False), ensure_ascii=False).encode(errors="replace")


def clean(text: str) -> str:
    """Without any half of a character."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def mapping(value: Any) -> dict[str, Any]:
    """An object, which may have come as JSON text. Anything else is an empty one."""
    if isinstance(value, msgspec.Raw) or (isinstance(value, str) and value.startswith("{")):
        value = decoded(value)
    return value if isinstance(value, dict) else {}


def code(value: Any) -> int | None:
    """An exit code."""
    return value if type(value) is int and abs(value) < 2**32 else None


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def first_text(values: Mapping[str, Any], *names: str) -> str:
    return next(filter(None, (text(values.get(name)) for name in names)), "")


def text_of(content: Any) -> str:
    """Of a string, a block or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    return text(content.get("text") if isinstance(content, dict) else content)


def strings(value: Any) -> list[str]:
    """Of a list, or of one bare value."""
    items = value if isinstance(value, list) else [value]
    texts = (clean(str(item)).strip() for item in items if isinstance(item, str | int | float))
    return list(dict.fromkeys(filter(None, texts)))
