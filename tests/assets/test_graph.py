import os
import time
from datetime import timedelta

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.instance.ref import InstanceRef

from recon.store import beats, horizon
from recon.store.control import Control
from recon.store.run import Run, utc_now
from recon_assets.definitions import JOB, build
from resources.partitions import key_of
from resources.workspace import started_by
from tests.books import Books
from tests.shop import SCOPE, day, noon, pay, toml

A = pay("A")
ASSETS = ["raw_capture", "completeness", "matching", "summaries"]


@pytest.fixture
def instance():
    """In memory. The tests of the daemon and the workers have Dagster's real storage."""
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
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

    def tick(name="arrivals", defs=None):
        defs = defs or build(shop.root)
        given = {"instance": instance, "definitions": defs, "resources": defs.resources}
        # Dagster resolves partitions only if it has a reference too, which it never opens.
        given["instance_ref"] = InstanceRef.from_dir(str(shop.root))
        with dg.build_sensor_context(cursor=cursors.get(name), **given) as context:
            result = defs.resolve_sensor_def(name).evaluate_tick(context)
        cursors[name] = result.cursor
        return result

    return tick


def done(instance, asset):
    return sorted(int(key[8:10]) for key in instance.get_materialized_partitions(dg.AssetKey(asset)))


def failed(shop, instance, asset="matching"):
    """As the UI has it."""
    partitions = build(shop.root).resolve_asset_graph().get(dg.AssetKey(asset)).partitions_def
    keys = [key_of(SCOPE, day(on)) for on in range(1, 6)]
    statuses = instance.get_status_by_partition(dg.AssetKey(asset), keys, partitions)
    return [int(key[8:10]) for key in keys if statuses[key] and statuses[key].name == "FAILED"]


def record(instance, request, status, *, has_started=True):
    """The run that the daemon would have made of a request."""
    tags = request.tags | {"dagster/sensor_name": "arrivals", "dagster/max_retries": "0"}
    run = instance.add_run(dg.DagsterRun(request.job_name, run_config=request.run_config, tags=tags))
    for event in ["PIPELINE_START"] * has_started + [f"PIPELINE_{status}"]:
        instance.report_dagster_event(dg.DagsterEvent(event, run.job_name), run.run_id)
    return run


def days_of(request):
    listed = request.partition_key or " ".join(request.run_config["ops"]["reconcile_batch"]["config"]["days"])
    return [int(name[8:10]) for name in listed.split()]


def run_batch(shop, instance, request):
    job = build(shop.root).resolve_job_def(request.job_name)
    assert job.execute_in_process(request.run_config, instance).success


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


def test_each_day_of_a_range_shows_its_own_status_whoever_ran_it_last(shop, launch, tick, instance):
    shop.configure(rules=f"end = {day(4)}")
    for on, amount in ((1, "1"), (2, "x"), (4, "1")):
        shop.deliver(on, [pay(f"T{on}", amount=amount)], [pay(f"T{on}", amount="1")])
    result = launch(1, 5)
    checks = {int(check.partition[8:10]): check.passed for check in result.get_asset_check_evaluations()}
    assert (result.success, checks) == (False, {1: True, 2: False, 3: False, 4: True, 5: True})
    assert done(instance, "matching") == done(instance, "summaries") == [1, 4, 5]
    assert (failed(shop, instance), failed(shop, instance, "raw_capture")) == ([2, 3], [])

    shop.write("bill", [pay("T1", amount="x")])
    shop.write("bill", [pay("T2", amount="1")], 2)
    shop.run(1, 2)
    tick()
    for event in tick("other_runs").asset_events:
        instance.report_runless_asset_event(event)
    assert failed(shop, instance) == failed(shop, instance, "summaries") == [1, 3]


def test_a_scope_that_fails_stops_no_other_in_its_range(shop, instance):
    shop.deliver(1, [A], [A])
    instance.add_dynamic_partitions("scope", ["gone/wechat/CNY", "aaa/wechat/CNY", SCOPE])
    ends = {"start": "gone/wechat/CNY", "end": SCOPE}
    tags = {f"dagster/asset_partition_range_{end}": key_of(scope, day(1)) for end, scope in ends.items()}
    job = build(shop.root).resolve_job_def(JOB)
    assert not job.execute_in_process(instance=instance, tags=tags, raise_on_error=False).success
    assert (done(instance, "matching"), failed(shop, instance)) == ([1], [])


def test_the_schedule_works_the_desk(shop, instance):
    shop.reconcile([A], [A | {"amount": "1.00"}])
    defs = build(shop.root)
    schedule = defs.resolve_schedule_def("desk")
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


def test_a_day_whose_runs_fail_before_capturing_is_tried_three_times_at_most(shop, tick, instance):
    shop.deliver(1, [A], [A])
    age(shop.file("bill"), shop.file("local"))
    defs, keys = build(shop.root), set()
    for has_started in (False, True, True, True):
        [request] = tick(defs=defs).run_requests
        keys.add(request.run_key)
        record(instance, request, "FAILURE", has_started=has_started)
    assert (len(keys), tick(defs=defs).run_requests) == (4, [])


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_run_that_falls_silent_is_failed_and_its_day_requested_again(shop, tick, instance, is_frozen):
    shop.deliver(1, [A], [A])
    age(shop.file("bill"), shop.file("local"))
    [request] = tick().run_requests
    run = record(instance, request, "START" if is_frozen else "STARTING", has_started=False)
    with Run.start(shop.workspace, started_by(run) if is_frozen else "another"):
        assert (tick().run_requests, instance.get_run_by_id(run.run_id).is_finished) == ([], False)
        later = build(shop.root, lambda: utc_now() + timedelta(minutes=3 if is_frozen else 11))
        assert tick(defs=later).run_requests[0].run_key != request.run_key
    assert instance.get_run_by_id(run.run_id).is_failure


def test_a_shared_bill_is_one_run_and_its_reissue_is_seen_out_of_turn(shop, tick, instance, monkeypatch):
    monkeypatch.setattr("recon.pipeline.arrivals.SWEPT_DAYS", 1)
    merchants = [toml({"merchant": f"m{n}", "sub_account": f"{n}"}) for n in range(2)]
    shop.configure(merchant=f"merchants = [{{ {' }, { '.join(merchants)} }}]")
    for rows in ("", "1,O,T,10.00,0\n"):
        for side in ("bill", "local"):
            shop.file(side).write_text(f"id,order_id,channel_txn_id,amount,sub_account\n{rows}")
            age(shop.file(side))
        [request] = tick().run_requests
        assert days_of(request) == [1] * 3
        run = record(instance, request, "START")
        assert tick().run_requests == []
        run_batch(shop, instance, request)
        instance.delete_run(run.run_id)
    assert (tick().run_requests, shop.sql("select sum(matched) from days")) == ([], [(1,)])
    shown = [e.partition for e in tick("other_runs").asset_events if e.asset_key.path == ["matching"]]
    assert shown == [key_of(f"{name}/wechat/CNY", day(1)) for name in ("_unclaimed", "m0", "m1")]


def test_every_old_day_has_its_turn_and_a_crowd_goes_in_batches(shop, tick, monkeypatch):
    monkeypatch.setattr("recon.pipeline.arrivals.SWEPT_DAYS", 12)
    for on in range(1, 17):
        shop.deliver(on, [], [])
        age(shop.file("bill", on), shop.file("local", on))
    defs = build(shop.root, lambda: noon(18))
    monkeypatch.setattr("recon.capture.delivery.Sighting.is_quiet", lambda *_: True)
    ticks = [[days_of(request) for request in tick(defs=defs).run_requests] for _ in range(3)]
    assert ticks == [[list(range(5, 17))], [[1], [2], [3], [4]], ticks[0]]
    assert noon(18) == beats.latest(Control(shop.root / "var"))["daemon"]


def test_the_window_rolls_and_a_day_that_has_left_it_is_still_reconciled(shop, tick, instance, monkeypatch):
    stale = build(shop.root)
    tick()
    monkeypatch.setattr("resources.partitions.MAX_PARTITIONS", 20)
    backfill = PartitionBackfill("b", BulkActionStatus.REQUESTED, False, {}, 0.0, partition_names=[])
    instance.add_backfill(backfill)
    tick(defs=stale)
    instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_SUCCESS))
    queued = instance.add_run(dg.DagsterRun(JOB, tags={"dagster/partition": key_of(SCOPE, day(1))}))
    tick(defs=stale)
    assert horizon.read(shop.root) == day(1)

    instance.report_run_canceled(queued)
    shop.deliver(1, [A], [A])
    age(shop.file("bill"), shop.file("local"))
    instance.add_dynamic_partitions("scope", [SCOPE])
    run_batch(shop, instance, *tick(defs=stale).run_requests)
    partitions = build(shop.root).resolve_asset_graph().get(dg.AssetKey("matching")).partitions_def
    keys = partitions.get_partition_keys(dynamic_partitions_store=instance)
    assert (14 <= len(keys) <= 20, keys[-1]) == (True, key_of(SCOPE, utc_now().date() + timedelta(1)))
    assert (shop.sql("select status from days"), tick("other_runs").asset_events) == ([("matched",)], [])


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
    assert tick().run_requests == []
    events = tick("other_runs").asset_events
    shown = {
        (int(e.partition[8:10]), e.asset_key.to_user_string())
        for e in events
        if isinstance(e, dg.AssetMaterialization)
    }
    assert shown == {(1, name) for name in ASSETS} | {(2, name) for name in ASSETS[:2]}
    assert sorted(e.passed for e in events if isinstance(e, dg.AssetCheckEvaluation)) == [False, True]
    assert tick("other_runs").asset_events == []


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
