"""Any set of days in one run: a shared bill's sub-merchants, a crowd, or days before the window."""

import dagster as dg

from recon.model.progress import silent
from recon.pipeline.reconcile import attempt
from resources import events
from resources.partitions import dates_by_scope
from resources.workspace import WorkspaceResource


class Batch(dg.Config):
    days: list[str]
    """Each DATE|SCOPE, after which the sensor notes the state of its sources."""


@dg.op
def reconcile_batch(context: dg.OpExecutionContext, config: Batch, workspace: WorkspaceResource) -> None:
    with workspace.start(context) as run:
        asked = dates_by_scope(config.days)
        work = [
            (scope, list(filter(scope.has, asked[scope.key]))) for scope in run.workspace.select([*asked])
        ]
        days, failures = attempt(run, work, rematch=False, progress=silent)
        if refused := [day for day in days if day.status != "matched" and not day.is_partial]:
            context.log.warning(events.reasons(refused))
        for key, failure in failures.items():
            context.log.error(f"{key}: {failure}")
        if failures:
            raise next(iter(failures.values()))
    context.add_output_metadata({"days": len(days), "refused": len(refused)})


@dg.job
def batch() -> None:
    """Reconcile the listed days as `recon run` does. The sensor `other_runs` shows them as partitions."""
    reconcile_batch()
