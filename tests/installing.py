"""Running install in process, and looking at the files that it changes."""

import tomllib

from server.cli.main import run
from server.install import jsonc


def cli(*words):
    return run([*map(str, words)])


def install(*words):
    return cli("install", "--no-import", "--yes", *words)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path: path.read_bytes() for path in found if path.name != "made-folders"}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def parsed(path):
    return (tomllib.loads if path.suffix == ".toml" else jsonc.loads)(path.read_text("utf-8-sig"))
