"""Translate the engine's English messages by templates, in time linear in their length.

A placeholder takes any text and keeps it, but for these:
- `{why}` and `{more}` are messages themselves, and are translated in turn;
- one named after a sort of names.py, such as `{role}`, takes only that sort's codes and gives their labels;
- `{word}` takes no spaces, so that a short template does not claim what a person wrote.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from recon.words.names import LABELS

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_SOURCE = re.compile(r"\w+: ")
_NEXT_SOURCE = re.compile(f"; (?={_SOURCE.pattern})")
_NESTED = ("why", "more")
_DEEPEST = 6


@dataclass(frozen=True)
class Template:
    texts: list[str]
    """Before, between and after the placeholders."""
    names: list[str]
    translation: str

    @classmethod
    def of(cls, english: str, translation: str) -> "Template":
        parts = _PLACEHOLDER.split(english)
        return cls(parts[::2], parts[1::2], translation)

    @property
    def is_glue(self) -> bool:
        """It has only punctuation, and so says nothing of whose message this is."""
        return not any(map(str.isalpha, "".join(self.texts)))

    def match(self, text: str) -> dict[str, str] | None:
        """Each placeholder takes as little as it can, and nothing is tried twice."""
        first, *between, last = self.texts
        if not (text.startswith(first) and text.endswith(last)):
            return None
        values, start, end = [], len(first), len(text) - len(last)
        for piece in between:
            if (found := text.find(piece, start, end)) < 0:
                return None
            values.append(text[start:found])
            start = found + len(piece)
        taken = dict(zip(self.names, [*values, text[start:end]], strict=True))
        # What stands before a colon is a place, which another template takes off first.
        has_place = not first and ": " in taken[self.names[0]]
        return taken if not has_place and all(map(_fits, taken, taken.values())) else None


class Sentences:
    def __init__(self, translations: Mapping[str, str], name: Callable[[str, str], str]) -> None:
        self._name = name
        self._whole = {text: said for text, said in translations.items() if not _PLACEHOLDER.search(text)}
        templates = (Template.of(*pair) for pair in translations.items() if pair[0] not in self._whole)
        self._templates = sorted(templates, key=lambda t: 0 if t.is_glue else -len("".join(t.texts)))

    def translate(self, text: str) -> str:
        """A day's reason has a message for each source, after its name."""
        parts = _NEXT_SOURCE.split(text) if _SOURCE.match(text) else [text]
        said = [self._one(part, _DEEPEST) for part in parts]
        return text if said == parts else "；".join(said)

    def _one(self, text: str, depth: int) -> str:
        if text in self._whole or not depth:
            return self._whole.get(text, text)
        for template in self._templates:
            if taken := template.match(text):
                return self._filled(template, taken, depth) or text
        return text

    def _filled(self, template: Template, taken: dict[str, str], depth: int) -> str | None:
        nested = {name: self._one(taken[name], depth - 1) for name in _NESTED if name in taken}
        if template.is_glue and nested and nested.items() <= taken.items():
            return None
        labels = {sort: self._name(code, sort) for sort, code in taken.items() if sort in LABELS}
        return template.translation.format_map(taken | labels | nested)


def _fits(name: str, value: str) -> bool:
    if name in LABELS:
        return value in LABELS[name]
    return bool(value) and not (name == "word" and " " in value)
