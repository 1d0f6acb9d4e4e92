"""The workspace, as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from recon.store.run import Run
from recon.store.workspace import Workspace

STARTED_BY = "dagster"


class WorkspaceResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    root: str

    def open(self) -> Workspace:
        """Read anew each time, so that an edit of recon.toml needs no restart."""
        return Workspace.open(self.root)

    @contextmanager
    def start(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Iterator[Run]:
        with Run.start(self.open(), f"{STARTED_BY} {context.run.run_id}") as run:
            # Runs that were queued together share one reading of a source that they share.
            if record := context.instance.get_run_record_by_id(context.run.run_id):
                run.requested_at = record.create_timestamp
            yield run
