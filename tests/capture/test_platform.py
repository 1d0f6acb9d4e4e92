"""One block for many sub-merchants."""

import csv

import pytest

from recon.capture.sftp import SftpFolder
from recon.channels import http
from recon.demo import alipay, traffic
from recon.formats.readers import parts
from recon.model.errors import UsageError
from recon.store import run as runs
from tests.channels.fakes import FakeAlipay, FakeStripe, FakeWechat
from tests.shop import COLUMNS, day, noon, pay, toml, wechat_bill

MERCHANTS = f"""merchants = [
    {{ merchant = "north", sub_account = "101" }},
    {{ merchant = "south", sub_account = "102", start = {day(2)}, end = {day(3)} }},
]"""


def bill_of(sales, on=1):
    return wechat_bill([row | {"特约商户号": account} for account, row in sales], on).encode()


@pytest.fixture
def sell(shop):
    def sell(sales, on=1, records=None):
        shop.file("bill", on).write_bytes(bill_of(sales, on))
        with shop.file("local", on).open("w", newline="") as file:
            writer = csv.DictWriter(file, [*COLUMNS, "sub_account"])
            writer.writeheader()
            writer.writerows(row | {"sub_account": account} for account, row in records or sales)

    shop.configure(merchant=MERCHANTS, bill_format="wechat_trade")
    return sell


def matched(shop):
    return dict(shop.sql("select merchant, sum(matched) from days group by all"))


def test_a_shared_bill_and_export_are_each_read_once_and_split(shop, sell, monkeypatch):
    sell([("101", pay("A")), ("102", pay("B")), ("101", pay("C"))], on=2)
    reads, read = [], parts.read
    monkeypatch.setattr(parts, "read", lambda found, *rest: reads.append(found[0].name) or read(found, *rest))
    shop.run(2)
    assert sorted(reads) == ["inbox/bill/2026-12-02.csv", "inbox/local/2026-12-02.csv"]
    assert matched(shop) == {"north": 2, "south": 1, "_unclaimed": 0}
    assert shop.sql("select line from entries where merchant = 'north' and side = 'bill' order by 1") == [
        (2,),
        (4,),
    ]


def test_a_row_that_no_scope_claims_is_a_difference_even_with_its_record(shop, sell):
    sell([("101", pay("A")), ("102", pay("BEFORE ITS START")), ("999", pay("STRANGER")), ("0", pay("OWN"))])
    shop.run()
    assert shop.open("merchant, category, state, channel_txn_id, amount") == [
        ("_unclaimed", "unclaimed", "confirmed", txn, 1000) for txn in ("BEFORE ITS START", "OWN", "STRANGER")
    ]


def test_adding_the_merchant_clears_its_rows_without_reading_the_files_again(shop, sell, monkeypatch):
    sell([("999", pay("A"))])
    shop.run()
    (shop.root / "shops.csv").write_bytes(
        "Merchant;店名;Sub Account;Start\r\n\r\nwest;西门店;999;2026/12/1\r\n".encode("gbk")
    )
    monkeypatch.delattr(parts, "read")
    shop.configure(merchant='merchants = "shops.csv"', bill_format="wechat_trade").run()
    assert (shop.open(), matched(shop)["west"]) == ([], 1)


def test_a_record_may_name_its_merchant_and_one_under_another_merchant_does_not_match(shop, sell):
    sell([("101", pay("A")), ("101", pay("B"))], on=2, records=[("north", pay("A")), ("south", pay("B"))])
    shop.run(2)
    assert shop.open("merchant, category") == [("north", "scope_mismatch")]


def test_a_cut_bill_is_incomplete_for_everyone(shop, sell):
    sell([("101", pay("A")), ("102", pay("B"))], on=2)
    shop.file("bill", 2).write_bytes(shop.file("bill", 2).read_bytes()[:-150])
    assert shop.statuses(2) == ["incomplete"] * 3


def test_a_merchants_last_day_waits_for_no_day_after_it(shop, sell):
    for on in (2, 3):
        sell([("102", pay(f"T{on}"))], on, records=[("102", pay("T2"))])
    shop.run(2, 3, 4)
    assert shop.open("category, state") == [("missing_local", "confirmed")]
    assert shop.sql("select max(business_date) from days where merchant = 'south'") == [(day(3),)]


def test_a_shared_table_must_say_whose_each_row_is(shop, sell):
    sell([])
    shop.write("local", [pay("A")])
    assert "sub_account" in shop.run()[0].reason


def test_a_providers_wechat_bill_is_fetched_once_and_one_sub_merchants_by_its_id(shop, sell, serve):
    wechat, sales = serve(FakeWechat()), [("101", pay("A")), ("102", pay("B"))]
    sell(sales, on=2)
    wechat.publish(day(2), bill_of(sales, 2))
    wechat.publish(day(2), bill_of(sales[:1], 2), sub_mchid="101")
    shop.configure(merchant=MERCHANTS, bill_source=wechat.source(shop.root)).run(2)
    assert (matched(shop), len(wechat.requests)) == ({"north": 1, "south": 1, "_unclaimed": 0}, 2)

    alone = {"merchant": 'merchant = "alone"\nsub_account = "101"', "local": 'where.sub_account = "101"'}
    [own] = shop.configure(**alone, bill_source=wechat.source(shop.root)).run(2)
    assert (own.result.figures.matched, own.open_differences) == (1, 0)


def test_each_connected_account_is_asked_for_under_its_own_identity(shop, sell, serve):
    stripe = serve(FakeStripe())
    charges = {
        account: stripe.charge("O", 1000, noon(2), "cny", account=account) for account in ("101", "102")
    }
    sell([], 2, records=[*((account, pay(c["id"], "O")) for account, c in charges.items()), ("9", pay("X"))])
    shop.configure(merchant=MERCHANTS, bill_source=stripe.source()).run(2)
    assert (matched(shop), shop.open()) == ({"north": 1, "south": 1, "_unclaimed": 0}, ["unclaimed"])


def test_an_alipay_sub_merchant_has_its_own_token_and_may_have_its_own_export(
    shop, serve, monkeypatch, tmp_path
):
    fake, sales = serve(FakeAlipay()), traffic.sales(day(1), 3, refund_percent=0)
    monkeypatch.setenv("NORTH_TOKEN", "grant-0123456789")
    alipay.write_bill(sales, tmp_path / "bill.zip", day(1))
    fake.publish(day(1), (tmp_path / "bill.zip").read_bytes(), token="grant-0123456789")
    traffic.write_local_export(sales, shop.root / f"inbox/north/{day(1)}.csv")
    north = toml({"merchant": "north", "sub_account": alipay.ACCOUNT, "token_env": "NORTH_TOKEN"})
    shop.configure(
        merchant=f"merchants = [{{ {north} }}]",
        bill_source=fake.source(shop.root),
        local_source={"format": "table", "path": "inbox/{merchant}/{date}.csv"},
    ).run()
    assert matched(shop) == {"north": 3}


@pytest.mark.parametrize(
    ("merchants", "cause"),
    [
        (MERCHANTS.replace("102", "101"), "north and south would both claim 101"),
        (MERCHANTS.replace(', sub_account = "101"', ""), "north has no sub_account"),
        (MERCHANTS.replace("end =", "ends ="), "merchants.2: unknown key ends; did you mean end?"),
        (MERCHANTS.replace("north", "_unclaimed"), "is kept for"),
        (f'{MERCHANTS}\nmerchant = "acme"', "each merchant has its own"),
        ("merchants = []", "give 1 to"),
        ('merchants = "nowhere.csv"', "nowhere.csv cannot be read"),
        ('merchants = "shops.csv"', "shops.csv, line 3: sub_account is '1.9E+09'"),
    ],
)
def test_a_wrong_list_of_merchants_is_refused(shop, merchants, cause):
    (shop.root / "shops.csv").write_text("merchant,sub_account\nnorth,101\nsouth,1.9E+09\n")
    with pytest.raises(UsageError) as refusal:
        shop.configure(merchant=merchants).run()
    assert cause in str(refusal.value)


def test_a_sub_merchant_without_a_bill_is_not_kept_waiting_by_the_others_records(
    shop, sell, serve, monkeypatch
):
    monkeypatch.setenv("TOKEN", "grant-0123456789")
    merchants = MERCHANTS.replace("sub_account", 'token_env = "TOKEN", sub_account')
    sell([], on=2, records=[("101", pay("A"))])
    fake = serve(FakeAlipay())
    fake.publish(day(1), b"another day's", token="grant-0123456789")
    shop.configure(merchant=merchants, bill_source=fake.source(shop.root))
    assert shop.statuses(2) == ["waiting", "matched", "matched"]


def test_scopes_that_differ_only_in_their_token_never_share_a_bill(shop, serve, monkeypatch, tmp_path):
    fake, blocks = serve(FakeAlipay()), []
    for name, count in (("north", 1), ("south", 2)):
        monkeypatch.setenv(name.upper(), f"grant-of-{name}")
        alipay.write_bill(traffic.sales(day(1), count, refund_percent=0), tmp_path / "bill.zip", day(1))
        fake.publish(day(1), (tmp_path / "bill.zip").read_bytes(), token=f"grant-of-{name}")
        merchant = f'merchant = "{name}"\ntoken_env = "{name.upper()}"'
        blocks.append(shop.configure(merchant=merchant, account="", bill_source=fake.source(shop.root)).text)
    (shop.root / "recon.toml").write_text("".join(blocks))
    shop.write("local", [])
    assert [found.summary()["channel_rows"] for found in shop.run()] == [1, 2]


def test_currencies_of_different_connected_accounts_leave_no_row_to_each_other(shop, serve):
    stripe, blocks = serve(FakeStripe()), []
    for account, currency in (("101", '"USD"'), ("102", '"EUR"')):
        merchant = f'merchant = "acme"\nsub_account = "{account}"'
        blocks.append(shop.configure(merchant=merchant, currency=currency, bill_source=stripe.source()).text)
    (shop.root / "recon.toml").write_text("".join(blocks))
    stripe.charge("O", 1000, noon(1), "eur", account="101")
    shop.write("local", [])
    shop.run()
    assert shop.open("currency, category") == [("USD", "missing_local")]


@pytest.mark.parametrize("is_ready", [True, False])
def test_a_run_asks_for_a_shared_bill_once_whatever_the_answer(shop, sell, serve, is_ready):
    wechat = serve(FakeWechat())
    sell([], on=2)
    wechat.publish(day(2), bill_of([], 2))
    wechat.creating.update([] if is_ready else [day(2)])
    shop.configure(merchant=MERCHANTS, bill_source=wechat.source(shop.root))
    statuses = {status for _ in range(2) for status in shop.statuses(2)}
    assert (statuses, len(wechat.pages)) == ({"matched" if is_ready else "waiting"}, 2)


def test_rows_are_unclaimed_for_as_long_as_any_merchant_stays(shop, sell):
    sell([("999", pay("A"))], on=3)
    shop.configure(**shop.settings | {"rules": f"end = {day(2)}"}).run(3)
    assert shop.open() == ["unclaimed"]


def test_a_run_does_not_hold_a_connection_for_every_sub_merchant(shop, sftp, monkeypatch):
    held, counts, list_files, close = set(), [], SftpFolder.list, SftpFolder.close
    monkeypatch.setattr(runs, "KEPT_CONNECTIONS", 3)
    monkeypatch.setattr(SftpFolder, "close", lambda self: held.discard(self) or close(self))
    monkeypatch.setattr(
        SftpFolder,
        "list",
        lambda self, *at: held.add(self) or counts.append(len(held)) or list_files(self, *at),
    )
    merchants = ", ".join(f'{{ merchant = "m{n}", sub_account = "{n}" }}' for n in range(6))
    source = {"format": "table", "path": f"{sftp.url}/{{merchant}}/{{date}}.csv"} | sftp.settings
    shop.configure(merchant=f"merchants = [{merchants}]", bill_source=source).run()
    assert (len(counts), max(counts) <= 3, held) == (6, True, set())


def test_a_server_that_is_down_is_tried_for_a_few_sub_merchants_only(shop, serve, monkeypatch):
    monkeypatch.setattr(http, "sleep", lambda _: None)
    stripe = serve(FakeStripe())
    stripe.misbehave(500, times=1000)
    merchants = ", ".join(f'{{ merchant = "m{n}", sub_account = "{n}" }}' for n in range(6))
    shop.configure(merchant=f"merchants = [{merchants}]", bill_source=stripe.source())
    assert set(shop.statuses()) == {"waiting"}
    assert {seen.headers["Stripe-Account"] for seen in stripe.requests} == {"0", "1", "2"}


def test_a_day_that_a_merchant_loses_counts_once_and_can_be_given_back(shop, sell):
    sell([("102", pay("A")), ("102", pay("B"))], on=2, records=[("102", pay("A"))])
    shop.run(2)
    later, rows = (
        MERCHANTS.replace(str(day(2)), str(day(3))),
        "select merchant, count(*) from entries group by 1",
    )
    for merchants, holder in ((later, "_unclaimed"), (later, "_unclaimed"), (MERCHANTS, "south")):
        shop.configure(**shop.settings | {"merchant": merchants}).run(2)
        assert (shop.sql(rows), set(shop.open("merchant"))) == ([(holder, 3)], {holder})
    assert shop.sql("select version from days where merchant = 'south'") == [(3,)]
