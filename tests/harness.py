"""Real parts for tests: a store called in process, the command line, a server process, git."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from eventstore.caller import Caller, find_checkout
from eventstore.errors import HindlogError
from projections.store import Store
from replay.importers import sources_at
from server.service import Service

HINDLOG = str(Path(sys.executable).with_name("hindlog"))
FIXTURES = Path(__file__).parent.parent / "fixtures"


class Memory:
    """Every tool as a method: `memory.remember(content="…")` gives the reply."""

    def __init__(self, path, root=None, **caller):
        self.path = Path(path)
        self.store = Store(self.path)
        self.service = Service(
            self.store, Caller(find_checkout(str(root)) if root else None, **caller)
        )

    def call(self, tool, /, **arguments):
        return json.loads(json.dumps(self.service.call(tool, arguments)))

    def refused(self, tool, /, **arguments):
        """The error reply of a call that must fail."""
        with pytest.raises(HindlogError) as caught:
            self.service.call(tool, arguments)
        return self.service.failure(caught.value, tool, arguments, "tools/call")

    def found(self, query, **arguments):
        """The ids that recall gives."""
        return [hit["id"] for hit in self.call("recall", query=query, **arguments)["results"]]

    def take_in(self, path):
        """Import a file or folder. Gives a result for each format that it holds."""
        return [source.take_in(self.store, self.service.caller) for source in sources_at(path)]

    def __getattr__(self, tool):
        if tool.startswith("_"):
            raise AttributeError(tool)
        return lambda **arguments: self.call(tool, **arguments)


def hindlog(*words, stdin=None, cwd=None, env=None, check=True):
    """Run the installed command. The store is the test's own, through HINDLOG_STORE."""
    done = subprocess.run(
        [HINDLOG, *map(str, words)],
        input=stdin or "",
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=240,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def hindlog_json(*words, **options):
    return json.loads(hindlog(*words, "-f", "json", **options).stdout)


class Server:
    """A `hindlog serve` process, spoken to line by line so that a test can send anything."""

    def __init__(self, *words, cwd=None, env=None, capabilities=None, **popen):
        self.process = subprocess.Popen(
            [HINDLOG, "serve", *map(str, words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cwd,
            env=os.environ | (env or {}),
            **popen,
        )
        self._id = 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": capabilities or {}}
        self.hello = self.request(
            "initialize", hello | {"clientInfo": {"name": "tests", "version": "1"}}
        )
        self.send({"method": "notifications/initialized"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait(60)
        self.process.stdout.close()

    def send(self, message):
        line = (
            message
            if isinstance(message, bytes)
            else json.dumps({"jsonrpc": "2.0", **message}).encode()
        )
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def request(self, method, params=None):
        self._id += 1
        self.send({"id": self._id, "method": method, "params": params or {}})
        return self.receive()

    def result(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})["result"]

    def call(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]


def git(folder, *words):
    done = subprocess.run(["git", "-C", folder, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def repository(folder, files=None, remote=None):
    """A git repository with one commit, which no other shares."""
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "-b", "main")
    commit(folder, files or {"README.md": "A project.\n"}, f"Start {folder}")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def commit(folder, files, message="Change"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def every_byte(folder):
    return b"\0".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


def eventually(condition, seconds=120):
    """Wait for background work. The limit only stops a hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
