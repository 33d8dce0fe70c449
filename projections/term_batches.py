"""Turning many texts into terms on a second core. Run as a module, this is the process there."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from projections import words
from projections.children import command_for

_TEXTS_ALONE = 10_000  # Fewer are done before a process would have paid for its start.


class TermBatches:
    def __init__(self) -> None:
        self._begun = 0
        self._child: subprocess.Popen[bytes] | None = None

    def begin(self, texts: list[str]) -> Callable[[], list[str]]:
        """Gives a function that waits for their terms. Call it before the next batch is begun."""
        self._begun += len(texts)
        if self._begun <= _TEXTS_ALONE:
            return lambda: _terms(texts)
        pipe, command = subprocess.PIPE, command_for(__name__)
        self._child = child = self._child or subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        assert child.stdin
        pickle.dump(texts, child.stdin)
        child.stdin.flush()
        return lambda: _answer(child)

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()


def _terms(texts: list[str]) -> list[str]:
    return list(map(words.terms, texts))


def _answer(child: subprocess.Popen[bytes]) -> list[str]:
    assert child.stdout
    try:
        terms: list[str] = pickle.load(child.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise ChildProcessError(f"the indexing process ended with {child.wait()}") from None
    return terms


if __name__ == "__main__":
    with suppress(EOFError):  # So it ends with its parent, even one that is killed.
        while True:
            pickle.dump(_terms(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
