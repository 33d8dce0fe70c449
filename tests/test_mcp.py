"""The server as clients meet it."""

import json
import signal
import subprocess
import time

import anyio
import mcp
import psutil
import pytest
from harness import HINDLOG, Server, eventually

from eventstore import limits
from server import replies
from server.registry import tools
from server.schemas import published

AWKWARD = '  nul\0 line\u2028sep\x85 \r\n tab\t 🧑‍🚀 e\u0301 \\u0041 "q" </script> \ufeff\uffff '


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_sdk_s_client_works_in_both_eras(store, mode):
    async def session():
        words = ["serve", "--store", str(store), "--tools", "core,datalaga"]
        parameters = mcp.StdioServerParameters(
            command=HINDLOG, args=words, env={"HINDLOG_MODEL": "none"}
        )
        async with mcp.Client(parameters, mode=mode) as client:
            listed = {tool.name: tool for tool in (await client.list_tools()).tools}
            written = await client.call_tool("remember", {"content": AWKWARD})
            found = await client.call_tool("recall", {"query": "tab"})
            failed = await client.call_tool("recall", {})
            with pytest.raises(mcp.MCPError) as missing:
                await client.read_resource("memory://task/none/timeline")
            assert missing.value.error.code == (-32602 if mode == "auto" else -32002)
            return client.protocol_version, listed, written, found, failed

    version, listed, written, found, failed = anyio.run(session)
    assert (version >= "2026") == (mode == "auto")
    assert (
        listed["recall"].annotations.read_only_hint,
        listed["remember"].annotations.read_only_hint,
    ) == (True, False)
    (hit,) = found.structured_content["results"]
    assert (hit["id"], hit["content"], hit["origin"]["client"]) == (
        written.structured_content["id"],
        AWKWARD,
        "mcp",
    )
    assert json.loads(found.content[0].text) == found.structured_content
    assert (failed.is_error, failed.structured_content["error_type"]) == (True, "validation")


def test_every_schema_is_flat_and_typed():
    def check(schema):
        assert isinstance(schema["type"], str)
        assert set(schema) <= {
            "type",
            "description",
            "enum",
            "default",
            "items",
            "properties",
            "required",
        }
        for part in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
            check(part)

    for tool in tools().values():
        check(published(tool.schema))
        assert 20 < len(tool.description) < 2000, tool.name
        assert len(tool.name) < 50


def test_every_read_takes_as_of_and_every_write_a_timestamp():
    wanted = {"read": "as_of", "write": "timestamp", "manage": "project_id"}
    assert [
        t.name for t in tools().values() if wanted[t.effect.value] not in t.schema["properties"]
    ] == []


def test_a_set_decides_what_is_listed_but_not_what_can_be_called():
    with Server() as server:
        listed = server.request("tools/list")["result"]["tools"]
        assert {"remember", "recall", "status"} <= {tool["name"] for tool in listed}
        assert "ensure_task" not in str(listed)
        assert len(listed) <= 12
        assert len(json.dumps(listed, separators=(",", ":"), ensure_ascii=False).encode()) <= 8000
        assert server.call("ensure_task", task_id="task:1")["created"]


def test_lists_and_objects_may_come_as_json_strings(memory):
    reply = memory.remember_fact(
        entity_id="n",
        entity_type="note",
        attributes='{"files": ["[id].tsx"]}',
        external_refs='["a"]',
        provenance='{"source": "me"}',
        task_id="",
    )
    assert (reply["entity"]["entity/source"], reply["normalized_external_refs"]) == ("me", ["a"])
    assert memory.found("anything", about="[id].tsx", max_results="3", types='["note"]') == ["n"]
    assert (
        memory.show(id=memory.remember(content="null", session_id="null")["id"])["links"][0]["id"]
        == "null"
    )
    assert (
        "attributes is not valid JSON"
        in memory.refused("remember_fact", entity_id="n", entity_type="note", attributes="{oops")[
            "error"
        ]
    )


def test_bad_input_is_named_and_the_server_keeps_serving():
    with Server() as server:

        def refusal(tool="remember", **arguments):
            result = server.result(tool, **arguments)
            assert (result["isError"], result["structuredContent"]["error_type"]) == (
                True,
                "validation",
            )
            return result["structuredContent"]["error"]

        assert "lone surrogate (U+D800) at character 1" in refusal(content="a\ud800")
        assert "lone surrogate" in refusal(**{"\udc00": 1})
        assert "content is wrong. Expected str, got int" in refusal(content=5)
        assert "limit is 1,000,000" in refusal(content="x" * (limits.TEXT_CHARACTERS + 1))
        assert "limit is 10,000" in refusal(content="x", about=["a"] * (limits.LIST_ITEMS + 1))
        assert "nested more than 32" in refusal(
            content="x", about=json.loads("[" * 400 + "]" * 400)
        )
        assert "64 bits" in refusal("recall", query="x", max_results=10**30)
        assert "cannot hold" in refusal("recall", query="x", max_results=float("nan"))
        assert "not a time" in refusal(content="x", timestamp="0001-01-01T00:00:00+23:00")
        assert "in the future" in refusal("status", as_of=99)
        for line in (b"{not json", b"\xff\xfe", b"[1]", b"[" * 100_000):
            server.send(line)
            assert server.receive()["error"]["code"] == (-32600 if line == b"[1]" else -32700)
        deep = b'"params":{"id":0,"a":' + b"[" * 5_000 + b"]" * 5_000 + b"}"
        for parts, own in (((b'"id":71', deep), 71), ((deep, b'"id":"a"'), "a"), ((deep,), None)):
            server.send(b'{"jsonrpc":"2.0","method":"tools/call",' + b",".join(parts) + b"}")
            assert server.receive()["id"] == own
        server.send({"method": "notifications/unheard-of"})
        assert server.request("no/such/method")["error"]["code"] == -32601
        assert server.call("remember", content="still here")["seq"] == 1


def test_resources():
    with Server() as server:
        server.call("ensure_project", project_id="p:a/b")
        server.call("ensure_task", project_id="p:a/b", task_id="task:1", session_id="s 1")
        server.call(
            "upsert_code_entity",
            project_id="p:a/b",
            kind="symbol",
            file_path="src/a.py",
            symbol_name="f?",
        )
        uris = [entry["uri"] for entry in server.request("resources/list")["result"]["resources"]]

        def read(uri):
            (contents,) = server.request("resources/read", {"uri": f"memory://{uri}"})["result"][
                "contents"
            ]
            assert contents["mimeType"] == "application/json"
            return json.loads(contents["text"])

        keys = {
            "project/p:a/b/summary": {
                "project",
                "counts",
                "recent-patches",
                "recent-failures",
                "active-tasks",
            },
            "project/p:a/b/recent-failures": {"project_id", "recent_failures"},
            "project/p:a/b/active-tasks": {"project_id", "active_tasks"},
            "session/s 1/timeline": {"session", "entries"},
            "task/task:1/timeline": {"task", "timeline"},
        }
        assert {f"memory://{uri}" for uri in keys} <= set(uris)
        assert {uri: set(read(uri)) - {"seq"} for uri in keys} == keys
        assert read("symbol/symbol:src/a.py#f?/dossier") == read(
            "symbol/symbol%3Asrc%2Fa.py%23f%3F/dossier"
        )
        assert (
            server.request("resources/read", {"uri": "memory://task/none/timeline"})["error"][
                "code"
            ]
            == -32002
        )


def test_a_long_reply_is_cut_says_so_and_can_be_read_whole(memory):
    text = "".join(f"line {number} 🚀\0\n" for number in range(5000))
    written = memory.remember(content=text)["id"]
    for budget in (200, 1000, 9000):
        reply = memory.recall(query="line", token_budget=budget)
        assert replies.size(reply) <= budget * 4
        assert (reply["truncated"], reply["results"][0]["id"]) == (True, written)
        assert reply["cut"][0].startswith("results[0].content: ")
    pages = [memory.show(id=written, field="content")]
    while pages[-1]["next_offset"]:
        pages.append(memory.show(id=written, field="content", offset=pages[-1]["next_offset"]))
    assert "".join(page["text"] for page in pages) == text


def test_long_lists_are_cut_too(memory):
    paths = [f"src/{number}.py" for number in range(2000)]
    reply = memory.record_tool_run(run_id="r", command="make", touched_file_paths=paths)
    assert replies.size(reply) <= replies.REPLY_BYTES
    assert "of 2,000 items" in reply["cut"][0]
    assert memory.status()["counts"]["file"] == 2000


def test_as_of_takes_a_seq_a_time_or_an_age(memory):
    memory.remember(content="first", timestamp="2001-01-01")
    moment = memory.status()["last_write_at"]
    memory.remember(content="second")
    assert [
        memory.status(as_of=at)["seq"]
        for at in (0, "1", moment, "3d ago", "2001-06-01", "0 seconds ago")
    ] == [0, 1, 1, 0, 0, 2]


@pytest.mark.parametrize("pause", [0, 0.0003])
def test_a_server_that_is_told_to_end_while_it_is_ending_does_end(pause):
    with Server(stderr=subprocess.PIPE) as server, server.process.stderr as complaints:
        server.process.stdin.close()
        time.sleep(pause)
        server.process.terminate()
        assert server.process.wait(60) in (0, -signal.SIGTERM)
        assert complaints.read() == b""


def test_a_server_that_is_told_to_end_takes_its_query_with_it():
    endless = {"query": "SELECT sum(hash(range)) FROM range(9e15::BIGINT)", "timeout_ms": 30_000}
    with Server("--tools", "all") as server:
        server.send(
            {"id": 9, "method": "tools/call", "params": {"name": "sql", "arguments": endless}}
        )
        eventually(psutil.Process(server.process.pid).children)
        children = psutil.Process(server.process.pid).children()
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert not psutil.wait_procs(children, 20)[1]
