"""Closes, statements and bundles, as people read them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from recon.cli.days import print_capped
from recon.cli.output import money, note, print_json, print_table, say
from recon.desk.closing import describe
from recon.desk.standing import Standing
from recon.model.closing import Carried, Closing
from recon.store.workspace import some_of

if TYPE_CHECKING:
    from recon.reports.bundle_check import Verification
    from recon.reports.statement import Statement

_NEXT_STEPS = {
    "earlier_open": "Close the earlier days first, or begin the period with them.",
    "not_matched": "`recon status` says why a day is not matched.",
    "being_cleared": "`recon work` finishes the days that are being cleared.",
}


def print_standing(found: Standing, *, as_json: bool) -> None:
    if as_json:
        print_json(asdict(found) | {"can_close": found.can_close})
        return
    say(f"Days open: {found.open_days:,}. Closed: {found.closed_days:,}.")
    print_capped([describe(blocker) for blocker in found.blockers])
    _print_carried(found.carried)
    for code in dict.fromkeys(blocker.code for blocker in found.blockers):
        say(_NEXT_STEPS[code])
    if found.can_close:
        say(f"It can be closed with: recon close request{' --carry' * bool(found.carried)} …")


def print_closing(closing: Closing, *, as_json: bool) -> None:
    if as_json:
        print_json(closing)
        return
    period = f"{closing.first_date} to {closing.last_date}"
    say(f"{closing.id}: the {closing.type} of {period} is {closing.state}", "bold")
    say(f"Scopes: {some_of(closing.scopes)}. Days: {closing.days:,}.")
    say(f"Requested by {closing.signers[0]}: {closing.why}")
    if closing.note:
        say(f"{' by '.join([closing.state.capitalize(), *closing.signers[1:]])}: {closing.note}")
    _print_carried(closing.carried)
    for title, names in (
        ("Reopens", closing.reopens),
        ("Reopened by", closing.reopened_by),
        ("Bundle", closing.bundles),
    ):
        if names:
            say(f"{title}: {', '.join(names)}")
    if closing.state == "requested":
        note(f"Next, someone else: recon close approve {closing.id} --why …")
    elif (closing.type, closing.state) == ("reopening", "approved"):
        note(f"To match what has changed: recon run --from {closing.first_date} --to {closing.last_date}")


def print_closings(closings: Sequence[Closing], *, as_json: bool) -> None:
    if as_json:
        print_json(closings)
    elif closings:
        rows = [
            (
                c.id,
                c.type,
                c.first_date,
                c.last_date,
                len(c.scopes),
                "reopened" if c.reopened_by else c.state,
                ", ".join(c.signers),
            )
            for c in closings
        ]
        print_table(("id", "type", "from", "to", "scopes", "state", "signed by"), rows)
    else:
        note("Nothing has been closed yet. Start with: recon close check --month MONTH")


def print_statement(statement: "Statement", *, as_json: bool) -> None:
    from recon.reports.statement_document import figures, notices, shown_lines

    if as_json:
        print_json(statement)
        return
    say(f"{statement.merchant}, {statement.first} to {statement.last}", "bold")
    lines = shown_lines(statement)
    columns = [figures(account, lines, account.currency) for account in statement.accounts]
    header = ("", *(f"{account.channel} {account.currency}" for account in statement.accounts))
    print_table(header, list(zip(("opening", *lines, "closing"), *columns, strict=True)))
    for notice in notices(statement, "en"):
        say(notice.text)


def print_verification(verification: "Verification", *, is_anchored: bool, as_json: bool) -> None:
    closing = verification.closing
    if as_json:
        print_json(vars(verification))
    elif verification.findings or not closing:
        for finding in verification.findings:
            say(finding, "red")
    else:
        signed = f"{closing.first_date} to {closing.last_date}, signed by {' and '.join(closing.signers)}"
        say(f"{closing.id}, {signed}: {verification.members:,} files are intact, and add up.")
        say(f"Its digest is {verification.digest}")
        if not is_anchored:
            note("To rule out a forgery, give the digest that its maker's audit log has, with --digest.")


def _print_carried(carried: Sequence[Carried]) -> None:
    if carried:
        say("Open differences to carry forward", "bold")
        rows = [(c.scope, c.pending, c.confirmed, money(c.amount, c.currency)) for c in carried]
        print_table(("scope", "pending", "confirmed", "amount"), rows)
