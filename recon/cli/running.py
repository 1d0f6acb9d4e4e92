"""`recon run`."""

from datetime import datetime

import click

from recon.cli import options

SHOWN_DIFFERENCES = 20


@click.command()
@options.day_options
@click.option(
    "--rematch", is_flag=True, help="Match again from stored entries, without looking at the sources."
)
@options.json_option
@options.workspace_option
def run(
    *,
    only: datetime | None,
    first: datetime | None,
    last: datetime | None,
    scopes: tuple[str, ...],
    rematch: bool,
    as_json: bool,
) -> int:
    """Reconcile days. Unchanged days are skipped.

    Exits 0 when every day is matched with no confirmed difference open, 1 with such differences,
    3 when a day is waiting or incomplete, 2 on a wrong call, and 4 when the run itself failed.
    """
    from recon.cli import days as shown
    from recon.cli.output import progress_bars
    from recon.pipeline.reconcile import reconcile
    from recon.store.run import Run

    if not (asked := options.date_range(only, first, last)):
        raise click.UsageError("give either --date, or both --from and --to")
    workspace = options.open_workspace()
    selected = workspace.select(scopes)
    work = [(scope, scope.dates(*asked)) for scope in selected]
    if not any(own for _, own in work):
        first_start = min(scope.start for scope in selected)
        if asked[1] < first_start:
            raise click.UsageError(f"{asked[1]} is before the first `start` in recon.toml, {first_start}")
        raise click.UsageError("those days are outside each scope's `start` and `end` in recon.toml")
    with Run.start(workspace, options.started_by()) as started, progress_bars() as progress:
        days = reconcile(started, work, rematch=rematch, progress=progress)
    shown.print_days(days, as_json=as_json)
    if not as_json:
        shown.print_differences(started.control, days, SHOWN_DIFFERENCES)
    if any(day.status != "matched" for day in days):
        return options.EXIT_NOT_COMPLETE
    return options.EXIT_DIFFERENCES if any(day.result and day.result.figures.confirmed for day in days) else 0
