"""A bucket on S3, or on a store that speaks its protocol."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from recon.capture.remote import Listed
from recon.model.errors import NotArrivedError, ReconError, RefusedError, UnreachableError, UsageError
from recon.model.source import Login

TIMEOUT_SECONDS = 30
ATTEMPTS = 3
PAGE_KEYS = 1000
_BLOCK_BYTES = 1 << 20
_PASSING = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)


class S3Folder:
    def __init__(self, url: str, login: Login, root: Path) -> None:
        self._url, self._login = url, login
        self._bucket = url.removeprefix("s3://")
        self._session: Any = None

    def list(self, prefix: str, depth: int | None) -> list[Listed]:
        with self._client(prefix) as client:
            return sorted(self._walk(client, prefix, depth), key=lambda file: file.path)

    def download(self, file: Listed, target: Path) -> None:
        with self._client(file.path) as client:
            reply = client.get_object(Bucket=self._bucket, Key=file.path, IfMatch=file.tag)
            with closing(reply["Body"]) as body, target.open("wb") as copy:
                copy.writelines(body.iter_chunks(_BLOCK_BYTES))

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _walk(self, client: Any, prefix: str, depth: int | None) -> Iterator[Listed]:
        pages = client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket,
            Prefix=prefix,
            PaginationConfig={"PageSize": PAGE_KEYS},
            **({} if depth is None else {"Delimiter": "/"}),
        )
        for page in pages:
            for found in page.get("Contents", []):
                if not found["Key"].endswith("/"):  # How consoles mark an empty folder.
                    written_ns = int(found["LastModified"].timestamp()) * 10**9
                    yield Listed(found["Key"], found["Size"], written_ns, found["ETag"])
            if depth:
                for folder in page.get("CommonPrefixes", []):
                    yield from self._walk(client, folder["Prefix"], depth - 1)

    @contextmanager
    def _client(self, path: str) -> Iterator[Any]:
        place = f"{self._url}/{path}"
        try:
            self._session = self._session or self._connect()
            yield self._session
        except exceptions.ClientError as error:
            raise _from_reply(place, error.response) from error
        except exceptions.NoCredentialsError as error:
            remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile"
            raise RefusedError(f"{place}: found no AWS credentials; {remedy}") from error
        except exceptions.BotoCoreError as error:
            if isinstance(error, _PASSING) and "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise UnreachableError(f"{place} cannot be reached ({error})") from error
            raise RefusedError(f"{place}: {error}") from error

    def _connect(self) -> Any:
        config = Config(
            connect_timeout=TIMEOUT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        )
        try:
            session = boto3.Session(profile_name=self._login.profile)
            return session.client("s3", endpoint_url=self._login.endpoint_url, config=config)
        except (exceptions.ProfileNotFound, ValueError) as error:
            raise UsageError(f"{self._url}: {error}") from error


def _from_reply(place: str, reply: dict[str, Any]) -> ReconError:
    status, error = reply["ResponseMetadata"]["HTTPStatusCode"], reply.get("Error", {})
    code = error.get("Code")
    if code in ("NoSuchKey", "PreconditionFailed"):
        return NotArrivedError(f"{place} changed while it was read")
    may_pass = status >= 500 or status in (408, 429) or code == "RequestTimeout"
    return (UnreachableError if may_pass else RefusedError)(f"{place}: {code} ({error.get('Message')})")
