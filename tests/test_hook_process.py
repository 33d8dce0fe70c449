"""A hook's process: its faults, its deadline, and what it costs."""

import json
import subprocess
import sys

from agent import Agent, entities
from harness import HINDLOG, hindlog

from eventstore import disk
from projections.checkpoints import Checkpoints
from server.hooks import background, faults, settings


def test_a_fault_is_noted_and_the_agent_sees_none_of_it(store, agent, repo):
    prompt = {"session_id": "s", "cwd": str(repo), "hook_event_name": "UserPromptSubmit"}
    cases = [((), "{"), ((), "[]"), (("--client", "vim"), "{}"), (("--nonsense",), "{}")]
    for words, sent in [*cases, ((), json.dumps(prompt | {"session_id": 5}))]:
        done = hindlog("hook", *words, stdin=sent)
        assert (done.stdout, done.stderr) == ("", "")
    settings.path(store).write_text("{")
    assert hindlog("hook", stdin=json.dumps(prompt | {"prompt": "x"})).stdout == ""
    noted = [fault.problem for fault in faults.read(store)]
    wanted = [
        "not JSON",
        "hook_event_name",
        "Usage",
        "Usage",
        "session_id",
        "capture.json is damaged",
    ]
    assert all(word in problem for word, problem in zip(wanted, noted, strict=True))


def test_a_hook_that_cannot_go_on_gives_up(store, agent, repo):
    script = "from server.hooks import command; command.DEADLINE_SECONDS = 1; command.main([])"
    sent = {
        "session_id": "s",
        "cwd": str(repo),
        "hook_event_name": "UserPromptSubmit",
        "prompt": "x",
    }
    with disk.locked(store / "log" / "lock", 1):
        subprocess.run(
            [sys.executable, "-c", script], input=json.dumps(sent).encode(), check=True, timeout=50
        )
    assert "stopped after 1 s" in faults.read(store)[0].problem


def test_a_capturing_hook_loads_little_and_no_hook_loads_the_model(project, repo, monkeypatch):
    monkeypatch.delenv("HINDLOG_MODEL")
    loaded = set()

    def run(payload):
        words = [sys.executable, "-X", "importtime", HINDLOG, "hook"]
        done = subprocess.run(
            words, input=b"\xef\xbb\xbf" + payload.encode(), capture_output=True, check=True
        )
        loaded.update(
            line.split("|")[-1].strip().split(".")[0] for line in done.stderr.decode().splitlines()
        )
        return done.stdout

    agent = Agent(repo, run=run)
    agent.passes("make", "cut in an emoji \ud83d")
    assert entities(project, "tool-run")[0].fields["output"] == "cut in an emoji ?"
    assert not loaded & {"projections", "replay", "numpy", "argparse", "dataclasses", "psutil"}
    agent.starts()
    assert "projections" in loaded and not loaded & {"onnxruntime", "duckdb", "pyarrow", "mcp"}


def test_hooks_alone_keep_the_tail_short(store, agent, monkeypatch):
    monkeypatch.setattr(background, "RECORDS_A_CHECKPOINT", 5)
    started, start = [], background.start
    monkeypatch.setattr(background, "start", lambda *words: started.append(start(*words)))
    for number in range(7):
        agent.passes(f"make {number}")
    assert [child.wait(120) for child in started] == [0]
    assert int(Checkpoints(store).newest()[:12]) >= 5
