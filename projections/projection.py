"""One process's view of the log: a checkpoint, and the tail past it in memory."""

from typing import TYPE_CHECKING

import numpy as np

from eventstore.events import Event
from eventstore.log import Log
from projections import derived
from projections.catalog import Catalog
from projections.checkpoints import TABLES_FILE, TEXT_FOLDER, Checkpoint
from projections.projector import project, unprojected
from projections.projects import Directory
from projections.text_index import TextIndex, TextTotals, saved_traits
from projections.traits import add_traits
from projections.vectors.embeddings import Embeddings
from projections.vectors.index import Vectors

if TYPE_CHECKING:
    from projections.tables import Relations


class Projection:
    def __init__(
        self, log: Log, checkpoint: Checkpoint | None, embeddings: Embeddings | None = None
    ) -> None:
        self.log, self.checkpoint = log, checkpoint
        self.catalog = checkpoint.catalog() if checkpoint else Catalog()
        folder = checkpoint.folder / TEXT_FOLDER if checkpoint else None
        totals = checkpoint.manifest.text if checkpoint else TextTotals()
        self.text, self.traits = (
            TextIndex(self.catalog, folder, totals),
            saved_traits(folder, totals),
        )
        self.vectors = Vectors(embeddings or Embeddings(log.store), self.catalog, self.traits)
        self.saved_counts = self.catalog.counts()
        self.tail_bytes = 0
        self.directories: dict[int, Directory] = {}  # By how many project versions each knows.
        self._relations: Relations | None = None
        self._loaded_counts = self.saved_counts
        self._unloaded_events: list[Event] = []

    @property
    def tail_events(self) -> int:
        return len(self.catalog.events) - self.saved_counts["events"]

    def catch_up(self) -> None:
        for entries in unprojected(self.log, self.catalog.position):
            events, entities = project(self.catalog, self.log, entries)
            add_traits(self.traits, entities, list(map(derived.searched_content, entities)))
            self._unloaded_events += events
            self.tail_bytes += sum(len(entry.line) for entry in entries)

    def relations(self) -> "Relations":
        """DuckDB is neither imported nor fed until a read needs it."""
        from projections.arrow_rows import last_rows
        from projections.tables import Relations

        if self._relations is None:
            self._relations = Relations(
                self.checkpoint.folder / TABLES_FILE if self.checkpoint else None
            )
        if events := self._unloaded_events:
            catalog, loaded = self.catalog, self._loaded_counts
            entities = catalog.entities(np.arange(loaded["versions"], len(catalog.versions)))
            edge_count = len(catalog.edges) - loaded["edges"]
            self._relations.insert([last_rows(catalog, events, entities, edge_count)])
            self._loaded_counts, self._unloaded_events = catalog.counts(), []
        return self._relations
