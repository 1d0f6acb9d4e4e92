"""`recon report` and `recon statement`."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from recon.cli import options

if TYPE_CHECKING:
    from recon.reports.files import Sort
    from recon.words import Language

_language_option = click.option(
    "--language", type=click.Choice(["en", "zh"]), default="en", show_default=True, help="Of the file."
)


def out_option(what: str, *, required: bool = True) -> Callable[[options.Command], options.Command]:
    def in_a_folder(_context: click.Context, _option: click.Parameter, file: Path | None) -> Path | None:
        if file and not file.parent.is_dir():
            raise click.BadParameter(f"there is no folder {file.parent}")
        return file

    file = click.Path(dir_okay=False, path_type=Path)
    return click.option("--out", type=file, callback=in_a_folder, required=required, help=what)


def _sort_of(out: Path) -> "Sort":
    match out.suffix.lower().removeprefix("."):
        case "xlsx" | "html" as sort:
            return sort
    raise click.UsageError(f"--out must end in .xlsx or .html, and {out.name} does not")


@click.command()
@options.period_options
@out_option("The .xlsx or .html file to write.")
@_language_option
@options.json_option
@options.workspace_option
def report(
    *, period: tuple[date, date], scopes: tuple[str, ...], out: Path, language: "Language", as_json: bool
) -> None:
    """Write the report of a day or a period, as a workbook or one HTML page."""
    from recon.cli.output import print_json, say
    from recon.reports.period import write
    from recon.store.control import Control

    sort, workspace = _sort_of(out), options.open_workspace()
    chosen, now = workspace.matching(scopes), datetime.now(UTC)
    covered = write(Control(workspace.var), chosen, *period, out, sort, language, now)
    if as_json:
        print_json({"file": out, **covered})
        return
    figures = ", ".join(f"{name} {covered[name]:,}" for name in ("scopes", "days", "confirmed", "pending"))
    say(f"Wrote {out}: {figures}." + " Some of its totals are provisional." * covered["is_provisional"])


@click.command()
@options.period_options
@click.option("--merchant", help="Whose statement.  [default: the only one, or that of --scope]")
@out_option("Write it to this .xlsx or .html file too.", required=False)
@_language_option
@options.json_option
@options.workspace_option
def statement(
    *,
    period: tuple[date, date],
    scopes: tuple[str, ...],
    merchant: str | None,
    out: Path | None,
    language: "Language",
    as_json: bool,
) -> None:
    """A merchant's opening, payments, refunds, fees, payouts and closing."""
    from recon.cli.closing_pages import print_statement
    from recon.cli.desk import opened
    from recon.reports import files
    from recon.reports import statement as statements
    from recon.reports.statement_document import document

    with opened() as desk:
        named = {key.partition("/")[0] for key in desk.matching(scopes)} | ({merchant} if merchant else set())
        if len(names := sorted(named) or statements.merchants(desk)) != 1:
            raise click.UsageError("name one merchant with --merchant")
        stated = statements.of(desk, names[0], *period)
    if out:
        files.write(document(stated, language), out, _sort_of(out))
    print_statement(stated, as_json=as_json)


COMMANDS: tuple[click.Command, ...] = (report, statement)
