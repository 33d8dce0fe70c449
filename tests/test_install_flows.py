"""What install asks, which files it chooses, and that what it registers works."""

import io
import json
import subprocess

import pytest
from harness import Memory
from installing import cli, files, install, parsed, write

from eventstore.errors import HindlogError
from server.hooks import faults, settings
from server.hooks.clients import HOOKS
from server.install.clients import clients

pytestmark = pytest.mark.usefixtures("linux_settings")


def test_a_shared_file_names_the_tools_of_all_its_readers_and_goes_with_the_last(folder):
    words, rules = ["--project", "--project-root", folder, "--target"], folder / "AGENTS.md"
    install(*words, "codex")
    alone = rules.read_text()
    install(*words, "antigravity", "--tools", "alaya")
    assert (
        "`recall`" in rules.read_text() and "`show`" in alone and "`show`" not in rules.read_text()
    )
    cli("uninstall", *words, "antigravity")
    assert rules.read_text() == alone and (folder / ".agents/skills/save-memory/SKILL.md").exists()
    cli("uninstall", *words, "codex")
    assert not files(folder)


def test_the_file_that_the_client_reads_is_the_one_changed(folder):
    config = write(folder / "opencode.jsonc", '{"mcp": {"servers": {}}}')
    rules, override = (
        write(folder / "CLAUDE.md", "A\n"),
        write(folder / "AGENTS.override.md", "B\n"),
    )
    install("--project", "--project-root", folder, "--target", "opencode,codex")
    assert parsed(config)["mcp"]["servers"]["hindlog"]["type"] == "local"
    assert "`recall`" in rules.read_text() and "`recall`" in override.read_text()
    assert not (folder / "AGENTS.md").exists() and not (folder / "opencode.json").exists()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_with_no_target_it_asks_about_what_it_finds_and_what_to_capture(
    scratch_home, folder, store, monkeypatch
):
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(HindlogError, match="Found no agent"):
        cli("install")
    (scratch_home / ".codex").mkdir(), (scratch_home / ".cursor").mkdir()
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert (cli("install"), store.exists()) == (1, False)
    monkeypatch.setattr("sys.stdin", Terminal(f"n\ny\nnowhere\n{folder}\n"))
    assert cli("install") == 0
    assert not files(scratch_home / ".codex") and (scratch_home / ".cursor/mcp.json").exists()
    assert settings.read(store).repositories == [str(folder)]
    install("--target", "codex")
    assert settings.read(store).repositories == [str(folder)]


def test_with_nobody_to_ask_only_this_repository_is_captured(repo, store, monkeypatch):
    monkeypatch.chdir(repo)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert cli("install", "--target", "claude-code") == 0
    assert settings.read(store).repositories == [str(repo)]


def test_the_past_is_imported_unless_repositories_were_left_out(repo, store, monkeypatch):
    monkeypatch.chdir(repo)
    write(repo / "AGENTS.md", "# Money\n\nAmounts are always kept in whole cents.\n")
    cli("install", "--yes", "--target", "cursor", "--capture", "none")
    assert not Memory(store, repo).found("whole cents")
    cli("install", "--yes", "--target", "cursor", "--capture", "all")
    assert Memory(store, repo).found("whole cents")


@pytest.mark.parametrize("target", HOOKS)
def test_the_installed_hook_line_records_a_prompt(target, repo, tmp_path, monkeypatch):
    store = tmp_path / "it's a $store"
    install("--target", target, "--store", store)
    hooks = parsed(clients(None)[target].hooks)["hooks"]
    assert list(hooks) == list(dict.fromkeys(hook.event for hook in HOOKS[target]))
    event = {"gemini": "BeforeAgent", "cursor": "beforeSubmitPrompt"}.get(
        target, "UserPromptSubmit"
    )
    (handler,) = hooks[event][0].get("hooks", hooks[event])
    assert handler["timeout"] == (10_000 if target == "gemini" else 10)
    where = (
        {"conversation_id": "s", "workspace_roots": [str(repo)]}
        if target == "cursor"
        else {"session_id": "s", "cwd": str(repo)}
    )
    payload = json.dumps({"hook_event_name": event, "prompt": "Make the uploads resumable"} | where)
    subprocess.run(handler["command"], shell=True, input=payload, text=True, check=True)
    assert faults.read(store) == []
    assert Memory(store, repo).found("uploads resumable")
