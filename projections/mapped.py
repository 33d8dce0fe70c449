"""A cache's files in memory, and keeping a long-lived process from coming to hold all of them.

Each scattered read maps its neighbours too, so a few hundred searches would map a whole large store.
"""

import mmap
import sys
from pathlib import Path
from weakref import WeakKeyDictionary

_LARGE_BYTES = 4 << 20
_ALLOWED_BYTES = 48 << 20

_unchanged: WeakKeyDictionary[mmap.mmap, int] = WeakKeyDictionary()  # So many of its first bytes.
_resident_after = 0


def mapped(path: Path, written_from: int | None = None, size: int = 0) -> mmap.mmap | bytearray:
    """This process alone may change it from the offset `written_from` on. Else it is read-only.

    A `size` of 0 is the whole file.
    """
    with path.open("rb") as file:
        if not file.seek(0, 2):
            return bytearray()
        access = mmap.ACCESS_READ if written_from is None else mmap.ACCESS_COPY
        data = mmap.mmap(file.fileno(), size, access=access)
    if (fixed := len(data) if written_from is None else written_from) > _LARGE_BYTES:
        _unchanged[data] = fixed - fixed % mmap.PAGESIZE
    return data


def let_go() -> None:
    """If the process has grown. The pages stay in the system's cache, so they come back quickly."""
    global _resident_after
    if sys.platform == "win32" or not _unchanged:  # Windows trims a process by itself.
        return
    if (resident := _resident()) > _resident_after + _ALLOWED_BYTES:
        for reference in _unchanged.keyrefs():  # A copy, since another thread may map more.
            if (data := reference()) is not None:
                data.madvise(mmap.MADV_DONTNEED, 0, _unchanged[data])
        resident = _resident_after = _resident()
    _resident_after = min(_resident_after, resident)


def _resident() -> int:
    import psutil

    try:
        return psutil.Process().memory_info().rss
    except psutil.Error:  # As in a sandbox that hides /proc.
        return 0
