import json
import random
import shutil
from urllib.parse import quote, quote_plus

import pytest
from harness import Memory, every_byte, hindlog, hindlog_json
from past import assert_gone, note, state

from eventstore.blocking import Block, escaped
from eventstore.errors import HindlogError
from eventstore.events import Provenance, Stated, new_event
from replay.purge.secret import Secret

SECRET = "wombat-9917-lantern"


def mask(memory, secret=SECRET):
    return Secret(secret).purge(memory.store, Provenance("purge"))


def events_of(memory):
    return [event for entry in memory.store.log.read() for event in entry.record.events]


@pytest.mark.parametrize("seed", range(4))
def test_a_masked_copy_stands_in_at_every_moment(memory, monkeypatch, seed):
    monkeypatch.setattr("eventstore.writer.SEGMENT_BYTES", 3000)
    rng, secrets = random.Random(seed), [SECRET, "otter-5521-compass"]
    for step in range(14):
        text, name = " ".join(rng.sample([*secrets, "plain", "words"], 2)), f"n{rng.randrange(3)}"
        if rng.random() < 0.2 and name in state(memory):
            memory.retract(id=name, reason=text)
        else:
            note(memory, name, **{rng.choice(["summary", "body"]): f"{text} {step}"})
        if step == 7:
            memory.store.checkpoint()
    moments = range(memory.status()["seq"] + 1)
    expected = json.dumps([state(memory, seq) for seq in moments], sort_keys=True)
    for secret in secrets:
        mask(memory, secret)
        expected = expected.replace(secret, "[REDACTED]")
        assert json.dumps([state(memory, seq) for seq in moments], sort_keys=True) == expected
        assert_gone(memory, secret)
        assert json.dumps([state(memory, seq) for seq in moments], sort_keys=True) == expected
    assert state(memory) == state(memory, moments[-1])
    assert memory.verify()["ok"]


def test_a_copy_keeps_its_authorship_and_can_itself_be_purged(memory):
    seq = note(memory, "a", f"quokka {SECRET}")
    mask(memory)
    (field,) = memory.blame(id="a")["fields"]
    assert (field["seq"], field["tool"], field["masked"]) == (seq, "remember_fact", True)
    assert memory.found("quokka", as_of=seq) == ["a"]
    memory.purge(id=["a"], token="yes")
    assert_gone(memory, "quokka")


def test_ids_that_hold_secrets_stay_distinct_and_linked(memory):
    secrets = [SECRET, "otter-5521-compass"]
    for secret in secrets:
        note(memory, f"note:{secret}", "x", attributes={secret: secret, "n": 1})
    note(memory, "hub", "y", relationships={"entity/refs": [f"note:{s}" for s in secrets]})
    for secret in secrets:
        mask(memory, secret)
        assert_gone(memory, secret)
    assert len({link["id"] for link in memory.show(id="hub")["links"]}) == 2


def test_a_secret_goes_from_a_concept_s_id_and_from_every_spelling_in_a_url(memory):
    secret = "Wombat Lantern/42!"
    made = memory.create_concept(name=f"Vault {secret}", kind="config", summary=quote(secret))
    memory.create_concept(
        name="Key", kind="config", summary=quote_plus(secret), parent_id=made["id"]
    )
    mask(memory, secret)
    assert b"lantern" not in every_byte(memory.path).lower()
    [root] = memory.list_roots()["roots"]
    assert (root["name"][:15], root["children"]) == ("Vault [REDACTED", ["Key"])


@pytest.mark.parametrize("name", ["DB login Decision!", "Decision!"])
def test_a_word_that_a_secret_is_made_of_stays_in_other_memories(memory, name):
    memory.create_concept(name=name, kind="config", summary="a")
    memory.remember_fact(entity_id="d", entity_type="decision", summary="A decision stands")
    mask(memory, "Decision!")
    later = memory.remember(content="Another decision")["id"]
    assert b"Decision!" not in every_byte(memory.path)
    assert b"login-decision" not in every_byte(memory.path)
    found = memory.recall(query="decision", types=["decision", "episode"])["results"]
    assert {(hit["id"], hit["content"]) for hit in found} == {
        ("d", "A decision stands"),
        (later, "Another decision"),
    }


def test_a_purged_secret_is_not_captured_again_by_any_route(memory, tmp_path):
    secret = 'pä"ss/w0rd\\x'
    mask(memory, secret)
    said = memory.remember(content=f"{secret} {json.dumps(secret)} ?p={quote(secret, safe='')}")
    assert "purged earlier" in said["warnings"][0]
    expected = '[REDACTED] "[REDACTED]" ?p=[REDACTED]'
    assert memory.show(id=said["id"])["fields"]["content"] == expected

    common = {"project": "personal", "at": 1, "by": Provenance("hook"), "type": "note"}
    memory.store.writer.write([new_event(Stated(**common, entity="hook", fields={"body": secret}))])
    teammate = Memory(tmp_path / "teammate")
    note(teammate, "synced", secret)
    memory.store.writer.write(events_of(teammate))
    assert b"w0rd" not in every_byte(memory.path)
    assert state(memory)["hook"][0] == {"body": "[REDACTED]"}
    assert state(memory)["synced"][0] == {"summary": "[REDACTED]"}
    assert_gone(memory, "w0rd")


@pytest.mark.parametrize("seed", range(6))
def test_another_store_ends_the_same_in_any_order_of_arrival(memory, tmp_path, seed):
    note(memory, "a", f"one {SECRET}", body="kept")
    note(memory, "a", "two")
    note(memory, "b", SECRET)
    originals = events_of(memory)
    mask(memory)
    arriving = originals + events_of(memory)
    random.Random(seed).shuffle(arriving)
    other = Memory(tmp_path / "other")
    for event in arriving:
        other.store.writer.write([event])
        other.status()
    assert state(other) == state(memory)
    moments = range(len(arriving) + 1)
    assert [state(other, s) for s in moments] == [state(Memory(other.path), s) for s in moments]
    assert_gone(other, SECRET)


def test_masking_keeps_a_conflict_open(memory, tmp_path):
    note(memory, "a", "base")
    other = Memory(shutil.copytree(memory.path, tmp_path / "other"))
    note(other, "a", "theirs")
    note(memory, "a", f"ours {SECRET}")
    note(memory, "a", "ours again")
    memory.store.writer.write(events_of(other))
    mask(memory)
    values = [(field["value"], "overridden" in field) for field in memory.blame(id="a")["fields"]]
    assert values == [("ours again", False), ("theirs", True)]


def test_a_block_finds_its_secret_anywhere_and_nothing_else():
    rng = random.Random(1)
    for _ in range(200):
        secret = "".join(rng.choices('abé"\\\n漢', k=rng.randint(6, 40)))
        text = "".join(rng.choices('abé"\\\n漢', k=300))
        block, at = Block.of(secret, "x"), rng.randrange(301)
        assert block.find(escaped(text[:at] + secret + text[at:])) == escaped(secret)
        assert (block.find(escaped(text)) is None) == (escaped(secret) not in escaped(text))


@pytest.mark.parametrize("secret", ["", "abc", "REDACTED", "personal", "content"])
def test_what_cannot_be_a_secret_is_refused(memory, secret):
    with pytest.raises(HindlogError):
        mask(memory, secret)
    assert not (memory.path / "log" / "blocked").exists()


def test_from_the_shell(store):
    memory = Memory(store, session=f"s-{SECRET}")
    note(memory, "a", f"The key is {SECRET}.")
    memory.found("key")
    preview = hindlog_json("purge", "--secret", stdin=SECRET)
    assert not preview["applied"] and SECRET.encode() in every_byte(store)
    done = hindlog("purge", "--secret", "--yes", stdin=f"\ufeff{SECRET}\r\n")
    assert SECRET not in done.stdout + done.stderr
    assert_gone(Memory(store), SECRET)
    assert state(memory)["a"][0] == {"summary": "The key is [REDACTED]."}
