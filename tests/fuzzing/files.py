"""What is read from disk or standard input: the log, sync files, imports and hook payloads."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress

import msgspec
import test_import_databases as databases
from agent import Agent, pytest_output
from harness import FIXTURES, Memory
from transcripts import Claude, Codex

from eventstore import stand_ins, times
from eventstore.errors import HindlogError
from eventstore.log import Log
from replay.export import export
from replay.repair import repair
from replay.sync import exchange
from replay.sync.accepted import Accepted
from replay.verify import verify
from server.hooks import command, payload
from server.hooks.clients import HOOKS

from .mutation import changed_bytes, changed_json, changed_lines, changed_value, words

_PATCH = "*** Begin Patch\n*** Update File: src/m7.py\n@@\n-a\n+b\n*** End Patch"


def log_reader(trial):
    """Damage is never read as if it were data, and repair leaves a log that verifies."""
    rng, log = trial.rng, Log(trial.scratch / "small")
    for _ in range(15):
        shutil.rmtree(log.store, ignore_errors=True)
        shutil.copytree(FIXTURES / "format-1/log", log.folder)
        sound = [entry.record for entry in log.read()]
        path = log.path(rng.choice(log.segments()))
        path.write_bytes(rng.choice([changed_bytes, changed_lines])(rng, path.read_bytes()))
        with trial.trying(path.read_bytes()):
            with suppress(HindlogError):
                for entry, record in zip(
                    log.read(), sound, strict=False
                ):  # Its end may be torn off.
                    assert entry.record == record
            with suppress(HindlogError):
                Memory(log.store).remember(content="After the damage")
            repair(log)
            assert verify(log).ok, verify(log)
            Memory(log.store).log(project_id="*")


def sync_files(trial):
    """Files that were damaged, and well-formed ones from a peer whose events make no sense."""
    rng, folder = trial.rng, trial.scratch / "remote"
    folder.mkdir()
    project = trial.memory.store.read(lambda s: s.directory.ids)
    remote = Accepted(next(key for key in project if key != "personal"), str(folder))
    reader = Memory(trial.scratch / "reader", trial.root)
    reader.remember(content="Makes the project")
    for memory in (trial.memory, reader):
        remote.save(memory.path)
    exchange.sync(trial.memory.store, remote)
    peer, [file, *_] = remote.open(), sorted(folder.rglob("*.jsonl"))
    events = [e for sent in peer.fetch(remote.project, {}).events.values() for e in sent]
    for number in range(60):
        event = rng.choice(events)
        body = changed_value(rng, json.loads(bytes(event.body)))
        if isinstance(body, dict) and rng.random() < 0.3:
            body["fields"] = {rng.choice(_FIELDS): changed_value(rng, None)}
        event = stand_ins.with_body(event, msgspec.Raw(trial.inside(json.dumps(body).encode())))
        kind = rng.choice([event.kind] * 9 + ["linked", "retracted", "mentioned", "later"])
        changed = msgspec.structs.replace(event, id=f"{number:032x}", kind=kind, clock=times.now())
        peer.send(remote.project, [changed])
        file.with_name(f"{number}{file.name}").write_bytes(changed_lines(rng, file.read_bytes()))
    with trial.trying("120 files"):
        trial.counts["inputs"] += 119
        exchange.sync(reader.store, remote)
        trial.counts["events taken"] += len(reader.store.read(lambda s: s.catalog.events))
        for tool in ("list_roots", "list_conflicts", "memory_tree", "stale", "list_projects"):
            reader.call(tool)
        reader.understand(query="cache lock")
        reader.retrieve_agent_context(task="Fix the cache", current_files=["src/m7.py"])
        reader.maintain()
    trial.check_store(reader)


_FIELDS = words("id name kind summary status file_refs tags confidence path @parent $stamps")


def _texts(trial):
    claude = Claude(trial.root).user("Fix it").bash("pytest", pytest_output(), error=True)
    claude.edit("src/m7.py").bash("pytest", "4 passed").reply("Done")
    codex = Codex(trial.root).user("Fix it").tool("apply_patch", "Success.", _PATCH)
    codex.tool(
        "shell", '{"output":"boom","metadata":{"exit_code":1}}', command=["sh", "-c", "make"]
    )
    exported = trial.scratch / "exported.jsonl"
    Memory(trial.scratch / "few", trial.root).create_concept(name="a", kind="module", summary="b")
    Memory(trial.scratch / "few").store.read(lambda snapshot: export(snapshot, exported))
    names = {"AGENTS.md": "agent-instructions.md", "adr/0001-a.md": "decision-record.md"}
    names |= {"seed.edn": "datalaga-seed.edn", "memory.jsonl": "server-memory.jsonl"}
    texts = {name: (FIXTURES / fixture).read_bytes() for name, fixture in names.items()}
    return texts | {
        "a.jsonl": claude.data(),
        "b.jsonl": codex.data(),
        "c.jsonl": exported.read_bytes(),
    }


def _imported(trial, path, given):
    with trial.trying(given):
        msgspec.json.encode(trial.memory.take_in(path))


def imported_texts(trial):
    for name, data in _texts(trial).items():
        for number in range(5):
            path = trial.scratch / str(number) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(changed := trial.inside(changed_lines(trial.rng, data)))
            _imported(trial, path, (name, set(changed.split(b"\n")) - set(data.split(b"\n"))))
    trial.check_store()


def imported_databases(trial):
    rng = trial.rng
    for make in (
        databases.megamemory,
        databases.alaya,
        databases.memory_engine,
        databases.claude_mem,
    ):
        sound = make(trial.scratch / "other")
        for number in range(4):
            path = shutil.copy(sound, trial.scratch / f"{make.__name__}{number}.db")
            with closing(sqlite3.connect(path)) as connection, connection:
                changes = [_change_a_cell(trial, connection) for _ in range(6)]
            if rng.random() < 0.1:
                path.write_bytes(changed_bytes(rng, path.read_bytes()))
            _imported(trial, path, (make.__name__, changes))
    trial.check_store()


def _change_a_cell(trial, connection):
    rng = trial.rng
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    [table] = rng.choice(tables)
    cursor = connection.execute(f"SELECT rowid, * FROM {table}")
    row, at = rng.choice(cursor.fetchall()), rng.randrange(1, len(cursor.description))
    column, value = cursor.description[at][0], row[at]
    value = b"\xff" if isinstance(value, bytes) else trial.inside(changed_value(rng, value))
    value = json.dumps(value) if isinstance(value, list | dict) else value
    with suppress(sqlite3.IntegrityError, OverflowError, UnicodeError):
        connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (value, row[0]))
    return table, column, value


def hook_payloads(trial):
    """The command hides every fault from the agent, so this calls what is under it."""
    rng, payloads = trial.rng, []
    agent = Agent(trial.root, run=payloads.append)
    agent.starts(), agent.hears("Fix it"), agent.passes("make"), agent.edits("src/m7.py")
    agent.fails("pytest", pytest_output())
    agent.use("PostToolUse", "apply_patch", {"command": _PATCH}, tool_response="Exit code: 0")
    described = {"llmContent": "Output: boom\nExit Code: 1", "error": {"message": "boom"}}
    agent.use("PostToolUse", "run_shell_command", {"command": "make"}, tool_response=described)
    store = str(trial.memory.path)
    command.answer(json.loads(payloads[0]), "claude-code", store, times.now())
    for _ in range(60):
        client, sent = rng.choice(list(HOOKS)), json.loads(rng.choice(payloads))
        if client != "claude-code":
            sent["hook_event_name"] = rng.choice(HOOKS[client]).event
        data = rng.choice([changed_json] * 5 + [changed_bytes])(rng, json.dumps(sent).encode())
        with trial.trying((client, data := trial.inside(data))):
            json.loads(command.answer(payload.decode(data), client, store, times.now()) or "{}")
    trial.check_store()
