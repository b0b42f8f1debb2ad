import json
import re

import pytest
from django.core.cache import cache
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tasks_app.models import Task
from tasks_app.rules.messages import Situation
from tasks_app.rules.roles import Action
from tasks_app.web.taskpage.advice import choosing
from tests.desk.pages import HTMX, confirm, downloaded, words
from tests.support.caller import KEYED_SUBMIT
from tests.support.script import GONE, HANG_UP, Answer, fails, says, succeeds

SHORT = {"deadline": 20, "follow_up_interval": 10, "follow_up_for": 60}

STORIES = [
    (says("queued"), 5, "Queued at the provider", None),
    (says("running"), 5, "Running at the provider", None),
    (says("running"), 30, "Past its deadline, and not failed", Action.RECHECK),
    (says("running"), 100, "Follow-up reads have stopped", Action.EXTEND),
    (says("archived"), 5, "a word that we do not know", None),
    (GONE, 45, "does not know this id", Action.RESUBMIT),
    (Answer(500), 10, "We cannot read its status", None),
    (Answer(401), 10, "The provider rejects our key", None),
    (says("succeeded"), 5, "waiting for the result", None),
    (says("succeeded"), 60, "Succeeded, but with no result", Action.RECHECK),
    (succeeds(), 5, "The provider finished it", None),
    (fails("BUSY"), 5, "BUSY is transient", Action.RETRY),
    (fails("ODD"), 5, "ODD is not classed", Action.RETRY),
    (fails("BAD_INPUT"), 5, "BAD_INPUT is permanent", Action.RESUBMIT),
    (says("cancelled"), 5, "cancelled at the provider", Action.RESUBMIT),
    (says("expired"), 5, "Expired at the provider", Action.RESUBMIT),
]


@pytest.mark.parametrize(("answer", "seconds", "diagnosis", "step"), STORIES)
def test_it_opens_with_a_diagnosis_and_one_step_that_the_gate_allows(world, person, answer, seconds, diagnosis, step):
    task = world.play(answer, profile=SHORT)
    world.run(seconds)
    page = person("operator").get(f"/tasks/{task}/")
    assert diagnosis in words(page)
    assert page.context["replies"][0].text.startswith(page.context["message"])
    assert page.context["message"] in words(page)
    assert page.context["advice"].action == step
    assert step is None or world.get(task)["actions"][step]["allowed"]


def test_every_situation_has_advice():
    assert set(choosing._ADVISERS) == set(Situation)


def test_a_submit_on_its_way_is_uncertain_only_once_its_answer_is_lost(world, answer):
    world.script.on("POST /jobs", HANG_UP)
    task = world.play(says("running"))
    [submit] = world.claim()
    said = answer(task)
    assert "0 submits and 1 on its way" in said["page"] and "has not confirmed any submission" in said["en"]
    assert not re.search("uncertain|no clear answer|do not know", said["page"])

    world.record(world.perform(submit))
    assert "0 submits and 1 uncertain" in answer(task)["page"]


def test_a_held_task_says_why(world, person):
    world.define()
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    task = world.submit()
    world.run(5)
    assert "In line, not yet billed Submits are paused." in words(person("operator").get(f"/tasks/{task}/"))


def test_an_uncertain_submit_shows_what_finds_the_job(world, person):
    world.define(SHORT, submit=KEYED_SUBMIT)
    world.script.on("POST /jobs", HANG_UP)
    task = world.submit()
    world.run(30)
    text = words(person("operator").get(f"/tasks/{task}/"))
    for needed in (world.script.submits[0].headers["idempotency-key"], "2030-01-07 09:00:00 UTC", "prompta red kite"):
        assert needed in text
    assert "0 submits and 1 uncertain" in text


def test_identical_reads_fold_and_queries_do_not_grow_with_them(world, person):
    task = world.play(says("queued"), *[says("running")] * 60, Answer(500), says("running"), profile={"max_delay": 1})
    client, counts = person("operator"), []
    for seconds in (3, 67):
        world.run(seconds)
        cache.clear()
        with CaptureQueriesContext(connection) as queries:
            page = client.get(f"/tasks/{task}/")
        counts.append(len(queries))
    assert counts[0] == counts[1]
    titles = [entry.title for entry in page.context["entries"][:-1]]
    assert titles == ["8 reads", "Read", "60 reads", "Read", "Submit"]
    run = page.context["entries"][2]
    unfolded = client.get(f"/tasks/{task}/calls/?first={run.first_id}&last={run.last_id}", headers=HTMX)
    rest = client.get(unfolded.context["more"], headers=HTMX)
    assert (len(unfolded.context["rows"]), len(rest.context["rows"])) == (50, 10)


def test_a_long_timeline_is_paged_without_losing_an_entry(world, person):
    task = world.play(*[says("queued"), says("running")] * 25, succeeds(), profile={"max_delay": 1})
    world.run(60)
    newest = person("support").get(f"/tasks/{task}/").context
    oldest = person("support").get(f"/tasks/{task}/?before={newest['older']}").context
    assert (len(newest["entries"]), len(oldest["entries"]), oldest["older"]) == (40, 14, 0)


def test_the_axis_has_each_phase_read_and_attempt_and_the_deadline(world, person):
    task = world.play(says("queued"), says("running"), fails(), profile=SHORT | {"multiplier": 1})
    world.script.job(2, says("running"))
    world.run(4)
    world.act(task, "retry")
    world.run(36)
    axis = person("support").get(f"/tasks/{task}/").context["axis"]
    shown = [(phase.status, phase.x, phase.width) for phase in axis.phases if phase.status != "pending"]
    assert shown == [("queued", 0, 5), ("running", 5, 2.5), ("queued", 10, 2.5), ("running", 12.5, 87.5)]
    assert [(mark.label, mark.x) for mark in (*axis.attempts, *axis.deadlines)] == [
        ("#1", 0),
        ("#2", 10),
        ("Deadline", 60),
    ]
    assert len(axis.reads) == len(world.rows(task, "polls"))


def test_a_long_gap_before_a_retry_does_not_squeeze_the_attempts_out_of_sight(world, person):
    task = world.play(fails())
    world.script.job(2, succeeds())
    world.run(7201)
    world.act(task, "retry")
    world.run(2)
    axis = person("support").get(f"/tasks/{task}/").context["axis"]
    assert [round(phase.width) for phase in axis.phases if phase.status == "queued"] == [42, 42]
    assert [gap.label for gap in axis.gaps] == ["2 h later"]


def test_the_wait_is_compared_with_the_same_workload_only(world, person):
    world.define({"multiplier": 1})
    for number in range(1, 8):
        world.script.job(number, *[says("running")] * (1 if number < 6 else 50), succeeds())
        task = world.submit(workload="slow" if number == 6 else "quick")
        world.run(60 if number < 7 else 20)
    assert "20 s Usually 2 s; longer than all of the last 5" in words(person("support").get(f"/tasks/{task}/"))


def test_only_http_addresses_in_a_result_become_links(world, person):
    result = ["javascript:alert(1)", "data:text/html,x", "//files.example.com/a", "https://files.example.com/b"]
    task = world.play(says("succeeded", result=result))
    world.run(2)
    links = re.findall(r'href="([^"]*)"', person("operator").get(f"/tasks/{task}/").text)
    assert [link for link in links if link in result] == ["https://files.example.com/b"]


def test_large_bodies_load_on_demand_and_download_whole(world, person):
    large = "x" * 3_000_000
    task = world.play(says("succeeded", result={"image": large}))
    world.run(2)
    client = person("operator")
    page = client.get(f"/tasks/{task}/")
    reply = client.get(f"/tasks/{task}/calls/{world.row(task).calls.last().pk}/", headers=HTMX)
    assert len(page.content) < 100_000 and len(reply.content) < 110_000
    assert "xxxx" in client.get(page.context["result"].url, headers=HTMX).text
    assert json.loads(client.get(page.context["result"].download).text) == {"image": large}
    assert json.loads(client.get(reply.context["body"]["download"]).text)["result"] == {"image": large}


def test_the_evidence_has_every_reply_and_nothing_internal(world, person):
    world.define()
    world.script.job(1, says("running"), says("running"), fails())
    task = world.submit(reference="order 10442", tags=["vip"])
    world.run(10)
    client = person("operator", "the-operator")
    client.post(f"/tasks/{task}/note/", {"text": "they are angry"})
    confirm(client, f"/tasks/{task}/retry/", {"reason": "their fault"})
    text = downloaded(client.get(f"/tasks/{task}/evidence/"))
    evidence = json.loads(text)
    assert [call["kind"] for call in evidence["calls"]] == ["submit", "read", "read", "read", "read"]
    assert evidence["calls"][1]["body"] == '{"status": "running"}'
    assert evidence["calls"][2]["body_same_as"] == 2
    assert [attempt["provider_task_id"] for attempt in evidence["attempts"]] == ["job-1", None]
    assert evidence["request"] == {"prompt": "a red kite"}
    assert not re.search("angry|their fault|the-operator|10442|vip|sk-test", text)


@pytest.mark.parametrize("ending", [says("failed", echo="a red kite"), HANG_UP])
def test_support_sees_no_input_parameter_or_whole_reply_anywhere(world, person, ending):
    task = world.play(says("running", echo="a red kite"), ending)
    if ending is HANG_UP:
        world.script.on("POST /jobs", Answer(500, {"echo": "a red kite"}))
    world.run(10)
    row, support = world.row(task), person("support")
    assert "a red kite" in person("operator").get(f"/tasks/{task}/").text
    assert "kite" not in support.get(f"/tasks/{task}/").text + support.get(f"/tasks/{task}/calls/").text
    assert "kite" not in downloaded(support.get(f"/tasks/{task}/evidence/"))
    closed = [f"calls/{call.pk}/" for call in row.calls.all()]
    closed += [f"payloads/{it.pk}/{form}" for it in row.payloads.all() for form in ("", "download/")]
    closed += [f"{action}/" for action in Action if action not in (Action.RECHECK, Action.SAVE_FILES)]
    assert {support.get(f"/tasks/{task}/{path}").status_code for path in closed} == {403}


def test_an_id_in_other_case_opens_and_an_unknown_one_is_404(world, person):
    task = world.play(succeeds())
    assert person("support").get(f"/tasks/{task.upper()}/?before=x").status_code == 200
    Task.objects.all().delete()
    assert person("support").get(f"/tasks/{task}/").status_code == 404
