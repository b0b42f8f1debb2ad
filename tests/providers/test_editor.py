"""The editor of a provider's definition."""

import json
import re

import pytest

from tasks_app.config.merging import merge
from tasks_app.config.samples import samples_of
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets import all_presets
from tasks_app.providers.tables import ProviderTable
from tasks_app.web.providers.draft import DraftForm, initial_values
from tests.providers.pages import NEW_KEY, Person, acme, value_of
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import says, succeeds

DONE = {"expect": "succeeded", "body": '{"status": "succeeded", "result": 1}'}
ELSEWHERE = "http://127.0.0.1:19"


@pytest.fixture
def admin(world):
    return Person("admin")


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
