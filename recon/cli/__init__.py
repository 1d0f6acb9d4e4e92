"""The `recon` command. Commands import the engine when they run, so that `--help` is instant."""

import gc
import os
import sys
from io import TextIOWrapper

import click

from recon.cli import (
    closing,
    dagster,
    demo,
    desk,
    health,
    keeping,
    looking,
    reporting,
    running,
    serving,
    setting_up,
    tickets,
)
from recon.cli.options import EXIT_FAILURE, EXIT_USAGE, workspace_option
from recon.model.errors import ReconError, UsageError

EXIT_INTERRUPTED = 130
LONG_RUNNING = ("serve", "up", "worker")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="recon")
@workspace_option
def cli() -> None:
    """Reconcile each payment channel's bill with your own records, row by row."""
    from recon.store import logs

    if click.get_current_context().invoked_subcommand in LONG_RUNNING:
        os.environ["RECON_LOG"] = os.environ.get("RECON_LOG") or "info"  # Its children inherit that.
    logs.configure()


for command in (
    demo.demo,
    dagster.up,
    dagster.worker,
    serving.serve,
    setting_up.init,
    setting_up.doctor,
    setting_up.inspect,
    running.run,
    looking.status,
    looking.trace,
    looking.sql,
    tickets.tickets,
    desk.work,
    desk.holds,
    desk.pause,
    desk.resume,
    desk.users,
    desk.audit,
    *reporting.COMMANDS,
    *closing.COMMANDS,
    *health.COMMANDS,
    *keeping.COMMANDS,
):
    cli.add_command(command)


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):  # Bills and their reasons are not ASCII, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(100_000)  # The default spends a quarter of a large intake on looking for cycles.
    try:
        return cli.main(arguments, "recon", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return EXIT_USAGE
    except click.Abort:
        return EXIT_INTERRUPTED
    except (ReconError, OSError) as error:
        print(f"recon: {error}", file=sys.stderr)
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)  # A traceback, or a line of the log.
        return EXIT_FAILURE
