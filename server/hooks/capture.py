"""Appending what an agent did, without reading the store."""

from pathlib import Path
from zlib import crc32

from eventstore import fixes, times
from eventstore.activity import Activity, Ran, Recorder, Said
from eventstore.events import ASSERTED, Provenance, Stated
from eventstore.fixes import Watch
from eventstore.log import Log
from eventstore.records import decode_line
from eventstore.writer import Writer
from server.hooks import background, notes
from server.hooks.notes import Context
from server.hooks.place import Place
from server.hooks.unseen import unseen_changes

_ECHO = times.SECOND  # A hook that is installed twice hears each prompt twice.
_REPORT_WINDOW = 60 * times.SECOND


def capture(
    store: Path, place: Place, by: Provenance, item: Activity, context: Context, news: bytes
) -> None:
    """`news` is what the log has gained since this agent's last hook."""
    if isinstance(item, Said) and not _count(item, context):
        return
    if isinstance(item, Ran):
        item.reported_as = _reported(item, place, news)
    writer, note = Writer(Log(store)), notes.path(store, "watch-", place.worktree)
    unseen = unseen_changes(item, Path(place.folders[0]), note)
    with writer.locked():
        watch = notes.read(note, Watch) or Watch()
        was_watching = bool(watch.failures)
        recorder = Recorder(place.project, place.project_id, place.folders[:1], by, watch)
        recorder.mentioned = set(context.mentioned)
        if unseen.possible:
            watch.look_away()
        events = recorder.events(unseen.edit) if unseen.edit else []
        if not (events := events + recorder.events(item)):
            return
        seq = writer.append([events]).seq
        context.mentioned = recorder.mentioned
        if was_watching or watch.failures:
            notes.write(note, watch)
    background.keep_tail_short(store, seq)


def _count(said: Said, context: Context) -> bool:
    """Number the prompt as an import of the transcript will. False if it is an echo."""
    text = crc32(said.text.strip().encode())
    last, at = context.last_prompt
    if last == text and abs(said.at - at) < _ECHO:
        return False
    said.repeat = context.prompts.get(text, 0)
    context.prompts[text], context.last_prompt = said.repeat + 1, (text, said.at)
    return True


def _reported(ran: Ran, place: Place, news: bytes) -> str:
    """The key of this run if the agent has told of it already, ahead of a hook in the background."""
    for line in news.split(b"\n")[-2::-1] if b'"type":"tool-run"' in news else ():
        if not (line.startswith(b'{"v":') and b'"record_tool_run"' in line):
            continue
        bodies = [event.decode() for event in decode_line(line).events]
        runs = [body for body in bodies if isinstance(body, Stated) and body.type == "tool-run"]
        if (
            len(runs) == 1  # With two, it was joined to an earlier captured run.
            and (run := runs[0]).by.via == ASSERTED
            and (run.project, run.by.worktree) == (place.project, place.worktree)
            and abs(ran.at - run.at) < _REPORT_WINDOW
            and fixes.is_same_run(ran.command, ran.exit_code, ran.failed, run.fields)
        ):
            return run.entity
    return ""
