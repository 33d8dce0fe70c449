"""What arrives by more than one route, or must not arrive at all."""

import time

import pytest
from agent import Agent, pytest_output
from harness import commit, every_byte
from test_import_databases import claude_mem
from transcripts import Claude, Codex, edits, entities, runs, said, take

from eventstore import evidence
from eventstore.checkout import git
from eventstore.events import Provenance
from eventstore.masking import Masker
from replay.purge.secret import Secret
from server.cli.main import run
from server.hooks import settings

SECRET = "a8f5f167f44f4964e6c998dee827110c"


def confirmed(tool, **asked):
    return tool(**asked, token=tool(**asked)["token"])


@pytest.fixture
def other(tmp_path):
    (folder := tmp_path / "private").mkdir()
    git(folder, "init")
    return folder.resolve()


@pytest.mark.parametrize(
    "text",
    [
        "Cookie: theme=dark; session={}",
        "< set-cookie: sid={}; Path=/; HttpOnly",
        '{{"Cookie": "sid={}"}}',
        "curl -s -b 'sid={}' localhost",
        "docker login -u me -p {}",
        "echo {} | docker login --password-stdin",
        "redis-cli -a {} ping",
        "https://files.example/a?v=1&X-Amz-Signature={}",
        "git clone https://{}@example.com/a",
        "STRIPE_KEY={} make",
        "ALTER USER app PASSWORD '{}'",
        "the password is {}.",
        "aws configure set aws_secret_access_key {}",
    ],
)
def test_secrets_as_commands_and_headers_carry_them(text):
    masked = Masker().text(text.format(SECRET))
    assert SECRET not in masked and Masker().text(masked) == masked


def test_their_look_alikes_stay():
    for text in (
        "Cookie: theme=dark",
        "Cookie: session=$SESSION_COOKIE",
        "curl -b cookies.txt localhost",
        "the password is required",
        "CACHE_KEY = 'user_profile_settings_v2'",
        "docker run -p 8080:80 app",
    ):
        assert Masker().text(text) == text


def test_output_that_quotes_a_secret_file_is_left_out():
    for command, output in (
        ("grep -r DB .", "./a.py:DB\n./.env:DB=abc"),
        ("git diff", "diff --git a/.env b/.env\n+DB=abc"),
        ("sudo -E env", "DB=abc"),
        ("tail ~/.zshrc", "DB=abc"),
    ):
        assert evidence.outcome(command, output, False)[0] == evidence.OMITTED
    assert evidence.outcome("grep -r DB .", "./a.py:DB", False)[0] == "./a.py:DB"
    assert evidence.outcome("cd /src/hindlog && make", "built", False)[0] == "built"


def test_injected_text_is_not_captured_from_an_edit_or_a_command(project, store, repo):
    told, agent = f"{evidence.OPENING}\nwas told\n{evidence.CLOSING}", Agent(repo)
    agent.edits("notes.md", new=f"kept\n{told}")
    agent.passes(f"echo '{told}'")
    assert b"+ kept" in every_byte(store) and b"was told" not in every_byte(store)


def test_the_failure_in_claude_codes_reference(project, repo):
    error = "Command exited with non-zero status code 2"
    Agent(repo).use("PostToolUseFailure", "Bash", {"command": "npm test"}, error=error)
    assert runs(project) == [("npm test", 2, "failed")]


@pytest.mark.parametrize(
    ("mend", "took", "end"),
    [
        (lambda repo: (repo / "README.md").write_text("right"), None, "Edited README.md"),
        (lambda repo: (repo / "new/cart.py").write_text("right"), 0, "Edited new/cart.py"),
        (lambda repo: (repo / "new/cart.py").chmod(0o755), None, "Edited new/cart.py"),
        (lambda repo: (repo / "new/cart.py").rename(repo / "b.py"), None, "Edited b.py"),
        (lambda repo: (repo / "new/cart.py").unlink(), None, None),
        (lambda repo: (repo / ".env").write_text("A=right"), None, None),
        (lambda repo: (repo / "junit.xml").write_text("by the run"), 60_000, "flaky"),
        (lambda repo: None, None, "flaky"),
    ],
)
def test_a_failure_mended_by_hand_is_not_flaky(project, repo, mend, took, end):
    (repo / "new").mkdir()
    for name in ("new/cart.py", "new/other.py", ".env", ".gitignore"):
        (repo / name).write_text(".env")
    Agent(repo).fails("pytest", pytest_output())
    time.sleep(0.02)  # A file's time comes from a coarser clock.
    mend(repo)
    Agent(repo).passes("pytest", duration_ms=took)
    [error], patches = entities(project, "error"), entities(project, "patch")
    found = patches[0].fields["summary"] if patches else error.fields.get("category")
    assert (error.fields["status"], found) == ("resolved" if patches else "closed", end)
    assert (end or "") in Agent(repo, "s2").fails("pytest", pytest_output(40))


def test_a_transcript_cannot_call_it_flaky_once_its_user_has_had_a_turn(project, repo, tmp_path):
    session = Claude(repo).bash("make", "error: a", error=True).user("Try now").bash("make")
    take(project, session.bash("make", "error: b", error=True).bash("make").save(tmp_path / "s"))
    ends = [(e.fields["status"], e.fields.get("category")) for e in entities(project, "error")]
    assert ends == [("closed", None), ("closed", "flaky")]


def test_work_that_reaches_into_a_repository_that_was_left_out(project, store, repo, other):
    settings.write(store, settings.Capture([str(repo.resolve())]))
    agent = Agent(repo)
    agent.edits(other / "plan.md")
    agent.passes(f"cd {other} && cat plan.md")
    agent.passes(f"git -C '{other}' log")
    agent.edits("a.py")
    agent.passes("cd .. && ls")
    assert (edits(project), runs(project)) == (["a.py"], [("cd .. && ls", 0, "success")])


def test_an_offered_import_keeps_to_the_chosen_repositories(
    project, store, repo, other, scratch_home, capsys
):
    settings.write(store, settings.Capture([str(repo.resolve())]))
    folder = scratch_home / ".claude/projects"
    Claude(repo).user("chosen").save(folder / "a/s.jsonl")
    Claude(other).user("left out").save(folder / "b/s.jsonl")
    run(["import", "--yes"])
    assert said(project, "user") == ["chosen"]
    assert f"hindlog import {folder}" in capsys.readouterr().out
    run(["import", str(folder)])
    assert sorted(said(project, "user")) == ["chosen", "left out"]


def test_so_does_claude_mem(project, store, repo, monkeypatch):
    source = claude_mem(repo)
    (folder := repo / "data").mkdir()
    source.rename(folder / "claude-mem.db")
    monkeypatch.setenv("CLAUDE_MEM_DATA_DIR", str(folder))
    for chosen, prompts in (([], 0), (None, 2)):
        settings.write(store, settings.Capture(chosen))
        run(["import", "--yes"])
        assert said(project, "user").count("go on") == prompts


@pytest.mark.parametrize("purged", [False, True])
def test_claude_mem_does_not_repeat_a_transcripts_prompt(project, repo, tmp_path, purged):
    take(project, Claude(repo, "s1").user("go on").user("go on").save(tmp_path / "s"))
    for prompt in entities(project, "episode") if purged else ():
        confirmed(project.purge, id=prompt.id)
    take(project, claude_mem(repo))
    assert said(project, "user").count("go on") == (0 if purged else 2)


def rules(repo, wording):
    (path := repo / "CLAUDE.md").write_text(f"# Rules\n\nAlways indent the code with {wording}.\n")
    return path


def decision(repo, wording):
    (path := repo / "0001.md").write_text(
        f"# Indenting\n\n## Status\n\nAccepted\n\n## Decision\n\nUse {wording}.\n"
    )
    return path


def seed(repo, wording):
    (path := repo / "seed.edn").write_text(
        f'[{{:artifact/type :note :entity/id "note:1" :summary "Indent with {wording}"}}]'
    )
    return path


def transcript(repo, wording):
    return Claude(repo).user(f"Use {wording}").bash("make").save(repo / "s.jsonl")


def history(repo, wording):
    commit(repo, {"a.py": ""}, f"Use {wording}")
    return repo


@pytest.mark.parametrize(
    ("source", "is_update"),
    [(s, False) for s in (rules, seed, transcript, history)] + [(decision, True), (seed, True)],
)
def test_a_reverted_import_says_how_to_have_it_back(project, repo, source, is_update):
    project.remember(content="Makes the project")
    if is_update:
        take(project, source(repo, "spaces"))
    first = take(project, path := source(repo, "tabs"))
    seq = confirmed(project.revert, batch=first.batch)["seq"]
    again = take(project, path)
    assert (again.added, again.already_present) == (0, 0) and not project.found("tabs")
    assert again.skipped == {"retracted or reverted here": first.added}
    assert f"`hindlog revert {seq}` ({first.added})" in again.notes[0]
    confirmed(project.revert, seq=seq)
    assert project.found("tabs") and take(project, path).already_present == first.added


@pytest.mark.parametrize("source", [rules, seed, transcript, history])
def test_a_purged_import_is_not_said_to_be_present(project, repo, source):
    project.remember(content="Makes the project")
    first = take(project, path := source(repo, "hard-tabs"))
    Secret("hard-tabs").purge(project.store, Provenance("purge"))
    assert take(project, path).already_present == first.added
    confirmed(project.purge, scope="all")
    project.remember(content="Makes it again")
    again = take(project, path)
    assert (again.added, again.already_present) == (0, 0)
    assert again.skipped == {"purged here": first.added} and "you purged" in again.notes[0]


def test_a_transcript_import_says_what_it_masked(project, repo, tmp_path):
    session = Claude(repo).user(f"Cookie: sid={SECRET}").bash("env", "A=b")
    masked = take(project, session.save(tmp_path / "s")).masked
    assert masked == ["cookie", "text that may hold secrets"]


def test_a_whole_codex_session_that_hooks_captured_adds_nothing(project, repo, tmp_path):
    session = Codex(repo)
    agent = Agent(repo, session.session, "codex")
    patch = "*** Begin Patch\n*** Update File: a.c\n-x\n+y\n*** End Patch"

    def use(tool, command, code):
        output = f"Exit code: {code}\nOutput:\n{'error: no' if code else 'Success.'}"
        is_shell = tool == "Bash"
        call_id = (
            session.call("exec_command", cmd=command) if is_shell else session.call(tool, command)
        )
        session.result(call_id, output)
        sent = {"tool_response": output, "tool_use_id": call_id}
        agent.use("PostToolUse", tool, {"command": command}, **sent)

    for prompt in ("go on", "Mend it", "go on"):
        session.user(prompt).event("task_complete")
        agent.hears(prompt)
    use("Bash", "make", 2)
    use("apply_patch", patch, 0)
    use("Bash", f"apply_patch <<'END'\n{patch}\nEND", 0)
    use("Bash", "make", 0)
    seq = project.status()["seq"]
    imported = take(project, session.save(tmp_path / "r.jsonl"))
    assert (imported.added, imported.already_present, imported.seq) == (0, 7, seq)


def test_the_context_pack_puts_what_was_asserted_first(project, repo):
    fact = project.remember(content="After a long review we settled on three for the retry limit.")
    for number in range(3):
        Agent(repo).hears(f"fix the retry limit bug {number}")
        Agent(repo).fails(f"make {number}", f"error: retry limit bug in uploader {'x' * number}")
    pack = project.retrieve_agent_context(task="fix the retry limit bug")
    nodes = sorted(pack["related"] + pack["incidents"], key=lambda node: -node["score"])
    assert len(nodes) > 3 and nodes[0]["id"] == pack["related"][0]["id"] == fact["id"]


def test_a_time_out_is_like_another_only_for_the_same_command(repo):
    agent, error = Agent(repo), "Command timed out after 2m 0s"
    agent.fails("make", error)
    agent.edits("a.c")
    agent.passes("make")
    assert Agent(repo, "s2").fails("curl localhost", error) == ""
    assert "Edited a.c" in Agent(repo, "s3").fails("make", error)


def test_the_status_gives_the_projects_name(project):
    project.ensure_project(project_id="p:1", name="Shop")
    status = project.memory_status(project_id="p:1")
    assert (status["project_name"], status["project_id"]) == ("Shop", "p:1")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n"])
def test_an_injected_block_that_is_cut_off_is_not_recorded(newline):
    text = f"mine {evidence.OPENING}{newline}was told{newline}and was cu"
    assert evidence.message(text) == evidence.command(text) == "mine"
    assert evidence.outcome("cat log", text, False)[0] == "mine"
    assert evidence.message(f"Is {evidence.OPENING} a tag?").endswith("a tag?")
