"""The embedding model: where it is, and running it. Run as a module, this downloads it."""

import os
import re
import sys
import threading
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Final

import numpy as np
from msgspec import Struct

from eventstore.errors import HindlogError
from projections.columns import Array

DEFAULT_MODEL: Final = "Xenova/all-MiniLM-L6-v2"

PASSAGE_TOKENS: Final = 160
_OVERLAP_TOKENS = 32
EMBEDDED_CHARACTERS: Final = 50_000  # Past this, a text is found by its words alone.

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
# In `src/rate_limit.py` the model needs only the words; each mark would cost it a token.
_JOINER = re.compile(r"[_/\\](?<=\w.)(?=\w)|[.-](?<=[^\W\d].)(?=[^\W\d])")
_THREADS = 2  # A query is too short to gain from more.
_loading = threading.Lock()

# Nothing leaves the machine unasked. Both libraries read these when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


class ModelFiles(Struct, frozen=True):
    weights: str
    tokenizer: str
    stamp: str  # Differs if the weights do.


def configured() -> str | None:
    """A name on Hugging Face, or a folder. None if embeddings are turned off or cannot run."""
    name = os.environ.get("HINDLOG_MODEL", "").strip() or DEFAULT_MODEL
    return None if name.lower() in ("none", "off") or not can_run() else name


@cache
def can_run() -> bool:
    return find_spec("onnxruntime") is not None


def is_folder(name: str) -> bool:
    """`owner/model` is always a name, so that a checkout's own folders cannot stand in for it."""
    return name.startswith((".", "~")) or Path(name).is_absolute()


def locate(name: str) -> ModelFiles | None:
    """The model's files, if they are on this machine. Never touches the network."""
    # Another program may have put the default's full weights, thrice as slow, in the shared cache.
    choices = _WEIGHTS[:1] if name == DEFAULT_MODEL else _WEIGHTS
    weights = next(filter(None, (_local_file(name, file) for file in choices)), None)
    tokenizer = _local_file(name, _TOKENIZER)
    return ModelFiles(weights, tokenizer, stamp_of(weights)) if weights and tokenizer else None


def stamp_of(weights: str) -> str:
    with suppress(OSError):
        status = Path(weights).stat()
        return f"{status.st_size}-{status.st_mtime_ns}"
    return ""


def _local_file(name: str, file: str) -> str | None:
    if is_folder(name):
        path = Path(name).expanduser().resolve() / file
        return str(path) if path.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # No model could have such a name.
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return cached
    return None


def download(name: str) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        hf_hub_download(name, _TOKENIZER)
        for file in _WEIGHTS:
            with suppress(RemoteEntryNotFoundError):
                hf_hub_download(name, file)
                return
    except Exception as error:  # The library and its HTTP client share no base class.
        raise HindlogError("model", f"Could not download {name}: {error}") from error
    raise HindlogError("model", f"{name} has none of {', '.join(_WEIGHTS)}.")


class Model:
    def __init__(self, files: ModelFiles) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(_THREADS, os.cpu_count() or 1)
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle between runs.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            files.weights, options, ["CPUExecutionProvider"]
        )
        self._inputs = {given.name for given in self._session.get_inputs()}
        tokenizer = Tokenizer.from_file(files.tokenizer)
        tokenizer.truncation = tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        self._frame = list(self._tokenizer.encode("").ids)  # Such as [CLS] and [SEP].
        self.dimensions = len(self._run([]))
        self.opening = lru_cache(maxsize=64)(self._opening)

    def passages(self, text: str) -> Array:
        """One unit vector for each stretch of the text."""
        ids = self._ids(text[:EMBEDDED_CHARACTERS])
        starts = range(0, max(len(ids) - _OVERLAP_TOKENS, 1), PASSAGE_TOKENS - _OVERLAP_TOKENS)
        return np.stack([self._run(ids[start : start + PASSAGE_TOKENS]) for start in starts])

    def _opening(self, text: str) -> Array:
        """The vector of its first passage."""
        return self._run(self._ids(text[: PASSAGE_TOKENS * 20])[:PASSAGE_TOKENS])

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(_JOINER.sub(" ", text), add_special_tokens=False).ids)

    def _run(self, ids: list[int]) -> Array:
        # One at a time: a quantised model scales by its whole batch, so a text's vector would
        # depend on its company.
        tokens = np.array([[*self._frame[:1], *ids, *self._frame[1:]] or [0]], np.int64)
        ones = np.ones_like(tokens)
        offered = {"input_ids": tokens, "attention_mask": ones, "token_type_ids": ones - 1}
        output = self._session.run(None, {name: offered[name] for name in self._inputs})[0][0]
        pooled = output.sum(axis=0) if output.ndim == 2 else output
        unit: Array = pooled / max(float(np.sqrt(pooled @ pooled)), 1e-9)
        return unit


def load(files: ModelFiles) -> Model | str:
    """The model, once a process, or why it cannot be run."""
    with _loading:
        return _load(files)


@cache
def _load(files: ModelFiles) -> Model | str:
    try:
        return Model(files)
    except Exception as error:  # Whatever is wrong with the files, text search must go on.
        return f"{files.weights} cannot be loaded: {str(error)[:200]}"


if __name__ == "__main__":
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    os.environ["HF_HUB_VERBOSITY"] = "error"
    with suppress(HindlogError):  # `status` says that it is missing, and it is tried again.
        download(sys.argv[1])
