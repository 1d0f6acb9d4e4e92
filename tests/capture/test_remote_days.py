"""Days whose files are on another machine, and whose records are in a database."""

import gzip
import json
from datetime import timedelta

import pytest

from recon.model.errors import RefusedError
from recon.pipeline import stages
from recon.store.control import Control
from recon.store.run import Run
from tests.books import Books
from tests.servers import free_port
from tests.shop import day, noon, pay, refund, wechat_bill

A, B = pay("A"), pay("B")


class TestFolders:
    @pytest.fixture(params=["sftp", "s3"])
    def server(self, request, shop):
        server = request.getfixturevalue(request.param)
        self.source = {"format": "wechat_trade", "path": f"{server.url}/{{date:%Y}}/wx-{{date:%m%d}}*.csv"}
        self.source |= server.settings
        shop.configure(bill_source=self.source).write("local", [A])
        return server

    def test_a_day_waits_for_its_file_and_follows_a_reissue(self, shop, server):
        for other in ("2026/wx-1201.csv.part", "2026/wx-1202.csv", "2026/wx-1201/deeper.csv"):
            server.put(other, b"not this day's bill")
        assert shop.statuses() == ["waiting"]
        server.put("2026/wx-1201.csv.gz", gzip.compress(wechat_bill([A]).encode()))
        assert [(found.status, found.version) for _ in "12" for found in shop.run()] == [("matched", 1)] * 2
        server.put("2026/wx-1201.csv.gz", gzip.compress(wechat_bill([A, B]).encode()))
        assert (shop.run()[0].version, shop.open()) == (2, ["missing_local"])

    def test_a_manifest_lies_beside_the_files(self, shop, server):
        shop.configure(bill_source=self.source | {"manifest": f"{server.url}/{{date}}.json"})
        server.put("2026/wx-1201.csv", wechat_bill([A]).encode())
        assert shop.statuses() == ["waiting"]
        server.put(f"{day(1)}.json", json.dumps({"rows": 2}).encode())
        assert shop.statuses() == ["incomplete"]


def test_an_unknown_host_key_yields_no_day(shop, sftp, tmp_path):
    sftp.put(f"{day(1)}.csv", wechat_bill([A]).encode())
    (tmp_path / "hosts").touch()
    source = {"format": "wechat_trade", "path": f"{sftp.url}/{{date}}.csv"} | sftp.settings
    shop.configure(bill_source=source | {"known_hosts": str(tmp_path / "hosts")}).write("local", [A])
    [refused] = shop.run()
    assert (refused.status, "host key" in refused.reason) == ("incomplete", True)
    assert shop.configure(bill_source=source).run()[0].version == 1


def test_a_refused_login_is_tried_once_for_a_range_of_days(shop, sftp, monkeypatch):
    tries = []

    def refuse(*_):
        tries.append(1)
        raise RefusedError("the login was refused")

    monkeypatch.setattr("recon.capture.sftp.SftpFolder.list", refuse)
    shop.configure(bill_source={"format": "table", "path": f"{sftp.url}/{{date}}.csv"} | sftp.settings)
    assert (shop.statuses(1, 2, 3), tries) == (["incomplete"] * 3, [1])


class TestDatabases:
    FIELDS = ("id", "kind", "order_id", "refund_id", "channel_txn_id", "status", "amount")

    @pytest.fixture
    def book(self, shop, database):
        columns = ", ".join(f"{name} varchar(40)" for name in self.FIELDS[:-1])
        database.sql(
            f"create table payments ({columns}, amount decimal(12, 2), created_at timestamp(0) null)"
        )
        database.sql("create table replica (applied_to date)")
        database.insert("replica", [[day(99)]])
        source = database.settings | {
            "query": "select * from payments where created_at >= :start and created_at < :end",
            "watermark": "select applied_to from replica",
        }
        shop.configure(local_source=source)
        for on in (1, 2, 3):
            shop.write("bill", [], on)

        def book(row, on=1):
            database.insert("payments", [[*map(row.get, self.FIELDS), noon(on).replace(tzinfo=None)]])

        return book

    def test_a_lagging_replica_does_not_look_complete(self, shop, database, book):
        shop.write("bill", [A])
        database.sql("update replica set applied_to = %s", [noon(1).date() - timedelta(1)])
        [waiting] = shop.run()
        assert (waiting.status, "watermark" in waiting.reason, shop.open()) == ("waiting", True, [])
        assert waiting.reason.endswith(
            "2026-11-30 00:00:00+08:00, and the day ends at 2026-12-02 00:00:00+08:00"
        )
        book(A)
        database.sql("update replica set applied_to = %s", [day(2)])
        assert shop.run()[0].result.figures.matched == 1

    def test_vouchers_are_read_during_the_day_and_in_full_once_the_replica_has_it(self, shop, database, book):
        books = Books(shop.root, "internal", "grace_days = 0", vouchers=shop.settings["local_source"])
        database.sql("update replica set applied_to = %s", [day(1)])
        books.deliver(1, ["A,payment,O-A,10", "B,payment,O-B,10"], [])
        assert (books.statuses(clock=lambda: noon(1)), books.open("state")) == (["waiting"], ["pending"] * 2)
        book(A)
        books.run(clock=lambda: noon(1) + timedelta(minutes=15))
        books.deliver(1, ["A,payment,O-A,10", "B,payment,O-B,10"], [])
        assert (books.statuses(clock=lambda: noon(2)), books.open("state")) == (["waiting"], ["pending"])
        database.sql("update replica set applied_to = %s", [day(2)])
        assert (books.statuses(clock=lambda: noon(3)), books.open("state")) == (["matched"], ["confirmed"])

    def test_the_same_rows_in_another_order_are_the_same_version(self, shop, database, book):
        for rows in ([A, B], [B, A]):
            database.sql("delete from payments")
            for row in rows:
                book(row)
            assert shop.run()[0].version == 1

    @pytest.mark.parametrize("txn", ["A", None])
    def test_a_record_of_any_date_is_found_and_counts_in_no_sum_twice(self, shop, book, txn):
        shop.write("bill", [A])
        book(A | {"channel_txn_id": txn}, on=-200)
        shop.run(1, 2)
        assert shop.sql("from differences") == []
        assert shop.sql("select sum(matched), sum(local_rows), sum(looked_up) from days") == [(1, 0, 1)]

    def test_leftovers_are_looked_up_again_just_before_they_are_confirmed(self, shop, book):
        shop.write("bill", [A, B])
        shop.run(1)
        book(A, on=20)
        shop.run(2)
        assert shop.sql("select channel_txn_id, state from differences order by 1") == [
            ("A", "cleared"),
            ("B", "confirmed"),
        ]

    def test_a_fix_on_any_date_clears_its_difference_and_undoing_it_brings_that_back(
        self, shop, database, book
    ):
        shop.write("bill", [A])
        shop.run(1, 2)
        book(A, on=20)
        assert (shop.run(1)[0].version, shop.open()) == (1, [])
        database.sql("delete from payments")
        shop.run(1)
        assert shop.open("category, state") == [("missing_local", "confirmed")]

    def test_a_fix_counts_though_a_later_day_holds_the_record_as_it_was(self, shop, database, book):
        shop.write("bill", [A])
        book(A | {"status": "pending"}, on=2)
        shop.run(1, 2)
        assert shop.open() == ["local_unpaid"]
        database.sql("update payments set status = 'succeeded'")
        shop.run(1)
        assert shop.open() == []

    def test_the_old_payment_of_a_new_refund_is_no_shortage(self, shop, book):
        shop.write("bill", [refund("R", "O-A", "R-1")])
        book(A, on=-200)
        shop.run(1, 2)
        assert shop.open("category, kind") == [("missing_local", "refund")]

    @pytest.mark.parametrize("first", [-1, -60])
    def test_a_record_that_backs_one_payment_never_backs_a_second(self, shop, book, first):
        shop.configure(**shop.settings | {"start": day(-60)})
        book(A | {"channel_txn_id": None}, on=first)
        shop.write("bill", [A], on=first)
        shop.write("bill", [pay("AGAIN", "O-A")])
        shop.run(first, 1)
        assert shop.open("channel_txn_id") == ["AGAIN"]

    def test_nothing_is_confirmed_while_the_database_cannot_be_asked(self, shop, database, book, monkeypatch):
        shop.write("bill", [A])
        shop.run(2)
        shop.configure(**shop.settings | {"rules": "grace_days = 2"}).run(1)
        shop.configure(**shop.settings | {"rules": ""})
        with monkeypatch.context() as outage:
            outage.setenv(
                database.settings["url_env"], database.url.replace(str(database.port), str(free_port()))
            )
            [waiting] = shop.run(1)
        assert (waiting.status, shop.open("state")) == ("waiting", ["pending"])
        assert (shop.statuses(1), shop.open("state")) == (["matched"], ["confirmed"])

    def test_a_day_that_another_worker_has_yet_to_look_up_is_not_confirmed(self, shop, book, monkeypatch):
        shop.write("bill", [A])
        book(A, on=-200)
        look_up = stages.look_up

        def and_then_another_worker_matches(run, scope, *rest):
            answered = look_up(run, scope, *rest)
            with Run.start(run.workspace, "another") as other:
                stages.capture(other, scope, day(1))
                stages.match(other, scope, day(1))
            return answered

        with monkeypatch.context() as race:
            race.setattr(stages, "look_up", and_then_another_worker_matches)
            shop.run(2)
        assert (shop.open(), shop.statuses(1), shop.sql("from differences")) == ([], ["matched"], [])

    def test_a_record_that_is_changed_and_changed_back_leaves_no_difference(self, shop, database, book):
        shop.write("bill", [A])
        book(A, on=3)
        shop.run(1)
        database.sql("update payments set amount = 70")
        shop.run(3)
        assert shop.open() == ["amount_mismatch"]
        database.sql("update payments set amount = 10")
        shop.run(1)
        assert (shop.open(), shop.sql("select sum(local_amount) from days")) == ([], [(1000,)])

    def test_a_record_that_moves_away_and_back_is_read_as_it_is_now(self, shop, database, book):
        shop.write("bill", [A])
        for record, on in ((A, 1), (A | {"amount": "70.00"}, 3), (A, 1)):
            database.sql("delete from payments")
            book(record, on)
            shop.run(on)
        assert (shop.open(), shop.sql("select sum(local_rows) from days")) == ([], [(1,)])

    @pytest.mark.parametrize(("before", "after"), [((1, 3), 3), ((1, 3), 1), ((1,), 3)])
    def test_a_deleted_record_backs_no_payment_whichever_day_is_run(
        self, shop, database, book, before, after
    ):
        source = shop.settings["local_source"]
        shop.configure(local_source=source | {"columns": {"occurred_at": "created_at"}}).write("bill", [A])
        book(A, on=3)
        shop.run(*before)
        database.sql("delete from payments")
        shop.run(after)
        assert shop.open() == ["missing_local"]

    def test_days_that_share_an_unchanged_record_leave_each_other_untouched(self, shop, book):
        shop.write("bill", [A])
        book(A, on=3)
        days = shop.run(1, 3)
        for on, other in ((1, days[1]), (3, days[0])):
            stored = Control(shop.root / "var").day(other.scope, other.business_date)
            shop.run(on)
            assert Control(shop.root / "var").day(other.scope, other.business_date) == stored
        assert [found.result for found in shop.run(1, 3)] == [found.result for found in days]
