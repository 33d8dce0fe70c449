"""The DuckDB side of the projections."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, Self

import duckdb
import pyarrow as pa

from projections.faults import CacheFaultError, cache_faults
from projections.sql_text import quoted

_HERE = Path(__file__).parent
_BASE_BYTES = 56 << 20

# A row's short texts come as one JSON list, which is quicker to make than a column for each.
_INSERTS = """
INSERT INTO event_rows
SELECT "row", seq, make_timestamp("at"), texts[1], texts[2], texts[3], clock, texts[4:], node,
    if(body::VARCHAR = 'null', NULL, body)
FROM (SELECT * REPLACE (from_json(texts, '["VARCHAR"]') AS texts) FROM new_events);

INSERT INTO version_rows
SELECT "row", previous, seq, event, node, hidden, project, coalesce(texts[2], texts[1]), type,
    texts[3], make_timestamp(created), make_timestamp(updated), series, fields, texts[1],
    coalesce(texts[4], texts[5]), texts[6]
FROM (SELECT * REPLACE (from_json(texts, '["VARCHAR"]') AS texts) FROM new_versions);

INSERT INTO edge_rows
SELECT "row", previous, seq, event, source, target, relation, weight, present, note FROM new_edges;
"""

_VIEWS_SQL = (_HERE / "views.sql").read_text(encoding="utf-8")
VIEWS: Final = tuple(re.findall(r"CREATE VIEW (\w+) AS +-- documented", _VIEWS_SQL))


class TableWriter:
    """The stored tables in a file, or in memory."""

    def __init__(self, path: Path | None = None) -> None:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        if path:
            config |= {"threads": 1, "checkpoint_threshold": "64MB"}
            config["temp_directory"] = f"{path}.tmp"
        else:
            config["temp_directory"] = ""  # Or it would spill into the user's working folder.
        self.connection = duckdb.connect(":memory:", config=config)
        if path:
            # A row group is held in memory until it is full, and one of the usual size is 150 MB.
            self.connection.execute(
                f"ATTACH {quoted(str(path))} AS stored (ROW_GROUP_SIZE 16384); USE stored;"
                "SET write_buffer_row_group_count = 1"
            )
        self._is_on_disk, self._allowed = path is not None, 0
        self.connection.execute((_HERE / "tables.sql").read_text(encoding="utf-8"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def insert(self, lot: Sequence[Mapping[str, pa.Table]]) -> None:
        rows = {name: pa.concat_tables(new[name] for new in lot) for name in lot[0]}
        if self._is_on_disk:
            # DuckDB fills all that it is allowed with blocks that it has written and will not read.
            needed = _BASE_BYTES + 4 * sum(table.nbytes for table in rows.values())
            if needed > self._allowed:
                self._allowed = needed
                self.connection.execute(f"SET memory_limit = '{needed}B'")
        for name, table in rows.items():
            # DuckDB keeps what was registered until the commit; a spent iterator holds no rows.
            batches = iter(table.to_batches())
            self.connection.register(name, pa.RecordBatchReader.from_batches(table.schema, batches))
        self.connection.execute(_INSERTS)
        for name in rows:
            self.connection.unregister(name)


class Relations(TableWriter):
    """The documented views, over a checkpoint's file and a tail in memory."""

    def __init__(self, saved: Path | None) -> None:
        super().__init__()
        self._macros: dict[str, str] = {}
        self._project_ids: Mapping[str, str] = {}
        if saved:
            with cache_faults:
                self.connection.execute(f"ATTACH {quoted(str(saved))} AS saved (READ_ONLY)")
        for kind in ("event", "version", "edge"):
            earlier = f"SELECT * FROM saved.{kind}_rows UNION ALL " if saved else ""
            self.connection.execute(
                f"CREATE VIEW all_{kind}s AS {earlier}SELECT * FROM {kind}_rows"
            )
        self.move_to(0, {})
        self.connection.execute(_VIEWS_SQL)

    def move_to(
        self, seq: int, project_ids: Mapping[str, str], only: Collection[str] | None = None
    ) -> None:
        """Make the views show that moment, with its projects' names. `only` holds project keys."""
        listed = f"list_contains([{', '.join(map(quoted, only or ()))}]::VARCHAR[], key)"
        # Unlike a variable, a macro is seen by every cursor of the connection.
        macros = {"as_of()": f"{seq:d}", "in_view(key)": "true" if only is None else listed}
        for name, value in macros.items() - self._macros.items():
            self.connection.execute(f"CREATE OR REPLACE MACRO {name} AS {value}")
        self._macros = macros
        if self._project_ids != project_ids:
            self.connection.execute("DELETE FROM project_ids")
            self.connection.execute(
                "INSERT INTO project_ids SELECT unnest(?::VARCHAR[]), unnest(?::VARCHAR[])",
                [list(project_ids), list(project_ids.values())],
            )
            self._project_ids = project_ids

    def fetch(self, query: str, parameters: Any = None) -> list[tuple[Any, ...]]:
        try:
            return self.connection.execute(query, parameters).fetchall()
        except (duckdb.IOException, duckdb.FatalException, duckdb.InternalException) as error:
            raise CacheFaultError(str(error)) from error
