"""Options that several commands share."""

import calendar
import getpass
from collections.abc import Callable
from datetime import date, datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from recon.store.workspace import Workspace

MAX_DAYS = 3660
EXIT_DIFFERENCES = 1
EXIT_NOT_COMPLETE = 3
# 1 and 3 are what `run` says about the days, so a failure must not use them.
EXIT_USAGE = 2
EXIT_FAILURE = 4

Command = Callable[..., Any]


def _remember(context: click.Context, _option: click.Parameter, folder: Path | None) -> None:
    if folder:
        context.meta["workspace"] = folder


workspace_option = click.option(
    "--workspace",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_remember,
    expose_value=False,
    help="The folder with recon.toml.  [default: $RECON_WORKSPACE, or this folder]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def workspace_folder() -> Path | None:
    """What --workspace gave, before or after the command's name."""
    return click.get_current_context().meta.get("workspace")


def open_workspace() -> "Workspace":
    from recon.store.workspace import Workspace

    return Workspace.open(workspace_folder())


def day_options(command: Command) -> Command:
    day = click.DateTime(["%Y-%m-%d", "%Y%m%d"])
    for option in (
        click.option(
            "--scope",
            "scopes",
            multiple=True,
            metavar="M/C/CUR",
            help="Only this scope, or a glob such as 'shop00*/*/*'; may be repeated.",
        ),
        click.option("--to", "last", type=day, metavar="DATE", help="The last day of a range."),
        click.option("--from", "first", type=day, metavar="DATE", help="The first day of a range."),
        click.option("--date", "only", type=day, metavar="DATE", help="One business date, as 2026-12-01."),
    ):
        command = option(command)
    return command


def period_options(command: Command) -> Command:
    """Gives the command `period`, from --month, --date, or --from and --to."""

    @click.option("--month", type=click.DateTime(["%Y-%m"]), metavar="MONTH", help="A month, as 2026-12.")
    @day_options
    @wraps(command)
    def with_period(
        *,
        month: datetime | None,
        only: datetime | None,
        first: datetime | None,
        last: datetime | None,
        **others: object,
    ) -> object:
        period = date_range(only, first, last)
        if bool(period) == bool(month):
            raise click.UsageError("give one of --month, --date, or --from and --to")
        if month:
            period = month.date(), month.date().replace(day=calendar.monthrange(month.year, month.month)[1])
        return command(period=period, **others)

    return with_period


def date_range(
    only: datetime | None, first: datetime | None, last: datetime | None
) -> tuple[date, date] | None:
    if only and not first and not last:
        return only.date(), only.date()
    if not (only or first or last):
        return None
    if only or not first or not last:
        raise click.UsageError("give either --date, or both --from and --to")
    if not 0 <= (last - first).days < MAX_DAYS:
        raise click.UsageError(f"--to must be from 0 to {MAX_DAYS - 1} days after --from")
    return first.date(), last.date()


def started_by() -> str:
    try:
        return f"cli {getpass.getuser()}"
    except (KeyError, OSError):  # Containers often run as a number with no name.
        return "cli unknown"
