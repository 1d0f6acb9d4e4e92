"""What Recon says to people, in their language."""

from dataclasses import dataclass
from functools import cache, cached_property
from gettext import GNUTranslations
from importlib.resources import files
from io import BytesIO
from typing import Literal, get_args

import jinja2
from babel.messages import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from recon.model.money import to_major
from recon.words.names import LABELS, MEANINGS
from recon.words.sentences import Sentences

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
SENTENCES = "sentences.po"


@dataclass(frozen=True)
class Words:
    language: Language
    translations: GNUTranslations

    def gettext(self, text: str) -> str:
        return self.translations.gettext(text)

    def name(self, code: str | None, sort: str | None = None) -> str:
        """A code's label. `sort`, a key of LABELS, chooses between the meanings of one like `closed`."""
        for each in (sort, *LABELS) if sort else LABELS:
            if code in LABELS[each]:
                return self.translations.pgettext(each, LABELS[each][code])
        return (code or "").replace("_", " ")

    def explain(self, category: str) -> str:
        """Empty for a category that is named after one of the user's own documents."""
        return self.translations.pgettext("meaning", MEANINGS[category]) if category in MEANINGS else ""

    def sentence(self, text: str | None) -> str:
        """One of the engine's messages, which are written in English."""
        return self._sentences.translate(text or "")

    @cached_property
    def _sentences(self) -> Sentences:
        messages = catalogs(self.language).get(SENTENCES, ())
        return Sentences({str(each.id): str(each.string) for each in messages if each.id}, self.name)


@cache
def of(language: Language) -> Words:
    merged, compiled = Catalog(language, fuzzy=False), BytesIO()
    for name, catalog in catalogs(language).items():
        for message in catalog if name != SENTENCES else ():
            if message.id:
                merged[message.id] = message
    write_mo(compiled, merged)
    compiled.seek(0)
    return Words(language, GNUTranslations(compiled))


@cache
def catalogs(language: Language) -> dict[str, Catalog]:
    """A language's .po files by name. They are read as they are, so nothing has to be built."""
    paths = () if language == "en" else files(__name__).joinpath(language).iterdir()
    return {
        path.name: read_po(BytesIO(path.read_bytes()), language, abort_invalid=True)
        for path in sorted(paths, key=lambda path: path.name)
        if path.name.endswith(".po")
    }


@cache
def environment(package: str, language: Language) -> jinja2.Environment:
    """For the package's `templates` folder. What `_()` is given counts as markup, and its values as text."""
    words = of(language)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.i18n"],
    )
    templates.policies["ext.i18n.trimmed"] = True
    templates.install_gettext_translations(words.translations, newstyle=True)  # type: ignore[attr-defined]
    templates.filters.update(
        name=words.name, explain=words.explain, sentence=words.sentence, money=money, number=number
    )
    templates.globals["language"] = language
    return templates


def money(amount_minor: int | None, currency: str) -> str:
    return "" if amount_minor is None else f"{to_major(amount_minor, currency):,}"


def number(count: int | None) -> str:
    return "" if count is None else f"{count:,}"
