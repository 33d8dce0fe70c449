"""User SQL: what it gives, and what it is refused."""

import csv
import io
import json
import shutil

import psutil
import pytest
from analytics_story import run_here, tell
from harness import Server, every_byte, hindlog

from eventstore import showings
from projections.analytics import sandbox, sandboxed

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
ENDLESS_RULES = "[[[(up ?n) [(ground 0) ?n]] [(up ?n) (up ?m) [(inc ?m) ?n]]]]"


@pytest.fixture
def here(memory, monkeypatch):
    monkeypatch.setattr(sandbox, "run", run_here)
    return tell(memory)


def test_rows_are_json_values_under_distinct_names(here):
    reply = here.sql(
        query="""SELECT id, id, created_at, fields -> 'exit_code' AS code, 1.5 AS half, 'nan'::DOUBLE AS nan,
                 {'a': [DATE '2026-01-02']} AS nested FROM entities WHERE id = 'run:2'; -- done"""
    )
    assert reply["rows"] == [
        {"id": "run:2", "id_1": "run:2", "created_at": "2026-03-01T10:20:00Z", "code": 2}
        | {"half": 1.5, "nan": "nan", "nested": {"a": ["2026-01-02"]}}
    ]
    assert "fingerprint" in [
        row["column_name"] for row in here.sql(query="DESCRIBE failures")["rows"]
    ]


def test_rows_past_the_budget_are_left_out_and_never_computed(here):
    reply = here.sql(query="FROM range(1000000000000)", max_rows=3)
    assert ([row["range"] for row in reply["rows"]], reply["truncated"]) == ([0, 1, 2], True)
    assert here.sql(query="FROM range(3)", max_rows=3)["truncated"] is False
    assert "One row is over" in here.refused("sql", query="SELECT repeat('x', 5000000)")["error"]


def test_an_id_in_the_rows_counts_as_shown(here):
    here.sql(query="SELECT id FROM entities WHERE type = 'patch'")
    [showing] = showings.read(here.store.log)
    assert [node >> 10 for node in showing.nodes] == [
        here.memory_pull(entity_id="patch:1")["entity"]["db/id"]
    ]


def test_only_one_reading_select_is_run(here, tmp_path):
    own = tmp_path / "own.csv"
    own.write_text("a\nmarker\n")
    here.store.checkpoint()
    connection = here.store.read(lambda snapshot: snapshot.relations().connection)
    sandboxed.confine(connection, sandbox.Budget(1000, 10))
    before = every_byte(tmp_path)
    for query, cause in {
        "DELETE FROM project_ids": "read-only",
        "DROP VIEW entities": "read-only",
        "SELECT 1; SELECT 2": "one SELECT",
        "-- nothing": "one SELECT",
        "WITH gone AS (DELETE FROM project_ids RETURNING *) FROM gone": "cannot hold DELETE",
        f"WITH out AS (COPY (SELECT 1) TO '{own}') SELECT 1": "cannot hold COPY",
        f"COPY entities TO '{own}'": "read-only",
        f"ATTACH '{tmp_path}/new.duckdb'": "read-only",
        "DETACH saved": "read-only",
        "SET enable_external_access = true": "read-only",
        "LOAD json": "read-only",
        "INSTALL json": "read-only",
        f"FROM read_text('{own}')": "read_text is not allowed",
        f"SELECT (SELECT count(*) FROM system.main.GLOB('{tmp_path}/*'))": "is not allowed",
        f"FROM '{own}'": "The views are",
        "FROM query('FROM entities')": "query is not allowed",
        "SELEC 1": "not valid SQL",
        "FROM entitys": "The views are events",
        "SELECT nme FROM entities": "nme",
    }.items():
        error = here.refused("sql", query=query)
        assert error["error_type"] == "validation" and cause in error["error"], query
    assert every_byte(tmp_path) == before


def test_a_server_outlives_queries_that_never_end(memory):
    tell(memory)
    with Server("--tools", "all") as server:
        endless = {
            "query_edn": "[:find (count ?n) :in $ % :where (up ?n)]",
            "inputs_edn": ENDLESS_RULES,
        }
        for tool, arguments in (("sql", {"query": ENDLESS}), ("memory_query", endless)):
            error = server.result(tool, **arguments, timeout_ms=100)["structuredContent"]
            assert (error["error_type"], error["data"]["timeout_ms"]) == ("runtime", 100)
        children = psutil.Process(server.process.pid).children()
        assert not [child for child in children if "sandboxed" in str(child.cmdline())]
        query = "[:find [?id ...] :where [?e :entity/type :note] [?e :entity/id ?id]]"
        assert server.call("memory_query", query_edn=query, timeout_ms=10_000)["results"] == [
            "note:a",
            "note:web",
        ]


def test_a_query_joins_the_tail_to_a_checkpoint_even_if_that_vanishes(memory, monkeypatch):
    memory.remember(content="saved")
    memory.store.checkpoint()
    memory.remember(content="in the tail")
    query = "SELECT content FROM entities WHERE type = 'episode' ORDER BY seq"
    expected = [{"content": "saved"}, {"content": "in the tail"}]
    assert memory.sql(query=query)["rows"] == expected

    def after_a_rival(module, real=sandbox.command_for):
        shutil.rmtree(memory.store.checkpoints.folder, ignore_errors=True)
        return real(module)

    monkeypatch.setattr(sandbox, "command_for", after_a_rival)
    assert memory.sql(query=query)["rows"] == expected


def test_memory_that_duckdb_does_not_count_is_still_limited(memory):
    query = "SELECT max(length(repeat('x', 600000000 + range))) FROM range(50)"
    done = hindlog("sql", query, "--memory-mib", 32, check=False)
    assert done.returncode == 1 and "memory limit of 32 MiB" in done.stderr


def test_the_shell_prints_the_past_as_a_table_and_as_json(memory):
    seq = tell(memory).status()["seq"]
    query = "SELECT id, status FROM failures ORDER BY id"
    table = hindlog("sql", query, "--as-of", seq - 1).stdout.split()
    assert table[4:] == ["error:1", "open", "error:2", "open"]
    reply = json.loads(
        hindlog(
            "sql",
            "--query",
            "SELECT id FROM entities, range(900) ORDER BY id",
            "--project-id",
            "web",
            "-f",
            "json",
        ).stdout
    )
    assert (len(reply["rows"]), reply["rows"][0], reply["seq"]) == (1800, {"id": "note:web"}, seq)


def test_csv_keeps_formulas_as_text_and_fails_if_cut_short(memory):
    texts = ["=1+1", " =2", "@SUM(A1)", "+1", "-rf", 'a,"b"\nc', "last"]
    for text in texts:
        memory.remember(content=text)
    query = (
        """SELECT content AS "=name", -1 AS n FROM entities WHERE type = 'episode' ORDER BY seq"""
    )
    done = hindlog("sql", query, "-f", "csv", "--max-rows", 6, check=False)
    kept = ["'=1+1", "' =2", "'@SUM(A1)", "'+1", "'-rf", 'a,"b"\nc']
    assert list(csv.reader(io.StringIO(done.stdout))) == [
        ["'=name", "n"],
        *([text, "-1"] for text in kept),
    ]
    assert done.returncode == 1 and "stops at 6 rows" in done.stderr
