"""A rebuild, beside the `eventsourcing` library replaying as many events from SQLite.

Method. One seeded stream of an agent's work (notes, runs, errors, tasks and edits of tasks, with
15 to 60 words of text each) is stored twice: as a hindlog log, one event a record, and as
`eventsourcing` aggregates in SQLite with the same fields and provenance. Then each of these runs
in a fresh process, whose wall time (without imports) and peak resident memory are taken:

- eventsourcing: page through the application's notifications, decode each into its domain event,
  and fold it into its aggregate. It writes nothing, and keeps only the aggregates that have later
  events, so that it pays nothing for memory.
- tables: check every hash, and build the catalog and the DuckDB tables on disk.
- rebuild: the same with the text index, synced and published, as `hindlog rebuild` does.

Last, the same reads are timed now and as of the middle of the log, in turn, in one process, and
their medians compared. The ids asked for were all written in the first half.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import accumulate, islice, product
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import msgspec
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from eventstore.caller import Caller
from eventstore.events import Link, Provenance, Stated, new_event
from eventstore.log import Log
from eventstore.writer import Writer
from projections.build import build_checkpoint, replay_into
from projections.catalog import Catalog
from projections.store import Store
from server.service import Service

PROJECT = "project:bench"
EVENTS_A_TASK = 50
FILES = 500
_SYLLABLES = ["ba", "con", "del", "fi", "gor", "hu", "lan", "mer", "no", "pra", "ques", "ro", "sti"]
WORDS = ["".join(parts) for n in (2, 3, 4) for parts in product(_SYLLABLES, repeat=n)]
_ZIPF = list(accumulate(1 / (rank + 3) for rank in range(len(WORDS))))


def stream(count: int) -> Iterator[Stated]:
    rng = random.Random(0)

    def text(least: int = 15, most: int = 60) -> str:
        return " ".join(rng.choices(WORDS, cum_weights=_ZIPF, k=rng.randint(least, most)))

    for n in range(count):
        task, roll = f"task:{n // EVENTS_A_TASK}", rng.random()
        links: list[Link] = []
        fields: dict[str, Any]
        if n == 0:
            key, kind, fields = PROJECT, "project", {"name": "bench"}
        elif n % EVENTS_A_TASK == 1:
            key, kind, fields = task, "task", {"summary": text(), "status": "open"}
        elif n % EVENTS_A_TASK == EVENTS_A_TASK - 1:
            key, kind, fields = task, "task", {"status": "done"}
        elif n % EVENTS_A_TASK == 2 and n < FILES * EVENTS_A_TASK:
            path = f"src/{n // EVENTS_A_TASK}.py"
            key, kind, fields = f"file:{path}", "file", {"path": path}
        elif roll < 0.2:
            failed = rng.random() < 0.3
            key, kind = f"run:{n}", "tool-run"
            fields = {"command": f"pytest tests/{text(1, 1)}.py", "output": text(), "@task": task}
            fields |= {"exit_code": int(failed), "status": "failed" if failed else "success"}
        elif roll < 0.25:
            key, kind = f"error:{n}", "error"
            place = f"src/{rng.randrange(FILES)}.py:{rng.randrange(900)} after {roll:.2f}s"
            fields = {"summary": text(4, 10), "details": f"{place}: {text(8, 47)}", "@task": task}
            fields["status"] = "open" if rng.random() < 0.1 else "resolved"
        else:
            key, kind = f"episode:{rng.getrandbits(64):016x}", "episode"
            fields = {"content": text(), "role": "assistant"}
            if roll < 0.4:
                links = [Link("refs", f"file:src/{rng.randrange(FILES)}.py")]
        by = Provenance("remember", author="A. Author", client="bench", session=f"s{n // 200}")
        at = 1_750_000_000_000_000 + n * 10_000_000
        yield Stated(
            project=PROJECT, entity=key, at=at, by=by, type=kind, fields=fields, links=links
        )


class Memory(Aggregate):
    def __init__(self, key: str, said: dict[str, Any]) -> None:
        self.said = said

    @staticmethod
    def create_id(key: str) -> Any:
        return uuid5(NAMESPACE_OID, key)

    @event("Edited")
    def edit(self, said: dict[str, Any]) -> None:
        self.said = self.said | said


def application(folder: Path) -> Any:
    path = str(folder / "eventsourcing.sqlite")
    return Application({"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": path})


def load(folder: Path, count: int) -> None:
    writer, theirs, bodies = Writer(Log(folder / "store")), application(folder), stream(count)
    while batch := list(islice(bodies, 100 * EVENTS_A_TASK)):
        with writer.locked():
            writer.append([[new_event(body)] for body in batch])
        aggregates: dict[str, Memory] = {}
        for body in batch:
            if body.entity in aggregates:
                aggregates[body.entity].edit(msgspec.to_builtins(body))
            else:
                aggregates[body.entity] = Memory(body.entity, msgspec.to_builtins(body))
        theirs.save(*aggregates.values())


def eventsourcing(folder: Path) -> int:
    theirs, aggregates, last = application(folder), {}, 0
    while page := theirs.recorder.select_notifications(last + 1, 10_000):
        for notification in page:
            change = theirs.mapper.to_domain_event(notification)
            aggregate = change.mutate(aggregates.pop(change.originator_id, None))
            if aggregate.said["type"] == "task":
                aggregates[change.originator_id] = aggregate
        last = page[-1].id
    return last


def tables(folder: Path) -> int:
    catalog = Catalog()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        replay_into(Path(scratch), catalog, Log(folder / "store"), text=None)
        catalog.save(Path(scratch))
    return len(catalog.events)


def rebuild(folder: Path) -> int:
    build_checkpoint(folder / "store", from_zero=True)
    with Store(folder / "store") as store:
        return store.read(lambda snapshot: len(snapshot.catalog.events))


STEPS: dict[str, Callable[[Path], int]] = {f.__name__: f for f in (eventsourcing, tables, rebuild)}


def measure(step: str, folder: Path) -> dict[str, float]:
    started, cpu = time.perf_counter(), time.process_time()
    events = STEPS[step](folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "events": events,
        "seconds": time.perf_counter() - started,
        "cpu": time.process_time() - cpu,
        "mib": peak / (1 << (20 if sys.platform == "darwin" else 10)),
    }


def reads(folder: Path, count: int, rounds: int) -> Iterator[tuple[str, float, float]]:
    rng = random.Random(1)

    def task() -> str:
        return f"task:{rng.randrange(count // 2 // EVENTS_A_TASK)}"

    questions: dict[str, Callable[[], dict[str, Any]]] = {
        "recall": lambda: {"query": " ".join(rng.choices(WORDS[20:3000], k=4))},
        "show": lambda: {"id": task()},
        "find_related_context": lambda: {"entity_id": task()},
        "get_task_timeline": lambda: {"task_id": task()},
        "list_failures": dict,
        "summarize_project_memory": dict,
    }
    with Store(folder / "store") as store:
        store.embeddings.eager = False  # Or each search would embed some of the backlog.
        service = Service(store, Caller())
        for tool, arguments in questions.items():
            taken: dict[int | None, list[float]] = {None: [], count // 2: []}
            for _ in range(rounds):
                sent = arguments() | {"project_id": PROJECT}
                for moment in rng.sample(list(taken), 2):
                    started = time.perf_counter()
                    service.call(tool, sent | {"as_of": moment})
                    taken[moment].append(time.perf_counter() - started)
            now, then = map(statistics.median, taken.values())
            yield tool, now, then


def verdict(label: str, value: float, target: float) -> None:
    print(f"{label:<52}{value:8.2f}  at most {target:g}: {'met' if value <= target else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-n", "--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=41, help="of each read")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="load here once, and reuse it")
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        print(json.dumps(measure(options.step, options.keep)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)) / str(options.events)
        if not folder.exists():
            folder.mkdir(parents=True)
            load(folder, options.events)
        taken = {}
        for step in STEPS:
            command = [sys.executable, "-P", __file__, "--step", step, "--keep", str(folder)]
            taken[step] = result = json.loads(subprocess.check_output(command))
            if result["events"] != options.events:
                raise SystemExit(f"{step} replayed {result['events']} of {options.events} events")
            print(
                f"{step:<14}" + "{seconds:7.2f} s {cpu:7.2f} s CPU {mib:6.0f} MiB".format(**result)
            )
        theirs = taken["eventsourcing"]["seconds"]
        verdict("tables / eventsourcing", taken["tables"]["seconds"] / theirs, 1)
        verdict("tables and text / eventsourcing", taken["rebuild"]["seconds"] / theirs, 2.5)
        verdict("peak memory of a rebuild, GiB", taken["rebuild"]["mib"] / 1024, 1)
        for tool, now, then in reads(folder, options.events, options.rounds):
            verdict(f"{tool} as_of / now ({now * 1000:.1f} ms)", then / now, 2)


if __name__ == "__main__":
    main()
