"""What LONGWATCH_FILES_URL says. No message here quotes it, since it may hold a key."""

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured

SETTING = "LONGWATCH_FILES_URL"

# Not `urlsplit`: AWS's secrets hold slashes, and people paste them as they are.
_S3 = re.compile(r"s3://(?:(?P<keys>.*)@)?(?P<bucket>[^/?]*)(?P<prefix>[^?]*)(?:\?(?P<query>.*))?", re.I | re.S)
_BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]")
_PREFIX = re.compile(r"(/+[\w-][\w.-]*)*/*", re.ASCII)
_REGION = re.compile(r"([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*)?")


@dataclass(frozen=True)
class BucketLocation:
    bucket: str
    prefix: str = ""
    endpoint: str = ""
    region: str = ""
    key_id: str = field(default="", repr=False)
    secret: str = field(default="", repr=False)

    def __str__(self) -> str:
        """Names the place, and leaves out what can change while the files stay where they are."""
        path = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        return f"{path}?endpoint={self.endpoint}" if self.endpoint else path


Location = BucketLocation | Path


def location_in(url: str, name: str = SETTING) -> Location | None:
    """Reads a bucket's URL or a folder's path. None stands for the data folder. `name` is for the messages."""
    if not (url := url.strip()):
        return None
    if url.startswith(("/", "file:///")):
        return Path(url if url.startswith("/") else unquote(url.removeprefix("file://")))
    try:
        bucket = _bucket_in(url)
    except ValueError as fault:
        raise ImproperlyConfigured(f"{name} {fault}.") from None
    if not (find_spec("storages") and find_spec("boto3")):
        raise ImproperlyConfigured("S3 needs its libraries. Install Longwatch again with the [s3] extra.")
    return bucket


def _bucket_in(url: str) -> BucketLocation:
    if not (parts := _S3.fullmatch(url)):
        raise ValueError("must be s3://KEY_ID:SECRET@BUCKET/PREFIX, or the whole path of a folder")
    key_id, _, secret = map(unquote, (parts["keys"] or "").partition(":"))
    if parts["keys"] is not None and not re.fullmatch(r"[!-~]+", key_id + secret if key_id and secret else ""):
        raise ValueError("must have both parts of its key, with no spaces, as in s3://KEY_ID:SECRET@BUCKET")
    if "?" in key_id:
        raise ValueError("must have its key before the bucket, and none in its endpoint")
    if not _BUCKET.fullmatch(parts["bucket"]):
        raise ValueError("must name a bucket, in small letters, digits, dots and hyphens")
    if not _PREFIX.fullmatch(parts["prefix"]):
        raise ValueError("may have only letters, digits, dots, hyphens and slashes in its prefix")
    options = dict(parse_qsl(parts["query"] or "", keep_blank_values=True))
    if options.keys() - {"endpoint", "region"}:
        raise ValueError("takes only the options endpoint and region")
    if not _REGION.fullmatch(region := options.get("region", "")):
        raise ValueError("has a region that is not like eu-west-1")
    prefix = "/".join(filter(None, parts["prefix"].split("/")))
    return BucketLocation(parts["bucket"], prefix, _endpoint_in(options.get("endpoint", "")), region, key_id, secret)


def _endpoint_in(text: str) -> str:
    if not text:
        return ""
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        is_valid = url.scheme in ("http", "https") and re.fullmatch(r"[\w.:-]+", url.hostname or "") and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("has an endpoint that is not like https://s3.example.com")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"
