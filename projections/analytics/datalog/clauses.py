"""Clauses to SQL. Patterns become joins, `not` and `or` subqueries, and recursion a recursive CTE."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from eventstore.errors import invalid
from projections.analytics.datalog import datoms, forms, functions, scoping
from projections.analytics.datalog.blocks import Block, UnboundError
from projections.analytics.datalog.rules import Rule, Rules, calls
from projections.analytics.datalog.values import Kind, Value, common_kind, compared, constant
from projections.sql_text import quoted

_CLAUSES = 2_000  # Counted after rules are written out in place.
_EXPRESSION_CHARACTERS = 500_000


class Compiler:
    def __init__(
        self, look_up: Callable[[Any], int], search: Callable[[str, int | None], list[int]]
    ) -> None:
        """Both give entity numbers: of a lookup ref, and of the best matches of some words."""
        self._look_up, self._search = look_up, search
        self.rules = Rules()
        self.tables: dict[str, str] = {}  # For the WITH clause, each after those that it reads.
        self._circles: dict[str, str] = {}  # The table of each recursive rule.
        self._reading: dict[int, str] = {}  # While a circle compiles, what each call in it reads.
        self._numbers, self._clauses = count(), count()

    def where(self, block: Block, clauses: Sequence[Any]) -> None:
        """Clauses may come in any order: each waits until what it needs is bound."""
        block.expected |= {name for clause in clauses for name in scoping.binds(clause)}
        waiting = sorted(clauses, key=scoping.turn)
        while waiting:
            problems = []
            for at, clause in enumerate(waiting):
                try:
                    self._clause(block, clause)
                except UnboundError as problem:
                    problems.append(problem)
                else:
                    del waiting[at]
                    break
            else:
                raise problems[0]

    def destructure(self, block: Block, binding: Any, value: Value) -> None:
        """Bind `?x`, `[?x ?y]`, `[?x ...]` or `[[?x ?y]]`."""
        if not forms.is_sequence(binding):
            self._unify(block, binding, value)
            return
        if value.kind is not Kind.COLLECTION:
            raise invalid(f"{forms.written(binding)} needs a collection to bind.")
        names, rows = binding, [value.given]
        if len(binding) == 2 and forms.symbol(binding[1]) == "...":
            names, rows = binding[0], list(value.given)
            if not forms.is_sequence(names):
                names, rows = [names], [[item] for item in rows]
        elif len(binding) == 1 and forms.is_sequence(binding[0]):
            names, rows = binding[0], list(value.given)
        if not len(names) or any(not forms.is_sequence(r) or len(r) < len(names) for r in rows):
            raise invalid(f"{forms.written(value.given)} does not fit {forms.written(binding)}.")
        table = [[self.given(item) for item in row[: len(names)]] for row in rows]
        kinds = [common_kind(row[at] for row in table) for at in range(len(names))]
        listed = ", ".join(f"({', '.join(map(Value.to, row, kinds))})" for row in table)
        nothing = f"SELECT {', '.join(['NULL::VARCHAR'] * len(names))} WHERE false"
        alias = self._join(block, f"VALUES {listed}" if rows else nothing, len(names))
        for at, name in enumerate(names):
            self._unify(
                block, name, table[0][at] if len(rows) == 1 else Value(f"{alias}.c{at}", kinds[at])
            )

    def given(self, form: Any) -> Value:
        if forms.is_sequence(form) and len(form) == 2 and forms.keyword(form[0]) == "entity/id":
            form = self._look_up(form[1])
        return constant(form)

    def _clause(self, block: Block, clause: Any) -> None:
        """Changes nothing if it raises UnboundError."""
        if next(self._clauses) > _CLAUSES:
            raise invalid(f"With its rules written out, the query has over {_CLAUSES:,} clauses.")
        if not forms.is_sequence(clause) or not len(clause):
            raise invalid(f"{forms.written(clause)} is not a clause.")
        name = forms.operator(clause)
        if name in ("not", "not-join"):
            self._not(block, clause)
        elif name in ("or", "or-join", "and"):
            self._or(block, clause)
        elif name:
            self._rule(block, name, clause)
        elif forms.operator(clause[0]):
            self._call(block, clause)
        else:
            self._pattern(block, clause)

    def _join(self, block: Block, sql: str, width: int = 0, lateral: bool = False) -> str:
        alias = f"t{next(self._numbers)}"
        columns = f"({', '.join(f'c{at}' for at in range(width))})" if width else ""
        block.sources.append(f"{'LATERAL ' if lateral else ''}({sql}) {alias}{columns}")
        return alias

    def _unify(self, block: Block, term: Any, value: Value) -> None:
        if forms.is_variable(term):
            block.bind(forms.symbol(term), value)
        elif forms.symbol(term) != "_":
            block.conditions.append(compared(value, "=", self.given(term)))

    def _known(self, block: Block, term: Any) -> Value | None:
        if forms.is_variable(term) or forms.symbol(term) == "_":
            return block.bound.get(forms.symbol(term))
        return self.given(term)

    # Patterns

    def _pattern(self, block: Block, clause: Any) -> None:
        terms = list(clause[1:] if forms.symbol(clause[0]) == "$" else clause)
        if not 2 <= len(terms) <= 3:
            raise invalid(f"{forms.written(clause)} is not a pattern [entity attribute value].")
        if isinstance(terms[0], str):
            raise invalid(
                f"An entity is a number. For an id, write [:entity/id {forms.written(terms[0])}]."
            )
        entity, attribute = self._known(block, terms[0]), self._known(block, terms[1])
        if attribute and attribute.given is not None:
            alias, kind = self._datoms(block, _attribute_name(attribute))
        else:
            sql = datoms.of_any_attribute(entity.to(Kind.NUMBER) if entity else None)
            alias, kind = self._join(block, sql, lateral=True), Kind.ANY
            self._unify(block, terms[1], Value(f"{alias}.a", Kind.TEXT))
        self._unify(block, terms[0], Value(f"{alias}.e", Kind.NUMBER))
        for term in terms[2:]:
            self._unify(block, term, Value(f"{alias}.v", kind))

    def _datoms(self, block: Block, attribute: str) -> tuple[str, Kind]:
        sql, kind = datoms.of_attribute(attribute)
        if self._reading:  # Or every round of the recursion would work it out again.
            table = f"attribute{next(self._numbers)}"
            self.tables[table], sql = f"MATERIALIZED ({sql})", f"FROM {table}"
        return self._join(block, sql), kind

    # Functions

    def _call(self, block: Block, clause: Any) -> None:
        if len(clause) > 2:
            raise invalid(f"{forms.written(clause)} has more than a call and one binding.")
        if forms.operator(clause[0]) == "fulltext" and len(clause) == 2:
            self._fulltext(block, *clause)
            return
        value = self._expression(block, clause[0], clause)
        if len(clause) == 1:
            block.conditions.append(functions.truth(value))
            return
        if value.given is None:
            block.conditions.append(f"({value.sql}) IS NOT NULL")
        self.destructure(block, clause[1], value)

    def _expression(self, block: Block, form: Any, clause: Any) -> Value:
        if forms.is_variable(form):
            return block.value_of(forms.symbol(form), clause)
        if not (name := forms.operator(form)):
            return self.given(form)
        terms = [term for term in form[1:] if forms.symbol(term) != "$"]
        if (name, len(terms)) in (("missing?", 2), ("get-else", 3)):
            return self._optional(*(self._expression(block, term, clause) for term in terms))
        function = functions.function_named(name, len(terms))
        value = function.apply([self._expression(block, term, clause) for term in terms])
        if len(value.sql) > _EXPRESSION_CHARACTERS:
            raise invalid(f"The expression in {forms.written(clause)} is too large. Simplify it.")
        if value.kind is Kind.BOOLEAN and value.given is None and (len(clause) > 1):
            return Value(f"coalesce({value.sql}, false)", Kind.BOOLEAN)
        return value

    def _optional(self, entity: Value, attribute: Value, default: Value | None = None) -> Value:
        inner = Block()
        alias, kind = self._datoms(inner, _attribute_name(attribute))
        inner.conditions.append(f"{alias}.e = {entity.to(Kind.NUMBER)}")
        if default is None:
            return Value(f"(NOT EXISTS ({inner.select([])}))", Kind.BOOLEAN)
        found = Value(f"({inner.select([f'min({alias}.v)'])})", kind)
        kind = common_kind([found, default])
        return Value(f"coalesce({found.to(kind)}, {default.to(kind)})", kind)

    def _fulltext(self, block: Block, call: Any, binding: Any) -> None:
        terms = [term for term in call[1:] if forms.symbol(term) != "$"]
        if terms and forms.keyword(terms[0]) not in ("", "entity/body"):
            raise forms.unsupported("fulltext attribute", forms.written(terms[0]), [":entity/body"])
        given = [self._expression(block, t, call).given for t in terms if not forms.keyword(t)]
        words: Any = given[0] if given else None
        options: Any = given[1] if len(given) > 1 else {}
        names = binding[0] if forms.is_sequence(binding) and len(binding) == 1 else None
        if not (isinstance(words, str) and hasattr(options, "items") and forms.is_sequence(names)):
            raise invalid('Write [(fulltext $ "words") [[?e ?a ?v]]], with words given as text.')
        top = None
        for option, top in options.items():
            if forms.keyword(option) != "top" or type(top) is not int or top < 1:
                raise forms.unsupported("fulltext option", forms.written({option: top}), [":top N"])
        found = quoted(",".join(map(str, self._search(words, top))))
        matches = f"SELECT try_cast(unnest(string_split({found}, ',')) AS DOUBLE) AS e"
        bodies = datoms.of_attribute("entity/body").sql
        text = (
            f"LEFT JOIN ({bodies}) USING (e)"
            if forms.variables(binding[0][2:])
            else ", (SELECT '' AS v)"
        )
        alias = self._join(
            block, f"SELECT e, coalesce(v, '') AS v FROM ({matches}) {text} WHERE e IS NOT NULL"
        )
        values = (
            Value(f"{alias}.e", Kind.NUMBER),
            constant("entity/body"),
            Value(f"{alias}.v", Kind.TEXT),
        )
        if not 1 <= len(binding[0]) <= len(values):
            raise invalid("fulltext binds an entity, an attribute and a value: [[?e ?a ?v]].")
        for name, value in zip(binding[0], values, strict=False):
            self._unify(block, name, value)

    # Connectives

    def _not(self, block: Block, clause: Any) -> None:
        shared, body = scoping.shared(clause)
        if forms.operator(clause) == "not":  # Its other variables are its own.
            shared = [n for n in shared if n in block.expected or n in block.bound] or shared[:1]
        inner = Block({name: block.value_of(name, clause) for name in shared})
        self.where(inner, body)
        block.conditions.append(f"NOT EXISTS ({inner.select([])})")

    def _or(self, block: Block, clause: Any) -> None:
        shared, body = scoping.shared(clause)
        name = forms.operator(clause)
        branches = (
            [body]
            if name == "and"
            else [b[1:] if forms.operator(b) == "and" else [b] for b in body]
        )
        if name != "or-join":
            bindable = {n for branch in branches for part in branch for n in scoping.binds(part)}
            shared = [n for n in shared if n in bindable or n in block.expected or n in block.bound]
        terms = [t for n in shared for t in forms.nested(clause) if forms.symbol(t) == n]
        terms = list({forms.symbol(term): term for term in terms}.values())
        self._union(block, clause, terms, [Rule(shared, branch) for branch in branches])

    def _union(self, block: Block, clause: Any, terms: Sequence[Any], rules: list[Rule]) -> None:
        """Any of the rules holds of the terms. They see the terms that are bound, and bind the rest."""
        known = [self._known(block, term) for term in terms]
        free = [at for at, value in enumerate(known) if value is None]
        inners = []
        for rule in rules:
            inner = Block(expected=frozenset(rule.parameters))
            for name, value in zip(rule.parameters, known, strict=True):
                if value is not None:
                    inner.bind(name, value)
            self.where(inner, rule.body)
            inners.append((inner, [inner.value_of(rule.parameters[at], clause) for at in free]))
        if not free:
            exists = (f"EXISTS ({inner.select([])})" for inner, _ in inners)
            block.conditions.append(f"({' OR '.join(exists)})")
            return
        kinds = [common_kind(column) for column in zip(*(row for _, row in inners), strict=True)]
        selects = (inner.select(map(Value.to, row, kinds)) for inner, row in inners)
        alias = self._join(block, " UNION ".join(selects), lateral=True)
        for column, (at, kind) in enumerate(zip(free, kinds, strict=True)):
            self._unify(block, terms[at], Value(f"{alias}.c{column}", kind))

    # Rules

    def _rule(self, block: Block, name: str, clause: Any) -> None:
        if (rules := self.rules.by_name.get(name)) is None:
            raise invalid(
                f"There is no rule {name}. Rules are the input %; a predicate is [({name} …)].",
                unsupported=name,
            )
        if len(clause) - 1 != (width := len(rules[0].parameters)):
            raise invalid(f"The rule {name} takes {width} arguments: {forms.written(clause)}.")
        if not (circle := self.rules.circle(name)):
            self._union(block, clause, clause[1:], rules)
            return
        source = self._reading.get(id(clause)) or self._circles.get(name) or self._recurse(circle)
        alias = self._join(block, f"FROM {source} WHERE rule = {circle.index(name)}")
        for at, term in enumerate(clause[1:]):
            self._unify(block, term, Value(f"{alias}.c{at}", Kind.ANY))

    def _recurse(self, circle: list[str]) -> str:
        """One table for rules that call each other. Each round joins only what the last one found."""
        table, outer = f"rules{next(self._numbers)}", self._reading
        rules = [(at, r) for at, name in enumerate(circle) for r in self.rules.by_name[name]]
        width = max(len(rule.parameters) for _, rule in rules)
        columns = ", ".join(f"NULL::VARCHAR AS c{at}" for at in range(width))
        nothing = f"(SELECT 0 AS rule, {columns} WHERE false)"

        def select(number: int, rule: Rule, reading: dict[int, str]) -> str:
            block, self._reading = Block(), {0: table} | reading
            self.where(block, rule.body)
            if free := [name for name in rule.parameters if name not in block.bound]:
                raise invalid(f"The recursive rule {circle[number]} must itself bind {free[0]}.")
            values = [block.bound[name].to(Kind.ANY) for name in rule.parameters]
            padding = ["NULL::VARCHAR"] * (width - len(values))
            return f"SELECT {number} AS rule, * FROM ({block.select(values + padding)})"

        first, later = [], []
        try:
            for number, rule in rules:
                inward = [(c, no) for c, no in calls(rule.body) if forms.operator(c) in circle]
                if any(negated for _, negated in inward):
                    raise invalid(f"The rule {circle[number]} depends on its own negation.")
                places = [id(call) for call, _ in inward]
                first.append(select(number, rule, dict.fromkeys(places, nothing)))
                so_far = dict.fromkeys(places, f"recurring.{table}")
                later += [select(number, rule, so_far | {place: table}) for place in places]
        except UnboundError as problem:
            raise invalid(f"{problem} A recursive rule must bind all that it uses.") from None
        finally:
            self._reading = outer
        self.tables[table] = f"(({' UNION ALL '.join(first)}) UNION ({' UNION ALL '.join(later)}))"
        self._circles |= dict.fromkeys(circle, table)
        return table


def _attribute_name(attribute: Value) -> str:
    name = forms.keyword(attribute.given) or attribute.given
    if not isinstance(name, str):
        raise invalid(f"An attribute is a keyword such as :entity/name, not {forms.written(name)}.")
    if name.rpartition("/")[2].startswith("_") or name.lstrip(":").startswith("db/"):
        raise forms.unsupported("attribute", f":{name.lstrip(':')} in a clause")
    return name.removeprefix(":")
