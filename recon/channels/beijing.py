"""When the mainland's channels have a day's bill."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from recon.model.errors import NotArrivedError

BEIJING = ZoneInfo("Asia/Shanghai")
READY_AT = time(10)


def check_due(channel: str, day: date, now: datetime) -> None:
    """Before this hour, "there is no bill" says nothing about the day."""
    due = datetime.combine(day + timedelta(1), READY_AT, BEIJING)
    if now < due:
        raise NotArrivedError(f"{channel} has the bill of {day} from {due:%Y-%m-%d %H:%M} Beijing time")
