"""`recon init`, `doctor` and `inspect`."""

from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from recon import formats
from recon.cli import options
from recon.model.errors import UsageError


@click.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--start",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DATE",
    help="The first business date.  [default: yesterday]",
)
@options.workspace_option
def init(*, folder: Path | None, start: datetime | None) -> None:
    """Make a workspace: a recon.toml to edit, and its inbox folders."""
    from recon.cli.output import note
    from recon.store.config import CONFIG
    from recon.store.workspace import locate

    root = locate(folder or options.workspace_folder())
    config = root / CONFIG
    if config.exists():
        raise UsageError(f"{config} already exists")
    for inbox in ("wechat", "local"):
        (root / "inbox" / inbox).mkdir(parents=True, exist_ok=True)
    first = (start or datetime.now(UTC) - timedelta(days=1)).date()
    template = Template(files(__package__).joinpath("recon.template.toml").read_text(encoding="utf-8"))
    config.write_text(template.substitute(start=first), encoding="utf-8")
    note(f"Wrote {config}. Edit it, put a bill and an export in {root / 'inbox'}, then: recon doctor")


@click.command()
@options.json_option
@options.workspace_option
def doctor(*, as_json: bool) -> int:
    """Check recon.toml, and try each source on its newest day.

    Exits 2 if the configuration is wrong, and 3 if a source has a problem or a variable is unset.
    """
    from recon.cli.output import print_json, progress_bars, say
    from recon.pipeline.doctor import examine

    with progress_bars() as progress:
        findings = list(examine(options.open_workspace(), datetime.now(UTC), progress))
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            say(
                f"{finding.result:8}{finding.subject}: {finding.detail}",
                "red" if finding.result == "problem" else "",
            )
    return options.EXIT_NOT_COMPLETE if any(finding.result == "problem" for finding in findings) else 0


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--format", "format_name", metavar="NAME", help="[default: recognised from the header]")
@click.option("--currency", help="For a table that has no currency column.")
@click.option("--encoding", help="[default: recognised]")
@click.option("--password-env", metavar="VARIABLE", help="The variable that holds a workbook's password.")
@options.json_option
def inspect(
    *,
    file: Path,
    format_name: str | None,
    currency: str | None,
    encoding: str | None,
    password_env: str | None,
    as_json: bool,
) -> int:
    """Read one file, with no workspace. Exits 3 if it is not complete."""
    from recon.cli.output import money, print_json, print_table, progress_bars, say
    from recon.formats.contract import Expected
    from recon.model.dialect import Dialect, known_encoding
    from recon.model.money import known_currency
    from recon.model.settings import variable
    from recon.pipeline.inspection import inspect_file

    try:
        format_name = format_name and formats.check_name(format_name)
        dialect = Dialect(
            encoding=encoding and known_encoding(encoding),
            password_env=password_env and variable(password_env),
        )
        expected = Expected(currency=currency and known_currency(currency), dialect=dialect)
    except ValueError as error:
        raise UsageError(str(error)) from None
    with progress_bars() as progress, progress(file.name, None):
        found = inspect_file(file, format_name, expected)
    sums: dict[tuple[str, str], Counter[str]] = {}
    for total in found.totals:
        sums.setdefault((total.currency, total.kind), Counter()).update(
            count=total.count, amount=total.amount, fee=total.fee
        )
    if as_json:
        totals = [{"currency": code, "kind": kind, **figures} for (code, kind), figures in sums.items()]
        print_json(
            {
                "format": found.format,
                "complete": not found.reason,
                "reason": found.reason,
                "rows": found.rows,
                "totals": totals,
            }
        )
    else:
        verdict = "incomplete" if found.reason else "complete"
        say(f"{file.name}: {found.format or 'unknown format'}, {found.rows:,} rows, {verdict}", "bold")
        if sums:
            rows = [
                (code, kind, s["count"], money(s["amount"], code), money(s["fee"], code))
                for (code, kind), s in sums.items()
            ]
            print_table(("currency", "kind", "count", "amount", "fee"), rows)
        for line in filter(None, [found.reason, *found.notes]):
            say(line)
    return options.EXIT_NOT_COMPLETE if found.reason else 0
