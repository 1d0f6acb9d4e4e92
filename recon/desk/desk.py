"""What every part of the desk works with: a run, its clock, and audited transactions."""

import fnmatch
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from recon import channels
from recon.channels.contract import Caller
from recon.channels.payments import PaymentsApi
from recon.model.errors import NotAllowedError, NotFoundError
from recon.model.kinds import Role
from recon.model.oversight import RECON, User
from recon.model.scope import Scope
from recon.store.control import Control
from recon.store.journal import Journal, Reader
from recon.store.run import Lease, Run
from recon.store.workspace import some_of


@dataclass(frozen=True)
class Desk:
    run: Run
    user: User | None = None
    """For whom it reads. Without one, it reads everything."""

    @property
    def control(self) -> Control:
        return self.run.control

    @property
    def now(self) -> datetime:
        return self.run.clock().astimezone(UTC)

    @cached_property
    def scopes(self) -> dict[str, Scope]:
        scopes = self.run.workspace.scopes
        if not self.user or self.user.merchants is None:
            return scopes
        return {key: scope for key, scope in scopes.items() if scope.merchant in self.user.merchants}

    def scope(self, key: str) -> Scope:
        if key not in self.scopes:
            raise NotFoundError(f"there is no scope {key}; there are {some_of(self.scopes)}")
        return self.scopes[key]

    def matching(self, globs: Sequence[str]) -> list[str]:
        """The keys of these scopes. A merchant's or a channel's name stands for all its scopes."""
        found = []
        for glob in globs:
            spellings = [glob] if "/" in glob else [f"{glob}/*", f"*/{glob}/*"]
            matches = (fnmatch.filter(self.scopes, spelling) for spelling in spellings)
            found += next(filter(None, matches), []) or [self.scope(glob).key]
        return list(dict.fromkeys(found))

    def matching_or_all(self, globs: Sequence[str]) -> list[str]:
        return self.matching(globs) or list(self.scopes)

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with self.control.engine.connect() as connection:
            yield Reader(connection, self.user)

    @contextmanager
    def change(self, actor: str = RECON, lease: Lease | None = None) -> Iterator[Journal]:
        with self.run.fenced(lease) if lease else self.control.writer.begin() as connection:
            journal = Journal(connection, actor, self.now)
            yield journal
            journal.flush()

    @contextmanager
    def decide(self, user: User, role: Role, why: str) -> Iterator[Journal]:
        """A person's change: all of it or none, by someone who has the role now, and with a reason."""
        if not why.strip():
            raise NotAllowedError("give a reason")
        with self.change(user.id) as journal:
            current = journal.again(user)
            if current.token_sha256 != user.token_sha256:
                raise NotAllowedError(f"the token of {user.id} is no longer valid")
            current.must_be(role)
            journal.user = current
            yield journal

    def channel(self, scope: Scope) -> PaymentsApi | None:
        if not (settings := scope.payments_api):
            return None
        caller = Caller(
            self.run.workspace.root, self.run.clock, scope.account, scope.sub_account, scope.token_env
        )
        return self.run.keep(f"payments {scope.key}", lambda: channels.connect_payments(settings, caller))
