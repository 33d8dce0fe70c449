"""Transcripts as Claude Code and Codex write them, and what a store made of them."""

import json
import uuid

from projections.snapshot import Scope


class Transcript:
    def __init__(self, cwd, session=None):
        self.cwd, self.session, self.lines = str(cwd), session or str(uuid.uuid4()), []

    def now(self):
        return f"2026-02-03T10:{len(self.lines) // 60:02}:{len(self.lines) % 60:02}.000Z"

    def data(self):
        return "".join(json.dumps(line) + "\n" for line in self.lines).encode()

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.data())
        return path


class Claude(Transcript):
    def add(self, kind, content=None, **more):
        line = {
            "type": kind,
            "uuid": str(uuid.uuid4()),
            "parentUuid": self.lines[-1].get("uuid") if self.lines else None,
            "sessionId": self.session,
            "timestamp": self.now(),
            "cwd": self.cwd,
            "gitBranch": "main",
        }
        if content is not None:
            line["message"] = {"role": kind, "content": content}
        self.lines.append(line | more)
        return self

    def user(self, content, **more):
        return self.add("user", content, **more)

    def reply(self, text, **more):
        return self.add("assistant", [{"type": "text", "text": text}], **more)

    def call(self, name, **given):
        call_id = f"toolu_{uuid.uuid4().hex}"
        self.add("assistant", [{"type": "tool_use", "id": call_id, "name": name, "input": given}])
        return call_id

    def result(self, call_id, content="", error=False, **more):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        return self.user([block | {"is_error": error}], **more)

    def bash(self, command, output="", error=False, **more):
        return self.result(self.call("Bash", command=command), output, error, **more)

    def edit(self, path, error=False):
        given = {"file_path": f"{self.cwd}/{path}", "old_string": "a - b", "new_string": "a + b"}
        return self.result(self.call("Edit", **given), "done", error)

    def fork(self):
        copy = Claude(self.cwd)
        copy.lines = [line | {"sessionId": copy.session} for line in self.lines]
        return copy


class Codex(Transcript):
    def __init__(self, cwd, **meta):
        super().__init__(cwd)
        self.add("session_meta", id=self.session, cwd=self.cwd, git={"branch": "main"}, **meta)

    def add(self, kind, /, **payload):
        self.lines.append({"timestamp": self.now(), "type": kind, "payload": payload})
        return self

    def event(self, kind, /, **payload):
        return self.add("event_msg", type=kind, **payload)

    def message(self, role, text):
        content = [{"type": "input_text", "text": text}]
        return self.add("response_item", type="message", role=role, content=content)

    def user(self, text):
        return self.message("user", text).event("user_message", message=text)

    def reply(self, text):
        return self.event("agent_message", message=text).message("assistant", text)

    def call(self, name, text=None, **given):
        call_id = f"call_{uuid.uuid4().hex}"
        kind, sent = (
            ("custom_tool_call", {"input": text})
            if text
            else ("function_call", {"arguments": json.dumps(given)})
        )
        self.add("response_item", type=kind, name=name, call_id=call_id, **sent)
        return call_id

    def result(self, call_id, output):
        return self.add(
            "response_item", type="function_call_output", call_id=call_id, output=output
        )

    def tool(self, name, output, text=None, **given):
        return self.result(self.call(name, text, **given), output)


def take(memory, path):
    [imported] = memory.take_in(path)
    return imported


def entities(memory, kind):
    """Oldest first."""

    def read(snapshot):
        rows = snapshot.rows_in(Scope(None, [kind]))
        return sorted(snapshot.entities(rows), key=lambda entity: entity.created_at)

    return memory.store.read(read)


def said(memory, role):
    return [e.fields["content"] for e in entities(memory, "episode") if e.fields["role"] == role]


def runs(memory):
    fields = (run.fields for run in entities(memory, "tool-run"))
    return [(run["command"], run.get("exit_code"), run["status"]) for run in fields]


def edits(memory):
    return [edit.fields["summary"].removeprefix("Edited ") for edit in entities(memory, "patch")]


def memories(memory):
    kinds = ("episode", "tool-run", "error", "patch", "file", "session")
    return [(e.project, e.key, e.fields, e.created_at) for k in kinds for e in entities(memory, k)]
