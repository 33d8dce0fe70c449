import io

import pytest
from harness import Memory, Server, every_byte, hindlog, hindlog_json, repository
from past import assert_gone, confirmed, note, state

from eventstore import disk, erasure
from eventstore.errors import HindlogError
from eventstore.events import Provenance
from projections import build
from projections.commit import commit
from projections.draft import Draft, Tie
from replay.purge.erase import erase
from server.cli.main import run

MARKER = "zqxmarker7731"
SENTENCE = f"The staging database lives behind the {MARKER} bastion host"


def tie(memory, source, relation, target, text=""):
    def decide(snapshot, _):
        draft = Draft(snapshot, memory.service.caller, "test")
        draft.update(draft.require(source), {}, [Tie(relation, draft.require(target), text)])
        return draft, None

    commit(memory.store, decide)


@pytest.mark.parametrize("checkpointed", [False, True])
def test_no_byte_of_a_purged_memory_is_left(project, checkpointed):
    note(project, "kept", "Deploys run on Fridays")
    note(project, "leak", f"first {MARKER}")
    note(project, "leak", f"second {MARKER}", body="more")
    project.retract(id="leak", reason=f"It named {MARKER}")
    if checkpointed:
        project.store.checkpoint()
    for place in ("cache/v0/old", "cache/vectors/model", "log/set-aside"):
        (project.path / place).mkdir(parents=True, exist_ok=True)
        (project.path / place / "file").write_text(MARKER)

    preview = project.purge(id=["leak"])
    assert (preview["counts"], preview["events"]) == ({"note": 1}, 3)
    assert MARKER.encode() in every_byte(project.path / "log")
    confirmed(project, "purge", id=["leak"])

    assert_gone(project, MARKER)
    assert project.found("deploys")[0] == "kept"
    assert project.refused("show", id="leak", as_of=3)["error_type"] == "runtime"
    assert project.verify()["cache"] == "equal to a fresh replay"


def test_a_purged_id_starts_afresh(memory):
    note(memory, "a", "old")
    note(memory, "b", "cites", relationships={"entity/refs": ["a"]})
    confirmed(memory, "purge", id=["a"])
    note(memory, "a", "new")
    assert memory.history(id="a")["total"] == 1
    assert memory.show(id="a")["linked_from"] == []


def test_it_cascades_to_what_was_drawn_from_the_text(memory):
    memory.record_tool_run(run_id="run", command="env", output=MARKER, exit_code=1)
    memory.record_error(error_id="error", summary=f"saw {MARKER}", tool_run_id="run")
    for name in ("fact", "lesson", "bystander"):
        note(memory, name, f"{name} {MARKER if name != 'bystander' else ''}")
    tie(memory, "fact", "derived_from", "error")
    tie(memory, "lesson", "derived_from", "fact")
    tie(memory, "bystander", "refs", "lesson", f"because of {MARKER}")
    memory.link_entities(
        link_id="link", from_id="bystander", to_id="run", link_type="cites", explanation=MARKER
    )
    done = confirmed(memory, "purge", id=["run"])
    assert (done["ids"], done["derived"]) == (["run"], ["error", "fact", "lesson", "link"])
    assert set(state(memory)) == {"personal", "bystander"}
    assert_gone(memory, MARKER)


def test_a_later_quote_is_masked_and_its_memory_kept(memory):
    said = memory.remember(content=f"{SENTENCE}. Ask before use.")["id"]
    seq = note(memory, "quote", f'Ann said "{SENTENCE}" on Monday')
    assert confirmed(memory, "purge", id=[said])["masked_in"] == ["quote"]
    for as_of in (seq, None):
        shown = memory.show(id="quote", as_of=as_of)
        assert shown["fields"]["summary"] == 'Ann said "[ERASED]" on Monday'
    assert_gone(memory, MARKER)


def test_text_that_another_memory_has_as_its_own_is_reported_and_kept(memory):
    note(memory, "earlier", f"Note: {SENTENCE}")
    said = memory.remember(content=SENTENCE)["id"]
    note(memory, "twin", SENTENCE)
    before = state(memory)
    done = confirmed(memory, "purge", id=[said])
    assert done["also_in"] == ["earlier", "twin"]
    assert state(memory) == {name: kept for name, kept in before.items() if name != said}


def test_a_file_goes_with_the_only_memory_that_named_it(project):
    said = project.remember(content="x", about=[f"{MARKER}.py", "shared.py"])["id"]
    note(project, "kept", "y", attributes={"files": ["shared.py"]})
    assert confirmed(project, "purge", id=[said])["counts"] == {"episode": 1, "file": 1}
    assert [link["id"] for link in project.show(id="shared.py")["linked_from"]] == ["kept"]
    assert_gone(project, MARKER)


@pytest.mark.parametrize("scope", [{"id": ["run"]}, {"session_id": "chat"}])
def test_a_file_goes_with_the_only_run_that_touched_it(project, scope):
    paths = [f"{MARKER}.py", "kept.py"]
    project.record_tool_run(run_id="run", command="ls", session_id="chat", touched_file_paths=paths)
    said = project.remember(content="Still about it", about=["kept.py"])["id"]
    confirmed(project, "purge", **scope)
    assert_gone(project, MARKER)
    assert len(state(project)[said][1]) == 1


def test_a_purged_file_leaves_its_path_in_no_symbol_or_stamp(project, repo):
    path = f"{MARKER}.py"
    (repo / path).write_text("def pay():\n    return 1\n")
    cited = {
        "relationships": {
            "entity/refs": [
                project.upsert_code_entity(kind="symbol", file_path=path, symbol_name="pay")[
                    "symbol"
                ]["entity/id"]
            ]
        },
        "attributes": {"files": [path, "README.md"]},
    }
    note(project, "kept", "Pays once", **cited)
    (repo / path).write_text("def pay():\n    return 2\n")
    note(project, "kept", "Pays twice")
    done = confirmed(project, "purge", id=[path])
    assert (done["counts"], done["masked_in"]) == ({"file": 1, "symbol": 1}, ["kept"])
    assert_gone(project, MARKER)
    assert {"summary", "$code:file:README.md"} <= state(project)["kept"][0].keys()


def test_a_quote_given_as_a_source_is_masked(memory):
    note(memory, "leak", SENTENCE)
    note(memory, "kept", "Use the bastion", provenance={"source": f"Ada said: {SENTENCE}"})
    confirmed(memory, "purge", id=["leak"])
    assert_gone(memory, MARKER)


def test_the_preview_names_a_memory_that_loses_a_sessions_edit(project):
    note(project, "plan", "As first written")
    note(project, "plan", "Edited", session_id="chat", attributes={"files": [f"{MARKER}.py"]})
    assert project.purge(session_id="chat")["masked_in"] == ["plan"]
    confirmed(project, "purge", session_id="chat")
    assert state(project)["plan"] == ({"summary": "As first written"}, [])
    assert_gone(project, MARKER)


def test_a_session_loses_its_words_and_others_keep_theirs(store, repo):
    ann, bob = Memory(store, repo, session="ann"), Memory(store, repo, session="bob-session")
    note(ann, "plan", "Ann's plan")
    note(ann, "wrong", "The earth is flat")
    bob.upsert_code_entity(kind="file", file_path="a.py", summary=MARKER)
    bob.ensure_task(task_id="task", name=MARKER)
    bob.remember(content=MARKER, about=["b.py"])
    note(bob, "plan", SENTENCE)
    bob.retract(id="wrong", reason=MARKER)
    note(
        ann, "plan", body=f"Bob wrote: {SENTENCE}!", attributes={"files": ["a.py"]}, task_id="task"
    )

    done = confirmed(ann, "purge", scope="session", session_id="bob-session")

    assert done["counts"] == {"episode": 1, "file": 1}
    plan = ann.show(id="plan")
    assert plan["fields"] == {"summary": "Ann's plan", "body": "Bob wrote: [ERASED]!"}
    assert {link["type"] for link in plan["links"]} == {"file", "task"}
    assert ann.show(id="wrong")["retracted"] == "[ERASED]"
    assert_gone(ann, MARKER)
    assert ann.log(session_id="bob-session")["events"] == []


def test_months_are_not_taken_for_minutes(memory):
    ids = [memory.remember(content="x", timestamp=f"{days}d ago")["id"] for days in (400, 200, 170)]
    for age, count in {"1y ago": 1, "6mo ago": 2, "6 Months Ago": 2, "6min ago": 3}.items():
        assert memory.purge(before=age)["ids"] == ids[:count]
    assert "minutes or months" in memory.refused("purge", before="6m ago")["error"]


def test_alayas_scopes(memory):
    for text, session, year in [("a", "s1", 2020), ("b", "s1", 2024), ("c", "s2", 2021)]:
        memory.remember(content=text, session_id=session, timestamp=f"{year}-01-01T00:00:00Z")
    memory.remember(content="d", session_id="s3", timestamp="2022-01-01T00:00:00Z")

    def left():
        return sorted(f["content"] for f, _ in state(memory).values() if "content" in f)

    done = confirmed(memory, "purge", scope="session", session_id="s1")
    assert (done["message"], left()) == ("Purge complete: 2 episodes deleted", ["c", "d"])
    done = confirmed(memory, "purge", scope="older_than", before_timestamp=1640995200)  # 2022.
    assert (done["counts"], left()) == ({"episode": 1, "session": 1}, ["d"])
    assert confirmed(memory, "purge", scope="all")["episodes_deleted"] == 1
    assert state(memory) == {}
    assert memory.show(id=memory.remember(content="e")["id"])["fields"]["content"] == "e"


def test_age_spares_what_is_still_in_use(project):
    old = {"timestamp": "2020-01-01T00:00:00Z"}
    project.ensure_task(task_id="cited", **old)
    project.ensure_task(task_id="forgotten", **old)
    note(project, "edited", "then", **old)
    note(project, "edited", "now", task_id="cited")
    assert confirmed(project, "purge", before="30d ago")["ids"] == ["forgotten"]


def test_a_project_goes_and_the_others_stay(store, repo, tmp_path):
    ours, theirs = Memory(store, repo), Memory(store, repository(tmp_path / MARKER))
    note(theirs, f"note:{MARKER}", MARKER)
    note(ours, "ours", "fine", relationships={"entity/refs": [f"note:{MARKER}"]})
    confirmed(theirs, "purge", scope="project")
    assert ours.show(id="ours")["fields"] == {"summary": "fine"}
    assert len(ours.list_projects()["projects"]) == 1
    assert_gone(ours, MARKER)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "Say what to purge"),
        ({"scope": "session"}, "needs session_id"),
        ({"scope": "older_than"}, "needs before_timestamp"),
        ({"scope": "all", "session_id": "s"}, "does not take session_id"),
        ({"before_timestamp": 1700000000000}, "milliseconds"),
        ({"id": ["personal"]}, "is a project"),
        ({"id": ["nothing"]}, "no entity"),
        ({"scope": "all", "token": "guess"}, "not from a preview"),
    ],
)
def test_an_unclear_order_erases_nothing(memory, arguments, complaint):
    note(memory, "a", "text")
    assert complaint in memory.refused("purge", **arguments)["error"]
    assert memory.status()["seq"] == 1


def test_a_token_is_good_only_for_what_was_previewed(memory):
    note(memory, "a", "one")
    note(memory, "b", "two")
    token = memory.purge(id=["a"])["token"]
    assert memory.refused("purge", id=["b"], token=token)["error_type"] == "conflict"
    note(memory, "b", "unrelated")
    stale = memory.purge(scope="all")["token"]
    note(memory, "c", "unseen")
    assert memory.refused("purge", scope="all", token=stale)["error_type"] == "conflict"
    assert memory.purge(id=["a"], token=token)["applied"]


def test_a_client_reaches_only_its_own_project(store, repo, tmp_path):
    other = Memory(store, repository(tmp_path / "other"))
    client = Memory(store, repo, listed=frozenset({"purge"}))
    note(Memory(store), "personal-note", "x")
    note(client, "ours", "x")
    note(other, "theirs", "y")
    tie(other, "theirs", "derived_from", "ours")
    for reach in (
        {"id": ["theirs"]},
        {"id": ["personal-note"]},
        {"scope": "all", "project_id": "*"},
    ):
        assert "only the current project" in client.refused("purge", **reach)["error"]
    assert client.refused("purge", scope="all", token="yes")["error_type"] == "conflict"
    assert "other projects" in confirmed(client, "purge", scope="all")["warnings"][0]
    assert {"theirs", "personal-note"} <= set(state(other)) and "ours" not in state(other)


def test_a_running_server_forgets_and_core_cannot_purge(store, repo):
    with Server(cwd=repo) as server:
        said = server.call("remember", content=f"about {MARKER}")["id"]
        assert server.call("recall", query=MARKER)["results"]
        assert "purge" not in [t["name"] for t in server.request("tools/list")["result"]["tools"]]
        assert server.result("purge", scope="all")["isError"]
        asked = hindlog("purge", said, cwd=repo)
        assert "--yes" in asked.stderr and MARKER.encode() in every_byte(store)
        assert hindlog_json("purge", "--id", said, "--yes", cwd=repo)["episodes_deleted"] == 1
        assert server.call("recall", query=MARKER)["results"] == []
        assert server.call("recall", query=MARKER, as_of=1)["results"] == []
    assert MARKER.encode() not in every_byte(store)


@pytest.mark.parametrize("segments_done", [0, 1, 2])
def test_an_interrupted_purge_is_finished_by_the_next_read(memory, monkeypatch, segments_done):
    monkeypatch.setattr("eventstore.writer.SEGMENT_BYTES", 1)
    for version in range(3):
        note(memory, "leak", f"{MARKER} {version}")
    memory.store.checkpoint()
    token, write, done = memory.purge(id=["leak"])["token"], disk.write_atomically, []

    def failing(path, chunks):
        if len(done) == segments_done:
            path.with_name(f"{path.name}.tmp").write_text(MARKER)
            raise KeyboardInterrupt
        done.append(write(path, chunks))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(disk, "write_atomically", failing)
        memory.purge(id=["leak"], token=token)
    assert MARKER.encode() in every_byte(memory.path)
    restarted = Memory(memory.path)
    assert restarted.found(MARKER) == []
    assert_gone(restarted, MARKER)


def test_an_order_that_only_reached_the_log_is_carried_out_past_a_checkpoint(memory):
    note(memory, "leak", MARKER)
    memory.store.checkpoint()
    (event,) = memory.log(entity="leak")["events"]
    memory.store.writer.write(erasure.naming([event["event_id"]], Provenance("sync")))
    assert memory.verify()["ok"]
    assert_gone(memory, MARKER)


def test_an_erased_event_cannot_come_back(memory):
    note(memory, "leak", MARKER)
    event = next(memory.store.log.read()).record.events[-1]
    erase(memory.store, [event.id], Provenance("test"))
    memory.store.writer.write([event])
    assert memory.found(MARKER) == []
    assert_gone(memory, MARKER)


@pytest.mark.parametrize("case", [str.upper, str.lower, str.title])
def test_a_quote_in_another_case_is_masked(memory, case):
    said = f"Die Straße zum Büro: {SENTENCE}"
    note(memory, "leak", said)
    note(memory, "quote", f"Größe: {case(said)}, ß {case(said)}!")
    assert confirmed(memory, "purge", id=["leak"])["masked_in"] == ["quote"]
    assert memory.show(id="quote")["fields"]["summary"] == "Größe: [ERASED], ß [ERASED]!"


def test_the_preview_names_the_concepts_whose_ids_spell_a_purged_one(project):
    for name, parent in (
        ("Acme", None),
        ("Acme two", None),
        ("Bill", "acme"),
        ("Tax", "acme/bill"),
    ):
        project.create_concept(name=name, kind="module", summary=name, parent_id=parent)
    (warning,) = project.purge(id=["acme"])["warnings"]
    assert "2 made under it: acme/bill, acme/bill/tax." in warning
    assert "warnings" not in project.purge(id=["acme", "acme/bill", "acme/bill/tax"])


@pytest.mark.parametrize("words", [("purge", "a"), ("revert", "2")])
def test_a_preview_in_the_shell_asks_for_yes_and_for_no_token(memory, words, capsys, monkeypatch):
    note(memory, "a", "old")
    note(memory, "a", "new")
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert run([*words, "--store", str(memory.path)]) == 0
    out, err = capsys.readouterr()
    assert "This is a preview" in out and "Send" not in out and "--yes" in err


def test_a_build_that_purges_keep_interrupting_is_busy_and_works_later(memory, monkeypatch):
    for number in range(10):
        note(memory, f"n{number}", "text")
    log, real = memory.store.log, build.build_checkpoint
    records = (log.decode(line, at, seq) for seq, (at, _, line) in enumerate(log.lines(), 1))
    doomed = [record.events[-1].id for record in records]

    def interrupted(*arguments):
        memory.store.writer.append([erasure.naming([doomed.pop()], Provenance(tool="purge"))])
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(build, "build_checkpoint", interrupted)
        with pytest.raises(HindlogError, match="Try again") as raised:
            memory.store.checkpoint()
    assert raised.value.error_type == "busy" and "Delete" not in str(raised.value)
    memory.store.checkpoint()
    assert memory.store.checkpoints.newest()
