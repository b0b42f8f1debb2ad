from contextlib import closing

import pytest

from tasks_app.storage.locations import location_in
from tests.files.conftest import store  # noqa: F401
from tests.integrations.conftest import pager  # noqa: F401
from tests.support import s3
from tests.upkeep.conftest import no_rest_between_portions  # noqa: F401


@pytest.fixture(autouse=True)
def _no_other_keys(monkeypatch):
    for name, value in s3.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def s3_port():
    with s3.running_s3() as port:
        yield port


@pytest.fixture
def spare_bucket(s3_port):
    with closing(s3.Bucket(s3_port)) as mine:
        yield mine


@pytest.fixture
def bucket(spare_bucket, settings):
    """The one that this process stores its files in."""
    settings.FILES_LOCATION = location_in(spare_bucket.url)
    return spare_bucket
