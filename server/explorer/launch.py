"""Listening on loopback, and opening the page."""

import errno
import socket
import sys
import threading
import webbrowser
from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

from eventstore.errors import invalid, storage_errors
from server.cli.terminal import tell
from server.http.listening import listen

if TYPE_CHECKING:
    from eventstore.caller import Caller
    from server.cli.shell import Shell

_PORT, _PORTS_TRIED = 4321, 100
_WAIT = 40  # Seconds, on being stopped, for a request that is under way and cannot be cut short.


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, default=_PORT, help=f"or the next free one; default: {_PORT}"
    )
    parser.add_argument("--no-open", action="store_true", help="print the address, open no browser")


def serve(shell: "Shell", path: Path, caller: "Caller") -> None:
    """Until the process is interrupted."""
    import uvicorn

    from projections.analytics import sandbox
    from projections.store import Store
    from server.cli.shell import progress_bar
    from server.explorer.app import Explorer

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            sandbox.stopping.set()
            await super().shutdown(sockets)

    with (
        _listen(shell.options.port) as listener,
        Store(path, progress_bar, background=True) as store,
    ):
        store.read(lambda _: None)  # A store that cannot be read is reported here, not in the page.
        explorer = Explorer(store, caller, listener.getsockname()[1])
        shell.print({"explorer": explorer.url})
        sys.stdout.flush()
        if sys.stdout.isatty() and not shell.options.no_open:
            opening = threading.Thread(target=webbrowser.open, args=[explorer.url_for_launch])
            opening.daemon = True
            opening.start()
        config = uvicorn.Config(
            explorer,
            log_level="warning",
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=_WAIT,
        )
        Server(config).run([listener])


def _listen(wanted: int) -> socket.socket:
    if not 0 <= wanted < 2**16:
        raise invalid("--port is from 0 to 65535.")
    ports = range(wanted, min(wanted + _PORTS_TRIED, 2**16))
    for port in ports:
        with storage_errors(f"listen on port {port}"):
            try:
                listener = listen("127.0.0.1", port)
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                raise
        if port != wanted:
            tell(f"Port {wanted} is busy, so this is on {port}.")
        return listener
    raise invalid(f"Ports {wanted} to {ports[-1]} are busy. Choose another with --port.")
