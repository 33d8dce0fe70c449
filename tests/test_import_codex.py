import json

from transcripts import Codex, edits, entities, runs, said, take

PATCH = "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n-x\n+y\n*** End Patch"
RUNNING = (
    "Chunk ID: 1\nWall time: 1 seconds\nProcess running with session ID {}\nOutput:\nstarted\n"
)


def wrapped(code, output=""):
    return json.dumps({"output": output, "metadata": {"exit_code": code}})


def test_each_message_counts_once_and_injected_text_not_at_all(project, repo, tmp_path):
    session = Codex(repo).message("developer", "Rules").message("user", "# AGENTS.md for x")
    session.message("user", "<environment_context>x</environment_context>")
    session.user("go").reply("ok").message("user", "Warning: put in by the client")
    session.user("go").reply("ok").reply("ok")
    session.add("compacted", replacement_history=[session.lines[4]["payload"]])
    for kind, text in (("UserMessage", "paged"), ("AgentMessage", "seen")):
        session.event("item_completed", item={"type": kind, "content": [{"text": text}]})
    session.message("assistant", "seen").event("thread_name_updated", thread_name="Going")
    take(project, session.save(tmp_path / "r.jsonl"))
    assert said(project, "user") == ["go", "go", "paged"]
    assert said(project, "assistant") == ["ok", "ok", "ok", "seen"]
    assert [e.fields["name"] for e in entities(project, "session")] == ["Going"]


def test_every_way_of_giving_an_outcome(project, repo, tmp_path):
    session = Codex(repo).tool("shell", wrapped(2, "error: no"), command=["bash", "-lc", "make a"])
    session.tool("shell_command", "Exit code: 0\nOutput:\nExit code: 9", command="make b")
    session.tool("exec_command", [{"text": "Process exited with code 1\nOutput:\n"}], cmd="make c")
    session.tool("exec_command", RUNNING.format(7), cmd="make d")
    session.tool("write_stdin", RUNNING.format(7), session_id=7)
    session.tool("write_stdin", "Process exited with code 4\nOutput:\nfatal: late", session_id=7)
    call = session.call("exec_command", cmd="make e")
    session.event("exec_command_end", call_id=call, exit_code=5, command=["sh", "-c", "make e"])
    session.result(call, "Process exited with code 5")
    item = {"type": "CommandExecution", "id": "i1", "command": ["make", "f g"], "exit_code": 0}
    session.event("item_completed", item=item)
    session.tool("exec_command", RUNNING.format(8), cmd="serve").event("task_complete")
    session.tool("shell_command", "exec command rejected by user", command="rm -r /")
    imported = take(project, session.save(tmp_path / "r.jsonl"))
    assert [run[:2] for run in runs(project)] == [
        ("make a", 2),
        ("make b", 0),
        ("make c", 1),
        ("make d", 4),
        ("make e", 5),
        ("make 'f g'", 0),
        ("serve", None),
    ]
    assert entities(project, "tool-run")[3].fields["output"] == "started\nstarted\nfatal: late"
    assert (imported.kinds["failure"], imported.skipped["refused call"]) == (4, 1)


def test_every_way_of_patching(project, repo, tmp_path):
    session = Codex(repo).tool("apply_patch", wrapped(0), PATCH)
    session.tool("apply_patch", "apply_patch verification failed: no such lines", PATCH)
    session.tool("shell", wrapped(0), command=["apply_patch", PATCH], workdir="one")
    session.tool("shell_command", "Exit code: 0", command=f"cd two && apply_patch <<E\n{PATCH}\nE")
    session.add("turn_context", cwd=f"{repo}/three")
    call = session.call("apply_patch", PATCH)
    session.event("patch_apply_end", call_id=call, success=True).result(call, wrapped(0))
    for status in ("completed", "failed"):
        changes = {f"{repo}/c.py": {"type": "add", "content": "1"}}
        item = {"type": "FileChange", "id": status, "status": status, "changes": changes}
        session.event("item_completed", item=item)
    imported = take(project, session.save(tmp_path / "r.jsonl"))
    moved = [f"{folder}a.py, {folder}b.py" for folder in ("", "one/", "two/", "three/")]
    assert (edits(project), runs(project)) == ([*moved, "c.py"], [])
    assert imported.skipped == {"failed edit": 2}


def test_an_early_file_has_no_envelopes(project, repo, tmp_path):
    session = Codex(repo).message("user", f"<environment_context><cwd>{repo}</cwd>")
    session.message("user", "Move it").tool("shell", wrapped(0), command=["apply_patch", PATCH])
    header = {"id": session.session, "timestamp": "2025-08-01T09:00:00Z", "instructions": None}
    items = [line["payload"] for line in session.message("assistant", "Moved").lines[1:]]
    session.lines = [header, {"record_type": "state"}, *items]
    take(project, session.save(tmp_path / "r.jsonl"))
    assert (said(project, "user"), said(project, "assistant")) == (["Move it"], ["Moved"])
    assert edits(project) == ["a.py, b.py"]
    assert [entity.key for entity in entities(project, "session")] == [session.session]


def test_forks_and_subagents_add_only_their_own(project, repo, tmp_path):
    parent = Codex(repo).user("start").tool("shell", wrapped(0), command=["ls"]).reply("ok")
    fork = Codex(repo, forked_from_id=parent.session)
    fork.lines += parent.lines
    parent.user("left").user("yes")
    fork.user("right").user("yes")
    helper = Codex(repo, source={"subagent": "review"}, parent_thread_id=parent.session)
    for name, session in enumerate((parent, fork, helper.user("Review it").reply("Fine"))):
        take(project, session.save(tmp_path / f"{name}.jsonl"))
    heard = {(e.fields["content"], e.fields["@session"]) for e in entities(project, "episode")}
    assert heard == {
        *((text, parent.session) for text in ("start", "ok", "left", "yes", "Fine")),
        *((text, fork.session) for text in ("right", "yes")),
    }
    assert len(runs(project)) == 1


def test_a_folder_given_as_a_url_is_the_same_folder(project, repo, tmp_path):
    folder = repo / "a b" / "é"
    session = Codex(repo).tool(
        "shell", wrapped(0), command=["apply_patch", PATCH], workdir=folder.as_uri()
    )
    take(project, session.save(tmp_path / "r.jsonl"))
    assert edits(project) == ["a b/é/a.py, a b/é/b.py"]
