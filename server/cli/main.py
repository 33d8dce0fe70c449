"""`hindlog`: find the command, run it, and turn any failure into a message and an exit status."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from eventstore.errors import HindlogError, invalid
from replay import plug_ins
from server.cli.shell import Shell
from server.cli.terminal import tell

FORMATS = ("table", "json", "edn")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise invalid(f"{message}. See `{self.prog} --help`.")


def command_modules() -> dict[str, str]:
    names = plug_ins.names_in("server.cli.commands")
    return {name.rpartition(".")[2].removesuffix("_"): name for name in names}


def load_command(name: str) -> Any:
    """A module of `commands`, or a tool that is made to look like one."""
    if module := command_modules().get(name):
        return importlib.import_module(module)
    from server.cli.tool_command import ToolCommand

    return ToolCommand(name.replace("-", "_"))


def parser_for(name: str, command: Any) -> Parser:
    parser = Parser(
        prog=f"hindlog {name}", description=command.__doc__.replace("%", "%%"), allow_abbrev=False
    )
    command.configure(parser)
    _add_common(parser.add_argument_group("common options"), getattr(command, "FORMATS", FORMATS))
    return parser


def _add_common(group: Any, formats: Sequence[str] | None) -> None:
    group.add_argument("--store", metavar="DIR", help="default: $HINDLOG_STORE, or the user's own")
    group.add_argument("--project-root", metavar="DIR", help="default: the repository around here")
    group.add_argument("-f", "--format", choices=formats, help="how to print the result")
    group.add_argument("-y", "--yes", action="store_true", help="answer yes to any prompt")


def _split(words: list[str]) -> tuple[str, list[str]]:
    """The command's name and its words. Common options may stand before the name."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        if words[at] in ("-h", "--help", "-v", "--version"):
            return ("help" if "h" in words[at] else "version"), []
        at += 1 if "=" in words[at] or words[at] in ("-y", "--yes") else 2
    return (words[at], words[:at] + words[at + 1 :]) if at < len(words) else ("help", [])


def run(words: list[str]) -> int:
    name, rest = _split(words)
    command = load_command(name)
    options = parser_for(name, command).parse_intermixed_args(rest)
    with Shell(options) as shell:
        status: int = command.run(options, shell)
    sys.stdout.flush()
    return status


def main() -> int:
    # Text is UTF-8 on the way in and out, whatever the locale says. Line ends stay as written.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        return run(sys.argv[1:])
    except HindlogError as error:
        message = " ".join(filter(None, (str(error), error.data.get("hint"))))
        tell(f"hindlog: {message}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("HINDLOG_DEBUG"):
            raise
        tell(f"hindlog: {type(error).__name__}: {error} (HINDLOG_DEBUG=1 shows where)")
    return 1
