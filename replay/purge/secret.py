"""Masking a leaked string wherever it stands, while the memories around it stay."""

import json
import os
from typing import Any
from urllib.parse import quote, quote_plus

from eventstore import blocking, erasure, showings
from eventstore.blocking import Block, escaped
from eventstore.errors import invalid
from eventstore.events import Provenance
from eventstore.masking import MASK
from projections.audit import trail
from projections.projects import PERSONAL
from projections.snapshot import Snapshot
from projections.store import Store
from projections.vocabularies.concepts import slug
from replay.purge.erase import erase_under_lock
from replay.purge.plan import Plan, body_of

SHORTEST = 6
LONGEST = 100_000

# Masking one of these would take the store's own words out of every later write.
_OWN_WORDS = f"{MASK} {PERSONAL} content summary details command status output @session captured"


class Secret:
    def __init__(self, text: str) -> None:
        text = text.removeprefix("\ufeff").strip().replace("\r\n", "\n")
        if not SHORTEST <= len(text) <= LONGEST:
            raise invalid(
                f"The secret has {len(text):,} characters. It needs from {SHORTEST} to {LONGEST:,}."
            )
        lines = (text, text.replace("\n", "\r\n"))
        # As it is, as it stands inside logged JSON, and as part of a URL.
        self.forms = list[str]()
        self._seek(*lines, *(json.dumps(line)[1:-1] for line in lines))
        self._seek(quote(text, safe=""), quote(text), quote_plus(text))
        self._text, self._mask, self._blocked = text, MASK, self.forms

    def _seek(self, *spellings: str) -> None:
        self.forms = sorted({*self.forms, *spellings}, key=len, reverse=True)
        self._stored = list(map(escaped, self.forms))

    def masked(self, text: str) -> str:
        for form in self.forms:
            text = text.replace(form, self._mask)
        return text

    def plan(self, snapshot: Snapshot) -> Plan:
        if self._text in _OWN_WORDS or self._text in snapshot.catalog.codes.names:
            raise invalid("That is a word of hindlog's own, or names a project or a type.")
        plan = Plan(snapshot)
        found = list(plan.current(trail.holding(snapshot, self._is_in)))
        if ids := {part for _, event in found for part in self._spelling_ids(body_of(event))}:
            self._seek(*ids.difference(snapshot.catalog.codes.names))
            found = list(plan.current(trail.holding(snapshot, self._is_in)))
        keys = (str(body_of(event).get(key)) for _, event in found for key in ("project", "entity"))
        if self._mask == MASK and any(self.masked(key) != key for key in keys):
            self._mask = f"[REDACTED-{os.urandom(3).hex()}]"  # Or two ids could become one.
        for ordinal, event in found:
            plan.rewrite(ordinal, event, blocking.reworded(event, self.masked) or body_of(event))
        return plan

    def purge(self, store: Store, by: Provenance) -> tuple[Plan, int]:
        def under_lock(seq: int) -> tuple[Plan, int]:
            plan, event_ids, copies = store.read(
                lambda snapshot: ((p := self.plan(snapshot)), p.event_ids, p.copies())
            )
            # These come first, since only an order in the log is finished after a crash.
            if not all(self._is_blocked(store, form) for form in map(escaped, self._blocked)):
                blocking.add(store.log, [Block.of(form, self._mask) for form in self._blocked])
            showings.rewrite(store.log, self._masked_line)
            erasure.discard_leftovers(store.log)
            store.checkpoints.discard_before(seq + 1)
            return plan, erase_under_lock(store, event_ids, by, copies) if event_ids else seq

        store.read(lambda _: None)  # Catch up first: the lock holds up every writer.
        return store.locked(under_lock)

    def _spelling_ids(self, body: dict[str, Any]) -> list[str]:
        """A concept's id is its name in lower case and without punctuation.

        It is masked whole, and not if it is one plain word, which other memories have a right to.
        """
        spelt, name = slug(self._text), str(body.get("fields", {}).get("name"))
        if len(spelt) < SHORTEST or self._text not in name:
            return []
        return [p for p in str(body.get("entity")).split("/") if spelt in p and not p.isalpha()]

    def _is_in(self, data: bytes) -> bool:
        return any(form in data for form in self._stored)

    def _is_blocked(self, store: Store, form: bytes) -> bool:
        return any(block.find(form) == form for block in blocking.blocks(store.log))

    def _masked_line(self, line: bytes) -> bytes:
        for form in self._stored:
            line = line.replace(form, escaped(self._mask))
        return line
