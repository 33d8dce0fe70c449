"""Before a task: what the pack holds, in what order, and within what budget."""

import json
import random

import pytest
from harness import Memory, Server, commit, git

from server.resources import CURRENT, FIXED
from server.tools.memory_engine.context import LEAST_TOKENS

SECTIONS = [
    "constraints",
    "architecture",
    "modules",
    "decisions",
    "incidents",
    "procedures",
    "related",
]
CODE = {
    "billing/invoice.py": 'def total_due(lines):\n    """Sum an invoice."""\n    return sum(lines)\n',
    "docs/billing.md": "# Billing\n\nAn invoice must never be edited once it is sent.\n",
}


def nodes(pack):
    return [node for section in SECTIONS for node in pack[section]]


def ids(pack):
    return [node["id"] for node in nodes(pack)]


def test_what_any_tool_wrote_is_in_the_pack(project):
    episode = project.remember(content="Invoices are rounded half to even.")["id"]
    project.record_error(
        error_id="error:1", summary="KeyError: 'vat'", related_file_paths=["bill.py"]
    )
    project.create_concept(
        name="Invoice numbering", kind="decision", summary="Invoices have no gaps."
    )
    project.remember(content="The office plant needs water.")
    pack = project.retrieve_agent_context(
        task="Change how invoices work", current_files=["bill.py"]
    )
    held = {section: [n["id"] for n in pack[section]] for section in SECTIONS if pack[section]}
    assert held == {
        "decisions": ["invoice-numbering"],
        "incidents": ["error:1"],
        "related": [episode],
    }
    assert pack["memory_results_count"] == 3


def test_a_rule_holds_again_once_its_successor_is_retracted(project):
    rule = project.add_memory(kind="constraint", summary="Money is in cents.")["id"]
    successor = project.remember(content="We count in pounds now.", supersedes=[rule])["id"]
    assert project.retrieve_agent_context(task="Add paging")["constraints"] == []
    project.retract(id=successor, reason="It was only a proposal.")
    assert ids(project.retrieve_agent_context(task="Add paging")) == [rule]


def test_a_named_function_brings_its_definition_and_its_files_constraints(project, repo):
    commit(repo, CODE)
    rule = project.add_memory(kind="constraint", summary="Money is in cents.", about=["billing"])
    for task in ("Explain total_due", "Rename total_due", "Why is total_due(), in short, wrong?"):
        pack = project.retrieve_agent_context(task=task)
        chunk = pack["knowledge_chunks"][0]
        assert (chunk["source_path"], chunk["start_line"]) == ("billing/invoice.py", 1)
        assert ids(pack) == [rule["id"]]
    layered = project.retrieve_agent_context(
        task="Edit a sent invoice", preferred_layers=["proposition"]
    )
    assert layered["multigranular_chunks"][0]["layer"] == "proposition"


@pytest.mark.parametrize(
    "about", ["billing/invoice.py", "billing/", "billing/invoice.py#total_due"]
)
def test_a_constraint_on_the_tasks_files_comes_first(project, repo, about):
    commit(repo, CODE)
    rule = project.add_memory(
        kind="constraint", summary="Use Decimal.", about=[about], confidence=0.1
    )
    project.add_memory(kind="constraint", summary="Tabs only.", about=["billing_old/invoice.py"])
    project.seed_project_context(constraints=[f"Rounding of a discount follows {n}" for n in "XYZ"])
    for budget in (LEAST_TOKENS, 6000):
        pack = project.retrieve_agent_context(
            task="Fix the rounding of a discount",
            current_files=[str(repo / "billing/invoice.py")],
            token_budget=budget,
        )
        assert pack["constraints"][0]["id"] == rule["id"]
    assert len(pack["constraints"]) == 4


def test_the_whole_reply_fits_any_budget(project, repo):
    generator = random.Random(11)
    vocabulary = [
        "invoice",
        "tax",
        "retry",
        'say "so"',
        "税金の計算",
        "a\\b",
        "\x01\x02",
        "🙂",
        "total_due",
    ]

    def text(most):
        return " ".join(generator.choices(vocabulary, k=generator.randint(1, most))) + " invoice"

    commit(repo, CODE)
    for at in range(40):
        kind = generator.choice(["constraint", "decision", "module", "dead-end", "procedure"])
        project.add_memory(kind=kind, summary=f"{text(300)} n{at}", about=["billing/invoice.py"])
        project.remember(content=text(500))
    budgets = [
        LEAST_TOKENS,
        9000,
        *(int(LEAST_TOKENS * 30 ** generator.random()) for _ in range(50)),
    ]
    for budget in budgets:
        pack = project.retrieve_agent_context(
            task=text(generator.choice([3, 600])),
            current_files=["billing/invoice.py"],
            current_branch=generator.choice([None, "b" * 900]),
            token_budget=budget,
        )
        sent = len(json.dumps(pack, ensure_ascii=False, separators=(",", ":")).encode())
        assert sent <= budget * 4
        assert "cut" not in pack, "The pack must choose what fits, not be cut afterwards."
        assert abs(pack["total_token_estimate"] - sent / 4) < 10
        assert pack["constraints"]
        assert pack["memory_results_count"] == len(nodes(pack))


def test_the_trace_says_what_was_left_out_and_why(project):
    decision = project.add_memory(kind="decision", summary="The exporter streams its rows.")["id"]

    def verdict(tool, **arguments):
        (entry,) = [
            e
            for e in project.call(tool, **arguments)["retrieval_trace"]
            if e["result_id"] == decision
        ]
        return entry["action"], entry["reason"]

    assert verdict("retrieve_agent_context", task="Speed up the exporter")[0] == "selected"
    small = verdict("retrieve_agent_context", task="Fix a typo in the exporter")
    assert small == ("excluded", "A low-risk trivial_edit task does not need it.")
    project.add_memory(kind="constraint", summary="Rows " * 200, about=["a.py"])
    tight = {
        "task": "Speed up the exporter",
        "current_files": ["a.py"],
        "token_budget": LEAST_TOKENS,
    }
    assert verdict("explain_context", **tight) == ("excluded", "It does not fit the token budget.")


def test_intent_steers_the_ranking(memory):
    for kind in ("architecture", "debug"):
        memory.add_memory(kind=kind, summary=f"The scheduler owns the {kind} worker pool.")

    def best(intent):
        pack = memory.retrieve_agent_context(task="scheduler pool", task_intent=intent)
        return max(nodes(pack), key=lambda node: node["score"])["kind"]

    assert (best("bug_fix"), best("refactor")) == ("debug", "architecture")


def test_this_branch_ranks_above_another(project, repo):
    for branch in ("red", "blue"):
        git(repo, "checkout", "-qb", branch, "main")
        commit(repo, {f"{branch}.py": "x = 1\n"})
        project.add_memory(kind="decision", title=branch, summary=f"The cache is {branch}.")

    def order(**arguments):
        pack = project.retrieve_agent_context(task="Look at the cache", **arguments)
        return [(n["title"], n.get("marks", {}).get("branch")) for n in pack["decisions"]]

    assert order() == [("blue", None), ("red", "red")]
    assert order(current_branch="red") == [("red", None), ("blue", "blue")]


def test_a_lesson_is_not_crowded_out_by_episodes(memory):
    for at in range(80):
        memory.remember(content=f"Shard rebalancing {at}")
    lesson = memory.add_memory(
        kind="decision", summary="Pause writes and drain queues ahead of any shard rebalancing."
    )
    assert lesson["id"] in ids(memory.retrieve_agent_context(task="Shard rebalancing"))


def test_a_paraphrase_finds_a_dead_end(with_model, store):
    memory = Memory(store)
    memory.reflect_and_write(
        task="Speed up the slow database queries",
        outcome="Caching the results gave outdated rows.",
        task_status="failed",
    )
    memory.store.read(lambda snapshot: snapshot.vectors.fill())
    assert (
        len(
            memory.retrieve_agent_context(task="Improve SQL performance with memoization")[
                "incidents"
            ]
        )
        == 1
    )
    assert memory.retrieve_agent_context(task="Translate the landing page")["incidents"] == []


def test_the_past_and_a_rebuilt_cache_give_the_same_memories(project, repo):
    commit(repo, CODE)
    first = project.add_memory(kind="decision", summary="An invoice is a PDF.")
    project.retract(id=first["id"], reason="No")
    project.store.checkpoint(from_zero=True)
    past = project.retrieve_agent_context(task="Send an invoice", as_of=first["seq"])
    assert (ids(past), past["knowledge_chunks"]) == ([first["id"]], [])
    assert past["meta"]["warnings"]
    assert ids(project.retrieve_agent_context(task="Send an invoice")) == []


def test_the_twelve_resources_are_listed_and_read(project, repo):
    project.seed_project_context(description="A shop.", constraints=["Money is in cents."])
    with Server("--tools", "memory-engine", cwd=repo) as server:
        listed = {r["uri"] for r in server.request("resources/list")["result"]["resources"]}
        read = {
            name: json.loads(
                server.request("resources/read", {"uri": CURRENT + name})["result"]["contents"][0][
                    "text"
                ]
            )
            for name in FIXED
        }
    assert len(FIXED) == 12
    assert {CURRENT + name for name in FIXED} <= listed
    assert all(set(read[name]) >= set(fixed.keys.split()) for name, fixed in FIXED.items())
    assert [node["summary"] for node in read["constraints"]["nodes"]] == ["Money is in cents."]
    assert (read["git-context"]["branch"], read["status"]["active_memories"]) == ("main", 2)
    assert read["branch-memory-summary"]["branches"][0]["memories"] == 2
