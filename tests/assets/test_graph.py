import os
import time
from datetime import timedelta

import dagster as dg
import pytest

from recon.store.run import Run, utc_now
from recon_assets.definitions import JOB, build
from resources.partitions import key_of
from tests.books import Books
from tests.shop import SCOPE, day, pay

A = pay("A")
ASSETS = ["raw_capture", "completeness", "matching", "summaries"]


@pytest.fixture
def instance(tmp_path):
    with dg.instance_for_test(
        temp_dir=str(tmp_path), overrides={"telemetry": {"enabled": False}}
    ) as instance:
        yield instance


@pytest.fixture
def launch(shop, instance):
    def launch(first, last=None, only=None):
        instance.add_dynamic_partitions("scope", [SCOPE])
        job = build(shop.root).resolve_job_def(JOB)
        selection = only and [dg.AssetKey(name) for name in only]
        if last is None:
            asked = {"partition_key": key_of(SCOPE, day(first))}
        else:
            ends = {"start": first, "end": last}
            asked = {
                "tags": {
                    f"dagster/asset_partition_range_{end}": key_of(SCOPE, day(on)) for end, on in ends.items()
                }
            }
        return job.execute_in_process(
            instance=instance, asset_selection=selection, raise_on_error=False, **asked
        )

    return launch


@pytest.fixture
def tick(shop, instance):
    cursors = {}

    def tick(name):
        defs = build(shop.root)
        given = {"instance_ref": instance.get_ref(), "definitions": defs, "resources": defs.resources}
        with dg.build_sensor_context(cursor=cursors.get(name), **given) as context:
            result = defs.resolve_sensor_def(name).evaluate_tick(context)
        cursors[name] = result.cursor
        return result

    return tick


def done(instance, asset):
    return sorted(int(key[8:10]) for key in instance.get_materialized_partitions(dg.AssetKey(asset)))


def age(*paths):
    for path in paths:
        os.utime(path, (time.time() - 60,) * 2)


def test_the_graph(shop):
    graph = build(shop.root).resolve_asset_graph()
    parents = {
        node.key.to_user_string(): [key.to_user_string() for key in node.parent_keys]
        for node in graph.asset_nodes
    }
    assert parents == {name: ASSETS[max(number - 1, 0) : number] for number, name in enumerate(ASSETS)}
    assert [graph.get_check_spec(key).blocking for key in graph.asset_check_keys] == [True]


def test_a_day_goes_through_every_asset_and_reports_its_figures(shop, launch):
    shop.deliver(1, [A, pay("B")], [A, pay("B", amount="7.50")])
    result = launch(1)
    metadata = {
        event.asset_key.to_user_string(): event.materialization.metadata
        for event in result.get_asset_materialization_events()
    }
    assert result.success
    assert list(metadata) == ASSETS
    assert [metadata["matching"][name].value for name in ("channel_rows", "local_amount", "match_rate")] == [
        2,
        "17.50 CNY",
        0.5,
    ]
    [top] = metadata["summaries"]["top_differences"].records
    assert (top.data["category"], top.data["amount"]) == ("amount_mismatch", "2.50 CNY")


def test_the_check_blocks_an_incomplete_day(shop, launch, instance):
    shop.deliver(1, [A | {"amount": "x"}], [A])
    result = launch(1)
    [check] = result.get_asset_check_evaluations()
    assert (result.success, check.passed, check.severity.value) == (False, False, "ERROR")
    assert "line 2" in check.description
    assert done(instance, "matching") == []
    assert shop.sql("select status from days") == [("incomplete",)]


def test_matching_refuses_an_incomplete_day_when_launched_alone(shop, launch, instance):
    shop.reconcile([A | {"amount": "x"}], [A])
    assert not launch(1, only=["matching"]).success
    assert (done(instance, "matching"), shop.open()) == ([], [])


def test_each_asset_can_be_launched_alone(shop, launch, instance):
    shop.deliver(1, [A], [A])
    for number, asset in enumerate(ASSETS):
        assert launch(1, only=[asset]).success
        assert [done(instance, name) for name in ASSETS] == [[1]] * (number + 1) + [[]] * (3 - number)


def test_one_bad_day_in_a_range_fails_no_other_and_is_not_shown_as_matched(shop, launch, instance):
    for on, amount in ((1, "1"), (2, "x"), (4, "1")):
        shop.deliver(on, [pay(f"T{on}", amount=amount)], [pay(f"T{on}", amount="1")])
    result = launch(1, 4)
    [check] = result.get_asset_check_evaluations()
    assert (result.success, check.passed, check.severity.value) == (True, False, "WARN")
    assert done(instance, "matching") == done(instance, "summaries") == [1, 4]


def test_the_schedule_works_the_desk(shop, instance):
    shop.reconcile([A], [A | {"amount": "1.00"}])
    defs = build(shop.root)
    schedule = defs.resolve_schedule_def("desk")
    assert len(schedule.evaluate_tick(dg.build_schedule_context(instance)).run_requests) == 1
    assert defs.resolve_job_def(schedule.job_name).execute_in_process(instance=instance).success
    assert shop.sql("select category, state from tickets") == [("amount_mismatch", "confirmed")]


def test_the_sensor_requests_a_day_when_all_its_files_have_come_to_rest(shop, tick, launch):
    first = tick("arrivals")
    assert (first.dynamic_partitions_requests[0].partition_keys, first.run_requests) == ([SCOPE], [])
    shop.write("bill", [A])
    age(shop.file("bill"))
    assert tick("arrivals").run_requests == []
    shop.write("local", [A])
    assert tick("arrivals").run_requests == []

    age(shop.file("local"))
    [request], [repeat] = tick("arrivals").run_requests, tick("arrivals").run_requests
    assert (request.partition_key, repeat.run_key) == (key_of(SCOPE, day(1)), request.run_key)
    launch(1)
    assert tick("arrivals").run_requests == []

    shop.write("local", [])
    age(shop.file("local"))
    assert tick("arrivals").run_requests[0].run_key != request.run_key


def test_a_day_whose_run_died_before_capturing_is_requested_three_times_at_most(shop, tick, instance):
    shop.deliver(1, [A], [A])
    age(shop.file("bill"), shop.file("local"))
    keys = set()
    for _ in range(4):
        [request] = tick("arrivals").run_requests
        keys.add(request.run_key)
        tags = {"dagster/run_key": request.run_key}
        instance.add_run(dg.DagsterRun(JOB, status=dg.DagsterRunStatus.FAILURE, tags=tags))
    assert len(keys) == 3


@pytest.mark.parametrize("status", [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED])
def test_a_run_that_was_killed_is_failed_and_its_day_requested_again(
    shop, tick, instance, monkeypatch, status
):
    shop.deliver(1, [A], [A])
    age(shop.file("bill"), shop.file("local"))
    [request] = tick("arrivals").run_requests
    run = instance.add_run(dg.DagsterRun(JOB, status=status, tags={"dagster/run_key": request.run_key}))
    assert tick("arrivals").run_requests[0].run_key == request.run_key
    monkeypatch.setattr("sensors.arrivals.ABANDONED_AFTER", timedelta(seconds=-5))
    with Run.start(shop.workspace, f"dagster {run.run_id}", lambda: utc_now() + timedelta(hours=1)):
        assert tick("arrivals").run_requests[0].run_key == request.run_key
    dead = instance.add_run(dg.DagsterRun(JOB, status=status, tags=run.tags))
    assert tick("arrivals").run_requests[0].run_key != request.run_key
    assert instance.get_run_by_id(dead.run_id).is_failure


def test_settings_that_change_back_are_requested_again(shop, tick, launch):
    shop.deliver(1, [A], [A])
    age(shop.file("bill"), shop.file("local"))
    keys = set()
    for settings in ("", 'columns.amount = "typo"', ""):
        shop.configure(local=settings)
        keys |= {request.run_key for request in tick("arrivals").run_requests}
        launch(1)
    assert len(keys) == 3


def test_days_run_from_the_cli_are_reported_once_and_not_requested_again(shop, tick, launch):
    shop.deliver(1, [A], [A])
    shop.deliver(3, [], [])
    age(shop.file("bill"), shop.file("local"))
    shop.run(1, 2)
    launch(3)
    events = tick("cli_runs").asset_events
    shown = {
        (int(e.partition[8:10]), e.asset_key.to_user_string())
        for e in events
        if isinstance(e, dg.AssetMaterialization)
    }
    assert shown == {(1, name) for name in ASSETS} | {(2, name) for name in ASSETS[:2]}
    assert sorted(e.passed for e in events if isinstance(e, dg.AssetCheckEvaluation)) == [False, True]
    assert (tick("cli_runs").asset_events, tick("arrivals").run_requests) == ([], [])


def test_a_day_that_is_still_going_on_is_matched_provisionally_and_not_marked_done(shop, instance):
    books = Books(shop.root, "internal")
    today = books.workspace.scopes["acme/books/CNY"].date_at(utc_now())
    books.deliver((today - day(0)).days, ["E1,payment,O1,10"], [])
    instance.add_dynamic_partitions("scope", ["acme/books/CNY"])
    job = build(shop.root).resolve_job_def(JOB)

    assert job.execute_in_process(instance=instance, partition_key=key_of("acme/books/CNY", today)).success
    assert (books.open("category, state"), done(instance, "matching")) == (
        [("missing_voucher", "pending")],
        [],
    )
