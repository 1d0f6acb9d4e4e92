"""Any set of days in one run: a shared bill's sub-merchants, a crowd, or days before the window."""

import dagster as dg

from recon.model.progress import silent
from recon.pipeline.reconcile import attempt
from recon_assets.failures import raise_first, refused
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
        if unmatched := refused(days):
            context.log.warning(events.reasons(unmatched))
        raise_first(context.log, failures)
    context.add_output_metadata({"days": len(days), "refused": len(unmatched)})


@dg.job
def batch() -> None:
    """Reconcile the listed days as `recon run` does. The sensor `other_runs` shows them as partitions."""
    reconcile_batch()
