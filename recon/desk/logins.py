"""Passwords, and the console's sessions."""

import hashlib
import secrets
from datetime import timedelta
from functools import cache
from threading import Semaphore

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, insert, select

from recon.desk.desk import Desk
from recon.model.errors import UsageError
from recon.model.oversight import User
from recon.store.database import upsert
from recon.store.schema import passwords, sessions

SHORTEST, LONGEST = 12, 256
SESSION = timedelta(hours=12)

_hasher = PasswordHasher()
# Each check takes 64 MiB, and anyone can ask for one.
_checking = Semaphore(2)


def new_password() -> str:
    return "-".join(
        "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(5)) for _ in range(4)
    )


def set_password(desk: Desk, actor: str, name: str, password: str) -> None:
    """Ends the user's sessions."""
    if not SHORTEST <= len(password) <= LONGEST:
        raise UsageError(f"a password has {SHORTEST} to {LONGEST} characters")
    hashed = _hasher.hash(password.encode(errors="replace"))
    with desk.change(actor) as journal:
        if not (user := journal.get(User, name.casefold())) or not user.token_sha256:
            raise UsageError(f"there is no user {name}")
        upsert(journal.connection, passwords, {"user_id": user.id}, hash=hashed)
        end_sessions(journal.connection, user.id)
        journal.save(user, "password", "it was set")


def check_password(desk: Desk, name: str, password: str) -> User | None:
    with desk.reading() as reader:
        stored = reader.connection.scalar(select(passwords.c.hash).filter_by(user_id=name.casefold()))
        user = reader.get(User, name.casefold())
    try:
        with _checking:
            # Also for nobody's name, or the time would tell who has an account.
            _hasher.verify(stored or _decoy(), password.encode(errors="replace"))
    except VerificationError:
        return None
    return user


def forget(connection: Connection, user_id: str) -> None:
    connection.execute(delete(passwords).filter_by(user_id=user_id))
    end_sessions(connection, user_id)


def begin_session(desk: Desk, user: User) -> str:
    key = secrets.token_urlsafe(32)
    with desk.control.writer.begin() as connection:
        connection.execute(delete(sessions).where(sessions.c.expires_at <= desk.now))
        connection.execute(
            insert(sessions).values(
                key_sha256=fingerprint(key), user_id=user.id, expires_at=desk.now + SESSION
            )
        )
    return key


def user_of_session(desk: Desk, key: str) -> User | None:
    query = select(sessions.c.user_id).filter_by(key_sha256=fingerprint(key))
    with desk.reading() as reader:
        name = reader.connection.scalar(query.where(sessions.c.expires_at > desk.now))
        user = reader.get(User, name) if name else None
    return user if user and user.token_sha256 else None


def end_session(desk: Desk, key: str) -> None:
    with desk.control.writer.begin() as connection:
        connection.execute(delete(sessions).filter_by(key_sha256=fingerprint(key)))


def end_sessions(connection: Connection, user_id: str) -> None:
    connection.execute(delete(sessions).filter_by(user_id=user_id))


def fingerprint(token: str) -> str:
    """Tokens and session keys are random enough that a plain SHA-256 keeps them safe."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_bytes())
