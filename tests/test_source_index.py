"""The index of a worktree's files, and the one policy on what may be read."""

import os
import random

import pytest
from harness import Memory, Server, commit, eventually, every_byte, git, hindlog_json, repository

from projections.reader import Reader
from projections.source import index as index_module
from projections.source import passages, policy, stored
from projections.source.index import source_index
from projections.source.layers import layers

TOKEN = "ghp_" + "a1b2c3d4" * 4
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
CACHE = '''"""Keeps answers that were costly to work out."""


class Cache:
    def evict(self, count):
        """Drop the oldest entries."""
        # Entries must never be evicted while locked.
        if self.locked:
            raise RuntimeError("evicting from a locked cache")

        del self.entries[:count]


class Pool:
    def evict(self):
        self.connections.clear()


def simplify(expression):
    return expression.reduced()
'''
GUIDE = """Read this first.

# Deploying

```sh
# not a heading
```

## Rollback

- Run the rollback script, then check the dashboard.
- Passwords are rotated after a rollback.

Setext
------
The end.
"""


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "app", {"src/cache.py": CACHE, "docs/guide.md": GUIDE})


def index_of(memory, **traits):
    def opened(snapshot):
        reader = Reader(snapshot, memory.service.caller)
        vars(reader).update(traits)
        return source_index(reader)

    return memory.store.read(opened)


def paths(memory, task):
    return {hit.passage.path for hit in index_of(memory).search(task)}


def outline(path, text):
    return [(c.start_line, c.end_line, c.title) for c in passages.split(path, text).chunks]


def skipped(reply):
    return {path: remark["reason"] for remark in reply["skipped"] for path in remark["paths"]}


DEFINITIONS = {
    "a.py": ("X = 1\n@d\nclass A:\n  def f(self):\n    def g(): pass\n", "X A A.f A.f.g"),
    "a.js": (
        "export function f() {}\nconst g = () => 1\nclass A { h() {} }\nA.prototype.i = function () {}",
        "f g A A.h A.i",
    ),
    "a.ts": (
        "interface I { x: 1 }\ntype T = 1\nexport abstract class A<X> { f(): void {} g = () => 1 }",
        "I T A A.f A.g",
    ),
    "a.tsx": ("export const View = () => <b/>", "View"),
    "a.go": ("package a\ntype T[X any] struct{}\nfunc (t *T[X]) F() {}\nfunc G() {}", "T T.F G"),
    "a.rs": ("struct S;\nimpl<X> Show for S<X> { fn f() {} }\nmod m { fn g() {} }", "S S.f m m.g"),
    "A.java": ("class A { int n = 1; A() {} void f() {} enum E { X } }", "A A.n A.A A.f A.E"),
    "a.c": ("#define N 1\nstruct s { int x; };\nstatic char **f(int a) { return 0; }", "N s f"),
    "a.cpp": (
        "namespace n {\nclass A { void f() {} };\ntemplate <class T> T& A::g() {}\n}",
        "n.A n.A.f n.A.g",
    ),
}


@pytest.mark.parametrize("path", DEFINITIONS)
def test_each_language_gives_its_definitions(path):
    code, names = DEFINITIONS[path]
    split = passages.split(path, code)
    assert split.parsed
    assert [name for chunk in split.chunks for name in chunk.defines] == names.split()


def test_code_splits_by_symbol_and_markdown_by_heading():
    assert outline("cache.py", CACHE) == [
        (1, 1, "cache.py"),
        (4, 4, "Cache"),
        (5, 11, "Cache.evict"),
        (14, 14, "Pool"),
        (15, 16, "Pool.evict"),
        (19, 20, "simplify"),
    ]
    assert outline("guide.md", GUIDE) == [
        (1, 1, "guide.md"),
        (3, 7, "Deploying"),
        (9, 12, "Deploying > Rollback"),
        (14, 16, "Deploying > Setext"),
    ]


def test_logs_diffs_reports_and_plain_text_split_their_own_way():
    log = "\n".join("ERROR boom" if n in (10, 12, 30) else "fine" for n in range(1, 41))
    assert [lines[:2] for lines in outline("run.log", log)] == [(7, 15), (27, 33)]
    diff = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n@@ -9 +9 @@\n+b\n--- a/y\n+++ b/y\n@@ -1 +1 @@\n-c\n"
    assert outline("fix.patch", diff) == [(1, 4, "x"), (5, 6, "x"), (7, 10, "y")]
    report = "a PASSED\nb FAILED\n  expected 1\nc PASSED\n"
    assert [lines[:2] for lines in outline("test-results.txt", report)] == [(1, 1), (2, 3), (4, 4)]
    text = "word " * 20
    assert [lines[:2] for lines in outline("n.txt", f"Title\n\n{text}\n\n{text}")] == [
        (1, 3),
        (5, 5),
    ]


@pytest.mark.parametrize("path", ["a.py", "a.js", "a.cpp", "a.md", "a.txt", "a.diff"])
def test_every_line_of_any_text_is_in_one_passage_under_its_own_number(path):
    chance = random.Random(path)
    pool = [*(CACHE + GUIDE).split("\n"), "}", "function f() {", "@@ -1 +1 @@", "é " * 900, "\x0c"]
    for _ in range(30):
        lines = chance.choices(pool, k=chance.randrange(1, 120))
        covered = []
        for chunk in passages.split(path, "\n".join(lines)).chunks:
            assert chunk.content == "\n".join(lines[chunk.start_line - 1 : chunk.end_line])
            assert len(chunk.content) <= 4800
            covered += range(chunk.start_line - 1, chunk.end_line)
        assert [n for n in covered if lines[n].strip()] == [
            n for n, x in enumerate(lines) if x.strip()
        ]


@pytest.mark.parametrize(
    ("task", "symbol"),
    [
        ("Fix the crash in Pool.evict, please?", "Pool.evict"),
        ("Why does `evict` raise when locked", "Cache.evict"),
        ("speed up src.cache.simplify()", "simplify"),
        ("fix a bug in simplify", "simplify"),
        ("Where do we drop the oldest entries?", "Cache.evict"),
    ],
)
def test_a_task_finds_the_definition_that_it_names_or_describes(project, task, symbol):
    assert index_of(project).search(task)[0].passage.symbol == symbol


def test_an_unrelated_task_finds_nothing(project):
    assert paths(project, "translate the invoice into Portuguese") == set()
    assert paths(project, '?! "(* AND') == set()


def test_layers_come_in_the_order_and_of_the_types_asked_for(project):
    index, task = index_of(project), "evict entries from the locked cache"
    found = index.search(task)
    rules = layers(index, task, found, proposition_types=["constraint"])
    assert {hit.passage.content for hit in rules if hit.passage.layer == "proposition"} == {
        "Entries must never be evicted while locked.",
        'raise RuntimeError("evicting from a locked cache")',
    }
    for layer in ("proposition", "paragraph"):
        best = layers(index, task, found, preferred=[layer])[0].passage
        assert best.layer == layer
        assert project.inspect_knowledge(chunk_id=best.chunk_id)["content"] == best.content
    summary = layers(index, "costly answers", [], preferred=["summary"])[0].passage
    assert (
        summary.content
        == "Keeps answers that were costly to work out.\nDefines: Cache, Pool, simplify"
    )


def test_the_index_follows_the_files_unasked_and_logs_nothing(project, repo):
    assert paths(project, "rollback") == {"docs/guide.md"}
    (repo / "docs/guide.md").unlink()
    (repo / "src/new.py").write_text("def rollback():\n    pass\n")
    assert paths(project, "rollback") == {"src/new.py"}
    (repo / ".gitignore").write_text("new.py\n")
    assert paths(project, "rollback") == set()
    assert project.status()["seq"] == 0


def test_a_hit_is_checked_against_its_file(project, repo):
    index = index_of(project)
    (repo / "src/cache.py").write_text("\n\n" + CACHE)
    assert index.definitions(["simplify"])[0].passage.start_line == 21
    (repo / "src/cache.py").unlink()
    assert index.definitions(["simplify"]) == []


def test_a_refresh_counts_what_changed(project, repo):
    assert project.refresh_project_knowledge()["changes"]["new"] == 2
    (repo / "docs/guide.md").unlink()
    os.utime(repo / "src/cache.py")
    commit(repo, {"a.txt": "One.\n"})
    counts = {"new": 1, "changed": 0, "deleted": 1, "unchanged": 1}
    assert project.refresh_project_knowledge()["changes"] == counts
    commit(repo, {"a.txt": "Two.\n"})
    assert hindlog_json("refresh_project_knowledge", cwd=repo)["changes"]["changed"] == 1


def test_each_worktree_has_its_own_index(project, repo, store, tmp_path):
    git(repo, "worktree", "add", "-q", "-b", "other", tmp_path / "other")
    commit(tmp_path / "other", {"zebra.txt": "Stripes.\n"})
    assert paths(Memory(store, tmp_path / "other"), "stripes") == {"zebra.txt"}
    assert paths(project, "stripes") == set()


@pytest.mark.parametrize("under_git", [True, False])
def test_bad_input_is_skipped_with_a_reason_and_the_rest_is_indexed(store, tmp_path, under_git):
    root = tmp_path / "odd"
    (root / "sub").mkdir(parents=True)
    files = {
        ".gitignore": b"\xef\xbb\xbf*.tmp\r\n",
        "sub/.gitignore": b"!kept.tmp\n",
        "sub/kept.tmp": b"walrus",
        "ignored.tmp": b"walrus",
        "broken.py": b"def walrus(:\n  ]\n\ndef sound():\n  pass\n",
        "wide.txt": "walrus\r\n".encode("utf-16"),
        "latin.txt": "walrus café".encode("latin-1"),
        "empty.py": b"",
        "image.png": b"walrus\0\1",
        "bundle.js": b"walrus=1;" * 1000,
        "huge.txt": b"walrus\n" * 800_000,
        ".env": b"walrus=1",
        os.fsdecode(b"caf\xe9.txt"): b"walrus",
    }
    for name, raw in files.items():
        (root / name).write_bytes(raw)
    (tmp_path / "outside.txt").write_text("walrus")
    for name, target in {"loop": "loop", "up": ".", "out.txt": "../outside.txt"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    if under_git:
        git(root, "init", "-q")
        repository(root / "nested", {"inner.txt": "walrus"})
        git(root, "add", "nested")
    memory = Memory(store, root)
    reply = memory.refresh_project_knowledge()
    assert skipped(reply) == {
        "image.png": "binary",
        "bundle.js": "minified",
        "huge.txt": "larger than 5 MiB",
        ".env": "may hold secrets",
        "caf\ufffd.txt": "its name is not UTF-8",
        **dict.fromkeys(["loop", "up", "out.txt"], "a symbolic link"),
        **(
            {"nested": "a submodule or nested repository"}
            if under_git
            else {"pipe": "not a regular file"}
        ),
    }
    assert reply["indexed_with_faults"][0]["paths"] == ["broken.py"]
    assert paths(memory, "walrus") == {"sub/kept.tmp", "broken.py", "wide.txt", "latin.txt"}
    assert "ignored" in memory.refused("inspect_knowledge", path="ignored.tmp")["error"]
    assert memory.refresh_project_knowledge()["ingested"] == 0


def test_a_file_that_keeps_changing_is_skipped_until_it_rests(project, repo, monkeypatch):
    def open_after_an_edit(path, mode):
        if path.endswith("guide.md"):
            with (repo / "docs/guide.md").open("a") as file:
                file.write("More.\n")
        return open(path, mode)  # noqa: PTH123

    with monkeypatch.context() as patch:
        patch.setattr(policy, "open", open_after_an_edit, raising=False)
        reply = project.refresh_project_knowledge()
    assert skipped(reply) == {"docs/guide.md": "changed while it was read"}
    assert project.refresh_project_knowledge()["changes"]["new"] == 1


def test_secrets_are_neither_stored_nor_shown_and_lines_keep_their_numbers(project, repo, store):
    key = f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE}\n-----END PRIVATE KEY-----"
    code = (
        f'x = {{"{TOKEN}": () => 1}}\nk = `{key}`\npassword = "hunter2hunter2"\n// {"ab12" * 10}\n'
    )
    commit(repo, {"keys.js": code})
    project.refresh_project_knowledge()
    stored_text = repr(index_of(project).passages_of("keys.js")).encode() + every_byte(store)
    shown = project.inspect_knowledge(path="keys.js")["content"]
    for secret in (TOKEN[4:], KEY_LINE, "hunter2"):
        assert secret not in shown
        assert secret.lower().encode() not in stored_text.lower()
    assert shown.split("\n")[6] == f"// {'ab12' * 10}"


def test_inspect_knowledge_reads_lines(project, repo):
    reply = project.inspect_knowledge(path=str(repo / "src/cache.py"), start_line=19, end_line=99)
    assert (reply["path"], reply["end_line"]) == ("src/cache.py", 20)
    assert reply["content"] == "def simplify(expression):\n    return expression.reduced()"
    assert "content" not in project.inspect_knowledge(path="src/cache.py", include_content=False)
    assert (
        "1 to 20"
        in project.refused("inspect_knowledge", path="src/cache.py", start_line=0)["error"]
    )
    assert (
        "no passage" in project.refused("inspect_knowledge", chunk_id="src/cache.py:2-3")["error"]
    )
    commit(repo, {"long.txt": "A line of text.\n" * 9000})
    page = project.inspect_knowledge(path="long.txt")
    assert page["next_line"] == page["end_line"] + 1 == page["content"].count("\n") + 2


def test_inspect_knowledge_keeps_to_the_root_and_away_from_secrets(repo, tmp_path):
    memory = Memory(repo / "store", repo)
    memory.remember(content="A private walrus.")
    (tmp_path / "app2").mkdir()
    (tmp_path / "app2/x").write_text("x")
    commit(repo, {".env.local": "A=1", "certs/server.KEY": "x", "config/secrets.yml": "a: 1"})
    (repo / "out").symlink_to(tmp_path / "app2")
    (repo / "plain.txt").symlink_to(".env.local")
    log = str(next((repo / "store/log").glob("*.jsonl")))
    refused = ["../app2/x", str(tmp_path / "app2/x"), "out/x", "plain.txt", ".git/config", log]
    for path in [
        *refused,
        ".env.local",
        "src/../.env.local",
        "certs/server.KEY",
        "config/secrets.yml",
    ]:
        assert memory.refused("inspect_knowledge", path=path)["data"]["boundary_violation"], path
    assert paths(memory, "walrus") == set()


def test_the_home_folder_and_the_past_have_no_index(project, store, scratch_home):
    (scratch_home / "diary.txt").write_text("walrus")
    git(scratch_home, "init", "-q")
    assert (
        "home folder" in hindlog_json("refresh_project_knowledge", cwd=scratch_home)["warnings"][0]
    )
    assert (
        "home folder"
        in Memory(store, scratch_home).refused("inspect_knowledge", path="diary.txt")["error"]
    )
    past = index_of(project, historical=True)
    assert "as_of" in past.state.note
    assert past.search("rollback") == []
    assert not list(store.glob("cache/source*"))


def test_a_partial_index_says_so_and_is_finished_later(project, repo, monkeypatch):
    commit(repo, {"big.txt": "A long file about a walrus.\n" * 150_000})
    monkeypatch.setattr(index_module, "_SERVER_SECONDS", 1.5)
    index = index_of(project, background=True)
    assert (index.state.status, index.wants_child) == ("partial", True)
    assert "partial" in index.state.note
    assert index_of(project).state.status == "ready"


def test_a_server_indexes_by_itself(repo, store):
    with Server("--tools", "memory-engine", cwd=repo) as server:
        server.call("status")
        folder = eventually(lambda: next(store.glob("cache/source*/*/manifest"), None)).parent
    assert set(stored.load_manifest(folder).files) == {"src/cache.py", "docs/guide.md"}


@pytest.mark.parametrize("victim", ["manifest", "meta.json", "*.store", "*.idx"])
def test_a_damaged_index_is_built_again(project, store, repo, victim):
    project.refresh_project_knowledge()
    for file in store.glob(f"cache/source*/*/{victim}"):
        file.write_bytes(b"rubbish")
    assert paths(Memory(store, repo), "rollback") == {"docs/guide.md"}


@pytest.mark.parametrize(
    "path", ["prod.env.bak", "env.production", ".env copy", "tls/a.key.orig", "x.tfvars.json"]
)
def test_a_copy_of_a_secret_file_is_one_too(project, path):
    assert project.refused("inspect_knowledge", path=path)["data"]["boundary_violation"]


def test_the_index_is_private_in_a_store_whose_folder_is_not(repo, tmp_path):
    (store := tmp_path / "shared").mkdir(0o755)
    Memory(store, repo).refresh_project_knowledge()
    [index] = (path for path in store.glob("cache/source-*/*") if path.is_dir())
    assert index.stat().st_mode & 0o077 == 0


def test_a_secret_on_the_line_after_its_name_is_masked(project, repo):
    text = 'env:\n- name: DB_PASSWORD\n  value: hunter2\nSECRET = (\n    "hunter2"\n)\nend'
    (repo / "deploy.txt").write_text(text)
    shown = project.inspect_knowledge(path="deploy.txt")["content"]
    assert shown == text.replace("hunter2", "[REDACTED]")
