"""Which checkouts share a project, and what a project's reads cover."""

import shutil

from harness import Memory, Server, commit, git, hindlog_json, repository


def project_of(store, folder):
    return Memory(store, folder).remember(content="here")["project_id"]


def test_worktrees_subfolders_clones_and_moves_share_a_project(store, repo, tmp_path):
    commit(repo, {"src/deep/a.py": ""})
    git(repo, "worktree", "add", "-q", tmp_path / "feature")
    git(tmp_path, "clone", "-q", repo, "teammate")
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "shallow")
    shutil.copytree(repo, tmp_path / "moved")
    places = [
        tmp_path / name
        for name in ("feature", "app", "app/src/deep", "teammate", "shallow", "moved")
    ]
    assert len({project_of(store, place) for place in places}) == 1
    assert hindlog_json("status", cwd=repo / "src")["counts"]["episode"] == 6


def test_unrelated_repositories_of_one_name_do_not(store, tmp_path):
    one, other = repository(tmp_path / "a/app"), repository(tmp_path / "b/app")
    assert project_of(store, one) != project_of(store, other)
    assert len(Memory(store, one).found("here")) == 1


def test_a_new_repository_in_an_old_one_s_place_is_another_project(store, repo):
    before = project_of(store, repo)
    shutil.rmtree(repo)
    assert project_of(store, repository(repo, {"other.txt": "else"})) != before


def test_the_remote_decides_however_it_is_spelled(store, tmp_path):
    origin = repository(tmp_path / "app", remote="git@example.com:team/app.git")
    shutil.copytree(origin, tmp_path / "fork")
    git(tmp_path / "fork", "remote", "set-url", "origin", "https://example.com/other/app")
    elsewhere = repository(tmp_path / "x", remote="https://me:hunter2@Example.com/team/app/")
    assert (
        project_of(store, origin)
        == project_of(store, elsewhere)
        != project_of(store, tmp_path / "fork")
    )
    assert project_of(tmp_path / "teammate's store", elsewhere) == project_of(store, origin)


def test_a_project_outlives_its_first_commit_and_its_first_remote(store, tmp_path):
    git(tmp_path, "init", "-q", "-b", "main", "fresh")
    running = Memory(store, tmp_path / "fresh")
    first = running.remember(content="before")["project_id"]
    commit(tmp_path / "fresh", {"a": "b"})
    assert running.remember(content="after")["project_id"] == first
    git(tmp_path / "fresh", "remote", "add", "origin", "https://example.com/fresh.git")
    assert project_of(store, tmp_path / "fresh") == first


def test_provenance_follows_the_branch(project, repo):
    project.remember(content="one")
    git(repo, "switch", "-qc", "feature/x")
    assert project.show(id=project.remember(content="two")["id"])["origin"]["branch"] == "feature/x"


def test_the_client_s_workspace_and_project_root_come_before_git(store, repo, tmp_path):
    other = repository(tmp_path / "other place")
    expected = project_of(store, other)
    with Server(cwd=repo, env={"CLAUDE_PROJECT_DIR": str(other)}) as server:
        assert server.call("status")["project_id"] == expected
    with Server(cwd=repo, capabilities={"roots": {}}) as server:
        asked = server.request("tools/call", {"name": "status", "arguments": {}})
        server.send({"id": asked["id"], "result": {"roots": [{"uri": other.as_uri()}]}})
        assert server.receive()["result"]["structuredContent"]["project_id"] == expected
    assert hindlog_json("status", "--project-root", other, cwd=repo)["project_id"] == expected
    assert hindlog_json("status")["project_id"] == "personal"


def test_ensure_project_names_the_checkout_s_project(store, project, repo, memory, tmp_path):
    written = project.remember(content="from before it had a name")["id"]
    assert project.ensure_project(project_id="project:app")["project"]["entity/id"] == "project:app"
    assert project.found("name", project_id="project:app") == [written]
    assert project.ensure_project(project_id="project:unrelated")["created"]
    other = repository(tmp_path / "other")
    assert memory.ensure_project(project_id="billing", root=str(other))["created"]
    assert project_of(store, other) == "billing"
    assert len(project.list_projects()["projects"]) == 3


def test_reads_cover_the_project_and_personal(store, project, memory):
    memory.ensure_project(project_id="other")
    own = project.remember(content="tabs here")["id"]
    personal = memory.remember(content="tabs always")["id"]
    foreign = memory.remember(content="tabs there", project_id="other")["id"]
    assert set(project.found("tabs")) == {own, personal}
    assert set(project.found("tabs", project_id="*")) == {own, personal, foreign}
    assert memory.found("tabs") == [personal]
    assert "Name it as project_id" in project.refused("retract", id=foreign, reason="no")["error"]


def test_an_id_belongs_to_its_project(memory):
    for name in ("a", "b"):
        memory.ensure_project(project_id=name)
        memory.ensure_task(project_id=name, task_id="task:1", summary=f"of {name}")
    assert (
        memory.get_task_timeline(task_id="task:1", project_id="b")["task"]["entity/summary"]
        == "of b"
    )
    assert memory.refused("get_task_timeline", task_id="task:1")["data"]["project_ids"] == [
        "a",
        "b",
    ]


def test_another_project_s_namesake_does_not_stand_in_for_what_was_removed(project):
    project.ensure_project(project_id="other")
    for where in ("other", None):
        project.create_concept(project_id=where, name="Auth", kind="feature", summary=f"of {where}")
    project.remove_concept(id="auth", reason="Gone")
    assert "has been retracted" in project.refused("get_concept", id="auth")["error"]
    ends = {"from": project.remember(content="x")["id"], "to": "auth", "relation": "related_to"}
    assert "has been retracted" in project.refused("link", **ends)["error"]


def test_another_project_s_memory_is_not_purged_or_built_on_by_accident(project):
    project.ensure_project(project_id="other")
    project.create_concept(project_id="other", name="Auth", kind="feature", summary="Theirs")
    child = {"name": "Tokens", "kind": "module", "summary": "Mine", "parent_id": "auth"}
    for tool, sent in {"purge": {"id": ["auth"]}, "create_concept": child}.items():
        assert "'auth' is in other" in project.refused(tool, **sent)["error"]
    for where in ("other", "*"):
        assert project.purge(id=["auth"], project_id=where)["ids"] == ["auth"]


def test_paths_have_one_spelling(project, repo, store, tmp_path):
    git(repo, "worktree", "add", "-q", tmp_path / "tree")
    project_id = project_of(store, tmp_path / "tree")
    spellings = [
        "src/a.py",
        " ./src/a.py",
        "src\\a.py",
        "src/x/../a.py",
        f"{repo}/src/a.py",
        f"{tmp_path}/tree/src/a.py",
        "file:src/a.py",
        f"file:{project_id}:src/a.py",
    ]
    reply = project.record_tool_run(run_id="r", command="make", touched_file_paths=spellings)
    assert reply["normalized_touched_file_refs"] == [f"file:{project_id}:src/a.py"]


def test_a_renamed_project_keeps_its_old_id_and_its_past(project):
    written = project.remember(content="kept", about=["a.py"])
    project.rename_project(to="shop")
    assert project.status()["project_id"] == "shop"
    assert project.status(as_of=written["seq"])["project_id"] == written["project_id"]
    assert project.found("kept", project_id=written["project_id"])[0] == written["id"]
    assert project.show(id="file:shop:a.py")["id"] == f"file:{written['project_id']}:a.py"


def test_joined_projects_are_one(store, project, tmp_path):
    twin = Memory(store, repository(tmp_path / "twin"))
    for number, memory in enumerate((project, twin)):
        memory.upsert_code_entity(kind="symbol", file_path="a.py", symbol_name=f"f{number}")
        memory.remember_fact(
            entity_id=f"note:{number}", entity_type="note", attributes={"files": ["a.py"]}
        )
    remaining = project.status()["project_id"]
    joined = project.join_projects(project_id=twin.status()["project_id"], into=remaining)
    assert joined["entities_in_both"] == 1
    for memory in (project, twin):
        context = memory.get_file_context(file_id="a.py")["context-to-load"]
        assert {entry["entity/id"] for entry in context} == {
            "note:0",
            "note:1",
            "symbol:a.py#f0",
            "symbol:a.py#f1",
        }
        assert memory.summarize_project_memory()["counts"] == {
            "file": 1,
            "note": 2,
            "project": 1,
            "symbol": 2,
        }
    assert twin.remember(content="later")["project_id"] == remaining
    assert len(project.list_projects(as_of=joined["seq"] - 1)["projects"]) == 2
