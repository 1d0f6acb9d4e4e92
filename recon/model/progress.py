"""How long work tells whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
# Takes a description and the amount of work, if that is known.
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextmanager
def silent(_description: str, _total: int | None) -> Iterator[Advance]:
    yield lambda _done: None
