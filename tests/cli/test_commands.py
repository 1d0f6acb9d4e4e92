import re
import subprocess
import sys

import pytest

from recon.demo.shop import Shop as Endpoint
from recon.pipeline import stages
from tests.formats.test_workbook import locked_book
from tests.shop import SCOPE, day, pay, refund, wechat_bill

A = pay("A")


@pytest.fixture(autouse=True)
def _in_the_workspace(shop, monkeypatch):
    monkeypatch.chdir(shop.root)


@pytest.mark.parametrize(
    ("local", "last", "code"),
    [([A], 1, 0), ([], 1, 0), ([A | {"amount": "1.00"}], 1, 1), ([A | {"amount": "1.00"}], 2, 3)],
    ids=["clean", "only pending", "confirmed", "waiting wins"],
)
def test_the_exit_code_says_how_the_days_stand(shop, recon, local, last, code):
    shop.deliver(1, [A], local)
    assert recon("run", "--from", day(1), "--to", day(last))[0] == code


@pytest.mark.parametrize(
    "call",
    [
        "run",
        "run --date tomorrow",
        "run --from 2026-12-02 --to 2026-12-01",
        "run --date 2026-12-01 --to 2026-12-02",
        "run --date 2020-01-01",
        "run --date 2026-12-01 --scope a/b/CNY",
        "status --workspace /",
        "sql selec",
        "inspect nothing.csv",
        "init",
    ],
)
def test_a_wrong_call_exits_2_with_a_message(recon, call):
    code, out, err = recon(*call.split())
    assert (code, out) == (2, "")
    assert err
    assert "Traceback" not in err


def test_a_failure_is_never_taken_for_a_result(recon, monkeypatch):
    monkeypatch.setattr(stages, "capture_all", lambda *_: 1 / 0)
    assert recon("run", "--date", day(1))[0] == 4


def test_the_workspace_is_found_three_ways(shop, recon, monkeypatch):
    shop.reconcile([A], [A])
    monkeypatch.chdir("/")
    before, after = (
        recon("--workspace", shop.root, "status", "--json"),
        recon("status", "--workspace", shop.root, "--json"),
    )
    monkeypatch.setenv("RECON_WORKSPACE", str(shop.root))
    assert before == after == recon("status", "--json")
    assert [(row["business_date"], row["matched"]) for row in before[1]] == [("2026-12-01", 1)]


def test_status_shows_a_day_that_was_skipped(shop, recon):
    shop.reconcile([A], [A], on=1)
    shop.reconcile([], [], on=3)
    assert "2026-12-02 is waiting: it has not been run" in recon("status")[1]


def test_status_shows_a_scope_that_has_never_run(recon):
    assert "is waiting: it has not been run" in recon("status")[1]


def test_many_scopes_are_summed_by_date_and_each_reason_is_said_once(shop, recon):
    merchants = ", ".join(f'{{ merchant = "shop{n:02}", sub_account = "{n}" }}' for n in range(12))
    shop.configure(merchant=f"merchants = [{merchants}]")
    for side, amount in (("bill", 10), ("local", 9)):
        shop.file(side).write_text(f"order_id,amount,sub_account\nA,{amount},3\nB,5,4\n")
    days = "--from", day(1), "--to", day(2)
    for out in (recon("run", *days)[1], recon("status")[1]):
        assert re.search(r"2026-12-01 +CNY +13 matched +2 +15.00 +1 +0 +1\n", out)
        assert "shop03/wechat/CNY: 1 confirmed difference\n" in out
        assert "shop00/wechat/CNY and 12 other scopes: 2026-12-02 is waiting" in out
        assert len(out.splitlines()) < 15
    assert len(recon("status", "--json")[1]) == 26
    assert {row["merchant"] for row in recon("status", "--scope", "shop1*/*/*", "--json")[1]} == {
        "shop10",
        "shop11",
    }


def test_a_scope_that_cannot_run_is_named_and_hides_no_others_results(shop, recon):
    good, source = shop.text, {"api": "stripe", "key_env": "NOT_SET_ANYWHERE"}
    bad = shop.configure(merchant='merchant = "keyless"', bill_source=source).text
    (shop.root / "recon.toml").write_text(bad + good)
    shop.deliver(1, [A], [A])
    code, days, err = recon("run", "--date", day(1), "--json")
    assert (code, [(row["merchant"], row["status"]) for row in days]) == (2, [("acme", "matched")])
    assert re.search("keyless/wechat/CNY: .*NOT_SET_ANYWHERE", err)


def test_a_run_says_once_what_it_confirmed_on_a_neighbour_and_what_a_version_changed(shop, recon):
    shop.reconcile([], [A])
    shop.deliver(2, [], [])
    news = f"{SCOPE} 2026-12-01 now has 1 confirmed difference"
    runs = [recon("run", "--date", day(2)) for _ in range(2)]
    assert [(code, news in out) for code, out, _ in runs] == [(0, True), (0, False)]
    shop.write("bill", [A])
    assert ["1 added" in recon("run", "--date", day(1))[1] for _ in range(2)] == [True, False]


def test_a_difference_without_an_order_is_shown_by_its_id(shop, recon):
    shop.deliver(1, [pay("TXN-1", order_id=None)], [pay(None, id="RECORD-2", amount="1")])
    out = recon("run", "--date", day(1))[1]
    assert ("TXN-1" in out, "RECORD-2" in out) == (True, True)


def test_doctor_counts_a_platforms_unclaimed_rows_and_misses_order_ids(shop, recon):
    shop.configure(merchant='merchants = [{ merchant = "north", sub_account = "1" }]')
    shop.file("bill").write_text("channel_txn_id,amount,sub_account\nA,1,1\nB,1,2\nC,1,\n")
    finding = recon("doctor", "--json")[1][2]
    assert finding["subject"] == "the platform's wechat/CNY bill"
    assert "2 that no merchant claims; no row has an order id" in finding["detail"]


@pytest.mark.parametrize(("columns", "cause"), [("order_id, amount", "no column id"), ("id, amnt", "amnt")])
def test_doctor_tries_a_query_whatever_the_watermark(shop, recon, postgres, columns, cause):
    postgres.sql("create table payments (id text, order_id text, amount numeric, at timestamp)")
    query = f"select {columns} from payments where at >= :start and at < :end"
    shop.configure(local_source=postgres.settings | {"query": query, "watermark": "select date '2020-01-01'"})
    finding = recon("doctor", "--json")[1][3]
    assert (finding["result"], cause in finding["detail"]) == ("problem", True)


def test_doctor_names_a_missing_sftp_folder(shop, recon, sftp):
    shop.configure(bill_source={"format": "table", "path": f"{sftp.url}/out/{{date}}.csv"} | sftp.settings)
    assert recon("doctor", "--json")[1][2]["detail"] == f"the folder {sftp.url}/out/ does not exist"
    sftp.put("out/other.txt", b"")
    assert recon("doctor", "--json")[1][2]["result"] == "waiting"


def test_inspect_opens_a_workbook_with_a_password(tmp_path, recon, monkeypatch):
    (book := tmp_path / "book.xlsx").write_bytes(locked_book())
    monkeypatch.setenv("BOOK", "open sesame")
    assert "--password-env" in recon("inspect", book, "--currency", "CNY")[1]
    assert recon("inspect", book, "--currency", "CNY", "--password-env", "BOOK", "--json")[1]["rows"] == 1


@pytest.mark.parametrize("text", ['{"id": "A", "amt": 1}\n', "id,amt\nA,1\n"])
def test_a_misspelt_column_is_named_even_when_it_hides_the_header(shop, text):
    shop.configure(bill='columns.amount = "amnt"').file("bill").write_text(text)
    assert 'columns.amount = "amnt"' in shop.run()[0].reason


def test_a_scope_in_single_brackets_gets_a_hint(shop, recon):
    (shop.root / "recon.toml").write_text(shop.text.replace("[[scope]]", "[scope]"))
    assert "double brackets" in recon("status")[2]


def test_rematch_needs_no_source(shop, recon):
    shop.reconcile([A], [A])
    shop.file("bill").write_text("nonsense")
    assert (
        recon("run", "--date", day(1), "--scope", SCOPE, "--rematch", "--json")[1][0]["status"] == "matched"
    )


@pytest.mark.parametrize("identifier", ["O-A", "A", "L-A", "R1", " R "])
def test_trace_follows_any_id_to_every_row_of_its_order(shop, recon, identifier):
    back = refund("R", "O-A", "R1")
    shop.reconcile([pay("other")], [pay("other"), A | {"channel_txn_id": None}])
    shop.reconcile([A, back], [], on=2)
    found = recon("trace", identifier, "--json")[1]
    assert [(row["file"], row["line"], row["pass"], row["category"]) for row in found["rows"]] == [
        ("inbox/local/2026-12-01.csv", 3, 2, None),
        ("inbox/bill/2026-12-02.csv", 2, 2, None),
        ("inbox/bill/2026-12-02.csv", 3, None, "missing_local"),
    ]
    assert [row["state"] for row in found["differences"]] == ["cleared", "pending"]
    assert recon("trace", found["differences"][0]["difference_id"], "--json")[1] == found


def test_users_text_stays_text(shop, recon):
    order = "[red]x[/]'; --\x1b[2J{0}"
    shop.deliver(1, [pay("A", order)], [])
    for out in (
        recon("run", "--date", day(1))[1],
        recon("trace", order)[1],
        recon("sql", "select order_id from entries")[1],
    ):
        assert "[red]x[/]'; --\\x1b[2J{0}" in out
    assert recon("trace", "' or true --")[0] == 1


def test_sql_prints_exact_values_and_cannot_change_the_views(shop, recon):
    shop.reconcile([A], [])
    assert recon("sql", "select business_date, amount, amount_major from differences", "--json")[1] == [
        {"business_date": "2026-12-01", "amount": 1000, "amount_major": "10.00"}
    ]
    assert recon("sql", "select 'nan'::double a, 2 a", "--json")[1] == [{"a": None, "a_1": 2}]
    assert len(recon("sql", "from range(25000)", "--json")[1]) == 25000
    assert "first 200 rows" in recon("sql", "from range(25000)")[2]
    assert recon("sql", "drop view days")[0] == 2


def test_init_makes_a_workspace_that_doctor_and_run_accept(tmp_path, recon, monkeypatch):
    assert recon("init", tmp_path / "new", "--start", day(1))[0] == 0
    monkeypatch.chdir(tmp_path / "new")
    assert [finding["result"] for finding in recon("doctor", "--json")[1]] == [
        "ok",
        "ok",
        "waiting",
        "waiting",
    ]

    (tmp_path / "new/inbox/wechat/20261201.csv").write_text(wechat_bill([A]))
    (tmp_path / "new/inbox/local/2026-12-01.csv").write_text("order_id,amount,state\nO-A,10,paid\n")
    code, out, _ = recon("doctor")
    assert (code, "columns not read: state" in out) == (0, True)
    assert recon("run", "--date", day(1))[0] == 0


def test_doctor_names_what_is_wrong_with_each_source(shop, recon):
    shop.file("bill").write_text("order_id,amount\nA,x\n")
    (shop.root / "inbox/local").rmdir()
    code, findings, _ = recon("doctor", "--json")
    assert code == 3
    assert "2026-12-01.csv, line 2: amount is 'x'" in findings[2]["detail"]
    assert "inbox/local does not exist" in findings[3]["detail"]


def test_inspect_recognises_a_file_and_totals_it(tmp_path, recon):
    (bill := tmp_path / "bill").write_text(
        wechat_bill([pay("A", fee="0.06"), refund("R", "O", "R1", "2.00")])
    )
    totals = [
        {"currency": "CNY", "kind": "payment", "count": 1, "amount": 1000, "fee": 6},
        {"currency": "CNY", "kind": "refund", "count": 1, "amount": -200, "fee": 0},
    ]
    assert recon("inspect", bill, "--json")[:2] == (
        0,
        {"format": "wechat_trade", "complete": True, "reason": None, "rows": 2, "totals": totals},
    )
    bill.write_text("order_id,amount\nA,5\n")
    assert recon("inspect", bill, "--currency", "jpy", "--json")[1]["totals"][0]["amount"] == 5
    bill.write_bytes(bytes(range(256)))
    code, found, _ = recon("inspect", bill, "--json")
    assert (code, found["format"], found["complete"]) == (3, None, False)


@pytest.mark.parametrize("command", ["--help", "status"])
def test_quick_commands_load_no_heavy_library(shop, command):
    shop.reconcile([A], [A])
    program = "import sys; from recon.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program, command], text=True).split())
    assert not loaded & {"polars", "duckdb", "numpy", "alembic", "dagster"}


def test_the_demo_finds_what_it_planted_and_its_cut_day_heals(tmp_path, recon, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, days, _ = recon("demo", "--json")
    assert (code, [row["status"] for row in days]) == (0, ["matched"] * 25 + ["incomplete"])
    monkeypatch.chdir("recon-demo")
    query = "select state, string_agg(category, ' ' order by category) as found from differences"
    query += " group by channel, state order by channel, state"
    assert [row["found"] for row in recon("sql", query, "--json")[1]] == [
        "amount_mismatch fee_overcharge fee_undercharge local_unpaid scope_mismatch",
        "balance_break",
        "ledger_mismatch ledger_mismatch",
        "amount_mismatch duplicate_voucher missing_voucher",
        "missing_settlement missing_verification state_conflict",
        "missing_deposit payout_mismatch payout_mismatch",
        "fee_mismatch missing_local",
        "local_unpaid local_unpaid missing_channel missing_channel",
        "ambiguous amount_mismatch amount_mismatch duplicate_channel duplicate_local duplicate_payment "
        "fee_mismatch local_closed missing_channel missing_local order_mismatch overpaid_order",
        "missing_channel",
    ]
    query = "select action, a.state, t.state as ticket from actions a join tickets t using (ticket_id)"
    assert [
        list(row.values())
        for row in recon("sql", f"{query} where a.state <> 'proposed' order by 1", "--json")[1]
    ] == [
        ["book_payment", "done", "closed"],
        ["refund", "requested", "processing"],
    ]
    last = days[-1]["business_date"]
    (tmp_path / "recon-demo/whole-bill.csv").replace(f"inbox/wechat/{last.replace('-', '')}.csv")
    assert recon("run", "--date", last, "--scope", "acme/wechat/CNY")[0] == 0


def test_the_demo_never_replaces_a_real_workspace(shop, recon):
    assert recon("demo", shop.root)[0] == 2
    assert (shop.root / "recon.toml").exists()


def test_the_fix_that_the_demo_suggests_completes(tmp_path, recon, monkeypatch):
    monkeypatch.chdir(tmp_path)
    advice = recon("demo")[2]
    monkeypatch.chdir("recon-demo")
    token, action = re.search(r"RECON_TOKEN=(\S+) .* approve (\S+)", advice).groups()
    secret, port = re.search(r"SHOP_SECRET=(\S+); .* --port (\d+)", advice).groups()
    monkeypatch.setenv("RECON_TOKEN", token)
    with Endpoint(tmp_path / "recon-demo/shop.sqlite", secret).serving(int(port)):
        assert recon("tickets", "approve", action, "--why", "checked")[0] == 0
        assert (" work\n" in advice, recon("work", "--json")[1]["actions"]) == (True, {"done": 1})
