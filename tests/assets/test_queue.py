"""Which runs Dagster launches, with the settings that `recon up` writes."""

from datetime import timedelta

import dagster as dg
import pytest
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster._daemon.run_coordinator import QueuedRunCoordinatorDaemon

from recon.cli.dagster import dagster_home
from recon_assets.desk import work
from sensors.desk import desk_schedule

ORIGIN = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("recon"), "repository")
BACKFILL = {"dagster/backfill": "long"}


@pytest.fixture
def start(shop, stack, monkeypatch):
    def start():
        for name, value in dagster_home(shop.workspace)[1].items():
            monkeypatch.setenv(name, value)
        return stack.enter_context(dg.DagsterInstance.get())

    return start


def enqueue(instance, job, tags):
    origin, queued = RemoteJobOrigin(ORIGIN, job), dg.DagsterRunStatus.QUEUED
    return instance.add_run(dg.DagsterRun(job, tags=tags, status=queued, remote_job_origin=origin))


def launch(instance):
    due = QueuedRunCoordinatorDaemon(1)._get_runs_to_dequeue(
        instance, instance.get_concurrency_config(), None
    )
    for run in due:
        instance.report_dagster_event(dg.DagsterEvent("PIPELINE_STARTING", run.job_name), run.run_id)
    return [run.job_name for run in due]


@pytest.mark.parametrize(("workers", "backfilling"), [(None, 2), (2, 1)])
def test_a_long_backfill_leaves_room_for_the_desk(start, request, monkeypatch, workers, backfilling):
    if workers:
        monkeypatch.setenv("RECON_DATABASE_URL", request.getfixturevalue("postgres").url)
        monkeypatch.setenv("RECON_BROKER_URL", f"{request.getfixturevalue('redis_server')}/1")
    instance = start()
    for _ in range(3):
        enqueue(instance, "old_days", BACKFILL)
    assert launch(instance) == ["old_days"] * backfilling
    enqueue(instance, work.name, work.tags)
    assert launch(instance) == [work.name]
    if workers:
        monkeypatch.setenv("RECON_WORKERS", "4")
        assert launch(start()) == ["old_days"] * 2


def test_the_desk_is_queued_once_however_long_it_waits_and_again_if_a_cycle_hangs(start, monkeypatch):
    def is_requested():
        with dg.build_schedule_context(instance) as context:
            return isinstance(desk_schedule(work.name)(context), dg.RunRequest)

    instance = start()
    assert is_requested()
    enqueue(instance, work.name, work.tags)
    with monkeypatch.context() as later:
        later.setattr("sensors.desk._PATIENCE", timedelta(minutes=-1))
        assert not is_requested()
        launch(instance)
        assert is_requested()
    assert not is_requested()
