"""A backlog at a muse2api that has no account, and at one whose queue gives up after an hour."""

from tasks_app.notify.alerts.evaluator import Evaluator
from tests.providers.vendors.base import Story
from tests.providers.vendors.muse2api import NO_ACCOUNT, WAITED_TOO_LONG, Muse2api
from tests.support.script import says

SLOWEST_VIDEO, LONGEST_WAIT = 600, 3600


def test_a_server_with_no_account_raises_an_alert_and_its_videos_are_retried(world):
    vendor = Muse2api(world.script)
    vendor.install_at(world)
    vendor.serve("/v1/media/a.mp4")
    names = [f"video-{number}" for number in range(10)]
    for name in names:
        vendor.script(vendor.job_id(name), Story([says("failed", error=NO_ACCOUNT)], "failed"))
    tasks = [world.submit(vendor.input(name)) for name in names]
    evaluator = Evaluator()
    for _ in range(4):
        world.run(30)
        evaluator.evaluate()
    assert "acme is failing nearly every job" in [alert["title"] for alert in world.ok("GET", "/alerts")["items"]]

    # Each retry is a new job.
    vendor.job_id = lambda name: f"again-{name}"
    for task, name in zip(tasks, names, strict=True):
        vendor.script(f"again-{name}", Story([says("completed", url="/v1/media/a.mp4")], "succeeded"))
        world.act(task, "retry")
    world.run(60)
    assert {world.state(task) for task in tasks} == {"succeeded"}


def test_a_long_backlog_waits_here_rather_than_time_out_there(world):
    vendor = Muse2api(world.script)
    vendor.install_at(world, initial_delay=250, max_delay=250, deadline=5400)
    vendor.serve("/v1/media/a.mp4")

    def read_of(name):
        def read(request):
            ends_at = 0
            for submit in vendor.submits:
                starts_at = max(ends_at, submit.at)
                ends_at = starts_at + SLOWEST_VIDEO
                if vendor.story_of(submit) == name:
                    break
            if starts_at > submit.at + LONGEST_WAIT and request.at > submit.at + LONGEST_WAIT:
                return says("failed", error=WAITED_TOO_LONG)
            if request.at < ends_at:
                return says("queued" if request.at < starts_at else "processing")
            return says("completed", url="/v1/media/a.mp4")

        return read

    names = [f"video-{number}" for number in range(9)]
    for name in names:
        vendor.jobs.on(vendor.read(vendor.job_id(name)), read_of(name))
    tasks = [world.submit(vendor.input(name)) for name in names]
    world.run(10 * SLOWEST_VIDEO)
    assert {world.state(task) for task in tasks} == {"succeeded"}
