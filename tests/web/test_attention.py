"""The order of the overview's groups, their next steps, and dismissing."""

import pytest

from tasks_app.models import AuditEntry, Task, clock
from tasks_app.notify.alerts.conditions import current_conditions
from tasks_app.web.overview.attention import SHOWN_GROUPS
from tests.desk.pages import words
from tests.support.forms import press
from tests.support.script import fails, says


@pytest.fixture
def operator(person):
    return person("operator")


def listed(client, which):
    page = client.get(f"/tasks/?attention={which}").text
    return {uid for uid in Task.objects.values_list("uid", flat=True) if uid in page}


def ended(world, answer, count=1):
    world.script.otherwise = answer
    tasks = [world.submit() for _ in range(count)]
    world.run(15)
    return tasks


def groups(client):
    return client.get("/").context["attention"].groups


def test_one_unknown_word_comes_before_any_number_of_larger_failures(world, operator):
    world.define()
    for code in range(SHOWN_GROUPS):
        ended(world, fails(f"CODE_{code}"), 2)
    ended(world, says("odd"))
    assert groups(operator)[0].word == "odd" and "And 1 less pressing group." in words(operator.get("/"))


def test_the_next_step_offers_a_retry_only_for_the_tasks_that_the_gate_would_retry(world, operator):
    world.define({"max_attempts": 2})
    spent, *_ = ended(world, fails("BUSY"), 3)
    world.act(spent, "retry")
    world.run(15)
    world.watch("job-77")
    world.run(15)
    [group] = groups(operator)
    assert dict(group.next_steps) == {
        "The error is transient, so a retry may work.": 2,
        "No attempts are left. Resubmit what is still wanted.": 1,
        "This task was only watched, so there is no request to repeat. Resubmit with an input.": 1,
    }


def test_dismissing_takes_exactly_what_was_shown_is_on_the_record_and_can_be_undone(world, operator, person):
    world.define()
    shown = ended(world, fails("BUSY"), 2)
    other = ended(world, fails("OTHER"))
    page = operator.get("/")
    later = ended(world, fails("BUSY"))
    after = press(operator, page, "Dismiss")
    assert "Dismissed 2 tasks." in words(after) and after.context["attention"].total == 2
    assert (listed(operator, "yes"), listed(operator, "dismissed")) == ({*other, *later}, set(shown))
    assert listed(operator, "yes,dismissed") == {*shown, *other, *later}
    entry = AuditEntry.objects.get(action="task.dismissed")
    assert (entry.actor, entry.detail) == ("operator", f"2 tasks: {', '.join(shown)}.")
    for_support = person("support").get(f"/tasks/{shown[0]}/")
    assert "operator dismissed it" in words(for_support) and "Bring back" not in for_support.text

    assert "nothing was done" in words(press(person("admin"), page, "Dismiss"))
    assert "Brought back 2 tasks." in words(press(operator, after, "Bring back"))
    assert listed(operator, "yes") == {*shown, *other, *later}


def test_a_group_of_which_one_has_failed_anew_is_not_dismissed_from_the_old_page(world, operator):
    world.define()
    tasks = ended(world, fails("BUSY"), 2)
    overview, task_page = operator.get("/"), operator.get(f"/tasks/{tasks[0]}/")
    world.act(tasks[0], "retry")
    world.run(15)
    for page in (overview, task_page):
        assert "nothing was done" in words(press(operator, page, "Dismiss"))
    assert listed(operator, "yes") == set(tasks)


def test_a_dismissed_task_comes_back_if_it_fails_anew(world, operator):
    world.define()
    first, second = ended(world, fails("BUSY"), 2)
    assert "It is dismissed" in words(press(operator, operator.get(f"/tasks/{first}/"), "Dismiss"))
    world.act(first, "recheck")  # the same failure, read again, is no news
    assert listed(operator, "yes") == {second}
    world.act(first, "retry")
    world.run(15)
    assert (listed(operator, "yes"), listed(operator, "dismissed")) == ({first, second}, set())


def test_alerts_follow_a_dismissal_and_an_unfinished_task_cannot_be_dismissed(world, operator):
    world.define({"result_grace": 1})
    ended(world, says("succeeded"))
    [unknown] = ended(world, says("odd"))
    assert {it.kind for it in current_conditions(clock.now()).values()} >= {"result_missing", "unknown_status"}
    assert [group.shown is not None for group in groups(operator)] == [False, True]
    press(operator, operator.get("/"), "Dismiss")
    assert "result_missing" not in {it.kind for it in current_conditions(clock.now()).values()}
    assert listed(operator, "yes") == {unknown} and "/dismiss/" not in operator.get(f"/tasks/{unknown}/").text
