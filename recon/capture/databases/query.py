"""A user's SQL: one statement, and the places of its named parameters."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from recon.model.errors import UsageError

STARTS, ENDS = ("start", "start_epoch"), ("end", "end_epoch")
_WINDOW = "write it as in `paid_at >= :start AND paid_at < :end`, which also suits a date column"
_PARAMETER = re.compile(r"(?<![:\w\]]):([A-Za-z_]\w*)")
_BETWEEN_CONDITIONS = re.compile(r"\b(?:and|or|where|on|having|select|from|when|then|else)\b", re.IGNORECASE)
_EQUALITY = re.compile(r"(?<![<>])=(?!>)|<=>|\b(?:in|like)\b", re.IGNORECASE)
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)")


@dataclass(frozen=True)
class Query:
    text: str
    code: str
    """The text with its comments and quoted parts blanked, each character in its place."""

    @classmethod
    def parse(cls, setting: str, text: str, not_code: re.Pattern[str], allowed: Collection[str]) -> Self:
        """`not_code` finds quoted parts, and comments in its group of that name."""
        code = not_code.sub(lambda part: (" " if part["comment"] else "_") * len(part[0]), text)
        code = code.rstrip("; \t\r\n")
        query = cls(text[: len(code)], code)
        if re.search(r"""['"`()]|/\*""", query.outermost):
            raise UsageError(f"{setting} has a quote, bracket or comment without its other half")
        if ";" in code:
            raise UsageError(f"{setting} must be one SELECT, and has several statements")
        if unknown := sorted(query.parameters.difference(allowed)):
            known = ", ".join(f":{name}" for name in allowed) or "none"
            remedy = f". For a day, {_WINDOW}" if unknown[0] == "date" else ""
            raise UsageError(f"{setting} has :{unknown[0]}, but its parameters here are {known}{remedy}")
        return query

    @property
    def parameters(self) -> set[str]:
        return set(_PARAMETER.findall(self.code))

    @property
    def outermost(self) -> str:
        """The code without all that stands in brackets."""
        code, count = self.code, 1
        while count:
            code, count = _INNERMOST_BRACKETS.subn(" ", code)
        return code

    def require_window(self) -> None:
        """The rows must be all those of a range, so that a wider range finds those of any date."""
        if self.parameters.isdisjoint(STARTS) or self.parameters.isdisjoint(ENDS):
            raise UsageError(f"query must pick the day by both ends of its window; {_WINDOW}")
        for condition in _BETWEEN_CONDITIONS.split(self.code):
            if _EQUALITY.search(condition) and {*STARTS, *ENDS} & set(_PARAMETER.findall(condition)):
                raise UsageError(
                    f"query tests its window for equality, which hides records of other dates; {_WINDOW}"
                )
        if re.search(r"(?<!\.)\b(?:limit|offset|fetch)\s+(?:\d|first|next)", self.outermost, re.IGNORECASE):
            raise UsageError(
                "query limits its rows, so a part of a day would look like the whole; remove that"
            )

    def before(self, name: str) -> list[str]:
        """For each use of a parameter, the text that leads up to it."""
        return [self.text[: use.start()] for use in _PARAMETER.finditer(self.code) if use[1] == name]

    def bind(self, literals: Mapping[str, str]) -> str:
        pieces, position = [], 0
        for use in _PARAMETER.finditer(self.code):
            pieces += [self.text[position : use.start()], literals[use[1]]]
            position = use.end()
        return "".join(pieces) + self.text[position:]
