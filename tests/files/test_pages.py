"""Files on a task's page, in the gallery and at the support desk."""

import base64
import json
from urllib.parse import urlsplit

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tasks_app.models import BulkItem, FileState, ResultFile, Upload
from tests.desk.pages import HTMX, confirm, downloaded, words
from tests.files.samples import FILM, FILM_SHA256, FROM_THE_STORE, STORE, film, gives, kept_task
from tests.support.caller import DEFINITION
from tests.support.script import Answer, says

BROWSER = {"Accept": "text/html"}


def lost_task(world, store):
    store.on("GET /lost.mp4", Answer(404))
    world.define(files=FROM_THE_STORE)
    world.script.job(len(world.script.submits) + 1, gives(f"{STORE}/lost.mp4"))
    task = world.submit()
    world.run(40)
    assert world.file_states(task) == ["failed"]
    return task


def test_a_kept_file_leads_and_its_dying_link_is_no_longer_offered(world, store, person):
    store.otherwise = film()
    links = [f"{STORE}/kite.mp4?v=1", f"{STORE}/cover.png"]
    task = world.play(gives(links), files=FROM_THE_STORE | {"links": "result[0]"}, links={"lifetime": 3600})
    world.run(5)
    support = person("support")
    for _ in ("as it came", "renewed"):
        page = support.get(f"/tasks/{task}/")
        assert f'<video data-src="/tasks/{task}/files/1/0/"' in page.text and FILM_SHA256 in page.text
        assert "Play video" not in page.text and f"/tasks/{task}/media/1/" in page.text
        world.script.job(1, gives([f"{STORE}/kite.mp4?v=2", links[1]]))
        world.act(task, "recheck")
    assert "v=2" in page.text

    shown = support.get(f"/tasks/{task}/files/1/0/", headers={"Range": "bytes=4-11"})
    assert (shown.getvalue(), shown["Cache-Control"]) == (FILM[4:12], "private, no-cache")
    assert "no-store" in page["Cache-Control"]
    assert support.get(f"/tasks/{task}/files/1/0/?download")["Content-Disposition"].startswith("attachment")
    assert support.get(f"/tasks/{task}/files/1/{10**30}/").status_code == 404


def test_support_can_try_a_lost_file_again(world, store, person):
    task, support = lost_task(world, store), person("support")
    page = words(support.get(f"/tasks/{task}/"))
    assert "Not kept" in page and "404" in page and "Try the files again" in page
    store.on("GET /lost.mp4", film())
    assert "being tried again" in words(confirm(support, f"/tasks/{task}/save_files/", follow=True))
    assert "We are still saving its files." in words(support.get(f"/tasks/{task}/"))
    world.run(5)
    assert "Can they have the file? Yes." in words(support.get(f"/tasks/{task}/"))


def test_a_success_is_paid_for_again_only_on_purpose(world, store, person):
    kept, lost, operator = kept_task(world, store), lost_task(world, store), person("operator")
    preview = operator.post("/tasks/bulk/preview/", {"action": "resubmit", "scope": "matching"}, follow=True)
    assert list(BulkItem.objects.order_by("task_id").values_list("state", flat=True)) == ["skipped", "doubtful"]
    assert "Resubmit this one too, and pay for it again" in words(preview)
    assert operator.post(preview.request["PATH_INFO"], {"reason": "all of them"}).status_code == 422

    url, order = f"/tasks/{lost}/resubmit/", {"input": '{"prompt": "a kite"}'}
    assert "This task succeeded, and has been paid for." in words(operator.get(url, headers=HTMX))
    assert confirm(operator, url, order).status_code != 302
    assert confirm(operator, url, order | {"reason": "it is gone"}).status_code == 302
    assert "Resubmitted for want of a file" in words(operator.get(f"/tasks/{lost}/"))
    assert world.get(kept)["resubmitted_as"] is None


def test_a_cancelled_batch_shows_what_was_paid_for_until_that_is_deleted(world, store, person):
    store.on("GET /part.jsonl", Answer(200, b'{"line": 1}\n'))
    files = {"error_links": "error.lines", "origins": [STORE]}
    task = world.play(says("cancelled", error={"lines": f"{STORE}/part.jsonl"}), files=files)
    world.run(30)
    page = person("support").get(f"/tasks/{task}/")
    assert f'<pre data-src="/tasks/{task}/files/1/0/"' in page.text
    assert "We have kept the files of the part that was done." in words(page)
    assert "does that part again" in words(person("operator").get(f"/tasks/{task}/resubmit/", headers=HTMX))

    ResultFile.objects.update(state=FileState.DELETED, blob=None)
    page = person("support").get(f"/tasks/{task}/")
    assert "We no longer keep its files." in words(page) and "data-src" not in page.text


@pytest.mark.parametrize(("error", "is_for_support"), [("body.error", True), ("body", False)])
def test_an_earlier_attempts_file_is_for_those_who_may_see_its_error(world, store, person, error, is_for_support):
    store.on("GET /part.mp4", film())
    link = f"{STORE}/part.mp4"
    failure = says("failed", error={"code": "BUSY", "part": link}, part=link)
    files = {"error_links": "error.part", "origins": [STORE]}
    task = world.play(failure, files=files, read=DEFINITION["read"] | {"error": error})
    world.run(5)
    world.script.job(2, says("running"))
    world.act(task, "retry")
    world.run(5)
    assert world.get(task)["attempt"] == 2
    for role, may in (("operator", True), ("support", is_for_support)):
        client, url = person(role), f"/tasks/{task}/files/1/0/"
        assert ("From attempt 1" in words(client.get(f"/tasks/{task}/"))) == may
        assert (url in client.get("/tasks/?view=gallery").text) == may
        assert ("sha256" in downloaded(client.get(f"/tasks/{task}/evidence/"))) == may
        assert client.get(url).status_code == client.get(f"{url}links/").status_code == (200 if may else 404)


def test_many_files_come_a_page_at_a_time_with_the_failed_first(world, store, person):
    links = [f"data:text/plain,{number}" for number in range(30)] + [f"{STORE}/lost.mp4"]
    store.on("GET /lost.mp4", Answer(404))
    task = world.play(gives(links), files=FROM_THE_STORE)
    world.run(40)
    first, last = (person("support").get(f"/tasks/{task}/?files={page}") for page in (1, 99))
    assert "30 of 31 kept · 1 failed" in words(first)
    assert [card.result_file.number for card, _ in first.context["files"].cards] == [30, *range(11)]
    assert "25 to 31 of 31" in words(last)


@pytest.mark.parametrize("start", ["data:image/png;base64,", ""])
@pytest.mark.parametrize("size", [30_000, 300_000])
def test_an_inline_file_does_not_swamp_the_result(world, person, start, size):
    inline = start + base64.b64encode((FILM * 30)[:size]).decode()
    task = world.play(gives({"picture": inline, "seed": 2**70, "note": 'the "last" word'}))
    world.run(5)
    url = f"/tasks/{task}/payloads/{world.row(task).result_id}/"
    box = words(person("support").get(url, headers=HTMX))
    assert f"({len(inline):,} characters)" in box and f'"seed": {2**70}' in box and len(box) < 400
    assert json.loads(person("support").get(f"{url}download/").text)["picture"] == inline


def test_an_upload_is_its_owners_until_a_task_has_it_and_never_supports(world, person):
    world.define()
    ours, theirs = person("operator"), person("operator", "colleague")
    assert ours.get("/files/?name=kite.mp4&size=10").status_code == 204
    assert ours.get(f"/files/?name=kite.mp4&size={2**40}").status_code == 413
    upload = ours.post("/files/?name=kite.mp4", FILM, "video/mp4").json()
    assert ours.get(upload["url"]).getvalue() == FILM and theirs.get(upload["url"]).status_code == 404

    form = {
        "key": "k",
        "mode": "submit",
        "provider": "acme",
        "input": json.dumps({"video": {"$file": upload["id"]}}),
    }
    page = ours.post("/tasks/new/", form)["Location"]
    assert upload["url"] in theirs.get(page).text and theirs.get(f"{upload['url']}about/").json() == upload
    assert json.loads(downloaded(theirs.get(f"{page}evidence/")))["request_files"][0]["sha256"] == FILM_SHA256
    support = person("support")
    assert "kite.mp4" not in support.get(page).text + downloaded(support.get(f"{page}evidence/"))

    from_another_site = Client(enforce_csrf_checks=True)
    from_another_site.cookies = ours.cookies
    assert from_another_site.post("/files/?name=x.mp4", FILM, "video/mp4").status_code == 403
    assert Upload.objects.count() == 1


def test_a_link_is_made_listed_and_revoked_without_touching_a_colleagues_newer_one(world, store, person):
    task, support = kept_task(world, store), person("support")
    dialog = f"/tasks/{task}/files/1/0/links/"
    made = [support.post(dialog, {"make": "yes"}, headers=HTMX) for _ in range(3)]
    theirs = person("support", "colleague").post(dialog, {"make": "yes"}, headers=HTMX)
    paths = [urlsplit(it.context["url"]).path for it in (*made, theirs)]
    assert "4 links in force" in words(theirs) and paths[0] not in theirs.text

    def working():
        return [Client().get(path).status_code == 200 for path in paths]

    first = {"revoke": made[0].context["made"].pk}
    assert "Revoked 1 link." in words(support.post(dialog, first, headers=HTMX))
    assert "already expired or been revoked" in words(support.post(dialog, first, headers=HTMX))
    assert working() == [False, True, True, True]
    support.post(dialog, {"revoke_up_to": made[2].context["made"].pk}, headers=HTMX)
    assert working() == [False, False, False, True]


def test_an_expired_link_tells_the_customer_and_leads_support_to_its_task(world, store, person):
    task = kept_task(world, store)
    url = world.ok("POST", f"/tasks/{task}/files/0/link", {"seconds": 5})["url"]
    world.run(6)
    page = Client().get(urlsplit(url).path, headers=BROWSER)
    assert page.status_code == 404 and "This link no longer works" in page.text and "<a " not in page.text
    assert "ya no funciona" in Client().get(urlsplit(url).path, headers=BROWSER | {"Accept-Language": "es-MX"}).text
    found = person("support").post("/lookup/", {"q": f"Hello,\n{url} is broken"}, follow=True)
    assert found.request["PATH_INFO"] == f"/tasks/{task}/" and "no longer in force" in words(found)


def test_the_gallery_is_offered_once_there_are_files_and_binds_bulk_actions(world, store, person):
    operator, without = person("operator"), world.play(says("running"))
    world.run(5)
    page = words(operator.get("/tasks/"))
    assert "Gallery" not in page and "Try the files again" not in page
    assert "No files yet" in words(operator.get("/tasks/?view=gallery"))

    task = kept_task(world, store)
    assert "Gallery" in words(operator.get("/tasks/"))
    with CaptureQueriesContext(connection) as for_one:
        page = operator.get("/tasks/?view=gallery")
    queries = len(for_one)
    assert "1 task with files" in words(page) and without not in page.text and f"/tasks/{task}/files/1/0/" in page.text
    assert "No matching task has files" in words(operator.get("/tasks/?view=gallery&status=running"))
    order = {"action": "recheck", "scope": "matching", "filters": page.context["query"].urlencode()}
    operator.post("/tasks/bulk/preview/", order)
    assert BulkItem.objects.get().task_id == world.row(task).pk

    for _ in range(3):
        kept_task(world, store)
    with CaptureQueriesContext(connection) as for_four:
        operator.get("/tasks/?view=gallery")
    assert len(for_four) <= queries
