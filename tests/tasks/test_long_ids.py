"""An id of the greatest length works wherever an id does."""

import csv
import html
import io
import json
import re
from urllib.parse import urlsplit

import pytest

from tasks_app.common.limits import MAX_ID_LENGTH
from tasks_app.common.long_ids import shortened, without_signature
from tasks_app.models import AuditEntry, StoredSample
from tasks_app.providers.samples import Sample
from tests.support.long_ids import OPERATION, define_with_urls_as_ids, play, signed_url
from tests.support.script import HANG_UP, Answer, says, succeeds

ORIGIN = "http://127.0.0.1:9"
URL, OTHER = signed_url(ORIGIN), signed_url(ORIGIN, "77d0c2b1-0e4a-4f6b-8c55-1a2b3c4d5e6f")


@pytest.fixture
def task(world):
    define_with_urls_as_ids(world)
    world.script.on("POST /jobs", Answer(202, {"id": URL}))
    play(world, URL, says("running"), succeeds())
    submitted = world.submit()
    world.run(60)
    return submitted


def is_readable(page):
    """Whether the page names the job, and keeps the signature out of its text."""
    text = re.sub(r"<textarea.*?</textarea>|<[^>]*>", " ", page.text, flags=re.S)
    return OPERATION in text and URL[-200:-100].lower() not in text.lower()


def test_a_submit_that_gives_one_is_read_to_its_end_and_its_signature_is_not_logged(caplog, world, task):
    assert len(URL) == MAX_ID_LENGTH
    assert (world.state(task), world.get(task)["provider_task_id"]) == ("succeeded", URL)
    logged = str([vars(record) for record in caplog.get_records("setup")])
    assert OPERATION in logged and URL[-40:] not in logged


def test_it_is_watched_once_and_a_callback_names_it(world):
    slow = {"initial_delay": 100, "max_delay": 100}
    hook = urlsplit(define_with_urls_as_ids(world, slow, hook={"id": "body.id"})["hook_url"]).path
    play(world, URL, says("running"), succeeds())
    task = world.watch(URL)
    assert world.watch(URL) == task != world.watch(URL[:-4] + "z%3D")
    world.run(5)
    world.client.post(hook, {"id": URL}, "application/json")
    world.run(5)
    assert world.state(task) == "succeeded"


def test_it_is_attached_and_detached(world, person):
    define_with_urls_as_ids(world)
    world.script.on("POST /jobs", HANG_UP)
    play(world, URL, says("running"))
    task, operator = world.submit(), person("operator")
    world.run(2)
    assert is_readable(operator.post(f"/tasks/{task}/attach/", {"provider_task_id": URL, "attempt": 1}, follow=True))
    assert world.act(task, "attach", provider_task_id=URL)["provider_task_id"] == URL
    assert is_readable(operator.get(f"/tasks/{task}/detach/"))
    assert world.act(task, "detach", provider_task_id=URL, reason="wrong")["provider_task_id"] is None
    assert is_readable(operator.get(f"/tasks/{task}/"))
    assert world.ok("GET", f"/tasks?q={OPERATION}")["items"] == []


def test_a_provider_is_asked_about_it(world, person):
    define_with_urls_as_ids(world)
    play(world, URL, says("running"))
    admin = person("admin")
    assert admin.post("/lookup/", {"q": URL}, follow=True).context["ask_form"].initial["provider_task_id"] == URL
    for path in ("/providers/acme/probe/", "/lookup/ask/"):
        watch_url = admin.post(path, {"provider": "acme", "provider_task_id": URL}).context["watch_url"]
        assert admin.get(watch_url).context["form"].initial["provider_task_id"] == URL
    record = str(list(AuditEntry.objects.values_list("detail")))
    assert record.count(OPERATION) == 2 and URL[-40:] not in record


def test_it_is_found_whole_and_by_any_part(world, person, task):
    other, _ = world.watch(OTHER), world.submit(reference="westus2")  # a part of both URLs
    support = person("support")
    for text in (URL, f' "{URL}" ', OPERATION, URL[-30:], URL[3000:7000], URL[200:]):
        found = world.client.get(
            "/api/v1/tasks", {"q": text}, headers={"Authorization": f"Bearer {world.token('admin')}"}
        )
        assert [it["id"] for it in found.json()["items"]] == [task]
        assert support.post("/lookup/", {"q": text}, follow=True).redirect_chain[-1][0] == f"/tasks/{task}/"
    column = support.post("/lookup/", {"q": f"{URL}\n{OTHER}"}, follow=True)
    assert [found.hits[0].task.uid for found, _ in column.context["rows"]] == [task, other]
    assert is_readable(column)
    assert task in support.post("/lookup/", {"q": f"Hello, what became of {URL} please?"}, follow=True).text
    assert support.get("/tasks/", {"q": "\U0001f600" * 2 * MAX_ID_LENGTH}).status_code == 200


def test_pages_show_its_telling_part_and_give_it_whole(world, person, task):
    operator = person("operator")
    for page in (operator.get(f"/tasks/{task}/"), operator.get("/tasks/", {"q": URL})):
        assert is_readable(page) and f'data-copy="{html.escape(URL)}"' in page.text

    def export(extension):
        return b"".join(operator.get(f"/tasks/export.{extension}")).decode("utf-8-sig")

    with pytest.warns(Warning, match="StreamingHttpResponse"):
        rows = [json.loads(export("jsonl")), *csv.DictReader(io.StringIO(export("csv")))]
    assert [row["provider_task_id"] for row in rows] == [URL, URL]


def test_its_replies_can_be_kept_as_samples(world, person, task):
    admin = person("admin")
    for call in world.row(task).calls.all():
        kept = admin.post(f"/providers/-/calls/{call.pk}/keep/")
        assert kept.status_code == 200, kept.context["message"]
    assert StoredSample.objects.count() == 3
    assert OPERATION in admin.get("/providers/acme/").text


def test_a_sample_holds_it_in_any_of_its_parts():
    written = {"expect": "running", "id": URL, "headers": {"location": URL}, "kept": {"next": URL}}
    assert Sample.parse(written).as_written() == written


def test_a_longer_one_gets_a_clear_error(world):
    define_with_urls_as_ids(world)
    refused = world.api("POST", "/tasks", {"provider": "acme", "provider_task_id": URL[:-1] + "é"})
    assert refused.json()["message"] == "provider_task_id: has 8,193 bytes, and an id can have 8,192 at most"
    world.script.on("POST /jobs", Answer(202, {"id": URL + "x"}))
    task = world.submit()
    world.run(5)
    assert world.state(task) == "pending submit_uncertain"
    assert "more than 8,192 bytes" in world.row(task).calls.get().error


@pytest.mark.parametrize(
    ("whole", "shown", "logged"),
    [
        ("job-1", "job-1", "job-1"),
        ("a" * 50 + "b" * 50, "a" * 40 + "…" + "b" * 39, "a" * 50 + "b" * 50),
        (URL, f"…/{OPERATION}?…", URL.partition("sig=")[0] + "sig=…"),
        ("/v1/jobs/job-1042/status?t=" + "s" * 99, "…/job-1042/status?…", "/v1/jobs/job-1042/status?t=…"),
        (
            "/v1/status?AWSAccessKeyId=AK1&jobId=42&Signature=" + "s" * 40,
            "…/status?jobId=42…",
            "/v1/status?AWSAccessKeyId=…&jobId=42&Signature=…",
        ),
        ("/jobs/job-1042?" + "s" * 99, "…/job-1042?…", "/jobs/job-1042?…"),
    ],
    ids=range(6),
)
def test_what_is_shown_and_logged_of_an_id(whole, shown, logged):
    assert (shortened(whole), without_signature(whole)) == (shown, logged)
