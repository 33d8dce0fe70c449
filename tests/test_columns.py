"""The catalog's look-ups and the search for vectors, held against plain scans."""

from contextlib import nullcontext

import numpy as np
import psutil
import pytest

from projections import columns, mapped
from projections.columns import Blobs, Table, packed_json
from projections.snapshot import Scope
from projections.vectors import index


@pytest.mark.parametrize("seed", range(5))
def test_a_table_finds_what_a_scan_finds(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "_UNSORTED_ROWS", 40)
    rng, table = np.random.default_rng(seed), Table("t", {"key": "i8"}, indexed=["key"])
    keys = rng.integers(0, 2**20, 30) << 15 | rng.integers(0, 3, 30)  # Alike in their last bits.
    for step in range(25):
        table.extend([(key,) for key in rng.choice(keys, rng.integers(0, 30)).tolist()])
        if step % 10 == 9:
            (folder := tmp_path / str(step)).mkdir()
            table.save(folder)
            table.load(folder, len(table))
        wanted = rng.choice([*keys, 1, 2**62], rng.integers(0, 8))
        assert sorted(table.find_all("key", wanted)) == list(
            np.isin(table["key"], wanted).nonzero()[0]
        )


def test_blobs_come_back_whole_from_a_file_and_from_memory(tmp_path):
    blobs = Blobs("b")
    blobs.extend(*packed_json(["two\nlines", {}]))
    blobs.spill(tmp_path)
    blobs.extend(*packed_json([None]))
    assert list(blobs.take(np.array([2, 0, 1]))) == [b"null", b'"two\\nlines"', b"{}"]


@pytest.mark.parametrize("mutable", [False, True])
def test_letting_pages_go_frees_memory_and_loses_no_change(tmp_path, monkeypatch, mutable):
    table, count = Table("t", {"key": "i8"}, mutable=mutable), 3_000_001
    table.extend(np.arange(count).view([("key", "i8")]))
    table.save(tmp_path)
    table.load(tmp_path, count)
    table.extend([(count,)])
    with nullcontext() if mutable else pytest.raises(ValueError, match="read-only"):
        table["key"][0] = -1
    total, before = table["key"].sum(), psutil.Process().memory_info().rss
    monkeypatch.setattr(mapped, "_resident_after", 0)
    mapped.let_go()
    assert mutable or psutil.Process().memory_info().rss < before - (16 << 20)
    assert table["key"].sum() == total == sum(range(count + 1)) - mutable


def test_a_widened_search_for_vectors_finds_what_listing_the_scope_finds(
    with_model, memory, monkeypatch
):
    for n in range(400):
        kind = "decision" if n % 4 == 0 else "note"
        memory.remember_fact(entity_id=f"m{n}", entity_type=kind, summary=f"text {n}")
    query = np.random.default_rng(0).standard_normal(384, np.float32)

    def give_vectors(snapshot):
        rows = [snapshot.rows_in(Scope(types=[kind])) for kind in ("note", "decision")]
        contents = snapshot.projection.traits["content"][np.concatenate(rows)]
        vectors = np.random.default_rng(1).standard_normal((len(contents), 384), np.float32)
        vectors[:20] += query  # So the closest are all out of scope.
        snapshot.vectors.embeddings.ready().files.append(contents, vectors)

    def nearest(snapshot):
        only = snapshot.row_filter(Scope(types=["decision"]))
        asked, keep = [], only.keep
        only.keep = lambda rows: asked.append(rows) or keep(rows)
        rows = snapshot.vectors.nearest(query, only, 4)[0].tolist()
        return rows, any(isinstance(rows, slice) for rows in asked)

    memory.store.read(give_vectors)
    monkeypatch.setattr(index, "_WIDENING", 1000)
    rows, has_listed = memory.store.read(nearest)
    assert len(rows) == 4 and has_listed
    monkeypatch.setattr(index, "_WIDENING", 2)
    assert memory.store.read(nearest) == (rows, False)
