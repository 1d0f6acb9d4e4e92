"""Roll the window of dates that have partitions."""

from datetime import date

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

from recon.store import horizon
from recon.store.workspace import Workspace
from resources.partitions import first_date_of, window_start
from sensors.requests import UNFINISHED


def move_window(instance: dg.DagsterInstance, workspace: Workspace, scopes: int, today: date) -> date:
    """Returns its first date."""
    stored, wanted = horizon.read(workspace.root), window_start(workspace.scopes.values(), scopes, today)
    if stored and (wanted == stored or (wanted > stored and _is_in_use(instance, wanted))):
        return stored
    horizon.write(workspace.root, wanted)
    return wanted


def _is_in_use(instance: dg.DagsterInstance, before: date) -> bool:
    """Dagster fails a backfill or a queued run that loses a partition, so the window waits for them."""
    if instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]), limit=1):
        return True
    unfinished = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED))
    return any((first_date_of(run) or before) < before for run in unfinished)
