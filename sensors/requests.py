"""Turn due days into few runs, and ask for none twice."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date

import dagster as dg

from recon.model.digest import digest
from recon.pipeline.arrivals import Due
from recon.store.workspace import Workspace
from resources.partitions import dates_by_scope, key_of
from sensors.dead_runs import LAUNCHED

ATTEMPTS = 3
# Starting a run takes seconds, so beyond a few, days go in batches.
OWN_RUNS, DAYS_PER_BATCH = 10, 50
_ASKED = "recon/asked"
_FAILURES_REMEMBERED = 200
_Status = dg.DagsterRunStatus
UNFINISHED = [_Status.NOT_STARTED, _Status.QUEUED, *LAUNCHED]


class Requests:
    """Dagster's runs are the record: each names its days as DATE|SCOPE|STAMP."""

    def __init__(self, instance: dg.DagsterInstance, sensor: str, job: str, batch: dg.JobDefinition) -> None:
        self._job, self._batch, self._op = job, batch.name, batch.nodes[0].name
        ours = {"dagster/sensor_name": sensor}
        unfinished = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags=ours))
        self._ended = instance.get_run_records(
            dg.RunsFilter(statuses=[_Status.FAILURE, _Status.CANCELED], tags=ours), _FAILURES_REMEMBERED
        )
        retried = [r.dagster_run for r in self._ended if r.dagster_run.is_complete_and_waiting_to_retry]
        busy = dates_by_scope(asked for run in (*unfinished, *retried) for asked in self._asked(run))
        self.busy = {(scope, on) for scope, dates in busy.items() for on in dates}

    def make(
        self, workspace: Workspace, due: list[Due], has_partition: Callable[[date], bool]
    ) -> list[dg.RunRequest]:
        ends, spent = Counter[str](), Counter[str]()
        for record in self._ended if due else ():
            asked, is_cancelled = self._asked(record.dagster_run), not record.dagster_run.is_failure
            ends.update(asked)
            # A run that no worker took says nothing about its days.
            spent.update(dict.fromkeys(asked, ATTEMPTS if is_cancelled else int(bool(record.start_time))))
        requests = []
        for days in _runs(workspace, [day for day in due if spent[_name(day)] < ATTEMPTS]):
            asked = sorted(map(_name, days))
            key = digest([(name, ends[name]) for name in asked])  # Dagster takes a key once.
            if len(days) == 1 and has_partition(days[0].business_date):
                partition, tags = key_of(days[0].scope.key, days[0].business_date), {_ASKED: asked[0]}
                requests.append(dg.RunRequest(key, job_name=self._job, partition_key=partition, tags=tags))
            else:
                config = {"ops": {self._op: {"config": {"days": asked}}}}
                requests.append(dg.RunRequest(key, config, job_name=self._batch))
        return requests

    def _asked(self, run: dg.DagsterRun) -> list[str]:
        if run.job_name == self._batch:
            return list(run.run_config["ops"][self._op]["config"]["days"])  # type: ignore[index]
        return [run.tags[_ASKED]] if _ASKED in run.tags else []


def _name(due: Due) -> str:
    return f"{key_of(due.scope.key, due.business_date)}|{due.stamp}"


def _runs(workspace: Workspace, due: list[Due]) -> Iterator[list[Due]]:
    """A shared bill is read and split once, by one run."""
    bills: dict[tuple[int, date], list[Due]] = {}
    others = []
    for day in due:
        platform = workspace.platforms.get(day.scope.key)
        if platform and platform.shared:
            bills.setdefault((id(platform), day.business_date), []).append(day)
        else:
            others.append(day)
    yield from bills.values()
    others.sort(key=lambda day: (day.scope.key, day.business_date))
    size = 1 if len(others) <= OWN_RUNS else DAYS_PER_BATCH
    yield from (others[start : start + size] for start in range(0, len(others), size))
