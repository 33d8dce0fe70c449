"""A whole query: its inputs, what it finds, and its rows as a reply gives them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from eventstore.errors import invalid
from projections import words
from projections.analytics.datalog import datoms, forms, functions, pull
from projections.analytics.datalog.blocks import Block
from projections.analytics.datalog.clauses import Compiler
from projections.analytics.datalog.rules import Rules
from projections.analytics.datalog.values import Kind, Value, decoded
from projections.keys import NODE_ID_SHIFT
from projections.reader import Reader
from projections.snapshot import Scope
from projections.vocabularies import edn

_SECTIONS = ("find", "with", "in", "where", "keys", "strs", "order-by", "limit")
_MATCHES = 200_000


class Column(NamedTuple):
    value: Value
    is_aggregate: bool = False
    pattern: list[pull.Selector] | None = None


class Query:
    """`select` gives the SQL, and `results` reads its rows."""

    def __init__(self, reader: Reader, form: Any, inputs: Sequence[Any], scope: Scope) -> None:
        self._reader, self._scope = reader, scope
        self._sections = sections = _sections(form)
        self._compiler, self._block = Compiler(self._look_up, self._search), Block()
        self._take(sections.get("in", []), inputs)
        self._compiler.where(self._block, sections.get("where", []))
        self._elements, self._is_flat, self.is_single = _find_form(sections["find"])
        self._variables = forms.variables(
            [*map(_subject, self._elements), sections.get("with", [])]
        )
        self._columns = list(map(self._column, self._elements))
        self._keys = [
            str(edn.plain(key)) for key in sections.get("keys") or sections.get("strs", [])
        ]
        if self._keys and (len(self._keys) != len(self._columns) or self._is_flat):
            raise invalid(":keys needs one name for each element of a plain :find.")

    def select(self, rows: int) -> str:
        """The first rows in a settled order, each ending with how many there are in all."""
        values = [self._block.value_of(name, self._sections["find"]) for name in self._variables]
        sql = f"SELECT DISTINCT * FROM ({self._block.select(v.to(v.kind) for v in values)})"
        found = ", ".join(f"{c.value.sql} AS f{at}" for at, c in enumerate(self._columns))
        is_grouped = any(column.is_aggregate for column in self._columns)
        sql = f"SELECT {found} FROM ({sql})" + " GROUP BY ALL HAVING count(*) > 0" * is_grouped
        order = ", ".join(self._order())
        for limit in self._sections.get("limit", [])[:1]:
            if type(limit) is not int or not 0 <= limit < 2**31:
                raise invalid(f":limit takes a number of rows, not {forms.written(limit)}.")
            sql = f"FROM ({sql}) ORDER BY {order} LIMIT {limit:d}"
        cells = [
            f"f{at}"
            if column.pattern is None
            else f"(SELECT min(node) FROM current_versions WHERE {datoms.number_of('node')} = f{at})"
            for at, column in enumerate(self._columns)
        ]
        page = f"SELECT *, count(*) OVER () AS total FROM ({sql}) ORDER BY {order} LIMIT {rows:d}"
        tables = ", ".join(f"{name} AS {body}" for name, body in self._compiler.tables.items())
        sql = f"SELECT {', '.join(cells)}, total FROM ({page}) ORDER BY {order}"
        return f"WITH RECURSIVE {tables} {sql}" if tables else sql

    def results(self, rows: Sequence[Sequence[Any]]) -> list[Any]:
        puller, snapshot = pull.Puller(self._reader), self._reader.snapshot

        def shown(column: Column, cell: Any) -> Any:
            if column.pattern is None:
                return decoded(cell, column.value.kind)
            entity = None if cell is None else snapshot.at_node(cell)
            return entity and puller.pull(entity, column.pattern)

        tuples = [list(map(shown, self._columns, row)) for row in rows]
        if self._keys:
            return [dict(zip(self._keys, row, strict=True)) for row in tuples]
        return [row[0] for row in tuples] if self._is_flat else tuples

    def _take(self, bindings: Sequence[Any], inputs: Sequence[Any]) -> None:
        bindings = [binding for binding in bindings if forms.symbol(binding) != "$"]
        for name in map(forms.symbol, bindings):
            if name.startswith("$"):
                raise forms.unsupported("data source", name, ["$"])
        if len(bindings) != len(inputs):
            raise invalid(
                f":in names {len(bindings)} inputs besides $, and {len(inputs)} were sent."
            )
        for binding, given in zip(bindings, inputs, strict=True):
            name = forms.symbol(binding)
            if name == "%":
                self._compiler.rules = Rules(
                    edn.parse(given, "%") if isinstance(given, str) else given
                )
            elif name and name != "_":  # The name of a pull pattern has no `?`.
                self._block.bind(name, self._compiler.given(given))
            else:
                self._compiler.destructure(self._block, binding, self._compiler.given(given))

    def _column(self, element: Any) -> Column:
        variable, name = forms.symbol(_subject(element)), forms.operator(element)
        kind = self._block.value_of(variable, element).kind
        value = Value(f"c{self._variables.index(variable)}", kind)
        if name == "pull":
            pattern = element[-1]
            if forms.symbol(pattern):
                pattern = self._block.value_of(forms.symbol(pattern), element).given
            return Column(Value(value.to(Kind.NUMBER), Kind.NUMBER), pattern=pull.parse(pattern))
        if not name:
            return Column(value)
        how_many = element[1] if len(element) > 2 else None
        if len(element) > 3 or not (
            how_many is None or (type(how_many) is int and 0 < how_many < 10**6)
        ):
            raise invalid(f"{forms.written(element)} takes a variable, after any count.")
        return Column(functions.aggregate(name, value, how_many), is_aggregate=True)

    def _order(self) -> list[str]:
        def key(at: int) -> str:
            column, element = self._columns[at], self._elements[at]
            is_list = column.is_aggregate and (
                len(element) > 2 or forms.operator(element) == "distinct"
            )
            return f"f{at}" if is_list else Value(f"f{at}", column.value.kind).order

        asked = self._sections.get("order-by", [])
        asked = asked[0] if len(asked) == 1 and forms.is_sequence(asked[0]) else asked
        subjects, keys = [forms.symbol(_subject(e)) for e in self._elements], list[str]()
        for term in asked:
            if keys and forms.keyword(term) in ("asc", "desc"):
                keys[-1] += f" {forms.keyword(term)}"
            elif forms.symbol(term) in subjects:
                keys.append(key(subjects.index(forms.symbol(term))))
            else:
                raise invalid(f":order-by takes variables of :find, not {forms.written(term)}.")
        return keys + [key(at) for at in range(len(self._columns))]

    def _look_up(self, entity_id: Any) -> int:
        if not isinstance(entity_id, str):
            raise invalid(f"[:entity/id …] takes text, not {forms.written(entity_id)}.")
        entity = self._reader.find(entity_id)
        return entity.node_id if entity else -1

    def _search(self, text: str, top: int | None) -> list[int]:
        snapshot, terms = self._reader.snapshot, dict.fromkeys(words.query_terms(text), 1.0)
        most = min(top or _MATCHES + 1, _MATCHES + 1, snapshot.row_limit + 1)
        rows, _ = snapshot.search(terms, self._scope, most)
        if len(rows) > _MATCHES:
            raise invalid(f"fulltext matches over {_MATCHES:,} entities. Add {{:top N}}.")
        numbers: list[int] = (snapshot.catalog.versions["node"][rows] >> NODE_ID_SHIFT).tolist()
        return numbers


def _sections(form: Any) -> dict[str, list[Any]]:
    if isinstance(form, Mapping):
        parts = ([key, *(v if forms.is_sequence(v) else [v])] for key, v in form.items())
        form = [item for part in parts for item in part]
    if not (forms.is_sequence(form) and len(form) and forms.keyword(form[0])):
        raise invalid("A query is a vector such as [:find ?id :where [?e :entity/id ?id]].")
    sections: dict[str, list[Any]] = {}
    section: list[Any] = []
    for item in form:
        if (name := forms.keyword(item)) in _SECTIONS:
            section = sections.setdefault(name, [])
        elif name and not (name in ("asc", "desc") and section is sections.get("order-by")):
            raise forms.unsupported("query section", f":{name}", [f":{s}" for s in _SECTIONS])
        else:
            section.append(item)
    if not sections.get("find"):
        raise invalid("A query needs :find, and something to find.")
    return sections


def _find_form(find: list[Any]) -> tuple[list[Any], bool, bool]:
    """Its elements, whether a row is a bare value, and whether only the first row is wanted."""
    if len(find) == 2 and forms.symbol(find[1]) == ".":
        return find[:1], True, True
    if (
        len(find) == 1
        and forms.is_sequence(find[0])
        and len(find[0])
        and not forms.operator(find[0])
    ):
        inner = list(find[0])
        is_collection = len(inner) == 2 and forms.symbol(inner[1]) == "..."
        return (inner[:1], True, False) if is_collection else (inner, False, True)
    return find, False, False


def _subject(element: Any) -> Any:
    """The variable that an element of :find is about."""
    subject = element
    if name := forms.operator(element):
        subject = element[-2] if name == "pull" and len(element) > 2 else element[-1]
    if not forms.is_variable(subject):
        raise forms.unsupported("find element", forms.written(element))
    return subject
