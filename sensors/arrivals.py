"""Request a day when its sources have arrived or changed."""

from datetime import date

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from recon.pipeline.arrivals import Arrivals
from recon.pipeline.polling import Poller
from recon.store import beats
from recon.store.control import Control
from recon.store.run import Clock
from resources.partitions import SCOPES
from resources.workspace import WorkspaceResource
from sensors.dead_runs import fail_dead_runs
from sensors.requests import Requests
from sensors.window import move_window

# Dagster looks every five seconds, and would find ten not quite over.
INTERVAL_SECONDS = 9


def arrivals_sensor(
    job: UnresolvedAssetJobDefinition,
    batch: dg.JobDefinition,
    partitions: dg.MultiPartitionsDefinition,
    clock: Clock,
) -> dg.SensorDefinition:
    calendar = partitions.get_partitions_def_for_dimension("date")
    poller = Poller(clock)

    @dg.sensor(
        jobs=[job, batch],
        minimum_interval_seconds=INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def arrivals(context: dg.SensorEvaluationContext, workspace: WorkspaceResource) -> dg.SensorResult:
        """Registers the scopes of recon.toml, and requests each day once for each state of its sources."""
        opened, instance = workspace.open(), context.instance
        control = Control(opened.var)
        fail_dead_runs(instance, control, clock())
        registered = set(instance.get_dynamic_partitions("scope"))
        unregistered = [key for key in opened.scopes if key not in registered]
        first = move_window(instance, opened, len(registered) + len(unregistered), clock().date())
        polls = poller.poll(opened, control)
        # Before the days are read, or a run that ends in between would be requested again.
        requests = Requests(instance, arrivals.name, job.name, batch)
        resume = date.fromisoformat(context.cursor) if context.cursor else None
        due, resume = Arrivals(opened, control, polls, clock(), requests.busy).sweep(resume)
        # These definitions may be older than the window's last move.
        runs = requests.make(opened, due, lambda on: on >= first and calendar.has_partition_key(str(on)))
        failures = sorted({f"A source is failing: {poll.failure}" for poll in polls.values() if poll.failure})
        beats.beat(control, "daemon", clock())
        return dg.SensorResult(
            run_requests=runs,
            dynamic_partitions_requests=[SCOPES.build_add_request(unregistered)] if unregistered else [],
            skip_reason=None if runs else "\n".join(["No day has new inputs.", *failures]),
            cursor=str(resume or clock().date()),
        )

    return arrivals
