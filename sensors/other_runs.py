"""Show as partitions the days that were changed outside the assets: by the CLI, a batch or the desk."""

import json
from datetime import date
from pathlib import Path

import dagster as dg
from dagster._core.events import AssetMaterializationPlannedData

from recon.model.day import Day
from recon.store import horizon
from recon.store.control import Control
from resources import events
from resources.partitions import SCOPES, key_of
from resources.workspace import BY_ASSETS, WorkspaceResource
from sensors.arrivals import INTERVAL_SECONDS

DAYS_PER_TICK = 200
READ_PER_TICK = 10_000
_REFUSALS = "refused_elsewhere"


def other_runs_sensor() -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=INTERVAL_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
    def other_runs(context: dg.SensorEvaluationContext, workspace: WorkspaceResource) -> dg.SensorResult:
        """Reports the days that `recon run`, a batch or the desk has changed."""
        root = Path(workspace.root)
        if not (first := horizon.read(root)):
            return dg.SensorResult(skip_reason="The sensor `arrivals` has not set the window yet.")
        control = Control(root / "var")
        cursor = json.loads(context.cursor or "{}")
        # A window that has grown backwards has days that were passed over.
        seen: dict[str, int] = cursor["seen"] if cursor and cursor["first"] <= str(first) else {}
        days = _changed_days(control, first, seen)
        if refused := [day for day in days if _is_refused(day)]:
            _fail_partitions(context.instance, refused)
        scopes = sorted({day.scope for day in days})
        return dg.SensorResult(
            asset_events=list(events.of_days(control, days, [*events.ASSETS, events.CHECK])),
            dynamic_partitions_requests=[SCOPES.build_add_request(scopes)] if scopes else [],
            cursor=json.dumps({"first": str(first), "seen": seen}, separators=(",", ":")),
        )

    return other_runs


def _changed_days(control: Control, first: date, seen: dict[str, int]) -> list[Day]:
    """Moves `seen`, each scope's generation, past them."""
    days, read = list[Day](), 0
    for scope, newest in control.generations().items():
        changes = control.changed_days(scope, seen.get(scope, 0)) if newest > seen.get(scope, 0) else []
        for day, generation, started_by in changes:
            # Days published together share a generation, so stop only between generations.
            if (len(days) >= DAYS_PER_TICK or read >= READ_PER_TICK) and generation != seen.get(scope):
                return days
            seen[scope], read = generation, read + 1
            is_under_way = day.status in ("capturing", "ready")
            if day.business_date >= first and not is_under_way and not started_by.startswith(BY_ASSETS):
                days.append(day)
    return days


def _is_refused(day: Day) -> bool:
    """A day that is only waiting for its first bill is missing, and has not failed."""
    return day.status == "incomplete" or (day.status == "waiting" and bool(day.result) and not day.is_partial)


def _fail_partitions(instance: dg.DagsterInstance, days: list[Day]) -> None:
    """To Dagster, a partition has failed only if a failed run had planned it. So record such a run."""
    run = instance.add_run(dg.DagsterRun(_REFUSALS, tags={"dagster/max_retries": "0"}))
    for day in days:
        for asset in (events.MATCHING, events.SUMMARIES):
            planned = AssetMaterializationPlannedData(
                dg.AssetKey(asset), key_of(day.scope, day.business_date)
            )
            event = dg.DagsterEvent.build_asset_materialization_planned_event(_REFUSALS, asset, planned)
            instance.report_dagster_event(event, run.run_id)
    instance.report_run_failed(run, events.reasons(days))
