"""After a task: gates, verification, dead ends, promotion and reviews."""

import os
import random
import time

import pytest
from harness import Memory, commit, every_byte, git, hindlog_json

from projections.context.analysis import analyse
from projections.context.outcomes import status_of

FIX = {
    "task": "Fix the crash when a webhook is delivered twice",
    "outcome": "Deliveries are now deduplicated by their event id before the handler runs.",
    "verification_status": "tests_passed",
    "changed_files": ["hooks/deliver.py"],
}


def only(reply):
    (candidate,) = reply["candidates"]
    return candidate


def summaries(memory, section, task, **arguments):
    return [n["summary"] for n in memory.retrieve_agent_context(task=task, **arguments)[section]]


@pytest.mark.parametrize(
    ("task", "intent", "risk"),
    [
        ("Fix the flaky test in checkout", "test_failure", "low"),
        ("Fix a typo in the README", "trivial_edit", "low"),
        ("Rename authToken to token", "trivial_edit", "high"),
        ("Fix the crash in the date format parser", "bug_fix", "low"),
        ("Add comment threads to posts", "feature_implementation", "low"),
        ("Add error reporting to the retry queue", "feature_implementation", "medium"),
        ("Refactor the payment module", "refactor", "high"),
        ("Explain how the error handler works", "code_explanation", "low"),
        ("How do I cut a release?", "workflow_question", "low"),
        ("Update the docs for the exporter", "documentation", "low"),
        ("Give me an overview of the design", "architecture_review", "low"),
        ("Show the author of each block", "unknown", "low"),
    ],
)
def test_a_task_is_read_for_intent_and_risk(task, intent, risk):
    analysis = analyse(task)
    assert (analysis.intent, analysis.risk) == (intent, risk)


def test_a_task_is_read_for_the_code_that_it_names():
    analysis = analyse(
        "Make `load` and RetryPolicy in net/http.py call app.util.back_off(), e.g. v1.2"
    )
    assert {"load", "RetryPolicy", "back_off"} <= set(analysis.symbols)
    assert analysis.modules == ["net/http.py", "app.util.back_off"]


@pytest.mark.parametrize(
    ("outcome", "passed", "status"),
    [
        ("Fixed the error where uploads failed on large files.", False, "completed"),
        (
            "The request failed because the token had expired. It is refreshed first.",
            False,
            "completed",
        ),
        ("Improved the error message for a missing file.", False, "completed"),
        ("A lock did not help. Fixed it with a queue instead.", False, "completed"),
        ("Implemented partial refunds.", False, "completed"),
        ("Added a button that rolls back a deploy; failed jobs are listed.", False, "completed"),
        ("Tried a bigger pool, but it still hangs.", False, "failed"),
        ("Added an index, but the migration failed.", False, "failed"),
        ("Failed: the driver has no async mode.", False, "failed"),
        ("Switching to orjson didn't work.", False, "failed"),
        ("Reverted the change; it broke Safari.", False, "reverted"),
        ("Tried caching the rows, then reverted it. Tests pass again.", True, "reverted"),
        ("Reverted commit 1a2b3c4, the cause of the regression.", True, "completed"),
        ("Switched to isal; no measurable gain, dropped it.", False, "reverted"),
        ("Upgrading broke everything, went back to the old version.", False, "reverted"),
        ("Fixed the router, which dropped it on a retry.", False, "completed"),
        ("Partially implemented: exports remain.", False, "partial"),
    ],
)
def test_the_outcome_says_how_a_task_went(outcome, passed, status):
    assert status_of(outcome, passed) == status


def test_a_fix_comes_back_for_the_next_task(project):
    reply = project.reflect_and_write(**FIX, task_summary="See RFC 12.", test_summary="41 passed")
    assert (reply["outcome"], reply["candidates_promoted"]) == ("persisted", 1)
    (incident,) = project.retrieve_agent_context(task="A webhook is delivered twice")["incidents"]
    assert (incident["kind"], incident["summary"]) == ("debug", f"{FIX['outcome']}\nSee RFC 12.")
    assert incident["origin"]["branch"] == "main"
    details = project.inspect_memory(memory_id=incident["id"], include_evidence=True)
    assert [e["content"] for e in details["evidence_refs"]] == ["41 passed"]
    assert details["files"] == ["hooks/deliver.py"]
    assert incident["id"] in project.found("deduplicated deliveries")


@pytest.mark.parametrize(
    ("changes", "gate"),
    [
        ({"verification_status": "unverified"}, "unverified_low_confidence"),
        ({"task": "Fix a typo", "outcome": "Spelling of zebra."}, "trivial_change"),
        ({"outcome": "Done with zebra.", "changed_files": []}, "low_value"),
        ({"task": "Explain the sender"}, "no_new_knowledge"),
    ],
)
def test_a_gate_keeps_the_text_and_says_why(project, changes, gate):
    sent = FIX | changes
    reply = project.reflect_and_write(**sent)
    assert (reply["outcome"], reply["skip_reason"]) == ("skipped", gate)
    (held,) = project.list_candidates()["candidates"]
    assert (held["summary"], held["reason"].partition(":")[0]) == (sent["outcome"], gate)
    assert project.retrieve_agent_context(task=sent["outcome"])["memory_results_count"] == 0

    promoted = project.promote_candidate(candidate_id=held["id"])
    assert [n["id"] for n in project.list_memories()["nodes"]] == [promoted["id"]]
    assert project.list_candidates()["candidates"] == []
    assert (
        "promoted already" in project.refused("promote_candidate", candidate_id=held["id"])["error"]
    )


def test_stated_rules_pass_the_gates_with_their_label(project):
    reply = project.reflect_and_write(
        **FIX | {"verification_status": "unverified"},
        discovered_constraints=["Handlers must be idempotent.", " ", "handlers must be idempotent"],
        discovered_procedures=["Replay a delivery with `make replay`."],
    )
    assert [c["action"] for c in reply["candidates"]] == ["hold", "create", "discard", "create"]
    pack = project.retrieve_agent_context(task="Replay it", current_files=["hooks/deliver.py"])
    assert [(n["summary"], n["marks"]["label"]) for n in pack["constraints"]] == [
        ("Handlers must be idempotent.", "unverified")
    ]
    assert len(pack["procedures"]) == 1


@pytest.mark.parametrize(
    ("runs", "standing"),
    [
        ([], "claim"),
        ([("uv run pytest -q", 0)], "verified"),
        ([("npm run test:unit", 0)], "verified"),
        ([("# All of them\npytest \\\n  -q", 0)], "verified"),
        ([("pytest  # may fail\necho done", 0)], "claim"),
        ([("pytest -k twice", 1), ("pytest", 0)], "verified"),
        ([("pytest", 0), ("pytest -q", 1)], "contradicted"),
        ([("pytest tests/a.py", 1), ("pytest tests/b.py", 0)], "claim"),
        ([("pytest", None)], "claim"),
        ([("pip install pytest", 0), ("echo pytest", 0), ("cargo check", 0)], "claim"),
        ([("pytest --collect-only", 0)], "claim"),
    ],
)
def test_tests_passed_is_verified_only_by_a_recorded_run(project, runs, standing):
    for at, (command, code) in enumerate(runs):
        project.record_tool_run(run_id=f"run:{at}", command=command, exit_code=code)
    reply = project.reflect_and_write(**FIX)
    assert reply["verification"]["standing"] == standing
    assert reply["outcome"] == ("needs_review" if standing == "contradicted" else "persisted")
    label = project.inspect_memory(memory_id=only(reply)["id"])["confidence_assessment"]["label"]
    assert label == (None if standing == "verified" else standing)


@pytest.mark.parametrize(("joint", "standing"), [("&&", "verified"), ("||", "claim")])
def test_a_captured_chain_vouches_only_for_what_it_must_have_run(project, agent, joint, standing):
    agent.passes(f"test -f .ready {joint} pytest")
    assert project.reflect_and_write(**FIX)["verification"]["standing"] == standing


def test_a_run_does_not_vouch_for_later_edits_or_later_tasks(project, repo):
    commit(repo, {"hooks/deliver.py": "x = 1\n"})
    project.record_tool_run(run_id="run:1", command="pytest", exit_code=0)
    os.utime(repo / "hooks/deliver.py", ns=(time.time_ns(),) * 2)
    assert project.reflect_and_write(**FIX)["verification"]["standing"] == "claim"

    project.record_tool_run(run_id="run:2", command="pytest", exit_code=0)
    again = project.reflect_and_write(**FIX)
    assert (again["verification"]["run_ids"], only(again)["action"]) == (["run:2"], "update")
    assert "label" not in project.inspect_memory(memory_id=only(again)["id"])["memory"].get(
        "marks", {}
    )
    other = project.reflect_and_write(
        **FIX | {"task": "Fix the login bug", "changed_files": ["a.py"]}
    )
    assert other["verification"]["standing"] == "claim"


@pytest.mark.parametrize(
    ("account", "label"),
    [
        (
            {"outcome": "A global mutex serialises it.", "verification_status": "tests_failed"},
            "failed",
        ),
        ({"outcome": "Tried a global mutex and reverted it."}, "reverted"),
        ({"outcome": "A global mutex is too slow.", "task_status": "failed"}, "failed"),
    ],
)
def test_a_dead_end_meets_the_next_agent_that_heads_the_same_way(
    project, store, repo, account, label
):
    git(repo, "checkout", "-qb", "attempt")
    project.reflect_and_write(task="Stop the double charge", changed_files=["pay.py"], **account)
    git(repo, "checkout", "-q", "main")
    later = Memory(store, repo)
    for asked in (
        {"task": "Put a mutex around the charge"},
        {"task": "Tidy up", "current_files": ["pay.py"]},
    ):
        dead_end = later.retrieve_agent_context(**asked)["incidents"][0]
        assert (dead_end["kind"], dead_end["marks"]["label"]) == ("dead-end", label)
    assert later.retrieve_agent_context(task="Translate the landing page")["incidents"] == []


def test_each_way_of_promotion(project):
    def send(outcome, how="tests_passed"):
        return only(
            project.reflect_and_write(**FIX | {"outcome": outcome, "verification_status": how})
        )

    first = send(FIX["outcome"])
    repeat = send(FIX["outcome"])
    assert (first["action"], repeat["action"]) == ("create", "discard")
    assert "says just this already" in project.show(id=repeat["id"])["retracted"]

    restated = send(FIX["outcome"].replace("event id", "stable event id"))
    assert restated["action"] == "supersede"
    conflicts = project.inspect_memory(memory_id=restated["id"])["conflicts"]
    assert [(c["id"], c["status"]) for c in conflicts] == [(first["id"], "superseded")]

    added = send("Deliveries are deduplicated by event id in Redis, with a daily expiry.")
    weaker = send(
        "Deliveries are deduplicated by event id in Redis on staging too.", "manual_check"
    )
    assert [(c["action"], c["id"]) for c in (added, weaker)] == [
        ("update", restated["id"]),
        ("merge", restated["id"]),
    ]
    (summary,) = summaries(project, "incidents", FIX["task"])
    assert summary.index("daily expiry") < summary.index("stable event") < summary.index("staging")


def test_unrelated_work_on_one_file_does_not_replace_itself(project):
    for task, outcome in [
        ("Add CSV export", "Reports can now be saved as CSV, with a header row and quoting."),
        ("Add dark mode", "The theme follows the system setting, and is stored per user."),
    ]:
        reply = project.reflect_and_write(**FIX | {"task": task, "outcome": outcome})
        assert only(reply)["action"] == "create"


def test_a_branch_does_not_rewrite_what_the_mainline_knows(project, repo):
    project.reflect_and_write(**FIX)
    git(repo, "checkout", "-qb", "idea")
    commit(repo, {"idea.py": "x = 1\n"})
    project.reflect_and_write(**FIX | {"outcome": FIX["outcome"].replace("event", "stable event")})
    git(repo, "checkout", "-q", "main")
    assert summaries(project, "incidents", FIX["task"])[0] == FIX["outcome"]


def test_rules_that_differ_in_one_word_are_all_kept(project):
    generator = random.Random(5)
    things = ["passwords", "tokens", "cookies", "emails", "addresses", "salaries"]
    rules = {
        f"Never write {generator.choice(things)} of customers to the {place} log files"
        for place in ("audit", "access", "debug") * 5
    }
    for rule in sorted(rules):
        project.reflect_and_write(**FIX, discovered_constraints=[rule])
    assert (
        set(summaries(project, "constraints", "Log more", current_files=FIX["changed_files"]))
        == rules
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Webhook delivery is synchronous", "Webhook delivery is async"),
        ("Always retry POST requests", "Never retry POST requests"),
        ("The upload limit is 10 MB", "The upload limit is 50 MB"),
        ("Run migrations before deploys", "Run deploys before migrations"),
    ],
)
@pytest.mark.parametrize("action", ["accept", "keep_both", "discard"])
def test_a_contradiction_waits_for_review(memory, old, new, action):
    memory.seed_project_context(constraints=[old])
    reply = memory.reflect_and_write(**FIX | {"changed_files": []}, discovered_constraints=[new])
    assert reply["outcome"] == "needs_review"
    (served,) = memory.retrieve_agent_context(task="Anything")["constraints"]
    assert (served["summary"], served["status"]) == (old, "needs_review")

    memory.promote_candidate(candidate_id=reply["candidates"][1]["id"], action=action)
    after = memory.retrieve_agent_context(task="Anything")["constraints"]
    expected = {"accept": {new}, "keep_both": {old, new}, "discard": {old}}[action]
    assert {(n["summary"], n["status"]) for n in after} == {(text, "active") for text in expected}
    before = memory.retrieve_agent_context(task="Anything", as_of=reply["seq"])["constraints"]
    assert [n["status"] for n in before] == ["needs_review"]


def test_a_repeated_rule_never_loses_reach(project):
    def reaches(path):
        return summaries(project, "constraints", "Go on", current_files=[path])

    project.add_memory(
        kind="constraint", summary="Sign all requests", about=["a.py"], confidence=0.9
    )
    project.add_memory(
        kind="constraint", summary="Always sign a request", about=["b.py"], confidence=0.8
    )
    assert [len(reaches(path)) for path in ("a.py", "b.py", "c.py")] == [1, 1, 0]
    project.add_memory(kind="constraint", summary="Sign all requests", confidence=0.9)
    project.add_memory(kind="constraint", summary="Sign every request", about=["a.py"])
    assert reaches("c.py") == ["Sign every request"]


def test_a_review_is_settled_from_the_shell(memory):
    memory.add_memory(kind="constraint", summary="Sessions are immutable")
    memory.add_memory(kind="constraint", summary="Sessions are mutable")
    (waiting,) = hindlog_json("list_candidates")["candidates"]
    assert waiting["disputes"]["summary"] == "Sessions are immutable"
    assert hindlog_json("promote_candidate", waiting["id"])["action"] == "supersede"


def test_an_ancestor_names_its_live_children(project):
    project.seed_project_context(description="A webhook gateway.")
    feature = {
        "task": "Add webhook signing",
        "outcome": "Each delivery carries an HMAC of its body in a header.",
    }
    module = only(project.reflect_and_write(**FIX | feature))
    fix = only(project.reflect_and_write(**FIX))
    assert [(n["id"], n["depth"]) for n in project.memory_tree()["nodes"]] == [
        ("architecture:overview", 0),
        (module["id"], 1),
        (fix["id"], 2),
    ]
    top = project.inspect_memory(memory_id="architecture:overview", inspection_depth=2)
    assert top["memory"]["summary"] == "A webhook gateway. Includes: Add webhook signing."
    assert [child["id"] for child in top["children"]] == [module["id"], fix["id"]]
    assert fix["title"] in top["children"][0]["summary"]
    project.retract(id=fix["id"], reason="Wrong")
    assert project.inspect_memory(memory_id=module["id"])["memory"]["summary"] == feature["outcome"]


def test_a_secret_is_masked_even_where_a_title_would_cut_it(project, store):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    long = f"Fix the bug {'x' * 62} {token}"
    project.reflect_and_write(
        **FIX | {"task": long}, discovered_constraints=[long], evidence=[long]
    )
    project.seed_project_context(decisions=[long])
    project.add_memory(kind="module", summary=long)
    assert token[:14].encode() not in every_byte(store)


def test_checked_work_on_one_file_is_a_lesson_whatever_its_verb(project):
    reply = project.reflect_and_write(
        task="Make retries configurable",
        outcome="Retries are now set by a parameter on the transport, and default to zero.",
        verification_status="tests_passed",
        changed_files=["README.md"],
    )
    assert reply["outcome"] == "persisted"
