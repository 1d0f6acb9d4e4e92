"""The words and marks that a report's tables share."""

from collections.abc import Collection
from functools import cache

from recon import words
from recon.reports.findings import Line
from recon.reports.tables import Badge, Tone

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("matched", "closed", "complete"), "good"),
    "incomplete": "bad",
    "not_run": "quiet",
}


class Wording:
    def __init__(self, language: words.Language) -> None:
        self.words = words.of(language)
        self.name = cache(self.words.name)

    def __call__(self, text: str, **values: object) -> str:
        """In a context of their own, since a short label may mean something else in the console."""
        return self.words.translations.pgettext("report", text) % values

    def badge(self, code: str, sort: str) -> Badge:
        return Badge(self.name(code, sort), _TONES.get(code, "warning"))

    def basis(self, lines: Collection[Line], is_in_doubt: bool = False) -> Badge:
        """What stands beside any figure over these days."""
        _ = self
        if is_in_doubt or any(line.is_provisional for line in lines):
            return Badge(_("Provisional"), "warning")
        return Badge(_("Signed off") if all(line.closing_id for line in lines) else _("Firm"), "good")
