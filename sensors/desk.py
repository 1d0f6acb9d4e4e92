"""Work the desk every minute."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from sensors.dead_runs import LAUNCHED

# A cycle that hangs with a beating heart stays unfinished for ever, and must not stop the desk.
_PATIENCE = timedelta(minutes=10)


def desk_schedule(job_name: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        job_name=job_name, cron_schedule="* * * * *", default_status=dg.DefaultScheduleStatus.RUNNING
    )
    def desk(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Does what `recon work` does."""
        queued = dg.RunsFilter(job_name=job_name, statuses=[dg.DagsterRunStatus.QUEUED])
        recent = dg.RunsFilter(
            job_name=job_name, statuses=LAUNCHED, updated_after=datetime.now(UTC) - _PATIENCE
        )
        is_busy = any(map(context.instance.get_runs_count, (queued, recent)))
        return dg.SkipReason("The last cycle is still at work.") if is_busy else dg.RunRequest()

    return desk
