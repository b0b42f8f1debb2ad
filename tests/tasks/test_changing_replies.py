"""Replies that differ at each read take a bounded space."""

import itertools

import pytest

from tasks_app.common.limits import ROUTINE_BODY_CHARACTERS
from tasks_app.models import Event, Payload
from tasks_app.tasks import changing_replies
from tests.support.script import Answer, says

EVERY_SECOND = {"initial_delay": 1, "max_delay": 1, "follow_up_interval": 1, "result_grace": 600}


@pytest.fixture(autouse=True)
def _small_allowance(monkeypatch):
    monkeypatch.setattr(changing_replies, "READ_BODIES_CHARACTERS", 50_000)


def changing(*words, **more):
    """Says each word in turn, with a log that grows. A number is an HTTP error."""
    reads = itertools.count(1)

    def answer(request):
        number = next(reads)
        word, log = words[number % len(words)], "start " + "x" * (20_000 + number) + f" line {number}"
        return Answer(word, {"log": log}) if isinstance(word, int) else says(word, **more, log=log)

    return answer


@pytest.mark.parametrize("words", [["running"], ["pondering"], ["running", 500, "pondering"], ["succeeded"]], ids=str)
def test_past_its_allowance_an_attempt_keeps_only_its_latest_replies(world, words):
    task = world.play(changing(*words), profile=EVERY_SECOND)
    world.run(40)
    polls = world.rows(task, "polls")
    assert len(polls) > 12 and Payload.objects.count() <= 9
    assert polls[0]["body"] and polls[7]["body_dropped"]
    assert all(poll["body"] for poll in polls[-len(words) :])
    assert f"line {len(polls)}" in str(polls[-1]["body"])


def test_a_cut_reply_keeps_its_start_and_its_end(world):
    task = world.play(changing("running"))
    world.run(3)
    body = world.rows(task, "polls")[0]["body"]
    assert body.startswith('{"status": "running", "log": "start') and body.endswith(' line 1"}')
    assert "left out" in body and len(body) <= ROUTINE_BODY_CHARACTERS


def test_a_word_that_is_mapped_later_is_settled_from_its_latest_reply(world):
    task = world.play(changing("ripe", result="r" * 20_000), profile=EVERY_SECOND)
    world.run(10)
    reads = len(world.script.reads())
    world.define(EVERY_SECOND, statuses={"succeeded": ["ripe"]})
    world.run()
    assert (world.state(task), len(world.script.reads())) == ("succeeded", reads)
    world.script.job(1, changing("rotting"))
    for _ in range(2):
        world.act(task, "recheck")
    assert world.get(task)["result"] == "r" * 20_000


def test_an_early_reply_outlives_its_late_twin(world):
    large = [says("pondering", log=letter * 30_000) for letter in "abcad"]
    task = world.play(*large, profile=EVERY_SECOND)
    world.run(8)
    assert [poll["body_dropped"] for poll in world.rows(task, "polls")[:5]] == [False, False, True, True, False]


@pytest.mark.parametrize("codes", [[429], [429, 402]], ids=str)
def test_refusals_that_differ_are_bounded_too_and_the_last_is_the_error(world, codes):
    world.script.on("POST /jobs", changing(*codes))
    task = world.play(profile=EVERY_SECOND | {"queue_timeout": 20})
    world.run(30)
    submits, seen = len(world.script.to("POST /jobs")), world.get(task)
    assert submits > 12 and Payload.objects.count() <= 8 and Event.objects.count() <= 5
    assert seen["status"] == "expired" and seen["error"]["detail"]["log"].endswith(f"line {submits}")
