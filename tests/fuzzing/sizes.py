"""Input just under each limit, in the shapes that make patterns and loops slow; and far over."""

import cases

from eventstore import limits, times
from server.hooks import command
from server.registry import tools

from .mutation import words
from .tools import checked_call

_MOTIFS = [
    *words("a a. a/ a- A aA _ 1 1. : ( [ { < ` * # \\ \" ' = é 認 a@ a: $ > | &&"),
    " ",
    "\n",
]
_MOTIFS += [
    "a ",
    "- a\n",
    "# a\n",
    "not ",
    "a.py:1 ",
    "password=",
    "token: a ",
    "Error: a\n",
    "\x1b[",
]
_MOTIFS += [
    "secrets/",
    "a. B",
    "-----BEGIN ",
    "x://a:",
    "Bearer ",
    "[a](",
    "> - ",
    "\r",
    "1 days ago ",
]


def _text(rng, size):
    if rng.random() < 0.2:  # No two words alike.
        return " ".join(f"w{n:x}" + rng.choice(["", ".", ".py"]) for n in range(size // 5))[:size]
    motif = rng.choice(_MOTIFS)
    return "a" + (motif * size)[: size - 2] + "a"


def _filled(rng, schema, excess):
    """The largest values of one argument: the first that a tool takes is near its limit."""
    if schema["type"] == "array":
        item = schema["items"]
        count = limits.LIST_ITEMS * excess
        if "properties" in item:
            return [[dict.fromkeys(item["required"], f"m{n} is {n % 7}") for n in range(count)]]
        if excess == 1 and rng.random() < 0.3:
            return [[_text(rng, limits.ID_CHARACTERS)]]
        return [[item.get("enum", [f"m{n}.py"])[0] for n in range(count)]]
    if schema["type"] == "object":
        return [{f"k{n}": f"m{n}" for n in range(limits.LIST_ITEMS * excess)}]
    sizes = (limits.TEXT_CHARACTERS, limits.QUERY_CHARACTERS, limits.ID_CHARACTERS)
    return [_text(rng, size * excess) for size in sizes[: 3 if excess == 1 else 1]]


def large_arguments(trial):
    rng, memory = trial.rng, trial.memory
    choices = [
        (tool, name, schema)
        for tool in tools().values()
        for name, schema in tool.schema["properties"].items()
        if tool.name in cases.TOOLS and "enum" not in schema
        if schema["type"] in ("string", "array", "object")
        if name not in ("project_id", "as_of", "timestamp", "provenance")
    ]
    for number, (tool, name, schema) in enumerate(rng.sample(choices, 8)):
        usual = cases.TOOLS[tool.name](f"n{number}", lambda t, sent: memory.call(t, **sent))
        for value in _filled(rng, schema, excess=10):
            with trial.trying((tool.name, name)):
                assert "the limit is" in memory.refused(tool.name, **usual | {name: value})["error"]
        for value in _filled(rng, schema, excess=1):
            if checked_call(trial, tool.name, {name: value} | usual | {name: value}) is not None:
                break
    checked_call(trial, "maintain", {})
    checked_call(trial, "retrieve_agent_context", cases.task("a"))
    trial.check_store()


def large_files(trial):
    rng, memory, size = trial.rng, trial.memory, limits.TEXT_CHARACTERS
    (path := trial.scratch / "AGENTS.md").write_text(text := _text(rng, size - 10), "utf-8")
    with trial.trying((path.name, text[:20])):
        memory.take_in(path)
    source = trial.root / f"large.{rng.choice(['py', 'md', 'js', 'txt', 'json', 'c'])}"
    source.write_text(text := _text(rng, size), "utf-8")
    with trial.trying((source.name, text[:20])):
        memory.refresh_project_knowledge()
        memory.remember(content="It is large", about=[source.name])
    source.unlink()
    sent = {"session_id": "s", "cwd": str(trial.root), "hook_event_name": "SessionStart"}
    command.answer(sent, "claude-code", str(memory.path), times.now())
    for event, tool in (
        ("UserPromptSubmit", ""),
        ("PostToolUseFailure", "Bash"),
        ("PostToolUse", "Edit"),
    ):
        text = _text(rng, 5 * size)
        given = {"command": text, "file_path": "a.py", "old_string": "a", "new_string": text}
        sent |= {"hook_event_name": event, "tool_name": tool, "tool_input": given}
        with trial.trying((event, text[:20])):
            command.answer(
                sent | {"prompt": text, "error": text}, "claude-code", str(memory.path), times.now()
            )
    trial.check_store()
