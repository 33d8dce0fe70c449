"""One SELECT in the making, and the variables that it has bound."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from eventstore.errors import HindlogError
from projections.analytics.datalog import forms
from projections.analytics.datalog.values import Value, compared


class UnboundError(HindlogError):
    def __init__(self, variable: str, where: Any) -> None:
        problem = f"{variable} in {forms.written(where)} is not bound by any clause or input."
        super().__init__("validation", problem)


@dataclass
class Block:
    """What it has bound may come from the blocks around it."""

    bound: dict[str, Value] = field(default_factory=dict)
    expected: frozenset[str] = frozenset()  # Variables that a `not` must wait for.
    sources: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)

    def select(self, columns: Iterable[str]) -> str:
        named = ", ".join(f"{column} AS c{at}" for at, column in enumerate(columns))
        sources, conditions = ", ".join(self.sources), " AND ".join(self.conditions)
        return f"SELECT {named or 1} FROM {sources or '(SELECT 1)'} WHERE {conditions or 'true'}"

    def bind(self, variable: str, value: Value) -> None:
        if variable in self.bound:
            self.conditions.append(compared(self.bound[variable], "=", value))
        else:
            self.bound[variable] = value

    def value_of(self, variable: str, where: Any) -> Value:
        if variable not in self.bound:
            raise UnboundError(variable, where)
        return self.bound[variable]
