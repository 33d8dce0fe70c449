"""A real MCP client against a real server process."""

import os
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters

from projections.children import command_for
from server.cli.terminal import tell

_SECONDS = 120
_MEMORY = "The smoke test left a marmalade sandwich in the build cache."


def smoke_test(folder: Path) -> dict[str, bool]:
    """Whether each check passed. One that was not reached has failed."""
    checks = dict.fromkeys(
        ("lists its tools", "remembers", "recalls", "reports status", "refuses bad input"), False
    )
    try:
        anyio.run(_check, folder, checks)
    except Exception as error:  # A server that dies or hangs is a finding, not a crash.
        tell(f"hindlog: the MCP smoke test stopped: {error!r}")
    return checks


async def _check(folder: Path, checks: dict[str, bool]) -> None:
    program, *words = command_for("server", "--store", folder / "smoke", "serve")
    server = StdioServerParameters(command=program, args=words, env=dict(os.environ), cwd=folder)
    with anyio.fail_after(_SECONDS):
        async with Client(server) as client:

            async def call(tool: str, **arguments: str) -> Any:
                return (await client.call_tool(tool, arguments)).structured_content

            listed = {tool.name for tool in (await client.list_tools()).tools}
            checks["lists its tools"] = listed >= {"remember", "recall", "status"}
            written = await call("remember", content=_MEMORY)
            checks["remembers"] = "id" in written
            found = (await call("recall", query="marmalade sandwich"))["results"]
            checks["recalls"] = [hit["id"] for hit in found] == [written["id"]]
            checks["reports status"] = (await call("status"))["seq"] == written["seq"]
            checks["refuses bad input"] = bool((await client.call_tool("recall", {})).is_error)
