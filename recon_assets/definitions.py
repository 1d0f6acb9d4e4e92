"""What Dagster loads. The workspace is $RECON_WORKSPACE, or the current folder."""

import warnings
from datetime import date
from pathlib import Path

import dagster as dg

from recon.model.errors import UsageError
from recon.store.run import Clock, utc_now
from recon.store.workspace import Workspace, locate
from recon_assets.assets import day_assets
from recon_assets.desk import work
from resources.partitions import days_from
from resources.workspace import WorkspaceResource
from sensors.arrivals import arrivals_sensor
from sensors.cli_runs import cli_runs_sensor
from sensors.desk import desk_schedule

JOB = "reconcile"


def build(root: Path | None = None, clock: Clock = utc_now) -> dg.Definitions:
    root = locate(root)
    partitions = days_from(_first_date(root, clock))
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        warnings.simplefilter("ignore", dg.BetaWarning)
        assets, check = day_assets(partitions)
    job = dg.define_asset_job(JOB, description="Capture, prove, match and summarise days.")
    return dg.Definitions(
        assets=assets,
        asset_checks=[check],
        jobs=[job, work],
        schedules=[desk_schedule(work.name)],
        sensors=[arrivals_sensor(JOB, partitions, clock), cli_runs_sensor()],
        resources={"workspace": WorkspaceResource(root=str(root))},
        # A process for each step would cost more than most days do.
        executor=dg.in_process_executor,
    )


def _first_date(root: Path, clock: Clock) -> date:
    try:
        return min(scope.start for scope in Workspace.open(root).scopes.values())
    except UsageError:
        # The graph still loads. Sensors and runs then report what is wrong with the workspace.
        return clock().date()


defs = build()
