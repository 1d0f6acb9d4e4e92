"""The workspace, as a Dagster resource."""

from contextlib import AbstractContextManager

import dagster as dg

from recon.store.run import Run
from recon.store.workspace import Workspace

STARTED_BY = "dagster"


class WorkspaceResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    root: str

    def open(self) -> Workspace:
        """Read anew each time, so that an edit of recon.toml needs no restart."""
        return Workspace.open(self.root)

    def start(self, dagster_run_id: str) -> AbstractContextManager[Run]:
        return Run.start(self.open(), f"{STARTED_BY} {dagster_run_id}")
