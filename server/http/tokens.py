"""Named bearer tokens. The store keeps a hash of each, outside the log, so none is ever shared."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from eventstore import disk, saved, times
from eventstore.caller import Grant
from eventstore.errors import invalid, storage_errors
from eventstore.writer import LOCK_TIMEOUT_SECONDS, create_store


def new_secret() -> str:
    """Of a shape that masking knows, since an agent may be the one who sees it printed."""
    return f"hindlog_{secrets.token_urlsafe(32)}"


class Token(Struct, forbid_unknown_fields=True):  # A limit that we do not know must not be ignored.
    name: str
    digest: str
    created_at: str
    read_only: bool
    projects: tuple[str, ...] | None  # Keys, so that a rename changes nothing. None is all.
    revoked_at: str | None = None

    def grant(self, server_project: str) -> Grant:
        is_covered = self.projects is None or server_project in self.projects
        home = server_project if is_covered or not self.projects else self.projects[0]
        return Grant(self.name, home, self.projects, self.read_only)


class Tokens:
    def __init__(self, store: Path) -> None:
        self._path = store / "tokens.json"

    def all(self) -> list[Token]:
        """Read afresh each time, so that a revocation holds from the next request."""
        return saved.read(self._path, list[Token], "Delete it, and create tokens anew.") or []

    def find(self, secret: str) -> Token | None:
        digest = _digest(secret)
        live = (token for token in self.all() if token.revoked_at is None)
        return next((token for token in live if secrets.compare_digest(token.digest, digest)), None)

    def create(
        self, name: str, read_only: bool = False, projects: tuple[str, ...] | None = None
    ) -> str:
        """Gives the secret, which cannot be had again."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise invalid("A token's name is 1 to 64 letters, digits or any of . _ @ -")
        secret = new_secret()
        with self._editing() as tokens:
            if any(token.name == name and token.revoked_at is None for token in tokens):
                raise invalid(f"There is already a token {name!r}. Revoke it, or use another name.")
            tokens.append(Token(name, _digest(secret), _now(), read_only, projects))
        return secret

    def revoke(self, name: str) -> None:
        with self._editing() as tokens:
            if not (named := [token for token in tokens if token.name == name]):
                raise invalid(f"There is no token {name[:100]!r}. See `hindlog token list`.")
            for token in named:
                token.revoked_at = token.revoked_at or _now()

    @contextmanager
    def _editing(self) -> Iterator[list[Token]]:
        with storage_errors("save the tokens"):
            create_store(self._path.parent)
            with disk.locked(self._path.with_suffix(".lock"), LOCK_TIMEOUT_SECONDS):
                yield (tokens := self.all())
                disk.write_atomically(self._path, [msgspec.json.encode(tokens)])


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def _now() -> str:
    return times.iso(times.now() // times.SECOND * times.SECOND)
