"""How what hooks captured lives beside what agents assert."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from agent import Agent, entities, pytest_output
from harness import HINDLOG, Server, every_byte, hindlog

from eventstore import times
from server.cli.main import run


def test_the_second_session_is_told_the_fix_after_one_install(repo, monkeypatch, scratch_home):
    monkeypatch.delenv("HINDLOG_STORE")
    hindlog("install", "--target", "claude-code", "--yes", "--no-import", cwd=repo)
    hooks = json.loads((scratch_home / ".claude" / "settings.json").read_text())["hooks"]

    def as_the_client_would(payload):
        sent = json.loads(payload)
        (group,) = hooks[sent["hook_event_name"]]
        assert sent.get("tool_name", "") in group.get("matcher", "").split("|")
        line = group["hooks"][0]["command"]
        done = subprocess.run(
            line, shell=True, input=payload.encode(), capture_output=True, cwd=repo
        )
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    first, second = (Agent(repo, name, run=as_the_client_would) for name in ("first", "second"))
    assert first.starts() + first.fails("pytest -q", pytest_output(line=12)) == ""
    first.edits("src/cart.py", "price * 0.9", "price")
    first.passes("pytest -q")
    assert second.starts() == ""
    told = second.fails("pytest -q", pytest_output(line=47, passed=9))
    assert "likely fix" in told and "src/cart.py" in told and "- price * 0.9" in told
    assert second.fails("pytest -q", pytest_output(12, "test_tax", "KeyError: 'rate'")) == ""
    assert not list(Path(scratch_home).rglob("hook-faults.jsonl"))


def test_a_run_that_is_captured_and_then_reported_is_one_run(project, agent, repo):
    agent.fails(f"cd {repo} && pytest -q 2>&1", pytest_output())
    reported = project.record_tool_run(run_id="run:1", command="pytest -q", exit_code=1)["entity"]
    assert reported["entity/id"] == "run:1" and "assert 90" in reported["tool-run/output"]
    project.record_error(
        error_id="error:1", summary="Totals are off", details="x", tool_run_id="run:1"
    )
    agent.edits("src/cart.py")
    agent.passes("pytest -q")
    project.record_tool_run(run_id="run:other", command="pytest -q", exit_code=2)
    project.record_tool_run(run_id="run:2", command="pytest -q", exit_code=0)
    agent.passes("pytest -q")
    ids = [run.id for run in entities(project, "tool-run")]
    assert ids[:3] == ["run:1", "run:2", "run:other"] and len(ids) == 4
    ((error, status, waited),) = project.store.read(
        lambda snapshot: snapshot.sql("SELECT id, status, resolved_at > updated_at FROM failures")
    )
    assert (error, status, waited) == ("error:1", "resolved", True)
    assert "src/cart.py" in Agent(repo, "s2").fails("pytest", pytest_output(3))


def test_a_run_that_is_reported_before_its_hook_runs_is_one_run(project, agent):
    agent.starts()
    project.record_tool_run(run_id="run:1", command="make", exit_code=1, summary="Broke")
    agent.fails("make", "error: no rule")
    (run,), (error,) = entities(project, "tool-run"), entities(project, "error")
    assert (run.id, run.fields["summary"], error.fields["@tool_run"]) == ("run:1", "Broke", "run:1")
    agent.fails("make", "error: no rule")
    assert len(entities(project, "tool-run")) == 2


def test_a_server_takes_its_session_from_the_hooks_of_its_client(project, agent, repo):
    def hook(**sent):
        hindlog(
            "hook", stdin=json.dumps({"cwd": str(repo), "hook_event_name": "SessionStart"} | sent)
        )

    with Server(cwd=repo) as server:
        hook(session_id="first", source="startup")
        server.call("remember", content="one")
        hook(session_id="second", source="clear")
        server.call("remember", content="two")
    assert [e.by.session for e in entities(project, "episode")] == ["first", "second"]


@pytest.mark.parametrize("checkpointed", [False, True])
def test_captured_text_never_outranks_what_was_asserted(project, agent, checkpointed):
    fact = project.remember(
        content="After a long review of the options we settled that the retry limit stays at three."
    )["id"]
    for number in range(170):
        agent.hears(f"retry limit {number}")
    if checkpointed:
        project.store.checkpoint()
    results = project.recall(query="retry limit")["results"]
    assert [hit["origin"]["via"] for hit in results] == ["asserted", *["captured"] * 4]
    scores = [hit["score"] for hit in results]
    assert results[0]["id"] == fact and scores == sorted(scores, reverse=True)
    project.maintain()
    assert entities(project, "fact") == []


def test_old_output_leaves_default_results(project, agent, monkeypatch):
    agent.hears("build the walrus")
    for number in range(170):
        agent.passes(f"make {number}", "walrus")
    project.record_tool_run(run_id="run:kept", command="make walrus", exit_code=0)
    project.store.checkpoint()
    assert len(project.found("walrus")) == 5
    later = times.now() + 31 * times.DAY
    monkeypatch.setattr(times, "now", lambda: later)
    assert project.found("walrus") == ["run:kept", entities(project, "episode")[0].id]
    assert len(project.found("walrus", types=["tool-run"])) == 5


def test_purging_what_was_captured_long_ago(store, project, agent, repo, monkeypatch):
    long_ago, now = times.now() - 40 * times.DAY, times.now
    monkeypatch.setattr(times, "now", lambda: long_ago)
    agent.hears("old-prompt")
    agent.fails("old-command", "error: old-output")
    agent.edits("old-file.py")
    old_error = entities(project, "error")[0].id
    kept = project.remember(content="An old fact.", about=[old_error])["id"]
    monkeypatch.setattr(times, "now", now)
    agent.hears("new-prompt")
    monkeypatch.chdir(repo)
    assert run(["purge", "--captured", "--older-than", "30d", "--yes"]) == 0
    assert b"old-" not in every_byte(store) and b"new-prompt" in every_byte(store)
    assert run(["purge", "--captured", "--yes"]) == 0
    assert [episode.id for episode in entities(project, "episode")] == [kept]
    assert "one thing at a time" in project.refused("purge", captured=True, scope="all")["error"]


def test_the_examples_in_the_docs_run(repo, agent):
    page = (Path(__file__).parent.parent / "docs/hooks.md").read_text(encoding="utf-8")
    script = page.split("```sh")[1].split("```")[0].replace("hindlog ", f"{HINDLOG} ")
    done = subprocess.run(["sh", "-e", "-c", script], cwd=repo, capture_output=True, check=True)
    told = json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
    shown = page.split("```\n<hindlog-memory>")[1].split("```")[0]
    varying = r"[0-9a-f]{16}|\d{4}-\d\d-\d\d"
    assert re.sub(varying, "", f"{told}\n") == re.sub(varying, "", f"<hindlog-memory>{shown}")


def test_importing_the_transcript_of_a_captured_session_adds_nothing(
    project, agent, repo, tmp_path
):
    lines = []

    def note(kind, content):
        sent = {"type": kind, "uuid": f"u{len(lines)}", "sessionId": "s1", "cwd": str(repo)}
        sent |= {"timestamp": times.iso(times.now()), "message": {"role": kind, "content": content}}
        lines.append(json.dumps(sent))

    def call(tool, given, output="", failed=False):
        use = f"toolu_{len(lines):024d}"
        note("assistant", [{"type": "tool_use", "id": use, "name": tool, "input": given}])
        note(
            "user",
            [{"type": "tool_result", "tool_use_id": use, "content": output, "is_error": failed}],
        )
        outcome = {"error": output} if failed else {"tool_response": {"stdout": output}}
        agent.use(
            "PostToolUseFailure" if failed else "PostToolUse",
            tool,
            given,
            tool_use_id=use,
            **outcome,
        )

    for prompt in ("yes", "Fix the total\n", "yes"):
        note("user", prompt)
        agent.hears(prompt)
    call("Bash", {"command": "pytest"}, f"Exit code 1\n{pytest_output()}", failed=True)
    call("Write", {"file_path": str(repo / "cart.py"), "content": "x"})
    call("Bash", {"command": "pytest"}, "4 passed")
    (transcript := tmp_path / "s1.jsonl").write_text("\n".join(lines) + "\n")
    before = project.status()["seq"]
    assert run(["import", str(transcript)]) == 0
    assert project.status()["seq"] == before
