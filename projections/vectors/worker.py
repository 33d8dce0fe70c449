"""A server's thread that embeds what is written, in the pauses between calls."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from eventstore import disk
from eventstore.errors import HindlogError
from projections.children import Children
from projections.store import Store
from projections.vectors import model

_PAUSE_SECONDS = 0.05  # A gap between calls this long is a pause.
_PATIENCE_SECONDS = 3  # With no pause for this long, it works alongside the calls.
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 600


class Worker:
    """Has a view of the store of its own, and shares only the loaded model with the server."""

    def __init__(self, store: Path) -> None:
        self._store, self._children = Store(store), Children()
        self._store.embeddings.searched = False
        self._wanted, self._closing = threading.Event(), threading.Event()
        self._last_call = 0.0
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._next_download = 0.0
        self._thread = threading.Thread(target=self._run, name="embedding", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._last_call = time.monotonic()
        if not self._wanted.is_set():
            self._wanted.set()

    def close(self) -> None:
        self._closing.set()
        self._wanted.set()
        self._thread.join()
        self._children.close()
        self._store.close(tidy=False)

    def _run(self) -> None:
        while self._wanted.wait() and not self._closing.is_set():
            self._await_pause()
            self._wanted.clear()
            # On a full disk or a damaged log, the next call wakes this to try again.
            with suppress(HindlogError, OSError):
                while not self._closing.is_set() and self._step():
                    pass
            if self._closing.is_set():
                return

    def _await_pause(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < min(deadline, self._last_call + _PAUSE_SECONDS):
            if self._closing.wait(_PAUSE_SECONDS):
                return

    def _step(self) -> bool:
        """Whether there may be more to do."""
        store, embeddings = self._store, self._store.embeddings
        if embeddings.needs_download:
            return self._download()
        if not store.read(lambda snapshot: snapshot.vectors.has_work()) or not embeddings.ready():
            return False
        try:
            with disk.locked(embeddings.lock, timeout=0):
                computed = store.read(lambda snapshot: snapshot.vectors.compute())
                store.read(lambda snapshot: snapshot.vectors.save(computed))
        except HindlogError as error:
            if error.error_type != "busy":
                raise
            self._closing.wait(0.5)  # Another process is at it, but may stop before the end.
        return True

    def _download(self) -> bool:
        """In a child, which can be ended whatever the network is doing. Tried again on later calls."""
        if time.monotonic() < self._next_download:
            return False
        self._children.start(model.__name__, str(self._store.embeddings.name), pause=0)
        while self._children.is_running(model.__name__) and not self._closing.wait(0.2):
            pass
        self._next_download = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(self._retry_seconds * 2, _LAST_RETRY_SECONDS)
        return True
