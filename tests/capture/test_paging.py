"""A capture of ten pages, and what can happen to it at the seventh."""

import subprocess
import sys
from datetime import timedelta

import pytest

from recon.capture import paging
from recon.channels import http
from recon.model.errors import LeaseLostError
from recon.store import run as runs
from recon.store.backend import StoreError
from recon.store.checkpoints import Checkpoints
from tests.channels.fakes import FakeDouyin, FakePaypal, FakeStripe, Scripted
from tests.channels.fakes.server import Answer
from tests.shop import day, noon, pay
from tests.store.test_prune import prune

ORDERS = [f"O-{number}" for number in range(29)]
QUICK = {"requests_per_second": 1e6}


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(http, "sleep", lambda _: None)


@pytest.fixture(params=["stripe", "paypal", "json"])
def api(request, shop, serve):
    fake = serve({"stripe": FakeStripe, "paypal": FakePaypal, "json": FakeDouyin}[request.param](page_rows=3))
    fake.sell = {
        "stripe": lambda order, at: fake.charge(order, 1000, at, "cny"),
        "paypal": lambda order, at: fake.add(order, "10.00", at, currency="CNY"),
        "json": lambda order, at: fake.verify(order, 1000, at),
    }[request.param]
    for second, order in enumerate(ORDERS):
        fake.sell(order, noon(1) + timedelta(seconds=second))
    fake.connect = lambda **keys: shop.configure(bill_source=fake.source() | QUICK | keys, account="")
    fake.connect()
    shop.write("local", [pay(None, order, id=order) for order in ORDERS])
    return fake


@pytest.fixture
def worker(shop):
    started = []

    def start():
        command = [sys.executable, "-m", "recon", "run", "--date", str(day(1)), "--workspace", shop.root]
        started.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def is_whole(shop):
    billed = shop.sql("select order_id from entries where side = 'bill'")
    return sorted(billed) == sorted((order,) for order in ORDERS) and shop.sql(
        "select status, matched, pending + confirmed + cleared from days"
    ) == [("matched", len(ORDERS), 0)]


def has_matched_nothing(shop, status):
    return shop.sql("select status, matched from days") == [(status, 0)] and not shop.sql("from entries")


def asked(api):
    """The number of the page that each request was for."""
    targets = [seen.target for seen in api.pages]
    return [list(dict.fromkeys(targets)).index(target) + 1 for target in targets]


def with_page_7(times):
    return [*range(1, 7), *[7] * times, *range(8, 11)]


@pytest.mark.parametrize("fault", ["hang", 429, 500, "cut", "repeat"])
def test_a_passing_fault_costs_one_more_request(shop, api, fault):
    api.connect(timeout_seconds=1)
    api.misbehave(fault, at=7)
    shop.run()
    assert is_whole(shop)
    assert asked(api) == with_page_7(times=2)


@pytest.mark.parametrize("fault", ["hang", 429, "repeat"])
def test_a_lasting_fault_leaves_the_day_waiting_and_the_next_run_goes_on_at_page_7(shop, api, fault):
    api.connect(timeout_seconds=0.3 if fault == "hang" else 30)
    api.misbehave(fault, at=7, times=100)
    [waiting] = shop.run()
    assert has_matched_nothing(shop, "waiting")
    assert "page 7" in waiting.reason
    if fault == 429:  # The first six are read back all the same.
        assert prune(shop).compressed.files >= 6

    api.connect()
    api.misbehave(None, at=7, times=100)
    shop.run()
    assert is_whole(shop)
    assert asked(api) == with_page_7(times=len(api.pages) - 9)


def test_after_kill_9_the_next_run_goes_on_at_once_at_page_7(shop, api, worker):
    api.misbehave("block", at=7)
    first = worker()
    assert api.blocked.wait(120)
    first.kill()
    first.wait()
    assert has_matched_nothing(shop, "capturing")
    assert shop.statuses(rematch=True) == ["capturing"]

    # With the clock stopped, no lease can run out: it must be free because its holder is dead.
    shop.run(clock=lambda: noon(5))
    assert is_whole(shop)
    assert asked(api) == with_page_7(times=2)


@pytest.mark.parametrize("was_committed", [True, False])
def test_a_commit_without_a_reply_records_its_page_once(shop, api, monkeypatch, was_committed):
    commit, failed = Checkpoints._commit, []

    def unanswered(self, page):
        is_lost = len(self.pages) == 6 and not failed
        if was_committed or not is_lost:
            commit(self, page)
        if is_lost:
            failed.append(page)
            raise StoreError("the connection was reset")

    monkeypatch.setattr(Checkpoints, "_commit", unanswered)
    shop.run()
    assert failed
    assert is_whole(shop)
    assert asked(api) == with_page_7(times=1)


def test_a_second_worker_waits_and_reads_no_page_again(shop, api, worker, monkeypatch):
    api.misbehave("block", at=7)
    first = worker()
    assert api.blocked.wait(120)
    try_lease = runs.Run._try_lease

    def let_the_first_go_on_once_refused(self, name):
        lease = try_lease(self, name)
        if not lease and not api.released.is_set():
            assert has_matched_nothing(shop, "capturing")
            api.released.set()
        return lease

    monkeypatch.setattr(runs.Run, "_try_lease", let_the_first_go_on_once_refused)
    shop.run()
    assert first.wait(120) == 0
    assert is_whole(shop)
    assert asked(api) == with_page_7(times=1)


def test_a_worker_that_wakes_after_losing_its_lease_records_nothing(shop, api, monkeypatch):
    add = Checkpoints.add

    def stall_at_page_7(self, body, **facts):
        if len(self.pages) == 6:
            monkeypatch.setattr(Checkpoints, "add", add)
            shop.run(clock=lambda: runs.utc_now() + timedelta(hours=1))
        add(self, body, **facts)

    monkeypatch.setattr(Checkpoints, "add", stall_at_page_7)
    with pytest.raises(LeaseLostError):
        shop.run()
    assert is_whole(shop)
    assert asked(api) == with_page_7(times=2)


def test_a_late_row_makes_a_new_version_and_the_same_rows_do_not(shop, api):
    shop.write("local", [pay(None, order, id=order) for order in [*ORDERS, "LATE"]])
    assert [shop.run()[0].version for _ in range(2)] == [1, 1]
    assert shop.open("category, state") == [("missing_channel", "pending")]

    api.sell("LATE", noon(1) + timedelta(hours=1))
    assert shop.run()[0].version == 2
    assert shop.sql("select state from differences") == [("cleared",)]
    assert shop.sql("select version, side, change, order_id from changes") == [(2, "bill", "added", "LATE")]


def test_a_day_that_cannot_be_read_again_stands_and_says_so(shop, api, recon):
    shop.run()
    api.misbehave(500, at=11, times=100)
    shop.run()
    assert is_whole(shop)
    assert "could not be read again" in recon("status", "--workspace", shop.root)[1]


def test_a_day_is_not_asked_for_before_it_is_over(shop, api):
    [early] = shop.run(clock=lambda: noon(1))
    assert (early.status, api.requests) == ("waiting", [])


def test_no_secret_is_stored(shop, api):
    shop.run()
    stored = b"".join(path.read_bytes() for path in (shop.root / "var").rglob("*") if path.is_file())
    assert b"O-28" in stored
    for secret in (*api.environment.values(), *getattr(api, "tokens", ()), "_secret_fake", "buyer@"):
        assert secret.encode() not in stored


class TestAnyPagedApi:
    @pytest.fixture
    def run(self, shop, serve):
        def run(*pages, **keys):
            fake = serve(Scripted(*pages))
            source = {"api": "json", "url": fake.url, "params": {"day": "{date}", "after": "{cursor}"}}
            source |= {"records": "rows", "key": "channel_txn_id", "cursor": "next", "time": False}
            shop.configure(bill_source=source | QUICK | keys).write("local", [])
            return shop.run()[0]

        return run

    def test_a_row_on_two_pages_is_one_row(self, run, shop):
        run({"rows": [pay("A"), pay("B")], "next": "2"}, {"rows": [pay("B"), pay("C")], "next": None})
        assert shop.open("channel_txn_id") == ["A", "B", "C"]

    def test_no_rows_are_a_complete_empty_day(self, run):
        assert run({"rows": [], "next": None}).status == "matched"

    @pytest.mark.parametrize(
        ("second", "status", "cause"),
        [
            ({"rows": [pay("B")], "total": 3}, "incomplete", "3"),
            ({"rows": [pay("B"), pay("C")], "total": 4}, "waiting", "changed while"),
            ({"rows": [pay("A", amount="1"), pay("B"), pay("C")], "total": 3}, "waiting", "another version"),
            ({"rows": [pay("B"), pay("B", "other")], "total": 3}, "incomplete", "one key"),
        ],
    )
    def test_pages_that_do_not_add_up_are_no_day(self, run, second, status, cause):
        found = run({"rows": [pay("A")], "total": 3, "next": "2"}, second | {"next": None}, total="total")
        assert found.status == status
        assert cause in found.reason

    def test_a_key_that_is_not_unique_is_not_blamed_on_the_api(self, run):
        pages = ({"rows": [pay(f"A{n}"), pay(f"B{n}")], "next": str(n)} for n in range(4))
        found = run(*pages, key="kind")
        assert (found.status, "`key` must tell rows apart" in found.reason) == ("incomplete", True)

    @pytest.mark.parametrize(("on", "status"), [(1, "matched"), (2, "incomplete")])
    def test_a_row_of_another_day_than_the_date_asked_for_never_passes(self, run, on, status):
        assert run({"rows": [pay("A", at=f"{day(on)} 00:00:00")], "next": None}, time="at").status == status

    def test_a_refused_cursor_starts_the_day_again(self, run, shop):
        first = {"rows": [pay("A")], "next": "expired"}
        assert run(first, Answer({}, 400), {"rows": [pay("B")], "next": None}).status == "incomplete"
        shop.run()
        assert shop.open("channel_txn_id") == ["B"]

    @pytest.mark.parametrize(("limit", "rows"), [("MAX_PAGES", 1), ("MAX_EMPTY_PAGES", 0)])
    def test_pages_without_end_are_refused(self, run, monkeypatch, limit, rows):
        monkeypatch.setattr(paging, limit, 5)
        found = run(*({"rows": [pay(f"T{n}")] * rows, "next": str(n)} for n in range(9)))
        assert found.status == "incomplete"
        assert "5 pages" in found.reason
