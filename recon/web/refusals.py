"""The engine's errors as HTTP statuses."""

from recon.model.errors import NotAllowedError, NotFoundError, ReconError, RoleError, UsageError
from recon.web.service import BusyError

_STATUSES = (
    (NotFoundError, 404),
    (RoleError, 403),
    (NotAllowedError, 409),
    (UsageError, 422),
    (BusyError, 429),
)


def status_of(error: ReconError) -> int:
    return next((status for sort, status in _STATUSES if isinstance(error, sort)), 503)
