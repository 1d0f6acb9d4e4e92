"""What the sensor asks of remote sources, and which days it then requests."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest

from recon.capture import folder
from recon.channels import http
from recon.pipeline import polling, stages
from recon.pipeline.arrivals import Arrivals
from recon.store.control import Control
from recon.store.run import Run
from tests.books import Books
from tests.capture.test_sequence import batch
from tests.channels.fakes import FakeStripe, FakeWechat
from tests.formats.test_workbook import locked_book
from tests.shop import day, noon, pay, wechat_bill

A = pay("A")


class Sensor:
    def __init__(self, shop):
        self.shop, self.now = shop, noon(2)
        self.poller = polling.Poller(self.clock)

    def clock(self):
        self.now += timedelta(microseconds=1)
        return self.now

    def tick(self, **later):
        """The run keys of the days that are due, by day."""
        self.now += timedelta(**later)
        workspace = self.shop.workspace
        control = Control(workspace.var)
        self.polls = self.poller.poll(workspace, control)
        arrivals = Arrivals(workspace, control, self.polls, self.clock())
        return {(due.scope.merchant, due.business_date.day): due.stamp for due in arrivals.sweep(None)[0]}

    def run(self, *numbers):
        return self.shop.statuses(*numbers, clock=self.clock)


@pytest.fixture
def sensor(shop, monkeypatch):
    monkeypatch.setattr(http, "sleep", lambda _: None)
    monkeypatch.setattr(polling, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr("recon.capture.delivery.Sighting.is_quiet", lambda *_: True)
    shop.write("local", [A])
    return Sensor(shop)


@pytest.fixture
def wechat(shop, serve):
    fake = serve(FakeWechat())
    fake.publish(day(1), wechat_bill([A]).encode())
    shop.configure(bill_source=fake.source(shop.root))
    return fake


def test_a_bill_that_is_not_ready_is_asked_for_less_and_less_often(sensor, wechat):
    wechat.creating.add(day(1))
    asked = []
    for minute in range(100):
        before = len(wechat.requests)
        assert sensor.tick(minutes=1, seconds=0.01) == {}
        asked += [minute] * (len(wechat.requests) - before)
    assert asked == [0, 1, 3, 7, 15, 31, 61, 91]


def test_a_ready_bill_is_requested_once_without_a_download_and_again_when_reissued(sensor, wechat):
    first = sensor.tick()
    assert (list(first), sensor.tick(minutes=5), wechat.requests) == ([("acme", 1)], first, wechat.pages)
    assert (sensor.run(1), sensor.tick(), sensor.tick(minutes=5)) == (["matched"], {}, {})
    wechat.publish(day(1), wechat_bill([A, pay("B")]).encode())
    assert list(sensor.tick(hours=5)) == [("acme", 1)]


def test_a_recent_window_is_read_again_until_its_days_are_over(shop, sensor, serve):
    shop.configure(bill_source=serve(FakeStripe()).source(), rules=f"end = {day(1)}")
    hours = []
    for hour in range(12, 110, 2):
        if sensor.tick():
            hours.append(hour)
            sensor.run(1)
        sensor.now += timedelta(hours=2)
    assert hours == [12, 16, 32, 64, 72]


def test_a_run_that_failed_is_requested_again_after_a_pause(shop, sensor, serve):
    stripe = serve(FakeStripe())
    shop.configure(bill_source=stripe.source())
    stripe.misbehave(500, times=100)
    keys = set()
    for _ in range(3):
        keys.update(sensor.tick(minutes=5).values())
        assert (sensor.run(1), sensor.tick()) == (["waiting"], {})
    assert len(keys) == 3


def test_a_channel_that_hangs_does_not_delay_another(shop, sensor, wechat, serve, monkeypatch):
    monkeypatch.setattr(polling, "PATIENCE_SECONDS", 0.05)
    slow = (shop.root / "recon.toml").read_text().replace('"acme"', '"slow"')
    shop.configure(bill_source=serve(FakeStripe()).source())
    (shop.root / "recon.toml").write_text(slow + (shop.root / "recon.toml").read_text())
    wechat.misbehave("block")
    due = next(filter(None, (sensor.tick() for _ in range(2000))))
    assert wechat.blocked.wait(60)
    assert (list(due), len(wechat.requests)) == ([("acme", 1)], 1)


def test_a_failing_source_is_reported_and_left_alone_for_a_while(sensor, wechat):
    wechat.mchid = "another"
    assert (sensor.tick(), sensor.tick(seconds=30), len(wechat.requests)) == ({}, {}, 1)
    assert "SIGN_ERROR" in "".join(poll.failure for poll in sensor.polls.values())


def test_status_shows_a_failing_source_without_polars_until_a_run_has_read_it(shop, sensor, wechat):
    def status():
        program = (
            "import sys; from recon.cli import main; main(['status']); assert 'polars' not in sys.modules"
        )
        return subprocess.check_output([sys.executable, "-c", program], text=True, cwd=shop.root)

    mchid, wechat.mchid = wechat.mchid, "another"
    sensor.tick()
    assert "acme/wechat/CNY: the sensor finds the bill source failing" in status()
    wechat.mchid = mchid
    sensor.run(1)
    assert "failing" not in status()


def test_a_new_batch_makes_its_day_and_the_empty_ones_before_it_due(shop, sensor):
    shop.configure(bill_source={"format": "adyen_settlement", "path": "inbox/bill/*"}, account="")
    for on in (2, 3, 4):
        shop.write("local", [], on)
    (shop.root / "inbox/bill/a").write_text(batch(1, 1, "A"))
    assert list(sensor.tick(days=3)) == [("acme", 1)]
    sensor.run(1)
    (shop.root / "inbox/bill/c").write_text(batch(3, 3, "C"))
    for expected in ("incomplete", "matched"):
        assert list(sensor.tick(minutes=2)) == [("acme", 2), ("acme", 3)]
        assert (sensor.run(2, 3), sensor.tick(minutes=2)) == ([expected] * 2, {})
        (shop.root / "inbox/bill/b").write_text(batch(2, 2, "B"))


def test_a_remote_file_is_requested_when_it_has_come(shop, sensor, sftp):
    shop.configure(bill_source={"format": "wechat_trade", "path": f"{sftp.url}/{{date}}.csv"} | sftp.settings)
    assert sensor.tick() == {}
    sftp.put(f"{day(1)}.csv", wechat_bill([A]).encode())
    assert (sensor.tick(seconds=10), list(sensor.tick(minutes=1))) == ({}, [("acme", 1)])
    assert (sensor.run(1), sensor.tick(minutes=2)) == (["matched"], {})


def test_a_day_with_open_differences_is_looked_up_again_long_after_its_window(shop, sensor, postgres):
    postgres.sql("create table payments (id text, order_id text, amount numeric, at timestamptz)")
    query = "select * from payments where at >= :start and at < :end"
    source = postgres.settings | {"query": query, "watermark": "select now()"}
    shop.configure(local_source=source, rules=f"end = {day(1)}").write("bill", [A])
    assert (list(sensor.tick(days=9)), sensor.run(1), sensor.tick(hours=1)) == (
        [("acme", 1)],
        ["matched"],
        {},
    )
    postgres.insert("payments", [["1", "O-A", 10, noon(9)]])
    assert list(sensor.tick(hours=6)) == [("acme", 1)]
    assert (sensor.run(1), shop.open(), sensor.tick(days=1)) == (["matched"], [], {})


def test_a_day_whose_run_died_before_matching_is_requested_again(shop, sensor):
    shop.write("bill", [A])
    first = sensor.tick()
    with Run.start(shop.workspace, "test", sensor.clock) as run:
        stages.capture(run, *shop.workspace.scopes.values(), day(1))
    assert sensor.tick(minutes=1) == {}
    again = sensor.tick(hours=1)
    assert (list(again), again != first, sensor.tick(hours=1)) == ([("acme", 1)], True, again)
    assert (sensor.run(1), sensor.tick(hours=1)) == (["matched"], {})


def test_a_source_is_polled_for_the_days_of_every_scope_that_reads_it(shop, sensor, wechat):
    renamed = shop.text.replace('"acme"', '"renamed"')
    former = shop.configure(**shop.settings | {"start": day(0), "rules": f"end = {day(0)}"}).text
    (shop.root / "recon.toml").write_text(renamed + former)
    assert list(sensor.tick()) == [("renamed", 1)]


def test_a_tick_lists_a_folder_once_however_many_days_it_has(shop, sensor, monkeypatch):
    for on in range(1, 21):
        shop.deliver(on, [], [])
    listed = []
    monkeypatch.setattr(folder, "_SETTLED_NS", 0)
    for name, real in (("scandir", os.scandir), ("listdir", os.listdir)):
        monkeypatch.setattr(os, name, lambda path, real=real: listed.append(str(path)) or real(path))
    assert len(sensor.tick(days=30)) == 20
    assert len([path for path in listed if "inbox" in path]) == 2


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_workbook_is_tried_again_as_its_password_may_have_been_corrected(
    shop, sensor, monkeypatch, is_removed
):
    shop.configure(bill='password_env = "BOOK"').file("bill", suffix=".xlsx").write_bytes(locked_book())
    monkeypatch.setenv("BOOK", "open barley")
    assert (sensor.run(1), sensor.tick()) == (["incomplete"], {})
    monkeypatch.setenv("BOOK", "open sesame")
    if is_removed:
        shop.file("bill", suffix=".xlsx").unlink()
    assert (list(sensor.tick(hours=1)), sensor.run(1)) == ([("acme", 1)], ["matched"])
    assert sensor.tick(hours=1) == {}


def test_todays_vouchers_are_asked_for_every_quarter_of_an_hour_and_again_after_midnight(sensor, database):
    database.sql("create table vouchers (ref_id varchar(9), amount int, at timestamp)")
    query = "select ref_id, amount from vouchers where at >= :start and at < :end"
    source = database.settings | {"query": query, "watermark": "select date '2027-01-01'"}
    sensor.shop, sensor.now = Books(sensor.shop.root, "internal", vouchers=source), noon(1)
    sensor.shop.deliver(1, ["A,payment,O,10"], [])

    def runs_after(**later):
        return sensor.run(1) if ("acme", 1) in sensor.tick(**later) else []

    assert [runs_after(minutes=5) for _ in range(6)] == [["waiting"], [], ["waiting"], [], [], ["waiting"]]
    sensor.shop.deliver(1, ["A,payment,O,10"], [])
    assert runs_after(hours=12) == ["matched"]
