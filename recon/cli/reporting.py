"""`recon report`."""

import calendar
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import click

from recon.cli import options


@click.command()
@options.day_options
@click.option("--month", type=click.DateTime(["%Y-%m"]), metavar="MONTH", help="A whole month, as 2026-12.")
@click.option(
    "--out",
    "target",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write, ending in .xlsx or .html.",
)
@click.option("--language", type=click.Choice(["en", "zh"]), default="en", show_default=True)
@options.json_option
@options.workspace_option
def report(
    *,
    only: datetime | None,
    first: datetime | None,
    last: datetime | None,
    month: datetime | None,
    scopes: tuple[str, ...],
    target: Path,
    language: Literal["en", "zh"],
    as_json: bool,
) -> None:
    """Write the report of a day or a period, as a workbook or one HTML page."""
    from recon.cli.output import print_json, say
    from recon.reports import period
    from recon.store.control import Control

    asked = options.date_range(only, first, last)
    if month and not asked:
        asked = month.date(), month.date().replace(day=calendar.monthrange(month.year, month.month)[1])
    elif month or not asked:
        raise click.UsageError("give one of --date, --month, or --from with --to")
    if (suffix := target.suffix.lower()) not in (".xlsx", ".html"):
        raise click.UsageError(f"--out must end in .xlsx or .html, and {target.name} does not")
    if not target.parent.is_dir():
        raise click.UsageError(f"--out: there is no folder {target.parent}")
    workspace = options.open_workspace()
    sort: period.Sort = "xlsx" if suffix == ".xlsx" else "html"
    chosen, now = workspace.matching(scopes), datetime.now(UTC)
    covered = period.write(Control(workspace.var), chosen, *asked, target, sort, language, now)
    if as_json:
        print_json({"file": target, **covered})
        return
    figures = ", ".join(f"{name} {covered[name]:,}" for name in ("scopes", "days", "confirmed", "pending"))
    say(f"Wrote {target}: {figures}." + " Some of its totals are provisional." * covered["is_provisional"])


COMMANDS: tuple[click.Command, ...] = (report,)
