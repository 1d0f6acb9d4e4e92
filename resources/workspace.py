"""The workspace, as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from recon.store.run import Run
from recon.store.workspace import Workspace
from resources.partitions import first_date_of

# Runs of the assets, which report their own days, start with this. Other jobs have their name in it.
BY_ASSETS = "dagster "


def started_by(run: dg.DagsterRun) -> str:
    return f"{BY_ASSETS}{run.run_id}" if first_date_of(run) else f"dagster:{run.job_name} {run.run_id}"


class WorkspaceResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    root: str

    def open(self) -> Workspace:
        """Read anew each time, so that an edit of recon.toml needs no restart."""
        return Workspace.open(self.root)

    @contextmanager
    def start(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Iterator[Run]:
        context.log.setLevel("INFO")  # For the UI, although dagster.yaml keeps it off stderr.
        with Run.start(self.open(), started_by(context.run)) as run:
            # Runs that were queued together share one reading of a source that they share.
            if record := context.instance.get_run_record_by_id(context.run.run_id):
                run.requested_at = record.create_timestamp
            yield run
