"""`recon serve`."""

import socket

import click

from recon.cli import options
from recon.model.errors import UsageError

PORT = 8300


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=PORT, show_default=True, help="0 picks one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--dagster-url", default="http://127.0.0.1:3000", show_default=True, help="For links to it.")
@options.workspace_option
def serve(*, port: int, host: str, dagster_url: str) -> None:
    """Serve the console, the API, metrics and the endpoint for events.

    Approved actions are sent by `recon work`, which `recon up` runs every minute.
    """
    import uvicorn

    from recon.cli.output import note
    from recon.web import app

    served = app.build(options.open_workspace(), dagster_url)
    config = uvicorn.Config(served, log_config=None, ws="none", server_header=False)
    is_v6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"{error.strerror}; choose another --port or --host") from None
    with listener:
        # Or a small reply waits for the client's delayed acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        note(f"Listening on http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
