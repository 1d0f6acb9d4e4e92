"""`recon run`."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

import click

from recon.cli import options
from recon.model.errors import ReconError, UsageError

if TYPE_CHECKING:
    from recon.model.day import Day
    from recon.pipeline.reconcile import Work
    from recon.store.control import Control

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
    from recon.cli.output import note, progress_bars, say
    from recon.pipeline.reconcile import attempt
    from recon.store.run import Run

    if not (asked := options.date_range(only, first, last)):
        raise click.UsageError("give either --date, or both --from and --to")
    workspace = options.open_workspace()
    selected = workspace.matching(scopes)
    work = [(scope, scope.dates(*asked)) for scope in selected]
    if not any(own for _, own in work):
        first_start = min(scope.start for scope in selected)
        if asked[1] < first_start:
            raise click.UsageError(f"{asked[1]} is before the first `start` in recon.toml, {first_start}")
        raise click.UsageError("those days are outside each scope's `start` and `end` in recon.toml")
    with Run.start(workspace, options.started_by()) as started, progress_bars() as progress:
        earlier = _within_reach(started.control, work)
        days, failures = attempt(started, work, rematch=rematch, progress=progress)
    if days:
        shown.print_days(days, as_json=as_json, earlier=earlier)
    if not as_json:
        shown.print_differences(started.control, days, SHOWN_DIFFERENCES)
    later = _within_reach(started.control, work).values()
    neighbours = (day for day in later if not asked[0] <= day.business_date <= asked[1])
    shown.print_capped(list(shown.news_of_neighbours(neighbours, earlier)), note if as_json else say)
    if failures:
        return _report(failures)
    if any(day.as_reported().status != "matched" for day in days):
        return options.EXIT_NOT_COMPLETE
    return options.EXIT_DIFFERENCES if any(day.result and day.result.figures.confirmed for day in days) else 0


def _within_reach(control: "Control", work: "Work") -> dict[tuple[str, date], "Day"]:
    """The stored days that clearing these could change."""
    found = {}
    for scope, dates in work:
        reach = timedelta(scope.lookback_days)
        for day in control.days([scope.key], dates[0] - reach, dates[-1] + reach) if dates else ():
            found[day.scope, day.business_date] = day
    return found


def _report(failures: Mapping[str, Exception]) -> int:
    from recon.cli.days import by_message, print_capped
    from recon.cli.output import note

    # The words of a fault come with its traceback, and not at all where stderr is a log.
    messages = by_message(
        (scope, str(failure) if isinstance(failure, ReconError | OSError) else type(failure).__name__)
        for scope, failure in failures.items()
    )
    print_capped([f"recon: {message}" for message in messages], note)
    for failure in failures.values():
        if not isinstance(failure, ReconError | OSError):
            raise failure  # A fault of Recon's own needs its traceback.
    is_usage = all(isinstance(failure, UsageError) for failure in failures.values())
    return options.EXIT_USAGE if is_usage else options.EXIT_FAILURE
