"""Recognise the JSON that an API's capture hands over."""

import re
from pathlib import Path

from recon.formats.contract import Expected
from recon.formats.readers import text
from recon.model.errors import IncompleteError


def check_signature(path: Path, expected: Expected, signature: re.Pattern[str], wanted: str) -> None:
    """An empty capture is a day without activity. With no day in question, it is no sign of a format."""
    start = text.head(path).strip()
    if not signature.match(start) and (start or not expected.business_date):
        found = f"begins {start[:120]!r}" if start else "is empty"
        raise IncompleteError(f"found none of {wanted}; the file {found}", 1)
