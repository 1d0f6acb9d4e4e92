"""Request a day when its files have arrived or changed."""

import dagster as dg

from recon.pipeline.arrivals import due_days
from recon.store.control import Control
from recon.store.run import Clock
from resources.partitions import SCOPES, key_of
from resources.workspace import WorkspaceResource

INTERVAL_SECONDS = 10


def arrivals_sensor(
    job_name: str, partitions: dg.MultiPartitionsDefinition, clock: Clock
) -> dg.SensorDefinition:
    calendar = partitions.get_partitions_def_for_dimension("date")

    @dg.sensor(
        job_name=job_name,
        minimum_interval_seconds=INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def arrivals(context: dg.SensorEvaluationContext, workspace: WorkspaceResource) -> dg.SensorResult:
        """Registers the scopes of recon.toml, and requests each day once for each state of its files."""
        opened = workspace.open()
        control = Control(opened.var)
        registered = set(context.instance.get_dynamic_partitions("scope"))
        unregistered = [key for key in opened.scopes if key not in registered]
        requests = []
        for scope in opened.scopes.values():
            for due in due_days(opened, control, scope, clock()):
                key = key_of(scope.key, due.business_date)
                if calendar.has_partition_key(due.business_date.isoformat()):
                    requests.append(dg.RunRequest(run_key=f"{key}|{due.stamp}", partition_key=key))
                elif due.business_date < clock().date():
                    context.log.warning(f"{key} is before the first partition; reload the definitions")
        return dg.SensorResult(
            run_requests=requests,
            dynamic_partitions_requests=[SCOPES.build_add_request(unregistered)] if unregistered else [],
            skip_reason=None if requests else "No day has new files.",
        )

    return arrivals
