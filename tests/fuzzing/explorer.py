"""The explorer's routes, called in process with what a server would hand them."""

import json
import logging
from urllib.parse import unquote, urlsplit

import anyio

from server.explorer.app import TOOLS, Explorer
from server.registry import tools

from .mutation import TEXTS, changed_bytes, changed_text, words
from .tools import Arguments

_PAGES = ["", *words("index.html main.js styles/base.css parts parts/ vendor/d3.js api api/ api/x")]
_HEADERS = {
    "host": ["localhost:4321"],
    "origin": ["http://localhost:4321", "null"],
    "content-length": ["0", "7"],
    "content-type": ["application/json", "text/plain; charset=utf-16"],
    "range": ["bytes=0-9", "bytes=5-1,-3", "bytes=0-1,4-5"],
    "if-range": ['"a"'],
    "if-none-match": ['W/"a", *'],
    "if-modified-since": ["Mon, 04 Jan 2027 15:57:18 GMT"],
}


def explorer_routes(trial):
    rng, memory, arguments = trial.rng, trial.memory, Arguments(trial.rng)
    explorer = Explorer(memory.store, memory.service.caller, 4321)
    logging.getLogger("mcp.server.transport_security").disabled = True
    home = urlsplit(explorer.url).path
    for _ in range(120):
        method, path, body = "GET", home + rng.choice(_PAGES), b""
        if rng.random() < 0.6:
            name = rng.choice([*sorted(TOOLS), "sql.csv", "sql.csv", "purge"])
            sent = arguments.call(tools()[name.removesuffix(".csv")], memory)
            method, path, body = "POST", f"{home}api/{name}", json.dumps(sent).encode()
        headers = {"host": "127.0.0.1:4321"}
        match rng.randrange(8):
            case 0:
                path = changed_text(rng, path)
            case 1:
                path += rng.choice(["", "/", "?"]) + rng.choice([*TEXTS, "%00", "%ff", "%2e%2e"])
            case 2:
                method = rng.choice(words("GET HEAD POST PUT OPTIONS"))
            case 3:
                body = changed_bytes(rng, body)
            case 4 | 5:
                for header in rng.sample(list(_HEADERS), 2):
                    usual = rng.choice(_HEADERS[header])
                    headers[header] = rng.choice([usual, changed_text(rng, usual)])
        with trial.trying((method, path, headers, body := trial.inside(body))):
            status, kind, reply = anyio.run(_request, explorer, method, path, headers, body)
            assert status < 500 and (status >= 400 or path.startswith(home[:-1])), status
            if kind == b"application/json":
                reply = json.loads(reply)
                assert reply.get("error_type") != "internal", reply
                arguments.note(reply)
            trial.counts["refused"] += status >= 400 or (type(reply) is dict and "error" in reply)
    explorer._scanner.store.close(tidy=False)
    trial.check_store()


async def _request(app, method, target, headers, body):
    raw, _, query = target.encode(errors="replace").partition(b"?")
    scope = {"type": "http", "asgi": {"spec_version": "2.4"}, "scheme": "http", "method": method}
    scope |= {"path": unquote(raw), "raw_path": raw, "query_string": query}
    scope["headers"] = [(k.encode(), v.encode(errors="replace")) for k, v in headers.items()]
    said = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        said.append(message)

    await app(scope, receive, send)
    start, *parts = said
    kind = dict(start["headers"]).get(b"content-type")
    return start["status"], kind, b"".join(part.get("body", b"") for part in parts)
