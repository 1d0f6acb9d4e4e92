"""The Celery app of `recon worker`: Dagster's own task, one run at a time."""

import os

from celery.signals import setup_logging
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_execute_job_task

_BROKER = os.environ["RECON_BROKER_URL"]

app = make_app({"broker": _BROKER, "backend": _BROKER})  # type: ignore[no-untyped-call]
app.conf.update(
    worker_concurrency=1,
    # A run that a busy worker had taken ahead would wait for it, or die with it.
    worker_prefetch_multiplier=1,
    worker_disable_prefetch=True,
    # A new process gives memory back, and loads the window as it is now.
    worker_max_tasks_per_child=1,
    broker_connection_max_retries=None,
)
create_execute_job_task(app)
# With any receiver, Celery leaves the log as Recon has set it up.
setup_logging.connect(lambda **_: None, weak=False)
