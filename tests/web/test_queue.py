import html
import re

import pytest

from tasks_app.models import AuditEntry, BulkItem
from tasks_app.rules.admission import Blocker
from tasks_app.web.queue.words import reason_of
from tests.desk.pages import words
from tests.queue.backlog import pause, queue_up
from tests.support.forms import press
from tests.support.limited import NO_CREDIT
from tests.support.lines import SELDOM, moving_queue
from tests.support.script import Answer
from tests.support.world import unreachable

QUEUE = "/providers/acme/queue/"


@pytest.fixture
def operator(person):
    return person("operator")


def listed(client, query=""):
    return re.findall(r'data-task="(\w+)"', client.get(QUEUE + query).text)


def try_form(client):
    found = re.search(r'name="planned_at" value="([^"]+)"', client.get(QUEUE).text)
    return found and {"planned_at": html.unescape(found[1]), "back": "queue"}


def refused_queue(world, answer):
    world.script.on("POST /jobs", answer)
    world.define(SELDOM)
    queue_up(world, range(6))
    world.run(1)


def test_each_blocker_has_words_of_its_own():
    assert len({reason_of(blocker).text for blocker in (None, *Blocker)}) == len(Blocker) + 1


def test_the_overview_has_a_panel_only_while_something_waits(world, person):
    world.define()
    world.submit()
    assert "Queues" not in words(person("support").get("/"))  # every task waits for a moment
    world.act(world.ok("GET", "/tasks")["items"][0]["id"], "cancel")
    moving_queue(world)
    row = "acme Running jobs are at the cap 6 waiting at acme 1 of 1 2 min in about 12 min"
    assert row in words(person("support").get("/"))


def test_the_page_lists_tasks_in_the_order_in_which_they_then_go(world, operator):
    moving_queue(world, 2)
    queue_up(world, [10], caller="shop")
    queue_up(world, [11], caller="shop", priority=5)
    order, page = listed(operator), words(operator.get(QUEUE))
    assert "2 waiting of token:bot" in page and "4 tasks, at about 30 an hour" in page
    world.run(500)
    assert order == sorted(order, key=lambda task: world.row(task).first_sent_at)
    assert world.script.accepted()[2:] == [11, 2, 10, 3]
    assert "Nothing is waiting" in words(operator.get(QUEUE))


def test_a_job_that_holds_a_place_for_far_longer_than_usual_is_pointed_out(world, operator):
    moving_queue(world, 1)
    assert "far longer" not in words(operator.get(QUEUE))
    world.script.jobs["job-2"].ends_at += 10_000
    world.run(300)
    assert "for 5 min, far longer than usual" in words(operator.get(QUEUE))


def test_a_long_queue_has_pages_and_one_past_the_end_is_the_last(world, operator):
    world.define()
    tasks = queue_up(world, range(52))
    assert listed(operator) == listed(operator, "?page=x") == tasks[:50]
    assert listed(operator, "?page=2") == listed(operator, "?page=9") == tasks[50:]


def test_a_task_is_moved_to_the_front_and_a_stale_click_says_why_not(world, operator):
    tasks = moving_queue(world, 3)
    move = {"move": f"{tasks[2]}:1"}
    assert f"Moved {tasks[2]} to the front." in words(operator.post(QUEUE + "front/", move, follow=True))
    assert listed(operator) == [tasks[2], *tasks[:2]]
    world.run(125)
    assert "was not moved. The task is not waiting" in words(operator.post(QUEUE + "front/", move, follow=True))
    assert operator.post(QUEUE + "front/", {"move": tasks[0]}).status_code == 422


def test_a_callers_waiting_tasks_are_listed_counted_and_moved_in_bulk(world, operator):
    others, moved = moving_queue(world, 2), queue_up(world, range(3), caller="shop")
    page = operator.get("/tasks/?waiting=yes&caller=token:SHOP")
    assert [task.uid for task in page.context["page"].rows] == moved[::-1]
    assert "No. 3 in line, starts in about 6 min" in words(page)
    assert "Waiting5" in words(operator.get("/tasks/")) and "Waiting0" in words(operator.get("/tasks/?status=running"))
    form = {"action": "prioritize", "scope": "matching", "filters": "waiting=yes&caller=token:shop"}
    run = operator.post("/tasks/bulk/preview/", form).url
    assert "Move 3 tasks to front" in words(operator.get(run))
    operator.post(run)
    world.run()
    assert listed(operator) == [*moved, *others]
    assert BulkItem.objects.filter(state="done").count() == 3


def test_resuming_says_how_many_will_go_before_and_after(world, operator):
    world.define()
    pause(world)
    queue_up(world, range(3))
    assert all("Resume submits (3 waiting)" in words(operator.get(page)) for page in ("/", QUEUE))
    after = press(operator, operator.get(QUEUE), "Resume submits")
    assert "resumed. 3 waiting tasks will go" in words(after) and after.redirect_chain == [(QUEUE, 302)]
    world.run(1)
    assert len(world.script.submits) == 3


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (NO_CREDIT, "out of credit"),
        (Answer(401), "rejects our key"),
        (Answer(429), "refusing more work"),
        (unreachable, "cannot be reached"),
        (Answer(503), "had no clear answer"),
    ],
)
def test_try_one_now_sends_one_however_often_it_is_pressed(world, operator, person, answer, why):
    refused_queue(world, answer)
    page, form, sent = operator.get(QUEUE), try_form(operator), len(world.script.submits)
    assert f"{why} Next try in" in words(page) and "All sentUnknown" in words(page)
    assert ("one more submit uncertain" in page.text) == (why == "had no clear answer")
    assert not try_form(person("support"))
    for client, said in ((operator, "One task is being tried"), (person("admin"), "Nothing was sent")):
        assert said in words(client.post(QUEUE + "try/", form, follow=True))
        world.run(1)
    assert len(world.script.submits) == sent + 1
    assert AuditEntry.objects.get(action="provider.queue_tried").actor == "operator"


def test_try_one_now_opens_a_queue_whose_trouble_is_over(world, operator):
    refused_queue(world, NO_CREDIT)
    world.script.on("POST /jobs", lambda request: Answer(202, {"id": f"job-{request.json['n']}"}))
    operator.post(QUEUE + "try/", try_form(operator))
    world.run(1)
    assert listed(operator) == []


def test_try_one_now_overrides_neither_a_retry_after_nor_a_pause(world, operator):
    refused_queue(world, Answer(429, headers={"Retry-After": 600}))
    assert "as the provider asked" in words(operator.get(QUEUE)) and not try_form(operator)
    asked_until = world.row(listed(operator)[0]).provider.state.admission.next_tries()[0]
    operator.post(QUEUE + "try/", {"planned_at": asked_until.isoformat()})
    world.script.on("POST /jobs", NO_CREDIT)
    world.run(590)
    assert len(world.script.submits) == 1
    world.run(10)
    form = try_form(operator)
    pause(world)
    assert "Nothing was sent" in words(operator.post(QUEUE + "try/", form, follow=True))
    assert operator.post(QUEUE + "try/", {"planned_at": "soon"}).status_code == 422
    assert not AuditEntry.objects.filter(action="provider.queue_tried").exists()


def test_a_task_that_holds_a_place_for_its_upload_says_so(world, operator):
    world.define(upload={"url": "/files", "value": "body.id"}, max_running=1)
    world.submit({"note": world.upload("note.txt", b"hi")})
    world.submit()
    assert len(world.claim_all()) == 1
    assert "uploading a file" in operator.get(QUEUE).text
