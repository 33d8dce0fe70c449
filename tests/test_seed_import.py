"""Importing Datalaga's seed file."""

import pytest
from harness import FIXTURES, Memory, hindlog, hindlog_json

from eventstore.errors import HindlogError

SEED = FIXTURES / "datalaga-seed.edn"


def load(memory, path=SEED):
    return memory.take_in(path)[0]


def ids(briefs):
    return [brief["entity/id"] for brief in briefs]


def test_the_seed_answers_through_the_views(memory):
    assert hindlog_json("import", SEED)["imports"][0]["added"] == 9
    timeline = memory.get_task_timeline(task_id="task:DEP-1")["timeline"]
    assert ids(timeline) == ["task:DEP-1", "run:race", "error:oversold", "decision:lock-per-sku"]
    assert ids(memory.get_prior_decisions(task_id="task:DEP-2")["decisions"]) == [
        "decision:lock-per-sku"
    ]
    assert memory.get_prior_decisions(task_id="task:DEP-1")["decisions"] == []
    assert ids(
        memory.get_file_context(file_id="file:project:depot:src/stock.go")["context-to-load"]
    ) == [
        "task:DEP-2",
        "decision:lock-per-sku",
        "task:DEP-1",
        "symbol:src/stock.go#Reserve",
        "error:oversold",
    ]
    run = memory.show(id="run:race")
    assert run["fields"] == {
        "command": "go test -race ./...",
        "exit_code": 1,
        "output": 'DATA RACE\nin "Reserve"',
        "status": "failed",
    }
    assert (run["created_at"], run["origin"]["via"], run["origin"]["source"]) == (
        "2026-05-04T09:20:00Z",
        "imported",
        "tool-run",
    )


def test_a_second_import_adds_nothing_and_undoes_nothing(memory):
    load(memory)
    memory.ensure_task(project_id="project:depot", task_id="task:DEP-1", status="open")
    seq = memory.retract(project_id="project:depot", id="run:race", reason="noise")["seq"]
    again = load(memory)
    assert (again.added, again.already_present, again.seq) == (0, 8, seq)
    assert again.skipped == {"retracted or reverted here": 1}


def test_a_changed_record_is_taken_in(memory, tmp_path):
    load(memory)
    (tmp_path / "new.edn").write_text(
        SEED.read_text("utf-8").replace("Stop overselling", "Never oversell"), "utf-8"
    )
    assert load(memory, tmp_path / "new.edn").added == 1
    assert memory.show(id="task:DEP-1")["fields"]["name"] == "Never oversell"


def test_a_file_as_windows_saves_it_is_the_same_file(memory, tmp_path):
    load(memory)
    (tmp_path / "seed.txt").write_bytes(
        b"\xef\xbb\xbf\r\n" + SEED.read_bytes().replace(b"\n", b"\r\n")
    )
    assert load(memory, tmp_path / "seed.txt").already_present == 9


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (":artifact/type :link", ":artifact/type :rumour", "unknown type rumour"),
        ('["run:race"]', '["run:lost"]', "'run:lost'"),
        ("2026-06-01T09:00:00Z", "next week", ":timestamp is not a time"),
        (":exit-code 1", ':exit-code "one"', "takes a number"),
        (':entity/id "task:DEP-2"', "", "record 6"),
        ('10:01:00Z"}]', '10:01:00Z"}', "not valid EDN"),
        ('"Depot"', "[" * 5000 + "]" * 5000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_its_fault_and_imports_nothing(store, tmp_path, old, new, cause):
    (tmp_path / "bad.edn").write_text(SEED.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(HindlogError, match=cause):
        load(Memory(store), tmp_path / "bad.edn")
    assert Memory(store).status()["seq"] == 0


def test_other_files_are_refused_by_name(tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\0\xff")
    assert (
        "photo.png is not in a format"
        in hindlog("import", tmp_path / "photo.png", check=False).stderr
    )
    assert "No such file" in hindlog("import", tmp_path / "absent", check=False).stderr
