import pytest
from django.core.cache import cache

from tests.desk.pages import words


@pytest.fixture(autouse=True)
def forget_usual_waits():
    cache.clear()


@pytest.fixture
def answer(person):
    """What support is given for a task: the reply by language, and the page's text."""

    def of(task):
        page = person("support").get(f"/tasks/{task}/")
        return {reply.code: reply.text for reply in page.context["replies"]} | {"page": words(page)}

    return of
