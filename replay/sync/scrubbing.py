"""Taking out of text what must not cross: this machine's paths and name, and secrets."""

import platform
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from eventstore.events import INTERNAL, REFERENCE
from eventstore.masking import Masker
from projections.projects import Project
from projections.reader import known_roots
from projections.snapshot import Snapshot
from replay.sync.path_ends import REST, end_of

# `/api/users` is a route, and stays. A path starts with one of these, or ends in a file's name.
_TOP_FOLDERS = (
    "Applications Library Users Volumes etc home media mnt nix opt private root srv tmp usr var "
    "workspace workspaces"
)
_START = r"(?:(?<![\w/.~*>)\]}$-])|(?<=\s-[A-Za-z])|(?<=\d>)|(?<=\s>)|(?<=://file))"
_END = r"(?![\w-]|\.\w|\\ |%20)"
# Between quotes, a path runs on to the closing one, or to what can only be more of a command.
_QUOTED = (
    r"(?<=(?P<quote>[\"'`]))(?:file://|/[\w.@+-]++/|[A-Za-z]:[\\/]|\\\\[\w.-]{2,}+\\)"
    r"(?>(?:(?!\\?(?P=quote)| (?:-\S|&&|\d?[/<>|]))[^\n:;|]){1,1000})(?=[^\n]{0,1000}?(?P=quote))"
)
_NAMES = frozenset(
    {"project", "entity", "type", "to", "relation", "id", "path", "tool", "via", "author", "client"}
    | {"session", "worktree", "branch", "commit", "batch"}
)
_SHORT = 200


class Scrubber:
    """A path in the checkout becomes relative, one in the home starts with ~, the rest go."""

    def __init__(self, roots: Iterable[str], host: str) -> None:
        own = [str(root) for root in roots if len(Path(root).parts) > 1]
        home = [str(Path.home())] if len(Path.home().parts) > 1 else []
        tops = {*_TOP_FOLDERS.split(), *(p.name for p in Path("/").iterdir())} - {"dev"}
        self._roots, self._tops = own, tops
        self._known = re.compile(rf"{_folders(own + home)}(?:[/\\](?! )|$)")
        self._own = re.compile(rf"{_folders(own)}(?:(?P<inside>[/\\](?=[\w.]))|{_END})")
        self._home = re.compile(_folders(home) + _END)
        self._absolute = re.compile(
            rf"(?:file://|{_START}/{_one_of(tops)}/|(?<!\w)[A-Za-z]:[\\/](?=\w)"
            rf"|(?<![\w\\])\\\\[\w.-]{{2,}}+\\(?=\w)){REST}"
            rf"|(?P<route>{_START}(?>(?:/(?>(?:[\w.@+-]|\\ )+)){{2,}})(?<![.]))"
        )
        names = {name for name in (host, host.partition(".")[0]) if name not in ("", "localhost")}
        self._host = re.compile(rf"(?i)(?<![^\W_]){_one_of(names)}(?![^\W_])")

    @classmethod
    def of(cls, snapshot: Snapshot, project: Project) -> "Scrubber":
        roots = known_roots(snapshot, project)
        return cls(filter(lambda root: Path(root).is_absolute(), roots), platform.node())

    def text(self, text: str) -> str:
        if "/" in text or "\\" in text:
            text = re.sub(_QUOTED, self._quoted, text)
            text = self._own.sub(_relative, "".join(self._without_spaced_paths(text)))
            text = self._home.sub("~", text)
            text = self._absolute.sub(lambda path: self._elsewhere(path[0]), text)
        return self._host.sub("[HOST]", text)

    def value(self, value: Any) -> Any:
        return _each_text(value, self.text)

    def _quoted(self, match: re.Match[str]) -> str:
        path = match[0]
        return path if " " not in path or self._known.match(path) else self._elsewhere(path)

    def _without_spaced_paths(self, text: str) -> Iterator[str]:
        """These go first, since `/code/app copy/a.py` is not in `/code/app`."""
        done = 0
        while first := self._absolute.search(text, done):
            likely_whole = bool(first["route"] or self._known.match(first[0]))
            end = end_of(text, *first.span(), self._roots, likely_whole)
            path = text[first.start() : end]
            if end > first.end() and not self._known.match(path):
                # Its last words may be a folder's name, and then a file that lies elsewhere.
                path = self._elsewhere(path, keeps_name=" " not in re.split(r"[/\\]", path)[-1])
            yield text[done : first.start()] + path
            done = end
        yield text[done:]

    def _elsewhere(self, path: str, keeps_name: bool = True) -> str:
        parts = re.split(r"/|\\(?! )", path)
        # /home/ada.lovelace ends in what looks like a file's name, but is a person's.
        is_home = parts[-2].lower() in ("home", "users")
        if re.fullmatch(r".+\.[A-Za-z]\w{0,7}", parts[-1]) and not is_home:
            return f"[PATH]/{parts[-1]}" if keeps_name else "[PATH]"
        is_route = not parts[0] and parts[1] and parts[1] not in self._tops
        return path if is_route else "[PATH]"


def _one_of(texts: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(texts, key=len, reverse=True))) or '(?!)'})"


def _folders(paths: list[str]) -> str:
    posix = [Path(path).as_posix() for path in paths]
    escaped = [path.replace(" ", "\\ ") for path in posix]
    return f"(?:file://|{_START}){_one_of({*paths, *posix, *escaped, *map(quote, posix)})}"


def _relative(match: re.Match[str]) -> str:
    return "" if match["inside"] else "."


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    return value


@lru_cache(maxsize=4096)
def _is_plain(name: str) -> bool:
    """Most of an event is names and provenance that the one before it had too."""
    return Masker().text(name, by_context=False) == name


def masked(body: dict[str, Any], masker: Masker) -> dict[str, Any]:
    """A body as a local write would have logged it. In a name, only a secret's shape tells."""

    def name(value: Any) -> Any:
        if isinstance(value, str) and len(value) < _SHORT and _is_plain(value):
            return value
        return _each_text(value, lambda text: masker.text(text, by_context=False))

    def part(key: str, value: Any) -> Any:
        if key in ("fields", "by") and isinstance(value, dict):
            return masked(value, masker)
        if key == "links" and isinstance(value, list):
            return [masked(v, masker) if isinstance(v, dict) else masker.value(v) for v in value]
        is_name = key in _NAMES or key.startswith((REFERENCE, INTERNAL))
        return name(value) if is_name else masker.keyed(key, value)

    return {name(key): part(key, value) for key, value in body.items()}
