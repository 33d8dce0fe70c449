"""The log's events, newest first. With --follow, new ones as they come."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

import msgspec

from server.cli import audit_views
from server.cli.shell import Shell
from server.cli.terminal import visible
from server.cli.tool_command import ToolCommand

if TYPE_CHECKING:
    from projections.snapshot import Snapshot

_POLL_SECONDS = 0.2


def configure(parser: ArgumentParser) -> None:
    ToolCommand("log").configure(parser)
    parser.add_argument(
        "--follow", action="store_true", help="keep printing; with -f json, one event a line"
    )


def run(options: Namespace, shell: Shell) -> int:
    sent = ToolCommand("log").arguments(options)
    if not options.follow:
        reply = shell.service.call("log", sent)
        return audit_views.show(shell, reply, _lines(reply["events"]))
    for events in _following(shell, sent):
        as_json = (msgspec.json.encode(event).decode() for event in events)
        for line in as_json if options.format == "json" else map(visible, _lines(events)):
            print(line)
        sys.stdout.flush()
    return 0


def _following(shell: Shell, sent: dict[str, Any]) -> Iterator[list[dict[str, Any]]]:
    """Oldest first. Not through the tool, whose reply is bounded: no event may be passed over."""
    from eventstore.errors import invalid
    from projections.audit import trail
    from projections.reader import Reader
    from server import arguments
    from server.tools.audit.log import described, wanted

    args: Any = arguments.decode(shell.service.tool("log"), sent)
    if args.as_of is not None or args.until is not None:
        raise invalid("--follow has no end, so it takes neither --as-of nor --until.")
    seen: int | None = None

    def news(snapshot: "Snapshot") -> tuple[int, list[dict[str, Any]]]:
        if snapshot.seq == seen:
            return snapshot.seq, []
        reader = Reader(snapshot, shell.caller, args.project_id)
        chosen = wanted(args, reader)
        if seen is not None:
            chosen.after_seq = seen
        limit = args.limit if seen is None and args.since is None else None
        events = trail.read(snapshot, trail.matching(snapshot, chosen, limit)[::-1])
        return snapshot.seq, msgspec.to_builtins([described(reader, event) for event in events])

    while True:
        seen, events = shell.store.read(news)
        yield events
        time.sleep(_POLL_SECONDS)


def _lines(events: Iterable[dict[str, Any]]) -> Iterator[str]:
    for who, written in groupby(events, audit_views.heading):
        yield who
        for event in written:
            what = "(purged)" if event.get("erased") else event.get("entity")
            yield "  " + "  ".join(filter(None, (f"{event['kind']:<9}", what, event.get("text"))))
