"""`recon backup`, `recon restore` and `recon prune`."""

from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from recon.cli import options

if TYPE_CHECKING:
    from recon.store.backup import Manifest

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("folder", type=_FOLDER)
@click.option(
    "--link-to",
    type=_FOLDER,
    metavar="EARLIER",
    help="An earlier backup on the same file system. Files that it has take no more room.",
)
@options.json_option
@options.workspace_option
def backup(*, folder: Path, link_to: Path | None, as_json: bool) -> int:
    """Copy the store into a new FOLDER, while runs go on.

    Exits 1 if the backup was made, but the workspace had lost or altered a file.
    """
    from recon.cli.output import print_json, progress_bars, say
    from recon.store.backup import Backup, make
    from recon.store.run import utc_now

    root, earlier = options.open_workspace().root, Backup.open(link_to) if link_to else None
    with progress_bars() as progress:
        made = make(root, folder, utc_now(), earlier, progress)
    if as_json:
        print_json(_facts(folder, made.manifest) | {"linked": made.linked, "findings": made.findings})
    else:
        for finding in made.findings:
            say(finding, "red")
        say(f"Made {_described(folder, made.manifest)}" + f", {made.linked:,} of them linked" * bool(link_to))
    return int(bool(made.findings))


@click.command()
@click.argument("folder", type=_FOLDER)
@click.option("--check", is_flag=True, help="Only verify the backup's files.")
@options.json_option
@options.workspace_option
def restore(*, folder: Path, check: bool, as_json: bool) -> None:
    """Make a workspace from the backup in FOLDER. Nothing is overwritten.

    Its store goes into PostgreSQL if RECON_DATABASE_URL is set. Stop the old workspace first.
    """
    from recon.cli.output import note, print_json, progress_bars, say
    from recon.store import restore as restoring
    from recon.store import views
    from recon.store.backup import Backup
    from recon.store.control import Control
    from recon.store.run import utc_now
    from recon.store.workspace import locate

    saved, root = Backup.open(folder), locate(options.workspace_folder())
    with progress_bars() as progress:
        if check:
            restoring.check(saved, progress)
        else:
            restoring.restore(saved, root, utc_now(), progress)
            views.refresh(Control(root / "var"))
    if as_json:
        print_json(_facts(folder, saved.manifest) | {"workspace": None if check else root})
    else:
        say(f"{'Verified' if check else 'Restored'} {_described(folder, saved.manifest)}")
    if not check:
        note(f"In {root}, run the days since then, and repeat any later pause or removal of a user.")


@click.command()
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
@click.option(
    "--compress-after",
    type=click.IntRange(0, 36_500),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="How long a raw file stays as it arrived.",
)
@options.json_option
@options.workspace_option
def prune(*, dry_run: bool, compress_after: int, as_json: bool) -> int:
    """Compress old raw files, and remove what was superseded a week ago, while runs go on.

    Evidence is never removed. Exits 1 if a raw file had been altered, and leaves that file as it is.
    """
    from recon.cli.output import print_json, progress_bars, say
    from recon.store.prune import Pruning
    from recon.store.run import Run

    with (
        Run.start(options.open_workspace(), options.started_by()) as run,
        run.lease("prune"),
        progress_bars() as progress,
    ):
        done = Pruning(run, is_dry=dry_run, progress=progress).prune(timedelta(compress_after))
    if as_json:
        print_json({"dry_run": dry_run} | asdict(done))
    else:
        for finding in done.findings:
            say(finding, "red")
        removed, compressed = ("Would remove", "Would compress") if dry_run else ("Removed", "Compressed")
        for what, tally in (
            (f"{removed} superseded files", done.superseded),
            (f"{removed} stale caches", done.caches),
            (f"{compressed} raw files", done.compressed),
        ):
            say(f"{what}: {_sized(tally.size_bytes, tally.files)}")
        say(f"{removed} old runs: {done.runs:,}")
        if not dry_run:
            say(f"Freed {done.freed_bytes / 1e6:,.1f} MB")
    return int(bool(done.findings))


def _sized(size_bytes: int, files: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB in {files:,} files"


def _facts(folder: Path, manifest: "Manifest") -> dict[str, object]:
    sizes = {"files": len(manifest.files), "size_bytes": manifest.size_bytes}
    return {"backup": folder.resolve(), "made_at": manifest.made_at, **sizes}


def _described(folder: Path, manifest: "Manifest") -> str:
    sizes = _sized(manifest.size_bytes, len(manifest.files))
    return f"{folder}, the backup of {manifest.made_at:%Y-%m-%d %H:%M:%S %Z}: {sizes}"


COMMANDS: tuple[click.Command, ...] = (backup, restore, prune)
