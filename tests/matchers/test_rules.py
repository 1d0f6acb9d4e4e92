"""One day's rules, each on the smallest input that shows it."""

import pytest

from tests.shop import pay, refund

A = pay("A")


def idless(local_id, order, amount="10.00", **fields):
    return pay(None, order, amount, id=local_id, **fields)


@pytest.mark.parametrize(
    ("bill", "local", "categories"),
    [
        pytest.param([A], [A], [], id="clean"),
        pytest.param([A, A], [A], ["duplicate_channel"], id="billed twice"),
        pytest.param([A], [A, A | {"id": "other"}], ["duplicate_local"], id="booked twice"),
        pytest.param([A], [A, A], [], id="exported twice"),
        pytest.param(
            [A, A],
            [A, A | {"id": "other"}],
            ["duplicate_channel", "duplicate_local"],
            id="twice on each side",
        ),
        pytest.param(
            [A], [A | {"currency": "USD", "status": "pending"}], ["currency_mismatch"], id="currency first"
        ),
        pytest.param(
            [A], [A | {"status": "pending", "amount": "9.00"}], ["local_unpaid"], id="status before amount"
        ),
        pytest.param([A], [A | {"status": "failed"}], ["local_closed"], id="failed"),
        pytest.param([A], [A | {"status": "closed"}], ["local_closed"], id="closed"),
        pytest.param(
            [A], [A | {"amount": "10.01", "order_id": "X"}], ["amount_mismatch"], id="amount before order"
        ),
        pytest.param([A | {"fee": "0.06"}], [A | {"fee": "0.07"}], ["fee_mismatch"], id="fee"),
        pytest.param([A | {"fee": "0.06"}], [A], [], id="an unknown fee is not compared"),
        pytest.param([A], [A | {"order_id": "X"}], ["order_mismatch"], id="order"),
        pytest.param([A], [A | {"order_id": None}], [], id="an unknown order is not compared"),
        pytest.param([A, pay("B", "O-A")], [A], ["duplicate_payment"], id="paid twice"),
        pytest.param([A], [], ["missing_local"], id="only on the bill"),
        pytest.param([], [A], ["missing_channel"], id="only local"),
        pytest.param([], [A | {"status": "pending"}], [], id="an unpaid order is no difference"),
        pytest.param([A], [A, A | {"id": "try", "status": "failed"}], [], id="nor is a failed attempt"),
        pytest.param(
            [A], [A | {"kind": "refund"}], ["missing_channel", "missing_local"], id="kinds do not mix"
        ),
        pytest.param(
            [pay("F", kind="fee"), pay("P", kind="payout")], [], [], id="fees and payouts are totalled"
        ),
        pytest.param(
            [pay("C", kind="chargeback"), pay("U", kind="unknown")],
            [],
            ["missing_local"] * 2,
            id="chargeback",
        ),
        pytest.param(
            [pay(None)], [pay(None)], ["missing_channel", "missing_local"], id="empty keys never pair"
        ),
        pytest.param(
            [pay("EVENT-00005")], [pay("EVENT-0005")], ["missing_channel", "missing_local"], id="ids are text"
        ),
        pytest.param(
            [pay("A", amount="9.00"), pay("B", amount="11.00")],
            [A, pay("B")],
            ["amount_mismatch"] * 2,
            id="errors that cancel",
        ),
        pytest.param(
            [A | {"currency": "USD"}],
            [A | {"currency": "USD"}],
            ["currency_mismatch"],
            id="a currency of no scope",
        ),
    ],
)
def test_a_pair_or_a_leftover_has_the_first_category_that_applies(shop, bill, local, categories):
    shop.reconcile(bill, local)
    assert shop.open() == categories
    assert shop.sql("select count(*) from outcomes") == [(len(bill) + len(local),)]


@pytest.mark.parametrize(
    ("bill", "local", "categories"),
    [
        pytest.param([A], [idless("1", "O-A")], [], id="one each"),
        pytest.param([A], [idless("1", "O-A", "9.00")], ["amount_mismatch"], id="one each, unequal"),
        pytest.param(
            [A], [idless("1", "O-A", status="failed"), idless("2", "O-A")], [], id="succeeded first"
        ),
        pytest.param(
            [A], [idless("1", "O-A", "4.00"), idless("2", "O-A")], ["missing_channel"], id="amounts decide"
        ),
        pytest.param(
            [A, pay("B", "O-A")], [idless("1", "O-A"), idless("2", "O-A")], [], id="interchangeable"
        ),
        pytest.param(
            [A], [idless(str(n), "O-A", f"{n}.00") for n in range(1, 6)], ["ambiguous"], id="five, none equal"
        ),
        pytest.param(
            [A], [idless(str(n), "O-A", "2.00") for n in range(5)], ["ambiguous"], id="five alike, none equal"
        ),
        pytest.param(
            [A],
            [pay("B", "O-A")],
            ["missing_channel", "missing_local"],
            id="another channel id is another payment",
        ),
        pytest.param(
            [A, pay("A", "O-B")],
            [idless("1", "O-A"), idless("2", "O-B")],
            ["duplicate_channel"],
            id="billed and booked twice",
        ),
        pytest.param(
            [refund("X", "O", "R1"), refund("Y", "O", "R2", "5.00")],
            [refund("PAYMENT", "O", "R1", id="1"), refund("PAYMENT", "O", "R2", "5.00", id="2")],
            [],
            id="refunds that quote their payment's id",
        ),
        pytest.param(
            [refund("X", "O", "R1")],
            [refund(None, "O", "R2", id="1")],
            ["missing_channel", "missing_local"],
            id="other refund",
        ),
        pytest.param(
            [refund("X", "O", "R1")], [refund(None, "O", None, id="1")], [], id="refund without a number"
        ),
    ],
)
def test_rows_without_a_channel_id_pair_by_order_and_never_by_guess(shop, bill, local, categories):
    shop.reconcile(bill, local)
    assert shop.open() == categories


def test_of_duplicates_the_row_that_agrees_is_kept_and_then_the_earliest(shop):
    early, late = ({"occurred_at": f"2026-12-01 {hour}:00:00"} for hour in (10, 11))
    local = [
        A | late | {"id": "late"},
        A | early | {"id": "early"},
        A | early | {"id": "a-wrong", "amount": "1.00"},
    ]
    shop.reconcile([A], local)
    assert shop.sql("select local_id from matches") == [("early",)]
    assert shop.open("local_id") == ["a-wrong", "late"]


def test_two_succeeded_rows_under_one_local_id_both_count(shop):
    shop.reconcile([A], [A, pay("B", id=A["id"])])
    assert shop.open("category, channel_txn_id") == [("missing_channel", "B")]


PARTS = [idless(str(n), "O-A", amount) for n, amount in enumerate(["8.45", "90.72", "50.83"])]


def test_a_group_whose_sums_agree_is_one_match_with_no_remainder(shop):
    shop.configure(rules='groups = [{ key = "order_id", shape = "1:N" }]').reconcile(
        [pay("A", amount="150.00")], PARTS
    )
    assert shop.open() == []
    assert shop.sql("select pass, channel_rows, local_rows, remainder from matches") == [(3, 1, 3, 0)]


@pytest.mark.parametrize("rules", ["", 'groups = [{ key = "order_id", shape = "N:1" }]'])
def test_rows_are_grouped_only_as_configured(shop, rules):
    shop.configure(rules=rules).reconcile([pay("A", amount="150.00")], PARTS)
    assert shop.open() == ["ambiguous"]


def test_pairs_whose_errors_cancel_are_not_a_group(shop):
    shop.configure(rules='groups = [{ key = "order_id" }]')
    shop.reconcile(
        [pay("A", "O", "3.00"), pay("B", "O", "7.00")], [pay("A", "O", "7.00"), pay("B", "O", "3.00")]
    )
    assert shop.open() == ["amount_mismatch"] * 2


def test_a_tolerated_remainder_is_recorded(shop):
    shop.configure(rules='amount_tolerance = "0.02"')
    day = shop.reconcile([A, pay("B")], [A | {"amount": "9.98"}, pay("B", amount="9.97")])
    assert shop.sql("select pass, remainder, category from matches order by 2") == [
        (3, 2, None),
        (1, 3, "amount_mismatch"),
    ]
    assert day.result.figures.matched == 1


def test_times_are_compared_only_with_a_tolerance(shop):
    bill = [pay(txn, occurred_at="2026-12-01 10:00:00") for txn in "AB"]
    local = [pay("A", occurred_at="2026-12-01T02:05:00Z"), pay("B", occurred_at="2026-12-01 10:05:01")]
    shop.reconcile(bill, local)
    assert shop.open() == []
    shop.configure(rules='time_tolerance = "5m"').run(1)
    assert shop.open("category, channel_txn_id") == [("time_mismatch", "B")]


def test_one_order_with_thousands_of_rows_does_not_multiply(shop):
    rows = range(3000)
    day = shop.reconcile(
        [pay(f"T{n}", "O") for n in rows] + [A] * 3000, [idless(str(n), "O") for n in rows] + [A]
    )
    assert (day.result.figures.matched, day.result.figures.confirmed) == (3001, 2999)


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        (["10.00"], [("duplicate_payment", "Y")]),
        (["9.00"], [("amount_mismatch", "K"), ("duplicate_payment", "Y")]),
        (["4.00", "10.00"], []),
    ],
)
def test_a_row_keeps_its_own_id_though_that_is_another_rows_alias(shop, amounts, expected):
    bill = [pay("K", "O"), pay("Y", "O", "4.00", alias_id="K")]
    found = shop.reconcile(bill, [pay("K", "O", amount, id=f"L{amount}") for amount in amounts])
    assert (found.status, shop.open("category, channel_txn_id")) == ("matched", expected)
