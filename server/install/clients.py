"""Where each client keeps its servers, instructions, commands and hooks."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

import platformdirs

from eventstore.errors import invalid
from replay import agent_homes
from server.hooks import clients as hooked

_ALIASES: Final = hooked.ALIASES | {
    "claudedesktop": "claude-desktop",
    "vs-code": "vscode",
    "code": "vscode",
}
_COMMAND, _SKILL = "commands/{}.md", "skills/{}/SKILL.md"
_STDIO: Final = {"type": "stdio"}


@dataclass(frozen=True)
class Client:
    """One client in one scope: for the user, or for one project."""

    name: str
    home: Path  # Its own folder, or the project's root.
    program: str | None
    # Of several files, the client reads the first that is in use; else the last is made.
    servers: tuple[Path, ...]
    instructions: tuple[Path, ...] = ()
    commands: tuple[Path, str] | None = None  # A folder, and a pattern for a name under it.
    hooks: Path | None = None
    key: str = "mcpServers"
    entry: dict[str, Any] = field(default_factory=dict)  # What stands beside the command.
    workspace: str | None = None  # For --project-root, where the client would not tell it.
    most_tools: int | None = None
    note: str | None = None

    @property
    def found(self) -> bool:
        on_path = self.program and shutil.which(self.program)
        return bool(on_path) or any(path.exists() for path in (self.home, *self.servers))


def clients(root: Path | None) -> dict[str, Client]:
    """The user's, or with a root those that have settings for a project."""
    return {client.name: client for client in (_for_project(root) if root else _for_user())}


def named(words: list[str], root: Path | None) -> list[Client]:
    known, available = clients(None), clients(root)
    given = [word.strip().lower() for listed in words for word in listed.split(",") if word.strip()]
    names = list(available) if "all" in given else [_ALIASES.get(name, name) for name in given]
    for name in names or [""]:
        if name not in known:
            raise invalid(f"There is no target {name!r}. Choose from {', '.join(known)}, all.")
        if name not in available:
            raise invalid(f"{name} has no settings for one project. Leave --project out.")
    return [available[name] for name in dict.fromkeys(names)]


def _application(name: str) -> Path:
    return platformdirs.user_config_path(name, appauthor=False, roaming=True)


def _for_user() -> list[Client]:
    home = Path.home()
    claude, codex = agent_homes.claude(), agent_homes.codex()
    opencode = agent_homes.folder(
        "OPENCODE_CONFIG_DIR", agent_homes.folder("XDG_CONFIG_HOME", home / ".config") / "opencode"
    )
    gemini, google = agent_homes.folder("GEMINI_CLI_HOME", home) / ".gemini", home / ".gemini"
    desktop, code, cursor = _application("Claude"), _application("Code"), home / ".cursor"
    copilot, antigravity = agent_homes.folder("COPILOT_HOME", home / ".copilot"), google / "config"
    return [
        _claude_code(claude, agent_homes.claude_state(), claude),
        Client("claude-desktop", desktop, None, (desktop / "claude_desktop_config.json",)),
        _codex(codex, codex, home / ".agents"),
        _opencode(opencode, opencode, claude / "CLAUDE.md"),
        _antigravity(
            antigravity,
            (antigravity, google / "antigravity", antigravity),
            google / "GEMINI.md",
        ),
        _cursor(cursor, cursor),
        _vscode(code, code / "User", copilot / "copilot-instructions.md", copilot),
        _gemini(gemini, gemini),
    ]


def _for_project(root: Path) -> list[Client]:
    agents, folder = root / "AGENTS.md", "${workspaceFolder}"
    return [
        _claude_code(root, root / ".mcp.json", root / ".claude"),
        _codex(root, root / ".codex", root / ".agents"),
        _opencode(root, root / ".opencode", root / "CLAUDE.md"),
        _antigravity(root, (root / ".agents",), agents, workspace=str(root)),
        _cursor(root, root / ".cursor", instructions=(agents,), workspace=folder),
        _vscode(root, root / ".vscode", agents, root / ".github", workspace=folder),
        _gemini(root, root / ".gemini"),
    ]


def _claude_code(home: Path, servers: Path, own: Path) -> Client:
    return Client(
        "claude-code",
        home,
        "claude",
        (servers,),
        (home / "CLAUDE.md",),
        (own, _COMMAND),
        own / "settings.json",
        entry=_STDIO,
    )


def _codex(home: Path, own: Path, skills: Path) -> Client:
    return Client(
        "codex",
        home,
        "codex",
        (own / "config.toml",),
        (home / "AGENTS.override.md", home / "AGENTS.md"),
        (skills, _SKILL),
        own / "hooks.json",
        key="mcp_servers",
        note="Codex runs new hooks, and reads a project's settings, only once you trust them.",
    )


def _opencode(home: Path, own: Path, fallback: Path) -> Client:
    # A new AGENTS.md would hide the CLAUDE.md that opencode reads for want of one.
    return Client(
        "opencode",
        home,
        "opencode",
        (home / "opencode.jsonc", home / "opencode.json"),
        (home / "AGENTS.md", fallback, home / "AGENTS.md"),
        (own, _COMMAND),
        key="mcp",
        entry={"type": "local"},
    )


def _antigravity(home: Path, own: tuple[Path, ...], rules: Path, **more: Any) -> Client:
    servers = tuple(folder / "mcp_config.json" for folder in own)
    return Client(
        "antigravity", home, "agy", servers, (rules,), (own[0], _SKILL), most_tools=100, **more
    )


def _cursor(home: Path, own: Path, **more: Any) -> Client:
    return Client(
        "cursor",
        home,
        "cursor",
        (own / "mcp.json",),
        commands=(own, _SKILL),
        hooks=own / "hooks.json",
        entry=_STDIO,
        most_tools=40,
        **more,
    )


def _vscode(home: Path, own: Path, rules: Path, skills: Path, **more: Any) -> Client:
    return Client(
        "vscode",
        home,
        "code",
        (own / "mcp.json",),
        (rules,),
        (skills, _SKILL),
        key="servers",
        entry=_STDIO,
        most_tools=128,
        **more,
    )


def _gemini(home: Path, own: Path) -> Client:
    both = own / "settings.json"
    return Client(
        "gemini", home, "gemini", (both,), (home / "GEMINI.md",), (own, "commands/{}.toml"), both
    )
