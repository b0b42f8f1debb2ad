"""A bucket behind the real tinyproxy."""

import pytest

from tasks_app.net import socket_guard
from tasks_app.storage import backend
from tests.support.proxy import PASSWORD, Tinyproxy, exempting_nothing


def test_the_bucket_is_reached_only_through_the_proxy(bucket, settings, tmp_path):
    socket_guard.route_libraries_through_the_proxy()
    settings.DATA_DIR = tmp_path
    with Tinyproxy(tmp_path) as proxy:
        settings.PROXY = exempting_nothing(proxy.url)
        backend.try_out()
        assert bucket.url.rpartition("//")[2] in proxy.asked_for()
    with pytest.raises(OSError, match="could not be reached") as failure:
        backend.try_out()
    assert PASSWORD not in str(failure.value)
