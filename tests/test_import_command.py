import json
from functools import partial

import pytest
from harness import Memory, hindlog, hindlog_json
from transcripts import Claude, Codex, entities, said, take

from eventstore.caller import Caller
from eventstore.errors import HindlogError
from replay.importers import sources_at, usual_sources


def test_with_no_path_it_offers_what_it_finds_and_a_batch_is_reverted(scratch_home, repo, store):
    projects = scratch_home / ".claude/projects/-app"
    session = Claude(repo).user("From Claude").bash("make", "error: no", error=True)
    session.edit("a.c").bash("make").save(projects / "s.jsonl")
    Claude(repo).reply("From a subagent").save(projects / "s/subagents/agent-1.jsonl")
    (projects / "s/subagents/journal.jsonl").write_text(json.dumps({"type": "started", "key": "k"}))
    Codex(repo).user("From Codex").save(scratch_home / ".codex/sessions/2026/02/03/rollout-1.jsonl")
    offer, memory = hindlog("import").stderr, Memory(store, repo)
    assert f"claude-code: {projects.parent} (2 files" in offer
    assert "codex: " in offer
    assert "--yes" in offer
    assert said(memory, "user") == []

    claude, codex = hindlog_json("import", "--yes")["imports"]
    assert (claude["added"], codex["added"], claude["batch"]) == (6, 1, codex["batch"])
    assert sorted(said(memory, "user")) == ["From Claude", "From Codex"]
    memory.remember(content="Said later", role="user")
    memory.revert(batch=claude["batch"], token=memory.revert(batch=claude["batch"])["token"])
    assert said(memory, "user") == ["Said later"]
    assert not any(entities(memory, kind) for kind in ("tool-run", "error", "patch"))


def test_a_backup_or_a_table_export_is_told_where_it_belongs(memory, tmp_path):
    memory.remember(content="Kept")
    (tmp_path / "m.duckdb").write_bytes(b"DUCK")
    for path, advice in {memory.path: "hindlog merge", tmp_path / "m.duckdb": ".jsonl"}.items():
        with pytest.raises(HindlogError, match=advice):
            sources_at(path)


def test_a_path_that_is_nothing_stops_it_before_any_import(repo, tmp_path, store):
    good = Claude(repo).user("Hello").save(tmp_path / "s.jsonl")
    (tmp_path / "empty").mkdir()
    done = hindlog("import", good, tmp_path / "empty", check=False)
    assert done.returncode
    assert "holds no file in a format that can be imported" in done.stderr
    assert said(Memory(store), "user") == []


def hook(session, client, event, **payload):
    sent = {"hook_event_name": event, "session_id": session.session, "cwd": session.cwd}
    hindlog("hook", "--client", client, stdin=json.dumps(sent | payload))


def test_what_hooks_captured_from_claude_code_is_not_imported_again(project, repo, tmp_path):
    session = Claude(repo)
    send = partial(hook, session, "claudecode")

    def call(tool, given, error=None):
        call_id = session.call(tool, **given)
        session.result(call_id, error or "", bool(error))
        outcome = {"error": error} if error else {"tool_response": {"stdout": ""}}
        event = "PostToolUseFailure" if error else "PostToolUse"
        send(event, tool_name=tool, tool_input=given, tool_use_id=call_id, **outcome)

    for prompt in ("go on ", "Mend it", "go on"):
        session.user(prompt)
        send("UserPromptSubmit", prompt=prompt)
    call("Bash", {"command": "make"}, "Exit code 2\nerror: no rule")
    call("Write", {"file_path": f"{repo}/Makefile", "content": "all:"})
    call("Bash", {"command": "make"})
    captured = project.status()["seq"]
    session.save(tmp_path / "all/first.jsonl")
    session.fork().add("system").save(tmp_path / "all/fork.jsonl")
    imported = take(project, tmp_path / "all")
    assert (imported.added, imported.already_present, imported.seq) == (0, 12, captured)
    assert take(project, session.user("go on").save(tmp_path / "grown")).kinds == {"prompt": 1}


def test_what_hooks_captured_from_codex_is_not_imported_again(project, repo, tmp_path):
    session, output = Codex(repo).user("Build it"), "Exit code: 0\nOutput:\nbuilt"
    session.result(call_id := session.call("shell_command", command="make"), output)
    hook(session, "codex", "UserPromptSubmit", prompt="Build it")
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": call_id}
    hook(session, "codex", "PostToolUse", tool_response=output, **call)
    imported = take(project, session.save(tmp_path / "r.jsonl"))
    assert (imported.added, imported.already_present) == (0, 2)


def test_it_looks_where_install_does(scratch_home, repo, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "~/one")
    monkeypatch.setenv("CODEX_HOME", "~/two")
    Claude(repo).user("Hello").save(scratch_home / "one/projects/-app/s.jsonl")
    Codex(repo).user("Hello").save(scratch_home / "two/sessions/rollout-1.jsonl")
    assert [source.importer.format for source in usual_sources(Caller())] == [
        "claude-code",
        "codex",
    ]
