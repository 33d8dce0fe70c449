"""The registry as an MCP server, in both protocol eras."""

import gc
import logging
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import anyio
import mcp_types as types
import msgspec
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from eventstore.caller import Caller, find_checkout
from eventstore.checkout import path_of_url
from eventstore.errors import HindlogError, invalid
from server import guidance
from server.hooks import sessions
from server.registry import Tool, tools_in
from server.schemas import published

if TYPE_CHECKING:
    from server.service import Service

T = TypeVar("T")
Context = ServerRequestContext[Any]

REFUSAL = "hindlog/refusal"  # Stands in for arguments that the SDK could not have parsed.
_RESOURCE_NOT_FOUND = -32002  # Retired in 2026-07-28.
_ROOTS_TIMEOUT_SECONDS = 2
_ALLOCATIONS_A_COLLECTION = 20_000

logger = logging.getLogger("hindlog")


class Callers(Protocol):
    """Who is on the other end, which is all that differs between transports."""

    sets: Sequence[str]

    def offered(self, context: Context) -> list[Tool]: ...

    async def service(self, context: Context) -> "Service": ...


class LocalCaller:
    """The one client of a server on stdio, which shares our machine."""

    def __init__(self, store: Path, sets: Sequence[str], project_root: str | None = None) -> None:
        self._store, self.sets = store, sets
        self._caller = Caller(find_checkout(project_root) if project_root else None)
        self._located = project_root is not None

    def offered(self, context: Context) -> list[Tool]:
        return tools_in(self.sets)

    async def service(self, context: Context) -> "Service":
        self._caller.client = client_name(context) or self._caller.client
        if not self._located:
            workspace = os.environ.get("CLAUDE_PROJECT_DIR") or await _client_root(context)
            self._caller.checkout, self._located = find_checkout(workspace=workspace), True
        worktree = self._caller.checkout.worktree if self._caller.checkout else ""
        hooked = sessions.current(self._store, self._caller.client or "", worktree)
        self._caller.session = hooked or self._caller.session
        return self._service

    def close(self) -> None:
        if "_service" in self.__dict__:
            self._service.store.close()

    @cached_property
    def _service(self) -> "Service":
        """Made on first use, so that the handshake waits for neither imports nor the store."""
        from projections.store import Store
        from server.service import Service

        self._caller.listed = frozenset(tool.name for tool in tools_in(self.sets))
        gc.freeze()  # All that was imported stays, and each collection would walk it again.
        gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
        return Service(Store(self._store, background=True), self._caller)


class McpAdapter:
    """Handlers run to their end without yielding, so a commit is never cancelled halfway."""

    def __init__(self, callers: Callers) -> None:
        self._callers, self._can_follow = callers, guidance.offered(callers.sets)
        self.server: Server[Any] = Server(
            "hindlog",
            version=version("hindlog"),
            instructions=guidance.instructions(self._can_follow),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
        )
        self.server.middleware.clear()  # Its tracing has nowhere to go, and costs every call.

    async def _list_prompts(self, context: Context, params: Any) -> types.ListPromptsResult:
        prompts = guidance.PROMPTS.items()
        return types.ListPromptsResult(
            prompts=[types.Prompt(name=name, description=one.description) for name, one in prompts]
        )

    async def _get_prompt(
        self, context: Context, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        if not (prompt := guidance.PROMPTS.get(params.name)):
            names = ", ".join(guidance.PROMPTS)
            raise MCPError(types.INVALID_PARAMS, f"There is no such prompt. There are: {names}.")
        text = types.TextContent(type="text", text=prompt.text(self._can_follow))
        return types.GetPromptResult(
            description=prompt.description,
            messages=[types.PromptMessage(role="user", content=text)],
        )

    async def _list_tools(self, context: Context, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_listing, self._callers.offered(context))))

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> Any:
        service = await self._callers.service(context)
        reply, failed = answer(service, params.name, params.arguments or {}, "tools/call")
        # Plain values, which the SDK checks as it would a model, but need not first take apart.
        text = {"type": "text", "text": msgspec.json.encode(reply).decode()}
        return {
            "content": [text],
            "structuredContent": reply,
            "isError": failed,
            "resultType": "complete",
        }

    async def _list_resources(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        from server import resources

        service, cursor = await self._callers.service(context), (params and params.cursor) or "0"
        if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 12):
            raise MCPError(types.INVALID_PARAMS, "The cursor is not one that this server gave.")
        try:
            entries, following = _guarded(lambda: resources.page(service, int(cursor)))
        except HindlogError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=u, name=n, mime_type="application/json") for u, n in entries
            ],
            next_cursor=None if following is None else str(following),
        )

    async def _list_templates(
        self, context: Context, params: Any
    ) -> types.ListResourceTemplatesResult:
        from server.resources import RESOURCES

        return types.ListResourceTemplatesResult(
            resource_templates=[
                types.ResourceTemplate(
                    uri_template=r.template,
                    name=r.tool,
                    title=r.title,
                    mime_type="application/json",
                )
                for r in RESOURCES
            ]
        )

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        from server import resources

        service, uri = await self._callers.service(context), str(params.uri)
        try:
            reply = _guarded(lambda: resources.read(service, uri))
        except HindlogError as error:
            failure = service.failure(error, uri, {}, "resources/read")
            missing = error.error_type in ("runtime", "validation", "bootstrap_missing_project")
            is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
            not_found = types.INVALID_PARAMS if is_modern else _RESOURCE_NOT_FOUND
            code = not_found if missing else types.INTERNAL_ERROR
            raise MCPError(code, failure["error"], failure["data"]) from None
        text = msgspec.json.encode(reply).decode()
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=uri, text=text, mime_type="application/json")]
        )


def answer(
    service: "Service", name: str, sent: dict[str, Any], method: str
) -> tuple[dict[str, Any], bool]:
    """A tool's reply or its error, and whether it failed."""
    from server import access

    try:
        if REFUSAL in sent:
            raise invalid(str(sent[REFUSAL]))
        return _guarded(lambda: service.call(name, sent)), False
    except HindlogError as error:
        told = access.as_told(service.caller.grant, error)
        return service.failure(told, name, sent, method), True


def client_name(context: Context) -> str | None:
    client = context.session.client_params
    return client.client_info.name[:200] if client else None


def _listing(tool: Tool) -> types.Tool:
    hints: dict[str, Any] = {"read_only_hint": tool.read_only, "open_world_hint": False}
    if not tool.read_only:
        hints |= {"destructive_hint": tool.destructive, "idempotent_hint": tool.idempotent}
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=published(tool.schema),
        annotations=types.ToolAnnotations(**hints),
    )


def _guarded(work: Callable[[], T]) -> T:
    """A fault of ours fails one call; the server carries on."""
    try:
        return work()
    except HindlogError:
        raise
    except Exception as error:
        logger.exception("A call failed unexpectedly")
        raise HindlogError(
            "internal", f"hindlog failed: {type(error).__name__}: {error}"
        ) from error


async def _client_root(context: Context) -> str | None:
    """The first folder that the client has open, if it is of an era and kind that tells."""
    session = context.session
    if not (
        session.can_send_request
        and session.client_capabilities
        and session.client_capabilities.roots
    ):
        return None
    with anyio.move_on_after(_ROOTS_TIMEOUT_SECONDS):
        try:
            answer = await session.send_request(types.ListRootsRequest(), types.ListRootsResult)
        except (MCPError, ValueError):
            return None
        for root in answer.roots:
            return path_of_url(str(root.uri))
    return None
