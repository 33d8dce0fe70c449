"""What other systems and setups do differently, as far as it can be shown here."""

import errno
import fcntl
import os
import re
import sys
from pathlib import Path

import psutil
import pytest
from harness import Memory, commit, every_byte, git
from import_sources import confirmed

from eventstore import builders, disk
from eventstore.checkout import git_bytes
from eventstore.events import Provenance
from replay.copies import copy_store, restore
from replay.export import export
from replay.merge import merge
from replay.repair import repair


@pytest.fixture
def as_on_windows(monkeypatch):
    """No file that is open or mapped, nor its folder, can be renamed, replaced or deleted."""
    if sys.platform != "linux":
        pytest.skip("only Linux tells what is mapped")

    def refusing(real, paths):
        def change(*arguments, **options):
            folder = Path(f"/proc/self/fd/{options.get('dir_fd') or '../cwd'}").resolve()
            held = [file.path for file in psutil.Process().open_files()]
            held += [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
            for path in (folder / argument for argument in arguments[:paths]):
                if any(f"{file}/".startswith(f"{path}/") for file in held):
                    raise PermissionError(errno.EACCES, "It is in use", str(path))
            return real(*arguments, **options)

        return change

    for name, paths in (("rename", 2), ("replace", 2), ("unlink", 1)):
        monkeypatch.setattr(os, name, refusing(getattr(os, name), paths))


def test_no_file_is_moved_or_deleted_while_it_is_held(as_on_windows, memory, store, tmp_path):
    for content in ("The first walrus", "The second heron"):
        written = memory.remember(content=content)["id"]
        memory.store.checkpoint()
        assert memory.found(content)[0] == written
    memory.list_failures()
    assert "warnings" not in confirmed(memory, "purge", id=[written])
    assert b"heron" not in every_byte(store)

    copy_store(memory.store.log, tmp_path / "copy")
    merge(store, tmp_path / "copy", tmp_path / "merged", Provenance("merge"))
    memory.store.read(lambda snapshot: export(snapshot, tmp_path / "all.duckdb"))
    memory.store.close()
    segment = memory.store.log.path(1)
    segment.write_bytes(segment.read_bytes().replace(b"walrus", b"Walrus"))
    assert repair(memory.store.log).changed
    restore(Memory(tmp_path / "copy").store.log, memory.store.log)
    assert Memory(store).found("walrus") == Memory(tmp_path / "merged").found("walrus") != []


def test_a_purge_says_so_if_another_reader_keeps_the_cache_alive(as_on_windows, memory, store):
    written = memory.remember(content="A heron")["id"]
    memory.store.checkpoint()
    assert (other := Memory(store)).found("heron") == [written]
    assert "still holds what was purged" in confirmed(memory, "purge", id=[written])["warnings"][0]
    assert other.found("heron") == memory.found("heron") == []


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.EIO])
def test_macos_falls_back_only_where_a_full_sync_is_unsupported(code, monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    synced = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", synced.append)
    if code == errno.EIO:
        with pytest.raises(OSError, match="Input/output"):
            disk.write_atomically(tmp_path / "a", [b"1"])
    else:
        disk.write_atomically(tmp_path / "a", [b"1"])
    assert len(synced) == (0 if code == errno.EIO else 2)  # The file, and its folder.


def test_a_drive_is_one_drive_in_either_case():
    assert builders.canonical_path("c:\\app\\src\\a.py", ["C:\\app"]) == "src/a.py"


def test_a_store_whose_path_means_something_to_duckdb(tmp_path):
    assert "question mark" in Memory(tmp_path / "why?").refused("remember", content="a")["error"]
    memory = Memory(tmp_path / "it's [a] *store 100% #é=1")
    for name in ("first", "second"):
        memory.record_error(error_id=name, summary=f"The {name} fault")
        memory.store.checkpoint()
    assert len(memory.list_failures()["recent_failures"]) == 2
    for name in ("a.duckdb", "a.parquet"):
        exported = memory.store.read(
            lambda s, n=name: export(s, memory.path.with_name(memory.path.name + n))
        )
        assert exported.rows["failures"] == 2


def test_git_answers_in_utf_8_whatever_its_user_reads(repo):
    commit(repo, {}, "Café")
    git(repo, "config", "i18n.logOutputEncoding", "ISO-8859-1")
    assert git_bytes(repo, "log", "-1", "--format=%s") == "Café\n".encode()


def test_a_partial_clone_fetches_nothing_for_us(repo, tmp_path):
    first = git(repo, "rev-parse", "HEAD")
    commit(repo, {"README.md": "Changed.\n"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", repo.as_uri(), "clone")
    assert git_bytes(tmp_path / "clone", "cat-file", "blob", "HEAD:README.md") == b"Changed.\n"
    assert git_bytes(tmp_path / "clone", "cat-file", "blob", f"{first}:README.md") is None
    assert git(tmp_path / "clone", "cat-file", "blob", f"{first}:README.md") == "A project."


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, as in Debian 12, matches `(?:x)++` wrongly. `(?>(?:x)+)` is the same."""
    possessive, root = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+"), Path(__file__).parents[1]
    packages = ("eventstore", "projections", "replay", "server")
    sources = [path for package in packages for path in (root / package).rglob("*.py")]
    assert sources and not [path for path in sources if possessive.search(path.read_text("utf-8"))]
