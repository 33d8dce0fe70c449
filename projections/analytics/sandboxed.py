"""The child process of `sandbox`: one job on standard input, its outcome on standard output."""

import faulthandler
import json
import math
import os
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from eventstore import times
from eventstore.errors import HindlogError, invalid
from projections.analytics.sandbox import (
    TAIL_TABLES,
    Budget,
    Fault,
    Job,
    Refusal,
    Rows,
    out_of_memory,
)
from projections.faults import CacheFaultError

# A WITH clause may hold DELETE or COPY, and some table functions change settings or run other SQL.
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "repeat", "unnest")
_FETCHED_ROWS = 100


def confine(connection: duckdb.DuckDBPyConnection, budget: Budget) -> None:
    connection.execute(
        f"SET memory_limit = '{budget.memory_mib:d}MiB'; SET TimeZone = 'UTC';"
        "SET enable_progress_bar = false; SET enable_external_access = false;"
        "SET lock_configuration = true"
    )


def select(connection: duckdb.DuckDBPyConnection, query: str, budget: Budget) -> Rows:
    """The query's rows as JSON values, if it does nothing but read."""
    try:
        _check(connection, query)
        return _fetch(connection.execute(query), budget)
    except (duckdb.OutOfMemoryException, MemoryError):
        raise out_of_memory(budget) from None
    except duckdb.PermissionException:
        raise invalid("A query cannot read files or reach the network. " + _views()) from None
    except duckdb.CatalogException as error:
        raise invalid(f"{str(error).splitlines()[0][:300]} {_views()}") from None
    except (duckdb.ParserException, duckdb.BinderException) as error:
        raise invalid(str(error)[:1000]) from None
    except (duckdb.Error, OverflowError) as error:
        raise HindlogError("runtime", str(error)[:1000]) from None
    except RecursionError:
        raise invalid("The query or its result is nested too deep. Flatten it.") from None


def _views() -> str:
    from projections.tables import VIEWS

    return f"The views are {', '.join(VIEWS)}; DESCRIBE one to see its columns."


def _check(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    [(serialized,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    tree = json.loads(serialized)
    if tree.get("error_type") == "parser":
        raise invalid(f"The query is not valid SQL: {tree['error_message'][:600]}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise invalid("SQL here is read-only: send exactly one SELECT.")
    for part in _objects(tree):
        kind = str(part.get("type"))
        if kind.endswith("_NODE") and kind not in _READING_NODES:
            raise invalid(f"SQL here is read-only, so it cannot hold {kind.partition('_')[0]}.")
        if kind == "TABLE_FUNCTION":
            name = part["function"].get("function_name", "")
            if name.lower() not in _TABLE_FUNCTIONS:
                raise invalid(
                    f"The table function {name[:80]} is not allowed. "
                    f"These are: {', '.join(_TABLE_FUNCTIONS)}. {_views()}"
                )


def _objects(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        if isinstance(part := waiting.pop(), dict):
            yield part
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part


def _fetch(result: duckdb.DuckDBPyConnection, budget: Budget) -> Rows:
    columns = [column[0] for column in result.description]
    is_json = [str(column[1]) == "JSON" for column in result.description]
    rows: list[list[Any]] = []
    room = budget.result_bytes
    while fetched := result.fetchmany(_FETCHED_ROWS):
        for cells in fetched:
            row = [
                _from_json(cell) if parse and cell else _plain(cell)
                for cell, parse in zip(cells, is_json, strict=True)
            ]
            room -= len(msgspec.json.encode(row))
            if room < 0 and not rows:
                raise invalid(
                    f"One row is over {budget.result_bytes >> 20} MiB. Select less of it."
                )
            if room < 0 or len(rows) == budget.rows:
                result.abort()
                return Rows(columns, rows, truncated=True)
            rows.append(row)
    return Rows(columns, rows, truncated=False)


def _from_json(text: str) -> Any:
    """DuckDB's JSON allows more than Python's, such as `inf`. That stays as text."""
    try:
        return _plain(json.loads(text))
    except ValueError:
        return text


def _plain(cell: Any) -> Any:
    if cell is None or isinstance(cell, str | int):
        return cell
    if isinstance(cell, float | Decimal):
        return float(cell) if math.isfinite(cell) else str(cell)
    if isinstance(cell, datetime):
        return times.iso(times.from_datetime(cell))
    if isinstance(cell, dict):
        return {str(_plain(key)): _plain(item) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    return str(cell) if isinstance(cell, timedelta) else msgspec.to_builtins(cell)


def _connect(job: Job) -> duckdb.DuckDBPyConnection:
    import pyarrow as pa

    from projections.tables import Relations

    relations = Relations(Path(job.saved) if job.saved else None)
    relations.move_to(job.seq, job.project_ids, job.projects)
    for table in TAIL_TABLES:
        relations.connection.register("sent", pa.ipc.open_stream(sys.stdin.buffer).read_all())
        relations.connection.execute(f"INSERT INTO {table} FROM sent")
    relations.connection.unregister("sent")
    return relations.connection


def _answer(job: Job) -> Rows | Refusal | Fault:
    try:
        connection = _connect(job)
        confine(connection, job.budget)
        # This timer needs neither the interpreter nor a living parent to end the process.
        faulthandler.dump_traceback_later(job.budget.timeout_ms / 1000, exit=True)
        return select(connection, job.query, job.budget)
    except HindlogError as error:
        return Refusal(error.error_type, str(error), error.data)
    except CacheFaultError as fault:
        return Fault(str(fault))
    finally:
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    # pyarrow would import it for nothing, so this module imports pyarrow only after this.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    outcome = _answer(msgspec.json.decode(sys.stdin.buffer.readline(), type=Job))
    sys.stdout.buffer.write(msgspec.json.encode(outcome))
    sys.stdout.buffer.flush()
    os._exit(0)  # There is nothing to save, and the caller is waiting.
