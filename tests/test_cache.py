"""The cache mends itself, and many processes share one store."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import Memory, Server, eventually, hindlog, hindlog_json

from projections import projector, term_batches
from projections import store as store_module
from projections.checkpoints import SCHEMA_VERSION, Checkpoints


def reads(memory):
    return memory.recall(query="timeout"), memory.list_failures(), memory.show(id="error:1")


def checkpoint_of(store):
    return (name := Checkpoints(store).newest()) and Checkpoints(store).folder / name


def bulk(count):
    return "".join(
        json.dumps(
            {"tool": "remember_fact", "arguments": {"entity_id": f"n{n}", "entity_type": "note"}}
        )
        + "\n"
        for n in range(count)
    )


@pytest.mark.parametrize(
    "harm",
    [lambda data: b"", lambda data: bytes(b ^ 0x55 for b in data[:9000]) + data[9000:], None],
    ids=["emptied", "scrambled", "removed"],
)
def test_whichever_file_is_damaged_the_answers_stay(memory, store, tmp_path, harm):
    memory.record_error(error_id="error:1", summary="timeout", related_file_paths=["a.py"])
    memory.store.checkpoint()
    expected, folder = reads(memory), checkpoint_of(store)
    shutil.copytree(folder, tmp_path / "sound")
    by_suffix = {
        path.suffix: path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    assert len(by_suffix) > 8
    for name in by_suffix.values():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(tmp_path / "sound", folder)
        if harm:
            (folder / name).write_bytes(harm((folder / name).read_bytes()))
        else:
            (folder / name).unlink()
        assert reads(Memory(store)) == expected, name


def test_a_cache_that_is_ahead_of_a_restored_log_is_dropped(memory, store, tmp_path):
    memory.remember(content="early")
    shutil.copytree(store / "log", tmp_path / "backup")
    memory.remember(content="late")
    memory.store.checkpoint()
    assert memory.found("late")
    shutil.rmtree(store / "log")
    shutil.copytree(tmp_path / "backup", store / "log")
    assert Memory(store).remember(content="other")["seq"] == 2
    assert (memory.found("late"), len(memory.found("other"))) == ([], 1)


def test_a_long_backlog_is_checkpointed_before_the_read(memory, store, monkeypatch):
    memory.remember(content="something " * 200)
    monkeypatch.setattr(store_module, "BACKLOG_BYTES", 1000)
    assert Memory(store).found("something")
    assert checkpoint_of(store)


def test_a_server_checkpoints_a_long_tail_and_leaves_no_process(store):
    with Server() as server:
        server.call("remember", content="first")
        hindlog("apply", "-", stdin=bulk(1200))
        shutil.rmtree(store / "cache")
        assert server.call("status")["counts"]["note"] == 1200
        eventually(lambda: checkpoint_of(store))
        assert server.call("status")["counts"]["note"] == 1200
        eventually(
            lambda: server.call("status") and not psutil.Process(server.process.pid).children()
        )


def test_a_server_that_ends_takes_its_children_with_it(store):
    hindlog("apply", "-", stdin=bulk(1200))
    shutil.rmtree(store / "cache")
    with Server() as server:
        server.call("status")
        children = psutil.Process(server.process.pid).children()
    assert children
    assert not any(child.is_running() for child in children)


def test_a_child_ends_when_its_parent_is_killed(tmp_path):
    parent = (
        "import time; from projections.children import Children\n"
        "(children := Children()).start('timeit', '-n1', 'import time; time.sleep(600)')\n"
        "print(flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (child,) = psutil.Process(process.pid).children()
        process.kill()
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, 30)


def test_rebuild_works_while_servers_write_and_each_sees_every_write(store):
    def work(server, name):
        for number in range(40):
            seq = server.call("ensure_task", task_id=f"{name}{number}")["seq"]
            assert server.call("summarize_project_memory")["seq"] >= seq

    with Server() as one, Server() as other, ThreadPoolExecutor() as pool:
        working = [pool.submit(work, one, "a"), pool.submit(work, other, "b")]
        for _ in range(2):
            hindlog("rebuild")
        for job in working:
            job.result()
        assert [server.call("status")["counts"]["task"] for server in (one, other)] == [80, 80]
    assert hindlog_json("verify")["seq"] == 80
    assert len(list(Checkpoints(store).folder.glob("[0-9]*"))) == 1


def test_a_write_is_decided_again_if_another_got_in_first(store, monkeypatch):
    first, second = Memory(store), Memory(store)
    take_lock = first.store.locked

    def after_a_rival(work):
        second.remember_fact(entity_id="x", entity_type="note")
        return take_lock(work)

    monkeypatch.setattr(first.store, "locked", after_a_rival)
    assert first.refused("ensure_task", task_id="x")["error_type"] == "conflict"


def test_a_large_build_finds_the_same_terms_in_a_second_process(memory, monkeypatch):
    for n in range(12):
        memory.remember(content=f"Löwe{n} refreshSession timed out in src/auth_{n % 3}.py")
    memory.store.checkpoint()
    expected = memory.recall(query="lowe3 session auth_1.py", max_results=12)
    monkeypatch.setattr(projector, "_BATCH_RECORDS", 3)
    monkeypatch.setattr(term_batches, "_TEXTS_ALONE", 4)
    children = psutil.Process().children()
    done_here, terms = [], term_batches._terms
    monkeypatch.setattr(term_batches, "_terms", lambda t: done_here.extend(t) or terms(t))
    memory.store.checkpoint(from_zero=True)
    assert len(done_here) <= 4
    assert memory.recall(query="lowe3 session auth_1.py", max_results=12) == expected
    assert len(expected["results"]) > 3 and psutil.Process().children() == children
    dying = [sys.executable, "-c", "import sys; sys.stdin.buffer.read(1); sys.exit(3)"]
    monkeypatch.setattr(term_batches, "command_for", lambda _: dying)
    memory.store.checkpoint(from_zero=True)
    assert memory.recall(query="lowe3 session auth_1.py", max_results=12) == expected


def test_the_cache_is_private_in_a_folder_that_is_not(memory, store):
    store.mkdir(0o755, exist_ok=True)
    memory.remember(content="Nobody else may read this")
    memory.store.checkpoint()
    assert not Checkpoints(store).folder.stat().st_mode & 0o077


def test_the_caches_of_older_versions_go_once_nothing_has_used_them_for_a_week(memory, store):
    memory.remember(content="anything")
    idle = ["v1", "v999", "source-v1", "source-v2"]
    for name in [*idle, "v2"]:
        (store / "cache" / name / "part").mkdir(parents=True)
        for path in (name, f"{name}/part") if name in idle else (name,):
            os.utime(store / "cache" / path, (0, time.time() - 8 * 86_400))
    memory.store.checkpoint()
    left = {path.name for path in (store / "cache").iterdir()}
    assert left == {"v2", "v999", "source-v2", SCHEMA_VERSION}
