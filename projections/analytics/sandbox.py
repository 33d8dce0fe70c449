"""A user's query runs in a child process of its own, which can be killed whatever it is doing."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, Final

import msgspec
from msgspec import Struct

from eventstore.errors import HindlogError
from projections.children import command_for
from projections.faults import CacheFaultError

if TYPE_CHECKING:
    from projections.snapshot import Snapshot

MEMORY_MIB: Final = 1024
TAIL_TABLES: Final = ("event_rows", "version_rows", "edge_rows")
_PROCESS_MIB = 300  # The interpreter, its libraries and the tail, beside what the query takes.
_START_SECONDS = 120
_WATCH_SECONDS = 0.02
_SENT_ROWS = 10_000

stopping: Final = threading.Event()  # While it is set, queries are cut short.


class Budget(Struct):
    timeout_ms: int
    rows: int
    memory_mib: int = MEMORY_MIB
    result_bytes: int = 4 << 20


class Job(Struct):
    """The tail follows it, as one Arrow stream a table, so the child need not open the store."""

    saved: str | None  # The checkpoint's tables.
    seq: int
    project_ids: dict[str, str]
    projects: list[str] | None  # Keys.
    query: str
    budget: Budget


class Rows(Struct, tag="rows"):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool


class Refusal(Struct, tag="refusal"):
    error_type: str
    message: str
    data: dict[str, Any]


class Fault(Struct, tag="fault"):
    """The checkpoint is gone or damaged."""

    message: str


def run(
    snapshot: "Snapshot", query: str, budget: Budget, projects: list[str] | None = None
) -> Rows:
    """One SELECT over the views of that moment. The time budget starts once they are open."""
    import psutil

    from projections.checkpoints import TABLES_FILE

    checkpoint = snapshot.projection.checkpoint
    saved = str(checkpoint.folder / TABLES_FILE) if checkpoint else None
    job = Job(saved, snapshot.seq, dict(snapshot.directory.ids), projects, query, budget)
    deadline = time.monotonic() + _START_SECONDS + budget.timeout_ms / 1000
    command = command_for("projections.analytics.sandboxed")
    pipe = subprocess.PIPE
    with psutil.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        try:
            with suppress(OSError):  # It has ended already, and its status will say why.
                child.stdin.write(msgspec.json.encode(job) + b"\n")
                child.stdin.flush()
                _send_tail(snapshot, child.stdin)
            while (output := _output(child)) is None:
                if stopping.is_set():
                    raise HindlogError("runtime", "The query was ended, since hindlog is stopping.")
                with suppress(psutil.NoSuchProcess):
                    if _resident(child) >> 20 > budget.memory_mib + _PROCESS_MIB:
                        raise out_of_memory(budget)
                if time.monotonic() > deadline:
                    raise _out_of_time(budget)
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()
    return _outcome(child.returncode, *output, budget)


def _send_tail(snapshot: "Snapshot", pipe: IO[bytes]) -> None:
    import pyarrow as pa

    connection = snapshot.relations().connection
    for table in TAIL_TABLES:
        batches = connection.sql(f"FROM {table}").to_arrow_reader(_SENT_ROWS)
        with pa.ipc.new_stream(pipe, batches.schema) as stream:
            for batch in batches:
                stream.write(batch)
    pipe.flush()


def _resident(child: Any) -> int:
    """On Windows a virtual environment's python.exe only launches the real one."""
    family = [child, *child.children()] if sys.platform == "win32" else [child]
    return sum(process.memory_info().rss for process in family)


def _output(child: Any) -> tuple[bytes, bytes] | None:
    with suppress(subprocess.TimeoutExpired):
        output: tuple[bytes, bytes] = child.communicate(timeout=_WATCH_SECONDS)
        return output
    return None


def _outcome(status: int, stdout: bytes, stderr: bytes, budget: Budget) -> Rows:
    if status and b"Timeout (" in stderr:
        raise _out_of_time(budget)
    if status:
        cause = stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise HindlogError("runtime", f"The query ended its process with status {status}. {cause}")
    outcome = msgspec.json.decode(stdout, type=Rows | Refusal | Fault)
    if isinstance(outcome, Rows):
        return outcome
    if isinstance(outcome, Fault):
        raise CacheFaultError(outcome.message)
    raise HindlogError(outcome.error_type, outcome.message, outcome.data)


def _out_of_time(budget: Budget) -> HindlogError:
    problem = f"The query timed out after {budget.timeout_ms:,} ms. Narrow it, or raise timeout_ms."
    return HindlogError("runtime", problem, {"timeout_ms": budget.timeout_ms})


def out_of_memory(budget: Budget) -> HindlogError:
    problem = f"The query was stopped at its memory limit of {budget.memory_mib:,} MiB. Narrow it."
    return HindlogError("runtime", problem, {"memory_mib": budget.memory_mib})
