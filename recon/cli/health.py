"""`recon health`."""

import click

from recon.cli import options

EXIT_UNHEALTHY = 1


@click.command()
@options.json_option
@options.workspace_option
def health(*, as_json: bool) -> int:
    """Check that nothing has stopped, for an outside monitor.

    Exits 0 when all is well, and 1 when a check fails. It changes nothing, and needs no Dagster.
    """
    from recon.cli.output import print_json, print_table
    from recon.pipeline.health import visit
    from recon.store.run import utc_now

    checks = visit(options.open_workspace(), utc_now)
    columns = ("check", "result", "detail")
    rows = [(check.name, "problem" if check.problem else "ok", check.problem) for check in checks]
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        print_table(columns, rows, wrapped=["detail"])
    return EXIT_UNHEALTHY if any(check.problem for check in checks) else 0


COMMANDS: tuple[click.Command, ...] = (health,)
