"""Turning many texts into terms on a second core. Run as a module, this is the process there."""

import pickle
import subprocess
import sys
from contextlib import suppress

from projections import words
from projections.children import command_for

_TEXTS_ALONE = 10_000  # Fewer are done before a process would have paid for its start.


class TermBatches:
    """A batch is begun, and finished before the next. If the process dies, this one does the rest."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._begun = 0
        self._child: subprocess.Popen[bytes] | None = None

    def begin(self, texts: list[str]) -> None:
        is_due = self._begun <= _TEXTS_ALONE < self._begun + len(texts)
        self._texts, self._begun = texts, self._begun + len(texts)
        with suppress(OSError):
            if is_due:
                command, pipe = command_for(__name__), subprocess.PIPE
                self._child = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
                )
            if texts and self._child and self._child.stdin:
                pickle.dump(texts, self._child.stdin)
                self._child.stdin.flush()

    def finish(self) -> list[str]:
        texts, self._texts = self._texts, []
        if texts and self._child and self._child.stdout:
            with suppress(EOFError, pickle.UnpicklingError):
                terms: list[str] = pickle.load(self._child.stdout)
                return terms
        return _terms(texts)

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()


def _terms(texts: list[str]) -> list[str]:
    return list(map(words.terms, texts))


if __name__ == "__main__":
    with suppress(EOFError):  # So it ends with its parent, even one that is killed.
        while True:
            pickle.dump(_terms(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
