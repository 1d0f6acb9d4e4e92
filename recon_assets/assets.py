"""raw_capture → completeness → matching → summaries, for one day or a range of them."""

from collections.abc import Collection, Iterator
from datetime import date

import dagster as dg

from recon.model.day import Day
from recon.pipeline import across, stages
from recon.store import views
from recon.store.run import Run
from resources import events
from resources.events import CHECK, COMPLETENESS, MATCHING, RAW_CAPTURE, SUMMARIES
from resources.partitions import dates_by_scope
from resources.workspace import WorkspaceResource

_ASSETS = [
    (RAW_CAPTURE, [], {"polars"}, "The day's files, archived under their SHA-256 and read into entries."),
    (COMPLETENESS, [RAW_CAPTURE], set(), "The verdict on the day: complete, waiting or incomplete, and why."),
    (
        MATCHING,
        [COMPLETENESS],
        {"duckdb"},
        "Each row of a complete day in one outcome, cleared against others.",
    ),
    (SUMMARIES, [MATCHING], {"duckdb"}, "The analysts' views, and the day's open differences."),
]


def day_assets(partitions: dg.MultiPartitionsDefinition) -> dg.AssetsDefinition:
    # One step reports each day itself. Between steps, Dagster would pass or stop a whole range.
    @dg.multi_asset(
        specs=[
            dg.AssetSpec(name, deps=deps, kinds=kinds, description=description, skippable=True)
            for name, deps, kinds, description in _ASSETS
        ],
        check_specs=[
            dg.AssetCheckSpec(
                CHECK,
                asset=COMPLETENESS,
                blocking=True,
                partitions_def=partitions,
                description="Every source has arrived, and all that it offers as proof holds.",
            )
        ],
        can_subset=True,
        partitions_def=partitions,
        # Starting a run costs more than reconciling a small day.
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def reconcile_days(
        context: dg.AssetExecutionContext, workspace: WorkspaceResource
    ) -> Iterator[events.Event]:
        selected = {key.to_user_string() for key in context.selected_asset_keys}
        selected |= {key.name for key in context.selected_asset_check_keys}
        days, neighbours, failures = list[Day](), list[Day](), list[Exception]()
        with workspace.start(context) as run:
            for key, dates in dates_by_scope(context.partition_keys).items():
                try:
                    [scope] = run.workspace.select([key])
                    neighbours += _take(run, key, list(filter(scope.has, dates)), selected)
                except Exception as failure:
                    context.log.error(f"{key}: {failure}")
                    failures.append(failure)
                    continue
                days += (run.control.day(key, on) for on in dates if scope.has(on))
                yield from events.of_no_days(key, [on for on in dates if not scope.has(on)], selected)
            neighbours += across.cross(run) if MATCHING in selected else []
            views.refresh(run.control)
            days = [run.control.day(day.scope, day.business_date) for day in days]
            yield from events.of_days(run.control, days, selected, neighbours)
            if failures:
                raise failures[0]
        # Dagster then shows as failed just the partitions that were not reported.
        refused = [day for day in days if day.status != "matched" and not day.is_partial]
        if refused and selected & {MATCHING, SUMMARIES}:
            raise dg.Failure(events.reasons(refused), allow_retries=False)

    return reconcile_days


def _take(run: Run, key: str, dates: list[date], selected: Collection[str]) -> list[Day]:
    """Through the selected stages. Returns the days that clearing changed."""
    scope = run.workspace.scopes[key]
    for business_date in dates:
        if RAW_CAPTURE in selected:
            stages.capture(run, scope, business_date)
        if MATCHING in selected:
            stages.match(run, scope, business_date)
    return stages.clear(run, scope, stages.look_up(run, scope, dates)) if MATCHING in selected else []
