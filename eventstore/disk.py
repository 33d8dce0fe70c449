"""The few file operations on which durability rests."""

import errno
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fasteners

from eventstore.errors import HindlogError

# A POSIX file lock belongs to the whole process, so threads queue here first.
_THREAD_LOCKS: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
# How network file systems, which may hold a sync folder, say that they lack a kind of sync.
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)
_BUSY_PAUSES = (0.01, 0.03, 0.1, 0.3, 1, 3)


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # Its fsync stops at the drive's cache.
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            os.fsync(descriptor)
    elif sys.platform == "win32":
        os.fsync(descriptor)
    else:
        os.fdatasync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable. Windows has no such call."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            (sync if sys.platform == "darwin" else os.fsync)(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        finally:
            os.close(descriptor)


def replace(source: Path, target: Path) -> None:
    """Windows refuses while a reader or a virus scanner has either open, which is seldom long."""
    for pause in _BUSY_PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def write_atomically(path: Path, chunks: Iterable[bytes], mode: int | None = None) -> None:
    """Leave `path` whole, old or new. The caller holds the lock that covers it."""
    scratch = path.with_name(f"{path.name}.tmp")
    try:
        with scratch.open("wb") as file:
            if mode is not None:
                scratch.chmod(mode)
            file.writelines(chunks)
            file.flush()
            sync(file.fileno())
        replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
    sync_folder(path.parent)


@contextmanager
def locked(path: Path, timeout: float) -> Iterator[None]:
    """Exclude other processes and threads. The system frees the lock if its holder dies."""
    threads, processes = _THREAD_LOCKS[path], fasteners.InterProcessLock(path)
    if not threads.acquire(timeout=timeout):
        raise _busy(path, timeout)
    try:
        if not processes.acquire(delay=0.0002, max_delay=0.004, timeout=timeout):
            raise _busy(path, timeout)
        try:
            yield
        finally:
            processes.release()
    finally:
        # A refusal leaves the file open, and closing it later would drop the lock held by then.
        if processes.lockfile:
            processes.lockfile.close()
        threads.release()


def _busy(path: Path, timeout: float) -> HindlogError:
    return HindlogError("busy", f"Another process has held {path} for {timeout:g} s. Try again.")
