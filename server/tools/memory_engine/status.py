"""The state of a project's memory tree, source index, branches and retention."""

from collections import Counter
from itertools import compress, islice
from typing import Annotated, Any

from eventstore import times
from eventstore.checkout import Head, printable
from projections import graph
from projections.context import retention, tree
from projections.reader import Reader
from projections.source.index import source_index
from projections.staleness import branches
from projections.staleness.review import needing_review
from projections.staleness.worktree import worktree_for
from server.registry import Read, doc, reads
from server.replies import Reply

_LISTED = 50


def git_context(reader: Reader) -> dict[str, Any]:
    worktree = worktree_for(reader, reader.project.key)
    head = worktree.checkout.head() if worktree else Head()
    return {"branch": head.branch, "commit": head.commit}


def retrieval_mode(reader: Reader) -> dict[str, Any]:
    has_model = reader.snapshot.vectors.missing is None
    return {
        "retrieval_mode": "hybrid" if has_model else "lexical",
        "vector_backend": "onnx" if has_model else None,
        "embedding_status": "available" if has_model else "unavailable",
    }


class MemoryStatus(Read, kw_only=True):
    brief: Annotated[bool, doc("Leave out the counts of memories, which take a scan.")] = False


@reads("memory-engine")
def memory_status(args: MemoryStatus, reader: Reader) -> Reply:
    """What is held about the project, the state of its source index and embeddings, and what needs
    attention."""
    snapshot, worktree = reader.snapshot, worktree_for(reader, reader.project.key)
    index, vectors = source_index(reader, catch_up=False).state, snapshot.vectors
    own = reader.project.entity
    state = {
        "project_name": (own.fields.get("name") if own else None) or reader.project.id,
        "project_id": reader.project.id,
        "project_root": printable(str(worktree.root)) if worktree else None,
        "bootstrap_status": index.status,
        "knowledge_documents": index.documents,
        "knowledge_chunks": index.chunks,
        "knowledge_pending": index.pending,
        "knowledge_skipped": index.skipped,
        "last_indexed_at": times.iso(index.indexed_at) if index.indexed_at else None,
        "project_revision": snapshot.seq,
        "knowledge_revision": index.revision,
        "index_revision": index.revision,
        **git_context(reader),
        **retrieval_mode(reader),
        "embedding_backlog": vectors.backlog,
        "warnings": [note for note in (index.note, vectors.missing) if note],
    }
    return state if args.brief else state | _counted(reader, index.status)


def _counted(reader: Reader, index_status: str) -> Reply:
    snapshot, rows, stale = reader.snapshot, tree.node_rows(reader), len(needing_review(reader))
    statuses = Counter(tree.statuses(snapshot, rows))
    candidates = Counter(tree.statuses(snapshot, tree.node_rows(reader, ["candidate"])))
    advice = {
        "seed_project_context": not statuses and "state what the project is, and its rules",
        "refresh_project_knowledge": index_status == "not_started" and "index the source now",
        "list_candidates": candidates["needs_review"] and "see what needs review",
        "stale": stale and "see which memories need another look",
    }
    return {
        "active_memories": sum(count for status, count in statuses.items() if tree.is_live(status)),
        "stale_memories": stale,
        "memories_by_status": dict(sorted(statuses.items())),
        "candidates_by_status": dict(sorted(candidates.items())),
        "memory_revision": int(snapshot.catalog.versions["seq"][rows].max(initial=0)),
        "suggestions": [
            f"Call {tool} to {why}."
            for tool, why in advice.items()
            if why and reader.caller.sees(tool)
        ],
    }


@reads("memory-engine")
def memory_branches(args: Read, reader: Reader) -> Reply:
    """How many live nodes of the memory tree were made on each branch, and how each stands now."""
    snapshot, nodes = reader.snapshot, tree.node_rows(reader)
    live = snapshot.entities(compress(nodes, map(tree.is_live, tree.statuses(snapshot, nodes))))
    counts = Counter((e.by.branch, branches.standing(reader, e)[0]) for e in live)
    rows = [
        {"branch": name, "scope": scope, "memories": n} for (name, scope), n in counts.most_common()
    ]
    return git_context(reader) | {"branches": rows}


@reads("memory-engine")
def retention_report(args: Read, reader: Reader) -> Reply:
    """What the next maintenance would archive or compact in the memory tree, and what it has.
    restore_memory undoes either."""
    nodes = tree.nodes(reader, [*tree.TYPES, "candidate"])[::-1]
    archived = [entity for entity in nodes if entity.fields.get("archived") is True]
    digests = [entity for entity in nodes if entity.fields.get("$digest")]
    return {
        "days": retention.DAYS,
        "due_for_archive": [
            {"id": due.entity.id, "title": tree.title(due.entity), "reason": due.reason}
            for due in islice(retention.due_for_archive(reader), _LISTED)
        ],
        "archived_count": len(archived),
        "archived": [
            {"id": entity.id, "title": tree.title(entity)} for entity in archived[:_LISTED]
        ],
        "due_for_compaction": [
            {"title": retention.digest_title(group), "members": [entity.id for entity in group]}
            for group in islice(retention.due_for_compaction(reader), _LISTED)
        ],
        "digest_count": len(digests),
        "digests": [
            {
                "id": digest.id,
                "title": tree.title(digest),
                "members": [
                    entity.id for entity in graph.linked(reader.snapshot, digest, tree.COMPACTS)
                ],
            }
            for digest in digests[:_LISTED]
        ],
    }
