"""The advice and the reply for a task that is in its provider's queue, or that the queue's rules have touched."""

import pytest
from django.utils import timezone

from tasks_app.tasks import restores
from tests.desk.pages import confirm, words
from tests.queue.backlog import pause, queue_up
from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import NO_CREDIT
from tests.support.lines import beat, moving_queue
from tests.support.script import Answer, fails, says, succeeds


@pytest.fixture
def page(person):
    def of(task, role="operator"):
        response = person(role).get(f"/tasks/{task}/")
        response.advice, response.words = response.context["advice"], words(response)
        response.replies = {reply.code: reply.paragraphs[0] for reply in response.context["replies"]}
        return response

    return of


def test_a_task_in_line_has_its_place_and_likely_start_in_each_language(world, page):
    task = moving_queue(world)[2]
    shown = page(task)
    assert shown.advice.headline == "In line, not yet billed"
    assert "Place in line No. 3" in shown.words and "Likely start In about 6 min" in shown.words
    assert "Next read" not in shown.words
    assert shown.replies["en"] == (
        f"Task {task} is in line, not yet billed, and will be sent when its turn comes."
        " At the moment it is number 3 in line. We expect it to start at about 09:09 UTC on Jan. 7, 2030."
    )
    assert all(part in shown.replies["es"] for part in ("aún sin cobrar", "el puesto 3", "hacia las 09:09"))
    assert all(part in shown.replies["zh-hans"] for part in ("尚未计费", "第 3 位", "09:09"))


def test_only_a_waiting_task_is_offered_the_front(world, person, page):
    task = moving_queue(world, 2)[1]
    assert 'id="do-prioritize"' in page(task).text and "do-prioritize" not in page(task, "support").text
    person("operator").post(f"/tasks/{task}/prioritize/", {"attempt": 1})
    assert "Place in line Next" in page(task).words and "Move to front by operator" in page(task).words
    world.run(125)
    assert "do-prioritize" not in page(task).text and "Place in line" not in page(task).words


def test_no_start_is_promised_while_the_queue_stands_still(world, page):
    world.script.on("POST /jobs", NO_CREDIT)
    task = world.play()
    world.run(2)
    beat()
    shown = page(task)
    assert "out of credit" in shown.advice.diagnosis and shown.advice.for_operators
    assert "Likely start Unknown" in shown.words
    assert shown.replies["en"].endswith("takes work again. At the moment it is number 1 in line.")


def test_a_delayed_start_is_no_failure_and_an_expiry_before_its_turn_is_foreseen(world, page):
    late = moving_queue(world, 2, deadline=130)[1]
    doomed = queue_up(world, [9], expires_in=200)[0]
    world.run(15)
    beat()
    assert (page(late).advice.headline, page(late).advice.action) == ("In line, and its start is delayed", "prioritize")
    assert "likely to expire before its turn" in page(doomed).advice.step
    assert "We expect" in page(late).replies["en"] and "We expect" not in page(doomed).replies["en"]


def test_a_retry_joins_the_queue_and_only_that_attempt_is_unbilled(world, person, page):
    task = world.play(fails())
    world.run(2)
    pause(world)
    after = confirm(person("operator"), f"/tasks/{task}/retry/", follow=True)
    assert "Attempt 2 has joined the queue." in words(after)
    assert page(task).advice.headline == "Attempt 2 is in line"
    assert "This attempt is not yet billed." in page(task).advice.diagnosis


def test_a_resubmit_that_waits_is_not_said_to_have_been_sent(world, page):
    old = world.play(fails())
    world.run(2)
    new = world.act(old, "resubmit")["id"]
    assert page(old).replies["en"].startswith(f"We replaced task {old} with task {new}. Task {new} is in line")
    assert "number 1 in line" in page(old).replies["en"]
    world.run(1)
    assert page(old).replies["en"].startswith(f"We sent task {old} again")


def test_a_task_that_expired_unsent_did_not_expire_at_the_provider(world, page):
    world.script.on("POST /jobs", NO_CREDIT)
    world.define()
    task = world.submit(expires_in=5)
    world.run(6)
    shown = page(task)
    assert (shown.advice.headline, shown.advice.action) == ("Expired in the queue", "resubmit")
    assert "nothing was billed. The provider was refusing" in shown.advice.diagnosis
    assert shown.replies["en"] == f"Task {task} could not be started in time, and nothing was billed."


def test_a_restored_task_that_waits_is_never_called_unbilled(world, person, page):
    task = world.play(submit=KEYED_SUBMIT)
    pause(world)
    restores.after_restoring_a_backup(timezone.now())
    world.run(700)  # past its deadline
    shown = page(task)
    assert shown.advice.headline == "In line to be resent under its key"
    assert "and billed" in shown.advice.diagnosis and "by our staff" not in shown.replies["en"]
    for text in (shown.words, words(person("support").get("/tasks/")), words(person("support").get("/"))):
        assert not any(part in text for part in ("not yet billed", "nothing was billed", "sin cobrar", "尚未计费"))


def test_an_id_that_went_to_another_task_is_not_called_unknown(world, person, page):
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}))
    older = world.play(says("running"))
    world.run(2)
    world.submit({"prompt": "a heron"})
    world.run(2)
    shown = page(older)
    assert (shown.advice.headline, shown.advice.action) == ("The provider gave its id to another task", "resubmit")
    assert "Its id has gone to another task" in shown.words
    assert "read first" not in words(person("operator").get(f"/tasks/{older}/resubmit/"))


def test_an_ending_that_may_be_stale_is_being_confirmed(world, page):
    task = world.play(says("succeeded", result=[]), says("succeeded", result=[]), succeeds())
    world.run(1.5)
    assert page(task).advice.headline == "Confirming its ending"
    world.run(10)
    assert page(task).advice.headline == "Succeeded"
