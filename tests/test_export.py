import json
from pathlib import Path

import duckdb
import msgspec
import pyarrow.parquet
import pytest
from analytics_story import improvise, tell
from harness import Memory, every_byte, hindlog_json

from eventstore import stand_ins
from eventstore.errors import HindlogError
from eventstore.events import Provenance, Stated, new_event
from eventstore.stand_ins import with_body
from projections.tables import VIEWS
from replay.export import export
from replay.purge.erase import erase
from replay.verify import verify


def write(memory, path, as_of=None, **options):
    return memory.store.read(lambda snapshot: export(snapshot, path, **options), as_of)


def take(memory, path):
    return memory.take_in(path)[0]


def views(memory, as_of=None):
    def rows(snapshot):
        kept = "COLUMNS(lambda name: name <> 'received_at')"
        return {view: snapshot.sql(f"SELECT {kept} FROM {view} ORDER BY ALL") for view in VIEWS}

    return memory.store.read(rows, as_of)


def test_plain_duckdb_opens_the_database(memory, tmp_path):
    seq = tell(memory).status()["seq"]
    reply = hindlog_json(
        "export", tmp_path / "it's.duckdb", "--as-of", seq - 1, "--project-id", "app"
    )
    with duckdb.connect(tmp_path / "it's.duckdb", read_only=True) as database:
        counts = {
            view: database.sql(f"SELECT count(*) FROM {view}").fetchall()[0][0] for view in VIEWS
        }
        assert counts == reply["rows"] and all(counts.values())
        assert database.sql("SELECT DISTINCT project_id, status FROM failures").fetchall() == [
            ("app", "open")
        ]
        assert database.sql("FROM entities WHERE project_id = 'web'").fetchall() == []


def test_parquet_is_partitioned_by_project_and_month(memory, tmp_path):
    odd = "../a b/c=d"
    memory.ensure_project(project_id=odd, timestamp="2026-01-05")
    memory.remember(project_id=odd, content="first", timestamp="2026-01-31T23:59:59Z")
    memory.remember(project_id=odd, content="second", timestamp="2026-02-01T00:00:00Z")
    out = tmp_path / "exports" / "out.parquet"
    write(memory, out)
    assert [path.name for path in out.parent.iterdir()] == [out.name]
    assert {path.parent.name for path in out.glob("entities/*/*/*.parquet")} == {
        "month=2026-01",
        "month=2026-02",
    }
    table = pyarrow.parquet.read_table(out / "entities").to_pylist()
    said = {(row["project_id"], row["month"], row["content"]) for row in table if row["content"]}
    assert said == {(odd, "2026-01", "first"), (odd, "2026-02", "second")}
    assert duckdb.sql(
        f"SELECT count(fingerprint) FROM '{out}/failures/**/*.parquet'"
    ).fetchall() == [(0,)]


def test_nothing_is_replaced_unasked(memory, tmp_path):
    memory.remember(content="x")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    for name in ("a.jsonl", "a.duckdb", "a.parquet"):
        write(memory, tmp_path / name)
        with pytest.raises(HindlogError, match="--yes"):
            write(memory, tmp_path / name)
        write(memory, tmp_path / name, replace=True)
        assert (tmp_path / name).stat().st_mode & 0o077 == 0
    for path, cause in {
        tmp_path / "mine": "no such export",
        tmp_path / "a.xlsx": "must end in",
        Path("-"): "goes to a file",
        memory.path / "log" / "a.jsonl": "inside the store",
    }.items():
        with pytest.raises(HindlogError, match=cause):
            write(memory, path, replace=True)
    assert (tmp_path / "mine" / "notes.txt").read_text() == "keep"


def test_json_lines_read_back_whole_and_only_once(memory, tmp_path):
    seqs, path, copy = improvise(memory, seed=4), tmp_path / "all.jsonl", Memory(tmp_path / "copy")
    count = write(memory, path).rows["events"]
    assert take(copy, path).added == count
    for moment in (seqs[10], None):
        assert views(copy, moment) == views(memory, moment)
    again = take(copy, path)
    assert (again.added, again.already_present, again.seq) == (0, count, seqs[-1])
    assert verify(copy.store.log).ok
    assert (
        duckdb.sql(f"SELECT count(*) FROM '{path}' WHERE kind = 'retracted'").fetchall()[0][0] > 0
    )


def test_a_purge_holds_in_an_export_of_any_moment_and_travels_with_it(memory, tmp_path):
    seq = memory.remember(content="the code is zanzibar")["seq"]
    write(memory, tmp_path / "before.jsonl")
    older = Memory(tmp_path / "older")
    take(older, tmp_path / "before.jsonl")
    event = list(memory.store.log.read())[-1].record.events[-1]
    masked = json.loads(bytes(event.body).replace(b"zanzibar", b"hidden"))
    erase(memory.store, [event.id], Provenance("purge"), [stand_ins.copy_of(event, masked)])
    write(memory, tmp_path / "after.jsonl", as_of=seq)
    for target in (Memory(tmp_path / "fresh"), older):
        take(target, tmp_path / "after.jsonl")
        take(target, tmp_path / "before.jsonl")
        assert [hit["content"] for hit in target.recall(query="code")["results"]] == [
            "the code is hidden"
        ]
        assert b"zanzibar" not in every_byte(target.path) and verify(target.store.log).ok


def test_a_resaved_export_imports_alike_and_a_damaged_one_not_at_all(memory, tmp_path):
    memory.remember(content="café \u2028 ☕")
    memory.remember(content="second")
    path = tmp_path / "a.jsonl"
    write(memory, path)
    lines = path.read_bytes().splitlines()
    resaved = [json.dumps(json.loads(line), sort_keys=True).encode() for line in lines]
    path.write_bytes(b"\xef\xbb\xbf\r\n" + b"\r\n\r\n".join(resaved))
    copy = Memory(tmp_path / "copy")
    take(copy, path)
    assert views(copy) == views(memory)
    last = json.loads(lines[-1])
    for damaged, cause in [
        (lines[-1][:-20], "not one whole"),
        (lines[-1].replace(b"second", b"edited"), "does not match its digest"),
        (lines[-1].replace(b"second", b"\xe9"), "not UTF-8"),
        (json.dumps(last | {"kind": "linked"}).encode(), "not a valid linked"),
        (json.dumps(last | {"clock": 2**62}).encode(), "its clock"),
        (json.dumps(last | {"salt": "", "body": "null"}).encode(), "no purge"),
        (json.dumps(last | {"hindlog_export": 2}).encode(), "newer hindlog"),
    ]:
        path.write_bytes(b"\n".join([*lines[:-1], damaged]))
        empty = Memory(tmp_path / "empty")
        with pytest.raises(HindlogError, match=f"line {len(lines)}: .*{cause}"):
            take(empty, path)
        assert empty.status()["seq"] == 0


def test_of_two_copies_of_an_event_the_earlier_stands_in_both_stores(memory, tmp_path):
    other = Memory(tmp_path / "other")
    for one, text in ((memory, "earlier"), (other, "later")):
        said = Stated(
            project="personal",
            entity="n",
            at=1,
            by=Provenance("import"),
            type="note",
            fields={"content": text},
        )
        one.store.writer.write([new_event(said, event_id="same")])
    write(memory, tmp_path / "memory.jsonl")
    take(other, tmp_path / "memory.jsonl")
    write(other, tmp_path / "other.jsonl")
    for one in (memory, other, Memory(tmp_path / "third")):
        take(one, tmp_path / "other.jsonl")
        assert one.store.read(lambda snapshot: snapshot.entity("personal", "n").fields) == {
            "content": "earlier"
        }


def test_a_copy_that_claims_to_stand_for_a_purge_does_not_wedge_the_store(memory):
    memory.remember(content="first")
    erase(memory.store, ["0" * 32], Provenance("purge"))
    first, *_, order = (entry.record.events[-1] for entry in memory.store.log.read())
    claim = json.loads(bytes(first.body)) | {"entity": "other", "stands_for": [order.id]}
    memory.store.writer.write([new_event(msgspec.convert(claim, Stated))])
    assert memory.found("first")


def test_a_copy_in_json_with_spaces_does_not_wedge_the_store(memory):
    memory.remember(content="first")
    memory.remember(content="second")
    *_, second = (entry.record.events[-1] for entry in memory.store.log.read())
    erase(memory.store, [second.id], Provenance("purge"))
    spaced = json.dumps(json.loads(bytes(second.body)) | {"stands_for": [second.id]})
    copy = with_body(msgspec.structs.replace(second, id="1" * 32), msgspec.Raw(spaced))
    memory.store.writer.write([copy])
    assert memory.found("first")
