"""From the activity in a transcript to the log."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from eventstore import builders, evidence
from eventstore.activity import Activity, Ran, Recorder, Said
from eventstore.checkout import Checkout
from eventstore.events import IMPORTED, Provenance, derived_id
from eventstore.masking import MASK, Masker
from replay.importers.job import NOT_CHOSEN, TOOL, Job
from replay.importers.places import Place

UNKNOWN_SESSION = "imported"
_OPEN_SESSIONS = 500  # One file can hold any number, but not so many at a time.
_NAME_CHARACTERS = 200
_MASK, _OMITTED = MASK.encode(), evidence.OMITTED.encode()


class Setting(NamedTuple):
    session: str = UNKNOWN_SESSION
    folder: str = ""
    branch: str | None = None
    commit: str | None = None


class Titled(Struct):
    at: int
    title: str


Happening = tuple[Setting, Activity | Titled]


class _Session:
    def __init__(self, job: Job, start: Setting) -> None:
        self._job, self._start, self._name = job, start.folder, _name(start.session)
        self._recorders: dict[str, Recorder] = {}
        self._prompts = Counter[int]()
        self._move(start)

    def take(self, setting: Setting, item: Activity | Titled) -> None:
        job = self._job
        if isinstance(item, Titled):
            return self._entitle(item) if self._is_admitted else None
        if setting != self._setting:
            self._move(setting)
        kind = "run" if isinstance(item, Ran) else "edit"
        if isinstance(item, Said):
            kind = "prompt" if item.role == "user" else "reply"
            if kind == "prompt" and not self._number(item):
                job.already_present += 1
                return None
            if kind == "prompt":  # A transcript does not show what its user changed by hand.
                self._recorder.watch.look_away()
        if not self._is_admitted:
            return job.skip(NOT_CHOSEN)
        if not (events := self._recorder.events(item)):
            if job.anything_taken_back:  # Looking each one up would slow a large import.
                return job.met_again(job.appender.snapshot, self._recorder.event_id(item))
            job.already_present += 1
            return None
        job.masked.update(_masked(item, bytes(events[0].body)))
        self._begin_writing()
        job.appender.add(events)
        job.added[kind] += 1
        if isinstance(item, Ran) and (item.failed or item.exit_code):
            job.added["failure"] += 1
        return None

    def _number(self, prompt: Said) -> bool:
        """As a hook would have. False for a fork's copy, which no hook saw a second time."""
        if not self._job.appender.is_first(prompt.source_id):
            return False
        text = hash(prompt.text.strip())
        prompt.repeat = self._prompts[text]
        self._prompts[text] += 1
        return True

    def _move(self, setting: Setting) -> None:
        job, self._setting = self._job, setting
        self._place: Place = job.places.of(setting.folder, self._start)
        project, checkout = self._place.project, self._place.checkout
        self._is_admitted = not job.admits or job.admits(checkout or Checkout(Path(setting.folder)))
        by = Provenance(
            tool=TOOL,
            via=IMPORTED,
            author=job.caller_in(checkout if checkout and checkout.git_dir else None).author,
            client=job.format,
            session=self._name,
            worktree=checkout.worktree if checkout else None,
            branch=_name(setting.branch) if setting.branch else None,
            commit=_name(setting.commit) if setting.commit else None,
            batch=job.caller.batch,
        )
        if project.key not in self._recorders:
            recorder = Recorder(project.key, project.id, [], by, known=job.appender.knows)
            self._recorders[project.key] = recorder
        self._recorder = self._recorders[project.key]
        self._recorder.by, self._recorder.roots = by, self._place.roots

    def _begin_writing(self) -> None:
        if not self._place.registered:
            self._job.places.register(self._place)
            self._job.projects.add(self._place.project.key)
        self._job.sessions.add(hash(self._name))

    def _entitle(self, titled: Titled) -> None:
        job, project = self._job, self._place.project
        event_id = derived_id("titled", self._name, titled.title)
        if job.appender.knows(event_id):
            return
        self._begin_writing()
        draft = job.places.draft()
        draft.at, draft.by = titled.at, self._recorder.by
        found = draft.within(project, self._name, hidden=True)
        if found is None or (found.type == "session" and not found.hidden):
            session = found or draft.absent(project.key, builders.session(self._name))
            draft.update(session, {"name": _name(titled.title)}, (), event_id)
            job.added["title"] += bool(draft.events)
            job.places.log(draft)


def record(happenings: Iterable[Happening], job: Job) -> None:
    sessions: dict[str, _Session] = {}
    for setting, item in happenings:
        if (session := sessions.get(setting.session)) is None:
            if len(sessions) >= _OPEN_SESSIONS:
                del sessions[next(iter(sessions))]
            session = sessions[setting.session] = _Session(job, setting)
        session.take(setting, item)


def _masked(item: Activity, logged: bytes) -> list[str]:
    """The kinds of secret that were kept out of it. Few items have any, so they are read again."""
    kinds = ["text that may hold secrets"] if _OMITTED in logged else []
    if _MASK in logged:
        (masker := Masker()).value([part for part in astuple(item) if isinstance(part, str)])
        kinds += masker.counts
    return kinds


def _name(text: str) -> str:
    return evidence.command(text)[:_NAME_CHARACTERS]
