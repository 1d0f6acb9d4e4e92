"""Fail the runs whose process is gone. Dagster then tries them again, on any worker.

Neither its own launcher nor Celery notices a process that was killed or frozen. The store does.
"""

from datetime import datetime, timedelta

import dagster as dg

from recon.store import liveness
from recon.store.control import Control
from resources.workspace import started_by

# For a run that is not at work in the store: it has yet to get there, or has only to say goodbye.
PATIENCE = timedelta(minutes=10)
LAUNCHED = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def fail_dead_runs(instance: dg.DagsterInstance, control: Control, now: datetime) -> None:
    for record in instance.get_run_records(dg.RunsFilter(statuses=LAUNCHED)):
        run = record.dagster_run
        origin = run.job_code_origin
        if origin and "recon_assets" not in origin.repository_origin.code_pointer.describe():
            continue  # Of other code, in a Dagster that is not ours alone.
        name, since = started_by(run), now - PATIENCE
        is_overdue = record.update_timestamp < since and not control.is_at_work(name, since)
        if is_overdue or liveness.is_lost(control, name, now):
            if run.status == dg.DagsterRunStatus.CANCELING:
                instance.report_run_canceled(run)
            else:
                instance.report_run_failed(run, "Its process is no longer heard from.")
