import html
import re
import subprocess
import sys

import pytest

from tasks_app.models import Change, Job, Review, Task
from tasks_app.review import runs
from tests.support.stamps import stamp_beside

PAGE = "/checklist/?provider=acme"
MARKUP = "<b>|[x](y)"


@pytest.fixture
def troubled(world, clinic):
    world.define({"deadline": 25, "read_timeout": 3})
    clinic.plant(40, input={"model": "new"})
    clinic.plant(8, 5, input={"model": MARKUP}, status="failed")


def link(page, pattern):
    return html.unescape(re.search(pattern, page)[1])


def test_a_figure_links_to_exactly_its_tasks_and_tells_support_nothing_of_an_input(troubled, person):
    page = person("operator").get(PAGE).text
    assert MARKUP not in page and html.escape(MARKUP) in page
    late = person("support").get(link(page, r'False timeouts</span>\s*<a class="stat-value" href="([^"]+)')).text
    assert set(re.findall(r"lw_\w{20}", late)) == {task.uid for task in Task.objects.exclude(deadline_fired_at=None)}
    pattern = person("support").get(link(page, r'href="([^"]+)">model = ')).text
    assert len(set(re.findall(r"lw_\w{20}", pattern))) == 8 and "[x]" not in pattern


def test_looking_changes_nothing_and_only_an_admin_applies_and_undoes(troubled, person):
    assert person("support").get(PAGE).status_code == 403
    page = person("operator").get(PAGE).text
    apply = link(page, r'action="([^"]+/apply/7/0/)"')
    assert "Only an admin can apply it" in page and person("operator").post(apply).status_code == 403
    admin = person("admin")
    assert admin.get(apply).status_code == 405 and not Change.objects.exists()

    page = admin.post(apply, {"next": PAGE}, follow=True).text
    assert "Applied: Set the deadline" in page and "Predicted" in page
    assert "Nothing was changed" in admin.post(apply, follow=True).text
    undo = link(page, r'action="([^"]+/undo/)"')
    assert person("operator").post(undo).status_code == 403
    assert "Undone by admin" in admin.post(undo, follow=True).text


def test_a_saved_review_outlives_its_tasks_and_exports_as_markdown(world, troubled, person):
    operator = person("operator")
    operator.get(PAGE)
    operator.get(PAGE)
    address = f"/checklist/reviews/{Review.objects.first().pk}/"
    assert operator.post(address, {"title": "Friday", "notes": "# Mine\r\n*now*", "edits": 0}).status_code == 302
    overtaken = operator.post(address, {"title": "", "notes": "Theirs", "edits": 0})
    assert overtaken.status_code == 409 and "Theirs" in overtaken.text and "# Mine" in overtaken.text

    Task.objects.all().delete()
    world.skip(2 * 86400)
    world.run()
    assert "No tasks in this period" in operator.get(PAGE).text
    assert Review.objects.count() == 2  # the saved one and the new one
    assert "Friday" in operator.get("/checklist/saved/").text and "is too short" in operator.get(address).text
    text = operator.get(f"{address}markdown/").text
    assert text.startswith("# Friday\n") and "> \\# Mine  \n> \\*now\\*" in text
    assert len(re.findall(r"^## \d\. ", text, re.M)) == 8 and "| deadline | 25s |" in text
    assert "| model = \\<b\\>\\|\\[x\\](y)" in text


def test_a_review_is_not_deleted_with_notes_that_the_page_did_not_show(troubled, person):
    admin = person("admin")
    admin.get(PAGE)
    address = f"/checklist/reviews/{Review.objects.get().pk}/"
    old = stamp_beside(admin.post(address, {"title": "Friday", "edits": 0}, follow=True), "Delete")
    person("operator").post(address, {"notes": "The cause", "edits": 1})
    refused = admin.post(f"{address}delete/", old, follow=True)
    assert "has changed since" in refused.text and "The cause" in refused.text
    admin.post(f"{address}delete/", stamp_beside(refused, "Delete"))
    assert not Review.objects.exists()


def test_many_tasks_are_reviewed_once_in_the_background_with_progress(world, troubled, person, monkeypatch):
    monkeypatch.setattr(runs, "MOST_AT_ONCE", 10)
    operator = person("operator")
    address = operator.get(PAGE).url
    assert operator.get(PAGE).url == address and Job.objects.filter(function__endswith="run_in_background").count() == 1
    progress = link(operator.get(address).text, r'hx-get="([^"]+/progress/)"')
    assert "<progress" in operator.get(progress).text
    world.run()
    assert operator.get(progress).headers["HX-Refresh"] == "true"
    assert "is too short" in operator.get(address).text


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("", 200, "is too short"),
        ("provider=+ACME+&period=all", 200, "48 tasks"),
        ("provider=acme&period=1h", 200, "No tasks in this period"),
        ("provider=acme&since=2030-01-06T10:00", 200, "No tasks in this period"),
        ("provider=acme&workload=gone&shown=other", 200, "48 tasks"),
        ("provider=nobody", 422, "no provider named"),
        ("provider=acme&workload=%00", 422, "Null characters"),
        ("provider=acme&period=ever", 422, "valid choice"),
        ("provider=acme&since=2030-01-06&until=2030-01-05", 422, "after the start"),
    ],
)
def test_the_scope_is_read_from_the_address(troubled, person, query, status, words):
    response = person("operator").get(f"/checklist/?{query}")
    assert response.status_code == status and words in response.text


def test_with_no_provider_the_page_says_what_it_is_for(person):
    assert "Was the deadline realistic?" in person("operator").get("/checklist/").text


def test_numpy_is_not_loaded_until_a_review_needs_it():
    program = (
        "import sys, django; django.setup(); import dashboard.asgi, dashboard.urls, tasks_app.polling.poller;"
        "print('tasks_app.review.runs' in sys.modules, 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]
