"""`recon work`, `pause`, `resume`, `holds`, `users` and `audit`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from recon.cli import options
from recon.model.errors import NotAllowedError
from recon.model.kinds import ROLES, Role

if TYPE_CHECKING:
    from recon.desk.desk import Desk
    from recon.model.oversight import User

SHOWN_REASONS = 10

why_option = click.option("--why", "--reason", required=True, help="The reason, for the audit log.")


@contextmanager
def opened() -> Iterator["Desk"]:
    """The desk, with its tickets up to date, and the views brought up to date afterwards."""
    from recon.desk import intake
    from recon.desk.desk import Desk
    from recon.pipeline import across
    from recon.store import views
    from recon.store.run import Run

    with Run.start(options.open_workspace(), options.started_by()) as run:
        across.cross(run)
        intake.sync(desk := Desk(run))
        yield desk
        views.refresh(run.control)


@contextmanager
def deciding() -> Iterator[tuple["Desk", "User"]]:
    """For a decision, whose effect on the differences is worked out before the command ends."""
    from recon.cli.output import note
    from recon.desk import users
    from recon.desk.desk import Desk
    from recon.pipeline.work import catch_up

    if not (token := os.environ.get("RECON_TOKEN")):
        raise NotAllowedError("set RECON_TOKEN to your token; `recon users add NAME --role R` makes one")
    with opened() as desk:
        user = users.authenticate(desk, token)
        yield Desk(desk.run, user), user
        for problem in catch_up(desk):
            note(problem)


@click.command()
@options.json_option
@options.workspace_option
def work(*, as_json: bool) -> None:
    """Do what is due at the desk, once.

    It updates tickets, sends and follows up actions, sets holds, and delivers alerts.
    """
    from recon.cli import ticket_pages
    from recon.cli.output import note, print_json, say
    from recon.desk.desk import Desk
    from recon.pipeline import work as pipeline
    from recon.store.run import Run

    with Run.start(options.open_workspace(), options.started_by()) as run:
        worked = pipeline.work(desk := Desk(run))
        if as_json:
            print_json(vars(worked))
            return
        for title, counts in (("Tickets", worked.tickets), ("Actions", worked.actions)):
            say(f"{title}: {', '.join(f'{count:,} {state}' for state, count in counts.items()) or 'none'}")
        ticket_pages.print_held_up(desk)
    for alert in worked.alerts:
        say(alert["title"], "red" if alert["is_urgent"] else "")
    for problem in worked.problems:
        note(problem)


@click.command()
@why_option
@options.workspace_option
def pause(*, why: str) -> None:
    """Stop sending actions, for every scope."""
    _switch(why, is_on=True)


@click.command()
@why_option
@options.workspace_option
def resume(*, why: str) -> None:
    """Send actions again after `pause`."""
    _switch(why, is_on=False)


def _switch(why: str, *, is_on: bool) -> None:
    from recon.cli.output import note
    from recon.desk import approvals

    with deciding() as (desk, user):
        approvals.pause(desk, user, why, is_on=is_on)
    note("Actions are paused. Those already sent are still followed up." if is_on else "Actions go on.")


@click.group(invoke_without_command=True)
@click.option("--merchant", help="Only this merchant.")
@options.json_option
@options.workspace_option
def holds(*, merchant: str | None, as_json: bool) -> None:
    """How much of each merchant's payout to hold back, and why."""
    if click.get_current_context().invoked_subcommand:
        return
    from recon.cli.output import money, print_json, say
    from recon.desk import holds as desk_holds

    with opened() as desk, desk.reading() as reader:
        found = desk_holds.holdings(desk, reader, [merchant] if merchant else None)
        waiting = desk_holds.waiting_releases(desk, reader)
    if not found:
        raise click.UsageError(f"there is no merchant {merchant}")
    if as_json:
        print_json([each.summary() for each in found])
        return
    for each in found:
        held = "all" if each.holds_all else money(each.amount, each.currency) or "nothing"
        say(f"{each.merchant} {each.currency}: hold {held}", "bold")
        for reason in each.reasons[:SHOWN_REASONS]:
            released = reason.released_until and f"released until {reason.released_until:%Y-%m-%d %H:%M} UTC"
            parts = reason.cause, reason.ticket_id, money(reason.amount, each.currency), released
            say(f"    {reason.scope} {reason.business_date}: {', '.join(map(str, filter(None, parts)))}")
        if each.reasons[SHOWN_REASONS:]:
            say(f"    and {len(each.reasons) - SHOWN_REASONS:,} more; --json has all")
    for release in waiting:
        command = f"recon holds approve {release.id} --why …"
        say(f"{release.signers[0]} asks to release {release.merchant}: {command}")


@holds.command("release")
@click.argument("merchant")
@click.option(
    "--hours", type=click.IntRange(1, 10**6), required=True, help="When it expires, within 31 days."
)
@why_option
@options.json_option
@options.workspace_option
def request_release(*, merchant: str, hours: int, why: str, as_json: bool) -> None:
    """Ask to release what is held now. Another person must approve."""
    from recon.cli.output import print_json, say
    from recon.desk import holds as desk_holds

    with deciding() as (desk, user):
        release = desk_holds.request_release(desk, user, merchant, desk.now + timedelta(hours=hours), why)
    print_json(release) if as_json else say(
        f"Another person now runs: recon holds approve {release.id} --why …"
    )


@holds.command("approve")
@click.argument("release_id", metavar="RELEASE")
@why_option
@options.json_option
@options.workspace_option
def approve_release(*, release_id: str, why: str, as_json: bool) -> None:
    """Approve someone else's release."""
    from recon.cli.output import print_json, say
    from recon.desk import holds as desk_holds

    with deciding() as (desk, user):
        release = desk_holds.approve_release(desk, user, release_id, why)
    print_json(release) if as_json else say(f"Released until {release.until:%Y-%m-%d %H:%M} UTC.")


@click.group()
def users() -> None:
    """Add, list and remove the people who decide."""


@users.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), required=True)
@click.option("--merchant", "merchants", multiple=True, help="They see only this one; may be repeated.")
@click.option("--replace", is_flag=True, help="Give an existing user this role and a new token.")
@options.json_option
@options.workspace_option
def add_user(*, name: str, role: Role, merchants: tuple[str, ...], replace: bool, as_json: bool) -> None:
    """Add a user, and print their token, once."""
    from recon.cli.output import note, print_json
    from recon.desk import users as desk_users

    with opened() as desk:
        token = desk_users.add(desk, options.started_by(), name, role, merchants, replace=replace)
    print_json({"token": token}) if as_json else print(token)
    note(f"{name} sets RECON_TOKEN to this. It is not stored, and cannot be shown again.")


@users.command("password")
@click.argument("name")
@options.json_option
@options.workspace_option
def new_password(*, name: str, as_json: bool) -> None:
    """Give a user a new password for the console, and print it, once."""
    from recon.cli.output import note, print_json
    from recon.desk import logins

    with opened() as desk:
        logins.set_password(desk, options.started_by(), name, password := logins.new_password())
    print_json({"password": password}) if as_json else print(password)
    note(f"{name} signs in with this, and can then change it. It cannot be shown again.")


@users.command("list")
@options.json_option
@options.workspace_option
def list_users(*, as_json: bool) -> None:
    """Show the users and their roles."""
    from recon.cli.output import print_json, print_table
    from recon.desk import users as desk_users

    with opened() as desk:
        found = [(user.id, user.role, user.merchants) for user in desk_users.everyone(desk)]
    if as_json:
        print_json([{"name": name, "role": role, "merchants": seen} for name, role, seen in found])
    else:
        rows = [(name, role, ", ".join(seen or ["all"])) for name, role, seen in found]
        print_table(("name", "role", "merchants"), rows)


@users.command("remove")
@click.argument("name")
@options.workspace_option
def remove_user(*, name: str) -> None:
    """Revoke a user's token, and void what they signed that is not yet sent. The record stays."""
    from recon.cli.output import say
    from recon.desk import users as desk_users

    with opened() as desk:
        voided = desk_users.remove(desk, options.started_by(), name)
    say(f"{name} is removed, and their token revoked.")
    for id_ in voided:
        say(f"{id_} had their signature, and is void. Someone else can request it again.")


@click.group()
def audit() -> None:
    """Check the audit log."""


@audit.command()
@click.option(
    "--head",
    metavar="HASH",
    help="From an earlier daily report, or its first 8 or more digits; the chain must still have it.",
)
@options.json_option
@options.workspace_option
def verify(*, head: str | None, as_json: bool) -> int:
    """Check the chain, all that it records, and every archived file. Exits 1 on any finding."""
    from recon.cli.output import print_json, say
    from recon.desk import audit as desk_audit
    from recon.store.control import Control

    found = desk_audit.verify(Control(options.open_workspace().var), head)
    if as_json:
        print_json({"ok": not found.findings, **asdict(found)})
    else:
        for finding in found.findings:
            say(finding, "red")
        verdict = "NOT intact" if found.findings else "intact"
        say(
            f"{found.entries:,} entries and {found.raw_files:,} archived files: {verdict}. Head: {found.head}"
        )
    return int(bool(found.findings))
