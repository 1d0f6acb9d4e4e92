"""The desk's cycle, as a job."""

import dagster as dg

from recon.desk.desk import Desk
from recon.pipeline import work as pipeline
from resources.workspace import WorkspaceResource


@dg.op
def do_what_is_due(context: dg.OpExecutionContext, workspace: WorkspaceResource) -> None:
    with workspace.start(context) as run:
        worked = pipeline.work(Desk(run))
    for problem in worked.problems:
        context.log.warning(problem)
    counts = {"tickets": dict(worked.tickets), "actions": dict(worked.actions), "alerts": len(worked.alerts)}
    context.add_output_metadata(counts | {"audit_head": worked.audit_head})


# Ahead of any backfill in the queue: shortages and refunds should not wait for old days.
@dg.job(tags={"dagster/priority": "1"})
def work() -> None:
    """Update tickets, send and follow up actions, set holds, and deliver alerts."""
    do_what_is_due()
