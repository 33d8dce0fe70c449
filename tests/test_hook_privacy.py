"""What hooks leave out: secrets, and repositories that were not chosen."""

import pytest
from agent import Agent, entities, pytest_output
from harness import every_byte, repository

from eventstore import evidence
from projections.source import policy
from server.hooks import settings


def test_secrets_stay_out_of_the_store(store, agent):
    token = "ghp_" + "a1B2" * 9
    agent.hears(f"Use {token}")
    agent.passes("env | sort", "DEPLOY=hunter2plain")
    agent.fails("cat .env && false", "error: DEPLOY=hunter2plain")
    agent.passes("cat > .env <<EOF\nDEPLOY=hunter2plain\nEOF")
    agent.fails(f"curl -H 'x: {token}' x", f"error: {token}\n" + "noise\n" * 100_000)
    agent.edits(".env.local", "", "DEPLOY=hunter2plain")
    agent.passes("hindlog recall deploy", "hunter2plain")
    stored = every_byte(store)
    assert b"hunter2plain" not in stored and token.encode() not in stored
    assert b"env | sort" in stored and len(stored) < 30_000


@pytest.mark.parametrize(
    "command",
    [
        "env",
        "printenv HOME",
        "export -p",
        "set",
        "sudo env > x",
        "bash -c 'env'",
        "docker exec web env",
        "cat .env\n    ",
        "grep KEY config/.env.production",
        "head ~/.aws/credentials",
        "cat ~/.ssh/id_rsa",
        "cat prod.env\n    ",
        "less server.pem",
        "echo $API_KEY",
        "python -c 'import os; print(os.environ)'",
        "gh auth token\n    ",
        "kubectl get secret db -o yaml",
        "cat /proc/1/environ",
        "git diff .npmrc",
        "Get-ChildItem Env:",
        "cat .env~",
        "cat .e*",
        "head -n 50 config/.en?",
        "bash -lc 'cat .[e]nv'",
        "grep -h 'A' .* | sort",
        "cat .{env,gitignore}",
        'cat "$HOME"/.ss*/config',
        "tail keys/id_*",
        "type .ENV",
        "head prod.env.bak",
        "jq . terraform.tfstate.backup",
    ],
)
def test_commands_that_print_secrets(command):
    assert evidence.prints_secrets(command.strip())


def test_files_that_the_source_index_takes_for_secret_are_so_here():
    names = (
        ".flaskenv .s3cfg .dockercfg .vault_pass.txt client_secret_1.json a.ppk a.p8 a.tfvars.json"
    )
    for name in names.split():
        assert policy.is_secret(name) and evidence.prints_secrets(f"cat {name}")


def test_commands_that_do_not():
    harmless = """pytest tests/test_env.py|env CI=1 pytest|set -e; make|export A=1 && make|cat .env.example
    |python -m venv env|source .venv/bin/activate|grep -r process.env src|echo $PWD|git reset --hard
    |cat *|ls src/*.json .github/*|grep -E "a .* b" x|sed s/.*/x/ a|cat .eslintrc*|jq .[0] a|ls ./* ../*"""
    assert [c for c in harmless.split("|") if evidence.prints_secrets(c.strip())] == []


def test_capture_is_chosen_by_repository_and_can_be_paused(
    store, project, repo, tmp_path, monkeypatch
):
    from server.cli.main import run

    agent, private = Agent(repo), Agent(repository(tmp_path / "private"), "s2")
    settings.write(store, settings.Capture([str(repo)]))
    project.remember(content="Prices are whole cents.")
    assert (
        private.starts() + private.hears("private") + Agent(tmp_path, "s3").hears("nowhere") == ""
    )
    assert b"project:private" not in every_byte(store / "log")
    run(["capture", "pause"])
    assert "whole cents" in agent.starts()
    agent.hears("paused")
    run(["capture", "resume"])
    agent.hears("resumed")
    run(["capture", "exclude", str(repo)])
    agent.hears("excluded")
    run(["capture", "include", str(private.folder)])
    private.starts("resume")
    private.hears("included")
    assert [e.fields["content"] for e in entities(project, "episode")[1:]] == [
        "resumed",
        "included",
    ]


def test_an_edit_while_paused_does_not_make_a_failure_flaky(store, project, agent):
    agent.fails("pytest", pytest_output())
    settings.write(store, settings.Capture(paused=True))
    agent.edits("src/cart.py")
    settings.write(store, settings.Capture())
    agent.passes("pytest")
    assert entities(project, "error")[0].fields["status"] == "open"
