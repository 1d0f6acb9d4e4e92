"""JSON lines on stderr, with no text that Recon did not write itself.

An error's message can quote a cell, a password or a URL, and so can a library's. No filter knows them all,
so a line tells which error it was and where it was raised, and never what it said.
"""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import PurePath
from traceback import walk_tb

from recon.model.errors import ReconError, UsageError

LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}

Field = str | float | date | None

_log = logging.getLogger("recon")
_log.addHandler(logging.NullHandler())


def configure() -> None:
    """Take over the process's logging, if `RECON_LOG` asks for any."""
    name = os.environ.get("RECON_LOG", "").lower() or "off"
    if name == "off":
        return
    if name not in LEVELS:
        raise UsageError(f"RECON_LOG must be {', '.join(LEVELS)} or off")
    handler = logging.StreamHandler(sys.__stderr__)
    # A library may set a lower level for itself.
    handler.addFilter(lambda record: _is_ours(record) or record.levelno >= logging.root.level)
    handler.setFormatter(_Lines())
    logging.basicConfig(handlers=[handler], level=max(LEVELS[name], logging.WARNING), force=True)
    _log.setLevel(LEVELS[name])
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: event("crash", error)
    threading.excepthook = lambda caught: event("crash", caught.exc_value)
    sys.unraisablehook = lambda caught: event("crash", caught.exc_value)


def event(name: str, error: BaseException | None = None, /, **fields: Field) -> None:
    """Fields are Recon's own names, ids and figures. A reason, a note or a message must never be one."""
    level = logging.INFO if not error else logging.WARNING if isinstance(error, ReconError) else logging.ERROR
    # Not as `exc_info`, whose message any other handler would print.
    _log.log(level, name, extra={"fields": {**fields, "errors": list(_chain(error))} if error else fields})


@contextmanager
def timed(name: str, /, **fields: Field) -> Iterator[list[dict[str, Field]]]:
    """An event when the block ends, however it does: one for each set of further fields in the list."""
    started, failure = time.monotonic(), None
    each: list[dict[str, Field]] = [{}]
    try:
        yield each
    except BaseException as error:
        failure = error
        raise
    finally:
        for more in each:
            event(name, failure, **fields | more, seconds=round(time.monotonic() - started, 3))


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
        }
        if _is_ours(record):  # Its words as they stand in the code, unfilled.
            line |= {"event": record.msg, **getattr(record, "fields", {})}
        else:
            line |= {"event": "message", "logger": record.name, "at": _place(record.pathname, record.lineno)}
        if record.exc_info and record.exc_info[1]:
            line["errors"] = list(_chain(record.exc_info[1]))
        return json.dumps(line, default=str)


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == _log.name


def _chain(error: BaseException | None) -> Iterator[dict[str, object]]:
    """The error, and then what led to it."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        frames = [
            f"{_place(frame.f_code.co_filename, line)} {frame.f_code.co_name}"
            for frame, line in walk_tb(error.__traceback__)
        ]
        number = error.errno if isinstance(error, OSError) else None
        yield {
            "type": f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins."),
            **({"errno": number} if isinstance(number, int) else {}),
            # One that Recon raises on purpose needs no traceback.
            "at": frames[-1:] if isinstance(error, ReconError) else frames,
        }
        error = error.__cause__ or error.__context__


def _place(path: str, line: int) -> str:
    return f"{'/'.join(PurePath(path).parts[-3:])}:{line}"
