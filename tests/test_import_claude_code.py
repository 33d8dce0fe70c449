import json

import pytest
import zstandard
from harness import Memory, every_byte, git, repository
from transcripts import Claude, Codex, edits, entities, memories, runs, said, take

from eventstore import times
from replay.importers.transcripts import lines

FAILURE = "Exit code 1\nFAILED tests/test_sum.py::test_add - assert 0 == 4"


def story(cwd):
    session = Claude(cwd).user("Mend the café's adder").bash("pytest", FAILURE, error=True)
    return session.edit("src/sum.py").bash("pytest", "1 passed").reply("The sign was wrong.")


def test_a_session_becomes_messages_runs_failures_and_edits(project, repo, tmp_path):
    session = story(repo)
    path = session.save(tmp_path / "no-telling-name")
    imported = take(project, path)
    assert imported.kinds == {"prompt": 1, "reply": 1, "run": 2, "failure": 1, "edit": 1}
    assert runs(project) == [("pytest", 1, "failed"), ("pytest", 0, "success")]
    assert edits(project) == ["src/sum.py"]
    [failure], [prompt, _] = entities(project, "error"), entities(project, "episode")
    assert (failure.fields["status"], failure.fields["summary"]) == ("resolved", FAILURE[12:])
    assert times.iso(prompt.created_at) == "2026-02-03T10:00:00Z"
    assert (prompt.by.via, prompt.by.session, prompt.by.branch) == (
        "imported",
        session.session,
        "main",
    )
    assert project.found("adder")[0] == prompt.id
    again = take(project, path)
    assert (again.added, again.already_present, again.seq) == (0, 5, imported.seq)


def test_only_what_the_user_typed_is_a_prompt(project, repo, tmp_path):
    session = Claude(repo)
    for flag in ("isMeta", "isCompactSummary", "isSidechain"):
        session.user("Not typed", **{flag: True})
    session.user("Not typed", origin={"kind": "task-notification"})
    for text in (
        "[Request interrupted by user for tool use]",
        "<command-name>/exit</command-name>\n<command-message>exit</command-message><command-args></command-args>",
        "<local-command-stdout>Bye</local-command-stdout>",
        "<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>",
        "<command-name>/review</command-name><command-args>the API</command-args>",
        "<bash-input>make docs</bash-input>",
        "Why is <system-reminder> in my <div>?",
        [{"type": "image"}, {"type": "text", "text": "<system-reminder>x</system-reminder>yes"}],
        "yes",
    ):
        session.user(text)
    session.add("attachment", attachment={"type": "queued_command", "prompt": "And the docs"})
    notice = {"type": "queued_command", "prompt": "Done", "commandMode": "task-notification"}
    session.add("attachment", attachment=notice).add("queue-operation", operation="enqueue")
    session.reply("API Error", isApiErrorMessage=True).reply("Found it", isSidechain=True)
    session.add("assistant", message={"model": "<synthetic>", "content": "No response"})
    imported = take(project, session.save(tmp_path / "s.jsonl"))
    typed = ["/review the API", "!make docs", "Why is <system-reminder> in my <div>?", "yes", "yes"]
    assert said(project, "user") == [*typed, "And the docs"]
    assert said(project, "assistant") == ["Found it"]
    assert imported.skipped == {
        "not the user's words": 9,
        "text that no model wrote": 2,
        "bookkeeping record": 1,
    }


def test_outcomes(project, repo, tmp_path):
    session = Claude(repo)
    first, second = session.call("Bash", command="one"), session.call("Bash", command="two")
    session.result(second, [{"type": "text", "text": "Exit code 127\nnot found"}], error=True)
    session.result(first, "Exit code 3 is only what it printed")
    session.bash("old", "no number here", error=True, toolUseResult="Error: no number here")
    session.bash("grep x", toolUseResult={"returnCodeInterpretation": "No matches found"})
    session.bash("serve", toolUseResult={"backgroundTaskId": "b1"})
    session.bash(
        "sleep 99", "Exit code 137\n[Request interrupted by user for tool use]", error=True
    )
    session.bash("rm -r /", "The user doesn't want to proceed with this tool use.", error=True)
    session.bash("curl x", "Not allowed", error=True, toolDenialKind="permission-rule")
    session.edit("missing.py", error=True).call("Bash", command="never answered")
    session.result(session.call("NotebookEdit", notebook_path=f"{repo}/a.ipynb", new_source="1"))
    session.result(session.call("Read", file_path=f"{repo}/b.py"))
    spill = tmp_path / session.session / "tool-results" / "b7.txt"
    spill.parent.mkdir(parents=True)
    spill.write_text("line\n" * 50_000 + "built at last")
    session.bash("make", "<persisted-output>\nSaved to: /elsewhere/tool-results/b7.txt\nline")
    imported = take(project, session.save(tmp_path / f"{session.session}.jsonl"))
    assert runs(project) == [
        ("two", 127, "failed"),
        ("one", 0, "success"),
        ("old", None, "failed"),
        ("grep x", None, "unknown"),
        ("serve", None, "unknown"),
        ("sleep 99", None, "unknown"),
        ("make", 0, "success"),
    ]
    assert entities(project, "tool-run")[-1].fields["output"].endswith("built at last")
    assert (len(entities(project, "error")), edits(project)) == (2, ["a.ipynb"])
    assert imported.skipped == {
        "refused call": 2,
        "failed edit": 1,
        "call with no result": 1,
        "call of another tool": 1,
    }


@pytest.mark.parametrize("together", [True, False])
def test_a_copy_in_a_later_session_adds_nothing(project, repo, tmp_path, together):
    first = story(repo)
    replayed = first.lines[-1] | {"uuid": "replayed-by-compaction"}
    first.lines.append(replayed)
    fork = first.fork().user("Now subtraction")
    paths = first.save(tmp_path / "all/z.jsonl"), fork.save(tmp_path / "all/a.jsonl")
    for path in [tmp_path / "all"] if together else paths:
        take(project, path)
    owners = [episode.fields["@session"] for episode in entities(project, "episode")]
    assert owners == [first.session, first.session, fork.session]
    assert (len(runs(project)), len(edits(project))) == (2, 1)


def test_a_session_takes_its_last_title(project, repo, tmp_path):
    session = Claude(repo).user("Hello")
    session.lines.insert(0, {"type": "summary", "summary": "Another file's", "leafUuid": "x"})
    path = tmp_path / "s.jsonl"
    for line, title in (
        ({"type": "mode"}, None),
        ({"type": "summary", "summary": "Own", "leafUuid": session.lines[1]["uuid"]}, "Own"),
        ({"type": "custom-title", "customTitle": "Chosen"}, "Chosen"),
        ({"type": "ai-title", "aiTitle": "Guessed"}, "Chosen"),
    ):
        session.lines.append(line)
        take(project, session.save(path))
        [entity] = entities(project, "session")
        assert (entity.fields.get("name"), entity.conflicts()) == (title, {})


def codex_story(cwd):
    session = Codex(cwd).user("Mend the café's adder")
    session.tool("shell_command", "Exit code: 1\nOutput:\nerror: no", command="make")
    session.tool(
        "apply_patch", "Success.", "*** Begin Patch\n*** Add File: a.py\n+1\n*** End Patch"
    )
    return session.tool("shell_command", "Exit code: 0\n", command="make").reply("Done.")


SAVED = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \r\n"),
    "no last newline": bytes.rstrip,
    "half-written last line": lambda data: data + data[:60],
    "bad line": lambda data: data.replace(b"\n", b'\n{"type": "us\0\xff\n', 1),
    "cut first line": lambda data: data[30:50] + b"\n" + data,
    "zeros for a first line": lambda data: bytes(99) + b"\n" + data,
    "zstd": lambda data: zstandard.compress(data[:99]) + zstandard.compress(data[99:]),
}


@pytest.mark.parametrize("told", [story, codex_story])
def test_however_it_was_saved_it_gives_the_same_memories(repo, tmp_path, told):
    clean, path = Memory(tmp_path / "clean"), told(repo).save(tmp_path / "t.jsonl")
    data, skipped = path.read_bytes(), take(clean, path).skipped
    assert len(memories(clean)) == 8
    for name, saved in SAVED.items():
        path.write_bytes(saved(data))
        imported = take(other := Memory(tmp_path / name), path)
        assert memories(other) == memories(clean), name
        reason = "bad line" if "first" in name else name
        assert imported.skipped == skipped | ({reason: 1} if reason.endswith(" line") else {})


@pytest.mark.parametrize("told", [story, codex_story])
def test_a_file_imported_as_it_grows_gives_what_the_whole_does(repo, tmp_path, told):
    whole, growing = Memory(tmp_path / "whole"), Memory(tmp_path / "growing")
    path = told(repo).save(tmp_path / "t.jsonl")
    data, total = path.read_bytes(), take(whole, path).added
    for size in [*range(data.index(b"\n"), len(data), 230), len(data)]:
        path.write_bytes(data[:size])
        total -= take(growing, path).added
    assert (total, memories(growing)) == (0, memories(whole))


def test_odd_records_cost_only_themselves(project, repo, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "LINE_BYTES", 10_000)
    session = Claude(repo).user("cut \ud83d short").user("x" * 25_000).user("late", timestamp="?")
    session.lines += [[1], {"type": "user", "message": {"content": 7}}, {"type": "new-kind"}]
    session.result(session.call("Bash", command=None)).user("last")
    imported = take(project, session.save(tmp_path / "s.jsonl"))
    assert said(project, "user") == ["cut ? short", "late", "last"]
    assert imported.skipped == {
        "record of an unknown shape": 3,
        "bad line": 1,
        "bookkeeping record": 1,
    }
    assert "line 2: it is over the limit" in imported.errors[0]


def test_secrets_stay_out_and_a_purge_is_not_undone(project, repo, tmp_path, store):
    token = "ghp_" + "a1B2" * 9
    session = Claude(repo).user(f"Use {token}").bash("cat .env", "DATABASE=hunter2hunter2")
    session.lines.append({"type": "ai-title", "aiTitle": f"About {token}"})
    path = session.user("the embarrassing plan").save(tmp_path / "s.jsonl")
    take(project, path)
    asked = {"id": project.found("embarrassing")[0]}
    project.purge(**asked, token=project.purge(**asked)["token"])
    assert take(project, session.fork().save(path)).kinds.keys() <= {"title"}
    kept = every_byte(store)
    assert [text for text in (token, "hunter2", "embarrassing") if text.encode() in kept] == []


def test_each_session_goes_to_the_project_that_it_ran_in(project, repo, tmp_path):
    other, folder = repository(tmp_path / "other"), tmp_path / "all"
    (tmp_path / "link").symlink_to(other)
    git(other, "worktree", "add", "-q", tmp_path / "tree")
    Memory(project.path, tmp_path / "tree").remember(content="Known from here on")
    git(other, "worktree", "remove", tmp_path / "tree")
    places = {
        "here": repo,
        "deleted": other / "sub",
        "linked": tmp_path / "link",
        "removed": tmp_path / "tree",
        "moved": "/old/laptop/app",
        "foreign": "C:\\code\\shop",
    }
    for name, cwd in places.items():
        Claude(cwd).edit(f"{name}.py").save(folder / name)
    take(project, folder)
    homes = {f.fields["path"]: f.project.split(":")[1][:-9] for f in entities(project, "file")}
    assert homes == {
        "here.py": "app",
        "sub/deleted.py": "other",
        "linked.py": "other",
        "removed.py": "other",
        "moved.py": "app",
        "foreign.py": "shop",
    }
    named = take(project, Claude("/gone/away").user("Hi").save(tmp_path / "one"))
    assert named.project_ids == [project.remember(content="x")["project_id"]]


def test_the_tool(project, repo, scratch_home):
    path = story(repo).save(scratch_home / "s.jsonl")
    path.write_bytes(path.read_bytes() + b"{oops\n")
    project.ensure_project(project_id="project:kept")
    reply = project.import_claude_code(path="~/s.jsonl", project_id="project:kept")
    assert (reply["messages"], reply["sessions"], reply["bad_lines"]) == (2, 1, 1)
    assert reply["project_ids"] == ["project:kept"]
    assert "line 9" in reply["first_error"]
    assert "learn" in reply["hint"]
    assert project.import_claude_code(path=str(path))["messages"] == 0
    path.write_text(json.dumps({"password": "not a transcript"}))
    assert "not in a format" in project.refused("import_claude_code", path=str(path))["error"]
    assert "No such file" in project.refused("import_claude_code", path="~/none")["error"]
