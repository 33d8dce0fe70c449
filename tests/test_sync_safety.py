"""What may leave, and what may come in."""

# ruff: noqa: F811 - fixtures are imported

import platform
import random
from contextlib import closing

import msgspec
import pytest
from harness import Memory, every_byte
from team import PROJECT, Replica, address, folder, postgres, remote_bytes, replicas  # noqa: F401

from eventstore import times
from eventstore.events import Event, digest_of
from eventstore.log import Log
from projections.commit import commit
from projections.draft import Draft, Tie
from replay.sync import exchange
from replay.sync.accepted import Accepted
from replay.sync.ledger import Ledger
from replay.sync.policy import Policy
from replay.sync.scrubbing import Scrubber
from replay.verify import verify

SECRET = "ghp_" + "a1B2" * 9


def write(replica, key, kind, fields, ties=()):
    def decide(snapshot, _):
        draft = Draft(snapshot, replica.service.caller, "test", PROJECT)
        edges = [Tie(relation, draft.require(to), note) for relation, to, note in ties]
        return draft, draft.state(key, kind, fields, edges)

    commit(replica.store, decide)


def test_private_markers_reach_no_byte_of_any_remote(tmp_path, address):
    ada, bob = replicas(tmp_path, address)
    episode = ada.remember(content="MARKER-episode", session_id="MARKER-session")["id"]
    write(ada, "fact:1", "fact", {"content": "MARKER-fact"}, [("derived_from", episode, "")])
    write(ada, "d:1", "decision", {"summary": "MARKER-drawn"}, [("derived_from", "fact:1", "")])
    write(ada, "d:2", "decision", {"summary": "MARKER-twice"}, [("derived_from", "d:1", "")])
    ada.unlink(**{"from": "d:1", "to": "fact:1", "relation": "derived_from"})
    ada.ensure_task(task_id="task:MARKER", summary="MARKER-task")
    ada.record_tool_run(run_id="run:MARKER", command="make", output="MARKER-output")
    ada.upsert_code_entity(kind="file", file_path="src/a.py", summary="MARKER-file")
    ada.concept("MARKER personal", "MARKER-personal", project_id="personal")
    ada.ensure_project(project_id="project:MARKER")
    ada.concept("Other", "MARKER-other", project_id="project:MARKER")
    ada.recall(query="MARKER-query")
    ada.remember_fact(
        entity_id="decision:retry",
        entity_type="decision",
        summary="Retry twice.",
        task_id="task:MARKER",
        session_id="MARKER-session",
        attributes={"files": ["src/a.py"]},
        relationships={"entity/refs": ["run:MARKER"]},
    )
    for target in (episode, "marker-personal", "other"):
        ends = {"from": "decision:retry", "to": target, "relation": "related_to"}
        ada.link(**ends, description="MARKER-note")
    report = ada.sync()
    assert {problem.name for problem in report.withheld} == {"d:1", "d:2"}
    assert b"marker" not in remote_bytes(address).lower()
    assert episode.encode() not in remote_bytes(address)
    assert not bob.sync().refused and list(bob.state()) == ["decision:retry"]
    assert [link["type"] for link in bob.show(id="decision:retry")["links"]] == ["file"]


def test_no_absolute_path_or_host_name_leaves(tmp_path, repo, folder, monkeypatch, scratch_home):
    monkeypatch.setattr(platform, "node", lambda: "adas-laptop.corp.example")
    ada = Memory(tmp_path / "ada", repo)
    ada.service.caller.author = "Ada <ada@adas-laptop>"
    ada.create_concept(
        name="Auth",
        kind="feature",
        summary=f"GET /api/users is in {repo}/src/a.py, set up by {scratch_home}/.authrc.",
        why="It failed on ADAS-LAPTOP.corp.example, reading /var/lib/ada/keys.",
        file_refs=[f"{repo}/src/a.py", "/vault/ada/notes", "../sibling/b.py"],
    )
    ada.remember_fact(entity_id="decision:/home/ada/x", entity_type="decision", summary="By path.")
    ada.remember_fact(
        entity_id="d", entity_type="decision", provenance={"source_ref": f"{tmp_path}/chat.jsonl"}
    )
    key = ada.status()["project_id"]
    (remote := Accepted(key, str(folder))).save(ada.path)
    report = exchange.sync(ada.store, remote)
    sent = every_byte(folder).decode().lower()
    assert [problem.name for problem in report.withheld] == ["decision:/home/ada/x"]
    assert "get /api/users is in src/a.py, set up by ~/.authrc." in sent
    for private in (str(tmp_path), "adas-laptop", "/var/", "/vault", "/home", "sibling"):
        assert private.lower() not in sent


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("cd /code/app && cat /code/app/src/a.py:10", "cd . && cat src/a.py:10"),
        ("/code/app2/a.py", "[PATH]/a.py"),
        ("See /Users/ada.lovelace.", "See [PATH]."),
        ("(/home/bob/x/y.txt)", "([PATH]/y.txt)"),
        ("gcc -I/usr/include 2>/tmp/out >/dev/null", "gcc -I[PATH] 2>[PATH] >/dev/null"),
        ("PATH=/opt/x:/usr/bin", "PATH=[PATH]:[PATH]"),
        (r"C:\Users\ada\a.py, \\nas\share\x", "[PATH]/a.py, [PATH]"),
        ("file:///srv/data", "[PATH]"),
        ("vscode://file/home/bob/q.py:3", "vscode://file[PATH]/q.py:3"),
        ('open "/Users/bob/Big client/q3 plan/a.py" now', 'open "[PATH]/a.py" now'),
        ("cd '/srv/OneDrive - Acme (old)/x' && ls 'a b'", "cd '[PATH]' && ls 'a b'"),
        (r"{\"cwd\": \"C:\Users\bob b\x y\"}", r"{\"cwd\": \"[PATH]\"}"),
        (r"ls /srv/big\ client/x /code/app\ copy/a.py", "ls [PATH] [PATH]/a.py"),
        (r"C:\Program Files\Acme Corp\x is gone", "[PATH] is gone"),
        ('"/code/app copy/a.py" "/code/app/my docs/a.py"', '"[PATH]/a.py" "my docs/a.py"'),
        ("open /Users/bob/big client/q3 plan/a.py now", "open [PATH]/a.py now"),
        ("in /srv/OneDrive - Acme (old)/x, and in /srv/y z/w.", "in [PATH], and in [PATH]."),
        (r"C:\Program Files (x86)\acme corp\a.exe failed", "[PATH]/a.exe failed"),
        (r"\\nas\team share\Acme, Inc\1. Plans\x", "[PATH]"),
        ("/mnt/Bob's files/R&D [2024]/Acme Inc./x /srv/a(1)/b", "[PATH] [PATH]"),
        ("/srv/backup of laptop/tax/a.pdf /srv/Terms of Service/x", "[PATH]/a.pdf [PATH]"),
        ("/mnt/clients/Acme Corp is gone; /mnt/Acme Notes.md too", "[PATH] is gone; [PATH] too"),
        ("/code/app copy/a.py /vault/big client/b.py", "[PATH]/a.py [PATH]/b.py"),
        ("/code/app/my docs/a.py", "my docs/a.py"),
        ("/srv/acme.com old/x, /mnt/ada.king tax 2024/a.pdf", "[PATH], [PATH]/a.pdf"),
        (r"D:\Acme.Web - Copy\x and /srv/Acme.io Backups", "[PATH] and [PATH]"),
        ("/var/log is read/write; /tmp/x for CI/CD", "[PATH] is read/write; [PATH] for CI/CD"),
        ("Use /opt/x. See a/b.md, /opt/y, c/d.md", "Use [PATH]. See a/b.md, [PATH], c/d.md"),
        ("/opt/x -o a/b; /opt/y ./c/d; /opt/z ../e", "[PATH] -o a/b; [PATH] ./c/d; [PATH] ../e"),
        (
            "/opt/a.py b/c.txt, /opt/x at https://a.example/b",
            "[PATH]/a.py b/c.txt, [PATH] at https://a.example/b",
        ),
        ("/v2/users lives in routes/users.py and returns text/html", None),
        ('sh -c "/usr/bin/make -j2 && ls"', 'sh -c "[PATH] -j2 && ls"'),
        ('"/api/users is down" "/review a.py"', None),
        ("ssh ada@box7", "ssh ada@[HOST]"),
        ("https://example.com/usr/a.js /api/v1/users src/var/a.py **/tmp/*.py a/b box77", None),
    ],
)
def test_scrubbing(text, scrubbed):
    assert Scrubber(["/code/app"], "box7").text(text) == (scrubbed or text)


def test_a_concept_named_after_a_path_stays_with_those_under_it(tmp_path, folder):
    [ada, _] = replicas(tmp_path, folder)
    parent = ada.create_concept(name="Data in /mnt/marker/q3", kind="config", summary="a")["id"]
    child = ada.create_concept(name="Part", kind="config", summary="b", parent_id=parent)["id"]
    ada.update_concept(id=parent, changes={"name": "Data"})
    ada.concept("Logs")
    ada.update_concept(id="logs", changes={"name": "Logs in /mnt/marker"})
    assert {problem.name for problem in ada.sync().withheld} == {parent, child}
    assert b"marker" not in every_byte(folder) and b"Logs in [PATH]" in every_byte(folder)


def test_a_concept_named_after_a_path_that_has_left_already_can_be_corrected(
    tmp_path, folder, monkeypatch
):
    [ada, bob] = replicas(tmp_path, folder)
    concept = ada.concept("Data in /mnt/marker/q3")
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(Policy, "_is_named_after_a_path", lambda *_: False)
        ada.sync()
    ada.edit(concept, summary="Corrected")
    assert not ada.sync().withheld
    bob.sync()
    assert bob.entity(concept).fields["summary"] == "Corrected"


def test_the_disk_settles_where_a_path_ends(tmp_path, repo):
    (tmp_path / "this is it" / "big client").mkdir(parents=True)
    (repo / "docs").mkdir(), (repo / "docs/a.md").touch()
    scrub = Scrubber([str(repo)], "box7").text
    assert scrub(f"{tmp_path}/this is it/big client has moved") == "[PATH] has moved"
    (tmp_path / "a.odd").touch()
    assert scrub(f"cp {tmp_path}/a.odd out/b") == "cp [PATH]/a.odd out/b"
    assert scrub("cp /srv/acme docs/a.md") == "cp [PATH] docs/a.md"
    assert scrub("cat /srv/acme docs/b.md") == "cat [PATH]/b.md"


def test_a_memory_shared_later_leaves_as_it_is_without_its_past(tmp_path, folder):
    ada, bob = replicas(tmp_path, folder)
    ada.remember_fact(entity_id="note:n", entity_type="note", name="N", summary="MARKER draft")
    ada.remember_fact(entity_id="note:n", entity_type="note", summary="Fit to read.")
    ada.concept("Auth", edges=[{"to": "note:n", "relation": "related_to"}])
    write(ada, "d", "decision", {"summary": "Drawn."}, [("derived_from", "note:n", "")])
    ada.sync()
    assert b"note:n" not in every_byte(folder)
    ada.share(id="note:n"), ada.sync(), bob.sync()
    assert bob.entity("note:n").fields == ada.entity("note:n").fields
    assert bob.state() == ada.state() and set(bob.state()) == {"auth", "d"}
    assert b"MARKER" not in every_byte(folder)
    bob.remember_fact(entity_id="note:n", entity_type="note", summary="Bob's.")
    bob.sync(), ada.sync()
    assert ada.entity("note:n").fields["summary"] == "Bob's."
    assert not ada.entity("note:n").conflicts()


def test_a_concept_can_be_kept_private_and_shared_again(tmp_path, folder):
    ada, bob = replicas(tmp_path, folder)
    ada.concept("Auth", "MARKER one"), ada.share(id="auth", private=True)
    bob.concept("Auth"), bob.sync(), ada.sync(), ada.edit("auth", summary="MARKER two"), ada.sync()
    ada.edit("auth", summary="Clean."), ada.share(id="auth"), ada.sync()
    assert b"MARKER" not in every_byte(folder)
    assert not bob.sync().refused and bob.entity("auth").fields["summary"] == "Clean."


def test_the_name_of_a_private_concept_does_not_leave_in_the_ids_under_it(tmp_path, folder):
    ada, bob = replicas(tmp_path, folder)
    ada.concept("Takeover"), ada.share(id="takeover", private=True)
    below = ada.concept("Bank", parent_id=ada.concept("Money", parent_id="takeover"))
    assert [problem.name for problem in ada.sync().withheld] == ["takeover/money", below]
    assert b"takeover" not in every_byte(folder)
    ada.share(id="takeover"), ada.sync(), bob.sync()
    assert bob.get_concept(id=below)["parent"]["id"] == "takeover/money"
    assert bob.get_concept(id="takeover/money")["parent"]["id"] == "takeover"


def test_what_cannot_be_shared_is_refused_with_the_reason(tmp_path, folder):
    ada = Replica(tmp_path / "ada", folder)
    episode, own = ada.remember(content="x")["id"], ada.remember(content="y", project_id="personal")
    write(ada, "fact:1", "fact", {"content": "z"}, [("derived_from", episode, "")])
    assert episode in ada.refused("share", id="fact:1", project_id=PROJECT)["error"]
    assert "personal" in ada.refused("share", id=own["id"], project_id=PROJECT)["error"]
    ada.service.caller.listed = frozenset({"remember"})
    assert ada.refused("share", id=episode)["error_type"] == "unknown_tool"


# Coming in


def forged(body=None, kind="stated", raw=None, **envelope):
    usual = {"project": PROJECT, "entity": "x", "at": 1, "by": {"tool": "t"}, "type": "concept"}
    encoded = msgspec.Raw(raw or msgspec.json.encode(usual | (body or {})))
    parts = {"id": random.randbytes(16).hex(), "origin": "f" * 16, "clock": 1, "replaces": ()}
    return Event(
        **parts | envelope, kind=kind, digest=digest_of("s", encoded), salt="s", body=encoded
    )


def plant(folder, *events):
    with closing(Accepted(PROJECT, str(folder)).open()) as remote:
        for event in events:
            remote.send(PROJECT, [event])


def raw(tail):
    return (
        b'{"project":"project:app","entity":"x","at":1,"by":{"tool":"t"},"type":"concept",%s}'
        % tail
    )


HOSTILE = [
    forged(raw=b"[1]"),
    forged(raw=b"null"),
    forged({"at": "now"}),
    forged({"at": 2**62}),
    forged({"fields": {"id": 7}}),
    forged({"fields": {"name": ["a"]}}),
    forged({"fields": {"file_refs": "a.py"}}),
    forged({"fields": {"n": 2**70}}),
    forged({"fields": {"@parent": [1, 2]}}),
    forged({"fields": {"@parent": ["personal", "x"]}}),
    forged({"fields": {"$private": None}}),
    forged({"fields": {"text": "x" * 1_000_001}}),
    forged({"links": [{"relation": "supersedes", "to": ["project:other", "x"]}]}),
    forged({"links": [{"relation": "r", "to": "y", "weight": 1e300}]}),
    forged({"links": [{"relation": "refs", "to": "file:../../secrets"}]}),
    forged({"entity": "file:a", "type": "file", "fields": {"path": "/etc/passwd"}}, "mentioned"),
    forged({"entity": PROJECT, "type": "project", "fields": {"$joined": "project:other"}}),
    forged({"fields": {"$code:a": {"path": "../a", "digest": "", "shapes": []}}}),
    forged({"fields": {"$code:a": {"path": "a", "digest": "", "shapes": [], "project": "other"}}}),
    forged({"type": "worktree"}),
    forged({"type": ""}),
    forged({"entity": ""}),
    forged({"project": "personal"}),
    forged({"project": "project:other"}),
    forged({"project": "project:other"}, "from-the-future"),
    forged({"private": True}),
    forged({"events": 5}, "erased"),
    forged(raw=raw(rb'"fields":{"a":"\ud800"}')),
    forged(raw=raw(b'"extra":"\xff"')),
    forged(raw=raw(b'"fields":{"a":"%s","a":""}' % SECRET.encode())),
    forged(raw=raw(b'"extra":%s' % (b"[" * 40 + b"]" * 40))),
    forged(clock=2**63),
    forged(clock=times.now() + 400 * times.DAY),
    forged(clock=-1),
    forged(origin=""),
    forged(id='a"b'),
]


def test_hostile_events_are_refused_by_file_and_the_rest_is_taken(tmp_path, folder):
    ada = Replica(tmp_path / "ada", folder)
    plant(folder, *HOSTILE, forged({"entity": "good"}))
    for received in (1, 0):  # They are named again until they are mended or removed.
        report = ada.sync()
        assert (report.received, len(report.refused)) == (received, len(HOSTILE))
        assert all((folder / problem.name).is_file() for problem in report.refused)
    ada.concept("After"), ada.store.checkpoint(from_zero=True)
    assert set(ada.state()) == {"good", "after"} and verify(Log(ada.path)).ok


def test_whatever_is_taken_can_be_projected_and_read(tmp_path, folder):
    ada, choose = Replica(tmp_path / "ada", folder), random.Random(1).choice
    values = [None, "", "x", "\0", 0, -1.5, True, [], ["a", "b"], [{}], {}, {"text": 1}]
    names = "name summary why kind status file_refs archived confidence command details @parent "
    names += "@session @file $alias:y $created_by_task $resolution $retracted $shared priority at "
    names += "$label $stale $code:file:a $node_type $faded $domain"
    kinds = ["concept", "decision", "episode", "error", "tool-run", "link", "symbol", "task"]
    events = [
        forged(
            {"entity": f"x{n}", "type": choose(kinds), "fields": {"content": "word", name: value}}
        )
        for n, (name, value) in enumerate((a, b) for a in names.split() for b in values)
    ]
    with closing(ada.remote.open()) as remote:
        remote.send(PROJECT, events)
    assert ada.sync().received > len(events) // 2
    ada.store.checkpoint(from_zero=True)
    ada.recall(query="word", max_results=100), ada.list_roots(), ada.understand(query="word")
    assert ada.store.read(lambda snapshot: snapshot.sql("SELECT count(*) FROM events, entities"))
    for number in range(len(events)):
        if entity := ada.entity(f"x{number}"):
            ada.show(id=entity.key)
            if entity.type == "concept" and not entity.hidden:
                ada.get_concept(id=entity.key)


def test_a_copy_cannot_claim_to_stand_for_a_local_event(tmp_path, folder):
    ada = Replica(tmp_path / "ada", folder)
    ada.concept("Auth"), ada.erase("auth")
    plant(folder, *(forged({"stands_for": [event.id]}) for event in ada.logged()))
    assert len(ada.sync().refused) == 3 and ada.state() == {}  # A project, a blank and a purge.


def test_a_secret_is_masked_on_arrival_and_reported(tmp_path, folder):
    ada = Replica(tmp_path / "ada", folder)
    fields = {"summary": f"Use {SECRET}", "password": "hunter22", "$x": [SECRET]}
    plant(folder, forged({"fields": fields, "other": SECRET}))
    [masked] = ada.sync().masked
    assert "GitHub token" in masked.problem and (folder / masked.name).is_file()
    assert ada.entity("x").fields["summary"] == "Use [REDACTED]"
    assert SECRET.encode() not in every_byte(ada.path) and b"hunter22" not in every_byte(ada.path)


def test_a_kind_from_a_newer_version_is_kept(tmp_path, folder):
    ada = Replica(tmp_path / "ada", folder)
    plant(folder, forged(kind="pinned"))
    ada.sync()
    assert ada.status()["unknown_event_kinds"] == {"pinned": 1}


def test_a_remote_cannot_touch_or_draw_out_a_private_memory(tmp_path, folder):
    ada = Replica(tmp_path / "ada", folder)
    ada.ensure_task(task_id="task:1", summary="MARKER")
    [private] = before = ada.history("task:1")
    plant(
        folder,
        forged({"entity": "task:1"}),  # The earliest statement decides the type.
        forged({"entity": "task:1", "type": "task", "fields": {"$shared": True}}),
        forged({"entity": "task:1", "reason": "Gone."}, "retracted"),
        forged(id=private.id),
    )
    assert len(ada.sync().refused) == 4
    plant(folder, forged(id=private.id, clock=times.now()))
    plant(folder, forged({"events": [private.id, "not-here-yet"]}, "erased"))
    assert ada.sync(confirm=True).erasures == []
    assert ada.history("task:1") == before and b"MARKER" not in every_byte(folder)
    assert not ada.store.read(lambda snapshot: snapshot.has_event("not-here-yet"))


def test_contents_removed_without_a_purge_are_an_alteration(tmp_path, folder):
    ada, bob = replicas(tmp_path, folder)
    ada.concept("Auth"), ada.concept("Kept"), ada.sync()
    with closing(ada.remote.open()) as remote:
        remote.erase(PROJECT, [ada.history("auth")[0].id])
    [refused] = bob.sync().refused
    assert "no purge names it" in refused.problem and set(bob.state()) == {"kept"}


@pytest.mark.parametrize("space", [" ", "\\ ", "%20"])
@pytest.mark.parametrize("around", ["", '"'])
def test_a_root_and_a_home_with_spaces_are_known(space, around, monkeypatch):
    monkeypatch.setattr("pathlib.Path.home", classmethod(lambda path: path("/home/ada king")))
    scrubber = Scrubber(["/code/big client"], "box7")
    for path, scrubbed in {"/code/big client/a.py": "a.py", "/home/ada king/b": "~/b"}.items():
        assert (
            scrubber.text(around + path.replace(" ", space) + around) == around + scrubbed + around
        )


def test_a_purge_in_the_midst_of_a_sync_reaches_what_an_earlier_one_sent_unnoted(
    tmp_path, folder, monkeypatch
):
    ada, fetch = Replica(tmp_path / "ada", folder), exchange._Exchange._fetch
    concept = ada.concept("Plans", "a marker")
    with monkeypatch.context() as dying, pytest.raises(ZeroDivisionError):
        dying.setattr(Ledger, "expect", lambda *_: 1 / 0)
        dying.setattr(Ledger, "commit", lambda _: None)
        ada.sync()
    assert b"a marker" in every_byte(folder)
    with monkeypatch.context() as racing:
        racing.setattr(exchange._Exchange, "_fetch", lambda it: (fetch(it), ada.erase(concept)))
        ada.sync()
    ada.sync()
    assert b"a marker" not in every_byte(folder)
