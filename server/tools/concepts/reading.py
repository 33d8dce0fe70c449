"""Finding and reading concepts."""

from collections import Counter
from typing import Annotated, Final

from projections.columns import Array, among
from projections.entity import Entity
from projections.reader import Reader
from projections.retrieval.pipeline import retrieve
from projections.retrieval.request import Hit, Request
from projections.vocabularies import concepts
from projections.vocabularies.concepts import CONCEPT, FILE_REFS, name_of
from server import replies
from server.registry import Id, QueryText, Read, doc, reads
from server.tools.concepts.views import (
    PAGE_BYTES,
    Offset,
    Row,
    brief,
    concept,
    described,
    following,
    page_of,
)

# What other vocabularies record about a design is worth understanding too.
_UNDERSTOOD: Final = [CONCEPT, "architecture", "module", "decision", "constraint", "procedure"]
_NEIGHBOURS_OF_A_MATCH = 10
_CHILDREN_OF_A_ROOT = 100


class Understand(Read, kw_only=True):
    query: Annotated[QueryText, doc("Plain words, identifiers or paths.")]
    top_k: Annotated[int, doc("", clamp=(1, 50))] = 10
    offset: Annotated[int, doc("Skip this many matches.", clamp=(0, 500))] = 0


@reads("megamemory")
def understand(args: Understand, reader: Reader) -> Row:
    """Search the concept graph before reading source. Each match comes with its reasons, files,
    children and links."""
    end = args.offset + args.top_k
    hits = retrieve(reader, Request(args.query, reader.scope(_UNDERSTOOD), end + 1))
    best = max([1.0, *(hit.score for hit in hits)])

    def match(hit: Hit) -> Row:
        similarity = round(hit.score / best, 4)
        return concept(reader, hit.entity, 0, _NEIGHBOURS_OF_A_MATCH) | {"similarity": similarity}

    matches = page_of(reader, hits[args.offset : end], match)
    return {"matches": matches} | following(args.offset, len(matches), len(hits))


class GetConcept(Read, kw_only=True):
    id: Id
    limit: Annotated[int, doc("How many children, and edges each way.", clamp=(1, 200))] = 50
    offset: Offset = 0


@reads("megamemory")
def get_concept(args: GetConcept, reader: Reader) -> Row:
    """One concept by its id, with its parent, its children and its links both ways."""
    entity, limit = reader.require(args.id), args.limit
    # A page that the reply's bounds had to cut would leave a gap before the next.
    while (
        replies.size(row := concept(reader, entity, args.offset, limit)) > PAGE_BYTES and limit > 1
    ):
        limit //= 2
        reader.shown.clear()
    return row


class ListRoots(Read, kw_only=True):
    limit: Annotated[int, doc("", clamp=(1, 500))] = 100
    offset: Offset = 0


@reads("megamemory")
def list_roots(args: ListRoots, reader: Reader) -> Row:
    """The top of the concept tree, by name: an overview to start a session with."""
    live = _live_rows(reader)
    return _overview(args, reader, concepts.roots(reader.snapshot, live), _counts(reader, live))


def _overview(args: ListRoots, reader: Reader, roots: list[Entity], counts: dict[str, int]) -> Row:
    page = roots[args.offset : args.offset + args.limit]
    rows = page_of(reader, page, lambda root: _root(reader, root))
    reply = {"roots": rows, "stats": counts} | following(args.offset, len(rows), len(roots))
    if not roots:
        reply["hint"] = (
            "There are no concepts yet. Run bootstrap-memory, or survey the repository and record "
            "its 10 to 15 main features, modules and decisions, and link them."
        )
    return reply


def _root(reader: Reader, root: Entity) -> Row:
    children = concepts.children_of(reader.snapshot, root)
    listed = children[:_CHILDREN_OF_A_ROOT]
    more = {"children_total": len(children)} if len(children) > len(listed) else {}
    names, ids = [name_of(child) for child in listed], [child.id for child in listed]
    return brief(reader, root) | {"children": names, "child_ids": ids} | more


def _counts(reader: Reader, live: Array) -> dict[str, int]:
    snapshot = reader.snapshot
    versions, edges, codes = (
        snapshot.catalog.versions,
        snapshot.catalog.edges,
        snapshot.catalog.codes,
    )
    ever = (versions["type"] == codes.of(CONCEPT)).nonzero()[0]
    if (projects := reader.scope().projects) is not None:
        ever = ever[codes.mask(projects)[versions["project"][ever]]]
    ever = snapshot.rows_of(versions["node"][ever], hidden=True)
    found = snapshot.edge_rows("source", versions["node"][live])
    found = found[~codes.mask(["parent", "refs"])[edges["relation"][found]]]
    targets = edges["target"][found]
    linked = among(targets, versions["node"][snapshot.rows_of(targets)])
    removed = versions["hidden"][ever]
    return {"nodes": len(live), "edges": int(linked.sum()), "removed": int(removed.sum())}


def _live_rows(reader: Reader) -> Array:
    return reader.snapshot.rows_in(reader.scope([CONCEPT]))


@reads("megamemory")
def concept_stats(args: Read, reader: Reader) -> Row:
    """How many concepts there are, of which kinds, and what reading them costs in tokens."""
    snapshot, live = reader.snapshot, _live_rows(reader)
    kinds, sizes = Counter[str](), []
    for row, fields in zip(live.tolist(), snapshot.fields(live), strict=True):
        is_whole = fields.get("summary") and "name" in fields and "kind" in fields
        shown = fields if is_whole else described(fields, snapshot.catalog.entity(row))
        kinds[str(shown["kind"])] += 1
        sizes.append(len(_prose(shown)))
    tokens = [_tokens(size) for size in sizes]
    roots, counts = concepts.roots(snapshot, live), _counts(reader, live)
    overview = replies.size(_overview(ListRoots(), reader, roots, counts))
    reader.shown.clear()
    return {
        "project_id": args.project_id or reader.project.id,
        **counts,
        "roots": len(roots),
        "children": len(live) - len(roots),
        "kinds": dict(kinds.most_common()),
        "characters": sum(sizes),
        "tokens": {
            "total": sum(tokens),
            "mean": round(sum(tokens) / max(len(tokens), 1)),
            "largest": max(tokens, default=0),
            "smallest": min(tokens, default=0),
            "list_roots": _tokens(overview),
        },
    }


def _prose(row: Row) -> str:
    parts = [row["name"], row["kind"], row["summary"], row.get("why"), *(row.get(FILE_REFS) or ())]
    return "".join(map(str, filter(None, parts)))


def _tokens(characters: int) -> int:
    return -(-characters // replies.BYTES_PER_TOKEN)
