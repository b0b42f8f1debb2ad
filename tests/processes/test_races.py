import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.machine import wait_for
from tests.support.script import Answer, fails, says, succeeds


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_many_clicks_at_once_make_one_submission(stage):
    stage.script.job(2, says("running"))
    task = stage.play(fails(), profile={"read_timeout": 100})
    stage.until(task, status="failed")
    all_have_read = threading.Event()
    stage.script.job(1, Answer(body=fails().body, release=all_have_read))

    def release():
        wait_for(lambda: len(stage.script.reads()) == 9, "eight fresh reads")
        all_have_read.set()

    clicks = [lambda name=name: stage.api("POST", f"/tasks/{task}/{name}") for name in ["retry", "resubmit"] * 4]
    *answers, _ = at_once([*clicks, release])
    assert sorted(answer.status_code for answer in answers)[1:] == [409] * 7
    wait_for(lambda: len(stage.script.reads(2)) > 1)
    assert (len(stage.script.submits), len(stage.rows(task, "decisions"))) == (2, 8)


def test_one_idempotency_key_at_once_makes_one_task(stage):
    stage.define()
    stage.script.job(1, succeeds())
    body = {"provider": stage.name, "input": {}}
    answers = at_once([lambda: stage.api("POST", "/tasks", body, headers={"Idempotency-Key": stage.name})] * 6)
    assert sorted(answer.status_code for answer in answers) == [200] * 5 + [201]
    (task,) = {answer.json()["id"] for answer in answers}
    stage.until(task, status="succeeded")
    assert len(stage.script.submits) == 1


def test_slow_calls_delay_no_other_task(stage):
    stage.script.otherwise = Answer(release=threading.Event())
    task = stage.play(fails(), profile={"read_timeout": 100}, max_concurrency=21)
    for number in range(20):
        stage.watch(f"stuck-{number}")
    stage.script.job(2, succeeds())
    stage.until(task, status="failed")
    stage.act(task, "retry")
    assert stage.until(task, status="succeeded")["attempt"] == 2


def test_concurrency_holds_across_workers_and_leaves_room_for_a_person(installation, stage):
    first, second_worker = installation.worker(), installation.spawn("worker")
    wait_for(lambda: installation.worker() != first, "the second worker to poll")
    stage.script.otherwise = Answer(body={"status": "running"}, delay=0.3)
    stage.define(max_concurrency=3)
    tasks = [stage.watch(f"w{number}") for number in range(25)]
    wait_for(lambda: len(stage.script.seen) > 50, "two rounds of reads")
    assert [stage.act(task, "recheck")["read_error"] for task in tasks[:3]] == [None] * 3
    second_worker.terminate()
    assert (second_worker.wait(20), stage.script.most_at_once) == (0, 3)
