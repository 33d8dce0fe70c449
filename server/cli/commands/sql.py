"""Run one read-only SELECT over the views, and print a table, CSV or JSON."""

import csv
import io
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import msgspec

from eventstore.errors import invalid
from server.cli.shell import Shell
from server.cli.terminal import tell, visible
from server.csv_cells import FILE_BYTES, FILE_ROWS, FILE_TIMEOUT_MS, cell_text, csv_cells

if TYPE_CHECKING:
    from projections.snapshot import Snapshot
    from server.cli.tool_command import ToolCommand

FORMATS = ("table", "csv", "json", "edn")

_TABLE_ROWS = 1_000


def _tool() -> "ToolCommand":
    from server.cli.tool_command import ToolCommand

    return ToolCommand("sql")


def configure(parser: ArgumentParser) -> None:
    from projections.analytics.sandbox import MEMORY_MIB

    _tool().configure(parser)
    parser.conflict_handler = parser._optionals.conflict_handler = "resolve"
    for flag, about in {
        "max-rows": f"{_TABLE_ROWS:,} in a table, else {FILE_ROWS:,}",
        "timeout-ms": f"{FILE_TIMEOUT_MS:,}",
        "memory-mib": f"{MEMORY_MIB:,}",
    }.items():
        name = f"argument:{flag.replace('-', '_')}"
        parser.add_argument(
            f"--{flag}", dest=name, action="append", metavar="N", help=f"default: {about}"
        )


def run(options: Namespace, shell: Shell) -> int:
    from projections.analytics.sandbox import MEMORY_MIB, Budget
    from projections.reader import Reader
    from server import arguments
    from server.tools.sql import Sql, select

    command, is_table = _tool(), options.format in (None, "table")
    sent = command.arguments(options)
    budget = Budget(
        _amount("--timeout-ms", sent.pop("timeout_ms", FILE_TIMEOUT_MS)),
        _amount("--max-rows", sent.pop("max_rows", _TABLE_ROWS if is_table else FILE_ROWS)),
        _amount("--memory-mib", (getattr(options, "argument:memory_mib") or [MEMORY_MIB])[-1]),
        FILE_BYTES,
    )
    args = arguments.decode(command.tool, sent)
    assert isinstance(args, Sql)

    def answer(snapshot: "Snapshot") -> dict[str, Any]:
        found = select(Reader(snapshot, shell.caller, args.project_id), args.query, budget)
        return msgspec.structs.asdict(found) | {"seq": snapshot.seq}

    reply = shell.store.read(answer, args.as_of)
    if is_table:
        _print_table(reply["columns"], reply["rows"])
    elif options.format == "csv":
        _print_csv(reply["columns"], reply["rows"])
    else:
        shell.print(reply)
    if reply["truncated"]:
        shown = len(reply["rows"])
        more = "Raise --max-rows" if shown == budget.rows else "It is too large: select less"
        tell(f"hindlog: the result stops at {shown:,} rows. {more}, or export.")
    # A CSV file cannot say that it is cut short, so a script learns it from the status.
    return int(reply["truncated"] and options.format == "csv")


def _amount(flag: str, given: Any) -> int:
    text = str(given)
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text)):
        raise invalid(f"{flag} takes a whole number from 1 to 999999999, not {text[:40]!r}.")
    return int(text)


def _print_table(columns: list[str], rows: list[dict[str, Any]]) -> None:
    from tabulate import tabulate

    cells = [["NULL" if c is None else visible(cell_text(c)) for c in row.values()] for row in rows]
    print(tabulate(cells, list(map(visible, columns)), disable_numparse=True))


def _print_csv(columns: list[str], rows: list[dict[str, Any]]) -> None:

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")
    shown = visible if sys.stdout.isatty() else str
    csv.writer(sys.stdout).writerows(map(shown, row) for row in csv_cells(columns, rows))
