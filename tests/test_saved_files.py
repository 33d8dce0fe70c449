"""The small files beside the log, when they are damaged."""

import pytest

from eventstore import blocking
from eventstore.errors import HindlogError
from eventstore.log import Log
from replay.sync.accepted import accepted_remotes
from server.hooks import settings
from server.http.tokens import Tokens

FILES = {
    "tokens.json": (b'[{"name": "\xff"}]', lambda store: Tokens(store).all()),
    "capture.json": (b'{"excluded": ["\xff"]}', settings.read),
    "sync/a/remote.json": (b'{"project": "\xff"}', accepted_remotes),
    "log/blocked": (b'[{"mask": "\xff"}]', lambda store: blocking.blocks(Log(store))),
}


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_named_with_its_remedy(store, name):
    with_a_bad_byte, read = FILES[name]
    (store / name).parent.mkdir(parents=True)
    for damaged in (with_a_bad_byte, b"{", b"7"):
        (store / name).write_bytes(damaged)
        with pytest.raises(HindlogError, match=r"is damaged \(.*\)\. .*[Dd]elete"):
            read(store)
