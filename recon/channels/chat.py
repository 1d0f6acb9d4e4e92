"""Plain text to mail and chat services, through Apprise."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from recon.channels.transfer import URL_LOGGERS
from recon.model.errors import UnreachableError, UsageError
from recon.model.settings import secret


def notify(variable: str, title: str, body: str, is_urgent: bool) -> None:
    """Sends to each URL in the variable, and to none if one of them is malformed."""
    from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

    services = Apprise(asset=AppriseAsset(async_mode=False, http_redirects=False))
    with _unlogged():
        if not services.add(secret(variable)) or not len(services):
            raise UsageError(f"{variable} must hold Apprise URLs, such as slack://… or mailtos://…")
        urgency = NotifyType.FAILURE if is_urgent else NotifyType.WARNING
        if not services.notify(body, title, urgency, NotifyFormat.TEXT):
            raise UnreachableError(f"a service in {variable} did not take the message")


@contextmanager
def _unlogged() -> Iterator[None]:
    """The URLs are secrets, and Apprise logs them and what the servers say of them."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("apprise", *URL_LOGGERS)):
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        yield
