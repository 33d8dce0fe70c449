"""Speaking to the user on standard error, so that standard output holds only the result."""

import re
import sys
from contextlib import suppress

# Stored text must not be able to drive the terminal, or to reorder what is shown.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def tell(message: str, end: str = "\n") -> None:
    with suppress(OSError):  # The message is due even if nobody reads the result.
        sys.stdout.flush()
    print(visible(message), end=end, file=sys.stderr, flush=True)


def ask(question: str) -> str:
    tell(question, end=" ")
    return sys.stdin.readline().strip()
