"""`recon up` and `recon worker`. Dagster runs in processes of its own: the engine never imports it."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import click

from recon.cli import options, serving
from recon.model.errors import ReconError, UsageError

if TYPE_CHECKING:
    from sqlalchemy import URL

    from recon.store.control import Control
    from recon.store.workspace import Workspace

# The UI has no login.
HOST = "127.0.0.1"
BROKER_VARIABLE, WORKERS_VARIABLE = "RECON_BROKER_URL", "RECON_WORKERS"
_SCHEMA = "dagster"
_STOP_SECONDS = 15
_SERVICE = ["-m", "recon_assets.service"]


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="Of the Dagster UI."
)
@click.option(
    "--serve-port",
    type=click.IntRange(1, 65535),
    default=serving.PORT,
    show_default=True,
    help="Of the console and the API.",
)
@click.option("--host", default=HOST, show_default=True, help="Of the Dagster UI, which has no login.")
@click.option("--serve/--no-serve", default=True, help="Whether to start the console and the API too.")
@options.workspace_option
def up(*, port: int, serve_port: int, host: str, serve: bool) -> None:
    """Start the console, the API, and the Dagster UI and daemon, on loopback.

    Days are then reconciled as their files arrive.
    """
    from filelock import FileLock, Timeout

    from recon.cli.output import note
    from recon.store import horizon

    workspace = options.open_workspace()
    home, environment = dagster_home(workspace)
    ui = HOST if host == "0.0.0.0" else host, port
    if _is_listening(ui):
        raise UsageError(f"port {port} is taken; choose another with --port")
    url = f"http://{ui[0]}:{port}"
    code = ["--workspace", str(files("recon_assets") / "workspace.yaml")]
    commands = {
        "webserver": [*_SERVICE, "webserver", "--host", host, "--port", str(port), *code],
        "daemon": [*_SERVICE, "daemon", "run", *code],
    }
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(workspace.var / "dagster" / "up.lock", blocking=False))
        except Timeout:
            raise UsageError("`recon up` is already running for this workspace") from None
        server, is_up, shown = None, False, horizon.read(workspace.root)
        if serve:
            arguments = ["-m", "recon", "serve", "--port", str(serve_port), "--dagster-url", url]
            server = stack.enter_context(_service(arguments, home / "serve.log", environment))
            note(f"The console is at http://{HOST}:{serve_port}.")
        processes = {
            name: stack.enter_context(_service(command, home / f"{name}.log", environment))
            for name, command in commands.items()
        }
        while not stop.wait(0.2):
            if server and server.poll() is not None:
                server = None
                note(f"`recon serve` stopped; see {home / 'serve.log'}. Days are still reconciled.")
            if not is_up and (is_up := _is_listening(ui)):
                note(f"The Dagster UI is at {url}, and its logs in {home}. Ctrl-C stops it.")
            if is_up and (first := horizon.read(workspace.root)) != shown and _reload(url):
                shown = first
            for name, process in processes.items():
                if process.poll() is not None:
                    raise ReconError(f"Dagster's {name} stopped; see {home / f'{name}.log'}")


@click.command()
@options.workspace_option
def worker() -> None:
    """Take runs from `recon up`, one at a time, on this machine or another.

    Both need the same workspace folder, RECON_DATABASE_URL and RECON_BROKER_URL.
    """
    if not os.environ.get(BROKER_VARIABLE):
        raise UsageError(f"set {BROKER_VARIABLE} to the Redis that `recon up` sends its runs to")
    home, environment = dagster_home(options.open_workspace())
    os.chdir(home)
    celery = [sys.executable, *_SERVICE, "worker", "--quiet", "--app", "recon_assets.worker", "worker"]
    alone = ["--without-gossip", "--without-mingle", "--hostname", f"recon-{os.getpid()}@%h"]
    os.execve(sys.executable, celery + alone, environment)


def dagster_home(workspace: "Workspace") -> tuple[Path, dict[str, str]]:
    """Each way to run has a home of its own, whose settings are written once and name no password."""
    from recon.store.control import Control
    from recon.store.database import database_url
    from recon.store.lake import write_durably

    environment, url = dict(os.environ), database_url()
    parts = ["dagster", "postgresql" if url else "sqlite"]
    if broker := environment.get(BROKER_VARIABLE):
        _check_broker(broker, has_database=bool(url))
        environment.setdefault(WORKERS_VARIABLE, "2")
        parts.append("celery")
    control = Control(workspace.var)  # Refuses a store that this version must not touch.
    if url:
        environment["DAGSTER_DATABASE_URL"] = _in_own_schema(control, url)
    home = workspace.var / "dagster" / (parts[-1] if url else "")
    home.mkdir(parents=True, exist_ok=True)
    if not (settings := home / "dagster.yaml").exists():
        common, *own = ((files("recon_assets") / f"{part}.yaml").read_text() for part in parts)
        # Workers have a queue of their own.
        write_durably(settings, "\n".join([common.partition("\nrun_queue:")[0] if broker else common, *own]))
    return home, environment | {"DAGSTER_HOME": str(home), "RECON_WORKSPACE": str(workspace.root)}


def _in_own_schema(control: "Control", url: "URL") -> str:
    """By default, a login named `recon` would put Dagster's tables among Recon's."""
    with control.writer.begin() as connection:
        if not connection.dialect.has_schema(connection, _SCHEMA):
            connection.exec_driver_sql(f"create schema {_SCHEMA}")
    settings = " ".join([*url.normalized_query.get("options", ()), f"-csearch_path={_SCHEMA}"])
    return url.update_query_dict({"options": settings}).render_as_string(hide_password=False)


def _check_broker(url: str, *, has_database: bool) -> None:
    if not url.startswith(("redis://", "rediss://")):
        raise UsageError(f"{BROKER_VARIABLE} must be like redis://:PASSWORD@HOST:6379/0")
    if not has_database:
        raise UsageError(f"workers share PostgreSQL; set RECON_DATABASE_URL, or unset {BROKER_VARIABLE}")
    if not re.fullmatch(r"[1-9]\d*", workers := os.environ.get(WORKERS_VARIABLE, "2")):
        raise UsageError(f"{WORKERS_VARIABLE} is {workers!r}; set it to the number of workers, such as 4")
    if not (find_spec("dagster_celery") and find_spec("redis")):
        raise UsageError(f"{BROKER_VARIABLE} is set, but Celery is missing; install Recon's extra `celery`")


def _reload(url: str) -> bool:
    """The daemon loads the definitions again every minute, but the UI only when it is asked to."""
    import httpx2

    with suppress(httpx2.TransportError):
        query = {"query": "mutation { reloadWorkspace { __typename } }"}
        return httpx2.post(f"{url}/graphql", json=query, timeout=60, trust_env=False).is_success
    return False


@contextmanager
def _service(
    arguments: list[str], log: Path, environment: dict[str, str]
) -> Iterator["subprocess.Popen[bytes]"]:
    """A process in a group of its own, because Dagster's children outlive their parent."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=log.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # Dagster repeats its log there, with the words that ours leaves out.
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
                # Runs in the group get a moment to record that they were interrupted.
                for _ in range(20):
                    os.killpg(process.pid, 0)
                    time.sleep(0.1)
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
