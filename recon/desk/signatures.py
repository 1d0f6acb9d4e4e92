"""Who may answer a request that takes two people, whatever it asks for."""

from recon.model.action import Action
from recon.model.closing import Closing
from recon.model.decision import Upload
from recon.model.errors import NotAllowedError
from recon.model.oversight import Release, User
from recon.store.journal import Journal

Request = Action | Release | Closing | Upload


def must_be_second(user: User, request: Request) -> None:
    if user.id in request.signers:
        raise NotAllowedError(f"{user.id} asked for {request.id}, so someone else must approve it")


def must_be_able_to_reject(journal: Journal, user: User, request: Request) -> None:
    """One who asked for it may also withdraw it."""
    if user.id not in request.signers:
        journal.again(user).must_be("approver")
