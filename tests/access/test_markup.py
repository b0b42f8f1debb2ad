"""Text from users and providers stays text on every page."""

import re
from urllib.parse import quote

import pytest

from tasks_app.web.live.changes import changes_since
from tests.access.scene import Scene
from tests.access.walk import Page, is_html, posts, questions, walk

pytestmark = pytest.mark.slow

_FORM_FIELDS = ("text", "reason", "provider_task_id", "input", "seconds")


def markup(field):
    """Breaks out of text, either kind of quotes and a text area. It is short, since some fields are."""
    return f"""zq-{field}" x-on=1 ' x-on=1 ></textarea><x-on>{{{{7|add:7}}}}"""


def comes_alive(html):
    page = Page(html)
    return (
        "x-on" in page.tags
        or any(
            name == "x-on" or re.match(r"\s*javascript:", value) for name, value in page.attributes if name != "title"
        )
        or "<x-on>14" in html.replace("&lt;", "<").replace("&gt;", ">")
    )


def test_the_check_notices_markup_that_is_let_through():
    for template in ("<p>{}</p>", '<p title="{}">', "<p title='{}'>", "<textarea>{}</textarea>"):
        assert comes_alive(template.format(markup("x")))
    assert comes_alive('<a href="javascript:go()">')


def test_markup_in_every_field_is_inert_on_every_page(world):
    scene, typed = Scene(world, markup), quote(markup("query"))
    searches = [f"/tasks/?{name}={typed}" for name in ("q", "tag", "status", "only")]
    searches += [f"/lookup/?q={typed}", f"/audit/?who={typed}&kind={typed}", f"/tasks/{typed}/"]
    searches += [f"/lookup/?q={quote(markup('reference'))}", f"/lookup/?q={scene.names['task']}%0A{typed}"]
    forms = posts(scene, "admin", dict.fromkeys(_FORM_FIELDS, markup("form")), ["failed", "unknown word", "uncertain"])
    answers = [*walk(scene, "admin", *searches), *forms]
    answers += [*questions(scene, "admin", "/lookup/ask/"), *questions(scene, "admin", "/providers/{provider}/probe/")]
    pages = [(address, answer.said) for address, answer in answers if is_html(answer)]
    pages += changes_since(0, [], list(scene.tasks.values())).rows.items()
    assert sorted({address for address, html in pages if comes_alive(html)}) == []
    # No browser may take a download or the API's JSON for a page.
    assert {answer["X-Content-Type-Options"] for _, answer in answers} == {"nosniff"}

    shown = {field for _, html in pages for field in re.findall(r"zq-([a-z-]+)&quot;|zq-([a-z-]+)\\&quot;", html)}
    assert {"".join(found) for found in shown} >= {
        *("word", "code", "error", "id", "reference", "tag", "workload", "reason", "result", "key", "url"),
        *("reply", "input", "note", "hand-over", "selection", "token", "query", "form"),
    }
