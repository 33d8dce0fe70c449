"""MegaMemory's tools, and what they gain."""

import pytest
from harness import Memory, commit, hindlog_json

from projections.vocabularies.concepts import slug, split_ref


def make(memory, name, **more):
    return memory.create_concept(
        name=name, **{"kind": "module", "summary": f"About {name}"} | more
    )["id"]


def link(memory, source, relation, target, tool="link", **more):
    return memory.call(tool, **{"from": source}, to=target, relation=relation, **more)


def tree(memory, **arguments):
    return {root["id"]: root["child_ids"] for root in memory.list_roots(**arguments)["roots"]}


def test_a_concept_has_the_keys_of_the_contract(project):
    make(project, "MCP Server", kind="feature")
    make(project, "Database")
    edges = [{"to": "database", "relation": "depends_on", "description": "sessions"}]
    more = {"why": "Stateless", "file_refs": ["src/auth.py:10-40"], "created_by_task": "x" * 2000}
    made = make(project, "Auth v2.0", parent_id="mcp-server", edges=edges, **more)
    link(project, "mcp-server", "calls", made)
    concept = project.get_concept(id=made)
    concept.pop("marks", None)
    assert concept == {
        "id": "mcp-server/auth-v20",
        "name": "Auth v2.0",
        "kind": "module",
        "summary": "About Auth v2.0",
        "why": "Stateless",
        "file_refs": ["src/auth.py:10-40"],
        "children": [],
        "edges": [{**edges[0], "to_name": "Database"}],
        "incoming_edges": [
            {
                "from": "mcp-server",
                "from_name": "MCP Server",
                "relation": "calls",
                "description": None,
            }
        ],
        "parent": {"id": "mcp-server", "name": "MCP Server"},
        "seq": 4,
    }
    parent = project.get_concept(id="mcp-server")
    assert (parent["why"], parent["file_refs"], parent["parent"]) == (None, None, None)
    assert [child["id"] for child in parent["children"]] == [made]
    roots = project.list_roots()
    assert [(r["name"], r["children"]) for r in roots["roots"]] == [
        ("Database", []),
        ("MCP Server", ["Auth v2.0"]),
    ]
    assert roots["stats"] == {"nodes": 3, "edges": 2, "removed": 0}
    assert "hint" not in roots
    assert "hint" in project.list_roots(as_of=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("  --My__big   Thing!-- ", "my-big-thing"),
        ("Issue #12 + more", "issue-12-more"),
        ("a/b", "ab"),
        ("C++17 and C#", "cpp17-and-csharp"),
        ("認証 サービス", "認証-サービス"),
        ("Cafe\u0301", "caf\u00e9"),
        ("हिन्दी", "हिन्दी"),
    ],
)
def test_an_id_comes_from_the_name(name, expected):
    assert slug(name) == expected


def test_different_names_get_different_ids(memory):
    names = ["C", "C++", "C#", "A", "A*", "🔥", "❄️", "???", "x" * 900, "x" * 901, "personal"]
    ids = [make(memory, name) for name in names]
    assert [memory.get_concept(id=id_)["name"] for id_ in ids] == names
    for taken in ("c", "A*", "🔥"):
        assert (
            "already exists"
            in memory.refused("create_concept", name=taken, kind="module", summary="s")["error"]
        )


@pytest.mark.parametrize(
    ("ref", "path"),
    [
        ("src/a.py", "src/a.py"),
        ("src/a.py:10-20", "src/a.py"),
        ("src/a.py#L3", "src/a.py"),
        ("src/a.py (lines 3-9)", "src/a.py"),
        ("src/a.py:main", "src/a.py"),
        ("app/(auth)/[id]/my page.tsx", "app/(auth)/[id]/my page.tsx"),
        ("C:\\src\\a.py:3", "C:\\src\\a.py"),
        ("https://example.com/a", ""),
        ("C#/a.cs#L3", "C#/a.cs"),
        ("docs/Design - v2.md - the plan", "docs/Design - v2.md"),
        ("src/My (old)/a (2).py (lines 1-9).", "src/My (old)/a (2).py"),
        ("src/a.py - input/output", "src/a.py"),
        ("src/auth - see login.py", "src/auth"),
    ],
)
def test_the_path_in_a_file_reference(ref, path):
    assert split_ref(ref)[0] == path


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"parent_id": "nowhere"}, "nowhere"),
        ({"edges": [{"to": "nowhere", "relation": "calls"}]}, "nowhere"),
        ({"edges": [{"to": "base", "relation": "likes"}]}, "depends_on"),
        ({"kind": "thing"}, "feature"),
        ({"name": " "}, "name"),
    ],
)
def test_a_refused_concept_leaves_nothing_behind(memory, arguments, named):
    make(memory, "Base")
    sent = {"name": "New", "kind": "module", "summary": "s", "file_refs": ["a.py"]} | arguments
    assert named in memory.refused("create_concept", **sent)["error"]
    assert memory.status()["seq"] == 1


def test_an_update_replaces_the_fields_given_and_the_past_stays(project, repo):
    make(project, "Auth", why="Old reason", file_refs=["a.py", "b.py:3"])
    changes = {"name": "Login", "file_refs": [f"{repo}/b.py:9", "./c.py"]}
    project.update_concept(id="auth", changes=changes)
    now = project.get_concept(id="auth")
    assert (now["name"], now["why"], now["file_refs"]) == (
        "Login",
        "Old reason",
        ["b.py:9", "./c.py"],
    )
    assert [edge["id"].rpartition(":")[2] for edge in project.show(id="auth")["links"]] == [
        "b.py",
        "c.py",
    ]
    assert project.get_concept(id="auth", as_of=1)["name"] == "Auth"
    for same in ({}, changes):
        reply = project.update_concept(id="auth", changes=same)
        assert ("nothing changed" in reply["message"], reply["seq"]) == (True, 2)
    project.update_concept(id="auth", changes={"file_refs": []}, clear_why=True)
    assert (project.get_concept(id="auth")["why"], project.show(id="auth")["links"]) == (None, [])


def test_a_reference_can_name_a_symbol_and_other_files_can_be_linked(project):
    make(project, "Auth", file_refs=["a.py::Auth.login", "a.py#L3"])
    link(project, "auth", "refs", "file:b.py")
    linked = [edge["type"] for edge in project.show(id="auth")["links"]]
    assert linked == ["symbol", "file", "file"]
    assert [edge["to_name"] for edge in project.get_concept(id="auth")["edges"]] == ["b.py"]


def test_removal_lifts_children_and_revival_restores_all(memory):
    make(memory, "Top")
    middle = make(memory, "Mid", parent_id="top")
    leaf = make(memory, "Leaf", parent_id=middle)
    link(memory, leaf, "calls", middle)
    before = memory.get_concept(id=middle)
    memory.remove_concept(id=middle, reason="Gone")
    assert tree(memory) == {"top": [leaf]}
    assert [memory.get_concept(id=leaf)[key] for key in ("parent", "edges")] == [
        {"id": "top", "name": "Top"},
        [],
    ]
    assert "already removed" in memory.refused("remove_concept", id=middle, reason="x")["error"]
    for tool, sent in [("get_concept", {}), ("update_concept", {"changes": {}})]:
        assert "retracted" in memory.refused(tool, id=middle, **sent)["error"]
    memory.remove_concept(id="top", reason="Gone too")
    assert tree(memory) == {leaf: []}
    assert memory.list_roots()["stats"] == {"nodes": 1, "edges": 0, "removed": 2}
    memory.revive_concept(id=middle)
    assert make(memory, "Top", summary="Anew") == "top"
    assert memory.get_concept(id=middle) == before | {"seq": 8}


def test_a_move_keeps_the_id_and_makes_no_ring(memory):
    make(memory, "A")
    make(memory, "B")
    child = make(memory, "C", parent_id="a")
    memory.move_concept(id="a", parent_id="b")
    assert tree(memory) == {"b": ["a"]}
    assert "descendants" in memory.refused("move_concept", id="b", parent_id=child)["error"]
    memory.move_concept(id=child)
    assert tree(memory) == {"b": ["a"], "a/c": []}


def test_a_repeated_link_keeps_its_description_until_unlinked(memory):
    make(memory, "A")
    first = link(memory, "a", "calls", "a", description="first")
    again = link(memory, "a", "calls", "a", description="second")
    assert (first["created"], again["created"], again["seq"]) == (True, False, first["seq"])
    assert memory.get_concept(id="a")["edges"][0]["description"] == "first"
    assert [link(memory, "a", "calls", "a", "unlink")["removed"] for _ in "12"] == [True, False]
    assert memory.get_concept(id="a")["edges"] == []
    assert len(memory.get_concept(id="a", as_of=first["seq"])["edges"]) == 1


def test_any_entities_can_be_linked_and_unlinked(project):
    said = project.remember(content="Uploads time out", session_id="chat")["id"]
    make(project, "Uploads")
    link(project, said, "evidence_for", "uploads")
    link(project, "uploads", "refs", "file:src/up.py")
    project.link_entities(link_id="link:1", from_id=said, to_id="uploads", link_type="explains")
    assert {e["relation"] for e in project.get_concept(id="uploads")["incoming_edges"]} == {
        "evidence_for",
        "explains",
    }
    for relation, target in [
        ("evidence_for", "uploads"),
        ("explains", "uploads"),
        ("session", "chat"),
    ]:
        assert link(project, said, relation, target, "unlink")["removed"]
    assert project.show(id=said)["links"] == []
    sent = {"from": said, "to": "typo", "relation": "calls"}
    assert "typo" in project.refused("link", **sent)["error"]


def test_concepts_are_found_by_every_search_and_without_a_model(project):
    make(project, "Throttle", why="The vendor bans bursts", file_refs=["src/limiter.py:1-9"])
    make(project, "Cache")
    project.remember(content="The vendor called about bursts")
    for query in ("vendor bursts", "limiter.py"):
        (match,) = project.understand(query=query)["matches"]
        assert (match["id"], 0 < match["similarity"] <= 1) == ("throttle", True)
    assert "throttle" in project.found("vendor bursts")
    assert "throttle" in project.found("anything", about=["src/limiter.py"])


def test_projects_keep_their_own_concepts(project, store):
    make(project, "Auth", summary="Ours")
    project.ensure_project(project_id="other")
    make(project, "Auth", summary="Theirs", project_id="other")
    assert project.get_concept(id="auth")["summary"] == "Ours"
    assert tree(Memory(store)) == {}


def pages(read, key):
    offset, found = 0, []
    while offset is not None:
        reply = read(offset)
        assert "cut" not in reply
        found += [row["id"] for row in reply[key]]
        offset = reply.get("next_offset")
    return found


def test_pages_cover_everything_once_however_long_the_texts(memory):
    text = "common words " * 300
    roots = [make(memory, f"R{n:02}", summary=text) for n in range(25)]
    children = [make(memory, f"C{n:02}", summary=text, parent_id="r00") for n in range(25)]
    assert pages(lambda offset: memory.list_roots(offset=offset), "roots") == roots
    assert pages(lambda offset: memory.get_concept(id="r00", offset=offset), "children") == children
    memory.remove_concept(id="r00", reason="Too large for one match")
    matches = pages(lambda offset: memory.understand(query="common", offset=offset), "matches")
    assert sorted(matches) == sorted(roots[1:] + children)


def test_stats(memory, store):
    make(memory, "Ab", summary="12345678")
    make(memory, "Cd", summary="1", kind="config", parent_id="ab")
    stats = hindlog_json("stats")
    assert {
        key: stats[key] for key in ("store", "nodes", "roots", "children", "kinds", "characters")
    } == {
        "store": str(store),
        "nodes": 2,
        "roots": 1,
        "children": 1,
        "kinds": {"module": 1, "config": 1},
        "characters": 25,
    }
    assert (stats["tokens"]["largest"], stats["tokens"]["smallest"]) == (4, 3)
    assert stats["log_bytes"] > 0


def test_a_concept_reaches_agent_context_and_goes_stale_with_its_file(project, repo):
    commit(repo, {"limiter.py": "def allow():\n    return 5\n"})
    make(project, "Throttle", summary="Allows five bursts", file_refs=["limiter.py:1-2"])
    assert "Allows five bursts" in str(project.retrieve_agent_context(task="raise the bursts"))
    assert project.get_concept(id="throttle")["marks"] == {"staleness": "fresh"}
    commit(repo, {"limiter.py": "def allow():\n    return 9\n"})
    assert project.get_concept(id="throttle")["marks"]["staleness"] == "changed"
    project.update_concept(id="throttle", changes={"summary": "Allows nine bursts"})
    assert project.get_concept(id="throttle")["marks"] == {"staleness": "fresh"}
