"""Request a day when its sources have arrived or changed."""

from datetime import datetime

import dagster as dg

from recon.pipeline.arrivals import ABANDONED_AFTER, Arrivals
from recon.pipeline.polling import Poller
from recon.store.control import Control
from recon.store.run import Clock
from resources.partitions import SCOPES, key_of
from resources.workspace import STARTED_BY, WorkspaceResource

INTERVAL_SECONDS = 10
ATTEMPTS = 3
_FAILURES_REMEMBERED = 200


def arrivals_sensor(
    job_name: str, partitions: dg.MultiPartitionsDefinition, clock: Clock
) -> dg.SensorDefinition:
    calendar = partitions.get_partitions_def_for_dimension("date")
    poller = Poller(clock)

    @dg.sensor(
        job_name=job_name,
        minimum_interval_seconds=INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def arrivals(context: dg.SensorEvaluationContext, workspace: WorkspaceResource) -> dg.SensorResult:
        """Registers the scopes of recon.toml, and requests each day once for each state of its sources."""
        opened = workspace.open()
        control = Control(opened.var)
        registered = set(context.instance.get_dynamic_partitions("scope"))
        unregistered = [key for key in opened.scopes if key not in registered]
        polls = poller.poll(opened, control)
        arrived, requests = Arrivals(opened, control, polls, clock()), []
        _fail_dead_runs(context.instance, control, job_name, clock() - ABANDONED_AFTER)
        failed = _failed_keys(context)
        for scope in opened.scopes.values():
            for due in arrived.due_days(scope):
                key = key_of(scope.key, due.business_date)
                if calendar.has_partition_key(due.business_date.isoformat()):
                    run_key = _unspent(f"{key}|{due.stamp}", failed)
                    requests.append(dg.RunRequest(run_key=run_key, partition_key=key))
                elif due.business_date < clock().date():
                    context.log.warning(f"{key} is before the first partition; reload the definitions")
        failures = sorted({f"A source is failing: {poll.failure}" for poll in polls.values() if poll.failure})
        return dg.SensorResult(
            run_requests=requests,
            dynamic_partitions_requests=[SCOPES.build_add_request(unregistered)] if unregistered else [],
            skip_reason=None if requests else "\n".join(["No day has new inputs.", *failures]),
        )

    return arrivals


def _fail_dead_runs(instance: dg.DagsterInstance, control: Control, job_name: str, since: datetime) -> None:
    """A run that was killed stays unfinished for ever, and keeps its key and its place in the queue."""
    unfinished = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for run in instance.get_runs(dg.RunsFilter(statuses=unfinished, updated_before=since)):
        is_ours = run.job_name == job_name or run.tags.get("dagster/schedule_name") == "desk"
        if is_ours and not control.is_at_work(f"{STARTED_BY} {run.run_id}", since):
            instance.report_run_failed(run, "Its process is no longer heard from.")


def _failed_keys(context: dg.SensorEvaluationContext) -> set[str | None]:
    failures = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE])
    runs = context.instance.get_runs(failures, limit=_FAILURES_REMEMBERED)
    return {run.tags.get("dagster/run_key") for run in runs}


def _unspent(run_key: str, failed: set[str | None]) -> str:
    """Dagster takes a key once, and a run that died early has left the day's key as it was."""
    keys = [run_key, *(f"{run_key}|{attempt}" for attempt in range(2, ATTEMPTS + 1))]
    return next((key for key in keys if key not in failed), keys[-1])
