"""The pages of a batch, and its downloads."""

import csv
import io
import re
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tasks_app.batches import pace
from tasks_app.health.batch_times import seconds_for
from tasks_app.models import Batch, Blob, Provider, Task, clock
from tasks_app.storage import backend
from tests.files.samples import FILM, FROM_THE_STORE, STORE, film, gives
from tests.money.support import COST, assert_books_balance
from tests.support.script import Answer, fails, succeeds

SHEET = "reference;prompt;seconds;status\n" + "".join(f"A/{n};=private {n};2;new\n" for n in range(1, 6))


@pytest.fixture
def operator(world, person):
    world.define(cost=COST, files=FROM_THE_STORE)
    return person("operator")


def post(client, sheet=SHEET, **fields):
    file = SimpleUploadedFile("Monday.csv", sheet.encode())
    return client.post("/batches/new/", {"provider": "acme", "key": "k", "file": file, **fields})


def stamps(response):
    return dict(re.findall(r'name="(\w+)" value="([^"]*)" data-stamp', response.text))


def send(client, how="all", **fields):
    return post(client, send=how, **stamps(post(client, **fields)), **fields)


def rows_in(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_a_form_sent_twice_makes_one_batch(operator):
    preview = post(operator)
    assert "Send all 5 for about $0.50" in preview.text and "first three for about $0.30" in preview.text
    assert not Batch.objects.exists()
    first, again = (post(operator, send="first", **stamps(preview)) for _ in range(2))
    assert first.url == again.url
    other_button = post(operator, send="all", **stamps(preview))
    assert "has already made a batch" in other_button.text and f'href="{first.url}"' in other_button.text
    assert (Batch.objects.count(), Task.objects.count()) == (1, 3)


def test_only_what_was_shown_is_sent(world, operator):
    shown = stamps(post(operator))
    assert post(operator, SHEET.replace("private", "other"), send="all", **shown).status_code == 409
    assert post(operator, send="all", **shown, **{"type-2": "skip:prompt"}).status_code == 409
    world.define(cost=COST | {"prices": {"*": 1}, "budget": "4/day"})
    dearer = post(operator, send="all", **shown)
    assert "Send all 5 for about $10.00" in dearer.text and "does not fit the budget" in dearer.text
    assert not Task.objects.exists()

    page = post(operator, send="first", **stamps(dearer)).url
    shown = stamps(operator.get(page))
    world.define(cost=COST)
    assert "The price has changed" in operator.post(f"{page}release/", shown, follow=True).text
    shown = stamps(operator.get(page))
    assert "Queued 2 more rows for about $0.20" in operator.post(f"{page}release/", shown, follow=True).text
    assert "already been sent" in operator.post(f"{page}discard/", follow=True).text


def test_a_doubtful_column_waits_for_its_type(operator):
    sheet = "prompt;seconds\na kite;1,500"
    assert "Choose a type" in post(operator, sheet).text
    chosen = post(operator, sheet, **{"type-2": "decimal_comma:seconds", "type-3": "text:of-an-earlier-file"})
    assert "seconds&quot;:1.5}" in chosen.text


def test_the_preview_tells_of_points_that_may_mark_thousands(operator):
    assert "If it marks thousands" in post(operator, "prompt;seconds\na kite;1.500").text
    assert "If it marks thousands" not in post(operator, "prompt,seconds\na kite,1.500").text


@pytest.mark.parametrize(("how", "made"), [("all", 2), ("first", 4)])
def test_a_page_does_not_wait_for_all_the_tasks_of_a_large_batch(world, operator, monkeypatch, how, made):
    monkeypatch.setattr(pace, "TASKS", 1)
    page = send(operator, how).url
    if how == "first":
        operator.post(f"{page}release/", stamps(operator.get(page)))
    assert f"joining the queue: {made} of 5" in operator.get(page).text
    world.run(2)
    assert "joining the queue" not in operator.get(page).text
    assert sorted(request.json["prompt"][-1] for request in world.script.submits) == list("12345")
    assert_books_balance()


def test_the_time_follows_from_recent_jobs_and_the_cap(world):
    world.define(max_running=2)
    assert seconds_for(Provider.objects.get(), "", "me", 10, clock.now()) is None
    world.script.job(1, succeeds())
    world.submit()
    world.run(10)
    task = Task.objects.get()
    length = (task.ended_at - task.first_sent_at).total_seconds()
    assert seconds_for(Provider.objects.get(), "", "me", 10, clock.now()) == pytest.approx(5 * length)


def test_the_page_and_the_downloads_say_what_came_of_each_row(world, operator, person):
    store = world.other_host(STORE)
    store.on("GET /kite.mp4", film())
    store.on("GET /gone.mp4", Answer(404))
    results = [gives(f"{STORE}/kite.mp4"), gives(f"{STORE}/gone.mp4"), fails(), gives(f"{STORE}/kite.mp4")]
    for number, result in enumerate(results, start=1):
        world.script.job(number, result)
    page = send(operator, "first").url
    world.run(10)
    failed = Task.objects.get(status="failed")
    (group,) = operator.get(page).context["failures"]
    assert [task.uid for task in operator.get(group["url"]).context["page"].rows] == [failed.uid]
    assert f'href="{page}"' in operator.get(f"/tasks/{failed.uid}/").text
    world.act(failed.uid, "resubmit", input={"prompt": "a wren", "seconds": 2})
    world.run(10)
    assert operator.get(page).context["failures"] == []
    assert len(operator.get(f"/tasks/?batch={failed.batch_id}").context["page"].rows) == 4

    rows = rows_in(operator.get(f"{page}results.csv").getvalue())
    assert [(row["prompt"], row["status"], row["longwatch_status"], row["cost"]) for row in rows[1:4]] == [
        ("'=private 2", "new", "succeeded", "0.10"),
        ("'=private 3", "new", "succeeded", "0.20"),
        ("'=private 4", "new", "unreleased", ""),
    ]
    for_support = person("support").get(f"{page}results.csv").getvalue()
    assert b"private" not in for_support and rows_in(for_support)[0]["reference"] == "A/1"

    lost = Blob.objects.get(result_file__task__batch_row=2)
    (backend.folder() / lost.path).unlink()
    archive = zipfile.ZipFile(io.BytesIO(world.api("GET", f"{page}files.zip").getvalue()))
    assert archive.namelist() == ["1-a1-kite.mp4", "results.csv"] and archive.read("1-a1-kite.mp4") == FILM
    listed = rows_in(archive.read("results.csv"))[:3]
    assert [(row["files"], row["files_missing"].partition(" (")[0]) for row in listed] == [
        ("1-a1-kite.mp4", ""),
        ("", "2-a2-gone.mp4"),
        ("", "3-a3-kite.mp4"),
    ]


def test_a_batch_that_came_as_json_is_downloaded_with_its_inputs(world, operator):
    items = [{"input": {"n": number}, "reference": f"r{number}"} for number in range(2)]
    batch = world.ok("POST", "/batches", {"provider": "acme", "items": items, "first": 1})["id"]
    rows = rows_in(world.api("GET", f"/batches/{batch}/results.csv").getvalue())
    assert [(row["reference"], row["input"], row["status"]) for row in rows] == [
        ("r0", '{"n":0}', "pending"),
        ("r1", '{"n":1}', "unreleased"),
    ]
    page = operator.post(f"/batches/{batch}/cancel/", follow=True).text
    assert "Cancelled 2 unsent rows" in page and "1 of 1 ended" in page  # the discarded row is not awaited
    assert [row["status"] for row in rows_in(operator.get(f"/batches/{batch}/results.csv").getvalue())] == ["cancelled"]
