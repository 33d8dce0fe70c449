"""The log: atomic, chained, durable, and loud about damage."""

import gc
import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import duckdb
import msgspec
import pytest
from harness import Memory, Server, hindlog, hindlog_json

from eventstore import disk, writer
from eventstore.errors import HindlogError
from eventstore.events import Provenance, Stated, new_event
from eventstore.log import Log
from eventstore.writer import Writer


def note(key, text="text"):
    fields = {"content": text}
    return new_event(
        Stated(
            project="personal", entity=key, at=1, by=Provenance("test"), type="note", fields=fields
        )
    )


def segment(store):
    return sorted((store / "log").glob("*.jsonl"))[-1]


def test_every_event_says_where_it_came_from(store, repo):
    with Server(cwd=repo, env={"CLAUDE_CODE_SESSION_ID": "agent-7"}) as server:
        server.call("remember", content="hello")
    events = json.loads(segment(store).read_text())["events"]
    by = events[-1]["body"]["by"]
    assert by.pop("commit") == (repo / ".git/refs/heads/main").read_text().strip()
    assert len(by.pop("worktree")) == 16
    assert by == {
        "tool": "remember",
        "author": "Test Author <author@example.com>",
        "client": "tests",
        "session": "agent-7",
        "branch": "main",
    }
    assert [event["body"].get("private") for event in events if str(repo) in json.dumps(event)] == [
        True
    ]


def test_a_write_is_synced_before_it_is_acknowledged(memory, store, monkeypatch):
    memory.remember(content="first")
    synced = []
    monkeypatch.setattr(
        disk, "sync", lambda descriptor: synced.append(os.fstat(descriptor).st_size)
    )
    memory.remember(content="second")
    assert synced == [segment(store).stat().st_size]


def test_a_failed_sync_leaves_nothing_behind(memory, store, monkeypatch):
    memory.remember(content="kept")
    before, watcher = segment(store).read_bytes(), Memory(store)

    def fail(descriptor):
        assert len(watcher.found("doomed")) == 1  # Another process sees it for a moment.
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(disk, "sync", fail)
        assert "Input/output error" in memory.refused("remember", content="doomed")["error"]
    assert segment(store).read_bytes() == before
    assert memory.remember(content="thrive")["seq"] == 2
    assert (watcher.found("doomed"), len(watcher.found("thrive"))) == ([], 1)


def test_a_full_disk_is_named_and_the_server_keeps_serving(store):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    with Server(preexec_fn=limit_files) as server:
        server.call("remember", content="small")
        refusal = server.result("remember", content="large " * 10_000)["structuredContent"]
        assert (refusal["error_type"], "File too large" in refusal["error"]) == ("storage", True)
        assert server.call("remember", content="another")["seq"] == 2
    assert hindlog_json("verify")["ok"]


def test_a_read_only_store_can_be_read_and_says_why_not_written(memory, store, tmp_path):
    memory.remember(content="readable")
    memory.store.checkpoint()
    memory.list_failures()
    for path in (store, *store.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)
    folder = os.open(store, os.O_RDONLY)
    if (child := os.fork()) == 0:
        try:
            os.fchdir(folder)
            if os.geteuid() == 0:
                os.setuid(65534)  # Root may write anywhere.
            reader = Memory(".")
            reader.service.caller.author = None
            refusal = reader.refused("remember", content="more")["error"]
            os._exit(0 if "Permission denied" in refusal and reader.found("readable") else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_torn_last_record_is_set_aside_and_reported(memory, store):
    memory.remember(content="whole")
    with segment(store).open("ab") as file:
        file.write(b'{"v":1,"seq":2,"at":17')
    assert Memory(store).status()["seq"] == 1
    reply = Memory(store).remember(content="next")
    assert (reply["seq"], "half written" in reply["warnings"][0]) == (2, True)
    (kept,) = memory.status()["torn_records"]
    assert (store / "log/set-aside" / kept).read_bytes() == b'{"v":1,"seq":2,"at":17'
    assert hindlog_json("verify")["ok"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [lines[0], lines[1].replace(b"memory 1", b"memory 9"), *lines[2:]],
        lambda lines: [lines[0], lines[1][:50] + b"\n", *lines[2:]],
        lambda lines: [lines[0], b"\xff\xfe\n", *lines[2:]],
        lambda lines: [lines[0], *lines[2:]],
        lambda lines: [lines[0], lines[2], lines[1], lines[3]],
    ],
    ids=["edited", "cut", "garbage", "dropped", "reordered"],
)
def test_damage_is_named_by_segment_and_seq(memory, store, damage):
    for number in range(4):
        memory.remember(content=f"memory {number}")
    segment(store).write_bytes(
        b"".join(damage(segment(store).read_bytes().splitlines(keepends=True)))
    )
    data = Memory(store).refused("recall", query="memory")["data"]
    assert (data["error_type"], data["segment"], data["seq"]) == (
        "damaged_log",
        "000000000001.jsonl",
        2,
    )


def test_a_body_that_was_blanked_by_hand_is_not_passed_over(memory, store):
    for number in range(3):
        memory.remember(content=f"memory {number}")
    lines = [json.loads(line) for line in segment(store).read_text().splitlines()]
    lines[1]["events"][0] |= {"salt": "", "body": None}
    segment(store).write_bytes(b"".join(msgspec.json.encode(line) + b"\n" for line in lines))
    assert "at seq 2" in hindlog("verify", check=False).stderr


def test_segments_roll_over_and_read_as_one_log(store, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1500)
    first, second = Memory(store), Memory(store)
    written = [(first, second)[n % 2].remember(content=f"item{n} common") for n in range(12)]
    assert [reply["seq"] for reply in written] == list(range(1, 13))
    assert len(Log(store).segments()) > 3
    assert set(first.found("common", max_results=20)) == {reply["id"] for reply in written}
    assert duckdb.sql(f"SELECT max(seq) FROM read_json('{store}/log/*.jsonl')").fetchall() == [
        (12,)
    ]


def test_receipt_time_and_clock_never_run_backwards(store, monkeypatch):
    appender = Writer(Log(store))
    for now in (5_000, 3_000, 9_000, 1):
        monkeypatch.setattr(writer.times, "now", lambda now=now: now)
        appender.write([note(f"a{now}"), note(f"b{now}")])
    records = [entry.record for entry in Log(store).read()]
    assert [record.at for record in records] == [5_000, 5_000, 9_000, 9_000]
    assert [e.clock for r in records for e in r.events] == [
        5000,
        5001,
        5002,
        5003,
        9000,
        9001,
        9002,
        9003,
    ]


def test_unknown_event_kinds_are_kept_and_counted(memory, store):
    memory.remember(content="before")
    Writer(Log(store)).write([msgspec.structs.replace(note("x"), kind="foretold"), note("beside")])
    memory.store.checkpoint()
    assert memory.remember(content="after")["seq"] == 3
    assert memory.status()["unknown_event_kinds"] == {"foretold": 1}
    assert memory.show(id="beside")["type"] == "note"
    assert hindlog_json("verify")["unknown_event_kinds"] == {"foretold": 1}


def test_a_newer_format_refuses_writes_with_an_upgrade_message(memory, store):
    memory.remember(content="old")
    with segment(store).open("ab") as file:
        file.write(b'{"v":2,"seq":2,"shape":"unknown"}\n')
    before = segment(store).read_bytes()
    with pytest.raises(HindlogError, match="Upgrade hindlog"):
        Writer(Log(store)).write([note("new")])
    assert memory.refused("remember", content="new")["error_type"] == "newer_format"
    assert segment(store).read_bytes() == before


def test_a_copied_store_takes_a_new_replica_id(store, tmp_path):
    def origin(path):
        return Writer(Log(path)).write([note("a")]).events[0].origin

    first = origin(store)
    shutil.copytree(store, tmp_path / "copy")
    assert origin(store) == first != origin(tmp_path / "copy")


def test_the_store_is_private_and_a_read_creates_nothing(memory, store):
    assert memory.found("anything") == []
    assert not store.exists()
    memory.remember(content="mine")
    assert store.stat().st_mode & 0o777 == 0o700


def test_a_refused_lock_leaves_nothing_that_could_free_it_later(tmp_path):
    path = tmp_path / "lock"
    holding = "import sys, pathlib; from eventstore import disk\n"
    holding += "with disk.locked(pathlib.Path(sys.argv[1]), 0): print(flush=True); sys.stdin.read()"
    rival = [sys.executable, "-c", holding, path]
    with subprocess.Popen(rival, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(HindlogError, match="has held") as refusal, disk.locked(path, 0):
            pass
    with disk.locked(path, 0):
        del refusal  # And with it, whatever the refused attempt still held.
        gc.collect()
        assert b"has held" in subprocess.run(rival, input=b"", capture_output=True).stderr
