"""What a reason quotes from a file may be a customer's."""

import re


def without_quotes(reason: str | None) -> str | None:
    return reason and re.sub(r"(?s)(?<!\w)['\"].*['\"]", "'•••'", reason)
