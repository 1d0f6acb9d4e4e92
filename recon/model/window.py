"""A business date as a span of time."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo


@dataclass(frozen=True)
class Window:
    """From `start` up to, and not including, `end`: 23 or 25 hours when the clocks change."""

    business_date: date
    timezone: str

    @property
    def start(self) -> datetime:
        return self._midnight(self.business_date)

    @property
    def end(self) -> datetime:
        return self._midnight(self.business_date + timedelta(1))

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), ZoneInfo(self.timezone)).astimezone(UTC)
