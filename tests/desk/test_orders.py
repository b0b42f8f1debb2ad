"""An order is its attempts, its resubmits, and its caller's other tasks under the same reference."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tasks_app.models import Task
from tasks_app.tasks import orders
from tests.desk.pages import HTMX, words
from tests.support.script import GONE, fails, says, succeeds


@pytest.fixture
def two_tasks(world):
    def make(first, second, **of_the_second):
        world.define()
        world.script.job(1, first)
        world.script.job(2, second)
        tasks = []
        for fields in ({}, of_the_second):
            tasks.append(world.submit(**{"reference": "Équipe-2001", "role": "client"} | fields))
            world.run(2)
        return tasks

    return make


@pytest.mark.parametrize(
    ("second", "known"),
    [
        ({"reference": " éQUIPE-2001"}, "The very same request was made more than once."),
        ({"input": {"prompt": "a blue kite"}}, "so each may have been meant."),
    ],
)
def test_two_accepted_tasks_under_one_reference_may_both_be_billed(two_tasks, answer, second, known):
    for task in two_tasks(succeeds(), succeeds(), **second):
        said = answer(task)
        assert "Did they pay twice? The provider accepted 2 submits" in said["page"] and known in said["page"]
        assert "accepted 2 submissions for this order" in said["en"] and "aceptó 2 envíos" in said["es"]
        assert "Another caller" not in said["page"]


@pytest.mark.parametrize(
    ("second", "advice"),
    [
        (says("running"), "1 other task for this order has not ended yet.\n\nPlease do not order again"),
        (succeeds(), "1 other task for this order has succeeded.\n\nPlease check what you have already received"),
        (fails(), "You can order again."),
    ],
)
def test_whether_to_order_a_failed_task_again_depends_on_the_others(two_tasks, answer, second, advice):
    assert advice in answer(two_tasks(fails(), second)[0])["en"]


@pytest.mark.parametrize(("second", "warned"), [(says("running"), True), (succeeds(), True), (fails(), False)])
def test_an_operator_is_warned_before_running_again_what_another_task_does(two_tasks, person, second, warned):
    first, _ = two_tasks(fails(), second)
    for path in ("", "retry/", "resubmit/"):
        shown = words(person("operator").get(f"/tasks/{first}/{path}", headers=HTMX))
        assert ("may be paid for twice" in shown) == warned


def test_a_hand_over_of_any_task_holds_the_order(two_tasks, person, answer):
    first, second = two_tasks(fails(), fails())
    person("support").post(f"/tasks/{second}/hand-over/", {"text": "please retry"})
    said = answer(first)
    assert "wait to hear from us" in said["en"] and f"{second}, waits for an operator" in said["page"]


def test_a_second_task_that_is_still_in_line_may_yet_be_billed(world, answer):
    world.define(max_running=1)
    world.script.job(1, says("running"))
    first, _ = (world.submit(reference="order-7") for _ in range(2))
    world.run(2)
    assert "Not so far. The provider accepted 1 submit. 1 is still in line" in answer(first)["page"]


def test_another_callers_task_is_pointed_out_and_not_counted(two_tasks, answer):
    said = answer(two_tasks(fails(), says("running"), role="operator")[0])
    assert "You can order again." in said["en"] and "accepted 1 submission for" in said["en"]
    assert "Another caller has used this reference" in said["page"]


def test_neither_a_longer_reference_nor_an_id_spelled_like_it_is_the_same_order(world):
    world.define()
    tasks = [world.submit(reference=reference) for reference in ("order-7", "order-70", "job-1", "", "")]
    world.run(2)
    assert [len(orders.order_of(world.row(task)).tasks) for task in tasks] == [1] * 5


@pytest.mark.parametrize("stored_by_0_1_0", [False, True])
def test_an_operators_resubmit_stays_in_the_callers_order(world, two_tasks, stored_by_0_1_0):
    first, second = two_tasks(fails(), fails())
    third = world.act(second, "resubmit", reason="again")["id"]
    admins_own = world.submit(reference="Équipe-2001")
    if stored_by_0_1_0:
        Task.objects.update(caller="")
    for task in (first, second, third):
        assert {it.uid for it in orders.order_of(world.row(task)).tasks} == {first, second, third}
    assert orders.order_of(world.row(admins_own)).others == []


def test_the_original_of_a_resubmit_tells_how_that_went_on_its_page_and_in_the_lookup(world, person, answer):
    first, other = world.play(fails()), world.submit()
    world.script.job(3, succeeds())
    world.run(2)
    second = world.act(first, "resubmit", reason="again")["id"]
    world.run(2)
    told = f"We sent task {first} again, as task {second}. Task {second} has succeeded."
    column = words(person("support").get("/lookup/", {"q": f"{first}\n{other}"}))
    assert f"For the customer: {told}" in answer(first)["page"] and told in column
    assert "has failed" not in answer(first)["page"] + column


def test_the_api_follows_resubmits_only(world, two_tasks):
    first, _ = two_tasks(fails(), succeeds())
    assert (world.get(first)["latest"], world.get(first)["message"]) == (None, f"Task {first} has failed.")


@pytest.mark.parametrize("limit", ["MOST_TASKS", "MOST_TASKS_OF_ALL_CALLERS"])
def test_a_reference_that_very_many_share_names_no_order(world, two_tasks, answer, monkeypatch, limit):
    monkeypatch.setattr(orders, limit, 1)
    said = answer(two_tasks(fails(), says("running"))[0])
    assert "Did they pay twice? We cannot tell." in said["page"]
    assert "If you have not already placed this order again" in said["en"] and "leaves out the many" in said["en"]


def test_many_orders_take_no_more_queries_than_one(world):
    world.define()
    world.script.otherwise = fails()
    originals = [world.submit(reference=f"order-{number // 2}") for number in range(6)]
    world.run(2)
    for task in originals:
        world.act(task, "resubmit", reason="again")
    rows, counts = [world.row(task) for task in originals], []
    for asked in (rows[:1], rows):
        with CaptureQueriesContext(connection) as queries:
            assert {len(order.tasks) for order in orders.orders_of(asked).values()} == {4}
        counts.append(len(queries))
    assert counts[1] <= counts[0]


@pytest.mark.parametrize("action", ["retry", "resubmit"])
def test_a_dialog_opened_before_the_order_was_placed_again_pays_for_nothing(world, person, action):
    world.define()
    world.script.job(1, fails())
    world.script.otherwise = says("running")
    task, operator = world.submit(reference="order-1", role="client"), person("operator")
    world.run(2)
    path = f"/tasks/{task}/{action}/"
    shown = operator.get(path, headers=HTMX).context["form"].initial
    world.submit(reference="order-1", role="client")
    refusal = words(operator.post(path, shown, headers=HTMX))
    assert "has changed since this page was opened" in refusal and "Another task of this order has not" in refusal
    world.run(2)
    assert len(world.script.submits) == 2


def test_a_stale_dialog_does_not_resubmit_a_lost_task_whose_order_was_placed_again(world, person):
    world.define()
    world.script.job(1, GONE)
    world.script.otherwise = says("running")
    task, operator = world.submit(reference="order-1", role="client"), person("operator")
    world.run(120)
    path = f"/tasks/{task}/resubmit/"
    shown = operator.get(path, headers=HTMX).context["form"].initial
    world.submit(reference="order-1", role="client")
    refusal = words(operator.post(path, shown | {"reason": "It is gone."}, headers=HTMX))
    assert "has changed since this page was opened" in refusal and Task.objects.count() == 2
