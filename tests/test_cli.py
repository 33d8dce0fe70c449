"""The command line."""

import json
import re
import subprocess

import edn_format
from harness import HINDLOG, hindlog, hindlog_json

from server.cli.main import command_modules, load_command, parser_for, run
from server.registry import tools


def test_flags_beat_json_which_beats_standard_input():
    piped = json.dumps({"task_id": "task:1", "name": "piped", "summary": "piped", "body": "piped"})
    given = json.dumps({"name": "json", "summary": "json"})
    task = hindlog_json("ensure-task", "-", "--json", given, "--name", "404", stdin=piped)["task"]
    assert [task[f"entity/{key}"] for key in ("name", "summary", "body")] == [
        "404",
        "json",
        "piped",
    ]


def test_values_are_typed_by_the_schema():
    words = "--exit-code", "-1", "--touched-file-paths", "1", "--touched_file_paths", "true"
    run = hindlog_json("record_tool_run", "7", "make", *words)["entity"]
    assert (run["entity/id"], run["tool-run/exit-code"]) == ("7", -1)
    assert [file["entity/path"] for file in run["tool-run/touched-files"]] == ["1", "true"]


def test_text_round_trips_whatever_the_locale():
    text = "naïve 数据 🚀 \u2028"
    ascii_only = {"LC_ALL": "POSIX", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    hindlog("remember", text, env=ascii_only)
    assert hindlog_json("recall", "naive", env=ascii_only)["results"][0]["content"] == text
    as_edn = edn_format.loads(hindlog("recall", "naive", "-f", "edn", env=ascii_only).stdout)
    assert as_edn[edn_format.Keyword("results")][0][edn_format.Keyword("content")] == text


def test_a_table_cannot_drive_the_terminal(memory):
    memory.remember(content="alarm \x1b[2J\x07 \u202e")
    shown = hindlog("recall", "alarm").stdout
    assert "alarm \\x1b[2J\\x07 \\u202e" in shown


def test_what_a_person_reads_leaves_out_what_crowds_it(project, repo, capsys):
    made = project.remember(content="Uploads are retried", about=["README.md"])
    for words in (["recall", "uploads"], ["history", made["id"]]):
        run([*words, "--project-root", str(repo)])
    shown = capsys.readouterr().out
    assert re.search(r"Uploads are retried .* \d{4}-\d\d-\d\d, [\w ]+, asserted ", shown)
    assert "+ content:" in shown and "$code" not in shown


def test_errors_go_to_standard_error(store):
    for words, cause in [
        (["recal", "x"], "Did you mean recall?"),
        (["recall"], "needs query"),
        (["recall", "two", "words"], "one value too many"),
        (["purge", "note:a", "--id", "note:b"], "one value too many"),
        (["recall", "x", "--max-results", "many"], "max_results is wrong"),
        (["status", "--json", "[]"], "JSON object"),
        (["status", "--wat"], "unrecognized"),
        (["serve", "--tools", "every"], "no tool set 'every'"),
        (["apply", "absent.jsonl"], "No such file"),
        (["remember", "x", "--store", "/dev/null/store"], "Not a directory"),
    ]:
        done = hindlog(*words, check=False)
        assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr
    done = subprocess.run([HINDLOG.encode(), b"remember", b"\xff"], capture_output=True, text=True)
    assert "not valid Unicode" in done.stderr


def test_every_tool_and_command_has_help():
    for name in [*tools(), *command_modules()]:
        assert f"hindlog {name}" in parser_for(name, load_command(name)).format_help()
    assert "rebuild" in hindlog().stdout
    assert "--max-results" in hindlog("help", "recall").stdout
    assert [tool["name"] for tool in hindlog_json("tools")["tools"]] == list(tools())


def test_apply_makes_the_good_writes_and_names_the_bad_lines(memory, tmp_path):
    calls = [
        {"tool": "ensure_task", "arguments": {"task_id": "task:1"}},
        {
            "tool": "record_error",
            "arguments": {"error_id": "e1", "summary": "x", "task_id": "task:2"},
        },
        {
            "tool": "record_error",
            "arguments": {"error_id": "e2", "summary": "x", "task_id": "task:1"},
        },
        {"tool": "recall", "arguments": {"query": "x"}},
    ]
    lines = [*map(json.dumps, calls), "", "{broken", "[]"]
    (tmp_path / "calls.jsonl").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    done = hindlog("apply", tmp_path / "calls.jsonl", "-f", "json", check=False)
    result = json.loads(done.stdout)
    assert (done.returncode, result["applied"], [error["line"] for error in result["errors"]]) == (
        1,
        2,
        [2, 4, 6, 7],
    )
    assert "line 2: There is no task 'task:2'" in done.stderr
    assert [failure["entity/id"] for failure in memory.list_failures()["recent_failures"]] == ["e2"]


def test_the_demo_runs_beside_a_user_s_own_modules(tmp_path, store):
    (tmp_path / "server").mkdir()
    for name in ("server/__init__.py", "replay.py", "projections.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    shown = hindlog("demo", cwd=tmp_path).stdout
    assert shown.count("same answer") == 5
    then, now = (
        shown.split("before the fix?")[1].split("Which")[0],
        shown.split("this way?")[1].split("What")[0],
    )
    assert ("Round tax once" in now, "Round tax once" in then) == (True, False)
    assert not store.exists()
