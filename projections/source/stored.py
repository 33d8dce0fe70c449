"""A worktree's index on disk: a tantivy index, and a manifest of the files that are in it."""

import string
from collections.abc import Iterator
from pathlib import Path
from typing import Final

import msgspec
import tantivy
from msgspec import Struct

from projections import words
from projections.source import syntax
from projections.source.passages import CHUNK, Passage
from projections.source.policy import Signature

# Raise this with any change to how files are split, masked or laid out.
_FORMAT: Final = "source-v3"
MANIFEST: Final = "manifest"

_PUNCTUATION = string.punctuation.replace("_", "").encode()
_TO_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


class Entry(Struct, array_like=True, gc=False):
    signature: Signature | None
    digest: int = 0  # Of its bytes. 0 if it is skipped.
    chunks: int = 0
    remark: str = ""  # Why it is skipped, or what was wrong with it.
    settled: bool = True  # Else it could have changed since without its signature changing.


class Manifest(Struct):
    files: dict[str, Entry] = {}
    pending: int = 0  # Files that are listed and still to be read.
    revision: int = 0
    indexed_at: int | None = None
    commit: int = 0  # tantivy's stamp. If they differ, a refresh died between the two writes.


def folder_of(store: Path, worktree: str) -> Path:
    return store / "cache" / _FORMAT / worktree


def load_manifest(folder: Path) -> Manifest | None:
    try:
        return msgspec.msgpack.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for field in ("text", "title", "summary"):
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("defines", tokenizer_name="whitespace", index_option="basic")
    builder.add_text_field("path", tokenizer_name="raw", index_option="basic")
    builder.add_bytes_field("passage", stored=True)
    return builder.build()


SCHEMA: Final = _schema()
decode_passage: Final = msgspec.msgpack.Decoder(tuple[int, Passage]).decode  # With its digest.


def plain(text: str) -> str:
    """Without punctuation, which in code glues a few names into endless different words."""
    return text.encode().translate(_TO_SPACES).decode()


def terms(text: str) -> str:
    return words.terms(plain(text))


def documents(passages: list[Passage], digest: int) -> Iterator[tantivy.Document]:
    """The passages are those of one file."""
    place = terms(passages[0].path) if passages else ""
    for passage in passages:
        document = tantivy.Document()
        document.add_text("path", passage.path)
        document.add_bytes("passage", msgspec.msgpack.encode((digest, passage)))
        if passage.layer == CHUNK:
            title = terms(passage.title) if passage.symbol or passage.heading_path else ""
            document.add_text("text", f"{terms(passage.content)} {place} {title}")
            document.add_text("title", title)
            if passage.defines:
                names = (tail for name in passage.defines for tail in syntax.endings(name))
                document.add_text("defines", " ".join(names))
        else:
            document.add_text("summary", f"{terms(passage.content)} {place}")
        yield document
