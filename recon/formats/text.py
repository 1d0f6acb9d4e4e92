"""Bytes to UTF-8 text."""

import shutil
from pathlib import Path
from uuid import uuid4

from recon.model.errors import IncompleteError

_BLOCK_BYTES = 1 << 20


def decoded(path: Path, encoding: str | None, scratch: Path) -> Path:
    if encoding in (None, "utf-8"):
        return path
    recoded = scratch / uuid4().hex
    try:
        with (
            path.open(encoding=encoding, newline="") as text,
            recoded.open("w", encoding="utf-8", newline="") as file,
        ):
            shutil.copyfileobj(text, file, _BLOCK_BYTES)
    except UnicodeError as error:
        raise IncompleteError(f"this is not {encoding} text, as `encoding` says ({error})") from error
    return recoded
