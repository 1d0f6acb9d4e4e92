"""What every part of the desk works with: a run, its clock, and audited transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from recon import channels
from recon.channels.contract import Caller
from recon.channels.payments import PaymentsApi
from recon.model.errors import NotAllowedError
from recon.model.kinds import Role
from recon.model.oversight import RECON, User
from recon.model.scope import Scope
from recon.store.control import Control
from recon.store.journal import Journal, Reader
from recon.store.run import Lease, Run


@dataclass(frozen=True)
class Desk:
    run: Run

    @property
    def control(self) -> Control:
        return self.run.control

    @property
    def now(self) -> datetime:
        return self.run.clock().astimezone(UTC)

    @property
    def scopes(self) -> dict[str, Scope]:
        return self.run.workspace.scopes

    def scope(self, key: str) -> Scope:
        return self.run.workspace.select([key])[0]

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with self.control.engine.connect() as connection:
            yield Reader(connection)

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
            yield journal

    def channel(self, scope: Scope) -> PaymentsApi | None:
        if not (settings := scope.payments_api):
            return None
        caller = Caller(
            self.run.workspace.root, self.run.clock, scope.account, scope.sub_account, scope.token_env
        )
        return self.run.keep(f"payments {scope.key}", lambda: channels.connect_payments(settings, caller))
