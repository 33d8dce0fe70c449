"""Checking a store whole: its log, and its checkpoint against a fresh replay."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from eventstore import erasure
from eventstore.errors import HindlogError, storage_errors
from eventstore.log import START, Entry, Log, Position, PositionLostError
from projections.admission import ErasurePendingError
from projections.catalog import Catalog
from projections.checkpoints import TABLES_FILE, TEXT_FOLDER, Checkpoint
from projections.faults import CacheFaultError, cache_faults
from projections.store import Store
from projections.text_index import TextTotals, TextWriter
from replay.verify import Verdict, verify

_CODED_COLUMNS = ("project", "type", "relation")


class _LogUntil(Log):
    def __init__(self, store: Path, seq: int) -> None:
        super().__init__(store)
        self._seq = seq

    def read(self, after: Position = START) -> Iterator[Entry]:
        return takewhile(lambda entry: entry.record.seq <= self._seq, super().read(after))


def verify_store(store: Store, noted_head: str | None = None, cache: bool = True) -> Verdict:
    with (
        storage_errors("read the log"),
        store.progress("Verifying", store.log.bytes_after(START)) as advance,
    ):
        verdict = verify(store.log, advance, noted_head)
    if not verdict.ok:
        return verdict
    if cache:
        verdict.ok, verdict.cache = _check_cache(store)
    if verdict.ok and any(erasure.purges(store.log)):
        store.read(lambda _: None)  # This finishes a purge that was interrupted.
    return verdict


def _check_cache(store: Store) -> tuple[bool, str]:
    if (name := store.checkpoints.newest()) is None:
        return True, "no checkpoint: every read replays the log"
    try:
        with storage_errors("replay the log"):
            checkpoint = Checkpoint(store.checkpoints.folder / name, thorough=True)
            problem = _difference(store, checkpoint)
    except CacheFaultError as fault:
        problem = str(fault)
    except PositionLostError:
        problem = "its last record is not in the log"
    except ErasurePendingError:
        return True, "dropped to finish a purge"
    except HindlogError as error:
        return True, f"not checked: {error}"
    if problem and store.checkpoints.newest() != name:
        return _check_cache(store)  # It was replaced while we looked.
    if problem:
        return False, f"wrong: {problem}. Run `hindlog rebuild`."
    return True, "equal to a fresh replay"


def _difference(store: Store, checkpoint: Checkpoint) -> str | None:
    import duckdb

    from projections.build import replay_into

    position = checkpoint.manifest.catalog.position
    next(store.log.read(position), None)
    # Under the cache, where a purge finds it.
    with TemporaryDirectory("", "verifying-", store.checkpoints.folder, True) as scratch:
        folder, fresh = Path(scratch), Catalog()
        try:
            with (
                TextWriter(folder / TEXT_FOLDER, TextTotals()) as text,
                store.progress("Replaying the log", store.log.bytes_after(START)) as advance,
            ):
                replay_into(folder, fresh, _LogUntil(store.path, position.seq), text, advance)
        except (duckdb.Error, ValueError) as error:  # How DuckDB and tantivy report a full disk.
            raise HindlogError("storage", str(error)) from error
        if part := _catalog_difference(checkpoint.catalog(), fresh):
            return f"its {part} differ from a fresh replay"
        if _table_digests(checkpoint.folder) != _table_digests(folder):
            return "its DuckDB tables differ from a fresh replay"
        if text.totals != checkpoint.manifest.text:
            return "its text index differs from a fresh replay"
    return None


def _catalog_difference(saved: Catalog, fresh: Catalog) -> str | None:
    # Codes are given out in an order that depends on where batches happened to end.
    recoded = np.array([fresh.codes.of(name) for name in saved.codes.names], np.int64)
    for name in ("records", "events", "erasures", "versions", "edges", "labels"):
        ours, theirs = getattr(saved, name), getattr(fresh, name)
        for column in ours._rows.dtype.names:
            values = recoded[ours[column]] if column in _CODED_COLUMNS else ours[column]
            if not np.array_equal(values, theirs[column]):
                return name
    for name, count in (("states", len(fresh.versions)), ("notes", len(fresh.edges))):
        ours, theirs = getattr(saved, name), getattr(fresh, name)
        if any(ours[row] != theirs[row] for row in range(count)):
            return name
    return None


def _table_digests(folder: Path) -> dict[str, object]:
    import duckdb

    from projections.sql_text import quoted

    with cache_faults, duckdb.connect() as connection:
        connection.execute(f"ATTACH {quoted(str(folder / TABLES_FILE))} AS saved (READ_ONLY)")
        tables = connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()
        return {
            name: connection.execute(
                f"SELECT count(*), sum(hash(t)) FROM saved.{name} t"
            ).fetchone()
            for (name,) in tables
        }
