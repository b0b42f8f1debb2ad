import html
import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from tasks_app.config import saving
from tasks_app.config.merging import merge
from tasks_app.config.samples import sample_stamp, samples_of
from tasks_app.models import PollingProfile, Provider, Task, User
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets import all_presets
from tasks_app.providers.tables import ProviderTable
from tasks_app.web.providers import pasted
from tasks_app.web.providers.draft import DraftForm, initial_values
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import Answer, says, succeeds

DONE = {"expect": "succeeded", "body": '{"status": "succeeded", "result": 1}'}
ELSEWHERE = "http://127.0.0.1:19"
NEW_KEY = "sk-new-4f8a1c77e2"


class Person:
    def __init__(self, role):
        self.client = Client(headers={"HX-Request": "true"})
        self.client.force_login(User.objects.create(username=role, role=role))

    def get(self, path):
        response = self.client.get(path)
        assert response.status_code == 200
        return html.unescape(response.text)

    def post(self, path, expect=200, **data):
        response = self.client.post(path, data)
        assert response.status_code == expect, response.text
        assert SECRET not in response.text
        assert NEW_KEY not in response.text
        return html.unescape(response.text)

    def edit(self, expect=200, **fields):
        untouched = initial_values(definition_of(acme())) | {"based_on": acme().version, "secret": ""}
        return self.post("/providers/acme/edit/", expect, **untouched | fields)


@pytest.fixture
def admin(world):
    return Person("admin")


def acme():
    return Provider.objects.get(name="acme")


def value_of(name, page):
    return re.search(f'name="{name}" value="(.*?)"', page)[1]


def preset_definitions():
    tables = (preset.tables(preset.example_values)["providers"][name] for name, preset in all_presets().items())
    return [ProviderTable.parse(table).definition for table in tables]


AWKWARD = [
    {"statuses": {}},
    {"statuses": {"failed": ["no, sorry", "bad"], "succeeded": [1, True], "otherwise": "running"}},
    {"auth": {"name": "X-Key", "prefix": ""}, "requests_per_minute": 0.5},
    {"max_running": 5, "workload_max_running": {"owner/model:3": 2, "video *": 1}},
    {"workload_max_running": {"a, b": 2, "{c}": 1}},
    {"auth": {"kind": "none"}, "read": {"url": "", "status": "body.a\n|| body.b", "body": "{id: id}"}},
]


def test_the_editor_gives_back_exactly_the_definition_that_it_was_given(db):
    usual = {"base_url": ELSEWHERE, "read": DEFINITION["read"]}
    for definition in [*preset_definitions(), *(Definition.parse(usual | keys) for keys in AWKWARD)]:
        assert Definition.parse(DraftForm(initial_values(definition), is_new=False).table) == definition


@pytest.mark.parametrize(
    "typed",
    [
        "video-* = 2\r\n\r\nflux.1:7=1\r\n",
        "video-*: 2, flux.1:7:1",
        'workload_max_running = { "video-*" = 2, "flux.1:7" = 1 }',
        '{"video-*": 2, "flux.1:7":1}',
    ],
)
def test_caps_are_read_as_people_type_or_paste_them_and_shown_on_the_providers_page(world, admin, typed):
    world.define()
    admin.edit(max_running=" 5 ", workload_max_running=typed)
    saved = definition_of(acme())
    assert (saved.max_running, saved.workload_max_running) == (5, {"video-*": 2, "flux.1:7": 1})
    assert all(cap in admin.get("/providers/acme/") for cap in ("0 of 5", "video-*</code>: 0 of 2"))


@pytest.mark.parametrize(
    ("typed", "fault"),
    [("video", "cannot read “video”"), ("a = 1\nA = 2", "has A twice"), ("a = two", "a: must be a whole number")],
)
def test_a_bad_cap_is_named(world, admin, typed, fault):
    world.define()
    assert f"Jobs at once, by workload: {fault}" in admin.edit(422, workload_max_running=typed)


@pytest.mark.parametrize(
    ("fields", "under", "fault"),
    [
        ({"read_status": "!body.done"}, "read_status", "write !(a.b)"),
        ({"read_url": "/jobs/{task_id}"}, "read_url", "has {task_id}"),
        ({"read_url": ""}, "read_url", "is required"),
        ({"read_url": "", "rest": 'read = { url = "/{id}", url_from = "id" }'}, "read_url", "either url or url_from"),
        ({"statuses_failed": "failed, Completed"}, "statuses_failed", "also under succeeded"),
        ({"auth_header": f"Authorization: Bearer {NEW_KEY}"}, "auth_header", "must look like"),
        ({"secret": f"{NEW_KEY}é"}, "secret", "ASCII"),
        ({"rest": "resend-on = [503]"}, "rest", "resend-on: unknown key (did you mean resend_on?)"),
        ({"rest": "a ="}, "rest", "is not valid TOML"),
        ({"rest": "read = 1"}, "rest", "read: must be a table"),
        ({"rest": f'secret = "{NEW_KEY}"'}, "rest", "goes in the Key field"),
        ({"rest": 'read.status = "body.state"'}, "read_status", "keep one of the two"),
    ],
)
def test_a_fault_stands_under_its_field(world, admin, fields, under, fault):
    world.define()
    said = admin.edit(422, **fields)
    assert fault in said.partition(f'id="notes-{under}"')[2].partition("</div>")[0]
    assert acme().version == 1


def test_the_editor_stops_at_a_broken_sample_until_its_new_branch_is_accepted(world, admin):
    world.define(samples={"done": DONE})
    assert "breaks 1 of the samples: done" in admin.edit(422, read_result="body.output")
    admin.edit(read_result="body.output", accept="done", note="It moved.")
    assert samples_of(acme())["done"].expect == "result_missing"
    versions = admin.get("/providers/acme/versions/")
    assert '<ins>+ result = "body.output"</ins>' in versions
    assert "By admin" in versions
    assert "It would break a sample" in admin.get("/providers/acme/versions/1/")
    admin.post("/providers/acme/versions/1/", 422, based_on=2)
    assert acme().version == 2


def test_a_new_address_needs_a_confirmation_and_a_rollback_takes_a_key(world, admin):
    world.play(says("running"))
    said = admin.edit(422, base_url=ELSEWHERE)
    assert "1 task is in flight" in said
    assert "The stored key is dropped" in said
    said = admin.edit(422, base_url=ELSEWHERE, secret=NEW_KEY, understood=value_of("understood", said))
    admin.edit(base_url=ELSEWHERE, secret=NEW_KEY, understood=value_of("understood", said))
    assert account_of(acme()).secret == NEW_KEY
    assert "1 task is in flight" in admin.get("/providers/acme/versions/1/")
    admin.post("/providers/acme/versions/1/", based_on=2, secret=SECRET)
    account = account_of(acme())
    assert (account.version, account.definition.base_url, account.secret) == (3, world.script.url, SECRET)


def test_saving_again_keeps_the_other_admins_word_and_assignment(world, admin):
    world.define(workload_profiles={"video-*": "runbook"})
    form = initial_values(definition_of(acme())) | {"based_on": 1, "max_concurrency": "3", "max_running": "4"}
    form["statuses_succeeded"] += ", mine"
    theirs = {"video-hd-*": "vertex-deploy", "video-*": "runbook"}
    words = definition_of(acme()).statuses.model_dump() | {"succeeded": ["succeeded", "theirs"]}
    world.define(workload_profiles=theirs, statuses=words, max_running=9)

    answer = admin.client.post("/providers/acme/edit/", form)
    assert "saved version 2 while you were editing" in answer.text and "You both changed max_running," in answer.text
    assert acme().version == 2
    admin.post("/providers/acme/edit/", **form | answer.context["new_values"])
    saved = definition_of(acme())
    assert (saved.max_concurrency, saved.max_running) == (3, 4)
    assert saved.statuses.succeeded == ["succeeded", "theirs", "mine"]
    assert list(saved.workload_profiles.items()) == list(theirs.items())


def test_a_word_that_two_admins_map_differently_is_a_fault_to_settle(world, admin):
    world.define()
    form = initial_values(definition_of(acme())) | {"based_on": 1, "statuses_failed": "baked"}
    world.define(statuses={"succeeded": ["baked"]})
    assert "also under succeeded" in admin.post("/providers/acme/edit/", 422, **form)


@pytest.mark.parametrize(
    ("opened", "mine", "theirs", "both"),
    [
        ({"t": {"a": 1}}, {}, {"t": {"a": 1}, "b": 0}, {"b": 0}),
        ({"l": [1, 2]}, {}, {"l": [1, 2, 3]}, {"l": [3]}),
        ({}, {"t": {"a": 1}}, {"t": {"b": 2}}, {"t": {"b": 2, "a": 1}}),
        ({"a": 1, "b": 1}, {"b": 1, "a": 1}, {"c": 1, "a": 1, "b": 2}, {"b": 2, "c": 1, "a": 1}),
        ({"t": {}}, {"t": {}}, {"t": {}}, {"t": {}}),
    ],
)
def test_edits_are_merged_by_key_by_item_and_in_order(opened, mine, theirs, both):
    assert json.dumps(merge(opened, mine, theirs).values) == json.dumps(both)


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


def test_a_missing_result_path_is_named_by_the_probe_the_editor_and_the_api(world, admin):
    assert "no result path" in world.define(read={"url": "/jobs/{id}", "status": "body.status"})["warnings"][0]
    world.script.job(7, succeeds())
    page = admin.post("/providers/acme/probe/", provider_task_id="job-7")
    assert "It works." not in page and "no result path" in page and "<code>body.result</code>" in page
    assert "no result path" in admin.edit(step="preview")


@pytest.mark.parametrize(
    ("progress", "out_of", "offered"), [(0.45, "", "1"), (45, "1", "100"), (45, "", ""), (1, "", "")]
)
def test_the_scale_of_a_progress_is_suggested_with_it(world, admin, progress, out_of, offered):
    world.define()
    reply = json.dumps({"status": "running", "progress": progress})
    page = admin.edit(step="preview", read_reply=reply, read_progress="body.progress", read_progress_max=out_of)
    assert re.findall(r'data-suggest="(\d+)" data-fill="sure"', page) == ([offered] if offered else [])


def test_a_draft_is_probed_with_the_stored_key_only_where_that_already_goes(world, admin):
    world.define()
    world.script.job(7, says("running", echo=SECRET))
    assert "enter it again" in admin.edit(step="probe", provider_task_id="job-7", base_url=ELSEWHERE)
    assert world.script.seen == []
    assert '"echo":"[secret]"' in admin.edit(step="probe", provider_task_id=" job-7 ")
    assert world.script.reads(7)[0].headers["authorization"] == f"Bearer {SECRET}"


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
