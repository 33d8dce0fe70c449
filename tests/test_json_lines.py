"""The one reader of JSON Lines, and `apply`, whose files people write."""

import json
from io import BytesIO

import pytest

from replay.json_lines import numbered
from server.bulk import apply


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bulk_file_means_the_same_however_it_was_saved(memory, encoding, end):
    content = "Ċafé \u2028 \x85 🙂"  # In some encoding, each holds a byte that could end a line.
    call = json.dumps({"tool": "remember", "arguments": {"content": content}}, ensure_ascii=False)
    applied = apply(memory.service, BytesIO(end.join([call, " ", "[]"]).encode(encoding)), int)
    assert (applied.applied, [refusal.line for refusal in applied.errors]) == (1, [3])
    assert memory.recall(query="Ċafé")["results"][0]["content"] == content


def test_a_long_line_or_a_bad_byte_costs_only_its_own_line():
    data = b"1234\n12345\n" + b"x" * 23 + b"\n\xff\n9"
    assert list(numbered(BytesIO(data), 5)) == [
        (1, b"1234\n"),
        (2, None),
        (3, None),
        (4, b"\xff\n"),
        (5, b"9"),
    ]
