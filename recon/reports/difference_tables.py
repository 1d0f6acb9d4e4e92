"""Every difference of a period, in a table for each state."""

from collections.abc import Iterator
from typing import Any

from recon.model.money import to_major
from recon.model.ticket import UNSEEN
from recon.reports.findings import Findings
from recon.reports.tables import Cell, Row, Table
from recon.reports.wording import Wording


def differences(_: Wording, findings: Findings) -> Iterator[Table]:
    header = (
        *(_("Scope"), _("Date"), _("Category"), _("Kind"), _("In question"), _("Bill amount")),
        *(_("Local amount"), _("Order or subject"), _("Channel's id"), _("Local id"), _("Difference id")),
        _("Details"),
    )
    for state, title, note in (
        (
            "confirmed",
            _("Confirmed differences"),
            _("No further data is awaited. These need someone to act."),
        ),
        ("pending", _("Pending differences"), _("A neighbouring day may still explain these.")),
        ("cleared", _("Cleared differences"), _("Later data, or a decision, has explained these.")),
    ):
        rows = (_row(_, found) for found in findings.differences(state))
        yield Table(title, header, rows, note=note, empty=_("None was found."), folded=4)
    if findings.has_carried:
        note = _("The differences of closed days that are open now, including those found since the close.")
        rows = (_row(_, found) for found in findings.carried())
        yield Table(_("Carried differences"), header, rows, note=note, folded=4)


def _row(_: Wording, found: dict[str, Any]) -> Row:
    currency = found["scope"].rpartition("/")[2]
    return (
        found["scope"],
        found["business_date"],
        _.name(found["category"], "category"),
        _.name(found["kind"], "kind"),
        _money(found["amount"], currency, currency),
        _money(found["channel_amount"], found["channel_currency"], currency),
        _money(found["local_amount"], found["local_currency"], currency),
        _reference(found),
        found["channel_txn_id"],
        found["local_id"],
        found["difference_id"],
        "; ".join(_details(_, found, currency)),
    )


def _reference(found: dict[str, Any]) -> str | None:
    reference: str | None = found["subject_id"] or found["order_id"] or found["local_order_id"]
    return reference


def _money(amount_minor: int | None, currency: str | None, own_currency: str) -> Cell:
    """In another currency it is text, which a spreadsheet leaves out of the column's sum."""
    if amount_minor is None:
        return None
    amount = to_major(amount_minor, currency or own_currency)
    return amount if currency in (None, own_currency) else f"{amount:,} {currency}"


def _details(_: Wording, found: dict[str, Any], currency: str) -> Iterator[str]:
    if found["cleared_on"]:
        yield _("cleared on %(date)s", date=found["cleared_on"])
    if found["category"].startswith("fee_"):
        billed, local, agreed = (
            _money(found[name], None, currency) for name in ("channel_fee", "local_fee", "contract_fee")
        )
        if found["category"] == "fee_mismatch":
            yield _("fee billed %(billed)s, recorded %(local)s", billed=billed, local=local)
        else:
            yield _("fee billed %(billed)s, agreed %(agreed)s", billed=billed, agreed=agreed)
    if found["local_status"] not in (None, "succeeded"):
        yield _("recorded as %(status)s", status=_.name(found["local_status"], "status").lower())
    if found["local_order_id"] not in (None, _reference(found)):
        yield _("recorded on the order %(order)s", order=found["local_order_id"])
    if found["other_scope"] not in (None, UNSEEN):
        yield _("recorded in %(scope)s", scope=found["other_scope"])
    if found["expected_state"] or found["actual_state"]:
        expected, actual = (found[name] or "–" for name in ("expected_state", "actual_state"))
        yield _("expected %(expected)s, found %(actual)s", expected=expected, actual=actual)
    for file, line in (("channel_file", "channel_line"), ("local_file", "local_line")):
        if found[file]:
            yield f"{found[file]}:{found[line]}" if found[line] else found[file]
