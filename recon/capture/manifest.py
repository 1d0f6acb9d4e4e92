"""A manifest is the sender's own word on what it sent: rows, amount, digest, and which parts."""

import json
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from recon.formats.contract import Expected
from recon.model.day import Total
from recon.model.errors import IncompleteError
from recon.model.money import to_major
from recon.model.settings import Settings

MAX_BYTES = 1 << 20


class Proof(Settings):
    rows: int | None = None
    amount: Decimal | dict[str, Decimal] | None = None
    sha256: str | None = None
    sha1: str | None = None

    def check_digests(self, digests_of: Callable[[str], set[str]]) -> None:
        for algorithm, stated in (("sha256", self.sha256), ("sha1", self.sha1)):
            if stated is not None and stated.lower() not in digests_of(algorithm):
                raise IncompleteError(
                    f"its {algorithm} is not the {stated} that its sender states; it is cut or altered"
                )

    def check_totals(self, totals: Sequence[Total]) -> None:
        rows = sum(total.count for total in totals)
        if self.rows is not None and rows != self.rows:
            raise IncompleteError(f"the manifest states {self.rows} rows, but there are {rows}")
        sums: dict[str, Decimal] = {}
        for total in totals:
            sums[total.currency] = sums.get(total.currency, 0) + to_major(total.amount, total.currency)
        if isinstance(self.amount, Decimal) and len(sums) > 1:
            raise IncompleteError('the rows have several currencies; state amount as {"CNY": "1.00", …}')
        stated = dict.fromkeys(sums or [""], self.amount) if isinstance(self.amount, Decimal) else self.amount
        for currency in sorted({*stated, *sums}) if stated is not None else ():
            if (found := sums.get(currency, 0)) != (wanted := (stated or {}).get(currency, 0)):
                raise IncompleteError(
                    f"the manifest states an amount of {wanted} {currency}, but the rows come to {found}"
                )


class Part(Proof):
    name: str


class Manifest(Proof):
    business_date: date | None = Field(None, alias="date")
    account: str | None = None
    files: tuple[Part, ...] = ()

    @model_validator(mode="after")
    def _proves_something(self) -> Self:
        if self.files and (self.sha256 or self.sha1):
            raise ValueError("with `files`, each file has its own digest")
        if not self.files and all(getattr(self, name) is None for name in Proof.model_fields):
            raise ValueError("it states none of rows, amount, sha256, sha1 and files")
        if len({part.name for part in self.files}) < len(self.files):
            raise ValueError("it lists a file twice")
        return self

    @property
    def states_totals(self) -> bool:
        return any(proof.rows is not None or proof.amount is not None for proof in (self, *self.files))

    @classmethod
    def read(cls, path: Path, expected: Expected) -> "Manifest":
        if path.stat().st_size > MAX_BYTES:
            raise IncompleteError(f"a manifest may have at most {MAX_BYTES:,} bytes")
        try:
            manifest = cls.model_validate(json.loads(path.read_bytes(), parse_float=Decimal))
        except json.JSONDecodeError as error:
            raise IncompleteError(f"the manifest is not JSON ({error.msg})", error.lineno) from error
        except ValidationError as error:
            first = error.errors()[0]
            raise IncompleteError(
                f"the manifest is wrong: {'.'.join(map(str, first['loc']))} {first['msg']}"
            ) from error
        except (ValueError, RecursionError) as error:
            raise IncompleteError(f"the manifest is not JSON ({error})") from error
        for stated, wanted in (
            (manifest.business_date, expected.business_date),
            (manifest.account, expected.account),
        ):
            if stated and wanted and stated != wanted:
                raise IncompleteError(f"the manifest is for {stated}, not {wanted}")
        return manifest
