"""The vocabulary of the log. Names here are stored for good; see docs/log-format.md."""

import os
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Final

import msgspec
from msgspec import Raw, Struct

ASSERTED: Final = "asserted"
CAPTURED: Final = "captured"
IMPORTED: Final = "imported"
DERIVED: Final = (
    "derived"  # By hindlog's own upkeep, which changes neither a memory's age nor its author.
)

REFERENCE: Final = "@"  # Starts the name of a field whose value is another entity.
INTERNAL: Final = "$"  # Starts the name of a field that is bookkeeping: not shown, not searched.

# The key of an entity in the same project, or [project, key].
Reference = str | list[str]


class Provenance(Struct, frozen=True, omit_defaults=True, gc=False):
    tool: str
    via: str = ASSERTED
    author: str | None = None
    client: str | None = None
    session: str | None = None
    worktree: str | None = None
    branch: str | None = None
    commit: str | None = None
    source: str | None = None
    source_ref: str | None = None
    batch: str | None = None  # Shared by the writes of one import or bulk run.
    token: str | None = None  # The name of the one that a remote caller presented.


class Link(Struct, frozen=True, omit_defaults=True, gc=False):
    """An edge from the event's entity. There is one per relation and target."""

    relation: str
    to: Reference
    note: str = ""
    weight: float = 1.0
    removed: bool = False


class Change(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What every event about an entity says."""

    project: str
    entity: str
    at: int  # When it happened, by the caller's word.
    by: Provenance
    private: bool = False  # Never leaves this machine, whatever its entity.
    stands_for: list[str] = []  # Of a masked copy: the erased events whose place it takes.


class Stated(Change, kw_only=True):
    """The entity exists, with these field values. A null value unsets its field."""

    type: str
    fields: dict[str, Any] = {}
    links: list[Link] = []


class Mentioned(Change, kw_only=True):
    """The entity was referred to. This creates it if it is absent, and else changes nothing."""

    type: str
    fields: dict[str, Any] = {}


class Linked(Change, kw_only=True):
    """Edges were added, changed or removed. The entity itself is as it was."""

    links: list[Link]


class Retracted(Change, kw_only=True):
    """The entity is hidden until it is stated again."""

    reason: str


class Erased(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The bodies of these events are to be destroyed, in every store that holds them."""

    events: list[str]
    at: int
    by: Provenance


Body = Stated | Mentioned | Linked | Retracted | Erased

_KINDS: Final[dict[type[Body], str]] = {
    Stated: "stated",
    Mentioned: "mentioned",
    Linked: "linked",
    Retracted: "retracted",
    Erased: "erased",
}
_DECODERS: Final = {kind: msgspec.json.Decoder(body).decode for body, kind in _KINDS.items()}
BLANK: Final = Raw(b"null")


class Event(Struct, forbid_unknown_fields=True, gc=False):
    """The unit of sharing and of erasure. All that could be private is in `body`."""

    id: str
    kind: str
    origin: str  # The replica that first logged it.
    clock: int  # Hybrid clock: above that of every event its origin had seen.
    replaces: tuple[str, ...]
    digest: str
    salt: str
    body: Raw

    @property
    def erased(self) -> bool:
        return not self.salt

    def intact(self) -> bool:
        return self.digest == digest_of(self.salt, self.body) if self.salt else self.body == BLANK

    def decode(self) -> Body | None:
        """The typed body, or None if it is erased or of a kind that this version lacks."""
        decode = _DECODERS.get(self.kind)
        body: Body | None = decode(self.body) if decode and self.salt else None
        return body

    @property
    def known(self) -> bool:
        return self.kind in _DECODERS


def new_event(body: Body, replaces: Sequence[str] = (), event_id: str | None = None) -> Event:
    """An event that is ready to append. The log gives it its origin and clock."""
    entropy = os.urandom(32).hex()
    salt, encoded = entropy[32:], Raw(msgspec.json.encode(body))
    return Event(
        id=event_id or entropy[:32],
        kind=_KINDS[type(body)],
        origin="",
        clock=0,
        replaces=tuple(replaces),
        digest=digest_of(salt, encoded),
        salt=salt,
        body=encoded,
    )


def derived_id(*identity: str) -> str:
    """The same id for the same source item, so that repeats fall away."""
    return sha256(msgspec.json.encode(identity)).hexdigest()[:32]


def digest_of(salt: str, body: Raw) -> str:
    return sha256(salt.encode() + body).hexdigest()
