import random
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_HALF_UP, ROUND_UP, Decimal

import polars as pl
import pytest

from recon.capture.feed import Feed
from recon.desk import decisions
from recon.matchers.channel.contract_fees import contract_fee
from recon.model.entry import entries
from recon.model.errors import NotAllowedError, UsageError
from tests.desk.office import Office
from tests.shop import day, pay, refund, toml
from tests.test_docs import blocks

ROUNDINGS = {"half_up": ROUND_HALF_UP, "half_even": ROUND_HALF_EVEN, "up": ROUND_UP, "down": ROUND_DOWN}


def schedule(*rules):
    dated = ({"since": 1} | rule for rule in rules)
    return toml({"fees": [rule | {"since": str(day(rule["since"]))} for rule in dated]})


def test_an_overcharge_and_an_undercharge_that_cancel_are_both_found_and_claimed(shop):
    shop.configure(rules=schedule({"percent": "1"}))
    rows = [pay("A", fee="0.10"), pay("B", fee="0.13"), pay("C", fee="0.07")]
    shop.reconcile(rows, rows)
    assert shop.open("category, channel_txn_id, state, amount, contract_fee") == [
        ("fee_overcharge", "B", "confirmed", 3, 10),
        ("fee_undercharge", "C", "confirmed", 3, 10),
    ]
    claims = "select business_date, judged_rows, overcharged, undercharged, net from fee_claims"
    assert shop.sql(claims) == [(day(1), 3, 3, 3, 0)]


def test_a_claim_has_each_months_rows_whatever_their_category(shop):
    shop.configure(rules=schedule({"percent": "1"}))
    bill = [pay(txn, fee="0.15") for txn in "ABC"]
    shop.reconcile(bill, [pay("A", amount="9.00"), pay("B", fee="0.11")], on=31)
    shop.reconcile([pay("D", fee="0.11")], [pay("D")], on=32)
    assert shop.open() == ["amount_mismatch", "fee_overcharge", "fee_overcharge", "missing_local"]
    assert shop.sql("select business_date, overcharged from fee_claims order by 1") == [
        (day(1), 15),
        (day(32), 1),
    ]


def test_a_fee_is_judged_across_midnight_and_in_a_group(shop):
    shop.configure(rules='groups = [{ key = "order_id" }]\n' + schedule({"percent": "1"}))
    shop.reconcile([], [pay("A")], on=1)
    parts = [pay("B", "O", "6.00", fee="0.06"), pay("C", "O", "4.00", fee="0.09")]
    shop.reconcile([pay("A", fee="0.12"), *parts], [pay(None, "O", id="L")], on=2)
    assert shop.open("category, channel_rows, amount") == [("fee_overcharge", 1, 2), ("fee_overcharge", 2, 5)]


def test_a_corrected_schedule_clears_its_differences(shop):
    shop.configure(rules=schedule({"percent": "1"})).reconcile([pay("A", fee="0.20")], [pay("A")])
    assert shop.open() == ["fee_overcharge"]
    shop.configure(rules=schedule({"percent": "2"})).run()
    assert shop.open() == []


def test_a_refund_may_return_the_fee_of_the_rate_before(shop):
    rates = ({"since": since, "percent": p, "refund_returns_fee": True} for since, p in ((1, "2"), (2, "1")))
    fees = {"old": "-0.20", "new": "-0.10", "part": "-0.09", "kept": "0.00"}
    rows = [refund(name, "O", name, fee=fee) for name, fee in fees.items()]
    shop.configure(rules=schedule(*rates)).reconcile(rows, rows, on=2)
    assert shop.open("category, channel_txn_id, amount") == [("fee_overcharge", "kept", 10)]


def test_a_wrong_fee_has_no_action_and_its_write_off_lapses_with_the_contract(shop, serve, stack):
    office = Office(shop, serve, stack)
    office.configure(schedule({"percent": "1"}))
    office.reconcile([pay("A", fee="0.30"), pay("B", fee="5.00")], [pay("A"), pay("B", amount="9.99")])
    hiding, plain = office.tickets()
    assert [action.ticket_id for action in office.actions()] == [hiding.id]
    with pytest.raises(NotAllowedError, match=r"off by 4\.90"):
        office.decide(decisions.write_off, office.clerk, [hiding.id], root_cause="rounding")
    office.decide(decisions.write_off, office.clerk, [plain.id], root_cause="rounding")
    assert shop.open() == ["amount_mismatch"]
    office.configure(schedule({"percent": "0.5"}))
    shop.run()
    assert shop.open() == ["amount_mismatch", "fee_overcharge"]


def test_only_a_rule_that_names_methods_has_the_bill_read_again_for_them(shop):
    def feeds(*rules):
        workspace = shop.configure(rules=schedule(*rules)).workspace
        return [Feed(workspace, workspace.select([])[0], side) for side in ("bill", "local")]

    plain, general, by_method = feeds(), feeds({"percent": "1"}), feeds({"methods": "card"})
    assert [set(feed.expected(day(1)).wants) for feed in general + by_method] == [
        set(),
        set(),
        {"method"},
        set(),
    ]
    assert plain[0].key == general[0].key != by_method[0].key


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([{"fixed": "0.001"}], "fees.1: 0.001 has more decimals"),
        ([{"percent": "101"}], "percent"),
        ([{"percent": "0.0000001"}], "percent"),
        ([{"minimum": "2", "cap": "1"}], "cap is below minimum"),
        ([{"methods": ["a", "b"]}, {"methods": "B"}], "fees.2: an earlier rule"),
        ([{}, {}], "fees.2: an earlier rule"),
        ([{"tiers": [{"at_least": "5"}, {"at_least": "5"}]}], "tiers must rise"),
    ],
)
def test_a_schedule_that_gives_no_single_fee_is_refused(shop, rules, message):
    with pytest.raises(UsageError, match=message):
        shop.configure(rules=schedule(*rules)).run()


def test_the_manuals_schedule_and_queries_work(shop):
    (shop.root / "recon.toml").write_text(shop.text + blocks("fees", "toml")[0])
    shop.reconcile([pay("A", fee="0.07")], [pay("A")])
    assert [len(shop.sql(query)) for query in blocks("fees", "sql")] == [1, 1]


def naive_fee(rules, today, row):
    """In decimals, a row at a time."""
    if row["fee"] is None or row["fee_currency"] or row["kind"] == "chargeback":
        return None
    if row["kind"] == "refund" and row["fee"] in [allowed(rules, past, row) for past in range(1, today)]:
        return row["fee"]
    return allowed(rules, today, row)


def allowed(rules, today, row):
    def fen(major):
        return int(Decimal(major) * 100)

    current = [rule for rule in rules if rule["since"] <= today]
    own = [rule for rule in current if (row["method"] or "").lower() in rule.get("methods", ())]
    general = [rule for rule in current if "methods" not in rule]
    if not own and not general:
        return None
    rule = terms = max(own or general, key=lambda rule: rule["since"])
    for tier in rule.get("tiers", ()):
        if row["amount"] >= fen(tier["at_least"]):
            terms = rule | tier
    base = abs(row["amount"] if row["settled_amount"] is None else row["settled_amount"])
    share = int((base * Decimal(terms["percent"]) / 100).quantize(1, ROUNDINGS[rule["rounding"]]))
    slack = fen(rule.get("tolerance", 0))
    if row["kind"] == "payment":
        fee = max(share + fen(terms.get("fixed", 0)), fen(rule.get("minimum", 0)))
        fee = min(fee, fen(rule["cap"])) if "cap" in rule else fee
    elif "refund_returns_fee" not in rule:
        return None
    elif not rule["refund_returns_fee"]:
        fee = 0
    elif rule.keys() & {"fixed", "minimum", "cap", "tiers"}:
        return None
    else:
        fee, slack = -share, slack or 1
    return row["fee"] if abs(row["fee"] - fee) <= slack else fee


def some_rule(rng, since, methods):
    tiers = [{"at_least": "5", "percent": "0.5"}, {"at_least": "20", "fixed": "0"}]
    options = {"fixed": "0.03", "minimum": "0.05", "cap": "0.40", "tiers": tiers, "tolerance": "0.02"}
    rule = {key: value for key, value in options.items() if rng.random() < 0.25}
    rule |= rng.choice([{}, {"refund_returns_fee": False}, *[{"refund_returns_fee": True}] * 2])
    rule |= {"percent": rng.choice(["0.6", "1", "2.5", "99.999999"]), "rounding": rng.choice([*ROUNDINGS])}
    return rule | {"since": since} | ({"methods": methods} if methods else {})


def some_row(rng):
    kind = rng.choice(["payment", "payment", "refund", "chargeback"])
    sign = 1 if kind == "payment" else -1
    amount = sign * rng.choice([50 * rng.randrange(60), rng.randrange(3000), rng.randrange(10**17)])
    return {
        "kind": kind,
        "amount": amount,
        "settled_amount": rng.choice([None, amount // 2]),
        "fee": rng.choice([None, *(sign * rng.randrange(30) for _ in range(9))]),
        "fee_currency": rng.choice(["USD", *[None] * 9]),
        "method": rng.choice(["Card", "wallet", "other", None]),
    }


@pytest.mark.parametrize("seed", range(25))
def test_contract_fees_agree_with_a_naive_model(shop, seed):
    rng = random.Random(seed)
    slots = [(since, methods) for since in (1, 2, 4) for methods in ([], ["card"], ["wallet", "bank"])]
    rules = [some_rule(rng, *slot) for slot in rng.sample(slots, 4)]
    [scope] = shop.configure(rules=schedule(*rules)).workspace.select([])
    rows = [some_row(rng) for _ in range(400)]
    columns = pl.DataFrame(rows, infer_schema_length=None).to_dict()
    bill = entries(**columns, status=pl.lit("succeeded"), currency=pl.lit("CNY"))
    for today in (1, 3, 4):
        found = bill.select(contract_fee(scope, day(today))).to_series().to_list()
        assert found == [naive_fee(rules, today, row) for row in rows]
