"""What a task's wording says: its intent, its risk, and the code that it names."""

import re
from typing import Final, Literal

from msgspec import Struct

Intent = Literal[
    "bug_fix",
    "test_failure",
    "feature_implementation",
    "refactor",
    "architecture_review",
    "repository_onboarding",
    "code_explanation",
    "workflow_question",
    "documentation",
    "trivial_edit",
    "unknown",
]
Risk = Literal["low", "medium", "high"]

_NAMES_KEPT = 20
_FILLER = r"(?:(?:the|a|an|some|all|this|that|these|stale|old|outdated|missing) ){0,2}"

# The first that matches wins. A word such as "format" or "comment" is as often the subject of a
# task as its kind, so the small kinds are known by the task's own verb.
_INTENTS: Final[dict[Intent, str]] = {
    "test_failure": r"(?:flaky|failing|broken|red) (?:\w+ )?(?:tests?|specs?|ci)"
    r"|(?:tests?|ci) (?:is |are |keeps? )?(?:fail\w*|flaky|broken|red)",
    "trivial_edit": r"^(?:please )?(?:rename|reformat|reindent)|^(?:fix|correct)\b.{0,30}\btypos?|^typos?"
    rf"|^(?:fix|add|update|remove|correct|tidy|clean up) {_FILLER}"
    r"(?:(?:formatting|whitespace|indentation|spelling|comments?)(?= in| of|\W*$))"
    rf"|^format {_FILLER}(?:code|files?)",
    "documentation": rf"^(?:document|(?:write|update|add|improve|fix) {_FILLER}"
    r"(?:docs|documentation|docstrings?|readme|changelog))",
    "repository_onboarding": r"onboard\w*|new to (?:this|the)|getting started|get started"
    r"|(?:understand|explore|tour of) (?:this|the) (?:repo\w*|codebase|project)",
    "code_explanation": r"^(?:explain|describe)|^(?:how|what) does|^where is",
    "workflow_question": r"^how (?:do|can|should) (?:i|we|you)|^how to",
    "feature_implementation": r"^(?:add|implement|introduce|create|build|support)",
    "refactor": r"^(?:refactor|restructure|extract|simplify|split|move)",
    "bug_fix": r"bugs?|fix\w*|crash\w*|errors?|exceptions?|regressions?|broken|debug|fail\w*|leaks?"
    r"|hangs?|deadlocks?|race condition",
}
_WEAKER_INTENTS: Final[dict[Intent, str]] = {
    "refactor": r"refactor\w*|restructur\w+|clean ?up|rewrite|simplify|migrate|replace|optimi[sz]e"
    r"|^(?:speed up|upgrade|switch|convert|port|remove|drop)",
    "feature_implementation": r"add(?:s|ed|ing)?|implement\w*|introduce|new feature|enable"
    r"|^(?:make|allow|let|expose|handle|change|extend)",
    "architecture_review": r"architecture|design|overview",
    "code_explanation": r"explain|how does|what does",
    "workflow_question": r"workflow|steps to|how to",
    "documentation": r"docs|documentation|docstrings?|readme",
}
_RISKS: Final[dict[Risk, str]] = {
    "high": r"o?auth[nz]?|authenticat\w+|authori[sz]\w+|schemas?|migrations?|payments?|billing|security"
    r"|(?:dead)?lock(?:s|ing)?|transactions?|permissions?|passwords?|credentials?|secrets?|encrypt\w*"
    r"|concurren\w+|race",
    "medium": r"retry|retries|timeouts?|queues?|config\w*|cach(?:e|es|ing)",
}

_NAME = re.compile(r"[\w@~-]++(?>(?:(?:[./\\]|::)[\w@~-]++)*)(\()?")
_QUOTED = re.compile(r"`([\w.:]{1,200})(?:\(\))?`")
_CALLED = r"(?:function|method|class|struct|type|def|fn|func)"
_LABELLED = re.compile(rf"\b{_CALLED} (?=(\w{{2,200}})\b)|\bthe (\w{{2,200}}) (?={_CALLED}\b)")
_CODE_WORD = re.compile(r"_|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}")
_ORDINARY = frozenset("that which to is in of for and the with so it when".split())  # noqa: SIM905


class Analysis(Struct):
    intent: Intent
    risk: Risk
    symbols: list[str]
    modules: list[str]  # Paths, and dotted names.


def analyse(task: str, stated: Intent = "unknown") -> Analysis:
    prose = " ".join(task.casefold().split())
    intents = [*_INTENTS.items(), *_WEAKER_INTENTS.items()] if stated == "unknown" else []
    intent = next((name for name, pattern in intents if _says(pattern, prose)), stated)
    parts = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", task).casefold()
    risks = [name for name, pattern in _RISKS.items() if _says(pattern, parts)]
    return Analysis(intent, risks[0] if risks else "low", *_code_names(task))


def _says(pattern: str, prose: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", prose))


def _code_names(task: str) -> tuple[list[str], list[str]]:
    symbols, modules = _QUOTED.findall(task), []
    for match in _NAME.finditer(task):
        name = match[0].removesuffix("(")
        if len(name) > 200 or re.fullmatch(r"v?[\d./-]+|e\.g|i\.e", name):
            continue
        if re.search(r"[./\\]", name):
            modules.append(name)
        last = re.split(r"\.|::", name)[-1]
        if not re.search(r"[/\\]", name) and (match[1] or "::" in name or _CODE_WORD.search(name)):
            symbols += [name, last] if last != name and len(last) > 3 else [name]
    labelled = (after or before for after, before in _LABELLED.findall(task))
    symbols += [name for name in labelled if name not in _ORDINARY]
    return list(dict.fromkeys(symbols))[:_NAMES_KEPT], list(dict.fromkeys(modules))[:_NAMES_KEPT]
