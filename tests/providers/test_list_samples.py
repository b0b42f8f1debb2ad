"""A list's samples, its probe, its cautions, and what the provider's page says of it."""

import html
import json
import re

import pytest

from tasks_app.config import samples
from tasks_app.models import AuditEntry, Call, Payload
from tasks_app.providers import tomlfile
from tasks_app.providers.account import definition_of
from tasks_app.providers.items import reply_with_only
from tasks_app.providers.lists import scope_of_page
from tasks_app.providers.responses import Reply
from tasks_app.rules.roles import COMMAND_LINE
from tests.providers.pages import Person, acme
from tests.providers.test_preset_files import each_preset, table_of
from tests.support.caller import DEFINITION
from tests.support.limited import LIST, LimitedProvider
from tests.support.script import HANG_UP, RESULT, Answer, says, succeeds

THEIRS = {"id": "job-70", "status": "running", "prompt": "somebody else's words"}
DONE = {"id": "job-7", "status": "succeeded", "result": RESULT}
LISTED = {
    "call": "list",
    "expect": "listed",
    "items": {"job-70": "running", "job-7": "succeeded", "job-6": "unknown"},
    "body": json.dumps({"jobs": [THEIRS, DONE, {"id": "job-6", "status": "baking"}]}),
}


@pytest.fixture
def admin(world):
    return Person("admin")


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"list": None}, "has no list call"),
        ({"list": LIST | {"items": "body.tasks"}}, "gives failed_read (`body.tasks` gives no list"),
        ({"list": LIST | {"items": "body.jobs[1:]"}}, "expects the item job-70, but this definition gives only job-7,"),
        ({"list": LIST | {"endings": False}}, "succeeded of the item job-7, but this definition gives read_again"),
        ({"samples": {"listed": LISTED | {"items": {"job-7": "succeeded"}}}}, "does not expect the item job-70"),
        ({"samples": {"listed": LISTED | {"items": {"job-7": "accepted"}}}}, "items.job-7: must be one of queued"),
        ({"samples": {"listed": LISTED | {"call": "read", "expect": "running"}}}, "items: goes only with"),
    ],
)
def test_a_sample_pins_each_item_of_a_list(world, change, fault):
    world.define(list=LIST, samples={"listed": LISTED})
    response = world.api("PUT", "/providers/acme", {"base_url": world.script.url, **DEFINITION, "list": LIST, **change})
    assert response.status_code == 422
    assert fault in response.json()["message"]


def test_the_editor_keeps_the_list_and_an_item_follows_its_word(world, admin):
    world.define(list=LIST | {"endings": True, "most_ids": 5, "created": "body.at"}, samples={"listed": LISTED})
    before = definition_of(acme()).list
    admin.edit(statuses_queued="baking")
    assert (acme().version, definition_of(acme()).list) == (2, before)
    assert samples.samples_of(acme())["listed"].items == LISTED["items"] | {"job-6": "queued"}


def test_a_listed_read_becomes_a_sample_of_that_task_alone(world):
    world.script = LimitedProvider()
    world.define(list=LIST)
    world.submit({"prompt": "somebody else's words"})
    task = world.submit({"prompt": "a kite"})
    world.run(10)
    _, sample = samples.keep_call(COMMAND_LINE, Call.objects.get(task__uid=task, cause="list"))
    assert (sample.call, sample.expect, "as a list showed it" in sample.note) == ("read", "succeeded", True)
    assert "a kite" in sample.body and "else" not in sample.body


@pytest.mark.parametrize(
    ("jobs", "keys", "finding"),
    [
        ([DONE], {}, "agrees"),
        ([DONE | {"result": {"url": "a preview"}}], {}, "other_content"),
        ([DONE | {"result": {"url": "a preview"}}], {"endings": False}, "unconfirmed"),
        ([DONE | {"result": None}], {}, "unconfirmed"),
        ([DONE | {"status": "running"}], {}, "other_status"),
        ([DONE, DONE], {}, "twice"),
        ([], {}, "absent"),
    ],
)
def test_a_probe_compares_the_list_with_the_read_and_shows_no_other_job(world, admin, jobs, keys, finding):
    world.define(list=LIST | keys)
    world.script.job(7, succeeds())
    world.script.on("GET /jobs?page=1", Answer(body={"jobs": [THEIRS, *jobs], "newest": "job-70"}))
    page = admin.post("/providers/acme/probe/", provider_task_id="job-7")
    assert f'data-finding="{finding}"' in page and f"It gave {len(jobs) + 1} item" in page
    assert "job-70" not in page and "else's" not in page
    assert (len(world.script.seen), Payload.objects.count()) == (2, 0)
    assert "job-70" not in str(list(AuditEntry.objects.values()))


def test_a_probe_by_ids_allows_for_a_new_signature_and_keeps_only_its_item(world, admin):
    world.define(list=LIST | {"url": "/jobs", "ids_query": "id", "created": "body.made"})
    world.script.job(7, says("succeeded", result={"url": RESULT["url"] + "?sig=first"}))
    item = DONE | {"result": {"url": RESULT["url"] + "?sig=second"}}
    world.script.on("GET /jobs?id=job-7", Answer(body={"jobs": [THEIRS, item], "newest": "job-70"}))
    page = admin.client.post("/providers/acme/probe/", {"provider_task_id": "job-7"}).text
    assert "holds the same result" in page and "<code>list.created</code> gives nothing" in page
    admin.post(
        "/providers/acme/samples/", 302, specimen=html.unescape(re.findall('"specimen" value="(.*?)"', page)[-1])
    )
    sample = samples.samples_of(acme())["listed"]
    assert (json.loads(sample.body), sample.items) == ({"jobs": [item]}, {"job-7": "succeeded"})


@each_preset
def test_any_item_of_a_presets_list_can_be_cut_out_alone(preset):
    table = table_of(preset)
    for sample in (sample for sample in table.samples.values() if sample.items):
        for item in sample.verdict(table.definition).parsed.page.items:
            cut = reply_with_only(table.definition, Reply(200, {}, sample.body), item, scope_of_page())
            assert [job for job in sample.items if job.rpartition("/")[2] in cut.text] == [item.id]


def test_the_page_says_how_lists_are_doing(world, admin):
    def lists():
        return re.search(r'<dd id="lists">(.*?)</dd>', admin.get("/providers/acme/"), re.S)

    world.script = provider = LimitedProvider()
    world.define()
    assert lists() is None
    world.define(list=LIST)
    assert "Ready" in lists()[1] and "Never tried" in admin.get("/providers/acme/").partition(">List</th>")[2]
    for _ in range(3):
        world.submit({"seconds": 999})
    world.run(10)
    assert "Saving calls" in lists()[1]
    provider.on("GET /jobs?page=1", Answer(403, {}))
    world.run(30)
    assert "Failing" in lists()[1] and "403" in lists()[1]
    assert "does not work:</strong> HTTP 403" in admin.post("/providers/acme/probe/", provider_task_id="job-1")
    provider.on("GET /jobs?page=1", Answer(body={"jobs": []}))
    for _ in range(120):
        world.run(1)
        if not acme().state.listing.problem:
            break
    assert "Resting" in lists()[1]


def test_of_two_jobs_with_a_lost_submits_key_neither_is_attached(world):
    world.script.on("POST /jobs", HANG_UP)
    task = world.play(says("running"), list=LIST | {"key": "body.note"})
    jobs = [{"id": job, "status": "running", "note": world.row(task).key} for job in ("job-1", "job-2")]
    world.script.on("GET /jobs?page=1", Answer(body={"jobs": jobs}))
    world.run(10)
    assert world.script.to("GET /jobs?page=1") and world.state(task) == "pending submit_uncertain"


def submitting(**keys):
    return {"submit": DEFINITION["submit"] | keys}


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"list": LIST | {"key": "body.note"}}, "list.key is set, but no submit sends `key`"),
        ({"list": LIST | {"key": "body.note"}} | submitting(body="merge(input, {note: key})"), ""),
        ({"list": LIST | {"key": "body.note"}} | submitting(idempotency_query="requestId"), ""),
        (submitting(chosen_id="key"), "submit.chosen_id uses `key`, but no submit sends"),
        (submitting(chosen_id="key", url="/jobs/{key}"), ""),
        (submitting(chosen_id="'input.name'"), "names no one job"),
        ({"list": LIST | {"id": "id"}}, "list.id does not use `body`"),
        ({"list": LIST, "read": DEFINITION["read"] | {"status": "headers.state"}}, "a 200 with no headers"),
        ({"list": LIST | {"created": "body.made"}, "samples": {"listed": LISTED}}, "list.created gives nothing"),
    ],
)
def test_check_warns_of_what_is_seldom_meant(cli, keys, warning):
    output = cli(
        "config check",
        tomlfile.dumps({"providers": {"acme": {"base_url": "http://127.0.0.1:9", **DEFINITION, **keys}}}),
    )
    assert (warning in output, output.count("warning")) == (True, bool(warning))
    assert bool(re.search(r"List +passes: listed", output)) == ("samples" in keys)
