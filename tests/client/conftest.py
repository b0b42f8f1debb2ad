import pytest

from tests.client.setting import environment_for


@pytest.fixture
def configured(installation, monkeypatch):
    """Points a client that is given no address at the shared installation."""
    for name, value in environment_for(installation).items():
        if name != "PYTHONPATH":
            monkeypatch.setenv(name, value)
