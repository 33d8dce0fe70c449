"""Where agents keep their files. `install` writes there, and `import` reads."""

import os
from pathlib import Path


def folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def claude() -> Path:
    return folder("CLAUDE_CONFIG_DIR", Path.home() / ".claude")


def claude_state() -> Path:
    """The file of its MCP servers, and of the folders that it has worked in."""
    return folder("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"


def codex() -> Path:
    return folder("CODEX_HOME", Path.home() / ".codex")
