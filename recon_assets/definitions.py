"""What Dagster loads. The workspace is $RECON_WORKSPACE, or the current folder."""

import gc
import warnings
from datetime import date
from pathlib import Path

import dagster as dg

from recon.model.errors import UsageError
from recon.store import horizon
from recon.store.run import Clock, utc_now
from recon.store.workspace import Workspace, locate
from recon_assets.assets import day_assets
from recon_assets.batch import batch
from recon_assets.desk import work
from resources.partitions import days_from, window_start
from resources.workspace import WorkspaceResource
from sensors.arrivals import arrivals_sensor
from sensors.desk import desk_schedule
from sensors.other_runs import other_runs_sensor

JOB = "reconcile"


def build(root: Path | None = None, clock: Clock = utc_now) -> dg.Definitions:
    root = locate(root)
    partitions = days_from(horizon.read(root) or _first_date(root, clock))
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        warnings.simplefilter("ignore", dg.BetaWarning)
        assets = day_assets(partitions)
    job = dg.define_asset_job(JOB, description="Capture, prove, match and summarise days.")
    return dg.Definitions(
        assets=[assets],
        jobs=[job, batch, work],
        schedules=[desk_schedule(work.name)],
        sensors=[arrivals_sensor(job, batch, partitions, clock), other_runs_sensor()],
        resources={"workspace": WorkspaceResource(root=str(root))},
        # A process for each step would cost more than most days do.
        executor=dg.in_process_executor,
    )


def _first_date(root: Path, clock: Clock) -> date:
    try:
        scopes = Workspace.open(root).scopes
    except UsageError:
        # The graph still loads. Sensors and runs then report what is wrong with the workspace.
        return clock().date()
    return window_start(scopes.values(), len(scopes), clock().date())


gc.set_threshold(100_000)  # As the CLI does: the default spends much of a tick on looking for cycles.
# Dagster passes this parameter itself, when it copies a sensor that has several jobs.
warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)
defs = build()
