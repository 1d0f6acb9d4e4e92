"""Open the transport of a source. Each library is imported only where it is used."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date

from recon import channels, formats
from recon.capture.delivery import Sighting, Transport, nothing
from recon.capture.feed import Feed
from recon.capture.folder import Folder, LocalShelf, RemoteShelf, Shelf
from recon.capture.live import Bills, Query
from recon.capture.paging import Pages
from recon.capture.sequence import Sequence
from recon.channels.contract import BillApi, Caller
from recon.model.source import FileSource, SqlSource
from recon.store.control import Control
from recon.store.run import Clock


@contextmanager
def connect(feed: Feed, control: Control, clock: Clock) -> Iterator[Transport]:
    source, scope = feed.source, feed.scope
    with ExitStack() as stack:
        if feed.is_void:
            yield _Void()
        elif isinstance(source, FileSource):
            folder = Folder(_shelf(feed, source, stack), source)
            yield Sequence(feed, folder, control, clock) if formats.is_serial(source.format) else folder
        elif isinstance(source, SqlSource):
            yield Query(feed, source, clock)
        else:
            caller = Caller(
                feed.workspace.root,
                clock,
                scope.account,
                feed.sub_account,
                feed.token_env,
                lists_payouts=scope.matcher == "payout",
            )
            api = stack.enter_context(channels.connect(source, caller))
            yield (
                Bills(feed, source, clock, api)
                if isinstance(api, BillApi)
                else Pages(feed, source, clock, api)
            )


def _shelf(feed: Feed, source: FileSource, stack: ExitStack) -> Shelf:
    root = feed.workspace.root
    if source.origin.startswith("sftp:"):
        from recon.capture.sftp import SftpFolder

        return RemoteShelf(stack.enter_context(closing(SftpFolder(source.origin, source, root))))
    if source.origin:
        from recon.capture.s3 import S3Folder

        return RemoteShelf(stack.enter_context(closing(S3Folder(source.origin, source, root))))
    return LocalShelf(root)


class _Void:
    def look(self, _day: date) -> Sighting:
        return nothing()
