"""A background job runs until it is finished, outlives its process, and is given up if it keeps failing."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from tasks_app.background import jobs, runner
from tasks_app.db import backend
from tasks_app.models import Job, clock
from tasks_app.notify.upkeep import tidy

runs, told = Counter(), []


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _nothing_run_yet():
    runs.clear()
    told.clear()


@jobs.job("Counting {0}", "/counts/{0}/", when_given_up=lambda name, times: told.append(name))
def count(name, times):
    runs[name] += 1
    if name == "broken" or (name == "shaky" and runs[name] % 5):
        raise RuntimeError
    if name == "deadly":
        raise Killed
    return 5 if runs[name] < times else None


def given_up():
    return list(jobs.lately_given_up().values_list("title", "page"))


def test_a_job_runs_until_it_is_finished_and_a_broken_one_is_bounded(world):
    for name in ("sliced", "sliced", "broken"):
        jobs.enqueue(count, name, 3)
    world.run(1000)
    assert runs == {"sliced": 3, "broken": 8}
    assert (told, given_up(), Job.objects.count()) == (["broken"], [("Counting broken", "/counts/broken/")], 1)


def test_only_failures_in_a_row_count(world):
    jobs.enqueue(count, "shaky", 20)
    world.run(1000)
    assert (runs["shaky"], Job.objects.count()) == (20, 0)


def test_a_job_whose_process_died_is_taken_up_again(world):
    jobs.enqueue(count, "once", 1)
    lost = runner.claim()
    world.run(10)
    runner.run(lost)
    assert runs == {"once": 1}


def test_a_job_that_kills_its_process_is_given_up_too(world):
    jobs.enqueue(count, "deadly", 1)
    for _ in range(12):
        with contextlib.suppress(Killed):
            world.run(10)
    assert (runs["deadly"], told) == (8, ["deadly"])


def test_a_job_whose_function_is_gone_is_given_up_under_its_path(world):
    Job.objects.create(function="tasks_app.gone.work")
    world.run(1000)
    assert given_up() == [("tasks_app.gone.work", "")]


def test_a_job_that_was_given_up_can_be_enqueued_again_and_is_forgotten_after_a_day(world):
    for _ in range(2):
        jobs.enqueue(count, "broken", 1)
        world.run(1000)
    assert (runs["broken"], len(given_up())) == (16, 1)
    world.skip(86400)
    tidy()
    assert not Job.objects.exists()


def test_a_runner_whose_clock_is_ahead_leaves_a_running_job_alone(world, monkeypatch):
    jobs.enqueue(count, "once", 1)
    assert runner.claim()
    monkeypatch.setattr(clock, "_offset", timedelta(minutes=1))
    monkeypatch.setattr(clock, "_CHECK_EVERY", 0)
    monkeypatch.setattr(type(backend()), "clock_correction", lambda self, now: timezone.now() - now())
    assert runner.claim() is None


def elsewhere(function):
    """Calls it on a connection of its own, on which a wait for a lock is an error."""

    def call():
        with contextlib.closing(connection):
            connection.cursor().execute("SET lock_timeout = 100")
            return function()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")


@on_postgresql
def test_a_due_job_does_not_run_before_the_change_for_which_it_is_enqueued_again(world):
    jobs.enqueue(count, "once", 1)
    with transaction.atomic():
        jobs.enqueue(count, "once", 1)
        with pytest.raises(OperationalError, match="lock timeout"):
            elsewhere(runner.claim)
    world.run()
    assert runs == {"once": 1}


@on_postgresql
def test_enqueuing_waits_for_no_other_transaction(world):
    jobs.enqueue(count, "once", 1, delay=60)
    with transaction.atomic():
        jobs.enqueue(count, "once", 1)
        elsewhere(lambda: jobs.enqueue(count, "once", 1))
        transaction.set_rollback(True)
    world.run()
    assert runs == {"once": 1}
