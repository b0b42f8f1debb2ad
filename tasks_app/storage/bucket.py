"""Files in an S3 bucket. Only this module needs the [s3] extra.

django-storages makes the connection. Its own file downloads a whole object before the first read, and its `save` holds
many parts in memory, so those two go to its client.
"""

import contextlib
import io
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError, NoCredentialsError
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from tasks_app.common.limits import MIB
from tasks_app.storage.locations import BucketLocation

_PART = 16 * MIB  # each is read from the spool as it is sent
_TRANSFER = TransferConfig(
    multipart_threshold=_PART, multipart_chunksize=_PART, max_concurrency=4, preferred_transfer_client="classic"
)
_CLIENT = Config(
    connect_timeout=3,
    read_timeout=20,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=64,
    # Many servers other than Amazon's refuse its newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_LONGEST_JOINING = 600  # seconds; some servers say nothing while they put a large file's parts together
_FAULTS = (BotoCoreError, ClientError, Boto3Error, HTTPError)


class Bucket(S3Storage):
    def __init__(self, location: BucketLocation) -> None:
        # Beside a key of the URL's, a profile or a session token from the environment would be another key's.
        key = {"access_key": location.key_id, "secret_key": location.secret}
        own_key = key | {"session_profile": None, "security_token": None} if location.key_id else {}
        options = own_key | {
            "bucket_name": location.bucket,
            "location": location.prefix,
            "endpoint_url": location.endpoint or None,
            "region_name": location.region or None,
        }
        super().__init__(client_config=_CLIENT, **options)
        self._patient = S3Storage(client_config=_CLIENT.merge(Config(read_timeout=_LONGEST_JOINING)), **options)
        self.place = str(location)
        self._prefix = f"{location.prefix}/" if location.prefix else ""
        self._connecting = threading.Lock()

    def put(self, path: str, spool: Path) -> None:
        with self._client(is_patient=spool.stat().st_size >= _PART) as client:
            client.upload_file(str(spool), self.bucket_name, self._prefix + path, Config=_TRANSFER)

    def open_range(self, path: str, start: int, stop: int) -> IO[bytes]:
        return cast(IO[bytes], _Range(self, path, start, stop))

    def body_of(self, path: str, start: int, stop: int) -> Any:
        with self._client() as client:
            return client.get_object(**self._object(path), Range=f"bytes={start}-{stop - 1}")["Body"]

    def discard(self, path: str, *, may_be_partial: bool = False) -> None:
        with contextlib.suppress(FileNotFoundError), self._client() as client:
            if may_be_partial:  # the parts of an upload that was cut short are kept, and no listing shows them
                found = client.list_multipart_uploads(Bucket=self.bucket_name, Prefix=self._prefix + path)
                for upload in found.get("Uploads", []):
                    client.abort_multipart_upload(**self._object(path), UploadId=upload["UploadId"])
            client.delete_object(**self._object(path))

    def sizes(self) -> Iterator[tuple[str, int]]:
        with self._client() as client:
            for page in client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket_name, Prefix=self._prefix):
                for entry in page.get("Contents", []):
                    yield entry["Key"].removeprefix(self._prefix), entry["Size"]

    def keeps_deleted_files(self) -> bool:
        with contextlib.suppress(OSError), self._client() as client:  # the key need not be allowed to ask
            return client.get_bucket_versioning(Bucket=self.bucket_name).get("Status") == "Enabled"
        return False

    def _object(self, path: str) -> dict[str, str]:
        return {"Bucket": self.bucket_name, "Key": self._prefix + path}

    @contextlib.contextmanager
    def _client(self, *, is_patient: bool = False) -> Iterator[Any]:
        """Gives a client that all threads share, since each would cost megabytes. Its errors become OSError."""
        try:
            with self._connecting:
                client = (self._patient if is_patient else self).bucket.meta.client
            yield client
        except _FAULTS as error:
            raise _as_os_error(self.place, error) from None


class _Range(io.RawIOBase):
    """Some of an object's bytes. S3 drops a connection that is read slowly, as by a paused video, so it asks again."""

    def __init__(self, bucket: Bucket, path: str, start: int, stop: int) -> None:
        self._bucket, self._path, self._position, self._stop = bucket, path, start, stop
        self._body: Any = None
        self._body = bucket.body_of(path, start, stop)

    def read(self, size: int = -1) -> bytes:
        left = self._stop - self._position
        size = left if size < 0 else min(size, left)
        try:
            content = self._take(size)
        except OSError:
            self._body.close()
            self._body = self._bucket.body_of(self._path, self._position, self._stop)
            content = self._take(size)
        self._position += len(content)
        return content

    def _take(self, size: int) -> bytes:
        content = b""
        try:
            while len(content) < size and (more := self._body.read(size - len(content))):
                content += more
        except _FAULTS as error:
            raise _as_os_error(self._bucket.place, error) from None
        return content

    def close(self) -> None:
        if self._body is not None:
            self._body.close()
        super().close()


def _as_os_error(place: str, error: BaseException) -> OSError:
    """Says what went wrong in our own words, since a server's can quote the key."""
    if isinstance(error.__context__, ClientError) and isinstance(error, Boto3Error):
        error = error.__context__
    if isinstance(error, ClientError):
        code = error.response.get("Error", {}).get("Code") or ""
        if code == "NoSuchKey":
            return FileNotFoundError(f"{place} has no such file")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        named = f" {code}" if re.fullmatch(r"([A-Z][a-z]+){1,8}", code) else ""
        return OSError(f"{place} answered {error.operation_name} with HTTP {status}{named}")
    if isinstance(error, NoCredentialsError):
        return OSError(f"there is no key for {place}, either in its URL or where AWS's own tools look for one")
    failed = "could not be reached" if isinstance(error, ConnectionError | HTTPClientError | HTTPError) else "failed"
    return OSError(f"{place} {failed} ({type(error).__name__})")
