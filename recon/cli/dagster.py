"""`recon up`. Dagster runs in processes of its own: the engine never imports it."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import click

from recon.cli import options, serving
from recon.model.errors import ReconError, UsageError

if TYPE_CHECKING:
    from recon.store.workspace import Workspace

# The UI has no login.
HOST = "127.0.0.1"
_STOP_SECONDS = 15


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
@options.workspace_option
def up(*, port: int, serve_port: int) -> None:
    """Start the console, the API, and the Dagster UI and daemon, on loopback.

    Days are then reconciled as their files arrive.
    """
    from filelock import FileLock, Timeout

    from recon.cli.output import note

    home, environment = dagster_home(options.open_workspace())
    if _is_listening(port):
        raise UsageError(f"port {port} is taken; choose another with --port")
    code = ["--workspace", str(files("recon_assets") / "workspace.yaml")]
    commands = {
        "webserver": ["-m", "dagster_webserver", "--host", HOST, "--port", str(port), *code],
        "daemon": [str(Path(sysconfig.get_path("scripts")) / "dagster-daemon"), "run", *code],
    }
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home / "up.lock", blocking=False))
        except Timeout:
            raise UsageError("`recon up` is already running for this workspace") from None
        processes: dict[str, subprocess.Popen[bytes]] = {}
        is_up = False
        serve = ["-m", "recon", "serve", "--port", str(serve_port), "--dagster-url", f"http://{HOST}:{port}"]
        server: subprocess.Popen[bytes] | None
        server = stack.enter_context(_service(serve, home / "serve.log", environment))
        note(f"The console is at http://{HOST}:{serve_port}.")
        while not stop.wait(0.2):
            if server and server.poll() is not None:
                server = None
                note(f"`recon serve` stopped; see {home / 'serve.log'}. Days are still reconciled.")
            # The daemon starts second, so that only one of the two creates Dagster's tables.
            name = "daemon" if processes else "webserver"
            if name not in processes and (name == "webserver" or _is_listening(port)):
                processes[name] = stack.enter_context(
                    _service(commands[name], home / f"{name}.log", environment)
                )
            if "daemon" in processes and not is_up:
                is_up = True
                note(f"The Dagster UI is at http://{HOST}:{port}, and its logs in {home}. Ctrl-C stops it.")
            for name, process in processes.items():
                if process.poll() is not None:
                    raise ReconError(f"Dagster's {name} stopped; see {home / f'{name}.log'}")


def dagster_home(workspace: "Workspace") -> tuple[Path, dict[str, str]]:
    from recon.store.control import Control

    Control(workspace.var)  # Refuses a store that this version must not touch.
    home = workspace.var / "dagster"
    home.mkdir(exist_ok=True)
    if not (settings := home / "dagster.yaml").exists():
        settings.write_bytes((files("recon_assets") / "dagster.yaml").read_bytes())
    return home, os.environ | {"DAGSTER_HOME": str(home), "RECON_WORKSPACE": str(workspace.root)}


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
            stdout=output,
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


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
