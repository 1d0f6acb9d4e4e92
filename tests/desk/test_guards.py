"""What one person cannot do, and the ends of cases that are settled outside the usual path."""

from datetime import timedelta

import pytest

from recon.desk import approvals, audit, decisions, holds, users
from recon.model.errors import NotAllowedError
from tests.desk.office import CLOSED, PAID, UNPAID
from tests.shop import SCOPE, pay, refund


@pytest.fixture
def run(office, recon):
    return lambda *arguments, user="chief": office.cli(recon, user, *arguments)


@pytest.mark.parametrize(
    ("billed", "code", "held"), [("33.00", 2, "all"), ("122.45", 0, 0), ("200.00", 0, 0)]
)
def test_a_pair_lifts_no_hold_on_money_that_is_still_missing(office, run, billed, code, held):
    office.deliver([pay("B", amount=billed)], [pay("L", amount="123.45")])
    found, out, err = run("tickets", "pair", *(t.id for t in office.tickets()), "--why", "alike")
    assert (found, office.held()) == (code, held)
    assert {"33.00": "by 90.45 CNY", "122.45": "of 1.00 CNY", "200.00": "of 76.55 CNY"}[billed] in out + err


@pytest.mark.parametrize("side", ["bill", "local"])
def test_an_import_stays_out_of_the_days_totals_and_takes_no_row_twice(office, run, tmp_path, side):
    def take_over(rows):
        (path := tmp_path / "open.csv").write_text(f"order_id,channel_txn_id,amount\n{rows}")
        return run("tickets", "import", path, "--scope", SCOPE, "--side", side, "--why", "moving")

    office.deliver([PAID], [PAID])
    assert "imported 2 rows, net 51.00 CNY" in take_over("O-A,A,50.00\nO-B,,1.00\n")[1]
    assert "matched 1 10.00" in " ".join(run("status")[1].split())
    code, _, err = take_over("O-C,C,2.00\nO-A,A,50.00\nO-B,,1.00\n")
    assert (code, "2 of these rows, the first on line 3" in err) == (2, True)
    assert (take_over("O-C,C,2.00\n")[0], len(office.shop.open())) == (0, 3)


@pytest.mark.parametrize("name", ["clerk", "chief"])
def test_a_removed_users_signature_sends_nothing(office, run, name):
    office.reconcile([PAID], [UNPAID])
    action = office.sign_twice()
    assert action.id in run("users", "remove", name)[1]
    office.work()
    assert (office.effects, office.action.state, office.ticket.state) == ([], "void", "confirmed")
    assert audit.verify(office.desk.control).findings == []


def test_a_removed_users_signature_releases_no_hold(office):
    office.deliver([], [PAID])
    release = office.decide(holds.request_release, office.clerk, "acme", office.now + timedelta(hours=1))
    users.remove(office.desk, "test", "clerk")
    with pytest.raises(NotAllowedError, match="no release"):
        office.decide(holds.approve_release, office.chief, release.id)


class TestAClosedOrderRefundedOutsideRecon:
    PARTS = (refund("R1", "O", "RF1", "4.00"), refund("R2", "O", "RF2", "6.00"))

    @pytest.fixture(autouse=True)
    def _refunded(self, office):
        office.deliver([PAID], [CLOSED])
        office.deliver(self.PARTS, self.PARTS, on=2)

    def end(self, office):
        return office.decide(decisions.refunded, office.clerk, office.ticket.id, root_cause="elsewhere")

    def test_it_is_offered_its_end_and_no_refund(self, office, run):
        assert "recon tickets refunded" in run("tickets", "show", office.ticket.id)[1]
        with pytest.raises(NotAllowedError, match="recon tickets refunded"):
            office.decide(approvals.request, office.clerk, [office.ticket.id])
        assert "10.00 CNY refunded" in run("tickets", "refunded", office.ticket.id, "--why", "by hand")[1]
        office.shop.run(1, 2, rematch=True)
        assert (office.shop.open(), office.ticket.root_cause) == ([], "refunded_elsewhere")

    def test_it_is_back_when_a_reissued_bill_lacks_part_of_the_refund(self, office):
        self.end(office)
        office.deliver(self.PARTS[:1], self.PARTS[:1], on=2)
        assert office.ticket.state == "confirmed"
        with pytest.raises(NotAllowedError, match="refunded in full"):
            self.end(office)

    def test_the_decision_can_be_withdrawn(self, office):
        office.decide(decisions.withdraw, office.clerk, self.end(office).id)
        assert office.shop.open() == ["local_closed"]


def test_a_late_callback_for_the_refunded_payment_keeps_one_overpayment_in_view(office, run):
    office.connect()
    bill, record = [PAID, pay("T2", "O")], PAID | {"channel_txn_id": None, "order_amount": "10.00"}
    office.reconcile(bill, [record])
    office.sign_twice()
    office.work()
    made = office.action
    office.deliver(bill, [record | {"channel_txn_id": made.evidence.channel_txn_id}])
    [new], [old] = office.tickets(states=["confirmed"]), office.tickets(states=["closed"])
    assert (old.root_cause, old.resolution, made.reference in old.settled_by) == (
        "superseded",
        "manual",
        True,
    )
    assert made.id in run("tickets", "show", new.id)[1]
    office.deliver([refund(made.reference, "O", made.key)], [], on=2)
    office.work()
    causes = office.shop.sql("select root_cause, amount from root_causes order by all")
    assert causes == [("overpayment", 1000), ("superseded", 0)]
