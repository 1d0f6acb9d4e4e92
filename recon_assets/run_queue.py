"""Dagster's queue, with a limit on backfills that follows the number of workers."""

from dagster import QueuedRunCoordinator
from dagster._core.run_coordinator.queued_run_coordinator import RunQueueConfig


class WorkersQueue(QueuedRunCoordinator):
    def get_run_queue_config(self) -> RunQueueConfig:
        """A backfill's run can take hours. The desk and today's bills must not wait for it."""
        config = super().get_run_queue_config()
        limit = {"key": "dagster/backfill", "limit": max(config.max_concurrent_runs - 1, 1)}
        return config._replace(tag_concurrency_limits=[*config.tag_concurrency_limits, limit])
