import pytest

from tasks_app.config.saving import save_provider
from tasks_app.models import Provider
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import stored_results
from tasks_app.tasks.calls import perform_now
from tests.support.caller import DEFINITION
from tests.support.script import RESULT, Answer, says, succeeds

NO_PATH = {"url": "/jobs/{id}", "status": "body.status"}
WRONG_PATH = NO_PATH | {"result": "body.output"}


def correct():
    written = definition_of(Provider.objects.get()).as_written()
    return save_provider(COMMAND_LINE, "acme", written | {"read": DEFINITION["read"]}).recovery


@pytest.mark.parametrize(
    ("read", "seconds", "before", "event"),
    [
        (NO_PATH, 5, "succeeded", "task.updated"),
        (WRONG_PATH, 5, "running result_missing", "task.succeeded"),
        (WRONG_PATH, 60, "succeeded result_missing", "task.unflagged"),
    ],
)
def test_a_corrected_path_recovers_a_result_that_the_provider_has_wiped(world, read, seconds, before, event):
    task = world.play(succeeds(), says("succeeded"), read=read)
    world.run(seconds)
    assert world.state(task) == before
    calls = len(world.script.seen)
    assert "1 of 1" in correct().summary
    world.run(60)
    assert (world.state(task), world.get(task)["result"], len(world.script.seen)) == ("succeeded", RESULT, calls)
    last = world.row(task).events.last()
    assert (last.type, last.result.value) == (event, RESULT)


def test_a_fetch_is_recovered_too(world):
    world.script.on("GET /out/job-1", Answer(body={"file": RESULT}))
    task = world.play(says("succeeded"), fetch={"url": "/out/{id}", "result": "body.output"})
    world.run(60)
    saved = world.define(fetch={"url": "/out/{id}", "result": "body.file"})
    assert saved["recovery"] == {"looked_at": 1, "recovered": 1, "goes_on": False}
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", RESULT)


def test_older_tasks_are_recovered_in_the_background_past_those_that_have_nothing(world, monkeypatch):
    monkeypatch.setattr(stored_results, "_BATCH", 1)
    oldest = world.play(succeeds(), read=NO_PATH)
    world.run(5)
    for number in (2, 3):
        world.script.job(number, says("succeeded"))
        world.submit()
    world.run(5)
    assert correct() == stored_results.Recovery(looked_at=1, recovered=0, goes_on=True)
    world.run(5)
    assert world.get(oldest)["result"] == RESULT


def test_a_reply_in_flight_during_the_correction_gives_its_result(world):
    task = world.play(succeeds(), read=NO_PATH)
    world.run()
    world.skip(2)
    (call,) = world.claim()
    correct()
    world.record(perform_now(call))
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", RESULT)


def test_a_stored_result_is_never_replaced(world):
    task = world.play(says("succeeded", output="first", result="second"), read=WRONG_PATH)
    world.run(5)
    assert (correct().summary, world.get(task)["result"]) == ("", "first")
