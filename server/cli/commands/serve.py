"""Serve MCP on standard input and output, or over HTTP."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from eventstore.errors import invalid, storage_errors
from server.cli.shell import Shell, exit_on_terminate
from server.cli.terminal import tell
from server.registry import SETS, parse_sets

_HOST, _PORT = "127.0.0.1", 8742
_HTTP_OPTIONS = ("host", "port", "allow_host", "allow_origin", "tls_cert", "tls_key")
_SHUTDOWN_SECONDS = 2  # An open event stream would otherwise hold the server for ever.


def configure(parser: ArgumentParser) -> None:
    choices = ", ".join((*SETS, "all"))
    parser.add_argument(
        "--tools", default="core", metavar="SET,…", help=f"{choices}; default: core"
    )
    http = parser.add_argument_group("over HTTP, where every request needs a token")
    http.add_argument("--http", action="store_true", help="serve /mcp, /api/TOOL, /openapi.json")
    http.add_argument("--host", help=f"the address to bind; default: {_HOST}")
    http.add_argument("--port", type=int, help=f"0 picks a free one; default: {_PORT}")
    http.add_argument(
        "--allow-host", action="append", metavar="NAME", help="a name that clients reach it by"
    )
    http.add_argument(
        "--allow-origin", action="append", metavar="URL", help="an Origin header to accept"
    )
    http.add_argument("--tls-cert", metavar="FILE", help="a PEM certificate chain, for HTTPS")
    http.add_argument("--tls-key", metavar="FILE", help="its key, if that is a file of its own")


def run(options: Namespace, shell: Shell) -> int:
    sets = parse_sets(options.tools)
    if options.http:
        exit_on_terminate()
        _serve_http(options, shell, sets)
    elif given := [name for name in _HTTP_OPTIONS if getattr(options, name) is not None]:
        raise invalid(f"--{given[0].replace('_', '-')} goes with --http.")
    else:
        _serve_stdio(options, shell, sets)
    return 0


def _end_at_once(*_: object) -> None:
    """An exception in the midst of the event loop can leave it spinning, and being killed is safe."""
    try:
        import psutil

        for child in psutil.Process().children():  # A query's process does not watch for our end.
            with suppress(psutil.Error):
                child.kill()
    finally:
        os._exit(0)


def _serve_stdio(options: Namespace, shell: Shell, sets: list[str]) -> None:
    signal.signal(signal.SIGTERM, _end_at_once)
    import anyio

    from server import stdio
    from server.mcp_server import LocalCaller, McpAdapter

    caller = LocalCaller(shell.store_path, sets, options.project_root)
    try:
        anyio.run(stdio.serve, McpAdapter(caller).server)
    finally:
        caller.close()


def _serve_http(options: Namespace, shell: Shell, sets: list[str]) -> None:
    import ipaddress

    import uvicorn

    from projections.store import Store
    from server.http.app import RemoteCallers, allowing, create_app
    from server.http.home import project_key
    from server.http.listening import listen
    from server.http.tokens import Tokens

    host, port = (
        (options.host or _HOST).strip("[]"),
        _PORT if options.port is None else options.port,
    )
    if not 0 <= port < 2**16:
        raise invalid("--port is from 0 to 65535.")
    if options.tls_key and not options.tls_cert:
        raise invalid("--tls-key needs --tls-cert.")
    name = f"[{host}]" if ":" in host else host
    with storage_errors(f"listen on {name}:{port}"):
        listener = listen(host, port)
    with listener, Store(shell.store_path, background=True) as store:
        callers = RemoteCallers(store, sets, project_key(store, shell.caller))
        security = allowing([name, *(options.allow_host or ())], options.allow_origin or ())
        config = uvicorn.Config(
            create_app(callers, security),
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
        )
        with storage_errors("load the certificate"):
            config.load()
        address, port = listener.getsockname()[:2]
        url = f"{'https' if options.tls_cert else 'http'}://{name}:{port}"
        started = {"mcp": f"{url}/mcp", "openapi": f"{url}/openapi.json"}
        if not (tokens := Tokens(store.path)).all():
            started["token"] = tokens.create("default")
            tell("Keep the token now: it cannot be shown again.")
        if not (options.tls_cert or ipaddress.ip_address(address).is_loopback):
            tell("Without --tls-cert, tokens cross the network in the clear.")
        shell.print(started)
        sys.stdout.flush()
        uvicorn.Server(config).run([listener])
