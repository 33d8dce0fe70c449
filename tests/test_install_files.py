"""How install and uninstall edit a user's files: every other byte stays."""

import json
import random
from itertools import cycle
from pathlib import Path

import pytest
from harness import HINDLOG
from installing import cli, files, install, parsed, write

from server.cli.main import run
from server.install import jsonc
from server.install.clients import clients
from server.install.settings import Json

pytestmark = pytest.mark.usefixtures("linux_settings")


# Target: the file of its servers for the user and for a project, and their key.
SERVERS = {
    "claude-code": (".claude.json", ".mcp.json", "mcpServers"),
    "claude-desktop": (".config/Claude/claude_desktop_config.json", None, "mcpServers"),
    "codex": (".codex/config.toml", ".codex/config.toml", "mcp_servers"),
    "opencode": (".config/opencode/opencode.json", "opencode.json", "mcp"),
    "antigravity": (".gemini/config/mcp_config.json", ".agents/mcp_config.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", ".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", ".vscode/mcp.json", "servers"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json", "mcpServers"),
}


SCOPES = [(name, scope) for name, row in SERVERS.items() for scope in (0, 1) if row[scope]]


JSON = """\
// My settings. Ünïcode, and a URL: https://example.com/*
{
\t"theme": "dark", /* not "light", */
\t"%s": {
\t\t"other": {"command": "other", "env": {"KEY": "hush // not a comment"}}, // mine
\t},
\t"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "date"}]}]}
\t// The end.
}
"""


TOML = """\
# My settings
theme = "dark"  # not light

[mcp_servers.other]
command = "other"
env = { KEY = "hush" }

# Profiles
[profiles.fast]
model = "small"
"""


FORMS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize(
    ("target", "scope", "form"), [(*scope, form) for scope, form in zip(SCOPES, cycle(FORMS))]
)
def test_uninstall_gives_back_each_byte_and_keeps_an_edit_made_since(
    target, scope, form, scratch_home, folder, store
):
    base, key, saved = (scratch_home, folder)[scope], SERVERS[target][2], FORMS[form]
    words = ["--target", target, *(["--project", "--project-root", folder] if scope else [])]
    client, config = clients(folder if scope else None)[target], base / SERVERS[target][scope]
    for path in filter(None, (config, client.hooks)):
        write(path, saved(TOML if path.suffix == ".toml" else JSON % key))
    for path in client.instructions[-1:]:
        write(path, saved("# Rules\n\nKeep it dark.\n"))
    before, others = files(base), parsed(config)[key]

    assert install(*words, "--tools", "core,audit") == 0
    servers = parsed(config)[key]
    entry = servers.pop("hindlog")
    argv = entry["command"] if target == "opencode" else [entry["command"], *entry["args"]]
    assert (argv[:4], argv[-2:]) == (
        [HINDLOG, "serve", "--tools", "core,audit"],
        ["--store", str(store)],
    )
    assert servers == others
    assert all("`blame`" in path.read_text() for path in client.instructions[-1:])
    installed = files(base)
    assert (install(*words), files(base)) == (0, installed)
    assert (cli("uninstall", *words), files(base)) == (0, before)

    install(*words)
    for path in before:
        path.write_bytes(path.read_bytes().replace(b"dark", b"green"))
    assert cli("uninstall", *words) == 0
    assert files(base) == {path: data.replace(b"dark", b"green") for path, data in before.items()}


@pytest.mark.parametrize("scope", [0, 1])
def test_from_nothing_and_back_after_a_dry_run_that_tells_the_same(
    scope, scratch_home, folder, store, capsys
):
    base = (scratch_home, folder)[scope]
    words = ["--project", "--project-root", folder] if scope else []
    before = files(base)
    assert install("--target=all", "--dry-run", *words) == 0
    diff = capsys.readouterr().out
    assert (files(base), store.exists()) == (before, False)
    assert install("--target=all", *words) == 0
    made = files(base).keys() - before.keys()
    assert {Path(line[4:]) for line in diff.splitlines() if line.startswith("+++ ")} == made
    assert all(f"+{line}\n" in diff for path in made for line in path.read_text().splitlines())
    for path in made:
        if path.suffix == ".json":
            json.loads(path.read_text())
    assert "recall" in parsed(base / ".gemini/commands/save-memory.toml")["prompt"]
    assert (cli("uninstall", "--yes", *words), files(base)) == (0, before)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "{ }\n",
        "{\n}\n",
        "// Soon.\n",
        '{"mcpServers": {}, "hooks": {\n}}',
        '{"a":1}',
        "{ // None.\n}",
    ],
)
def test_an_empty_or_tiny_config_comes_back_as_it_was(text, scratch_home):
    config = write(scratch_home / ".gemini/settings.json", text)
    assert install("--target", "gemini") == 0
    assert "hindlog" in parsed(config)["mcpServers"]
    assert (cli("uninstall", "--target", "gemini"), config.read_text()) == (0, text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[mcp_servers]\n",
        'mcp_servers = {a = {command = "a"}}\n',
        'mcp_servers.a.command = "a"\n',
        "a = 1\n\n",
    ],
)
def test_toml_of_any_layout_comes_back_with_what_was_added_below(text, scratch_home):
    config, later = write(scratch_home / ".codex/config.toml", text), "\n# Mine\n[later]\nb = 2\n"
    assert install("--target", "codex") == install("--target", "codex", "--tools", "alaya") == 0
    assert "alaya" in parsed(config)["mcp_servers"]["hindlog"]["args"]
    config.write_text(config.read_text() + later)
    assert (cli("uninstall", "--target", "codex"), config.read_text()) == (0, text + later)


def test_tables_that_codex_put_under_ours_go_with_it_and_the_next_keeps_its_comment(scratch_home):
    config, other = (
        write(scratch_home / ".codex/config.toml", TOML),
        '\n# Mine\n[mcp_servers.b]\nurl = "b"\n',
    )
    install("--target", "codex")
    added = '\n[mcp_servers.hindlog.tools.recall]\napproval_mode = "approve"\n'
    config.write_text(config.read_text() + added + other)
    assert (cli("uninstall", "--target", "codex"), config.read_text()) == (0, TOML + other)


def test_any_layout_of_json_survives_a_put_and_a_remove():
    rng = random.Random(7)

    def gap():
        return rng.choice(["", " ", "\n", "\n\t", " // é, }\n", '/* "x": [ */'])

    def value(depth):
        if not depth:
            return rng.choice(["1", "null", '"a//b,]"', '"\\"/*🙂"', "[1, 2,]", "-1E+2"])
        members = [
            f'{gap()}"k{n}":{gap()}{value(rng.randrange(depth))}{gap()}'
            for n in range(rng.randrange(4))
        ]
        return "{" + ",".join(members) + rng.choice(["", ","] if members else [""]) + gap() + "}"

    for _ in range(400):
        text = gap() + value(3) + gap()
        file = Json(text)
        file.put(("new", "list", 0), {"a": ["é"]})
        assert file.value() == jsonc.loads(text) | {"new": {"list": [{"a": ["é"]}]}}, text
        file.remove(("new", "list", 0), text)
        assert file.value() == jsonc.loads(text), text
        assert file.text == text
        for key in jsonc.loads(text):
            rest = jsonc.loads(jsonc.remove(text, (key,)))
            assert rest == {k: v for k, v in jsonc.loads(text).items() if k != key}, text


@pytest.mark.parametrize(
    ("target", "name", "data", "cause"),
    [
        ("claudecode", ".claude.json", '{"a": 1\n"b": 2}', "line 2"),
        ("claudecode", ".claude.json", "[]", "the top level is not an object"),
        ("claudecode", ".claude.json", '{"mcpServers": []}', "mcpServers is not an object"),
        ("claudecode", ".claude.json", '{"mcpServers": {"hindlog": {"url": "x"}}}', "remote"),
        ("claudecode", ".claude/settings.json", '{"hooks": {"SessionStart": {}}}', "not a list"),
        ("claudecode", ".claude/CLAUDE.md", "Rules".encode("utf-16"), "not UTF-8"),
        ("claudecode", ".claude/CLAUDE.md", "<!-- hindlog:begin -->\nMine\n", "only one"),
        ("codex", ".codex/config.toml", "model = \n", "line 1"),
        ("codex", ".agents", "A file.", "should be a folder"),
    ],
)
def test_a_file_that_cannot_be_used_stops_its_target_alone(
    target, name, data, cause, scratch_home, capsys
):
    path = write(scratch_home / name, data)
    before = files(scratch_home)
    assert install("--target", f"{target},cursor") == 1
    told = capsys.readouterr().err
    assert str(path) in told and cause in told
    assert {p: d for p, d in files(scratch_home).items() if ".cursor" not in p.parts} == before
    assert (scratch_home / ".cursor/mcp.json").exists()


def test_a_link_and_a_mode_are_kept_and_a_diff_shows_no_neighbour(scratch_home, tmp_path, capsys):
    real = write(tmp_path / "dotfiles/claude.json", JSON % "mcpServers")
    real.chmod(0o600)
    (scratch_home / ".claude.json").symlink_to(real)
    install("--target", "claude-code", "--dry-run")
    assert "hush" not in capsys.readouterr().out
    install("--target", "claude-code")
    assert (scratch_home / ".claude.json").is_symlink() and "hindlog" in real.read_text()
    (backup,) = scratch_home.rglob("*-claude.json")
    assert backup.read_text() == JSON % "mcpServers"
    assert {path.stat().st_mode & 0o777 for path in (real, backup)} == {0o600}


def test_a_project_s_link_cannot_lead_a_write_elsewhere(folder, tmp_path):
    outside = write(tmp_path / "profile", "mine\n")
    (folder / "AGENTS.md").symlink_to(outside)
    assert install("--target", "codex", "--project", "--project-root", folder) == 1
    assert outside.read_text() == "mine\n"


def test_what_the_user_added_to_our_entries_stays(scratch_home):
    theirs = write(scratch_home / ".claude/commands/save-memory.md", "Mine.\n")
    config, hooks = scratch_home / ".claude.json", scratch_home / ".claude/settings.json"
    install("--target", "claude-code")
    own = {"type": "command", "command": "date"}
    config.write_text(jsonc.put(config.read_text(), ("mcpServers", "hindlog", "env"), {"A": "1"}))
    hooks.write_text(jsonc.put(hooks.read_text(), ("hooks", "SessionStart", 0, "hooks", 1), own))
    install("--target", "claude-code", "--tools", "megamemory")
    assert parsed(config)["mcpServers"]["hindlog"]["env"] == {"A": "1"}
    cli("uninstall", "--target", "claude-code")
    assert parsed(hooks) == {"hooks": {"SessionStart": [{"hooks": [own]}]}}
    assert theirs.read_text() == "Mine.\n"


def test_a_users_own_hook_that_mentions_ours_is_kept(scratch_home):
    lines = ("echo hindlog hook ran", "hindlog hook && notify-send done", "echo '")
    own = json.dumps({"hooks": {"Stop": [{"hooks": [{"command": line}]} for line in lines]}})
    (path := scratch_home / ".claude/settings.json").parent.mkdir(exist_ok=True)
    path.write_text(own)
    assert run(["install", "--target", "claude-code", "--no-import"]) == 0
    assert len(parsed(path)["hooks"]["Stop"]) == 3
    assert run(["uninstall", "--target", "claude-code"]) == 0
    assert path.read_text() == own


@pytest.mark.parametrize("had", [[], [".cursor", ".claude"]])
def test_uninstall_takes_away_the_folders_that_install_made(had, scratch_home):
    for name in had:
        (scratch_home / name).mkdir()
    before = set(scratch_home.rglob("*"))
    assert install("--target", "all") == 0
    assert cli("uninstall", "--yes") == 0
    assert set(scratch_home.rglob("*")) == before
