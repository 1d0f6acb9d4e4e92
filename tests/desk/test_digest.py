"""The daily digest, and the overdue days that it names."""

from datetime import UTC, datetime, timedelta

import pytest

from recon.desk import approvals, daily, watch
from recon.pipeline import stages
from tests.desk.office import PAID, UNPAID
from tests.shop import SCOPE, day, pay


def test_the_digest_waits_for_the_deadline_and_then_tells_of_the_day_once(office):
    office.now += timedelta(days=3)
    office.configure(grace=1)
    office.deliver([pay("A", amount="CELL-SECRET")], [], on=2)
    office.deliver(
        [PAID, pay("TXN-SECRET", amount="1234.50"), pay("F")], [UNPAID, pay("F", amount="9")], on=4
    )
    office.decide(approvals.request, office.clerk, [office.tickets()[0].id])
    assert [office.work(hours=1) and len(office.alerts("daily_report")) for _ in range(3)] == [0, 1, 1]
    [alert] = office.alerts("daily_report")
    assert alert["title"] == "Recon: daily report for 2026-12-04"
    assert alert["text"].splitlines()[:-1] == [
        "Days: 1 matched",
        "New differences: 3",
        "Open differences: 2 confirmed, 1 pending",
        "Money at risk: 1,245.50 CNY",
        "Tickets: 2 at work, 1 overdue",
        "Approvals waiting: 1",
        "Late days: 3",
        *(f"- {SCOPE}, {day(n)}" for n in (3, 2, 1)),
        "Incomplete days: 1",
        f"- {SCOPE}, {day(2)}",
    ]
    assert (alert["digest"]["at_risk"], "SECRET" in str(alert)) == ({"CNY": 124_550}, False)


@pytest.mark.parametrize(
    ("zones", "last_cycle", "now", "is_due"),
    [
        (["Asia/Shanghai"], "09 23:59", "10 00:00", False),
        (["Asia/Shanghai"], "10 05:59", "10 06:00", True),
        (["Asia/Shanghai", "America/New_York"], "10 05:59", "10 18:59", False),
        (["Asia/Shanghai", "America/New_York"], "10 18:59", "10 19:00", True),
        # A desk that runs only before the deadline, or was down for it, still reports.
        (["Asia/Shanghai"], "09 01:00", "10 01:00", True),
        (["Asia/Shanghai"], "08 23:00", "10 01:00", True),
    ],
)
def test_the_digest_is_due_after_the_last_deadline_of_the_utc_day(shop, zones, last_cycle, now, is_due):
    scopes = [shop.configure(timezone=zone).workspace.scopes[SCOPE] for zone in zones]
    last_cycle, now = (
        datetime.fromisoformat(f"2026-12-{at}").replace(tzinfo=UTC) for at in (last_cycle, now)
    )
    assert daily.is_due(scopes, now, last_cycle) == is_due


@pytest.mark.parametrize("rows", [[], [PAID]])
def test_a_day_that_is_being_matched_again_is_not_overdue_but_a_first_time_is(office, rows):
    office.deliver(rows, rows)
    office.now += timedelta(days=1, hours=2)
    for on in (1, 2):
        office.shop.deliver(on, [pay("NEW")], [])
        assert stages.capture(office.desk.run, office.desk.scope(SCOPE), day(on)).status == "ready"
    with office.desk.reading() as reader:
        assert [on for _, on in watch.overdue_days(office.desk, reader)] == [day(2)]
