"""`recon demo`."""

import os
import shlex
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import click

from recon.cli import options
from recon.cli.dagster import BROKER_VARIABLE, dagster_home
from recon.model.errors import ReconError


@click.command()
@click.argument("folder", default="recon-demo", type=click.Path(file_okay=False, path_type=Path))
@options.json_option
def demo(*, folder: Path, as_json: bool) -> None:
    """Run a made-up week with planted faults.

    It is written to FOLDER (./recon-demo), in place of an earlier demo, and run through the asset graph.
    """
    from recon.cli import days as shown
    from recon.cli.output import money, note, progress_bars, say
    from recon.demo import morning, week
    from recon.store.control import Control
    from recon.store.database import URL_VARIABLE
    from recon.store.workspace import Workspace

    # A made-up week must not claim the real database, or reach the real workers.
    for name in (URL_VARIABLE, BROKER_VARIABLE):
        os.environ.pop(name, None)
    made = week.write(folder, datetime.now(UTC))
    workspace = Workspace.open(folder)
    home, environment = dagster_home(workspace)
    command = [sys.executable, "-m", "recon_assets.materialize", *map(str, made.dates)]
    with (
        progress_bars() as progress,
        progress("running the asset graph", len(made.dates)) as advance,
        (home / "demo.log").open("w") as log,
        subprocess.Popen(command, cwd=home, env=environment, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        for _ in process.stdout or ():
            advance(1)
    if process.returncode:
        raise ReconError(f"Dagster failed; its output is in {home / 'demo.log'}")
    at_the_desk = morning.spend(folder, made.dates)
    control = Control(workspace.var)
    days = control.days()
    if as_json:
        shown.print_days(days, as_json=True)
        for name, password in at_the_desk.passwords.items():
            note(f"{name} signs in with {password}")
    else:
        bills = [day for day in days if workspace.scopes[day.scope].matcher == "channel"]
        shown.print_days(bills, as_json=False)
        shown.print_differences(control, bills, limit=50)
        shown.print_differences(control, [day for day in days if day not in bills], limit=50)
        booked, refund = at_the_desk.booked, at_the_desk.refund
        say()
        say("At the desk", "bold")
        say(f"{booked.id}: a lost callback on {booked.order_id} was booked, and is {booked.state}.")
        amount = f"{money(refund.amount, refund.currency)} {refund.currency}"
        needs = "it needs one more, and a channel's API, which the demo lacks"
        say(f"{refund.ticket_id}: {refund.signers[0]} asked to refund {amount}; {needs}.")
        say()
        say("In the console (recon serve, or recon up)", "bold")
        for name, password in at_the_desk.passwords.items():
            say(f"{name} signs in with {password}")
        recon = shlex.quote(str(Path(sys.argv[0]).resolve())) if not shutil.which("recon") else "recon"
        note("")
        note(f"Next: cd {shlex.quote(str(folder))}")
        for suggestion in at_the_desk.suggestions + made.suggestions:
            note(f"  {suggestion.replace('recon ', f'{recon} ', 1)}")
