"""Editing JSON with comments and trailing commas, so that every other byte stays.

tree-sitter gives each member's place. `remove` undoes `put` exactly.
"""

import json
import re
from typing import Any

import tree_sitter_json
from tree_sitter import Language, Node, Parser

Keys = tuple[str | int, ...]

# A string or comment that never closes is matched too, or each quote in it would start a search.
_STRING = r'"(?>(?:[^"\\\n]++|\\.)*)"?'
_COMMENT = re.compile(rf"//[^\n]*|/\*[\s\S]*?\*/|({_STRING}|/\*[\s\S]*)")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[]}}])")


def loads(text: str) -> Any:
    """A file with no value in it counts as an empty object. Raises ValueError."""
    plain = _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))
    return json.loads(plain) if plain.strip() else {}


def put(text: str, keys: Keys, value: Any) -> str:
    """Set a member, making the objects on the way. An index past a list's end appends."""
    if not _blanked(_COMMENT, text).strip():
        text += "{}\n" if text.endswith("\n") or not text else "\n{}\n"  # Not into a comment.
    source = _Source(text)
    node, depth = source.deepest(keys)
    if depth == len(keys):
        rendered = source.rendered(value, source.indent_at(node.start_byte))
        return text[: node.start_byte] + rendered + text[node.end_byte :]
    for key in reversed(keys[depth + 1 :]):
        value = {key: value} if isinstance(key, str) else [value]
    return source.appended(node, keys[depth], value)


def remove(text: str, keys: Keys) -> str:
    """Take a member out, with its comma and the space before it."""
    source = _Source(text)
    node, _ = source.deepest(keys)
    member = node.parent if isinstance(keys[-1], str) and node.parent else node
    start, end = member.start_byte, member.end_byte
    before, after = text[:start], text[end:]
    if (comma := source.comma_after(end)) is not None:
        after = text[end:comma] + text[comma + 1 :]
    elif (bare := source.bare[:start].rstrip()).endswith(","):
        before = text[: len(bare) - 1] + text[len(bare) : start]
    # What follows on its line must not end up in a comment on the line above.
    joins_lines = "\n" in before[len(before.rstrip()) :] and after.partition("\n")[0].strip()
    return (before if joins_lines else before.rstrip()) + after


def written(text: str, keys: Keys) -> str:
    """A value as the file spells it."""
    node, _ = _Source(text).deepest(keys)
    return text[node.start_byte : node.end_byte]


def respell(text: str, keys: Keys, spelling: str) -> str:
    node, _ = _Source(text).deepest(keys)
    return text[: node.start_byte] + spelling + text[node.end_byte :]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Spaces for what matches outside strings, so that offsets and line numbers hold."""
    return pattern.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)


class _Source:
    def __init__(self, text: str) -> None:
        self.text, self.bare = text, _blanked(_COMMENT, text)
        # One byte a character, so that the tree's offsets are the text's.
        plain = _blanked(_TRAILING_COMMA, self.bare).encode("ascii", "replace")
        parser = Parser(Language(tree_sitter_json.language()))
        self.tree = parser.parse(plain.replace(b"+", b"-"))  # The grammar lacks 1e+2.
        if self.tree.root_node.has_error:
            raise ValueError("it is not JSON")
        indented = re.search(r'^([ \t]+)"', self.bare, re.MULTILINE)
        self.step = indented[1] if indented else "  "

    def deepest(self, keys: Keys) -> tuple[Node, int]:
        """The last value on the way that exists, and how many keys lead to it."""
        node = self.tree.root_node.named_children[0]
        for depth, key in enumerate(keys):
            members: dict[str | int, Node] = {}
            for index, child in enumerate(node.named_children):
                if child.type == "pair":
                    name, value = child.named_children
                    members[json.loads(self.text[name.start_byte : name.end_byte])] = value
                else:
                    members[index] = child
            if key not in members:
                return node, depth
            node = members[key]
        return node, len(keys)

    def comma_after(self, offset: int) -> int | None:
        found = re.compile(r"\s*,").match(self.bare, offset)
        return found.end() - 1 if found else None

    def indent_at(self, offset: int) -> str:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip())]

    def rendered(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self.step, ensure_ascii=False).replace("\n", f"\n{indent}")

    def appended(self, container: Node, key: str | int, value: Any) -> str:
        text, close = self.text, container.end_byte - 1
        end = len(text[:close].rstrip())  # Past any comments, which stay with what they follow.
        label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        outer, members = self.indent_at(container.start_byte), container.named_children
        closes_inline, is_blank = "\n" not in text[end:close], end == container.start_byte + 1
        if closes_inline and not is_blank:
            member = f" {label}{json.dumps(value, ensure_ascii=False)}"
        else:
            indent = self.indent_at(members[-1].start_byte) if members else outer + self.step
            member = f"\n{indent}{label}{self.rendered(value, indent)}"
        if is_blank and closes_inline:
            return f"{text[:end]}{member}\n{outer}{text[close:]}"
        if not members:
            return text[:end] + member + text[end:]
        last = members[-1].end_byte
        if self.comma_after(last) is not None:
            return f"{text[:end]}{member},{text[end:]}"
        return f"{text[:last]},{text[last:end]}{member}{text[end:]}"
