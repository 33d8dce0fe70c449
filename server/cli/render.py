"""A result as a person reads it, or as JSON or EDN."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import msgspec

from server.cli.terminal import visible

_NARROWEST_COLUMN = 24
_NOT_TABULATED = ("node_id", "db/id")


def render(result: Any, style: str | None) -> str:
    data = msgspec.to_builtins(result)
    if style == "json":
        return msgspec.json.format(msgspec.json.encode(data)).decode()
    if style == "edn":
        from projections.vocabularies import edn

        return edn.render(data)
    return "\n".join(_lines(data))


def _lines(data: dict[str, Any]) -> Iterator[str]:
    simple = {visible(key): value for key, value in data.items() if not _is_block(value)}
    width = max(map(len, simple), default=0)
    for key, value in simple.items():
        yield f"{key:<{width}}  " + _cell(value).replace("\n", "\n" + " " * (width + 2))
    for key, value in data.items():
        if _is_block(value):
            yield f"\n{visible(key)}:" if simple or len(data) > 1 else f"{visible(key)}:"
            block = table(value) if isinstance(value, list) else "\n".join(_lines(value))
            yield textwrap.indent(block, "  ")


def _is_block(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and bool(value)


def table(rows: list[dict[str, Any]]) -> str:
    """Wrapped to the terminal by narrowing the widest columns. Ids are never broken."""
    from tabulate import tabulate

    rows = _with_short_origins(rows)
    keys = [k for k in dict.fromkeys(key for row in rows for key in row) if k not in _NOT_TABULATED]
    cells = [[_cell(row.get(key, "")) or " " for key in keys] for row in rows]
    headers = [visible(key).removeprefix("entity/") for key in keys]
    widths = [
        max(len(line) for row in cells for line in row[at].split("\n")) for at in range(len(keys))
    ]
    room = (shutil.get_terminal_size().columns if sys.stdout.isatty() else 160) - 2 * len(keys)
    flexible = [at for at, key in enumerate(keys) if not key.endswith(("id", "_at", "-at"))]
    while flexible and sum(widths) > room:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_COLUMN:
            break
        widths[widest] = max(min(widths[widest] - 1, room), _NARROWEST_COLUMN)
    wrapped = [
        [_wrap(cell, width) for cell, width in zip(row, widths, strict=True)] for row in cells
    ]
    return tabulate(wrapped, headers, disable_numparse=True)


def _with_short_origins(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """In full, an origin takes more room than its memory. `-f json` and `show` have it all."""
    origins = [row.get("origin") for row in rows]
    if not all(isinstance(origin, dict) and "via" in origin for origin in origins):
        return rows
    is_mixed = len({row["origin"].get("project_id") for row in rows}) > 1

    def short(origin: dict[str, str]) -> str:
        parts = [origin.get("at", "")[:10], (origin.get("author") or "").partition(" <")[0]]
        parts += [origin["via"], origin.get("project_id", "") if is_mixed else ""]
        return ", ".join(filter(None, parts))

    return [row | {"origin": short(row["origin"])} for row in rows]


def _wrap(cell: str, width: int) -> str:
    return "\n".join(
        textwrap.fill(line, max(width, 1), break_on_hyphens=False) for line in cell.split("\n")
    )


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value)) or "-"
    if isinstance(value, dict):
        return ", ".join(f"{visible(key)}: {_cell(item)}" for key, item in value.items()) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else visible(str(value))
