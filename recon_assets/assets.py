"""raw_capture → completeness → matching → summaries, for one day or a range of them."""

from collections.abc import Iterator

import dagster as dg

from recon.pipeline.reconcile import Steps, days_of, take_through
from recon.store import views
from recon_assets.failures import raise_first, refused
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
        with workspace.start(context) as run:
            asked, scopes = dates_by_scope(context.partition_keys), run.workspace.scopes
            work = [(s, list(filter(s.has, asked[key]))) for key, s in scopes.items() if key in asked]
            neighbours, failures = take_through(
                run, work, Steps(RAW_CAPTURE in selected, MATCHING in selected)
            )
            views.refresh(run.control)
            done = [(scope, dates) for scope, dates in work if scope.key not in failures]
            days = days_of(run, done)
            for scope, dates in done:
                yield from events.of_no_days(scope.key, sorted({*asked[scope.key]} - {*dates}), selected)
            yield from events.of_days(run.control, days, selected, neighbours)
            raise_first(context.log, failures)
            run.workspace.select(list(asked))  # Refuses a scope that recon.toml no longer has.
        # Dagster then shows as failed just the partitions that were not reported.
        if (unmatched := refused(days)) and selected & {MATCHING, SUMMARIES}:
            raise dg.Failure(events.reasons(unmatched), allow_retries=False)

    return reconcile_days
