"""The standing questions about a project's history."""

from typing import Annotated, Any, Literal, get_args

from eventstore import excerpts, times
from projections.analytics.report import findings, never_recalled
from projections.audit.changes import excerpt
from projections.marks import marks
from projections.reader import Reader
from server.registry import Read, doc, reads
from server.tools.sql import note_shown

_SUMMARY_CHARACTERS = 160

Section = Literal[
    "recurring_failures",
    "flaky_commands",
    "time_to_fix",
    "retry_chains",
    "hot_files",
    "never_recalled",
]


class Report(Read, kw_only=True):
    limit: Annotated[int, doc("Rows in each section.", clamp=(1, 100))] = 10
    sections: Annotated[list[Section], doc("Only these. Default: all.")] = []


@reads("audit", whole_store=True)
def report(args: Report, reader: Reader) -> dict[str, Any]:
    """Recurring failures, flaky commands, time to fix, retry chains, hot files, and memories that
    were never recalled."""
    sections = list(dict.fromkeys(args.sections or get_args(Section)))
    queried = [section for section in sections if section != "never_recalled"]
    rows = findings(reader.snapshot, reader.scope().projects, queried, args.limit)
    found: dict[str, Any] = {}
    for section in sections:
        found |= (
            {section: rows[section]} if section in rows else _never_recalled(reader, args.limit)
        )
    recurring = found.get("recurring_failures", ())
    for failure in recurring:
        failure["summary"] = excerpts.line(failure["summary"] or "", _SUMMARY_CHARACTERS)
    note_shown(reader, (failure["latest_id"] for failure in recurring))
    return found


def _never_recalled(reader: Reader, limit: int) -> dict[str, Any]:
    rows, unseen, memories = never_recalled(reader.snapshot, reader.scope().projects, limit)
    reader.shown += (oldest := reader.snapshot.entities(rows))
    return {
        "memory_count": memories,
        "never_recalled_count": unseen,
        "never_recalled": [
            {"id": entity.id, "type": entity.type, "content": excerpt(entity)}
            | {"created_at": times.iso(entity.created_at)}
            | marks(reader, entity)
            for entity in oldest
        ],
    }
