"""doctor, in a scratch home."""

import json
import shlex
from pathlib import Path

import pytest
from harness import HINDLOG
from installing import cli, install, write

from server.hooks import faults

pytestmark = pytest.mark.usefixtures("linux_settings")


def doctor(capsys, *words):
    capsys.readouterr()
    status = cli("doctor", "-f", "json", *words)
    return status, json.loads(capsys.readouterr().out)["findings"]


def test_doctor_passes_an_installation_and_names_each_thing_that_breaks(
    scratch_home, store, capsys
):
    assert doctor(capsys)[0] == 1
    install("--target", "claude-code,codex")
    status, findings = doctor(capsys)
    passed = {(f["target"], f["check"]) for f in findings if f["status"] == "ok"}
    assert (status, passed) == (
        0,
        {(t, c) for t in ("claude-code", "codex") for c in ("server", "hooks")},
    )

    config = scratch_home / ".codex/config.toml"
    config.write_text(config.read_text().replace(HINDLOG, "/moved/hindlog"))
    (scratch_home / ".claude/settings.json").unlink()
    write(scratch_home / ".cursor/mcp.json", "{")
    write(
        scratch_home / ".gemini/settings.json",
        json.dumps(
            {"mcpServers": {"hindlog": {"command": HINDLOG, "args": ["serve", "--tools=nope"]}}}
        ),
    )
    faults.note(store, "codex", "PostToolUse", "The disk is full.")
    status, findings = doctor(capsys, "--clear")
    problems = {(f["target"], f["check"]): f for f in findings if f["status"] == "problem"}
    assert status == 1
    assert "/moved/hindlog" in problems["codex", "server"]["detail"]
    assert "no tool set 'nope'" in problems["gemini", "server"]["detail"]
    assert "mcp.json" in problems["cursor", "settings"]["detail"]
    assert "disk is full" in problems["codex", "hook fault"]["detail"]
    for broken in [("codex", "server"), ("claude-code", "hooks"), ("gemini", "server")]:
        assert cli(*shlex.split(problems[broken]["fix"])[1:], "--no-import") == 0
    assert doctor(capsys, "--target", "claude-code,codex,gemini")[0] == 0


@pytest.mark.parametrize("argv", [["touch", "ran"], [HINDLOG, "serve", "--http", "--port=0"]])
def test_doctor_runs_nothing_else_that_a_project_names(argv, folder, capsys):
    entry = {"command": argv[0], "args": argv[1:]}
    write(folder / ".mcp.json", json.dumps({"mcpServers": {"hindlog": entry}}))
    status, findings = doctor(capsys, "--project-root", folder, "--target", "claude-code")
    assert (status, Path("ran").exists()) == (1, False)
    assert "was not run" in findings[0]["detail"]
