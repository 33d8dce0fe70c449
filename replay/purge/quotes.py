"""Finding erased text where later events quote it."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

from eventstore.blocking import escaped
from eventstore.events import INTERNAL, REFERENCE
from projections.audit import trail
from projections.columns import Array, integers
from projections.phrases import Phrases
from replay.purge.plan import ERASED, Plan, body_of

_NOT_PROSE = ("id", "path", "root", "status", "role", "qualified_name")
_CITING = ("source", "source_ref")  # The part of provenance that a caller words.
_MACHINE_MADE = ("tool-run", "error", "file", "symbol")  # Their lines recur without being quoted.
_SHORTEST_SENTENCE = 40
_PREFIX_BYTES = 48
_FEW = 8  # Up to so many are found sooner one by one than in one pass.


def prose(fields: Mapping[str, Any]) -> list[str]:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    _reworded({"fields": {n: v for n, v in fields.items() if not n.startswith(INTERNAL)}}, note)
    return texts


def mask(plan: Plan, erased: Array, shortest: int) -> None:
    """Text that another entity had first, or has as a whole value of its own, is not a quote."""
    if not (sources := _pieces(plan, erased, shortest)):
        return
    by_prefix = defaultdict[bytes, list[str]](list)
    for piece in sources:
        by_prefix[escaped(piece)[:_PREFIX_BYTES]].append(piece)
    matcher, alike = Phrases(by_prefix), list(by_prefix.values())

    def pieces_in(data: bytes) -> list[str]:
        hits = {hit for _, hit in matcher.found_in(data)}
        return sorted((piece for hit in hits for piece in alike[hit]), key=len, reverse=True)

    def is_suspect(data: bytes) -> bool:
        folded = _folded(data)
        is_few = len(by_prefix) <= _FEW
        return any(map(folded.__contains__, by_prefix) if is_few else matcher.found_in(folded))

    gone, independent = set(plan.erased().tolist()), set[str]()
    nodes = plan.snapshot.catalog.events["node"]
    edited = set(nodes[erased].tolist())
    suspects = trail.holding(plan.snapshot, is_suspect)
    for ordinal, event in plan.current([o for o in suspects.tolist() if o not in gone]):
        node = nodes.item(ordinal)

        def unquoted(text: str, ordinal: int = ordinal, node: int = node) -> str:
            if (folded := text.casefold()) in sources and node not in edited:
                plan.also_in.add(node)
                return text
            for piece in pieces_in(escaped(folded)):
                if piece not in folded:
                    continue
                if ordinal < sources[piece] or piece in independent:
                    independent.add(piece)
                    plan.also_in.add(node)
                else:
                    text = _without(text, piece)
                    folded = text.casefold()
            return text

        body = body_of(event)
        is_quoting = node and (masked := _reworded(body, unquoted)) != body
        if is_quoting and len(plan.within_bounds(integers([node]))):
            plan.rewrite(ordinal, event, masked)


def _folded(data: bytes) -> bytes:
    return data.lower() if data.isascii() else data.decode(errors="replace").casefold().encode()


def _without(text: str, piece: str) -> str:
    """In whatever case it stands. Folding may lengthen a letter, as it does ß."""
    starts = [0, *accumulate(len(letter.casefold()) for letter in text)]
    kept, at = [], 0
    for found in re.finditer(re.escape(piece), text.casefold()):
        kept.append(text[at : bisect_right(starts, found.start()) - 1])
        at = bisect_left(starts, found.end())
    return ERASED.join([*kept, text[at:]])


def _pieces(plan: Plan, erased: Array, shortest: int) -> dict[str, int]:
    """Each text and long sentence, case-folded, with the first event that said it."""
    pieces: dict[str, int] = {}
    for ordinal, _, event in trail.read(plan.snapshot, erased):
        body = body_of(event)
        is_written = body.get("type") not in _MACHINE_MADE
        if not is_written and shortest >= _SHORTEST_SENTENCE:
            continue
        for text in prose(body.get("fields", {})):
            if len(text.strip()) >= shortest:
                pieces.setdefault(text.strip().casefold(), ordinal)
            for sentence in re.split(r"\n|(?<=[.!?])\s", text) if is_written else ():
                if len(sentence := sentence.strip().rstrip(".!?")) >= _SHORTEST_SENTENCE:
                    pieces.setdefault(sentence.casefold(), ordinal)
    return pieces


def _reworded(body: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """With `change` applied to its prose, and to no id."""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(walk, value))
        return change(value) if isinstance(value, str) else value

    changed = dict(body)
    if "fields" in body:
        changed["fields"] = {
            name: value if name in _NOT_PROSE or name.startswith(REFERENCE) else walk(value)
            for name, value in body["fields"].items()
        }
    if "links" in body:
        changed["links"] = [
            link | {"note": change(link["note"])} if "note" in link else link
            for link in body["links"]
        ]
    if "by" in body:
        changed["by"] = {k: change(v) if k in _CITING else v for k, v in body["by"].items()}
    if "reason" in body:
        changed["reason"] = change(body["reason"])
    return changed
