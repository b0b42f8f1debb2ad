from time import monotonic
from types import SimpleNamespace

import pytest

from tasks_app.upkeep import batches


@pytest.fixture(autouse=True)
def no_rest_between_batches(monkeypatch):
    monkeypatch.setattr(batches, "time", SimpleNamespace(monotonic=monotonic, sleep=lambda seconds: None))
