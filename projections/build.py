"""Building the next checkpoint from the last, or from nothing. Also run as a child process."""

import gc
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from eventstore import disk
from eventstore.errors import HindlogError, storage_errors
from eventstore.log import Log, PositionLostError
from eventstore.writer import create_store
from projections.admission import ErasurePendingError
from projections.arrow_rows import NewRows, last_rows
from projections.catalog import Catalog
from projections.checkpoints import TABLES_FILE, TEXT_FOLDER, Checkpoint, Checkpoints
from projections.faults import CacheFaultError
from projections.projector import project, unprojected
from projections.tables import TableWriter
from projections.text_index import TextTotals, TextWriter

Progress = Callable[[int], object]  # Told how many more bytes of the log are done.

LOCK_TIMEOUT_SECONDS = 3600
_LOAD_BYTES = 3 << 20


def build_checkpoint(
    store: Path,
    from_zero: bool = False,
    progress: Progress | None = None,
    wait: float = LOCK_TIMEOUT_SECONDS,
) -> None:
    """Readers carry on with the old checkpoint until the new one is renamed into place."""
    checkpoints, log = Checkpoints(store), Log(store)
    with storage_errors("build the cache"):
        create_store(store)
        checkpoints.folder.mkdir(0o700, parents=True, exist_ok=True)
        with disk.locked(checkpoints.folder / "lock", wait):
            newest = None if from_zero else checkpoints.newest()
            base = Checkpoint(checkpoints.folder / newest) if newest else None
            if base and next(log.read(base.manifest.catalog.position), None) is None:
                return
            try:
                _build(checkpoints, log, base, progress)
            except (duckdb.Error, ValueError, FileNotFoundError, FileExistsError) as error:
                if isinstance(error, FileNotFoundError) or not checkpoints.scratch.exists():
                    raise PositionLostError from error  # A purge removed it meanwhile.
                # This is how DuckDB and tantivy report a full disk.
                raise HindlogError("storage", f"Could not build the cache: {error}") from error
            finally:
                shutil.rmtree(checkpoints.scratch, ignore_errors=True)


def _build(
    checkpoints: Checkpoints, log: Log, base: Checkpoint | None, progress: Progress | None
) -> None:
    folder = checkpoints.scratch
    shutil.rmtree(folder, ignore_errors=True)
    (folder / TEXT_FOLDER).mkdir(parents=True, exist_ok=True)
    # Not copytree, which would make the folder anew, half empty, if a purge removed it meanwhile.
    if base:
        for name in base.manifest.files:
            shutil.copyfile(base.folder / name, folder / name)
    catalog = base.catalog() if base else Catalog()
    with TextWriter(folder / TEXT_FOLDER, base.manifest.text if base else TextTotals()) as text:
        replay_into(folder, catalog, log, text, progress)
    state = catalog.save(folder)
    del catalog  # It maps files in the folder, which Windows would then not rename.
    checkpoints.publish(state, text.totals)


def replay_into(
    folder: Path,
    catalog: Catalog,
    log: Log,
    text: TextWriter | None,
    progress: Progress | None = None,
) -> None:
    """Project the rest of the log into the tables in `folder`, and into `text` if given."""
    # DuckDB takes in some rows while Python projects the next.
    with TableWriter(folder / TABLES_FILE) as tables, ThreadPoolExecutor(1) as loader, _no_gc():
        # In one transaction, rows go straight to the file and not through its write-ahead log.
        loading: Future[object] = loader.submit(tables.connection.begin)
        for lot in _projected(folder, catalog, log, text, progress):
            loading.result()
            loading = loader.submit(tables.insert, lot)
        loading.result()
        tables.connection.commit()


def _projected(
    folder: Path, catalog: Catalog, log: Log, text: TextWriter | None, progress: Progress | None
) -> Iterator[list[NewRows]]:
    """The new rows, in larger lots than are projected at once: each load has a fixed cost."""
    lot, size = list[NewRows](), 0
    for entries in unprojected(log, catalog.position):
        edges_before = len(catalog.edges)
        events, entities = project(catalog, log, entries)
        lot.append(last_rows(catalog, events, entities, len(catalog.edges) - edges_before))
        catalog.spill(folder)
        if text:
            text.add(catalog, entities)
        size += (done := sum([len(entry.line) for entry in entries]))
        if progress:
            progress(done)
        if size > _LOAD_BYTES:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


@contextmanager
def _no_gc() -> Iterator[None]:
    """A replay makes millions of objects and no cycles; looking for some costs a third of it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


if __name__ == "__main__":
    # Whoever reads next meets the same trouble, and can report or mend it.
    with suppress(HindlogError, CacheFaultError, PositionLostError, ErasurePendingError):
        build_checkpoint(Path(sys.argv[1]), wait=0)
