"""The stored pages of a source's day. A reading is all its pages from the first to the last."""

from datetime import date, datetime
from uuid import uuid4

from sqlalchemy import delete, func, insert, select

from recon.model.day import Record
from recon.model.errors import LeaseLostError
from recon.store.backend import StoreError
from recon.store.run import Lease, Run
from recon.store.schema import pages

_COMMIT_TRIES = 3


class Checkpoint(Record):
    sha256: str
    fetched_at: datetime
    keys: str | None
    """A digest of its rows' keys. None if it has no rows."""
    next_cursor: str | None
    total: int | None
    part: str


class Checkpoints:
    """The reading that an earlier run left unfinished, or else a new one."""

    def __init__(self, run: Run, lease: Lease | None, source: str, day: date) -> None:
        if lease is None:
            raise ValueError("pages are stored only under a lease")
        self._run, self._lease = run, lease
        key = {"source": source, "business_date": day}
        with run.control.engine.connect() as connection:
            self._reading = connection.scalar(select(func.max(pages.c.reading)).filter_by(**key)) or 1
            if (latest := run.control.latest_snapshot(source, day)) and self.stamp in latest.stamps:
                self._reading += 1
            self._key = key | {"reading": self._reading}
            query = select(pages.c.record).filter_by(**self._key).order_by(pages.c.number)
            self.pages = [Checkpoint.model_validate_json(record) for record in connection.scalars(query)]

    @property
    def stamp(self) -> str:
        """The snapshot that has this stamp ends the reading."""
        return f"reading {self._reading}"

    @property
    def cursor(self) -> str | None:
        return self.pages[-1].next_cursor if self.pages else None

    def body(self, page: Checkpoint) -> bytes:
        with self._run.lake.open_raw(page.sha256) as file:
            return file.read()

    def add(self, body: bytes, **facts: object) -> None:
        """Store a page's bytes. Then record it, and so advance the cursor, in one transaction."""
        draft = self._run.scratch / uuid4().hex
        draft.write_bytes(body)
        raw = self._run.lake.archive(draft, "", self._run.scratch)
        draft.unlink()
        page = Checkpoint.model_validate(facts | {"sha256": raw.sha256, "fetched_at": self._run.clock()})
        for tries_left in reversed(range(_COMMIT_TRIES)):
            try:
                self._commit(page)
                break
            except StoreError:
                if not tries_left:
                    raise
        self.pages.append(page)

    def abandon(self) -> None:
        with self._run.fenced(self._lease) as connection:
            connection.execute(delete(pages).filter_by(**self._key))

    def _commit(self, page: Checkpoint) -> None:
        number, record = len(self.pages) + 1, page.model_dump_json()
        with self._run.fenced(self._lease) as connection:
            newest = select(pages).filter_by(**self._key).order_by(pages.c.number.desc()).limit(1)
            last = connection.execute(newest).first()
            if last and (last.number, last.record) == (number, record):
                return  # The last try was committed, and only its reply was lost.
            if (last.number if last else 0) != number - 1:
                raise LeaseLostError(f"another run has moved the cursor of {self._lease.name}")
            connection.execute(
                insert(pages).values(**self._key, number=number, run_id=self._run.id, record=record)
            )
