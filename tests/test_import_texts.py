"""Importing server-memory's file, git history and Markdown."""

import json
import os

import pytest
from harness import FIXTURES, Memory, commit, every_byte, git, hindlog
from import_sources import confirmed, held, load

from eventstore import times
from eventstore.errors import HindlogError
from projections import derived
from replay.importers.outline import Outline
from replay.sync.policy import is_meant_to_share

GRAPH = FIXTURES / "server-memory.jsonl"  # Written by the server itself, version 0.6.3.
INSTRUCTIONS = (FIXTURES / "agent-instructions.md").read_text(encoding="utf-8")
RECORD = (FIXTURES / "decision-record.md").read_text(encoding="utf-8")
SAVED_AS = [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r"), ("utf-8", "  \n")]


def said(memory, *types):
    return {entity.id: derived.content(entity) for entity in held(memory, *types)}


def rules(memory):
    return {entity.fields["summary"]: entity.id for entity in held(memory, "constraint")}


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def test_the_reference_servers_graph(project):
    assert load(project, GRAPH).kinds == {"concept": 5, "fact": 6}
    billing = project.get_concept(id="billing-service")
    assert (billing["name"], billing["kind"]) == ("Billing Service", "service")
    assert [(edge["relation"], edge["to_name"]) for edge in billing["edges"]] == [
        ("depends_on", "台帳"),
        ("calls", "Card Gateway"),
    ]
    assert "is_on_call_for" in [edge["relation"] for edge in billing["incoming_edges"]]
    facts = [node["content"] for node in project.knowledge()["knowledge"]]
    assert "billing service: Runs nightly at 02:00" in facts
    assert 'Zoë Müller: Says "ship it"\nonly after a green build' in facts
    best = project.recall(query="how often does billing retry a charge")["results"][0]
    assert best["content"] == "Billing Service: Retries a failed charge three times"


def test_a_graph_that_grew_or_was_cut_adds_what_is_whole(project, tmp_path):
    load(project, GRAPH)
    lines = GRAPH.read_text(encoding="utf-8").replace('"Written in Go"', '"Pages Zoë"').split("\n")
    relation = {
        "type": "relation",
        "from": "台帳",
        "to": "Zoë Müller",
        "relationType": "supersedes",
    }
    text = "\n".join(["[]", *reversed(lines), json.dumps(relation), lines[0][:30]])
    imported = load(project, written(tmp_path / "memory.json", text))
    assert (imported.kinds, imported.skipped) == ({"concept": 1, "fact": 1}, {"unreadable line": 2})
    assert "line 10" in imported.errors[1]
    assert "zoë-müller" in project.found("Zoë Müller", types=["concept"])


@pytest.mark.parametrize(("encoding", "newline"), SAVED_AS)
def test_a_file_saved_another_way_says_the_same(project, repo, encoding, newline):
    graph = GRAPH.read_text(encoding="utf-8")
    for name, text in {"m.jsonl": graph, "CLAUDE.md": INSTRUCTIONS, "adr.md": RECORD}.items():
        first = load(project, written(repo / name, text))
        (repo / name).write_bytes(f"\n{text}\n\n".replace("\n", newline).encode(encoding))
        again = load(project, repo / name)
        assert (again.added, again.already_present) == (0, first.added)


def test_commits_become_patches_and_only_new_ones_are_added(memory, project, repo, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "2024-05-06T07:08:09+02:00")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Zoë")
    odd = 'src/é "q"\tx.py'
    fix = commit(repo, {"src/pay.py": "1", odd: "2"}, "Round half up\n\nBanks expect it.")
    for setting in ("log.showRoot false", "color.ui always", "diff.renames copies"):
        git(repo, "config", *setting.split())
    git(repo, "checkout", "-qb", "side")
    commit(repo, {}, "Say nothing")
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "side", "-m", "Merge")
    imported = load(memory, repo)
    assert (imported.kinds, imported.skipped) == ({"patch": 3}, {"merge commit": 1})
    patch = held(project, "patch")[1]
    assert patch.fields == {"summary": "Round half up", "body": "Banks expect it.", "commit": fix}
    assert times.iso(patch.created_at) == "2024-05-06T05:08:09Z"
    assert (patch.by.author, patch.by.commit) == ("Zoë <author@example.com>", fix)
    assert {file.fields["path"] for file in held(project, "file")} == {
        "README.md",
        "src/pay.py",
        odd,
    }
    assert patch.id in json.dumps(project.get_file_context(file_id="file:src/pay.py"))

    commit(repo, {"src/pay.py": "3"}, "Round half even")
    again = load(project, repo / ".git")
    assert (again.added, again.already_present) == (1, 3)


def test_a_renamed_file_finds_its_earlier_commits_and_not_its_namesakes(project, repo):
    first = commit(repo, {"a.py": "one\n" * 20}, "Write it")
    git(repo, "mv", "a.py", "b.py")
    commit(repo, {}, "Move it")
    load(project, repo)
    namesake = commit(repo, {"a.py": "other\n" * 20}, "Reuse the name")
    git(repo, "mv", "b.py", "c.py")
    git(repo, "mv", "a.py", "d.py")
    commit(repo, {}, "Move both")
    load(project, repo)

    def commits_of(path):
        sql = f"""SELECT from_id FROM links WHERE to_id LIKE '%:{path}'"""
        return {row["from_id"].removeprefix("patch:") for row in project.sql(query=sql)["rows"]}

    assert {first[:12], namesake[:12]} & commits_of("c.py") == {first[:12]}
    assert {first[:12], namesake[:12]} & commits_of("d.py") == {namesake[:12]}
    assert f"patch:{first[:12]}" in project.found("anything", about=["c.py"], types=["patch"])


def test_a_commit_stays_though_it_renames_a_file_to_what_cannot_be_stored(project, repo):
    git(repo, "mv", "README.md", "ghp_" + "a1B2c3D4e5" * 4)
    commit(repo, {}, "Move it")
    imported = load(project, repo)
    assert (imported.added, imported.skipped) == (2, {})


def test_shallow_bare_and_empty_repositories(memory, project, repo, tmp_path):
    commit(repo, {"a": "1"}, "Second")
    commit(repo, {"b": "1"}, "Third")
    git(tmp_path, "clone", "-q", "--depth=2", repo.as_uri(), "shallow")
    git(tmp_path, "clone", "-q", "--bare", repo, "bare.git")
    git(tmp_path, "init", "-q", "empty")
    assert load(memory, tmp_path / "empty").added == 0
    assert load(memory, tmp_path / "shallow").skipped == {
        "commit at which a shallow clone is cut": 1
    }
    assert load(memory, tmp_path / "bare.git").added == 2
    assert load(project, repo).already_present == 3


def test_instructions_become_rules_procedures_and_notes(project, repo):
    commit(repo, {"src/money.py": "", "CLAUDE.md": INSTRUCTIONS})
    load(project, repo / "CLAUDE.md")
    assert list(rules(project)) == [
        "Amounts are integers of cents; see `src/money.py`",
        "Migrations go forward only\n  - even on a café laptop",
        "Never: log a card number",
        "Never: push to main",
        "You must not call the bank from a test.",
    ]
    assert list(said(project, "procedure").values()) == [
        "Shop > Commands\nRun the tests:\n```sh\n# Not a heading\nmake test\n```"
    ]
    assert "event log" in str(said(project, "architecture"))
    assert not any(word in str(said(project)) for word in ("recall before", "reword"))
    pack = project.retrieve_agent_context(task="add a refund", current_files=["src/refund.py"])
    assert "Amounts are integers" in json.dumps(pack)


def test_an_edited_file_updates_its_memories(project, repo):
    path = written(repo / "CLAUDE.md", INSTRUCTIONS)
    load(project, path)
    before = rules(project)
    edited = INSTRUCTIONS.replace("of cents", "of pence").replace(
        "- push to main\n", "- use floats\n"
    )
    second = load(project, written(path, edited.replace("make test", "just check --all")))
    assert second.kinds == {"constraint": 2, "procedure": 1, "removal": 1}
    after = rules(project)
    cents, pence = (
        f"Amounts are integers of {unit}; see `src/money.py`" for unit in ("cents", "pence")
    )
    assert after[pence] == before[cents]
    assert after.keys() ^ before.keys() == {
        cents,
        pence,
        "Never: push to main",
        "Never: use floats",
    }
    assert len(held(project, "procedure")) == 1

    for text, expected in [(INSTRUCTIONS, before), (edited, after)] * 2:
        load(project, written(path, text))
        assert rules(project) == expected


@pytest.mark.parametrize("edits", [1, 2])
def test_a_reverted_edit_stays_out_until_the_revert_is_undone(project, repo, edits):
    texts = ["Never ring the night porter at home", "Never ring the night porter after ten"]
    texts = [*texts, "Never wake any night porter after ten"][: edits + 1]
    path = repo / "AGENTS.md"
    batches = [load(project, written(path, f"- {text}\n")).batch for text in texts]
    [rule] = rules(project).values()
    reverts = [confirmed(project, "revert", batch=batch)["seq"] for batch in batches[:0:-1]]
    project.remember_fact(entity_id=rule, entity_type="constraint", attributes={"owner": "ada"})
    for text, revert in zip(texts, reversed(reverts), strict=False):
        again = load(project, path)
        assert (again.added, again.skipped) == (0, {"retracted or reverted here": 1})
        assert rules(project) == {text: rule} and f"`hindlog revert {revert}`" in again.notes[0]
        confirmed(project, "revert", seq=revert)
    assert load(project, path).already_present == 1 and rules(project) == {texts[-1]: rule}


def test_a_reverted_edit_stays_out_when_another_part_of_its_record_changes(project, repo):
    path = written(repo / "docs/adr/0002-db.md", RECORD)
    load(project, path)
    edited = RECORD.replace("accepted", "proposed")
    confirmed(project, "revert", batch=load(project, written(path, edited)).batch)
    assert load(project, written(path, edited.replace("Two writers", "Ten writers"))).added == 1
    [fields] = [decision.fields for decision in held(project, "decision")]
    assert (fields["status"], fields["rationale"]) == ("accepted", "Ten writers corrupt the files.")


def test_a_rule_that_was_edited_and_then_purged_stays_purged(project, repo, store):
    path = written(repo / "AGENTS.md", "- Never ring the night porter at home\n- Always knock\n")
    load(project, path)
    edited = "- Never ring the night porter at Elmsworth\n"
    load(project, written(path, edited + "- Always knock\n"))
    confirmed(project, "purge", id=[rules(project)[edited[2:-1]]])
    assert load(project, path).skipped == {"purged here": 1}
    assert b"Elmsworth" not in every_byte(store)


def test_a_folders_instructions_reach_that_folder_and_local_ones_stay_local(project, repo):
    commit(repo, {"api/AGENTS.md": "Never block the loop.", ".gitignore": "mine/\n"})
    load(project, repo / "api/AGENTS.md")
    for path in (repo / "CLAUDE.local.md", repo / "mine/AGENTS.md", repo.parent / "CLAUDE.md"):
        load(project, written(path, "Always use my sandbox."))
    assert [is_meant_to_share(rule) for rule in held(project, "constraint")] == [True] + [False] * 3

    def rules_for(path):
        return json.dumps(project.retrieve_agent_context(task="add paging", current_files=[path]))

    assert "block the loop" in rules_for("api/list.py")
    assert "block the loop" not in rules_for("web/list.js")


def test_decision_records(project, repo):
    older = "# 1. Use files\n\nDate: 2023-01-05\n\n## Status\n\nAccepted\n\n## Decision\n\nFiles.\n"
    commit(repo, {"docs/adr/0001-files.md": older, "docs/adr/0002-db.md": RECORD})
    assert load(project, repo / "docs/adr").kinds == {"decision": 2}
    old, new = held(project, "decision")
    assert times.iso(new.created_at) == "2024-02-03T00:00:00Z"
    wanted = {"status": "accepted", "alternatives": ["PostgreSQL", "SQLite"]}
    assert new.fields.items() >= (wanted | {"rationale": "Two writers corrupt the files."}).items()
    assert project.show(id=old.id)["marks"]["superseded_by"] == [new.id]

    written(repo / "docs/adr/0002-db.md", RECORD.replace("accepted", "deprecated"))
    assert load(project, repo / "docs/adr").added == 1
    assert project.show(id=new.id)["marks"]["archived"]


def test_a_log_of_decisions_is_not_one_decision():
    entry = "## {0}\n\n### Status\n\nAccepted\n\n### Decision\n\nUse {0}.\n\n"
    outline = Outline("# Log\n\n" + entry.format("Go") + entry.format("gRPC"))
    assert outline.decision() is None
    decisions = [s.text for s in outline.statements(instructs=False) if s.type == "decision"]
    assert decisions == ["Use Go.", "Use gRPC."]


def test_a_key_is_masked_though_it_spans_paragraphs(project, repo, store):
    key = (
        "-----BEGIN RSA PRIVATE KEY-----\n\n"
        + "MIIEowIBAAKCAQEA7" * 4
        + "\n\n-----END RSA PRIVATE KEY-----"
    )
    assert load(project, written(repo / "notes.md", f"# Keys\n\n{key}\n")).masked
    assert b"MIIEow" not in every_byte(store)


def test_markdown_that_cannot_be_read_is_refused_and_changes_nothing(project, repo, store):
    path = written(repo / "CLAUDE.md", INSTRUCTIONS)
    load(project, path)
    before = said(project)
    for content, problem in (("# A\n\ncafé".encode("cp1252"), "line 3"), (b"#" * 2**20, "limit")):
        path.write_bytes(content)
        with pytest.raises(HindlogError, match=problem):
            load(project, path)
    assert said(Memory(store, repo)) == before


def test_a_committed_file_has_its_commits_time_and_an_edited_one_its_own(
    project, repo, monkeypatch
):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "2024-05-06T00:00:00Z")
    commit(repo, {"AGENTS.md": "Never guess."})
    load(project, repo / "AGENTS.md")
    os.utime(written(repo / "AGENTS.md", "Never guess.\n\nAlways ask."), (1e9, 1.75e9))
    load(project, repo / "AGENTS.md")
    dates = [times.iso(rule.created_at)[:10] for rule in held(project, "constraint")]
    assert dates == ["2024-05-06", "2025-06-15"]


@pytest.mark.parametrize(
    ("front", "folders"),
    [
        ("globs: src/api/**/*.{ts,tsx}, ./lib/a*.py", ["src/api", "lib"]),
        ('paths:\n  - "web/**"\n  - db/schema.sql', ["web", "db/schema.sql"]),
        ('globs: ["web/**", "*.ts"]', []),
        ("globs: web/**\nalwaysApply: true", []),
    ],
)
def test_front_matter_confines_rules_to_folders(front, folders):
    assert Outline(f"---\n{front}\n---\nNever guess.").folders() == folders


def test_prose_about_agents_binds_nobody(project, repo):
    load(project, written(repo / "docs/agents-explained.md", "An agent must never sleep."))
    assert [entity.type for entity in held(project, "note", "constraint")] == ["note"]


def test_a_readme_beside_other_sources_is_passed_over(project, tmp_path):
    written(tmp_path / "saved/README.md", "# Saved graphs")
    written(tmp_path / "saved/graph.jsonl", GRAPH.read_text(encoding="utf-8"))
    assert load(project, tmp_path / "saved").format == "server-memory"


def test_a_seed_and_an_export_that_powershell_saved(project, tmp_path):
    path = tmp_path / "saved"
    path.write_text((FIXTURES / "datalaga-seed.edn").read_text(encoding="utf-8"), encoding="utf-16")
    assert load(project, path).added == 9
    exported = tmp_path / "export.jsonl"
    hindlog("export", exported)
    path.write_text(exported.read_text(encoding="utf-8"), encoding="utf-16")
    copy = Memory(tmp_path / "copy")
    load(copy, path)
    assert said(copy) == said(project)
    with pytest.raises(HindlogError, match="is empty"):
        load(copy, written(path, ""))
