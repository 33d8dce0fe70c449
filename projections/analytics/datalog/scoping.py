"""Which variables a clause shares and binds, and so when its turn comes."""

from collections.abc import Sequence
from typing import Any

from eventstore.errors import invalid
from projections.analytics.datalog import forms


def shared(clause: Any) -> tuple[list[str], Sequence[Any]]:
    """The variables that a connective may share with what is around it, and its clauses."""
    joins = forms.operator(clause).endswith("-join")
    if len(clause) < 2 + joins or (joins and not forms.variables(clause[1])):
        needs = "a vector of variables and a clause" if joins else "a clause"
        raise invalid(f"{forms.written(clause)} needs {needs}.")
    return forms.variables(clause[1] if joins else clause), clause[1 + joins :]


def binds(clause: Any) -> list[str]:
    """The variables that a clause can give a value."""
    name = forms.operator(clause)
    if name in ("not", "not-join"):
        return []
    if name in ("or", "and"):
        return [variable for part in clause[1:] for variable in binds(part)]
    return forms.variables(clause[1:2] if name == "or-join" else clause)


def turn(clause: Any) -> int:
    """Patterns go first, those with a fixed attribute before the rest, and `not` last."""
    if name := forms.operator(clause):
        return 4 if name in ("not", "not-join") else 3
    if not forms.is_sequence(clause) or not len(clause) or forms.operator(clause[0]):
        return 1
    return 0 if any(map(forms.keyword, clause[1:2])) else 2
