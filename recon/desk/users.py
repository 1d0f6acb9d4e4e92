"""Users and their tokens."""

import re
import secrets
from collections.abc import Sequence

from recon.desk import holds, logins, steps
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.decision import Upload
from recon.model.errors import NotAllowedError, UsageError
from recon.model.kinds import Role
from recon.model.oversight import User


def add(
    desk: Desk, actor: str, name: str, role: Role, merchants: Sequence[str] = (), *, replace: bool = False
) -> str:
    """Returns the token, which is stored nowhere. `replace` is for a new token, role or merchants."""
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name):
        raise UsageError("a name has up to 64 letters, digits and the signs _ . @ + -")
    for merchant in set(merchants) - {scope.merchant for scope in desk.scopes.values()}:
        raise UsageError(f"there is no merchant {merchant}")
    token = f"recon_{secrets.token_urlsafe(32)}"
    with desk.change(actor) as journal:
        # One person must not pass for two by a capital letter.
        known = journal.get(User, name.casefold())
        if known and known.token_sha256 and not replace:
            raise UsageError(f"there is a user {known.id}; for a new token or role, add --replace")
        # Left out by oversight, they would open every merchant's money.
        if known and known.token_sha256 and known.merchants and not merchants:
            raise UsageError(
                f"{known.id} sees only {', '.join(known.merchants)}; "
                "give --merchant again, or remove the user first"
            )
        logins.end_sessions(journal.connection, name.casefold())
        user = User(
            id=name.casefold(),
            role=role,
            merchants=tuple(sorted(set(merchants))) or None,
            token_sha256=logins.fingerprint(token),
        )
        journal.save(user, "replaced" if known else "added", f"as {role}")
    return token


def remove(desk: Desk, actor: str, name: str) -> list[str]:
    """Returns the ids of what is void for bearing their signature: unsent actions, releases and uploads."""
    with desk.change(actor) as journal:
        if not (user := journal.get(User, name.casefold())) or not user.token_sha256:
            raise UsageError(f"there is no user {name}")
        journal.save(user.but(token_sha256=None), "removed", "the token is revoked")
        logins.forget(journal.connection, user.id)
        why = f"{user.id} signed it, and has been removed"
        unsent = journal.among(Action, "state", ("requested", "approved"))
        actions = [action for action in unsent if user.id in action.signers]
        for action in actions:
            steps.end(journal, action, "void", why)
        releases = [each for each in holds.waiting_releases(desk, journal) if user.id in each.signers]
        for release in releases:
            journal.save(release.but(until=journal.now), "void", why)
        uploads = [each for each in journal.find(Upload, state="requested") if user.id in each.signers]
        for upload in uploads:
            journal.save(upload.but(state="void"), "void", why)
        return [each.id for each in (*actions, *releases, *uploads)]


def everyone(desk: Desk) -> list[User]:
    with desk.reading() as reader:
        return sorted((user for user in reader.find(User) if user.token_sha256), key=lambda user: user.id)


def authenticate(desk: Desk, token: str) -> User:
    with desk.reading() as reader:
        for user in reader.find(User, token_sha256=logins.fingerprint(token.strip())):
            return user
    raise NotAllowedError("that token is nobody's; `recon users add NAME --role R` makes one")
