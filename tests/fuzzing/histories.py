"""Repositories whose objects are written directly, so that they hold what git would refuse to."""

import hashlib
import zlib

from agent import entities
from harness import git

from eventstore.activity import MODIFIED_FILES

from .mutation import NUMBERS, TEXTS, changed_bytes

_ODD = [text.encode(errors="surrogatepass") for text in TEXTS] + [
    b"\xff\xfe",
    b"caf\xe9",
    b"f" * 40,
]
_NAMES = [name for name in _ODD if name and b"\0" not in name] + [b"a.py", b"b.py", b"R100"] * 9
_MODES = [b"100644"] * 6 + [b"100755", b"120000", b"160000"]
_ENCODINGS = [b"ISO-8859-1", b"UTF-16", b"Shift_JIS", b"none"]


class _Repository:
    def __init__(self, folder, rng):
        self.folder, self.rng, self.files = folder, rng, {}
        self.algorithm = rng.choice(["sha1", "sha1", "sha256"])
        git(folder.parent, "init", "-q", f"--object-format={self.algorithm}", "-b", "main", folder)

    def put(self, kind, data):
        data = b"%b %d\0%b" % (kind, len(data), data)
        name = hashlib.new(self.algorithm, data).hexdigest()
        (path := self.folder / ".git/objects" / name[:2] / name[2:]).parent.mkdir(exist_ok=True)
        path.write_bytes(zlib.compress(data))
        return name

    def commit(self, number, parents):
        """Each changes the file `n<number>` too, by which its patch can be checked."""
        rng, files = self.rng, self.files
        for name in rng.sample(_NAMES, rng.randrange(4)):
            made = rng.choice(_MODES), self.put(b"blob", rng.randbytes(40))
            files[name] = (
                files.pop(rng.choice(list(files))) if files and rng.random() < 0.4 else made
            )
        files[b"n%d" % number] = b"100644", self.put(b"blob", b"%d" % number)
        entries = (b"%b %b\0%b" % (m, n, bytes.fromhex(h)) for n, (m, h) in sorted(files.items()))
        at = rng.choice([1_700_000_000 + number] * 30 + NUMBERS)
        author = b"%b <%b> %b +0000" % (self._odd(b"Ada"), self._odd(b"a@b"), str(at).encode())
        headers = [b"tree " + self.put(b"tree", b"".join(entries)).encode()]
        headers += [b"parent " + parent.encode() for parent in parents]
        headers += [b"author " + author] * rng.choice([1] * 8 + [0, 2])
        headers += [b"committer Ada <a@b> %d +0000" % (1_700_000_000 + number)]
        headers += [b"encoding " + rng.choice(_ENCODINGS)] * (rng.random() < 0.2)
        message = self._odd(b"Fix the cache\n\nIt was stale.\n")
        return self.put(b"commit", b"\n".join([*headers, b"", message]))

    def _odd(self, usual):
        return self.rng.choice([usual, self.rng.choice(_ODD), changed_bytes(self.rng, usual)])


def git_history(trial):
    rng, memory = trial.rng, trial.memory
    repository, commits = _Repository(trial.scratch / "history", rng), []
    for stage in ("sound", "grown", "damaged"):
        for _ in range(20):
            merged = rng.sample(commits[:-1], 1) if commits[1:] and rng.random() < 0.1 else []
            commits.append(repository.commit(len(commits), commits[-1:] + merged))
        (repository.folder / ".git/refs/heads/main").write_text(commits[-1])
        if stage == "damaged":
            kept = [p for p in (repository.folder / ".git").rglob("*") if p.is_file()]
            path = rng.choice([p for p in sorted(kept) if p.suffix != ".sample"])
            path.write_bytes(changed_bytes(rng, path.read_bytes()))
        with trial.trying((stage, repository.algorithm)):
            trial.counts["inputs"] += 19
            [done] = memory.take_in(repository.folder)
            left_out = sum(done.skipped.get(why, 0) for why in ("merge commit", "refused patch"))
            if stage != "damaged":
                assert done.added + done.already_present + left_out == len(commits), done
                assert not done.errors, done.errors
                _check_patches(memory, commits)
            continue
        assert stage == "damaged" or trial.findings, f"a {stage} history was refused"
    trial.check_store()


def _check_patches(memory, commits):
    def paths(snapshot, patch):
        edges = [e for e in snapshot.edges("source", patch.node) if e.relation == MODIFIED_FILES]
        return [snapshot.at_node(edge.target).fields["path"] for edge in edges]

    for patch in entities(memory, "patch"):
        if patch.by.via == "imported":
            own = f"n{commits.index(patch.fields['commit'])}"
            assert own in memory.store.read(lambda snapshot, p=patch: paths(snapshot, p)), patch
