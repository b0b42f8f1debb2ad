"""Every preset through a real `longwatch serve`. All the tasks start at once, and each test waits for its own."""

import json
import re

import pytest

from tasks_app.providers.presets import all_presets, preset_named
from tests.providers.vendors.base import KEY, PICTURE
from tests.providers.vendors.batches import json_lines
from tests.providers.vendors.catalog import VENDORS
from tests.support.installation import Stage
from tests.support.machine import wait_for
from tests.support.script import Script
from tests.support.server import ScriptedServer


def _unserved(vendor):
    script = Script()
    script.url = "http://127.0.0.1:9"
    return vendor(script)


STORIES = [(name, story) for name, vendor in VENDORS.items() for story in _unserved(vendor).stories("job")]
CANCELLABLE = [name for name, vendor in VENDORS.items() if _unserved(vendor).cancel("job")]
UPLOADING = [name for name, preset in all_presets().items() if "upload" in preset.document["provider"]]


class Run:
    """One preset, with a task for each of its vendor's stories."""

    def __init__(self, installation, name):
        self.preset, self.stage = preset_named(name), Stage(installation, ScriptedServer())
        self.vendor = VENDORS[name](self.stage.script)
        self.vendor.install_at(self.stage, max_delay=2, deadline=3600)
        self.tasks, self.stories = {}, {}

    def start(self):
        for name in [*self.vendor.stories("job"), "watched-succeeds"]:
            job = self.vendor.job_id(name)
            self.stories[name] = self.vendor.stories(job)[name.removeprefix("watched-")]
            self.vendor.script(job, self.stories[name])
            self.add(name)
        for name in ("to-cancel", "watched-to-cancel") if self.preset.name in CANCELLABLE else ():
            self.vendor.allow_cancel(self.vendor.job_id(name))
            self.add(name)
        self.add("lost")

    def add(self, name):
        if name.startswith("watched"):
            workload = self.preset.example_workload if self.vendor.watching_needs_workload else ""
            self.tasks[name] = self.stage.watch(self.vendor.job_id(name), workload=workload)
        else:
            self.tasks[name] = self.stage.submit(self.vendor.input(name), workload=self.preset.example_workload)

    def submits(self, name):
        return [request for request in self.vendor.submits if self.vendor.story_of(request) == name]

    def check(self, name):
        story, wanted = self.stories[name], {}
        if story.progress is not None:
            wanted["progress"] = story.progress
            if not self.vendor.lists_progress:
                self.stage.until(self.tasks[name], status=story.status)
                self.stage.act(self.tasks[name], "recheck")
        task = self.stage.until(self.tasks[name], story.flag, status=story.status, **wanted)
        assert task["provider_task_id"] == self.vendor.job_id(name)
        assert task["flags"] == ([story.flag] if story.flag else [])
        assert task["result"] == story.result
        assert story.kind is None or task["error"]["kind"] == story.kind
        assert story.detail is None or task["error"]["detail"] == story.detail
        assert len(task["files"]) == len(story.files)
        assert self.vendor.strays == []

    def files_of(self, task, **options):
        """Each call waits until its file is kept."""
        numbers = range(len(self.stage.get(task, **options)["files"]))
        return [self.stage.api("GET", f"/tasks/{task}/files/{number}", **options).content for number in numbers]

    def close(self):
        self.stage.api("POST", f"/providers/{self.stage.name}/pause", {"submits": True, "reads": True})
        self.stage.script.close()


@pytest.fixture(scope="module")
def runs(installation):
    runs = {name: Run(installation, name) for name in VENDORS}
    for run in runs.values():
        run.start()
    yield runs
    for run in runs.values():
        run.close()


def test_every_preset_has_a_stand_in_or_meets_its_real_server():
    with_a_server = {name for name, preset in all_presets().items() if preset.tried_with == "server"}
    assert set(all_presets()) == {*VENDORS, *with_a_server}
    # test_bentoml.py keeps BentoML's files. The other two only move files between places of their own.
    assert with_a_server == {"bentoml", "aria2", "rclone"}


@pytest.mark.parametrize(("name", "story"), STORIES)
def test_a_submitted_task_stands_where_the_vendor_says(runs, name, story):
    run = runs[name]
    run.check(story)
    [submit] = run.submits(story)
    sent = run.vendor.input_of(submit)
    for key, pattern in run.vendor.additions.items():
        assert re.fullmatch(pattern, sent.pop(key))
    assert sent == run.vendor.input(story)
    assert ({"content-type": "application/json"} | run.vendor.submit_headers).items() <= submit.headers.items()


@pytest.mark.parametrize("name", VENDORS)
def test_a_watched_id_needs_nothing_kept_from_a_submit(runs, name):
    runs[name].check("watched-succeeds")


@pytest.mark.parametrize("name", VENDORS)
def test_the_files_are_kept_whole_and_outlive_the_vendors_own(runs, name):
    run, vendor = runs[name], runs[name].vendor
    wanted = {story: run.stories[story].files for story in run.stories if run.stories[story].files}
    assert bool(wanted) != bool(vendor.no_files)
    for story in wanted:
        run.check(story)
        assert run.files_of(run.tasks[story]) == wanted[story], story

    vendor.has_deleted_files = True
    assert {story: run.files_of(run.tasks[story]) for story in wanted} == wanted
    vendor.has_deleted_files = False

    # The stand-in gives a keyed file only for the key. The store must never see it.
    seen = list(run.stage.script.seen)
    at_the_store = [request.headers for request in seen if request.headers["host"].startswith("localhost")]
    assert not [headers for headers in at_the_store if "authorization" in headers or KEY in json.dumps(headers)]
    assert "GET /quoted.png" not in [request.route for request in seen], "a link in a model's text was fetched"


@pytest.mark.parametrize("name", UPLOADING)
def test_an_input_file_is_uploaded_and_named_as_the_vendor_wants(runs, name):
    run, vendor = runs[name], runs[name].vendor
    job = vendor.job_id("with-a-file")
    vendor.script(job, vendor.stories(job)["succeeds"])
    input = vendor.input("with-a-file") | {"image": run.stage.upload("kite.png", PICTURE, "image/png")}
    run.stage.submit(input, workload=run.preset.example_workload)
    [submit] = wait_for(lambda: run.submits("with-a-file"))
    assert vendor.uploads[submit.json["image"]] == PICTURE


def test_a_client_takes_an_openai_batch_from_its_lines_to_its_results(runs):
    run, vendor, client = runs["openai-batch"], runs["openai-batch"].vendor, {"role": "client"}
    job = vendor.job_id("from-a-file")
    vendor.script(job, vendor.stories(job)["succeeds"])
    lines = json_lines({"custom_id": "first", "method": "POST", "url": "/v1/responses", "body": {"input": "风筝"}})

    file = run.stage.upload("kites.jsonl", lines, "application/jsonl", **client)
    task = run.stage.submit(vendor.input("from-a-file") | {"input_file_id": file}, **client)
    wait_for(lambda: run.stage.get(task, **client)["status"] == "succeeded")

    assert run.files_of(task, **client) == [vendor.output]
    [submit] = run.submits("from-a-file")
    assert vendor.uploads[submit.json["input_file_id"]] == lines


def test_a_cancel_is_confirmed_by_a_later_read(runs):
    cancelled = [
        (runs[name], runs[name].tasks[task]) for name in CANCELLABLE for task in ("to-cancel", "watched-to-cancel")
    ]
    for run, task in cancelled:
        wait_for(lambda run=run, task=task: run.stage.get(task)["provider_task_id"])
        run.stage.act(task, "cancel")
    for run, task in cancelled:
        run.stage.until(task, status="cancelled")
        assert run.vendor.strays == []


@pytest.mark.parametrize("name", VENDORS)
def test_a_lost_answer_is_sent_again_only_under_a_key(runs, name):
    run = runs[name]
    if run.vendor.keyed:
        wait_for(lambda: len(run.submits("lost")) > 1)
        assert len({(request.route, request.content) for request in run.submits("lost")}) == 1
    else:
        wanted = {"status": "succeeded", "flags": []} if run.vendor.finds_lost else {"flags": ["submit_uncertain"]}
        run.stage.until(run.tasks["lost"], **wanted)
        assert len(run.submits("lost")) == 1


@pytest.mark.parametrize("name", VENDORS)
def test_the_tasks_were_listed_unless_there_is_a_reason(runs, name):
    """test_preset_lists.py compares that with single reads."""
    vendor = runs[name].vendor
    assert vendor.no_list or wait_for(lambda: vendor.lists)
    assert ("list" in runs[name].preset.document["provider"]) != bool(vendor.no_list)
