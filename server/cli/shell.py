"""What a command works with. Each part is imported when first used, to keep start-up short."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from eventstore.errors import storage_errors
from eventstore.location import store_path
from server.cli.terminal import tell

if TYPE_CHECKING:
    from eventstore.caller import Caller
    from projections.store import Store
    from server.service import Service


class Shell:
    def __init__(self, options: Namespace) -> None:
        self.options = options

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if "store" in self.__dict__:
            self.store.close(tidy=kind is None)
            for notice in self.store.writer.notices:  # Those that no tool's reply has carried.
                tell(f"hindlog: {notice}")

    @cached_property
    def store_path(self) -> Path:
        return store_path(self.options.store)

    @cached_property
    def store(self) -> "Store":
        from projections.store import Store

        return Store(self.store_path, progress_bar)

    @cached_property
    def caller(self) -> "Caller":
        from eventstore.caller import Caller, find_checkout

        return Caller(find_checkout(self.options.project_root), client="cli")

    @cached_property
    def service(self) -> "Service":
        from server.service import Service

        return Service(self.store, self.caller)

    @property
    def prints_data(self) -> bool:
        """Whether a program reads the result, so that no command may lay it out for people."""
        return self.options.format in ("json", "edn")

    def start_batch(self, kind: str) -> None:
        """Mark the writes from here on as one run, by which they can be found again."""
        from eventstore.caller import new_name

        self.caller.batch = new_name(kind)

    def print(self, result: Any) -> None:
        from server.cli.render import render

        print(render(result, self.options.format))


@contextmanager
def progress_bar(label: str, total: int, unit: str = "B") -> Iterator[Callable[[int], object]]:
    """On standard error, and only for work that turns out to take a while."""
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else 5
    with tqdm(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=True,
        delay=1,
        leave=False,
        mininterval=interval,
    ) as bar:
        yield bar.update


def open_input(name: str) -> BinaryIO:
    """A file, or standard input for `-`."""
    with storage_errors(f"read {name}"):
        return sys.stdin.buffer if name == "-" else Path(name).open("rb")


def as_text(word: str) -> str:
    """A command-line word as UTF-8, whatever the locale made of its bytes."""
    try:
        return os.fsencode(word).decode()
    except UnicodeError:
        return word


def exit_on_terminate() -> None:
    """So that children are ended, and a throwaway store is removed."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
