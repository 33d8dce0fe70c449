"""Writing facts that cite episodes, and impressions that may become preferences."""

import math
from collections.abc import Callable
from itertools import compress
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from eventstore.errors import invalid
from projections import derived, graph
from projections.columns import among
from projections.draft import Draft, Tie
from projections.entity import Entity
from projections.lifecycle import categories
from projections.lifecycle.nodes import FIRST_CONFIDENCE, KNOWLEDGE_TYPES, NODE_TYPE
from projections.lifecycle.pace import unconsolidated
from projections.lifecycle.preferences import crystallise
from projections.lifecycle.relations import CITATION_WEIGHT, DERIVED_FROM, REVIEWED
from projections.reader import Reader
from projections.subjects import subject_named
from server.registry import Id, Write, doc, writes
from server.tools.alaya.consolidation import LISTED, excerpt
from server.tools.remember import Similar, similar_to, superseding

NodeType = Literal["fact", "relationship", "event", "concept"]

_ITEMS = 500
_CITED_EPISODES = 100  # Of one session. For the rest, a fact cites the session itself.
_FULL_CITATIONS = 3
_MEMBERS_EMBEDDED = 100


class Fact(Struct, forbid_unknown_fields=True):
    content: str
    node_type: NodeType = "fact"
    confidence: Annotated[float, doc("", clamp=(0, 1))] = FIRST_CONFIDENCE
    sources: Annotated[list[Id], doc("Ids of the episodes that it was drawn from.")] = []
    about: Annotated[list[Id], doc("Entity ids or file paths that it concerns.")] = []
    supersedes: Annotated[list[Id], doc("Ids of memories that it makes outdated.")] = []


class Impression(Struct, forbid_unknown_fields=True):
    domain: Annotated[Id, doc("Such as style or testing.")]
    observation: Annotated[str, doc("What the user seemed to want or to dislike.")]
    valence: Annotated[float, doc("From -1, against it, to 1, for it.", clamp=(-1, 1))] = 1.0


class Learn(Write, kw_only=True):
    facts: Annotated[list[Fact], Meta(max_length=_ITEMS)] = []
    impressions: Annotated[
        list[Impression], Meta(max_length=_ITEMS), doc("Five that agree become a preference.")
    ] = []
    session_id: Annotated[Id | None, doc("The session whose episodes were distilled.")] = None
    through: Annotated[Id | None, doc("From a consolidation prompt: its episodes are done.")] = None


class Written(Struct, omit_defaults=True):
    id: str
    node_id: int
    content: str
    category: str | None = None
    similar: list[Similar] = []


class Learned(Struct):
    nodes_created: int
    links_created: int
    categories_assigned: int
    unconsolidated: int
    facts: list[Written]
    impressions: list[Written]
    preferences_formed: list[Written]


@writes("alaya")
def learn(args: Learn, draft: Draft) -> Callable[[Reader], Learned]:
    """Store facts distilled from episodes, and impressions of what the user prefers. A fact cites
    its own sources, or else the episodes of session_id or through."""
    _check(args)
    distilled, origins = _distilled(args, draft)
    citations = [
        list(map(draft.require, dict.fromkeys(fact.sources))) or origins for fact in args.facts
    ]
    facts = [_fact(draft, *pair) for pair in zip(args.facts, citations, strict=True)]
    impressions = [_impression(draft, impression, origins) for impression in args.impressions]
    cited = {source.node for sources in citations for source in sources}
    for episode in distilled:
        if episode.node not in cited:
            draft.update(episode, {}, [Tie(REVIEWED, episode)], private=True)
    labels, formed = _categorise(draft, facts), crystallise(draft, impressions)

    def reply(reader: Reader) -> Learned:
        return Learned(
            nodes_created=len(facts),
            links_created=sum(map(len, citations)),
            categories_assigned=len(labels),
            unconsolidated=len(unconsolidated(reader.snapshot, reader.project)),
            facts=[
                _written(fact, labels.get(fact.node), similar_to(reader, fact, KNOWLEDGE_TYPES))
                for fact in facts
            ],
            impressions=[_written(impression, None, []) for impression in impressions],
            preferences_formed=[_written(preference, None, []) for preference in formed],
        )

    return reply


def _check(args: Learn) -> None:
    if not (args.facts or args.impressions or args.session_id or args.through):
        raise invalid("learn needs facts or impressions, or else a session_id or through.")
    texts = {f"facts[{at}].content": fact.content for at, fact in enumerate(args.facts)}
    for at, impression in enumerate(args.impressions):
        texts[f"impressions[{at}].domain"] = impression.domain
        texts[f"impressions[{at}].observation"] = impression.observation
    if blank := [name for name, text in texts.items() if not text.strip()]:
        raise invalid(f"{blank[0]} cannot be blank.", argument=blank[0])


class _Distilled(NamedTuple):
    settled: list[Entity]  # Episodes that were waiting.
    cited: list[Entity]  # What a fact with no sources of its own cites.


def _distilled(args: Learn, draft: Draft) -> _Distilled:
    parts = [_prompted(draft, args.through)] if args.through else []
    parts += [_in_session(draft, args.session_id)] if args.session_id else []
    settled = {episode.node: episode for part in parts for episode in part.settled}
    cited = {source.node: source for part in parts for source in part.cited}
    return _Distilled(list(settled.values()), list(cited.values()))


def _prompted(draft: Draft, through: str) -> _Distilled:
    last = draft.require(through, "episode", hidden=True)
    waiting = unconsolidated(draft.snapshot, draft.project)
    if last.row not in waiting and not last.hidden:  # An earlier call has settled them.
        return _Distilled([], [last])
    listed = draft.snapshot.entities(waiting[waiting <= last.row][-LISTED:])
    return _Distilled(listed, listed)


def _in_session(draft: Draft, session_id: str) -> _Distilled:
    session = draft.within(draft.project, session_id)
    if session is None or session.type != "session":
        draft.warnings.append(f"Session {session_id!r} has no episodes, so none is cited.")
        return _Distilled([], [])
    members = graph.linked(draft.snapshot, session, "session", incoming=True)
    episodes = [member for member in members if member.type == "episode"]
    waits = among([e.row for e in episodes], unconsolidated(draft.snapshot, draft.project))
    rest = [session] if len(episodes) > _CITED_EPISODES else []
    return _Distilled(list(compress(episodes, waits)), [*rest, *episodes[-_CITED_EPISODES:]])


def _citing(sources: list[Entity]) -> list[Tie]:
    """What cites a whole session says little of each episode, and must not be recalled with all."""
    share = min(math.sqrt(_FULL_CITATIONS / max(len(sources), 1)), 1)
    weight = round(CITATION_WEIGHT * share, 2)
    return [Tie(DERIVED_FROM, source, weight=weight) for source in sources]


def _fact(draft: Draft, fact: Fact, sources: list[Entity]) -> Entity:
    fields = {
        "content": fact.content,
        "confidence": float(fact.confidence),
        NODE_TYPE: fact.node_type,
    }
    ties = [
        *_citing(sources),
        *superseding(draft, fact.supersedes),
        *(Tie("refs", subject_named(draft, subject)) for subject in fact.about),
    ]
    return draft.state(draft.new_id("fact"), "fact", fields, ties)


def _impression(draft: Draft, impression: Impression, sources: list[Entity]) -> Entity:
    fields = {
        "content": impression.observation,
        "$domain": draft.masker.text(impression.domain.strip()),
        "valence": float(impression.valence),
    }
    return draft.state(draft.new_id("impression"), "impression", fields, _citing(sources))


def _categorise(draft: Draft, facts: list[Entity]) -> dict[int, str]:
    """Put each new fact in the category that it fits, if any. Returns their labels by node."""
    known = categories.load(draft.snapshot, draft.project.members) if facts else []
    if not known:
        return {}
    placement = categories.Placement(draft.snapshot, facts, known, len(facts) + _MEMBERS_EMBEDDED)
    labels = {}
    for at, fact in enumerate(facts):
        if best := placement.best_for(at):
            draft.update(fact, {}, [categories.membership(best.entity)], private=True)
            labels[fact.node] = best.label
    return labels


def _written(entity: Entity, category: str | None, similar: list[Similar]) -> Written:
    return Written(entity.id, entity.node_id, excerpt(derived.content(entity)), category, similar)
