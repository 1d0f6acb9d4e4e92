"""The rule table of the `lifecycle` matcher: documents, their states, and which states go together."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recon.model.kinds import SIDES
from recon.model.settings import Days, OneOrMore, Settings

ABSENT = "-"
MAX_COMBINATIONS = 100_000

Word = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
States = tuple[str, ...]


class Document(Settings):
    name: Word
    states: Annotated[tuple[Word, ...], Field(min_length=1, max_length=30)]
    """In the order in which they come."""
    transitions: dict[Word, OneOrMore] = {}
    default_state: Word | None = None
    """Of every row, when its source has no state column."""
    unfinished: tuple[Word, ...] = ()
    """States in which it may stay only for its lag."""
    void: tuple[Word, ...] = ()
    """States in which another document may take its place."""

    @model_validator(mode="after")
    def _names_only_its_own_states(self) -> Self:
        onward = [state for states in self.transitions.values() for state in states]
        for state in (*self.transitions, *onward, *self.unfinished, *self.void, self.default_state):
            if state and state not in self.states:
                raise ValueError(f"{state} is not one of the states of {self.name}")
        return self

    def reachable(self, state: str) -> set[str]:
        """Exports miss the states that a document passed through between two of them."""
        reached, frontier = set(), [state]
        while frontier:
            if (current := frontier.pop()) not in reached:
                reached.add(current)
                frontier += self.transitions.get(current, ())
        return reached


@dataclass(frozen=True)
class Verdict:
    category: str
    level: int
    """The place in the chain of the document that it is about."""
    expected: str
    is_latent: bool = False
    """Nothing is wrong until the document's lag is over."""


class Lifecycle(Settings):
    preset: Literal["vouchers", "orders"] | None = None
    documents: Annotated[tuple[Document, ...], Field(min_length=2, max_length=12)]
    combinations: Annotated[tuple[tuple[OneOrMore, ...], ...], Field(min_length=1)]
    lag_days: dict[Word, Days] = {}
    amounts_differ: tuple[Word, ...] = ()
    """Documents whose amount is not that of the ones before them, as after a commission."""
    actions: dict[str, Literal["create_payment", "create_order", "adjust_amount"]] = {}

    @model_validator(mode="before")
    @classmethod
    def _starts_from_a_preset(cls, table: Any) -> Any:
        if not isinstance(table, dict) or ("documents" in table and "preset" not in table):
            return table
        preset = _presets().get(str(table.get("preset", "vouchers")), {})
        lags = table.get("lag_days", {})
        return (
            preset
            | table
            | {"lag_days": preset.get("lag_days", {}) | lags if isinstance(lags, dict) else lags}
        )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.names)) < len(self.names) or set(self.names) & set(SIDES):
            raise ValueError("each document needs a name of its own, other than bill and local")
        for name in (*self.lag_days, *self.amounts_differ):
            if name not in self.names:
                raise ValueError(f"{name} is not one of the documents {', '.join(self.names)}")
        for number, combination in enumerate(self.combinations, 1):
            if len(combination) != len(self.documents):
                raise ValueError(f"combination {number} needs a state, or a list of them, for each document")
            for document, states in zip(self.documents, combination, strict=True):
                if unknown := set(states) - {ABSENT, *document.states}:
                    raise ValueError(f"combination {number}: {unknown.pop()} is no state of {document.name}")
        if sum(prod(map(len, combination)) for combination in self.combinations) > MAX_COMBINATIONS:
            raise ValueError(f"the combinations may spell out at most {MAX_COMBINATIONS:,} of states")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(document.name for document in self.documents)

    @property
    def legal(self) -> list[States]:
        return list(dict.fromkeys(states for each in self.combinations for states in product(*each)))

    def verdict(self, states: States, legal: list[States]) -> Verdict | None:
        """On a chain's states, with ABSENT for each document that it lacks."""
        present = [level for level, state in enumerate(states) if state != ABSENT]
        if states in legal:
            for level in present:
                if states[level] in (document := self.documents[level]).unfinished:
                    onward = " or ".join(document.transitions.get(states[level], ()))
                    return Verdict(f"missing_{document.name}", level, onward, is_latent=True)
            return None

        def distance(other: States) -> tuple[int, int]:
            clashes = sum(states[level] != other[level] for level in present)
            return clashes, sum(ours != theirs for ours, theirs in zip(states, other, strict=True))

        nearest = min(legal, key=distance)
        level = next(
            n for n in (present if distance(nearest)[0] else range(len(states))) if states[n] != nearest[n]
        )
        category = "state_conflict" if distance(nearest)[0] else f"missing_{self.names[level]}"
        return Verdict(category, level, self.describe(nearest))

    def describe(self, states: States) -> str:
        named = zip(self.names, states, strict=True)
        return ", ".join(f"no {name}" if state == ABSENT else f"{name} {state}" for name, state in named)


@cache
def _presets() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("presets.toml").read_text(encoding="utf-8"))
