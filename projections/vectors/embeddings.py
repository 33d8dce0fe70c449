"""A store's model and its vector files, once both are there."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from projections.keys import hashed
from projections.vectors import model
from projections.vectors.files import VectorFiles
from projections.vectors.model import Model, ModelFiles

_LOOK_AGAIN_SECONDS = 1


class _Pinned(Struct):
    """Which files the vectors beside it came from. It also spares readers the hub's library."""

    files: ModelFiles
    dimensions: int


class Ready(NamedTuple):
    model: Model
    files: VectorFiles


class Embeddings:
    def __init__(self, store: Path, eager: bool = True) -> None:
        """With `eager`, no worker is about, so a search embeds the newest texts itself."""
        self.name, self.eager = model.configured(), eager
        self.searched = True  # A worker only adds vectors, and so needs less memory.
        self.lock = store / "cache" / "vectors" / "lock"
        self._store, self._folder = store, self.lock.with_name(f"{hashed(self.name or ''):016x}")
        self._pinned: _Pinned | None = None
        self._files: VectorFiles | None = None
        self._looked = -float(_LOOK_AGAIN_SECONDS)
        self._problem: str | None = None

    def files(self) -> VectorFiles | None:
        """The vectors so far. This never loads the model."""
        if self.name and self._pinned is None:
            with suppress(OSError, msgspec.DecodeError):
                pinned = msgspec.json.decode(
                    (self._folder / "model.json").read_bytes(), type=_Pinned
                )
                if model.stamp_of(pinned.files.weights) == pinned.files.stamp:
                    self._use(pinned)
        if self._files is not None:
            self._files.refresh()
        return self._files

    def ready(self) -> Ready | None:
        """Loads the model on first use, if it is on this machine."""
        if self.files() is None and (found := self._locate()):
            loaded = self._load(found)
            if loaded is not None:
                self._use(_Pinned(found, loaded.dimensions))
                if self._files is not None:
                    self._files.discard()  # Whatever is there came from other weights.
                with suppress(OSError):
                    self.pin()
        if self._pinned is None or self._files is None:
            return None
        loaded = self._load(self._pinned.files)
        return None if loaded is None else Ready(loaded, self._files)

    def pin(self) -> None:
        """Make the folder, which a purge or a deleted cache may have taken."""
        if self._store.exists() and not (path := self._folder / "model.json").exists():
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(self._pinned))

    @property
    def needs_download(self) -> bool:
        if self.name is None or self._problem or model.is_folder(self.name):
            return False
        return self.files() is None and model.locate(self.name) is None

    @property
    def missing(self) -> str | None:
        """Why search goes by text and graph alone, or None if it does not."""
        if not model.can_run():
            return "Embeddings need onnxruntime, which is not installed for this version of Python."
        if self.name is None:
            return "Embeddings are turned off by HINDLOG_MODEL."
        if self._problem or self.files() is not None or model.locate(self.name):
            return self._problem
        if model.is_folder(self.name):
            return f"{self.name} holds no tokenizer.json with a model.onnx beside it or in onnx/."
        return (
            f"{self.name} is not downloaded yet. A server keeps trying; `hindlog embed` tries now."
        )

    def _locate(self) -> ModelFiles | None:
        if self.name is None or time.monotonic() - self._looked < _LOOK_AGAIN_SECONDS:
            return None
        found = model.locate(self.name)
        self._looked = self._looked if found else time.monotonic()
        return found

    def _load(self, files: ModelFiles) -> Model | None:
        loaded = model.load(files)
        self._problem = loaded if isinstance(loaded, str) else None
        return None if isinstance(loaded, str) else loaded

    def _use(self, pinned: _Pinned) -> None:
        self._pinned, self._files = (
            pinned,
            VectorFiles(self._folder, pinned.dimensions, self.searched),
        )
