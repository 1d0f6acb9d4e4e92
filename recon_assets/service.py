"""Start Dagster's UI, its daemon or a Celery worker, with Recon's log in place of theirs."""

import gc
import sys
import traceback
from importlib import import_module
from pathlib import Path

from filelock import FileLock

_PROGRAMS = {
    "webserver": "dagster_webserver.cli",
    "daemon": "dagster._daemon.cli",
    "worker": "celery.__main__",
}


def main() -> None:
    gc.set_threshold(100_000)  # As the CLI does, and before Dagster is imported.
    name = sys.argv.pop(1)
    _create_tables()
    if name == "webserver":
        from uvicorn.config import LOGGING_CONFIG

        LOGGING_CONFIG["loggers"].clear()
    if name == "daemon":
        from dagster._daemon import controller

        # There is no setting for it, and a backfill would wait up to 30 seconds to begin, and again to end.
        controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 5
    import_module(_PROGRAMS[name]).main()


def _create_tables() -> None:
    """Dagster's processes each create what they find missing, and fail when two do so together."""
    import dagster as dg

    try:
        with FileLock("tables.lock"):
            dg.DagsterInstance.get().dispose()
    except Exception:
        # Its words are needed to mend a dagster.yaml, and do not belong in the log.
        (details := Path("storage-error.txt").resolve()).write_text(traceback.format_exc())
        sys.exit(f"recon: Dagster could not open its storage; see {details}")


if __name__ == "__main__":
    main()
