"""`recon close`, `recon statement` and `recon bundle`."""

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from recon.cli import options
from recon.cli.desk import deciding, opened, why_option

if TYPE_CHECKING:
    from recon.desk.desk import Desk
    from recon.words import Language

_closing_argument = click.argument("closing_id", metavar="ID")
_FILE = click.Path(dir_okay=False, path_type=Path)


def _in_a_folder(_context: click.Context, _option: click.Parameter, file: Path | None) -> Path | None:
    if file and not file.parent.is_dir():
        raise click.BadParameter(f"there is no folder {file.parent}")
    return file


def _keys(desk: "Desk", globs: tuple[str, ...]) -> list[str]:
    """Without any, all that the user sees."""
    return [scope.key for scope in desk.run.workspace.matching(globs)] if globs else []


@click.group()
def close() -> None:
    """Sign off a day or a month, with two people."""


@close.command()
@options.period_options
@options.json_option
@options.workspace_option
def check(*, period: tuple[date, date], scopes: tuple[str, ...], as_json: bool) -> int:
    """Say what blocks a close, and what it would carry.

    Exits 0 when nothing is in the way, 1 when open differences would be carried, and 3 when it is blocked.
    """
    from recon.cli.closing_pages import print_standing
    from recon.desk import closing

    with opened() as desk:
        found = closing.standing(desk, _keys(desk, scopes), *period)
    print_standing(found, as_json=as_json)
    if found.blockers:
        return options.EXIT_NOT_COMPLETE
    return options.EXIT_DIFFERENCES if found.carried else 0


@close.command()
@options.period_options
@click.option("--carry", is_flag=True, help="Carry the open differences forward into the next period.")
@why_option
@options.json_option
@options.workspace_option
def request(
    *, period: tuple[date, date], scopes: tuple[str, ...], carry: bool, why: str, as_json: bool
) -> None:
    """Give the first signature."""
    from recon.cli.closing_pages import print_closing
    from recon.desk import closing

    with deciding() as (desk, user):
        requested = closing.request(desk, user, _keys(desk, scopes), *period, why, carry)
    print_closing(requested, as_json=as_json)


@close.command()
@click.option(
    "--from",
    "--date",
    "first",
    required=True,
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DATE",
    help="The first day to reopen.",
)
@click.option("--scope", "scopes", multiple=True, metavar="M/C/CUR", help="Only this scope, or a glob.")
@why_option
@options.json_option
@options.workspace_option
def reopen(*, first: datetime, scopes: tuple[str, ...], why: str, as_json: bool) -> None:
    """Ask to reopen a closed day, and all after it."""
    from recon.cli.closing_pages import print_closing
    from recon.desk import closing

    with deciding() as (desk, user):
        requested = closing.request_reopening(desk, user, _keys(desk, scopes), first.date(), why)
    print_closing(requested, as_json=as_json)


@close.command()
@_closing_argument
@why_option
@options.json_option
@options.workspace_option
def approve(*, closing_id: str, why: str, as_json: bool) -> None:
    """Give the second signature to a close or a reopening."""
    from recon.cli.closing_pages import print_closing
    from recon.desk import closing

    with deciding() as (desk, user):
        approved = closing.approve(desk, user, closing_id, why)
    print_closing(approved, as_json=as_json)


@close.command()
@_closing_argument
@why_option
@options.json_option
@options.workspace_option
def reject(*, closing_id: str, why: str, as_json: bool) -> None:
    """Turn a request down, or withdraw your own."""
    from recon.cli.closing_pages import print_closing
    from recon.desk import closing

    with deciding() as (desk, user):
        rejected = closing.reject(desk, user, closing_id, why)
    print_closing(rejected, as_json=as_json)


@close.command("list")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="How many to show.")
@options.json_option
@options.workspace_option
def list_(*, limit: int, as_json: bool) -> None:
    """List closes and reopenings, the latest period first."""
    from recon.cli.closing_pages import print_closings
    from recon.desk import closing

    with opened() as desk, desk.reading() as reader:
        print_closings(closing.listed(reader, limit), as_json=as_json)


@close.command()
@_closing_argument
@options.json_option
@options.workspace_option
def show(*, closing_id: str, as_json: bool) -> None:
    """Show who signed what, and its bundle's digest."""
    from recon.cli.closing_pages import print_closing
    from recon.desk import closing

    with opened() as desk, desk.reading() as reader:
        print_closing(closing.named(reader, closing_id), as_json=as_json)


@click.command()
@options.period_options
@click.option("--merchant", help="Whose statement.  [default: the only one]")
@click.option("--out", type=_FILE, callback=_in_a_folder, help="Write it to this .xlsx or .html file.")
@click.option(
    "--language", type=click.Choice(["en", "zh"]), default="en", show_default=True, help="Of the file."
)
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
    from recon.reports import html_file, xlsx_file
    from recon.reports import statement as statements
    from recon.reports.statement_document import document

    writers = {".html": html_file, ".xlsx": xlsx_file}
    if out and out.suffix.lower() not in writers:
        raise click.UsageError("--out must end in .xlsx or .html")
    with opened() as desk:
        named = {key.partition("/")[0] for key in _keys(desk, scopes)} | ({merchant} if merchant else set())
        if len(names := sorted(named) or statements.merchants(desk)) != 1:
            raise click.UsageError("name one merchant with --merchant")
        stated = statements.of(desk, names[0], *period)
    if out:
        writers[out.suffix.lower()].write(document(stated, language), out)
    print_statement(stated, as_json=as_json)


@click.group()
def bundle() -> None:
    """Export a close's evidence, or verify it."""


@bundle.command()
@_closing_argument
@click.option("--out", type=_FILE, callback=_in_a_folder, required=True, help="The zip file to write.")
@options.json_option
@options.workspace_option
def export(*, closing_id: str, out: Path, as_json: bool) -> None:
    """Write the raw files, results, decisions and signatures of a close."""
    from recon.cli.output import print_json, say
    from recon.reports.bundle import write

    with opened() as desk:
        digest = write(desk, closing_id, out)
    if as_json:
        print_json({"closing_id": closing_id, "file": out, "digest": digest})
    else:
        say(f"Wrote {out}. Its digest, which the audit log now has, is {digest}")


@bundle.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--digest", help="The digest that the audit log has for it.")
@options.json_option
def verify(*, file: Path, digest: str | None, as_json: bool) -> int:
    """Verify a bundle, with no workspace. Exits 1 if anything is wrong."""
    from recon.cli.closing_pages import print_verification
    from recon.reports import bundle_check

    verification = bundle_check.verify(file, digest)
    print_verification(verification, is_anchored=bool(digest), as_json=as_json)
    return int(bool(verification.findings))


COMMANDS: tuple[click.Command, ...] = (close, statement, bundle)
