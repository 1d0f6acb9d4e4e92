"""Pairs by hand, write-offs and imported items are inputs to clearing."""

import pytest

from recon.desk import decisions, suggestions
from recon.matchers.clearing import pieces
from recon.model.errors import NotAllowedError
from recon.pipeline.work import import_open_items
from tests.shop import SCOPE, pay

BILLED = pay("T1", "EVENT-00005")
RECORDED = pay(None, "EVENT-0005", id="L1")


@pytest.fixture
def pair(office):
    def pair(ticket, *partners):
        return office.decide(decisions.pair, office.clerk, ticket.id, partners, root_cause="typo")

    return pair


@pytest.fixture
def write_off(office):
    def write_off():
        names = [ticket.id for ticket in office.tickets(states=["confirmed"])]
        return office.decide(decisions.write_off, office.clerk, names, root_cause="rounding")

    return write_off


def test_a_similar_reference_is_no_match_but_the_first_suggestion(office):
    others = [
        pay(None, "ELSE-1", id="L2"),
        pay(None, "EVENT-0006", "77.00", id="L3"),
        pay("X", "Y", "500.00"),
    ]
    office.deliver([BILLED], [*others, RECORDED])
    [ticket] = office.tickets(categories=["missing_local"])
    ranked = suggestions.suggest(office.desk, ticket, 10)
    assert [(row.id, row.reasons) for row in ranked] == [
        ("L1", ["same amount", "similar reference"]),
        ("L2", ["same amount"]),
        ("L3", ["similar reference"]),
    ]


@pytest.mark.parametrize("local_day", [1, 2, 60])
def test_a_pair_by_hand_survives_reruns_and_reissues_and_can_be_undone(office, pair, local_day):
    office.deliver([BILLED], [RECORDED] * (local_day == 1))
    if local_day != 1:
        office.deliver([], [RECORDED], local_day)
    recorded, billed = office.tickets()
    pair(billed, recorded.id)
    office.shop.run(local_day, rematch=True)
    office.deliver([pay("A"), BILLED], [pay("A"), *[RECORDED] * (local_day == 1)])
    assert [(t.state, t.root_cause) for t in office.tickets()] == [("closed", "typo")] * 2
    assert office.shop.sql("select channel_txn_id, local_id from matches where pass = 4") == [("T1", "L1")]

    office.decide(decisions.withdraw, office.clerk, recorded.id)
    assert office.shop.open() == ["missing_channel", "missing_local"]
    assert [ticket.state for ticket in office.tickets()] == ["confirmed"] * 2


@pytest.mark.parametrize("at_once", [pieces.ROWS_AT_ONCE, 1])
def test_a_pair_lapses_while_one_of_its_rows_is_changed(office, pair, monkeypatch, at_once):
    monkeypatch.setattr(pieces, "ROWS_AT_ONCE", at_once)
    office.deliver([BILLED], [])
    office.deliver([], [RECORDED], on=50)
    pair(office.tickets()[0], office.tickets()[1].id)
    office.deliver([BILLED | {"amount": "11.00"}], [])
    assert office.shop.open() == ["missing_channel", "missing_local"]
    office.deliver([BILLED], [])
    assert office.shop.open() == []


def test_rows_without_any_key_can_be_paired_one_by_one(office, pair):
    office.deliver([pay(None), pay(None)], [pay(None), pay(None)])
    for left in (2, 0):
        ticket = office.tickets(states=["confirmed"])[0]
        pair(ticket, suggestions.suggest(office.desk, ticket, 1)[0].name)
        assert len(office.shop.open()) == left


def test_a_person_settles_an_ambiguous_order_and_the_rest_of_it_surfaces(office, pair):
    office.deliver([pay("T1", "O")], [pay(None, "O", amount, id=f"L{amount}") for amount in ("9.50", "4.00")])
    pair(office.ticket, "L9.50")
    assert office.shop.open("category, amount") == [("amount_mismatch", 50), ("missing_channel", 400)]


def test_a_pair_takes_both_sides(office, pair):
    office.deliver([BILLED, pay("B")], [])
    with pytest.raises(NotAllowedError, match="both sides"):
        pair(office.tickets()[0], office.tickets()[1].id)


def test_a_remainder_is_written_off_until_its_amounts_change(office, write_off):
    office.deliver([BILLED], [BILLED | {"amount": "9.00"}])
    write_off()
    office.shop.run(rematch=True)
    assert (office.ticket.state, office.ticket.root_cause, office.shop.open()) == ("closed", "rounding", [])
    assert office.shop.sql("select remainder from matches") == [(100,)]
    assert office.shop.sql("select distinct outcome from outcomes") == [("written_off",)]
    office.deliver([BILLED], [BILLED | {"amount": "9.50"}])
    assert office.ticket.state == "confirmed"
    write_off()
    assert office.ticket.state == "closed"


@pytest.mark.parametrize(
    ("local", "cause"),
    [
        ([BILLED | {"amount": "8.99"}], "off by 1.01, and write_off_limit is 1"),
        ([BILLED | {"amount": "9.99", "fee": "5.00"}], "off by 5.00"),
        ([], "not the open remainder of a pair"),
    ],
)
def test_nothing_else_can_be_written_off(office, write_off, local, cause):
    office.deliver([BILLED | {"fee": "0.00"}], local)
    with pytest.raises(NotAllowedError, match=cause):
        write_off()


class TestImportedItems:
    @pytest.fixture
    def take_over(self, office, tmp_path):
        def take_over(side, text):
            (path := tmp_path / f"{side}.csv").write_text(f"id,order_id,channel_txn_id,amount\n{text}")
            return office.decide(import_open_items, office.chief, office.desk.scope(SCOPE), side, path)

        return take_over

    def test_they_are_matched_by_later_rows_and_are_in_no_days_sum(self, office, take_over):
        take_over("local", "L1,O-A,A,10.00\nL2,O-B,B,10.00\n")
        office.deliver([], [])
        office.deliver([pay("A")], [], on=2)
        assert [(t.order_id, t.state) for t in office.tickets()] == [("O-A", "closed"), ("O-B", "confirmed")]
        assert office.shop.sql("select sum(local_amount) from days") == [(0,)]

    def test_a_file_counts_once_and_can_be_withdrawn(self, office, take_over):
        office.deliver([], [])
        decision = take_over("bill", ",O-A,A,10.00\n")
        with pytest.raises(NotAllowedError, match="has been imported"):
            take_over("bill", ",O-A,A,10.00\n")
        assert office.shop.open() == ["missing_local"]
        office.decide(decisions.withdraw, office.chief, decision.id)
        assert (office.shop.open(), office.ticket.state) == ([], "closed")

    def test_an_imported_bill_row_never_books_anything_by_itself(self, office, take_over):
        office.enable()
        office.reconcile([], [pay(None, "O-A", id="L1", status="pending")])
        take_over("bill", ",O-A,A,10.00\n")
        office.work()
        assert (office.effects, office.action.name, office.action.needs) == ([], "book_payment", 2)


@pytest.mark.parametrize("ids", [("D1", "D2"), ("D2", "D1")])
def test_a_pair_that_has_lapsed_keeps_no_row_from_a_new_one(office, pair, monkeypatch, ids):
    monkeypatch.setattr(decisions, "_new_id", iter(ids).__next__)
    for recorded in (RECORDED, RECORDED | {"order_id": "EVENT-005"}):
        office.deliver([BILLED], [recorded])
        pair(*office.tickets(categories=["missing_local"]), "L1")
        assert office.shop.open() == []


def test_a_write_off_lapses_when_its_record_moves_to_another_order(office, write_off):
    office.deliver([BILLED], [BILLED | {"amount": "9.99"}])
    write_off()
    office.deliver([BILLED], [BILLED | {"amount": "9.99", "order_id": "ANOTHER"}])
    assert office.shop.open() == ["amount_mismatch"]
