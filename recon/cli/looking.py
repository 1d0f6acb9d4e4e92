"""`recon status`, `trace` and `sql`."""

from datetime import UTC, datetime, timedelta

import click

from recon.cli import options
from recon.model.errors import UsageError

SHOWN_ROWS = 200
STATUS_DAYS = 31


@click.command()
@options.day_options
@options.json_option
@options.workspace_option
def status(
    *,
    only: datetime | None,
    first: datetime | None,
    last: datetime | None,
    scopes: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show where days stand. By default, each scope's latest 31."""
    from recon.cli.days import print_days
    from recon.cli.output import note
    from recon.model.day import Day
    from recon.pipeline.failures import failing_sources
    from recon.store.control import Control

    workspace, asked = options.open_workspace(), options.date_range(only, first, last)
    control, days = Control(workspace.var), []
    for scope in workspace.matching(scopes):
        stored = control.days([scope.key], *asked) if asked else control.latest_days(scope.key, STATUS_DAYS)
        by_date = {day.business_date: day for day in stored}
        # A day that was skipped, or a scope that has never run, must not look like none at all.
        due = scope.start, max(scope.start, scope.date_at(datetime.now(UTC)) - timedelta(1))
        known = [on for on in by_date if scope.has(on)]
        span = asked or ((known[0], known[-1]) if known else due)
        for day in scope.dates(*span)[0 if asked else -STATUS_DAYS :]:
            days.append(
                by_date.get(day) or Day(scope=scope.key, business_date=day, reason="it has not been run")
            )
    if not control.generations():
        note("No day has been run yet. Start with: recon run --date DATE")
    print_days(days, as_json=as_json, failing=list(failing_sources(workspace, control, days)))


@click.command()
@click.argument("identifier", metavar="ID")
@options.json_option
@options.workspace_option
def trace(*, identifier: str, as_json: bool) -> int:
    """Follow an id to its files, lines and passes.

    ID is an order, refund, transaction, local, difference or ticket id. Exits 1 if nothing has it.
    """
    from recon.cli.output import note, print_json, progress_bars
    from recon.cli.story import print_story
    from recon.desk.desk import Desk
    from recon.pipeline import story
    from recon.store.id_index import IdIndex
    from recon.store.run import Run, utc_now

    desk = Desk(Run(options.open_workspace(), utc_now))
    with progress_bars() as progress, progress("indexing ids", None):
        IdIndex(desk.control).update()
    found = story.trace(desk, identifier.strip())
    if as_json:
        tickets = [ticket.summary() for ticket in found.tickets]
        print_json({"rows": found.rows, "differences": found.differences, "tickets": tickets})
    else:
        print_story(found)
    if found.rows or found.differences or found.tickets:
        return 0
    note(f"No matched day has the id {identifier!r}.")
    return 1


@click.command()
@click.argument("query")
@options.json_option
@options.workspace_option
def sql(*, query: str, as_json: bool) -> None:
    """Query the analysts' views.

    `recon sql "show tables"` lists them.
    """
    import duckdb

    from recon.cli.output import note, print_table, to_json
    from recon.store import views
    from recon.store.control import Control

    with views.connect(Control(options.open_workspace().var)) as db:
        try:
            cursor = db.execute(query)
            if not cursor or not cursor.description:
                raise UsageError("the query is empty")
            names = [column[0] for column in cursor.description]
            columns = [f"{name}_{n}" if name in names[:n] else name for n, name in enumerate(names)]
            if as_json:
                print("[", end="")
                for number, rows in enumerate(iter(lambda: cursor.fetchmany(10_000), [])):
                    print(
                        ", " * bool(number)
                        + to_json([dict(zip(columns, row, strict=True)) for row in rows])[1:-1],
                        end="",
                    )
                print("]")
                return
            rows = cursor.fetchmany(SHOWN_ROWS + 1)
        except duckdb.Error as error:
            raise UsageError(str(error)) from error
    print_table(columns, rows[:SHOWN_ROWS], grouped=False)
    if len(rows) > SHOWN_ROWS:
        note(f"These are the first {SHOWN_ROWS} rows. For all, use --json, or: copy (QUERY) to 'rows.csv'")
