"""Alaya's database: episodes, facts, categories, impressions and preferences."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from eventstore import builders
from eventstore.caller import Caller
from eventstore.loose import strings
from projections.graph import SUPERSEDES
from projections.lifecycle.nodes import FIRST_CONFIDENCE, NODE_TYPE
from projections.lifecycle.relations import (
    CITATION_WEIGHT,
    DERIVED_FROM,
    MAY_CONTRADICT,
    MEMBER_OF,
    MEMBERSHIP_WEIGHT,
    SUPPORTS,
)
from replay.importers import Importer
from replay.importers.database import Database, Row, has_tables, reading
from replay.importers.job import Job
from replay.importers.mirror import Edge, Record, Ref, home_of, mirror, ref

# Of each table: the type that it becomes, and the columns that hold its text and its time.
_TABLES = {
    "episodes": ("episode", "content", "timestamp"),
    "categories": ("category", "label", "created_at"),
    "semantic_nodes": ("fact", "content", "created_at"),
    "preferences": ("preference", "preference", "first_observed"),
    "impressions": ("impression", "observation", "timestamp"),
}
_TABLE_OF = {"episode": "episodes", "semantic": "semantic_nodes", "category": "categories"}
_RELATIONS = {"causal": DERIVED_FROM, "topical": "related_to", "entity": "related_to"}


def recognises(path: Path) -> bool:
    return has_tables(path, ("semantic_nodes", "content", "node_type", "source_episodes_json"))


def usual(_: Caller) -> list[Path]:
    return [Path(os.environ.get("ALAYA_DB") or Path.home() / ".alaya" / "memory.db")]


def run(path: Path, job: Job) -> None:
    home_of(job)
    with reading(path, job, *_TABLES, "links", "conflicts") as database:
        mirror(job, _Alaya(database, job).records())


def _ref(table: str, row: Row) -> Ref:
    """Every database counts from 1, so an id alone names nothing."""
    kind, text, time = _TABLES[table]
    is_reworded = kind in ("category", "preference")
    said = row.text("domain") if is_reworded else row.text(text)
    return ref(kind, "alaya", row.get("id"), row.get(time), said)


class _Alaya:
    def __init__(self, database: Database, job: Job) -> None:
        self._database, self._job = database, job
        self._edges = defaultdict[tuple[str, object], list[Edge]](list)
        self._preferences = database.grouped("preferences", "domain")
        self._supported: set[Ref] = set()

    def records(self) -> Iterator[Record]:
        self._read_links()
        makers = self._episode, self._category, self._fact, self._preference, self._impression
        for (table, (kind, text, time)), make in zip(_TABLES.items(), makers, strict=True):
            for row in self._database.rows(table):
                if not row.text(text):
                    self._job.skip(f"blank {kind}")
                    continue
                edges = self._edges.pop((table, row.get("id")), [])
                record = Record(_ref(table, row), {}, row.time(time), edges, f"{table}/{row['id']}")
                make(row, record)
                yield record
        yield from self._stand_ins()

    def _named(self, table: str, row_id: object) -> Ref | None:
        row = self._database.row(table, row_id) if row_id is not None else None
        return _ref(table, row) if row and row.text(_TABLES[table][1]) else None

    def _read_links(self) -> None:
        for row in self._database.rows("links"):
            kind = row.text("link_type")
            if kind in ("temporal", MEMBER_OF, SUPERSEDES):
                continue  # Sessions and the facts' own columns say the same.
            table, other = (_TABLE_OF.get(row.text(f"{e}_type"), "") for e in ("source", "target"))
            if kind not in _RELATIONS:
                self._job.skip("association that use will form again")
            elif self._named(table, row["source_id"]) and (
                target := self._named(other, row["target_id"])
            ):
                # Alaya wears provenance away with time, and hindlog does not.
                weight = CITATION_WEIGHT if kind == "causal" else row.share("forward_weight", 0.5)
                self._edges[table, row["source_id"]].append(
                    Edge(_RELATIONS[kind], target, weight=weight)
                )
            else:
                self._job.skip("link to a deleted memory")
        table = "semantic_nodes"
        for row in self._database.rows("conflicts"):
            older, newer = sorted(map(row.number, ("node_a_id", "node_b_id")))
            is_open = row.text("status") in ("detected", "verified")
            if is_open and (rival := self._named(table, older)):
                reason, likeness = "Alaya found them in conflict", row.share("similarity", 1)
                self._edges[table, newer].append(Edge(MAY_CONTRADICT, rival, reason, likeness))
        for loser in self._database.having(table, "superseded_by"):
            edge = Edge(SUPERSEDES, _ref(table, loser))
            self._edges[table, loser["superseded_by"]].append(edge)

    def _episode(self, row: Row, record: Record) -> None:
        context, session = row.json("context_json"), row.text("session_id")
        named = context if isinstance(context, dict) else {}
        record.fixed = True
        record.fields = {
            "content": row.text("content"),
            "role": row.text("role").lower(),
            "@session": builders.session(session) if session else None,
            "tags": strings(named.get("topics")) + strings(named.get("mentioned_entities")),
        }

    def _category(self, row: Row, record: Record) -> None:
        record.changed_at = row.time("last_updated")
        parent = self._named("categories", row.get("parent_id"))
        record.fields = {"name": row.text("label"), "@parent": parent}
        # Its label is the start of this fact, so a purge of the fact must take it too.
        if prototype := self._named("semantic_nodes", row.get("prototype_node_id")):
            record.edges = [*record.edges, Edge(DERIVED_FROM, prototype, weight=0)]

    def _fact(self, row: Row, record: Record) -> None:
        record.changed_at = row.time("last_corroborated")
        record.fields = {
            "content": row.text("content"),
            "confidence": row.share("confidence", FIRST_CONFIDENCE),
            NODE_TYPE: row.text("node_type").lower() or "fact",
        }
        sources = (self._named("episodes", i) for i in row.texts("source_episodes_json"))
        edges = [Edge(DERIVED_FROM, source, weight=CITATION_WEIGHT) for source in sources if source]
        if category := self._named("categories", row.get("category_id")):
            edges.append(Edge(MEMBER_OF, category, weight=MEMBERSHIP_WEIGHT))
        record.edges = [*record.edges, *edges]

    def _preference(self, row: Row, record: Record) -> None:
        record.changed_at = row.time("last_reinforced")
        record.fields = {"content": row.text("preference"), "$domain": row.text("domain")}

    def _impression(self, row: Row, record: Record) -> None:
        valence = row.share("valence", 1, least=-1)
        record.fields = {
            "content": row.text("observation"),
            "$domain": row.text("domain"),
            "valence": valence,
        }
        # Alaya counts every impression of a domain as evidence, the contrary ones too.
        held = self._preferences.get(row.get("domain"), []) if valence >= 0 else []
        supported = [_ref("preferences", preference) for preference in held]
        record.edges = [Edge(SUPPORTS, preference) for preference in supported]
        self._supported.update(supported)

    def _stand_ins(self) -> Iterator[Record]:
        """Confidence here follows from evidence, which Alaya deletes after 90 days."""
        for row in (row for rows in self._preferences.values() for row in rows):
            if row.text("preference") and (held := _ref("preferences", row)) not in self._supported:
                yield Record(
                    ref("impression", held.identity),
                    {"content": row.text("preference"), "$domain": row.text("domain")},
                    row.time("last_reinforced"),
                    [Edge(SUPPORTS, held), Edge(DERIVED_FROM, held)],
                    f"preferences/{row['id']}",
                )


IMPORTER = Importer("alaya", recognises, run, usual)
