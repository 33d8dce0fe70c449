"""Pure descriptions of the entities that tools, hooks and importers all write."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

FILE_PREFIX = "file:"


class Description(NamedTuple):
    key: str
    type: str
    fields: dict[str, Any]


def canonical_path(path: str, roots: Iterable[str] = ()) -> str:
    """One spelling for a path: forward slashes, no detours, relative to the root it is under."""
    normal = _normal(path)
    for root in sorted(map(_normal, roots), key=len, reverse=True):
        if normal == root or normal.startswith(f"{root}/"):
            return normal[len(root) + 1 :] or "."
    return normal


def _normal(path: str) -> str:
    normal = posixpath.normpath(unicodedata.normalize("NFC", path.strip().replace("\\", "/")))
    # Editors on Windows write a drive as c:, and git as C:.
    return normal[0].upper() + normal[1:] if normal[1:3] == ":/" else normal


def file_key(path: str) -> str:
    """A file is one entity per project and path, whichever id it is asked for by."""
    return f"{FILE_PREFIX}{path}"


def file(project_id: str, path: str) -> Description:
    fields = {
        "id": f"{FILE_PREFIX}{project_id}:{path}",
        "name": posixpath.basename(path),
        "path": path,
    }
    return Description(file_key(path), "file", fields)


def symbol(path: str, name: str) -> Description:
    return Description(f"symbol:{path}#{name}", "symbol", {"name": name, "@file": file_key(path)})


def cited_symbol(reference: str) -> tuple[str, str] | None:
    """The path and name in `src/a.py#Class.method`, `src/a.py::name` or `symbol:src/a.py#name`."""
    cited = re.fullmatch(r"(?:symbol:([^#]+)#|([^#]+?\.\w+)(?:#|::))([^/]+)", reference.strip())
    return (cited[1] or cited[2], cited[3]) if cited else None


def session(session_id: str) -> Description:
    return Description(session_id, "session", {})


def run_fields(command: str, exit_code: int | None) -> dict[str, Any]:
    status = "unknown" if exit_code is None else "failed" if exit_code else "success"
    name = " ".join(command.split(maxsplit=3)[:3])[:200]
    return {"name": name, "command": command, "exit_code": exit_code, "status": status}


def is_compound(command: str) -> bool:
    """Whether a shell would run more than one command. Quoted operators are plain text."""
    bare = re.sub(r"""(?s)\\.|'[^']*+(?:'|$)|"(?>(?:[^"\\]++|\\.?)*)(?:"|$)""", "x", command)
    return bool(re.search(r"&&|[|;]", bare))
