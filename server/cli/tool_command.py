"""Any tool as a command."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from difflib import get_close_matches
from typing import Any

from eventstore.errors import invalid
from server import schemas
from server.arguments import parse_json
from server.cli.main import command_modules
from server.cli.shell import Shell, as_text, open_input
from server.registry import tools

_INPUT_BYTES = 64 << 20
_MEANT = {"search": ["recall"], "find": ["recall"], "add": ["remember"], "init": ["install"]}


class ToolCommand:
    def __init__(self, name: str) -> None:
        if name not in tools():
            known = [*tools(), *command_modules()]
            close = _MEANT.get(name) or get_close_matches(name[:100], known, n=1)
            guess = "".join(f" Did you mean {other}?" for other in close)
            raise invalid(f"There is no command {name[:100]!r}.{guess} See `hindlog help`.")
        self.tool = tools()[name]
        self.__doc__ = self.tool.description

    def configure(self, parser: ArgumentParser) -> None:
        schema = self.tool.schema
        required = schema["required"]
        parser.add_argument(
            "words",
            nargs="*",
            metavar="VALUE",
            help="".join(f"{name}, " for name in required)
            + ("in this order, in place of their flags; " if required else "")
            + "`-` reads arguments as JSON from standard input",
        )
        for name, argument in schema["properties"].items():
            about = ("Required. " if name in required else "") + schemas.describe(argument)
            parser.add_argument(
                f"--{name.replace('_', '-')}",
                dest=f"argument:{name}",
                action="append",
                metavar=argument["type"].upper().replace("ARRAY", "ITEM"),
                help=SUPPRESS if argument.get("x-unlisted") else about.replace("%", "%%"),
                **({"nargs": "?", "const": "true"} if argument["type"] == "boolean" else {}),  # type: ignore[arg-type]
            )
            if name == "max_results" and "limit" not in schema["properties"]:
                parser.add_argument(
                    "--limit", dest=f"argument:{name}", action="append", help=SUPPRESS
                )
            if "_" in name:
                parser.add_argument(
                    f"--{name}", dest=f"argument:{name}", action="append", help=SUPPRESS
                )
        parser.add_argument("--json", metavar="OBJECT", help="arguments as JSON; flags win over it")

    def arguments(self, options: Namespace, optional: str | None = None) -> dict[str, Any]:
        """Flags beat `--json`, which beats standard input. The schema types every value.

        A word past the required ones fills the `optional` argument.
        """
        sent: dict[str, Any] = {}
        if "-" in options.words:
            if len(piped := open_input("-").read(_INPUT_BYTES + 1)) > _INPUT_BYTES:
                raise invalid(f"Standard input is over the limit of {_INPUT_BYTES >> 20} MiB.")
            sent |= _json_object(piped, "Standard input, which `-` reads for arguments,")
        if options.json is not None:
            sent |= _json_object(as_text(options.json), "--json")
        for name, argument in self.tool.schema["properties"].items():
            if values := [as_text(value) for value in getattr(options, f"argument:{name}") or ()]:
                if len(values) > 1 and argument["type"] != "array":
                    raise invalid(f"--{name.replace('_', '-')} is given more than once.")
                sent[name] = values if len(values) > 1 else values[0]
        words = [as_text(word) for word in options.words if word != "-"]
        unfilled = [name for name in self.tool.schema["required"] if name not in sent]
        unfilled += [optional] if optional and optional not in sent else []
        if len(words) > len(unfilled):
            raise invalid(
                f"{words[len(unfilled)][:80]!r} is one value too many. Quote text that has spaces."
            )
        return sent | dict(zip(unfilled, words, strict=False))

    def run(self, options: Namespace, shell: Shell) -> int:
        shell.print(shell.service.call(self.tool.name, self.arguments(options)))
        return 0


def _json_object(text: str | bytes, name: str) -> dict[str, Any]:
    if not isinstance(value := parse_json(text, name), dict):
        raise invalid(f"{name} must be a JSON object of arguments.")
    return value
