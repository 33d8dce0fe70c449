"""The project that a server or a token is set up for."""

from eventstore.caller import Caller
from projections.commit import commit
from projections.draft import Draft, Pending
from projections.snapshot import Snapshot
from projections.store import Store


def project_key(store: Store, caller: Caller, project_id: str | None = None) -> str:
    """A checkout's project is made now if it is new: a remote caller has no checkout to do it."""

    def decide(snapshot: Snapshot, earlier: Pending | None) -> tuple[Draft, str]:
        draft = Draft(snapshot, caller, "serve", project_id, earlier)
        if draft.project.entity is None:
            draft.describe_project(draft.project, {}, draft.checkout_of(draft.project))
        return draft, draft.project.key

    return commit(store, decide).outcome
