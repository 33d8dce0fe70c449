"""What a source file defines, by tree-sitter."""

import importlib
import posixpath
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Final, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

# In each query, @function is kept whole, @type is split into its members, @scope only qualifies
# the names inside it, and @value is a constant or variable.
_SCRIPT = """
[(function_declaration) (generator_function_declaration) (method_definition)] @function
(function_expression name: (_)) @function
(variable_declarator value: [(arrow_function) (function_expression)]) @function
(assignment_expression right: [(arrow_function) (function_expression)]) @function
(pair value: [(arrow_function) (function_expression)]) @function
(class_declaration) @type
(program (_ (variable_declarator) @value))
(export_statement (_ (variable_declarator) @value))
"""
_TYPESCRIPT = f"""{_SCRIPT}
[(function_signature) (interface_declaration) (enum_declaration) (type_alias_declaration)] @function
(public_field_definition value: (arrow_function)) @function
[(abstract_class_declaration) (internal_module)] @type
"""
_C = """
[(function_definition) (type_definition) (preproc_function_def) (enum_specifier body: (_))] @function
[(struct_specifier body: (_)) (union_specifier body: (_))] @type
[(preproc_def) (translation_unit (declaration (init_declarator) @value))] @value
"""
_QUERIES: Final = {
    "python": """(function_definition) @function (class_definition) @type
        (module (expression_statement (assignment left: (identifier)) @value))""",
    "javascript": f"{_SCRIPT} (field_definition value: (arrow_function)) @function",
    "typescript": _TYPESCRIPT,
    "tsx": _TYPESCRIPT,
    "go": """[(function_declaration) (method_declaration) (type_spec) (type_alias)] @function
        (const_spec) @value (source_file (var_declaration (var_spec) @value))""",
    "rust": """[(function_item) (function_signature_item) (struct_item) (enum_item) (union_item)
        (type_item) (macro_definition)] @function [(trait_item) (mod_item body: (_))] @type
        (impl_item) @scope [(const_item) (static_item)] @value""",
    "java": """[(method_declaration) (constructor_declaration)] @function
        [(class_declaration) (interface_declaration) (enum_declaration) (record_declaration)
        (annotation_type_declaration)] @type (field_declaration) @value""",
    "c": _C,
    "cpp": f"""{_C} (class_specifier body: (_)) @type (namespace_definition) @scope
        (alias_declaration) @value""",
}
_SUFFIXES: Final = {
    "python": "py pyi pyw",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "c": "c",
    "cpp": "h cc cpp cxx c++ hh hpp hxx ipp inl cu cuh",
}
_LANGUAGES: Final = {f".{s}": name for name, all_ in _SUFFIXES.items() for s in all_.split()}

# A parent that is part of the definition, such as its decorators or `export`.
_WRAPPERS = frozenset(
    {"decorated_definition", "export_statement", "template_declaration", "expression_statement"}
    | {"lexical_declaration", "variable_declaration", "type_declaration", "declaration"}
)
_NAME_FIELDS = ("name", "declarator", "left", "key", "property")
_NAME_CHARACTERS = 200


class Definition(NamedTuple):
    names: tuple[str, ...]  # Its own last, after those of what it is inside.
    kind: str  # As in the queries.
    node: "Node"  # With its wrappers.
    parent: "Definition | None"
    qualified: str
    start: int  # Lines from 0, and past the end.
    end: int


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(posixpath.splitext(path)[1].lower())


def parse(language: str, text: str) -> "Node":
    """Always gives a tree. Its `has_error` says whether some of the text was not understood."""
    from tree_sitter import Parser

    return Parser(grammar(language)).parse(text.encode()).root_node


def definitions(language: str, root: "Node") -> list[Definition]:
    """In order of position, each before those inside it."""
    from tree_sitter import QueryCursor

    cursor = QueryCursor(_query(language))
    cursor.set_max_start_depth(100)  # Generated code can nest so deep that a query takes minutes.
    captured = cursor.captures(root)
    kinds = {n: k for k in ("value", "scope", "type", "function") for n in captured.get(k, ())}
    found: list[Definition] = []
    parent = None
    for node in sorted(kinds, key=lambda node: (node.start_byte, -node.end_byte)):
        while parent and parent.node.end_byte <= node.start_byte:
            parent = parent.parent
        if names := _names(node):
            if parent and parent.names[-1:] == names and parent.kind != "type":
                continue  # As in `const f = function f() {}`.
            names, whole = parent.names + names if parent else names, _with_wrappers(node)
            (start, _), (end, column) = whole.start_point, whole.end_point
            parent = Definition(
                names, kinds[node], whole, parent, ".".join(names), start, end + bool(column)
            )
            found.append(parent)
    return found


def endings(qualified: str) -> Iterator[str]:
    """`a.b.c`, `b.c` and `c`: the ways to name one definition, the most exact first."""
    while qualified:
        yield qualified
        qualified = qualified.partition(".")[2]


@cache
def grammar(language: str) -> "Language":
    from tree_sitter import Language

    if language in ("typescript", "tsx"):
        module, name = "tree_sitter_typescript", f"language_{language}"
    else:
        module, name = f"tree_sitter_{language}", "language"
    return Language(getattr(importlib.import_module(module), name)())


@cache
def _query(language: str) -> "Query":
    from tree_sitter import Query

    return Query(grammar(language), _QUERIES[language])


def _names(node: "Node") -> tuple[str, ...]:
    """More than one where it names its owner too: `Cache::get`, `func (c *Cache) Get`."""
    name = node.child_by_field_name("name")
    if name and name.type == "identifier":  # As for nearly all, and this is a hot path.
        return (_text(name),)
    name = _field(node, "type") if node.type == "impl_item" else _field(node, *_NAME_FIELDS)
    while name and (name.type.endswith("declarator") or name.type.startswith("generic_type")):
        name = _field(name, "declarator", "name", "type") or next(iter(name.named_children), None)
    if not name or name.type.endswith("pattern"):
        return ()
    text = _text(name)
    if (receiver := _field(node, "receiver")) and receiver.named_children:
        owner = _field(receiver.named_children[0], "type")
        text = f"{_text(owner).partition('[')[0]}.{text}" if owner else text
    if text.isidentifier():
        return (text,)
    parts = (part.partition("<")[0].strip("*&'\" ") for part in text.replace("::", ".").split("."))
    unsaid = ("", "prototype", "this", "module", "exports")
    return tuple("".join(part.split()) for part in parts if part not in unsaid)


def _field(node: "Node", *names: str) -> "Node | None":
    return next(filter(None, map(node.child_by_field_name, names)), None)


def _text(node: "Node") -> str:
    return (node.text or b"")[:_NAME_CHARACTERS].decode(errors="ignore")


def _with_wrappers(node: "Node") -> "Node":
    while (parent := node.parent) and parent.type in _WRAPPERS:
        if parent.named_child_count > 1 and _has_twin(node):
            break  # One of several that a statement declares.
        node = parent
    return node


def _has_twin(node: "Node") -> bool:
    siblings = node.prev_named_sibling, node.next_named_sibling
    return any(sibling and sibling.type in (node.type, "comment") for sibling in siblings) and (
        node.type.endswith(("declarator", "_spec"))
    )
