import pytest

from tests.access.people import browser_of


@pytest.fixture
def admin(transactional_db):
    """A logged-in admin's browser."""
    return browser_of("admin")
