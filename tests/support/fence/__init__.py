"""Longwatch fetches the links in results, so a test's links must be on loopback. One that is not fails its test."""

import os
import tempfile
from pathlib import Path

from tests.support.fence.sitecustomize import RECORD, refuse_unless_loopback

_record = Path(tempfile.gettempdir()) / f"longwatch-fetches-{os.getpid()}"
os.environ[RECORD] = str(_record)


def around_processes(environment):
    """Returns the environment in which a downloader is fenced in."""
    paths = filter(None, [environment.get("PYTHONPATH"), str(Path(__file__).parent)])
    return environment | {"PYTHONPATH": os.pathsep.join(paths), RECORD: str(_record)}


def around(stream):
    """Fences in `HttpClient.stream`, or what stands in for it."""

    def fenced(client, request, *arguments, **options):
        refuse_unless_loopback(request.url.host)
        return stream(client, request, *arguments, **options)

    return fenced


def require_unbroken():
    hosts = _record.read_text().split() if _record.exists() else []
    _record.unlink(missing_ok=True)
    assert not hosts, f"a link that is not on loopback was about to be fetched, at {', '.join(sorted(set(hosts)))}"
