"""What hooks record, and how a failure comes to be closed."""

import pytest
from agent import Agent, entities, pytest_output
from harness import commit, git

from projections import graph
from replay.verify_cache import verify_store


def fixes_of(memory, error):
    return memory.store.read(lambda snapshot: graph.linked(snapshot, error, "resolved_by"))


def test_prompts_runs_and_edits_say_where_they_came_from(project, agent, repo):
    agent.hears("Fix the cart total")
    agent.fails("cd src && pytest -q | tee log; exit 1", pytest_output())
    head = commit(repo, {"a": "b"})
    agent.edits("src/cart.py")
    (prompt,), (run,), (error,), (edit,) = (
        entities(project, kind) for kind in ("episode", "tool-run", "error", "patch")
    )
    assert prompt.fields == {"content": "Fix the cart total", "role": "user", "@session": "s1"}
    assert (run.fields["exit_code"], run.fields["status"]) == (1, "failed")
    assert run.fields["command"] == "cd src && pytest -q | tee log; exit 1"
    assert error.fields["summary"] == "FAILED tests/test_cart.py::test_total - assert 90 == 100"
    assert edit.fields["diff_summary"] == "- price * 0.9\n+ price"
    by = edit.by
    assert (by.via, by.client, by.session, by.branch) == ("captured", "claude-code", "s1", "main")
    assert (
        (by.author, by.commit)
        == ("Test Author <author@example.com>", head)
        != (by.author, run.by.commit)
    )
    assert edit.id in project.found("cart", about=["src/cart.py"])
    assert not verify_store(project.store).problems


def test_a_payload_sent_twice_is_recorded_once_but_a_prompt_given_again_is_not(project, agent):
    for _ in range(2):
        agent.hears("yes")
        agent.passes("make", tool_use_id="toolu_01A09q90qw90lq917835lq9")
    agent.hears("no")
    agent.hears("yes")
    assert [e.fields["content"] for e in entities(project, "episode")] == ["yes", "no", "yes"]
    assert len(entities(project, "tool-run")) == 1


def test_a_failure_is_closed_by_the_edits_before_it_passes(project, agent, repo):
    agent.edits("before.py")
    agent.fails("pytest -q", pytest_output())
    agent.edits("src/cart.py")
    agent.edits("../elsewhere/notes.md")
    agent.passes("pytest tests/other.py")
    agent.passes("pytest | tail -3")
    assert entities(project, "error")[0].fields["status"] == "open"
    Agent(repo, "s2").passes(f"cd {repo} && ruff check && pytest 2>&1")
    (error,) = entities(project, "error")
    assert (error.fields["status"], error.by.via) == ("resolved", "captured")
    assert [fix.fields["summary"] for fix in fixes_of(project, error)] == ["Edited src/cart.py"]


def test_with_no_edit_between_it_is_flaky(project, agent, repo):
    agent.fails("pytest", pytest_output())
    agent.passes("git status && git add -A > /dev/null")
    agent.passes("pytest")
    (error,) = entities(project, "error")
    assert (error.fields["status"], error.fields["category"]) == ("closed", "flaky")
    assert "may be flaky" in Agent(repo, "s2").fails("pytest", pytest_output(40))


@pytest.mark.parametrize(
    "mend", ["uv pip install pyyaml", "sed -i 's/a/b/' x.py", "echo a > b.txt"]
)
def test_a_change_made_through_the_shell_is_a_fix_too(agent, repo, mend):
    missing = "ModuleNotFoundError: No module named 'yaml'"
    agent.fails("python app.py", missing)
    agent.passes(mend)
    agent.passes("python app.py")
    assert f"Ran {mend}" in Agent(repo, "s2").fails("python app.py --debug", missing)


def test_a_pass_elsewhere_closes_nothing(project, store, agent, repo, tmp_path):
    git(repo, "worktree", "add", "-q", tmp_path / "other")
    (repo / "web").mkdir()
    agent.fails("npm test", "Error: boom")
    Agent(tmp_path / "other").passes("npm test")
    Agent(repo / "web").passes("npm test")
    assert entities(project, "error")[0].fields["status"] == "open"
    assert len({run.project for run in entities(project, "tool-run")}) == 1


def test_closing_brings_back_no_failure_that_was_retracted_or_purged(project, agent):
    agent.fails("make", "error: first")
    agent.fails("make", "error: second")
    retracted, purged = entities(project, "error")
    project.retract(id=retracted.id, reason="Noise.")
    project.purge(id=[purged.id], token=project.purge(id=[purged.id])["token"])
    agent.starts()
    agent.edits("a.c")
    agent.passes("make")
    assert entities(project, "error") == []
    assert not verify_store(project.store).problems


def test_a_run_that_did_not_end_is_neither_a_pass_nor_a_failure(project, agent):
    agent.fails("pytest", pytest_output())
    agent.use(
        "PostToolUse", "Bash", {"command": "pytest", "run_in_background": True}, tool_response={}
    )
    agent.fails("pytest", "^C", is_interrupt=True)
    assert [e.fields["status"] for e in entities(project, "error")] == ["open"]
