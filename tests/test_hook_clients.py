"""The hooks of clients other than Claude Code."""

import json

from agent import Agent, entities, pytest_output


def test_codex(project, agent, repo, tmp_path):
    codex, rollout = Agent(repo, "c1", "codex"), tmp_path / "rollout.jsonl"
    header = "Chunk ID: a\nWall time: 1 seconds\nProcess exited with code {}\nOutput:\n"
    given = {"command": "pytest"}
    codex.use("PostToolUse", "Bash", given, tool_response=header.format(1) + pytest_output())
    patch = "*** Begin Patch\n*** Update File: src/cart.py\n@@\n-old\n+new\n*** End Patch"
    codex.use("PostToolUse", "apply_patch", {"command": patch}, tool_response="Success.")
    codex.use("PostToolUse", "apply_patch", {"command": patch}, tool_response=header.format(1))
    codex.use("PostToolUse", "Bash", given, tool_response="no code is given")
    ended = {"type": "item_completed", "item": {"id": "call_7", "exit_code": 0}}
    rollout.write_text(json.dumps({"type": "event_msg", "payload": ended}) + "\n")
    codex.use(
        "PostToolUse",
        "Bash",
        given,
        tool_response="ok",
        tool_use_id="call_7",
        transcript_path=str(rollout),
    )
    assert [r.fields["status"] for r in entities(project, "tool-run")] == [
        "failed",
        "unknown",
        "success",
    ]
    assert len(entities(project, "patch")) == 1
    codex.session = "c2"
    assert "+ new" in codex.use("PostToolUse", "Bash", given, tool_response=pytest_output(31))


def test_gemini(project, agent, repo):
    gemini = Agent(repo, "g1", "gemini")

    def shell(said):
        given, response = {"command": "pytest"}, {"llmContent": said}
        return gemini.send(
            "AfterTool", tool_name="run_shell_command", tool_input=given, tool_response=response
        )

    shell(f"Output: {pytest_output()}\nExit Code: 1\nProcess Group PGID: 7")
    for response in ({"error": {"message": "0 occurrences"}}, {"llmContent": "Modified"}):
        given = {"file_path": "src/cart.py", "old_string": "a", "new_string": "b"}
        gemini.send("AfterTool", tool_name="replace", tool_input=given, tool_response=response)
    shell("Command was cancelled by user before it could complete.")
    shell(
        "Command: pytest\nDirectory: (root)\nOutput: ok\nError: (none)\nExit Code: 0\nSignal: (none)"
    )
    shell("Output: (empty)\nProcess Group PGID: 9")
    assert [r.fields.get("exit_code") for r in entities(project, "tool-run")] == [1, None, 0, 0]
    assert len(entities(project, "patch")) == 1
    gemini.session = "g2"
    assert "src/cart.py" in shell(f"Output: {pytest_output(9)}\nExit Code: 1")
    project.remember(content="Prices are whole cents.")
    gemini.send("PreCompress", trigger="auto")
    assert gemini.send("BeforeAgent", prompt="a") == ""
    gemini.send("PreCompress", trigger="manual")
    assert "whole cents" in gemini.send("BeforeAgent", prompt="b")


def test_cursor(project, agent, repo):
    cursor = Agent(repo, "unused", "cursor")
    where = {"cwd": "", "workspace_roots": [str(repo)], "conversation_id": "k1"}

    def shell(code, output):
        result = json.dumps({"exitCode": code, "output": output})
        return cursor.use(
            "postToolUse", "Shell", {"command": "pytest"}, tool_output=result, **where
        )

    cursor.send("beforeSubmitPrompt", prompt="Fix it", **where)
    shell(1, pytest_output())
    cursor.use("postToolUse", "Write", {"file_path": f"{repo}/a.py", "content": "x"}, **where)
    shell(0, "ok")
    for kind in ("timeout", "permission_denied"):
        cursor.use("postToolUseFailure", "Shell", {"command": kind}, failure_type=kind, **where)
    runs = entities(project, "tool-run")
    assert [run.fields["status"] for run in runs] == ["failed", "success", "failed"]
    assert {e.by.session for e in [*runs, *entities(project, "episode")]} == {"k1"}
    where["conversation_id"] = "k2"
    assert "Edited a.py" in shell(1, pytest_output(3))


def test_half_a_character_in_an_output_does_not_hide_its_exit_code(project, agent, repo):
    result = json.dumps({"exitCode": 1, "output": "error: cut \ud83d"})
    Agent(repo, "k1", "cursor").use("postToolUse", "Shell", {"command": "make"}, tool_output=result)
    [run] = entities(project, "tool-run")
    assert (run.fields["exit_code"], run.fields["status"]) == (1, "failed")
