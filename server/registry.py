"""A tool is one typed declaration. Its schema, command, help and reference page come from it.

Its arguments are the type of its first parameter, and its description is its docstring. Every
module under `server/tools/` is loaded, so there is no list to add it to.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from typing import Annotated, Any, Final, TypeVar

from msgspec import Meta, Struct

from eventstore import limits
from eventstore.errors import invalid
from replay import plug_ins
from server.schemas import flat_schema

SETS: Final = ("core", "datalaga", "alaya", "memory-engine", "megamemory", "audit")

F = TypeVar("F", bound=Callable[..., Any])


def doc(description: str, clamp: tuple[float, float] | None = None, unlisted: bool = False) -> Meta:
    """Describes an argument. A number outside `clamp` is brought inside it, not refused."""
    extra: dict[str, Any] = {"x-clamp": clamp} if clamp else {}
    return Meta(description=description or None, extra_json_schema=extra | {"x-unlisted": unlisted})


Id = Annotated[str, Meta(max_length=limits.ID_CHARACTERS)]
QueryText = Annotated[str, Meta(max_length=limits.QUERY_CHARACTERS)]
Moment = str | int


class Arguments(Struct, kw_only=True, forbid_unknown_fields=True):
    project_id: Annotated[Id | None, doc("Default: the current project.")] = None


class Read(Arguments, kw_only=True):
    project_id: Annotated[Id | None, doc("Default: the current project. * is all.")] = None
    as_of: Annotated[Moment | None, doc("Answer as of a seq, an ISO time or '3d ago'.")] = None


class Write(Arguments, kw_only=True):
    timestamp: Annotated[str | None, doc("When it happened (ISO). Default: now.")] = None


class Effect(Enum):
    READ = "read"  # run(args, reader)
    WRITE = "write"  # run(args, draft); may return a function of a reader that sees the write
    MANAGE = "manage"  # run(args, service), for work that is more than one record


@dataclass(frozen=True)
class Tool:
    name: str
    run: Callable[[Any, Any], Any]
    arguments: type[Arguments]
    effect: Effect
    sets: tuple[str, ...]
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = False
    reads_files: bool = False  # By a path that the caller gives.
    whole_store: bool = False  # As user SQL does: it cannot be held to some projects.

    @property
    def description(self) -> str:
        return " ".join((self.run.__doc__ or "").split())

    @property
    def needs_listing(self) -> bool:
        """Whether it is refused to a client that was not offered it."""
        return self.destructive or self.reads_files

    @cached_property
    def schema(self) -> dict[str, Any]:
        """With our `x-` keywords, which `schemas.published` takes out."""
        return flat_schema(self.arguments)


_TOOLS: dict[str, Tool] = {}


def _declare(effect: Effect, sets: tuple[str, ...], **traits: bool) -> Callable[[F], F]:
    def register(run: F) -> F:
        arguments = next(iter(inspect.get_annotations(run).values()))
        if run.__name__ in _TOOLS or not set(sets) <= set(SETS):
            raise ValueError(f"{run.__name__} is declared twice, or in an unknown set")
        _TOOLS[run.__name__] = Tool(run.__name__, run, arguments, effect, sets, **traits)
        return run

    return register


def reads(*sets: str, **traits: bool) -> Callable[[F], F]:
    return _declare(Effect.READ, sets, read_only=True, **traits)


def writes(*sets: str, **traits: bool) -> Callable[[F], F]:
    return _declare(Effect.WRITE, sets, **traits)


def manages(*sets: str, **traits: bool) -> Callable[[F], F]:
    return _declare(Effect.MANAGE, sets, **traits)


@cache
def tools() -> dict[str, Tool]:
    plug_ins.modules_in("server.tools", deep=True)  # Each declares its tools as it loads.
    return dict(sorted(_TOOLS.items()))


def parse_sets(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in (*SETS, "all")]:
        raise invalid(f"There is no tool set {unknown[0]!r}. Choose from {', '.join(SETS)}, all.")
    return names


def tools_in(sets: Iterable[str]) -> list[Tool]:
    wanted = set(sets)
    return [tool for tool in tools().values() if "all" in wanted or wanted & set(tool.sets)]
