"""What keeps intake quick: shared commits, and queries that are compiled once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection
from django.db.models.sql.compiler import SQLCompiler

from tasks_app.common.errors import Refused
from tasks_app.db import backend
from tasks_app.models import Event, Provider, Task
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import create
from tasks_app.tasks.transaction import TaskTransaction
from tests.support.machine import wait_for


def at_once(monkeypatch, orders):
    """Has the orders, each a task and a key, come during another's commit. Gives their futures, and the commits."""
    line = create._sharing_a_lock(None if backend().is_file else Provider.objects.get().pk)
    close, futures, commits = TaskTransaction.close, [], []

    def take(new, key):
        try:
            return create.take_order(COMMAND_LINE, new, key)
        finally:
            connection.close()

    def close_once_all_wait(tx):
        for order in orders[len(futures) :]:
            futures.append(pool.submit(take, *order))
            wait_for(lambda: len(line.waiting) == len(futures), "the order to wait")
        close(tx)
        commits.append(len(tx.tasks))

    monkeypatch.setattr(TaskTransaction, "close", close_once_all_wait)
    with ThreadPoolExecutor(len(orders)) as pool:
        create.create_task(COMMAND_LINE, create.NewTask("acme", "the first"))
    return futures, commits[1:]


def test_orders_that_come_together_share_a_commit_and_repeats_among_them_are_found(world, monkeypatch):
    world.define()
    keyed, watch = (create.NewTask("acme", "one"), "k"), (create.NewTask("acme", provider_task_id="x"), "")
    futures, commits = at_once(monkeypatch, [keyed, keyed, watch, watch, (create.NewTask("acme", "two"), "")])
    taken = [future.result() for future in futures]
    assert commits == [3]
    assert [it.is_new for it in taken] == [True, False, True, False, True]
    assert (taken[0].task.uid, taken[2].task.uid) == (taken[1].task.uid, taken[3].task.uid)
    create.create_task(COMMAND_LINE, create.NewTask("acme", "before the answers are made"))
    assert [it.positions.of(it.task) for it in (taken[4], taken[0])] == [3, 2]


def test_a_refused_order_fails_none_of_those_that_came_with_it(world, monkeypatch):
    world.define()
    orders = [(create.NewTask("acme", text, tags=["a"]), key) for text, key in [("1", "k"), ("2", "k"), ("3", "")]]
    (first, refused, last), _ = at_once(monkeypatch, orders)
    assert isinstance(refused.exception(), Refused)
    stored = [world.get(future.result().task.uid) for future in (first, last)]
    assert [(task["input"], task["tags"]) for task in stored] == [("1", ["a"]), ("3", ["a"])]
    assert (Task.objects.count(), Event.objects.count()) == (3, 3)


def test_no_order_of_a_commit_that_fails_is_answered_or_stored_again(world, monkeypatch):
    world.define()
    close = TaskTransaction.close

    def fail_for_several(tx):
        if len(tx.tasks) > 1:
            raise OperationalError("disk full")
        close(tx)

    monkeypatch.setattr(TaskTransaction, "close", fail_for_several)
    futures, _ = at_once(monkeypatch, [(create.NewTask("acme", "one"), "")] * 2)
    assert [type(future.exception()) for future in futures] == [OperationalError] * 2
    assert Task.objects.count() == 1


@pytest.mark.parametrize("fields", [{"input": {"a": [1.5]}, "priority": 3, "expires_in": 9}, {"provider_task_id": "x"}])
def test_a_new_task_is_answered_as_it_is_stored(world, fields):
    world.define()
    world.submit()
    answer = world.ok("POST", "/tasks", {"provider": "acme", "tags": ["b", "a"], "reference": "7", **fields})
    assert answer == world.get(answer["id"])


def test_taking_and_getting_a_task_compile_no_query(world, monkeypatch, django_assert_max_num_queries):
    world.define()

    def submit(key):
        body = {"provider": "acme", "input": key, "tags": ["a"]}
        return world.ok("POST", "/tasks", body, headers={"Idempotency-Key": key})["id"]

    world.ok("GET", f"/tasks/{submit('first')}?wait=1")
    with monkeypatch.context() as patch:
        patch.setattr(SQLCompiler, "as_sql", lambda compiler, *_, **__: pytest.fail(str(compiler.query.model)))
        with django_assert_max_num_queries(23):
            task = submit("second")
        with django_assert_max_num_queries(9):
            assert world.ok("GET", f"/tasks/{task}?wait=1")["queue_position"] == 2
