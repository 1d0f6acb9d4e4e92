"""`recon close` and `recon bundle`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path

import click

from recon.cli import options
from recon.cli.desk import deciding, opened, why_option
from recon.cli.reporting import out_option
from recon.model.errors import NotAllowedError

_closing_argument = click.argument("closing_id", metavar="ID")


@contextmanager
def _pointing_to_check() -> Iterator[None]:
    """The desk's refusals name no command, as the console shows them too."""
    from recon.desk.closing import ObstacleError

    try:
        yield
    except ObstacleError as error:
        raise NotAllowedError(f"{error}. `recon close check` says what to do next") from None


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
        found = closing.standing(desk, desk.matching(scopes), *period)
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

    with _pointing_to_check(), deciding() as (desk, user):
        requested = closing.request(desk, user, desk.matching(scopes), *period, why, carry)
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
        requested = closing.request_reopening(desk, user, desk.matching(scopes), first.date(), why)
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

    with _pointing_to_check(), deciding() as (desk, user):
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


@click.group()
def bundle() -> None:
    """Export a close's evidence, or verify it."""


@bundle.command()
@_closing_argument
@out_option("The zip file to write.")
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


COMMANDS: tuple[click.Command, ...] = (close, bundle)
