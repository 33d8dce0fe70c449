"""Seeding the memory tree, and its retention."""

import pytest
from harness import commit, git

from eventstore import times
from replay.maintenance import maintain

README = """# Shop

![badge](x.svg)

A shop that
sells socks.

## Constraints

- Prices are in cents,
  never floats.

```
- not a rule
```

Design decisions
----------------

* Postgres is the only store.
"""
RETRIES = [
    f"Webhook retries piled up in the delivery queue because of {cause}."
    for cause in ("a missing backoff", "an unbounded pool", "slow DNS")
]


@pytest.fixture
def wait(monkeypatch):
    def days_pass(days):
        clock = times.now
        monkeypatch.setattr(times, "now", lambda: clock() + days * times.DAY)

    return days_pass


def tidy(memory):
    return maintain(memory.store, memory.service.caller).counts


def status(memory, written):
    return memory.inspect_memory(memory_id=written["id"])["memory"]["status"]


def labels(memory):
    return {n["summary"]: n.get("marks", {}).get("label") for n in memory.list_memories()["nodes"]}


def test_seeding_twice_writes_once(project):
    seed = {
        "description": "A shop.",
        "constraints": ["Prices are in cents.", "Never log cards."],
        "decisions": ["Postgres is the only store."],
        "tech_stack": ["Python"],
        "conventions": ["Squash merges."],
    }
    first, again = project.seed_project_context(**seed), project.seed_project_context(**seed)
    counts = [first[f"{kind}_nodes"] for kind in ("module", "constraint", "decision", "procedure")]
    assert (first["nodes_created"], counts) == (5, [1, 2, 1, 1])
    assert (again["seq"], again["skipped_reason"]) == (first["seq"], "already_seeded")

    more = project.seed_project_context(conventions=["Sign commits."])
    assert (more["nodes_created"], more["nodes_updated"]) == (0, 1)
    assert {"Squash merges.\nSign commits.", "A shop.\nTech stack: Python"} <= set(labels(project))


@pytest.mark.parametrize(
    "saved",
    [
        README,
        "\ufeff" + README.replace("\n", "\r\n"),
        f"<!--\n\nA draft.\n\n-->\n\n---\n\n    make all\n\n{README}\n````\n```\n- no\n```\n````",
    ],
)
def test_what_the_readme_suggests_is_labelled_a_guess(project, repo, saved):
    (repo / "README.md").write_bytes(saved.encode())
    assert (
        project.seed_project_context(skip_auto_extract=True)["skipped_reason"] == "nothing_to_seed"
    )
    assert len(project.seed_project_context()["guessed_titles"]) == 3
    assert labels(project) == {
        "A shop that sells socks.": "guess",
        "Prices are in cents, never floats.": "guess",
        "Postgres is the only store.": "guess",
    }
    project.retract(id="architecture:overview", reason="Wrong")
    project.seed_project_context(decisions=["Postgres is the only store."])
    project.seed_project_context()
    assert labels(project) == {
        "Prices are in cents, never floats.": "guess",
        "Postgres is the only store.": None,
    }


def test_a_readme_outside_the_project_is_not_read(project, repo, tmp_path):
    (tmp_path / "private.md").write_text(README)
    (repo / "README.md").unlink()
    (repo / "README.md").symlink_to(tmp_path / "private.md")
    assert project.seed_project_context()["nodes_created"] == 0


def test_spent_nodes_are_archived_in_time_and_can_be_restored(project, wait):
    (held,) = project.reflect_and_write(task="Fix it", outcome="Perhaps better.")["candidates"]
    old = project.add_memory(kind="procedure", summary="Tag the release")
    new = project.add_memory(kind="procedure", summary="Always tag a release")
    stale = project.add_memory(kind="module", summary="The importer reads XML.")
    rule = project.add_memory(kind="constraint", summary="No XML.")
    for node in (stale, rule):
        project.settle_stale(id=node["id"], action="flag", reason="Out of date")
    everything = (held, old, new, stale, rule)
    for days, expected in [
        (29, "pending superseded active stale stale"),
        (2, "expired superseded active stale stale"),
        (90, "expired archived active stale stale"),
        (60, "expired archived active archived stale"),
    ]:
        wait(days)
        due = project.retention_report()["due_for_archive"]
        counts = tidy(project)
        assert len(due) == counts["candidates_expired"] + counts["nodes_archived"]
        assert [status(project, node) for node in everything] == expected.split()
    for node in everything:
        project.restore_memory(memory_id=node["id"])
    tidy(project)
    assert [status(project, n) for n in everything] == [
        "pending",
        "superseded",
        "active",
        "stale",
        "stale",
    ]


def test_a_deleted_branch_loses_its_notes_but_not_its_dead_ends(project, repo, wait):
    written = {}
    for branch in ("dropped", "open", "merged"):
        git(repo, "checkout", "-qb", branch, "main")
        commit(repo, {f"{branch}.py": f"{branch}_value = 1\n"})
        written[branch] = [
            project.add_memory(kind=k, summary=f"{branch} {k}") for k in ("module", "dead-end")
        ]
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "merged")
    git(repo, "branch", "-qD", "dropped", "merged")
    wait(31)
    tidy(project)
    archived = [
        n["title"] for nodes in written.values() for n in nodes if status(project, n) == "archived"
    ]
    assert archived == ["dropped module"]


def test_compaction_goes_by_meaning_and_can_be_undone(project, wait):
    alike = [
        project.add_memory(kind="debug", title=f"Outage {n}", summary=s)
        for n, s in enumerate(RETRIES)
    ]
    others = [
        project.add_memory(kind="debug", summary=s)
        for s in ("Fonts clip.", "Login loops.", "CSV is empty.")
    ]
    assert tidy(project)["nodes_compacted"] == 0
    wait(15)
    assert (tidy(project)["nodes_compacted"], tidy(project)["nodes_compacted"]) == (3, 0)
    assert [status(project, n) for n in alike + others] == ["compacted"] * 3 + ["active"] * 3

    (digest,) = project.retention_report()["digests"]
    assert "Webhook" in digest["title"]
    assert project.found("slow DNS")[0] == alike[2]["id"]
    packed = project.retrieve_agent_context(task="Webhook retries pile up on slow DNS")["incidents"]
    assert {n["id"] for n in packed} == {alike[2]["id"], digest["id"]}
    project.retract(id=alike[0]["id"], reason="Wrong")
    assert project.inspect_memory(memory_id=digest["id"])["memory"]["summary"].endswith(
        "Includes: Outage 2; Outage 1."
    )

    project.restore_memory(memory_id=alike[1]["id"])
    wait(15)
    tidy(project)
    assert {status(project, n) for n in alike[1:]} == {"active"}
