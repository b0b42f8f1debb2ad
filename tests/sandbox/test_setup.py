"""The demo's data in the database, with no sandbox: nothing here opens a socket."""

import re
from collections import Counter
from pathlib import Path
from threading import Event

import httpx
import pytest

from tasks_app.common.errors import Refused
from tasks_app.config.configfile import export_config
from tasks_app.config.saving import save_profile, save_provider
from tasks_app.models import AuditEntry, PollingProfile, Provider, Task
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.names import profile_named, provider_named
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.sandbox import backlog, files, picture, setup, stream
from tasks_app.sandbox.stories import Job, JobState, story_of
from tasks_app.tasks import controls
from tests.access.people import browser_of
from tests.access.scene import Scene
from tests.access.walk import walk
from tests.support.caller import DEFINITION
from tests.support.script import Answer

MOVED = "http://127.0.0.1:10"


@pytest.fixture
def demo(world, settings):
    settings.SANDBOX_URL = world.script.url
    setup.install(settings.SANDBOX_URL)
    for number in range(5):
        stream.send(number)


def test_the_first_three_minutes_give_the_checklist_enough_and_most_tasks_succeed():
    at, counts = 0, Counter()
    for number in range(stream.TASKS_A_RUN):
        order = stream.order_number(number)
        story = story_of(order.input, seen_before=False)
        job = Job(f"job_{number}", order.provider.removeprefix("demo-"), story, at, "")
        ended = job.state(180)
        counts.update([story, ended] if ended in (JobState.SUCCEEDED, JobState.FAILED) else [])
        if job.service == "video" and ended is JobState.SUCCEEDED:
            counts.update(["video", *(["late"] if job.state(at + 19) is JobState.RUNNING else [])])
        at += stream.seconds_after(number)
    assert counts["video"] >= 45
    assert counts["late"] >= 10
    assert counts["retired-model"] >= 10
    assert counts["missed-error"] >= 5
    assert counts[JobState.SUCCEEDED] > 6 * counts[JobState.FAILED]


def test_a_link_lasts_a_minute_and_cannot_be_lengthened():
    query = dict(httpx.URL(files.link(MOVED, "job_1.png", 1000)).params)
    assert [files.is_valid("job_1.png", query, now) for now in (1059, 1060)] == [True, False]
    assert not files.is_valid("job_1.png", query | {"Expires": "2000"}, 1060)


def test_files_differ_by_job_and_are_small_enough_for_any_disk():
    kinds = [("wav", ""), *(("png", scene) for scene in picture.SCENES)]
    made = {files.content(job, *kind) for job in ("job_1", "job_2") for kind in kinds}
    assert len(made) == 2 * len(kinds)
    assert max(map(len, made)) < 50_000


def test_the_backlog_is_topped_up_as_it_moves_and_never_grows(world, settings):
    settings.SANDBOX_URL = world.script.url
    setup.install(settings.SANDBOX_URL)
    world.script.on("POST /music/v1/jobs", lambda request: Answer(201, {"id": request.json["label"]}))
    for _ in range(3):
        backlog.top_up()
        waiting = Counter(Task.objects.waiting().values_list("caller", flat=True))
        assert waiting == {caller.name: caller.most_waiting for caller in backlog.CALLERS}
        world.run()
    assert (len(world.script.seen), Task.objects.count(), stream.tasks_sent()) == (4, waiting.total() + 4, 0)


def test_a_restart_on_another_port_keeps_the_secret_and_what_people_changed(demo):
    changed = definition_of(provider_named("demo-video")).as_written() | {"requests_per_minute": 600}
    save_provider(COMMAND_LINE, "demo-video", changed)
    save_profile(COMMAND_LINE, "demo-video", {"deadline": 90})
    controls.set_paused(COMMAND_LINE, provider_named("demo-video"), submits=True)
    setup.pause()
    setup.install(MOVED)
    provider = provider_named("demo-video")
    account = account_of(provider)
    assert (account.definition.base_url, account.secret) == (f"{MOVED}/video", setup.sandbox_secret())
    assert account.definition.files.origins == [MOVED]
    assert (account.definition.requests_per_minute, provider.managed_by) == (600, "demo")
    assert (provider.state.submits_paused, provider.state.reads_paused) == (True, False)
    stream.send(1)
    assert Task.objects.latest("pk").profile.deadline == 90


def test_a_restart_on_the_same_port_changes_nothing(demo, settings):
    setup.install(settings.SANDBOX_URL)
    assert set(setup.demo_providers().values_list("version", flat=True)) == {1}


@pytest.mark.parametrize("sandbox", ["", MOVED])
def test_nothing_is_sent_to_an_address_that_is_not_the_running_sandbox(world, demo, settings, sandbox):
    settings.SANDBOX_URL = sandbox
    watched = world.ok("POST", "/tasks", {"provider": "demo-images", "provider_task_id": "job_1"})["id"]
    world.run(5)
    world.api("POST", f"/tasks/{watched}/recheck", {})
    assert "sandbox is not running" in world.rows(watched, "polls")[-1]["error"]
    assert not world.script.seen


def test_the_demo_is_marked_muted_and_not_exported(demo):
    admin = browser_of("admin")
    badges = {page: admin.get(page).text.count(">Demo</span>") for page in ("/providers/", "/profiles/", "/tasks/")}
    assert badges == {"/providers/": 4, "/profiles/": 4, "/tasks/": 5}
    assert Provider.objects.filter(muted=True).count() == 4
    assert "demo" not in export_config()


def test_only_the_sandbox_the_banner_and_the_command_line_know_of_the_demo():
    root = Path(__file__).parents[2]
    may_know = ("tasks_app/sandbox/", "tasks_app/migrations/", "templates/demo/")
    files = [*root.glob("tasks_app/**/*.py"), *root.glob("dashboard/**/*.py"), *root.glob("templates/**/*.html")]
    knowing = {str(it.relative_to(root)) for it in files if re.search("demo(?![a-z])", it.read_text(), re.IGNORECASE)}
    assert {name for name in knowing if not name.startswith(may_know)} == {
        # The banner, and where it is plugged in.
        "tasks_app/web/demo.py",
        "tasks_app/web/urls.py",
        "templates/base.html",
        "dashboard/settings.py",
        # `serve --demo` and `demo remove`, and a hint at the first.
        "dashboard/cli.py",
        "dashboard/commands/demo.py",
        "dashboard/commands/running.py",
        "dashboard/processes/demo.py",
        "templates/tasks/first_steps.html",
        # A field and a label, whose released name for `sandboxed` is "demo".
        "tasks_app/api/alerts.py",
        "tasks_app/notify/metrics.py",
    }


def test_a_real_provider_is_never_taken_over(world):
    save_provider(COMMAND_LINE, "demo-video", {"base_url": world.script.url, **DEFINITION})
    with pytest.raises(Refused, match="demo-video"):
        setup.install(MOVED)
    assert list(Provider.objects.values_list("name", *setup.PROVIDER_COLUMNS)) == [("demo-video", "", False, False)]


def test_removing_the_demo_stops_the_stream_and_leaves_real_data(world, demo):
    world.define(workload_profiles={"clips": "demo-video"})
    real = [world.submit(), world.submit(profile="demo-speech")]
    before, admin = [world.get(task) for task in real], browser_of("admin")
    assert "Remove demo" in admin.get("/").text
    assert "Remove demo" not in browser_of("operator").get("/").text

    page = admin.post("/demo/remove/", follow=True).text
    stream.run(100, Event())
    assert "its 5 tasks are removed" in page
    assert "Demo data" not in page
    assert [world.get(task) for task in real] == before
    assert (Task.objects.count(), Provider.objects.get().name) == (2, "acme")
    assert not PollingProfile.objects.filter(name="demo-images").exists()
    assert not profile_named("demo-video").managed_by
    assert not profile_named("demo-speech").managed_by
    assert AuditEntry.objects.get(action="demo.removed").actor == "admin"


def test_nothing_that_people_did_to_the_demo_stands_in_the_way_of_removing_it(world):
    scene = Scene(world)
    Provider.objects.update(**setup.PROVIDER_COLUMNS)
    PollingProfile.objects.filter(name="acme").update(managed_by=setup.MANAGER)
    assert setup.remove(COMMAND_LINE) == len(scene.tasks)
    world.run(30)
    assert {address: answer.status_code for address, answer in walk(scene, "admin")}["/"] == 200
