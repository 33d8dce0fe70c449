"""What a store's history says about how the work is going. docs/analytics.md defines each part."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import numpy as np

from eventstore import showings, times
from projections import graph
from projections.columns import Array, among, integers
from projections.snapshot import Scope, Snapshot

Row = dict[str, Any]

# What holds knowledge, as against the things that it is about and the record of what was run.
_NOT_MEMORIES = (
    "project",
    "session",
    "file",
    "symbol",
    "link",
    "tool-run",
    "task",
    "event",
    "category",
)

# Reading `fields` is most of a section's cost, so what several of them need is read once.
_SHARED = {
    "every_run": """SELECT project_id, id, node, seq, created_at, status,
        fields ->> 'command' AS command FROM entities WHERE type = 'tool-run'""",
    "every_failure": """SELECT project_id, id, fingerprint, summary, is_open, created_at, resolved_at
        FROM failures""",
}
_RUNS = "runs AS (FROM every_run WHERE status IN ('failed', 'success') AND command IS NOT NULL)"
_RECURRING = """
SELECT fingerprint, count(*) AS occurrences, count_if(is_open) AS open,
    arg_max(summary, (created_at, id)) AS summary, arg_max(id, (created_at, id)) AS latest_id,
    min(created_at) AS first_at, max(created_at) AS last_at, project_id
FROM every_failure GROUP BY project_id, fingerprint HAVING occurrences > 1
ORDER BY occurrences DESC, last_at DESC, project_id, fingerprint"""
_FLAKY = f"""
WITH {_RUNS},
mixed AS (
    FROM runs SEMI JOIN (
        SELECT project_id, command FROM runs GROUP BY ALL HAVING min(status) <> max(status)
    ) USING (project_id, command)
),
edits AS (SELECT project_id, created_at, created_at AS edit_at FROM entities WHERE type = 'patch'),
-- DuckDB would run an ASOF JOIN as a nested loop, since it takes both sides to be small.
after_edits AS (
    SELECT *, max(edit_at) OVER (PARTITION BY project_id ORDER BY created_at) AS edited_at
    FROM (FROM mixed UNION ALL BY NAME FROM edits) QUALIFY edit_at IS NULL
),
placed AS (
    SELECT run.*, logged."commit" FROM after_edits run
    LEFT JOIN (
        SELECT node, arg_min_null(body ->> '$.by.commit', ordinal) AS "commit" FROM all_events
        WHERE node IN (SELECT node FROM mixed) GROUP BY node
    ) logged ON logged.node = run.node
),
steps AS (
    SELECT *, status <> lag(status) OVER earlier AS flipped,
        "commit" IS NOT DISTINCT FROM lag("commit") OVER earlier
        AND edited_at IS NOT DISTINCT FROM lag(edited_at) OVER earlier AS same_code
    FROM placed WINDOW earlier AS (PARTITION BY project_id, command ORDER BY created_at, seq, id)
)
SELECT command, count_if(flipped AND same_code) AS flips, count(*) AS runs,
    count_if(status = 'failed') AS failures, max(created_at) AS last_at, project_id
FROM steps GROUP BY project_id, command HAVING flips > 1
ORDER BY flips DESC, failures DESC, project_id, command"""
_FIXES = f"""
WITH {_RUNS},
spells AS (
    -- Failures share a number with the success that ends them.
    SELECT *, count_if(status = 'success') OVER (
        PARTITION BY project_id, command ORDER BY created_at DESC, seq DESC, id DESC
    ) AS spell FROM runs
),
waits AS (
    SELECT 'commands' AS of, if(spell > 0, epoch(max(created_at) - min(created_at)), NULL) AS seconds
    FROM spells GROUP BY project_id, command, spell HAVING count_if(status = 'failed') > 0
    UNION ALL
    SELECT 'errors', if(is_open, NULL, greatest(epoch(resolved_at - created_at), 0))
    FROM every_failure
)
SELECT "of", count(seconds) AS fixed, count(*) - fixed AS unfixed,
    round(median(seconds), 1) AS median_seconds, round(quantile_cont(seconds, 0.9), 1) AS p90_seconds,
    round(max(seconds), 1) AS longest_seconds
FROM waits GROUP BY "of" ORDER BY "of"
"""
# Each run points at the first of its chain by doubling its stride, so a long chain takes few rounds.
_CHAINS = """
WITH RECURSIVE retries AS (
    SELECT run.node, arg_max(earlier.node, (earlier.created_at, earlier.node)) AS earlier
    FROM (SELECT node, earlier FROM stated_lineage UNION FROM inferred_lineage) step
    JOIN every_run run ON run.node = step.node JOIN every_run earlier ON earlier.node = step.earlier
    WHERE earlier.status IS DISTINCT FROM 'success' AND run.node <> earlier.node GROUP BY run.node
),
roots(node, root, strides) USING KEY (node) AS (
    SELECT node, earlier, 0 FROM retries
    UNION ALL
    SELECT one.node, other.root, one.strides + 1
    FROM roots one JOIN recurring.roots other ON other.node = one.root WHERE one.strides < 24
),
members AS (SELECT node, root FROM roots UNION SELECT root, root FROM roots)
SELECT arg_min(command, (created_at, seq)) AS command, count(*) AS attempts,
    count_if(status = 'failed') AS failures, arg_max(status, (created_at, seq)) AS outcome,
    round(epoch(max(created_at) - min(created_at)), 1) AS seconds,
    arg_min(id, (created_at, seq)) AS first_id, arg_max(id, (created_at, seq)) AS latest_id,
    min(project_id) AS project_id
FROM members JOIN every_run USING (node) GROUP BY root HAVING failures > 0
ORDER BY attempts DESC, max(created_at) DESC, project_id, first_id"""
_HOT_FILES = """
WITH about AS (
    SELECT source, target FROM current_edges
    UNION
    SELECT edge.source, home.target FROM current_edges edge
    JOIN current_edges home ON home.source = edge.target AND home.relation = 'file'
    SEMI JOIN current_versions symbol ON symbol.node = edge.target AND symbol.type = 'symbol'
)
SELECT file.path, count(*) AS mentions, count_if(other.type = 'error') AS errors,
    count_if(other.type = 'patch') AS patches, count_if(other.type = 'tool-run') AS runs,
    max(other.created_at) AS last_at, file.project_id
FROM about JOIN entities file ON file.node = about.target AND file.type = 'file'
JOIN current_versions other ON other.node = about.source
WHERE other.type NOT IN ('file', 'symbol', 'link') GROUP BY file.project_id, file.path
ORDER BY mentions DESC, errors DESC, file.project_id, file.path"""


_QUERIES = {
    "recurring_failures": _RECURRING,
    "flaky_commands": _FLAKY,
    "time_to_fix": _FIXES,
    "retry_chains": _CHAINS,
    "hot_files": _HOT_FILES,
}


def findings(
    snapshot: Snapshot, projects: Collection[str] | None, sections: Collection[str], limit: int
) -> dict[str, list[Row]]:
    """`projects` holds keys, and must be among those that the snapshot covers."""
    relations, found = snapshot.relations(projects), {}
    with ExitStack() as tables:
        for name, query in _SHARED.items():
            if any(name in _QUERIES[section] for section in sections):
                relations.fetch(f"CREATE TEMP TABLE {name} AS {query}")
                tables.callback(relations.fetch, f"DROP TABLE {name}")
        for section in sections:
            query = _QUERIES[section]
            rows = relations.fetch(query if query is _FIXES else f"{query} LIMIT {limit:d}")
            names = [column[0] for column in relations.connection.description]
            found[section] = [dict(zip(names, map(_shown, names, r), strict=True)) for r in rows]
    return found


def _shown(column: str, cell: Any) -> Any:
    return times.iso(times.from_datetime(cell)) if column.endswith("_at") else cell


def never_recalled(
    snapshot: Snapshot, projects: Collection[str] | None, limit: int
) -> tuple[Array, int, int]:
    """The rows of the oldest memories that no session was shown, how many such, and of how many."""
    versions = snapshot.catalog.versions
    rows = snapshot.rows_in(Scope(projects))
    rows = rows[~snapshot.catalog.codes.mask(_NOT_MEMORIES)[versions["type"][rows]]]
    shown: set[int] = set()
    for showing in showings.read(snapshot.projection.log):
        # Being listed as never recalled is not a recall.
        if showing.seq <= snapshot.seq and showing.tool != "report":
            shown.update(showing.nodes)
    unseen = rows[~among(versions["node"][rows], integers(list(shown)))]
    created = versions["created"][unseen]
    oldest = unseen[created <= np.sort(created)[:limit].max(initial=-(2**63))]
    return graph.newest_first(snapshot, oldest)[::-1][:limit], len(unseen), len(rows)
