"""A provider's other pages: adding, importing, probing, its key and its results."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tasks_app.config import saving
from tasks_app.config.samples import sample_stamp, samples_of
from tasks_app.models import PollingProfile, Provider, Task
from tasks_app.providers.account import account_of
from tasks_app.providers.presets import all_presets
from tasks_app.web.providers import pasted
from tests.providers.pages import NEW_KEY, Person, acme, value_of
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import Answer, says, succeeds

DONE = {"expect": "succeeded", "body": '{"status": "succeeded", "result": 1}'}
ELSEWHERE = "http://127.0.0.1:19"


@pytest.fixture
def admin(world):
    return Person("admin")


def test_an_import_does_only_what_its_preview_showed(world, admin):
    world.define()
    text = admin.get("/providers/acme/export/").replace("[providers.acme]", "[providers.acme]\nmax_running = 2")
    preview = admin.post("/providers/-/import/", text=text)
    world.ok("PUT", "/profiles/acme", {"deadline": 77, "jitter": 0})
    preview = admin.post("/providers/-/import/", 409, text=text, store="yes", stamp=value_of("stamp", preview))
    assert "deadline: 77 -> 600" in preview
    assert (PollingProfile.objects.get(name="acme").current().number, acme().version) == (2, 1)
    admin.post("/providers/-/import/", text=text, store="yes", stamp=value_of("stamp", preview))
    assert acme().version == 2


def test_an_imports_preview_speaks_of_what_is_to_come_and_only_names_the_unchanged(world, admin):
    task = world.play(succeeds(), read=DEFINITION["read"] | {"result": "body.output"})
    world.run(60)
    text = admin.get("/providers/acme/export/").replace("body.output", "body.result")
    preview = admin.post("/providers/-/import/", text=text)
    assert all(said in preview for said in ("To be changed", "would be recovered", "Unchanged: profiles.acme"))
    assert world.get(task)["result"] is None
    done = admin.post("/providers/-/import/", text=text, store="yes", stamp=value_of("stamp", preview))
    assert all(said in done for said in ("Now version 2", "results recovered from stored replies: 1 of 1"))


def test_a_stale_page_stores_no_key_and_deletes_nothing(world, admin):
    world.define(samples={"done": DONE})
    key, deletion = saving.key_stamp(acme()), saving.deletion_stamp(acme())
    sample = sample_stamp(samples_of(acme())["done"])
    world.define(base_url=ELSEWHERE, samples={"done": DONE | {"body": '{"status": "succeeded", "result": 2}'}})
    assert ELSEWHERE in admin.post("/providers/acme/key/", 422, secret=NEW_KEY, stamp=key)
    assert "has changed" in admin.post("/providers/acme/retire/", 400, how="delete", stamp=deletion)
    assert "has changed" in admin.post("/providers/acme/samples/", 400, remove="done", stamp=sample)
    assert (account_of(acme()).secret, list(samples_of(acme()))) == (SECRET, ["done"])


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (succeeds(), "It works."),
        (says("baked"), "Add the word"),
        (says("succeeded"), "gives null"),
        (Answer(401, {"key": SECRET}), "The key was not accepted"),
        (Answer(404), "does not know the id"),
        (Answer(200, b"<html>"), "gives no status"),
        (Answer(delay=99), "timed out"),
    ],
)
def test_a_probe_says_what_came_and_starts_nothing(world, admin, answer, said):
    world.define()
    world.script.job(7, answer)
    page = admin.post("/providers/acme/probe/", provider_task_id="job-7")
    assert said in page
    assert ("It works." in page) == (said == "It works.")
    can_watch = "/tasks/new/?provider=acme&provider_task_id=job-7" in page
    assert can_watch == (said in ("It works.", "Add the word", "gives null"))
    assert [request.route for request in world.script.seen] == ["GET /jobs/job-7"]
    assert not Task.objects.exists()


def test_a_pasted_transcript_keeps_only_the_headers_that_matter(world, admin):
    transcript = 'HTTP/1.1 100 Continue\n\nHTTP/2 202 \nSet-Cookie: a=b\nState: running\n\n{"a": 1}'
    assert pasted.read(transcript).code == 202
    world.define(read={"url": "/jobs/{id}", "status": "headers.state"})
    answer = admin.edit(step="keep:read", read_reply=transcript.replace("\n", "\r\n"))
    kept = answer.partition('name="new_samples" value="')[2].partition('" hx-swap-oob')[0]
    admin.edit(new_samples=kept)
    assert (samples_of(acme())["running"].headers, acme().version) == ({"state": "running"}, 1)


def test_a_paid_test_sent_twice_is_one_task(world, admin):
    world.define()
    assert "is not JSON" in admin.post("/providers/acme/test/", 422, input="{", once="a")
    for _ in range(2):
        admin.post("/providers/acme/test/", input='{"prompt": "kite"}', once="a")
    world.run()
    assert [request.json for request in world.script.submits] == [{"prompt": "kite"}]


def test_a_new_key_repeats_the_failing_reads_at_once(world, admin):
    task = world.play(lambda request: succeeds() if NEW_KEY in request.headers["authorization"] else Answer(401))
    world.run(120)
    stamp = value_of("stamp", admin.get("/providers/acme/"))
    assert "ASCII" in admin.post("/providers/acme/key/", 422, secret=f"{NEW_KEY}é", stamp=stamp)
    admin.post("/providers/acme/key/", secret=f" {NEW_KEY} ", stamp=stamp)
    world.run(1)
    assert (world.state(task), acme().version) == ("succeeded", 1)


def test_a_provider_with_tasks_is_archived_and_its_tasks_are_still_read(world, admin):
    task = world.play(says("running"), succeeds())
    world.run()
    assert "Archive it instead" in admin.post("/providers/acme/retire/", 400, how="delete")
    admin.post("/providers/acme/retire/", 302, how="archive")
    assert world.api("POST", "/tasks", {"provider": "acme", "input": {}}).status_code == 422
    world.run(10)
    assert world.state(task) == "succeeded"
    admin.post("/providers/acme/retire/", 302, how="restore")
    assert world.submit()


def test_the_queue_of_an_archived_provider_is_still_sent(world, admin):
    task = world.play(succeeds())
    admin.post("/providers/acme/retire/", 302, how="archive")
    world.run(10)
    assert world.state(task) == "succeeded"


def test_a_provider_without_tasks_is_deleted(world, admin):
    world.define(samples={"done": DONE})
    admin.post("/providers/acme/retire/", 302, how="delete", stamp=saving.deletion_stamp(acme()))
    assert not Provider.objects.exists()


def test_a_second_account_from_a_preset_replaces_nothing(world, admin):
    form = {"name": "hiapi", "secret": SECRET, "base_url": world.script.url}
    admin.post("/providers/-/presets/hiapi/", **form)
    world.ok("PUT", "/profiles/hiapi", {"deadline": 77})
    assert "already in use" in admin.post("/providers/-/presets/hiapi/", 422, **form)
    assert 'value="hiapi-2"' in admin.get("/providers/-/presets/hiapi/")
    admin.post("/providers/-/presets/hiapi/", **form | {"name": "second"})
    assert PollingProfile.objects.get(name="hiapi").current().values.deadline == 77


@pytest.mark.parametrize(("name", "asks"), [("aria2", True), ("comfyui", False)])
def test_a_key_is_asked_for_where_only_a_body_has_it(world, admin, name, asks):
    admin.post(f"/providers/-/presets/{name}/", name=name, address=world.script.url)
    assert ("Store the key" in admin.get(f"/providers/{name}/"), "No key" in admin.get("/providers/")) == (asks, asks)


def test_every_preset_has_a_page(admin):
    for name, preset in all_presets().items():
        assert preset.title in admin.get(f"/providers/-/presets/{name}/")


def test_a_file_is_previewed_before_it_is_imported(world, admin):
    world.define()
    text = admin.get("/providers/acme/export/").replace("[providers.acme]", f'[providers.acme]\nsecret = "{NEW_KEY}"')
    upload = SimpleUploadedFile("mine.toml", text.encode("utf-8-sig"))
    preview = admin.post("/providers/-/import/", file=upload)
    assert "secret: stored" in preview
    assert account_of(acme()).secret == SECRET
    admin.post("/providers/-/import/", text=text, store="yes", stamp=value_of("stamp", preview))
    assert account_of(acme()).secret == NEW_KEY
    assert "line 1" in admin.post("/providers/-/import/", 422, text=f"secret = {NEW_KEY}")


def test_an_operator_sees_the_inbox_but_not_the_hook_or_the_forms(world):
    world.play(says("Baked", result=1), hook={"id": "body.id"})
    world.script.job(2, says("baked ", result=2))
    world.submit()
    world.run(5)
    page = Person("operator").get("/providers/acme/")
    assert "2 tasks</a>, first seen" in page
    assert "hold a result and no error" in page
    assert acme().hook_token not in page
    assert "/providers/acme/key/" not in page


def test_a_recheck_renews_an_expired_link_and_never_wipes_it(world, admin):
    links = [f"http://127.0.0.1:10/kite.mp4?v={number}" for number in (1, 2)]
    task = world.play(*(says("succeeded", result=link) for link in [*links, None]), links={"lifetime": 3600})
    world.run(5)
    assert "at the latest" in admin.get(f"/tasks/{task}/")
    world.skip(4000)
    assert "Probably expired" in admin.get(f"/tasks/{task}/")
    for _ in range(2):
        world.act(task, "recheck")
        assert "Probably expired" not in admin.get(f"/tasks/{task}/")
        assert links[1] in admin.get(f"/tasks/{task}/media/0/")


def test_support_cannot_reach_a_link_in_a_whole_reply(world):
    answer = says("succeeded", prompt_image="https://files.example.com/private.png")
    task = world.play(answer, read=DEFINITION["read"] | {"result": "body"})
    world.run(5)
    response = Person("support").client.get(f"/tasks/{task}/media/0/")
    assert (response.status_code, "private.png" in response.text) == (404, False)
    assert json.dumps(world.get(task)).count("private.png") == 1


def test_a_variable_is_no_key_on_any_page(admin, world):
    world.define()
    stored = acme().encrypted_secret
    table = 'base_url = "http://127.0.0.1:9"\nread = { url = "/{id}", status = "body.status" }\nsecret = "${KEY}"'
    answers = [
        admin.edit(422, secret="${KEY}"),
        admin.post("/providers/acme/key/", 422, secret="${KEY}", stamp=saving.key_stamp(acme())),
        admin.post("/providers/-/import/", 422, text=f"[providers.acme]\n{table}"),
        admin.post("/providers/-/presets/rclone/", 422, name="nas", address=ELSEWHERE, secret="me:${KEY}"),
    ]
    assert all("longwatch provider set-secret" in answer for answer in answers)
    assert acme().encrypted_secret == stored


@pytest.mark.parametrize(
    ("text", "cause"), [("```toml\r\na = 1\r\n```", "Markdown fence"), ("a\xa0= 1", "no-break space")]
)
def test_what_was_pasted_along_with_toml_is_named(admin, world, text, cause):
    world.define()
    assert cause in admin.post("/providers/-/import/", 422, text=text)
    assert cause in admin.edit(422, rest=text)
