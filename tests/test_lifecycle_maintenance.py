"""Maintenance: twins, categories, strengths and ageing. It archives; it never deletes."""

import random
import re

import numpy as np
import pytest
from harness import Memory, repository
from lifecycle_helpers import MIGRATIONS, SIGN_IN, clock, learn  # noqa: F401

from projections.lifecycle.meaning import clusters
from projections.lifecycle.relations import present_moment
from projections.lifecycle.strength import rank_factors
from replay import maintenance

# ruff: noqa: F811

PORTS = ["The API listens on port 8080", "The API listens on port 9090"]


def tree(memory):
    return {row["label"]: row["members"] for row in memory.categories()["categories"]}


def known(memory, **filters):
    return [row["id"] for row in memory.knowledge(**filters)["knowledge"]]


def weights(memory, node, **options):
    return {n["id"]: n["weight"] for n in memory.neighbors(node_id=node, **options)["neighbors"]}


def factor(memory, memory_id):
    def read(snapshot):
        rows = np.array([snapshot.entity("personal", memory_id).row])
        return rank_factors(snapshot, rows, present_moment(snapshot)).item()

    return memory.store.read(read)


def test_a_preview_writes_nothing_and_says_what_the_run_then_does(memory):
    learn(memory, *SIGN_IN, *PORTS)
    before = memory.status()["seq"]
    preview = memory.maintain(preview=True)
    assert memory.status()["seq"] == before
    done = memory.maintain()
    assert done["decisions"] == preview["decisions"] != []
    assert done["seq"] == before + 1
    again = memory.maintain()
    assert (again["events"], again["seq"]) == (0, done["seq"])
    assert memory.categories(as_of=before)["categories"] == []


def test_a_run_is_decided_again_if_its_memories_changed_meanwhile(store, memory, monkeypatch):
    facts, append = learn(memory, *SIGN_IN), maintenance._append

    def after_a_rival(*arguments):
        Memory(store).retract(id=facts[0], reason="wrong")
        return append(*arguments)

    monkeypatch.setattr(maintenance, "_append", after_a_rival)
    assert memory.maintain()["categories_discovered"] == 0


def test_repeats_corroborate_and_neither_is_lost(memory):
    first, second = learn(memory, "Builds use Bazel"), learn(memory, "builds use Bazel.")
    assert memory.maintain()["duplicates_merged"] == 1
    [row] = memory.knowledge()["knowledge"]
    assert ([row["id"]], row["corroboration"]) == (first, 2)
    memory.retract(id=first[0], reason="wrong")
    assert known(memory) == second


def test_a_long_chain_of_repeats_counts_towards_the_most_confident(memory):
    ids = [learn(memory, "Builds use Bazel", confidence=n / 10)[0] for n in range(3, 9)]
    memory.maintain()
    [row] = memory.knowledge()["knowledge"]
    assert (row["id"], row["corroboration"]) == (ids[-1], 6)


def test_a_contradiction_is_reported_and_both_stand_until_it_is_settled(memory):
    old, new = learn(memory, PORTS[0])[0], learn(memory, PORTS[1])[0]
    found = memory.reconcile_memories()
    assert [found[key] for key in ("detected", "resolved", "pending", "superseded")] == [1, 0, 1, 0]
    assert known(memory) == [new, old]
    assert len(memory.list_conflicts()["conflicts"]) == 1
    pair = found["conflicts"][0]["conflict_id"]
    assert old in memory.refused("reconcile_memories", conflict_id=pair, keep="other")["error"]
    assert memory.reconcile_memories(conflict_id=pair, keep=old)["superseded"] == 1
    assert known(memory) == [old]
    assert "settled" in memory.refused("reconcile_memories", conflict_id=pair, keep=old)["error"]


def test_a_pair_that_both_hold_is_not_raised_again(memory, clock):
    facts = learn(memory, *PORTS)
    pair = memory.reconcile_memories()["conflicts"][0]["conflict_id"]
    assert memory.reconcile_memories(conflict_id=str(pair), keep="both")["pending"] == 0
    clock.advance(400)
    assert memory.maintain()["nodes_archived"] == 2
    assert memory.reconcile_memories()["pending"] == 0
    assert sorted(known(memory)) == sorted(facts)


@pytest.mark.parametrize(
    ("strategy", "port"), [("recency", "9090"), ("confidence", "8080"), ("corroboration", "8080")]
)
def test_a_strategy_settles_only_when_asked_for(memory, strategy, port):
    learn(memory, PORTS[0], PORTS[0], confidence=0.9)
    learn(memory, PORTS[1], confidence=0.5)
    assert memory.reconcile_memories(strategy=strategy)["pending"] == 0
    assert [row["content"][-4:] for row in memory.knowledge()["knowledge"]] == [port]


@pytest.mark.parametrize("seed", range(8))
def test_by_recency_the_last_word_stands_however_often_the_value_changed(memory, seed):
    ports = random.Random(seed).choices(["7070", "8080", "9090"], k=4)
    for port in ports:
        learn(memory, f"The API listens on port {port}")
    assert memory.reconcile_memories(strategy="recency")["pending"] == 0
    assert [row["content"][-4:] for row in memory.knowledge()["knowledge"]] == ports[-1:]


def test_categories_emerge_with_labels_and_take_in_new_facts(memory):
    facts = learn(memory, *SIGN_IN, *MIGRATIONS, "Lunch is at noon")
    assert memory.maintain()["categories_discovered"] == 2
    assert tree(memory) == {"login, tokens": 3, "database, migrations": 3}
    assert memory.node_category(node_id=facts[-1])["category"] is None
    learnt = memory.learn(facts=[{"content": "Database migrations are squashed yearly"}])
    assert learnt["categories_assigned"] == 1
    home = memory.node_category(node_id=learnt["facts"][0]["node_id"])["category"]
    assert (home["label"], home["members"]) == ("database, migrations", 4)
    assert sorted(known(memory, category="Login, tokens")) == sorted(facts[:3])
    assert "login, tokens" in memory.refused("knowledge", category="cooking")["error"]
    assert "no memory" in memory.refused("node_category", node_id=12345)["error"]


def test_with_the_model_categories_follow_meaning(with_model, memory):
    pets = learn(memory, "Rex is a beagle puppy", "The dog needs a walk daily", "Our terrier barks")
    sql = learn(
        memory,
        "Queries go to a Postgres replica",
        "Slow SQL is logged",
        "Every database table has an index",
    )
    memory.maintain()
    homes = [
        {memory.node_category(node_id=f)["category"]["id"] for f in facts} for facts in (pets, sql)
    ]
    assert len(homes[0]) == len(homes[1]) == 1
    assert homes[0] != homes[1]
    assert memory.status()["embedding_coverage"] == 100


def test_a_broad_category_splits_and_stays_split(memory):
    learn(
        memory,
        *(f"deploy canary rollout a{n} b{n}".replace(str(n), "xyz"[n] * 4) for n in range(3)),
    )
    memory.maintain()
    learn(memory, "deploy canary rollout halts", "deploy canary rollout waits overnight")
    learn(
        memory, *(f"deploy secrets vault {word}" for word in ("rotate", "seal", "audit", "lease"))
    )
    done = memory.maintain()
    assert (done["categories_split"], done["categories_discovered"]) == (1, 2)
    parent, *children = memory.categories()["categories"]
    assert [(child["members"], child["parent_id"]) for child in children] == [
        (5, parent["id"]),
        (4, parent["id"]),
    ]
    assert children[1]["label"] == "secrets, vault"
    assert len(known(memory, category=parent["id"])) == 9
    assert memory.maintain()["events"] == 0


def test_categories_that_grow_together_merge_and_an_empty_one_dissolves(memory, clock):
    first = learn(memory, "redis evicts", "redis shards", "redis persists")
    second = learn(memory, "cache warms", "cache expires", "cache misses")
    memory.maintain()
    clock.advance(7)
    assert [row["stability"] for row in memory.categories(min_stability=0.5)["categories"]] == [
        0.52
    ] * 2
    bridges = learn(memory, "redis cache evicts shards", "redis cache persists")
    bridges += learn(memory, "cache redis warms expires", "cache redis misses")
    for fact in (*first, *second):
        memory.retract(id=fact, reason="outdated")
    assert memory.maintain()["categories_merged"] == 1
    assert list(tree(memory).values()) == [4]
    for fact in bridges:
        memory.retract(id=fact, reason="outdated")
    assert memory.maintain()["categories_dissolved"] == 1
    assert tree(memory) == {}


def test_projects_are_maintained_apart(store, project, tmp_path):
    other = Memory(store, repository(tmp_path / "other"))
    learn(project, *SIGN_IN[:2], PORTS[0])
    learn(other, SIGN_IN[2], PORTS[1], *MIGRATIONS)
    assert project.maintain()["decisions"] == []
    assert [d["action"] for d in project.maintain(project_id="*")["decisions"]] == [
        "categories_discovered"
    ]
    assert (tree(project), tree(other)) == ({}, {"database, migrations": 3})


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_those_of_plain_average_linkage(seed):
    vectors = np.random.default_rng(seed).normal(size=(30, 6))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    groups = [[at] for at in range(30)]
    while True:
        pairs = [(a, b) for a in groups for b in groups if a < b]
        a, b = max(pairs, key=lambda pair: (vectors[pair[0]] @ vectors[pair[1]].T).mean())
        if (vectors[a] @ vectors[b].T).mean() < 0.3:
            break
        groups = [group for group in groups if group not in (a, b)] + [sorted(a + b)]
    assert clusters(vectors, 0.3, 1) == sorted(groups)


def test_links_strengthen_with_co_retrieval_and_fade_with_time_not_with_runs(store, memory, clock):
    one, other = (
        memory.remember(content=f"Webhook {text}")["id"] for text in ("signing", "retries")
    )
    memory.recall(query="webhook")
    memory.maintain()
    assert weights(memory, one) == {other: 0.18}
    assert weights(memory, other) == {one: 0.18}
    Memory(store).recall(query="webhook")
    memory.maintain()
    assert memory.status()["lifecycle"]["strongest_link"]["weight"] == 0.37
    for _ in range(5):
        memory.maintain()
    assert weights(memory, one) == {other: 0.222}
    clock.advance(45)
    assert weights(memory, one) == {other: 0.111}
    clock.advance(200)
    assert memory.maintain()["links_pruned"] == 1


def test_use_raises_rank_a_little_and_that_fades(store, memory, clock):
    used, unused = (
        memory.remember(content=text)["id"] for text in ("Kestrel nests", "Heron wades")
    )
    for _ in range(30):
        Memory(store).recall(query="kestrel")
    assert factor(memory, used) == 1
    memory.maintain()
    assert 1.07 < factor(memory, used) <= 1.08
    assert factor(memory, unused) == 1
    assert memory.show(id=used)["links"] == []
    clock.advance(1500)
    assert 1 < factor(memory, used) < 1.01


def test_recalling_one_thing_a_hundred_times_does_not_bury_the_rest(store, memory):
    topics = ["rollback steps", "canary checks", "freeze calendar", "approval rules", "smoke suite"]
    ids = {t: memory.remember(content=f"Deploy {t} are in the runbook")["id"] for t in topics}
    for n in range(100):
        memory.service.caller.session = f"session-{n}"
        assert memory.found("deploy rollback steps")[0] == ids["rollback steps"]
        if n % 10 == 9:
            memory.maintain()
    for topic, memory_id in ids.items():
        assert memory.found(f"deploy {topic}")[0] == memory_id
    assert set(memory.found("deploy runbook")) == set(ids.values())


def test_after_a_year_each_memory_is_still_found_by_its_own_words(memory, clock):
    chance = random.Random(1)
    vocabulary = ["".join(chance.choices("bcdfgklmnprtvz", k=6)) for _ in range(2000)]
    texts = {}
    for _ in range(12):
        for _ in range(4):
            text = " ".join(chance.sample(vocabulary, 6))
            texts[memory.remember(content=text)["id"]] = text
        clock.advance(365 / 12)
        memory.recall(query=list(texts.values())[-1])
        memory.maintain()
    archived = [i for i in texts if memory.store.read(lambda s, i=i: _archived(s, i))]
    assert 4 <= len(archived) < 24
    assert {i: memory.found(text)[0] for i, text in texts.items()} == {i: i for i in texts}
    assert memory.maintain()["nodes_restored"] == len(archived)
    assert memory.status()["counts"]["episode"] == 48


def _archived(snapshot, memory_id):
    return snapshot.entity("personal", memory_id).fields.get("archived")


def test_old_history_decays_from_its_receipt_and_keeps_its_origin(store, memory, clock):
    old = Memory(store, via="imported").remember(content="Ancient", timestamp="2015-01-01")["id"]
    [fact] = learn(memory, "Lesson", sources=[old])
    assert memory.maintain()["nodes_archived"] == 0
    clock.advance(365)
    assert memory.maintain()["nodes_archived"] == 2
    shown = memory.show(id=old)
    assert (shown["origin"]["via"], shown["origin"]["at"][:4]) == ("imported", "2015")
    assert weights(memory, fact) == {old: 0.42}


def test_activation_spreads_both_ways_and_along_a_session(memory):
    turns = [memory.remember(content=f"turn{n}", session_id="s") for n in range(4)]
    ids = [turn["id"] for turn in turns]
    [fact] = learn(memory, "Lesson", sources=[ids[1]])
    near = weights(memory, turns[1]["node_id"], node_type="episode")
    assert near == {fact: 0.42, ids[0]: 0.3, ids[2]: 0.3}
    assert weights(memory, fact, node_type="semantic", depth=2) == {
        ids[1]: 0.42,
        ids[0]: 0.126,
        ids[2]: 0.126,
    }
    assert ids[3] not in weights(memory, fact, depth=10**6)
    assert "is semantic" in memory.refused("neighbors", node_id=fact, node_type="episode")["error"]


def test_a_diagram_keeps_text_as_text_and_is_never_cut(memory):
    hostile = memory.remember(content='"]\nclick n0 "<b>x</b>" %% `y`')["id"]
    learn(memory, "Lesson", sources=[hostile])
    assert re.fullmatch(
        r'graph TD\n  n0\["[\w ,.#;]+"\]\n  n1\("Lesson"\)\n  n1 -->\|"derived_from 0.70"\| n0',
        memory.visualize()["mermaid"],
    )
    assert memory.visualize(min_weight=0.8)["edges"] == 0
    learn(memory, *["<" * 40] * 300)
    large = memory.visualize(max_nodes=200)
    assert large["mermaid"].count("\n") == large["nodes"] + large["edges"]
    assert "cut" not in large
