"""The remotes that this store's user has accepted: one folder each under `sync/`."""

import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from eventstore import disk, saved
from eventstore.checkout import opaque, printable
from eventstore.errors import HindlogError, invalid
from eventstore.writer import create_store

if TYPE_CHECKING:
    from replay.sync.remote import Remote

_POSTGRES = ("postgresql://", "postgres://")


class Accepted(Struct):
    project: str  # Its key.
    address: str  # A folder's absolute path, or a URL, which may hold a password.
    writer: str = msgspec.field(default_factory=lambda: os.urandom(6).hex())
    automatic: bool = True

    @property
    def is_folder(self) -> bool:
        return not self.address.startswith(_POSTGRES)

    @property
    def name(self) -> str:
        """The address without its credentials."""
        if self.is_folder:
            return self.address
        bare = re.sub(r"(?<=[?&])(?:ssl)?password=[^&]*&?", "", self.address).rstrip("?&")
        return re.sub(r"(?s)^(\w+://[^:/@]*):.*@", r"\1@", bare)

    def home(self, store: Path) -> Path:
        return store / "sync" / opaque(f"{self.project}\0{self.name}")

    def is_saved(self, store: Path) -> bool:
        return (self.home(store) / "remote.json").exists()

    def open(self) -> "Remote":
        if self.is_folder:
            from replay.sync.folder import FolderRemote

            return FolderRemote(Path(self.address), self.writer)
        try:
            from replay.sync.postgres import PostgresRemote
        except ImportError:
            problem = "A PostgreSQL remote needs psycopg. Run: pip install 'hindlog[postgres]'"
            raise HindlogError("remote", problem) from None
        return PostgresRemote(self.address, self.name)

    def save(self, store: Path) -> None:
        create_store(store)
        (store / "sync").mkdir(mode=0o700, exist_ok=True)
        self.home(store).mkdir(mode=0o700, exist_ok=True)
        with disk.locked(self.home(store) / "lock", 600):
            disk.write_atomically(self.home(store) / "remote.json", [msgspec.json.encode(self)])

    def forget(self, store: Path) -> None:
        shutil.rmtree(self.home(store))


def address_of(given: str) -> str:
    if printable(given) != given or not given.strip():
        raise invalid("The remote's name is blank, or is not valid UTF-8.")
    if given.startswith(_POSTGRES):
        return given
    if scheme := re.match(r"([A-Za-z][\w+.-]+)://|(?:\w+=\S* +)*(?:host|dbname|password)=", given):
        kind = f"{scheme[1]}://" if scheme[1] else "A connection string"
        raise invalid(f"{kind} is no kind of remote. Give a folder or a postgresql:// URL.")
    return str(Path(given).expanduser().resolve())


def accepted_remotes(store: Path) -> list[Accepted]:
    remedy = "Delete its folder and accept the remote again."
    paths = sorted(store.glob("sync/*/remote.json"))
    return [remote for path in paths if (remote := saved.read(path, Accepted, remedy))]
