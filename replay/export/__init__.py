"""Writing a store out for other programs. The file appears whole or not at all."""

import tempfile
from pathlib import Path

from msgspec import Struct

from eventstore.errors import HindlogError, invalid, storage_errors
from projections.snapshot import Snapshot
from projections.tables import VIEWS
from replay.export import lines, views

_WRITERS = {
    ".duckdb": ("duckdb", views.write_database),
    ".db": ("duckdb", views.write_database),
    ".parquet": ("parquet", views.write_parquet),
    "": ("parquet", views.write_parquet),
    ".jsonl": ("jsonl", lines.write),
    ".ndjson": ("jsonl", lines.write),
}


class Exported(Struct):
    path: str
    format: str
    seq: int
    rows: dict[str, int]


def export(
    snapshot: Snapshot, path: Path, projects: list[str] | None = None, replace: bool = False
) -> Exported:
    """The format follows the suffix. `projects` holds keys; None is all."""
    if str(path) == "-":
        raise invalid("An export goes to a file, such as memory.jsonl. `hindlog sql` can print.")
    if path.suffix.lower() not in _WRITERS:
        raise invalid(f"{path} must end in .duckdb, .parquet or .jsonl, which picks the format.")
    name, write = _WRITERS[path.suffix.lower()]
    with storage_errors(f"write {path}"):
        target = path.resolve()
        _check_target(target, snapshot.projection.log.store.resolve(), name, replace)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".hindlog-export-") as scratch:
            new = Path(scratch) / "new"
            rows = write(snapshot, new, projects)
            new.chmod(0o700 if new.is_dir() else 0o600)  # As private as the store.
            if target.is_dir():
                target.rename(Path(scratch) / "old")
            new.replace(target)
    return Exported(str(path), name, snapshot.seq, rows)


def _check_target(target: Path, store: Path, name: str, replace: bool) -> None:
    if target.is_relative_to(store):
        raise invalid(f"{target} is inside the store, where a purge would miss it. Go elsewhere.")
    if not target.exists() or (name == "parquet" and target.is_dir() and not any(target.iterdir())):
        return
    if name == "parquet":
        files = [found.relative_to(target) for found in target.rglob("*") if not found.is_dir()]
        alike = target.is_dir() and all(
            f.parts[0] in VIEWS and f.suffix == ".parquet" for f in files
        )
    else:
        alike = target.is_file()
    if not alike:
        raise HindlogError(
            "conflict", f"{target} exists and is no such export. Choose another name."
        )
    if not replace:
        raise HindlogError("conflict", f"{target} exists. Pass --yes to replace it.")
