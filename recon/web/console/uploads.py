"""Upload a file, see how it is read, and accept it."""

import re
import shutil
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID, uuid4

from pydantic import BaseModel
from starlette.background import BackgroundTask
from starlette.datastructures import UploadFile
from starlette.responses import FileResponse, Response

from recon.desk.desk import Desk
from recon.model.decision import Upload
from recon.model.digest import digest
from recon.model.errors import UsageError
from recon.pipeline import uploads
from recon.pipeline.uploads import Offer
from recon.web.console import days
from recon.web.console.visit import Pages, Visit, day_url
from recon.web.queries import Signing, Text

pages = Pages()

KEPT_SECONDS = 3600


class _Place(BaseModel):
    source: Text = ""
    """A scope's key and a side, with a space between."""
    day: date | None = None


class _Staged(BaseModel):
    source: Text
    day: date
    name: Text = ""
    id: UUID | None = None
    why: Text = ""


@pages.get("/upload", "operator")
def upload_page(visit: Visit) -> Response:
    megabytes = visit.service.workspace.console.upload_megabytes
    return visit.render("upload", asked=visit.asked(_Place), megabytes=megabytes)


@pages.post("/upload", "operator", takes_file=True)
def preview(visit: Visit) -> Response:
    file = visit.form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise UsageError("choose a file")
    name = re.sub(r"[\x00-\x1f\x7f]", "", re.split(r"[/\\]", file.filename)[-1])[-200:]
    staged = visit.asked(_Staged).model_copy(update={"name": name, "id": uuid4()})
    offer = _offer(visit, visit.desk, staged)
    _make_room(offer.path)
    with offer.path.open("wb") as copy:
        shutil.copyfileobj(file.file, copy)
    return visit.render("preview", staged=staged, offer=offer, preview=offer.preview())


@pages.post("/upload/accept", "operator")
def accept(visit: Visit) -> Response:
    staged = visit.asked(_Staged)
    offer = _offer(visit, visit.desk, staged)
    if not offer.path.exists():
        raise UsageError("that upload is no longer kept; send the file again")
    with visit.deciding() as desk:
        upload = _offer(visit, desk, staged).submit(staged.why)
    offer.path.unlink(missing_ok=True)
    return _onward(visit, upload)


@pages.get("/upload/{id}", "operator")
def uploaded_file(visit: Visit) -> Response:
    """So that the second person can look into it."""
    with visit.desk.reading() as reader:
        upload = uploads.named(reader, visit.path("id"))
    folder = TemporaryDirectory(dir=visit.desk.control.var / "scratch")
    archived = visit.desk.run.lake.lend_raw(upload.file.sha256, Path(folder.name))
    cleanup = BackgroundTask(folder.cleanup)
    return FileResponse(
        archived, filename=upload.name, media_type="application/octet-stream", background=cleanup
    )


@pages.post("/upload/{id}", "operator")
def sign(visit: Visit) -> Response:
    asked = visit.asked(Signing)
    with visit.deciding() as desk:
        decide = uploads.approve if asked.move == "approve" else uploads.reject
        upload = decide(desk, visit.user, visit.path("id"), asked.why)
    return _onward(visit, upload)


def _onward(visit: Visit, upload: Upload) -> Response:
    if upload.state != "approved":
        if upload.state == "requested":
            visit.say("Signed. A second person must now approve.")
        else:
            visit.say("Recorded.")
        return visit.go("/approvals")
    days.run_and_report(visit, lambda desk: uploads.capture(desk, upload))
    return visit.go(day_url(upload.scope, upload.business_date))


def _offer(visit: Visit, desk: Desk, staged: _Staged) -> Offer:
    key, _, side = staged.source.partition(" ")
    # Named for all that the preview showed, so that nothing else can be accepted in its place.
    shown = digest(staged.source, staged.day, staged.name, str(staged.id))
    path = desk.control.var / "cache" / "uploads" / f"{digest(visit.user.id)}.{shown}"
    return Offer(desk, visit.user, desk.scope(key), side, staged.day, staged.name, path)


def _make_room(path: Path) -> None:
    """Each user has one upload waiting, for an hour."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for other in path.parent.iterdir():
        if other.stem == path.stem or other.stat().st_mtime < time.time() - KEPT_SECONDS:
            other.unlink(missing_ok=True)
