"""Other programs' databases, with the tables and columns that those programs create."""

import json
import sqlite3
from contextlib import closing

ALAYA = {
    "episodes": "content role session_id timestamp context_json",
    "semantic_nodes": "content node_type confidence source_episodes_json created_at "
    "last_corroborated corroboration_count category_id superseded_by",
    "impressions": "domain observation valence timestamp",
    "preferences": "domain preference confidence evidence_count first_observed last_reinforced",
    "links": "source_type source_id target_type target_id forward_weight backward_weight link_type",
    "categories": "label prototype_node_id centroid_embedding created_at last_updated parent_id",
    "conflicts": "node_a_id node_b_id similarity status winner_id detected_at",
}
MEGAMEMORY = {
    "nodes": "id name kind summary why file_refs parent_id created_by_task created_at updated_at "
    "removed_at removed_reason embedding",
    "edges": "from_id to_id relation description created_at",
}
MEMORY_ENGINE = {
    "projects": "id name description",
    "memory_nodes": "id project_id parent_id title summary kind depth tags status confidence "
    "importance module_path created_at updated_at branch_name",
    "evidence": "id memory_node_id content source created_at",
    "memory_relations": "id source_id target_id relation_type",
    "memory_candidates": "id project_id title summary proposed_kind status target_node_id "
    "evidence_content created_at updated_at",
    "knowledge_documents": "document_id project_id title source_path tags created_at",
    "knowledge_chunks": "chunk_id document_id content chunk_index",
}
CLAUDE_MEM = {
    "sdk_sessions": "content_session_id memory_session_id project",
    "observations": "memory_session_id project text type title subtitle facts narrative concepts "
    "files_read files_modified merged_into_project created_at_epoch",
    "session_summaries": "memory_session_id project request learned next_steps created_at_epoch",
    "user_prompts": "content_session_id prompt_number prompt_text created_at_epoch",
}


def database(path, schema, **tables):
    """Creates it if need be, and adds the rows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = WAL")
        for table, names in schema.items():
            first, *rest = columns = names.split()
            keyed = first in ("id", "document_id", "chunk_id")
            columns = (
                [f"{first} TEXT PRIMARY KEY", *rest]
                if keyed
                else ["id INTEGER PRIMARY KEY", *columns]
            )
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(columns)})")
        for table, rows in tables.items():
            for row in rows:
                values = [json.dumps(v) if isinstance(v, list | dict) else v for v in row.values()]
                marks = ", ".join("?" * len(row))
                connection.execute(
                    f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", values
                )
    return path


def change(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def load(memory, path):
    [imported] = memory.take_in(path)
    return imported


def held(memory, *types):
    """The entities that are in view, oldest first."""
    from projections.snapshot import Scope

    return memory.store.read(lambda s: s.entities(s.rows_in(Scope(None, types or None))))


def confirmed(memory, tool, **arguments):
    return memory.call(tool, **arguments, token=memory.call(tool, **arguments)["token"])
