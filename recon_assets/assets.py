"""raw_capture → completeness → matching → summaries, for one day or a range of them."""

from collections.abc import Iterator
from datetime import date

import dagster as dg

from recon.model.day import Day
from recon.model.scope import Scope
from recon.pipeline import across, stages
from recon.store import views
from recon.store.control import Control
from recon.store.workspace import Workspace
from resources import events
from resources.partitions import dates_by_scope, key_of
from resources.workspace import WorkspaceResource

Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext
_LISTED_REASONS = 20


def day_assets(
    partitions: dg.MultiPartitionsDefinition,
) -> tuple[list[dg.AssetsDefinition], dg.AssetChecksDefinition]:
    # One run takes a whole range, since starting a run costs more than reconciling a small day.
    one_run = dg.BackfillPolicy.single_run()

    @dg.asset(name=events.RAW_CAPTURE, kinds={"polars"}, partitions_def=partitions, backfill_policy=one_run)
    def raw_capture(context: dg.AssetExecutionContext, workspace: WorkspaceResource) -> None:
        """The day's files, archived under their SHA-256 and read into entries."""
        with workspace.start(context) as run:
            for scope, dates in _work(context, run.workspace):
                for business_date in dates:
                    day = stages.capture(run, scope, business_date)
                    context.add_asset_metadata(
                        events.of_capture(day), partition_key=key_of(scope.key, business_date)
                    )
            views.refresh(run.control)

    @dg.asset(
        name=events.COMPLETENESS, deps=[raw_capture], partitions_def=partitions, backfill_policy=one_run
    )
    def completeness(context: dg.AssetExecutionContext, workspace: WorkspaceResource) -> None:
        """The verdict on the day: complete, waiting or incomplete, and why."""
        for day in _stored_days(context, workspace.open()):
            context.add_asset_metadata(
                events.of_completeness(day), partition_key=key_of(day.scope, day.business_date)
            )

    @dg.asset_check(asset=completeness, name=events.CHECK, blocking=True, partitions_def=partitions)
    def is_complete(
        context: dg.AssetCheckExecutionContext, workspace: WorkspaceResource
    ) -> dg.AssetCheckResult:
        """Every source has arrived, and all that it offers as proof holds."""
        refused = [
            day for day in _stored_days(context, workspace.open()) if not (day.is_complete or day.is_partial)
        ]
        # A range has one result, and one bad day must not stop the others.
        severity = dg.AssetCheckSeverity.WARN if _is_range(context) else dg.AssetCheckSeverity.ERROR
        return dg.AssetCheckResult(
            passed=not refused, severity=severity, description=_reasons(refused) or None
        )

    # These two report each day themselves: Dagster would mark a whole range done, refused days too.
    @dg.multi_asset(
        specs=[
            dg.AssetSpec(
                events.MATCHING,
                deps=[completeness],
                skippable=True,
                kinds={"duckdb"},
                description="Each row of a complete day in one outcome, cleared against other days.",
            ),
            dg.AssetSpec(
                events.SUMMARIES,
                deps=[events.MATCHING],
                skippable=True,
                kinds={"duckdb"},
                description="The analysts' views, and the day's open differences.",
            ),
        ],
        can_subset=True,
        partitions_def=partitions,
        backfill_policy=one_run,
    )
    def matching_and_summaries(
        context: dg.AssetExecutionContext, workspace: WorkspaceResource
    ) -> Iterator[dg.AssetMaterialization]:
        selected = {key.to_user_string() for key in context.selected_asset_keys}
        with workspace.start(context) as run:
            neighbours = []
            if events.MATCHING in selected:
                for scope, dates in _work(context, run.workspace):
                    for business_date in dates:
                        stages.match(run, scope, business_date)
                    neighbours += stages.clear(run, scope, stages.look_up(run, scope, dates))
                neighbours += across.cross(run)
            views.refresh(run.control)
            days = _stored_days(context, run.workspace)
            if events.MATCHING in selected:
                yield from (
                    events.materialization(events.MATCHING, day, events.of_matching(day))
                    for day in days
                    if day.status == "matched"
                )
            if events.SUMMARIES in selected:
                changed = {(day.scope, day.business_date): day for day in neighbours + days}
                yield from events.summaries(run.control, list(changed.values()))
        if refused := [day for day in days if day.status != "matched" and not day.is_partial]:
            if not _is_range(context):
                raise dg.Failure(_reasons(refused), allow_retries=False)
            context.log.warning(_reasons(refused))

    return [raw_capture, completeness, matching_and_summaries], is_complete


def _work(context: Context, workspace: Workspace) -> list[tuple[Scope, list[date]]]:
    asked = dates_by_scope(context.partition_keys)
    return [
        (scope, [day for day in asked[scope.key] if scope.has(day)])
        for scope in workspace.select(list(asked))
    ]


def _stored_days(context: Context, workspace: Workspace) -> list[Day]:
    control = Control(workspace.var)
    return [control.day(scope.key, day) for scope, dates in _work(context, workspace) for day in dates]


def _is_range(context: Context) -> bool:
    return len(context.partition_keys) > 1


def _reasons(days: list[Day]) -> str:
    lines = [
        f"{day.scope} {day.business_date} is {day.status}: {day.reason or 'it has not been matched'}"
        for day in days
    ]
    if len(lines) > _LISTED_REASONS:
        lines[_LISTED_REASONS:] = [f"and {len(lines) - _LISTED_REASONS} more"]
    return "\n".join(lines)
