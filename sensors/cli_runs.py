"""Show in the UI the days that were run outside Dagster."""

import json

import dagster as dg

from recon.model.day import Day
from recon.store.control import Control
from resources import events
from resources.partitions import SCOPES, key_of
from resources.workspace import STARTED_BY, WorkspaceResource
from sensors.arrivals import INTERVAL_SECONDS

DAYS_PER_TICK = 500


def cli_runs_sensor() -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=INTERVAL_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
    def cli_runs(context: dg.SensorEvaluationContext, workspace: WorkspaceResource) -> dg.SensorResult:
        """Reports the days that `recon run` has changed."""
        control = Control(workspace.open().var)
        seen: dict[str, int] = json.loads(context.cursor or "{}")
        days: list[Day] = []
        for scope, newest in control.generations().items():
            changes = control.changed_days(scope, seen.get(scope, 0)) if newest > seen.get(scope, 0) else []
            for day, generation, started_by in changes:
                # Days published together share a generation, so stop only between generations.
                if len(days) >= DAYS_PER_TICK and generation != seen.get(scope):
                    break
                seen[scope] = generation
                if not started_by.startswith(STARTED_BY):
                    days.append(day)
        scopes = sorted({day.scope for day in days})
        return dg.SensorResult(
            asset_events=[
                *(event for day in days for event in _events(day)),
                *events.summaries(control, days),
            ],
            dynamic_partitions_requests=[SCOPES.build_add_request(scopes)] if scopes else [],
            cursor=json.dumps(seen),
        )

    return cli_runs


def _events(day: Day) -> list[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
    stages = {events.RAW_CAPTURE: events.of_capture, events.COMPLETENESS: events.of_completeness}
    if day.status == "matched":
        stages[events.MATCHING] = events.of_matching
    check = dg.AssetCheckEvaluation(
        dg.AssetKey(events.COMPLETENESS),
        events.CHECK,
        passed=day.is_complete,
        description=day.reason,
        partition=key_of(day.scope, day.business_date),
    )
    return [*(events.materialization(asset, day, describe(day)) for asset, describe in stages.items()), check]
