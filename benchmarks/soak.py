"""Eight servers, hooks, a rebuild and a sync on one store, with `kill -9` at random.

    python benchmarks/soak.py --minutes 10

Every write holds a tag of its own. One that was acknowledged must end in the log once, and one
that was not, at most once. Every read asks for the latest write that any process acknowledged.
Two servers are never killed, so that their memory and open files can be compared over time.
All of it runs in a scratch home. If a check fails, that is kept, and the exit status is 1.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median

import psutil

from eventstore.log import Log
from server.hooks import faults
from server.hooks.clients import DEADLINE_SECONDS

HINDLOG = [sys.executable, "-P", "-m", "server"]
SERVERS, SPARED = 8, 2
_HANG_SECONDS = 180
_MEMORY_GROWTH, _FILES_GROWTH = 1.25, 8  # The tail and the store's own growth stay within these.
_READS = ("list_failures", "list_roots", "status", "log", "memory_status")
_FAILURES = ("lost writes", "doubled writes", "stale reads", "errors", "growth", "processes left")


class KilledError(Exception):
    pass


class Soak:
    def __init__(self, home, seed):
        self.home, self.root, self.store = home, home / "app", home / "store"
        self.rng, self.over = random.Random(seed), threading.Event()
        self.counts, self.lock = Counter(), threading.Lock()
        self.tags, self.acknowledged, self.shared = count(), set(), set()
        self.latest = None  # An id, its tag and its seq.
        self.spared, self.samples = set(), {}
        ours = ("HINDLOG_STORE", "CLAUDE", "CODEX", "GIT_", "XDG_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self.environment.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        self.environment |= {"HOME": str(home), "HINDLOG_STORE": str(self.store)}

    def note(self, name, problem=None):
        with self.lock:
            self.counts[name] += 1
        if problem and self.counts[name] <= 20:
            print(f"{name}: {str(problem)[-600:]}", flush=True)

    def tag(self):
        return f"soak{next(self.tags):08d}x"

    def start(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, env=self.environment, **pipes | options)

    def run(self, *words, given=b""):
        """Whether it ran to its end."""
        process = self.start(*HINDLOG, *words)
        output, complaint = process.communicate(given, _HANG_SECONDS)
        if process.returncode > 0:
            self.note("errors", f"{words}: {output[-200:]} {complaint}")
        return process.returncode == 0

    def set_up(self):
        self.root.mkdir()
        (self.home / "remote").mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = Soak\nemail = soak@example.com\n")
        (self.root / "app.py").write_text("def main():\n    return 0\n")
        for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
            self.start("git", *words).communicate()
        self.hook("SessionStart", source="startup")
        self.run("remember", "--store", self.home / "peer", "--content", "A teammate's store")
        self.sync()

    def serve(self, spared):
        with (self.home / "stderr").open("ab") as complaints:
            server = self.start(*HINDLOG, "serve", "--tools", "all", stderr=complaints)
        if spared:
            self.spared.add(server.pid)
        with suppress(KilledError, BrokenPipeError), server:
            client = {"name": "soak", "version": "1"}
            hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
            _request(server, "initialize", hello)
            server.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
            if spared:
                for tool in _READS:  # So that all that is loaded on first use is loaded.
                    self.call(server, tool)
                self.samples[server.pid] = []
            while not self.over.wait(self.rng.uniform(0, 0.2)):
                self.write(server)
                self.read(server)
        if server.wait() not in (0, -9):
            self.note("errors", f"a server ended with {server.returncode}")

    def call(self, server, tool, **arguments):
        result = _request(server, "tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            return self.note("errors", f"{tool}: {result['structuredContent']['error']}")
        return result["structuredContent"]

    def write(self, server):
        tag, is_shared = self.tag(), self.rng.random() < 0.2
        if is_shared:
            reply = self.call(server, "create_concept", name=tag, kind="module", summary="A part.")
        else:
            reply = self.call(server, "remember", content=f"Noted {tag}", about=["app.py"])
        if reply:
            self.acknowledged.add(tag)
            self.shared.update([tag] * is_shared)
            self.latest = reply["id"], tag, reply["seq"]

    def read(self, server):
        if not self.latest:
            return
        written, tag, seq = self.latest
        if reply := self.call(server, "recall", query=tag):
            self.note("reads checked")
            if reply["seq"] < seq or written not in [hit["id"] for hit in reply["results"]]:
                self.note("stale reads", f"{tag} of seq {seq} was not found at {reply['seq']}")
        if self.rng.random() < 0.2:
            self.call(server, self.rng.choice(_READS))

    def hook(self, event, **fields):
        sent = {"hook_event_name": event, "session_id": "soak", "cwd": str(self.root)} | fields
        started = time.monotonic()
        # A hook that runs out of time gives up, and still exits with 0.
        is_whole = self.run("hook", given=json.dumps(sent).encode())
        return is_whole and time.monotonic() - started < DEADLINE_SECONDS

    def capture(self):
        ran = {"tool_input": {"command": f"make {(tag := self.tag())}"}, "tool_response": "done"}
        if self.hook("PostToolUse", tool_name="Bash", tool_use_id=os.urandom(8).hex(), **ran):
            self.acknowledged.add(tag)
            self.note("hook writes")

    def rebuild(self):
        if self.run("rebuild"):
            self.note("rebuilds")

    def sync(self):
        peer, tag = ("--store", self.home / "peer"), self.tag()
        if self.run("create_concept", *peer, "--name", tag, "--kind", "module", "--summary", "A"):
            self.acknowledged.add(tag)
        self.exchange(peer, ())

    def exchange(self, *stores):
        for store in stores:
            if self.run("sync", self.home / "remote", "--yes", *store):
                self.note("syncs")

    def processes(self):
        """Ours, orphans too: all that work in the scratch folder."""
        found = psutil.process_iter(["cwd", "cmdline"])
        return [p for p in found if p.info["cwd"] == str(self.root)]

    def kill(self):
        family = psutil.Process().children(recursive=True)
        with suppress(psutil.NoSuchProcess, IndexError):
            victim = self.rng.choice([p for p in family if p.pid not in self.spared])
            if victim.cmdline()[1:3] == HINDLOG[1:3]:
                victim.kill()
                self.note("kills")

    def sample(self):
        for pid in list(self.samples):
            memory = (process := psutil.Process(pid)).memory_info()
            own = memory.rss - getattr(memory, "shared", 0)
            self.samples[pid].append((own >> 20, process.num_fds()))

    def repeat(self, work, pause):
        while not self.over.wait(self.rng.uniform(0, 2 * pause)):
            try:
                work()
            except Exception as error:
                self.note("errors", repr(error))

    def play(self, minutes, kill_seconds):
        jobs = [(lambda n=n: self.serve(n < SPARED), 0.1) for n in range(SERVERS)]
        jobs += [(self.capture, 0.2), (self.capture, 0.2), (self.rebuild, 10), (self.sync, 5)]
        jobs += [(self.kill, kill_seconds), (self.sample, 1)]
        threads = [threading.Thread(target=self.repeat, args=job, daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        time.sleep(minutes * 60)
        self.over.set()
        for thread in threads:
            thread.join(_HANG_SECONDS)
            if thread.is_alive():
                self.note("errors", "a call hangs")

    def check(self):
        for process in psutil.wait_procs(self.processes(), 60)[1]:
            self.note("processes left", process.info["cmdline"])
            process.kill()
        peer = ("--store", self.home / "peer")
        self.exchange(peer, (), peer)
        self.run("verify")
        self.run("verify", *peer)
        here, there = _tags_in(self.store), _tags_in(self.home / "peer")
        for tag in (self.acknowledged - here.keys()) | (self.shared - there.keys()):
            self.note("lost writes", tag)
        for tag in (tag for tag, times in (here | there).items() if times > 1):
            self.note("doubled writes", tag)
        self.counts["writes acknowledged"] = len(self.acknowledged)
        self.counts["writes kept but unanswered"] = len(here.keys() - self.acknowledged)
        for fault in faults.read(self.store):
            if "was stopped after" not in fault.problem:
                self.note("errors", f"a hook: {fault.problem}")
        if complaints := (self.home / "stderr").read_text(errors="replace").strip():
            self.note("errors", complaints)
        for samples in self.samples.values():
            self.check_growth(samples)

    def check_growth(self, samples):
        """In the first third, the tail has yet to reach its usual length."""
        third = len(samples) // 3 or 1
        parts = samples[third : 2 * third] or samples, samples[-third:]
        (memory, files), (later_memory, later_files) = (
            map(median, zip(*p, strict=True)) for p in parts
        )
        told = f"{memory:g} to {later_memory:g} MiB, {files:g} to {later_files:g} open files"
        print(f"A server that was never killed, from the second third to the last: {told}")
        if later_memory > memory * _MEMORY_GROWTH or later_files > files + _FILES_GROWTH:
            self.note("growth")


def _request(server, method, params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    server.stdin.write(json.dumps(message).encode() + b"\n")
    server.stdin.flush()
    if not (line := server.stdout.readline()).endswith(b"\n"):
        raise KilledError
    return json.loads(line)["result"]


def _tags_in(store):
    """How many events state each tag as a memory's own text."""
    bodies = (event.decode() for entry in Log(store).read() for event in entry.record.events)
    stated = (body.fields for body in bodies if hasattr(body, "links") and hasattr(body, "fields"))
    texts = (
        fields.get("content") or fields.get("command") or fields.get("name") for fields in stated
    )
    return Counter(tag for text in texts for tag in re.findall(r"soak\d{8}x", text or ""))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--kill-seconds", type=float, default=3, help="between kills, on average")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    soak = Soak(Path(tempfile.mkdtemp(prefix="hindlog-soak-")).resolve(), options.seed)
    soak.set_up()
    soak.play(options.minutes, options.kill_seconds)
    soak.check()
    for name in (*sorted(soak.counts.keys() - set(_FAILURES)), *_FAILURES):
        print(f"{soak.counts[name]:>10,} {name}")
    if any(soak.counts[name] for name in _FAILURES) or not soak.counts["reads checked"]:
        return f"The soak failed. Its stores are in {soak.home}"
    shutil.rmtree(soak.home)
    return 0


if __name__ == "__main__":
    sys.exit(main())
