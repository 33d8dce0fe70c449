"""Importing the databases of MegaMemory, Alaya, Memory Engine and claude-mem."""

import json
import sqlite3
from contextlib import closing

import pytest
from harness import FIXTURES, Memory, commit, every_byte, repository
from import_sources import (
    ALAYA,
    CLAUDE_MEM,
    MEGAMEMORY,
    MEMORY_ENGINE,
    change,
    confirmed,
    database,
    held,
    load,
)

from eventstore import times
from eventstore.activity import Recorder, Said
from eventstore.errors import HindlogError
from eventstore.events import Provenance
from replay.importers import usual_sources

MARCH, APRIL = "2025-03-01 09:00:00", "2025-04-01 10:00:00"
SECONDS = 1_740_819_600  # The same moment as MARCH.
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


def node(key, name, **more):
    row = {"id": key, "name": name, "kind": "module", "summary": f"About {name}."}
    return row | {"created_at": MARCH, "updated_at": MARCH} | more


def megamemory(repo):
    nodes = [
        node("auth/tokens", "Tokens", parent_id="auth", created_by_task=f"rotate {TOKEN}"),
        node("auth", "Auth", why="One way in.", file_refs=["src/auth.py:10-40"], updated_at=APRIL),
        node("old", "Old", removed_at=APRIL, removed_reason="Replaced by Auth"),
        node("", "認証"),
    ]
    edges = [
        {"from_id": "auth/tokens", "to_id": "", "relation": "calls", "description": "on login"},
        {"from_id": "auth", "to_id": "vanished", "relation": "calls"},
    ]
    return database(repo / ".megamemory/knowledge.db", MEGAMEMORY, nodes=nodes, edges=edges)


def alaya(repo):
    def fact(content, **more):
        return {"content": content, "node_type": "fact", "created_at": SECONDS} | more

    said = {"role": "user", "session_id": "s1", "timestamp": SECONDS}
    link = {"source_type": "semantic", "source_id": 3, "target_type": "episode", "target_id": 2}
    return database(
        repo.parent / "alaya.db",
        ALAYA,
        episodes=[
            said | {"content": "We deploy on Tuesdays", "context_json": {"topics": ["release"]}},
            said | {"content": "The pool holds ten", "timestamp": 0, "context_json": "{"},
            said | {"content": " "},
        ],
        categories=[{"label": "Deploys happen on", "prototype_node_id": 2, "created_at": SECONDS}],
        semantic_nodes=[
            fact("Deploys happen on Mondays", confidence=0, superseded_by=2),
            fact(
                "Deploys happen on Tuesdays",
                confidence=0.9,
                source_episodes_json=[1, 77],
                category_id=1,
            ),
            fact("The pool holds ten", node_type="relationship", confidence=0.6),
            fact("The pool holds twenty", confidence="high"),
        ],
        links=[
            link | {"link_type": "causal"},
            link | {"link_type": "co_retrieval"},
            link | {"link_type": "causal", "target_id": 99},
        ],
        conflicts=[{"node_a_id": 3, "node_b_id": 4, "similarity": 0.9, "status": "detected"}],
        preferences=[
            {"domain": domain, "preference": text, "first_observed": SECONDS}
            for domain, text in (("style", "Likes tabs"), ("tone", "Likes short answers"))
        ],
        impressions=[{"domain": "style", "observation": "Chose tabs", "valence": 1}] * 2,
    )


def memory_engine(repo):
    def lesson(key, kind, title, **more):
        row = {"id": key, "project_id": "p", "kind": kind, "title": title, "summary": f"{title}."}
        return row | {"status": "active", "created_at": f"{MARCH}.000000"} | more

    waiting = {"project_id": "p", "proposed_kind": "debug", "summary": "Sockets leak on retry."}
    return database(
        repo / ".memory-engine/memory.db",
        MEMORY_ENGINE,
        projects=[{"id": "p", "name": "whatever"}],
        memory_nodes=[
            lesson("b", "debug", "Queue stalled", parent_id="a", tags=["queue"], confidence=0.7),
            lesson("a", "architecture", "Workers", summary="Two pools. Includes: Queue stalled."),
            lesson("c", "constraint", "Never retry a charge", module_path="src/pay"),
            lesson("d", "decision", "Use Redis", status="superseded"),
            lesson("e", "decision", "Use Postgres", summary="It Includes: locks."),
            lesson("f", "module", "Cron", status="stale"),
            lesson("g", "procedure", "FTP upload", status="archived"),
        ],
        memory_relations=[
            {"id": "r", "source_id": "e", "target_id": "d", "relation_type": "supersedes"}
        ],
        evidence=[{"id": "v", "memory_node_id": "b", "content": "3 tests hung", "source": "ci"}],
        memory_candidates=[
            waiting | {"id": "w", "title": "Leak", "status": "pending"},
            waiting | {"id": "x", "title": "Done", "status": "promoted"},
        ],
        knowledge_documents=[
            {"document_id": "k", "project_id": "p", "title": "Runbook"},
            {"document_id": "l", "project_id": "p", "title": "Code", "source_path": "a.py"},
        ],
        knowledge_chunks=[
            {"chunk_id": text, "document_id": "k", "content": text, "chunk_index": index}
            for index, text in ((1, "Then page."), (0, "Drain first."))
        ],
    )


def claude_mem(repo):
    row = {"memory_session_id": "m1", "project": "app", "created_at_epoch": SECONDS * 1000}
    fixed = {
        "type": "bugfix",
        "title": "Cache key ignored the locale",
        "narrative": "French pages were served in English.",
        "facts": ["The cache key includes the locale", f"CI uses {TOKEN}", "Cut short \ud83d"],
        "concepts": ["gotcha"],
        "files_read": "docs/cache.md",
        "files_modified": [str(repo / "src/cache.py")],
    }
    prompt = {
        "content_session_id": "s1",
        "prompt_text": "go on",
        "created_at_epoch": SECONDS * 1000,
    }
    return database(
        repo.parent / "home/.claude-mem/claude-mem.db",
        CLAUDE_MEM,
        sdk_sessions=[{"content_session_id": "s1", "memory_session_id": "m1", "project": "app"}],
        observations=[
            row | fixed,
            row
            | {
                "type": "decision",
                "text": "Keep SQLite",
                "project": "x",
                "merged_into_project": "app",
            },
            row | {"type": "change", "title": "Moved the blog", "project": "site"},
            row | {"type": "change"},
        ],
        session_summaries=[row | {"request": "Fix the cache", "next_steps": "Warm it on deploy"}],
        user_prompts=[prompt, prompt],
    )


def server_memory(_):
    return FIXTURES / "server-memory.jsonl"


def history(repo):
    commit(repo, {"a.py": "1"}, "Count to one")
    return repo


def instructions(repo):
    commit(repo, {"AGENTS.md": "# App\n\nA shop.\n\n## Rules\n\n- Tabs only\n- Never push\n"})
    return repo / "AGENTS.md"


SOURCES = [megamemory, alaya, memory_engine, claude_mem, server_memory, history, instructions]
PLACES = ("project", "file", "session")


def memories(memory):
    return [entity for entity in held(memory) if entity.type not in PLACES]


@pytest.mark.parametrize("source", SOURCES)
def test_a_second_import_adds_nothing_and_neither_a_revert_nor_a_purge_is_undone(
    source, project, repo, store
):
    path = source(repo)
    first = load(project, path)
    again = load(project, path)
    assert (again.added, again.already_present, again.seq) == (0, first.added, first.seq)
    assert len(memories(project)) > 1
    assert {entity.by.via for entity in memories(project)} == {"imported"}
    assert TOKEN.encode() not in every_byte(store)

    victim, count = memories(project)[-1], len(memories(project))
    confirmed(project, "purge", id=[victim.id], project_id=victim.project)
    left = memories(project)
    after = load(project, path)
    assert (after.added, memories(project)) == (0, left)
    assert 0 < after.skipped["purged here"] == count - len(left)

    confirmed(project, "revert", batch=first.batch)
    assert memories(project) == []
    assert (load(project, path).added, memories(project)) == (0, [])
    confirmed(project, "purge", scope="all", project_id="*")
    assert (load(project, path).added, held(project)) == (0, [])


def test_megamemory_concepts_answer_as_they_did(memory, project, repo):
    imported = load(memory, megamemory(repo))  # From outside: the file's place names its project.
    assert imported.skipped == {"link to a deleted concept": 1}
    auth = project.get_concept(id="auth")
    assert (auth["why"], auth["file_refs"]) == ("One way in.", ["src/auth.py:10-40"])
    assert [child["id"] for child in auth["children"]] == ["auth/tokens"]
    assert project.get_concept(id="auth/tokens")["edges"] == [
        {"to": "認証", "to_name": "認証", "relation": "calls", "description": "on login"}
    ]
    assert project.list_roots()["stats"] == {"nodes": 3, "edges": 1, "removed": 1}
    assert project.found("anything", about=["src/auth.py"], types=["concept"])[0] == "auth"
    [entity] = [e for e in held(project, "concept") if e.id == "auth"]
    assert times.iso(entity.created_at) == "2025-03-01T09:00:00Z"
    assert times.iso(entity.updated_at) == "2025-04-01T10:00:00Z"
    assert [path.name for path in (repo / ".megamemory").iterdir()] == ["knowledge.db"]


def test_a_change_at_the_source_comes_over_and_an_edit_here_survives(project, repo):
    path = megamemory(repo)
    load(project, path)
    project.update_concept(id="auth", changes={"summary": "Mine."})
    change(path, "UPDATE nodes SET why = 'Audits.', file_refs = '[\"b.py\"]' WHERE id = 'auth'")
    change(path, f"UPDATE nodes SET removed_at = '{APRIL}' WHERE id = ''")
    assert load(project, path).added == 2
    auth = project.get_concept(id="auth")
    assert (auth["summary"], auth["why"], auth["file_refs"]) == ("Mine.", "Audits.", ["b.py"])
    assert auth["edges"] == []  # None is left to the file that it no longer cites.
    assert "retracted" in str(project.refused("get_concept", id="認証"))

    change(path, f"UPDATE nodes SET why = 'Stale.', updated_at = '{MARCH}' WHERE id = 'auth'")
    assert load(project, path).added == 0


def test_a_concept_written_here_and_both_sides_of_a_conflict_are_kept(project, repo):
    project.create_concept(name="Auth", kind="module", summary="Mine.")
    sides = [node(f"db::{side}", "DB", summary=side) for side in ("left", "right")]
    path = database(megamemory(repo), MEGAMEMORY, nodes=sides)
    load(project, path)
    assert project.get_concept(id="auth")["summary"] == "Mine."
    theirs = project.get_concept(id="auth/tokens")["parent"]["id"]
    assert project.get_concept(id=theirs)["why"] == "One way in."
    assert [project.get_concept(id=i)["summary"] for i in ("db", "db-right")] == ["left", "right"]
    assert len(project.list_conflicts()["conflicts"]) == 1
    assert load(project, path).added == 0


def test_rows_that_are_still_in_the_write_ahead_log_are_read(project, repo):
    path = megamemory(repo)
    with closing(sqlite3.connect(path)) as running:
        with running:
            running.execute(
                "INSERT INTO nodes (id, name, kind, summary) VALUES ('n', 'N', 'module', 'New.')"
            )
        load(project, path)
    assert project.get_concept(id="n")["summary"] == "New."


def test_a_damaged_database_is_named_as_that(project, repo):
    path = megamemory(repo)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(HindlogError, match=r"cannot be read as a SQLite database: .*malformed"):
        load(project, path)


def test_alaya_memories_answer_as_they_did(project, repo):
    imported = load(project, alaya(repo))
    assert imported.skipped == {
        "association that use will form again": 1,
        "blank episode": 1,
        "link to a deleted memory": 1,
    }
    known = project.knowledge()["knowledge"]
    assert [(n["content"], n["node_type"], n["confidence"]) for n in known] == [
        ("Deploys happen on Tuesdays", "fact", 0.9),
        ("The pool holds twenty", "fact", 0.8),
        ("The pool holds ten", "relationship", 0.6),
    ]
    assert project.knowledge(category="Deploys happen on")["knowledge"] == known[:1]
    assert project.learn(session_id="none")["unconsolidated"] == 0
    assert len(project.list_conflicts()["conflicts"]) == 1
    assert [(p["domain"], p["evidence"]) for p in project.preferences()["preferences"]] == [
        ("style", 2),
        ("tone", 1),
    ]
    dated, undated = held(project, "episode")
    assert (dated.created_at, dated.fields["tags"]) == (SECONDS * times.SECOND, ["release"])
    assert undated.created_at > dated.created_at  # Alaya's 0 is no time, so not 1970.


def test_an_early_alaya_database_and_a_second_one_with_the_same_ids(project, repo):
    load(project, alaya(repo))
    early = {"semantic_nodes": "content node_type source_episodes_json created_at"}
    rows = [{"content": "Another first fact", "node_type": "event", "created_at": SECONDS}]
    assert load(project, database(repo / "other.db", early, semantic_nodes=rows)).added == 1


def test_a_source_with_no_project_is_refused_outside_one(memory, repo):
    with pytest.raises(HindlogError, match="--project-root"):
        load(memory, alaya(repo))
    assert held(memory) == []


def test_what_was_purged_does_not_come_back_through_another_project(project, repo, store):
    path = alaya(repo)
    load(project, path)
    confirmed(project, "purge", id=[held(project, "episode")[0].id])
    load(Memory(store, repository(repo.parent / "other")), path)
    assert b"Tuesdays" not in every_byte(store / "log")


def test_the_memory_engine_tree_answers_as_it_did(project, repo):
    path = memory_engine(repo)
    assert load(project, path).skipped == {
        "discarded, or promoted to another record": 1,
        "document that the source index reads from its file": 1,
    }
    ids = {entity.fields.get("name"): entity.id for entity in held(project)}

    def inspected(title):
        return project.inspect_memory(memory_id=ids[title], include_evidence=True)

    assert inspected("Workers")["memory"]["summary"] == "Two pools. Includes: Queue stalled."
    assert inspected("Use Postgres")["memory"]["summary"] == "It Includes: locks."
    stalled = inspected("Queue stalled")
    wanted = {"kind": "debug", "parent_id": ids["Workers"], "confidence": 0.7, "tags": ["queue"]}
    assert stalled["memory"].items() >= wanted.items()
    assert "3 tests hung" in json.dumps(stalled["evidence_refs"])
    states = [inspected(title)["memory"]["status"] for title in ("Use Redis", "Cron", "FTP upload")]
    assert states == ["superseded", "stale", "archived"]
    assert ids["Queue stalled"] in json.dumps(project.memory_tree())
    pack = project.retrieve_agent_context(task="fix the bug", current_files=["src/pay/card.py"])
    assert "Never retry a charge" in json.dumps(pack)
    assert held(project, "note")[0].fields["content"] == "Drain first.\n\nThen page."

    assert [candidate.id for candidate in held(project, "candidate")] == [ids["Leak"]]
    change(path, "UPDATE memory_candidates SET status = 'discarded'")
    removal = load(project, path)
    assert held(project, "candidate") == []
    restored = confirmed(project, "revert", batch=removal.batch)["seq"]
    assert f"`hindlog revert {restored}`" in load(project, path).notes[0]
    assert [candidate.id for candidate in held(project, "candidate")] == [ids["Leak"]]


def test_claude_mem_keeps_its_text_files_projects_and_times(project, repo):
    claude_mem(repo)
    reply = project.import_claude_mem()
    assert (reply["observations"], reply["semantic_nodes"]) == (3, 3)
    assert reply["skipped"] == {"blank observation": 1}
    assert {node["content"] for node in project.knowledge()["knowledge"]} == {
        "The cache key includes the locale",
        "CI uses [REDACTED]",
        "Cut short ?",
    }
    fixed, moved = held(project, "observation")
    assert project.found("French pages")[0] == fixed.id
    assert project.found("anything", about=["src/cache.py"], types=["observation"]) == [fixed.id]
    assert (fixed.created_at, fixed.fields["@session"]) == (SECONDS * times.SECOND, "s1")
    assert (moved.project, project.found("blog")) == ("site", [])
    assert held(project, "decision")[0].project == fixed.project
    assert project.search_notes(query="warm deploy")["matches"][0]["entity/name"] == "Fix the cache"
    assert project.import_claude_mem()["added"] == 0


def test_claude_mem_finds_a_checkout_that_claude_code_has_worked_in(
    memory, repo, scratch_home, store
):
    site = repository(repo.parent / "site")
    (scratch_home / ".claude.json").write_text(json.dumps({"projects": {str(site): {}}}))
    load(memory, claude_mem(repo))
    assert len(Memory(store, site).found("blog")) == 1


def test_claude_mem_goes_to_one_project_if_told(project, repo):
    project.ensure_project(project_id="everything")
    reply = project.import_claude_mem(path=str(claude_mem(repo)), project_id="everything")
    assert reply["project_ids"] == ["everything"]
    assert "not in a format" in str(project.refused("import_claude_mem", path=str(alaya(repo))))


def test_a_prompt_that_a_hook_captured_is_not_doubled(project, repo):
    project.remember(content="Start.")
    key = held(project, "project")[0].key
    recorder = Recorder(key, key, [], Provenance("hook", session="s1"))
    with project.store.writer.locked():
        project.store.writer.append([recorder.events(Said(1, "user", "go on"))])
    assert load(project, claude_mem(repo)).kinds["episode"] == 1  # It was said twice.


def test_earlier_claude_mem_versions(project, repo):
    row = {"project": "app", "created_at_epoch": 1}
    schema = {
        "sdk_sessions": "claude_session_id sdk_session_id project",
        "observations": "sdk_session_id project type text created_at_epoch",
        "memories": "session_id project text keywords created_at_epoch",
        "overviews": "session_id project content created_at_epoch",
    }
    path = database(
        repo / "old.db",
        schema,
        sdk_sessions=[{"claude_session_id": "s", "sdk_session_id": "m"}],
        observations=[row | {"sdk_session_id": "m", "text": "Four"}],
        memories=[row | {"session_id": "s", "text": "Three"}],
        overviews=[row | {"session_id": "s", "content": "All"}],
    )
    load(project, path)
    found = [(e.fields["name"], e.fields["@session"]) for e in memories(project)]
    assert found == [("Four", "s"), ("Three", "s"), ("All", "s")]


def test_the_usual_places_are_offered(project, repo):
    for source in (megamemory, memory_engine, claude_mem, instructions):
        source(repo)
    formats = [source.importer.format for source in usual_sources(project.service.caller)]
    assert formats == ["claude-mem", "git", "markdown", "megamemory", "memory-engine"]
