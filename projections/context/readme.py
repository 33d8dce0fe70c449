"""Guessing what a project's README says about it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Final

from msgspec import Struct

from projections.source import policy

_HEADINGS: Final = {
    "constraints": r"constraints?|rules|invariants?|guarantees|non-goals",
    "decisions": r"decisions?|design|rationale|trade-?offs?",
    "tech_stack": r"stack|built with|technolog\w+",
    "conventions": r"conventions?|style|guidelines|contributing",
}
_BULLETS = 10
_OPENING_CHARACTERS = 600
_READ_CHARACTERS = 200_000


class Guesses(Struct):
    description: str = ""
    lists: dict[str, list[str]] = {}


def guesses(root: Path) -> Guesses:
    for file in sorted(root.iterdir()):
        if re.fullmatch(r"(?i)readme(?:\.(?:md|markdown|rst|txt))?", file.name):
            with suppress(policy.RefusedError):
                return _read(policy.read_text(root, file.name))
    return Guesses()


def _read(text: str) -> Guesses:
    from markdown_it import MarkdownIt

    found, topic = Guesses(), None
    tokens = MarkdownIt().enable("table").disable("inline").parse(text[:_READ_CHARACTERS])
    for at in (at for at, token in enumerate(tokens) if token.type == "inline"):
        opening, line = tokens[at - 1], " ".join(tokens[at].content.split())
        if opening.type == "heading_open":
            topics = (
                t for t, words in _HEADINGS.items() if re.search(rf"(?i)\b(?:{words})\b", line)
            )
            topic = next(topics, None)
        elif tokens[at - 2].type == "list_item_open":
            if topic and len(found.lists.setdefault(topic, [])) < _BULLETS:
                found.lists[topic].append(line)
        elif opening.type == "paragraph_open" and not (
            found.description or line.startswith(("![", "[![", "<", ".."))
        ):
            found.description = line[:_OPENING_CHARACTERS]
    return found
