import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from agent import Agent  # noqa: E402
from harness import Memory, repository  # noqa: E402

from projections.store import Store  # noqa: E402
from server.hooks import place  # noqa: E402

# Tests start hundreds of processes, and each would compile hindlog again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The model is downloaded once for all runs, not into each test's empty home.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """Each test has its own home, working folder and store, and no embedding model."""
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test Author\nemail = author@example.com\n")
    for name in list(os.environ):
        if name.startswith(
            ("HINDLOG_", "CLAUDE", "XDG_", "GIT_", "CODEX_", "OPENCODE_", "GEMINI_", "COPILOT_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("HINDLOG_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("HINDLOG_MODEL", "none")
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def memory(store):
    """Outside any repository, so the default project is `personal`."""
    return Memory(store)


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "app")


@pytest.fixture
def project(store, repo):
    """Inside a git repository."""
    return Memory(store, repo)


@pytest.fixture
def with_model(monkeypatch):
    """The real default model. Name this before any fixture that opens a store."""
    from projections.vectors import model

    if sys.version_info >= (3, 15):
        pytest.importorskip("onnxruntime")
    monkeypatch.delenv("HINDLOG_MODEL")
    if model.locate(model.DEFAULT_MODEL) is None:
        model.download(model.DEFAULT_MODEL)


@pytest.fixture
def agent(store, repo):
    place.enrol(Store(store), repo)  # Spares each test a process.
    return Agent(repo)


@pytest.fixture
def linux_settings(scratch_home, monkeypatch):
    """Applications keep their settings where they do on Linux, whatever the system."""
    monkeypatch.setattr(
        "server.install.clients._application", lambda name: scratch_home / ".config" / name
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a project").mkdir()
    return tmp_path / "a project"
