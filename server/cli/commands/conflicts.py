"""List the entities that two stores edited at once, with each version."""

from argparse import ArgumentParser, Namespace
from typing import Any

from server.cli.shell import Shell

_GROUP_CHARACTERS = 13


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="the same as -f json")
    parser.add_argument("--project-id", default="*", metavar="ID", help="default: every project")
    parser.add_argument("--as-of", metavar="WHEN", help="a seq, an ISO time or '3d ago'")


def run(options: Namespace, shell: Shell) -> int:
    from projections.reader import Reader
    from projections.snapshot import Snapshot
    from server.tools.concepts.conflicts import conflict_row, undecided

    def every_one(snapshot: Snapshot) -> tuple[list[dict[str, Any]], int]:
        """The tool gives a page, and cuts long texts to fit it."""
        reader = Reader(snapshot, shell.caller, options.project_id)
        return [conflict_row(reader, item) for item in undecided(reader)], snapshot.seq

    found, seq = shell.store.read(every_one, options.as_of)
    options.format = "json" if options.json else options.format
    if shell.prints_data:
        shell.print({"conflicts": found, "seq": seq})
    elif found:
        shell.print({"conflicts": [row for conflict in found for row in _rows(conflict)]})
        print("\nSettle one with: hindlog resolve GROUP --keep LABEL|both")
    else:
        print("No conflicts.")
    return 0


def _rows(conflict: dict[str, Any]) -> list[dict[str, Any]]:
    group = conflict["merge_group"]
    return [
        {
            "group_id": group if group.isdecimal() else group[:_GROUP_CHARACTERS],
            "id": version["original_id"],
            "label": version["source_branch"],
            "version": _in_words(version),
        }
        for version in conflict["versions"]
    ]


def _in_words(version: dict[str, Any]) -> Any:
    if version["removed_at"]:
        return f"removed: {version['removed_reason']}"
    values = {name: v for name, v in version.get("values", {}).items() if name != "retracted"}
    return values or version["summary"]
