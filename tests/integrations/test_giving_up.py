"""Background work that is given up says so on its own page, and in one alert that links there."""

from tasks_app.background import jobs
from tasks_app.models import BulkItem, BulkRun
from tasks_app.review import runs
from tasks_app.review.questions import checklist
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import bulk_job
from tasks_app.upkeep import copies, erasure, retention, thinning
from tests.support.script import fails, succeeds
from tests.web.test_bulk import preview, started

GIVEN_UP_WITHIN = 300


def broken(*arguments, **options):
    raise RuntimeError


def assert_one_alert(pager, subject, page):
    pager.run(10)
    (message,) = pager.got
    assert message["title"] == f"Needs a person: {subject} kept failing, and was given up"
    assert f"{page}\n" in message["message"]


def test_a_bulk_action_stops_and_pays_for_nothing_more(world, pager, person, monkeypatch):
    started(world, fails(), fails())
    operator = person("operator")
    url = preview(operator, "retry")
    operator.post(url)
    with monkeypatch.context() as patched:
        patched.setattr(bulk_job, "_act_on_one", broken)
        world.run(GIVEN_UP_WITHIN)
    assert_one_alert(pager, f"Bulk action {BulkRun.objects.get().pk}", url)
    assert "Stopped by a fault in Longwatch" in operator.get(url).text
    assert ([item.state for item in BulkItem.objects.all()], len(world.script.submits)) == (["waiting"] * 2, 2)


def test_a_review_stops_asking_for_its_progress(world, pager, person, monkeypatch):
    started(world, succeeds())
    monkeypatch.setattr(runs, "MOST_AT_ONCE", 0)
    monkeypatch.setattr(checklist, "go_through", broken)
    operator = person("operator")
    url = operator.get(f"/checklist/?provider={world.name}").url.partition("?")[0]
    world.run(10)
    assert "tries again" in operator.get(url).text
    world.run(GIVEN_UP_WITHIN)
    for page in (operator.get(url).text, operator.get(f"{url}progress/").text):
        assert "was given up" in page and "/progress/" not in page
    assert_one_alert(pager, f"Review {url.split('/')[-2]}", url)


def test_an_erasure_says_that_it_is_failing_until_it_works(world, pager, person, monkeypatch):
    (task,) = started(world, succeeds())
    admin, asked = person("admin"), erasure.preview(COMMAND_LINE, "id", [task])
    url = f"/erasures/{asked.pk}/"
    erasure.start(COMMAND_LINE, asked, "They asked.")
    with monkeypatch.context() as patched:
        patched.setattr(copies, "erase", broken)
        world.run(GIVEN_UP_WITHIN)
    assert "the data is not all gone" in admin.get(url).text and "Failing" in admin.get("/erasures/").text
    assert_one_alert(pager, f"Erasure {asked.pk}", url)
    retention.prune()
    pager.run(30)
    assert "Failing" not in admin.get(url).text and world.row(task).erased_at
    assert pager.titles[1].startswith(f"Resolved: Erasure {asked.pk}")


def test_retention_says_that_data_is_kept_too_long(world, pager, person, monkeypatch):
    monkeypatch.setattr(thinning, "thin_some", broken)
    jobs.enqueue(retention.prune)
    world.run(GIVEN_UP_WITHIN)
    assert "keeps failing" in person("admin").get("/retention/").text
    assert_one_alert(pager, "Removing old data", "/retention/")
