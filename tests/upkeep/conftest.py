from time import monotonic
from types import SimpleNamespace

import pytest

from tasks_app.upkeep import portions


@pytest.fixture(autouse=True)
def no_rest_between_portions(monkeypatch):
    monkeypatch.setattr(portions, "time", SimpleNamespace(monotonic=monotonic, sleep=lambda seconds: None))
