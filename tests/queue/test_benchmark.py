import json
import subprocess
import sys

import pytest

from tests.benchmarks.limits.figures import Outcome, figures, least_seconds
from tests.benchmarks.limits.provider import ScenarioProvider
from tests.benchmarks.limits.scenarios import Limits, Order, Scenario, Trouble
from tests.benchmarks.limits.vendor_client import play_with_the_client
from tests.support.script import Seen

pytestmark = pytest.mark.slow

TRACE = "gmt_create,predict_type,predict_status,exec_time_seconds\n2019-03-01,A,SUCCEED,3\n2019-03-01,A,FAILED,900"


def test_the_limits_benchmark_runs_and_loses_nothing(tmp_path):
    (trace := tmp_path / "trace.csv").write_text(TRACE)
    command = [sys.executable, "-m", "tests.benchmarks.limits", "images-capped", "--most-tasks", "10", "--trace", trace]
    found = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])["images-capped"]
    assert (found["tasks"], found["orders_lost"], found["results_lost"], found["least_seconds"]) == (10, 0, 0, 12)
    assert found["seconds"] >= found["tasks"] * found["calls_a_task"] - 1 > 19  # at a call a second


@pytest.mark.parametrize(("threads", "loses"), [(1, False), (100, True)])
def test_the_vendors_client_plays_the_same_work(threads, loses):
    found = play_with_the_client(Scenario([Order(10)] * 100, Limits(calls_a_minute=60), client_threads=threads), 0)
    assert (found["orders_lost"] + found["results_lost"] > 0, found["paid_twice"]) == (loses, 0)


@pytest.mark.parametrize(
    ("limits", "seconds"),
    [
        (Limits(), 100),
        (Limits(most_running=4), 300),
        (Limits(most_running_of={"video": 1}), 500),
        (Limits(calls_a_minute=6), 190),
        (Limits(most_running=5, trouble=Trouble(402, seconds=150, after=0.5)), 250),
    ],
)
def test_the_least_time_that_limits_allow(limits, seconds):
    assert least_seconds(Scenario([Order(100, workload="video"), Order(100)] * 5, limits)) == seconds


def test_the_ledger_shows_each_kind_of_loss():
    provider = ScenarioProvider(scenario := Scenario([Order(10)] * 6, Limits(keeps_results=60)))
    for order in (1, 0, 2, 3, 3):
        provider.answer(Seen(0, "POST /jobs", {}, json.dumps({"order": order, "workload": "", "seconds": 10})))
    for job, at in {1: 14, 2: 71, 3: 14, 4: 20}.items():
        provider.answer(Seen(at, f"GET /jobs/job-{job}", {}, b""))
    expired, delivered, mixed_up, twice = (Outcome(order, False) for order in (None, 1, 1, 3))
    found = figures(
        scenario, provider, [expired, delivered, mixed_up, twice, Outcome(None, False), Outcome(None, True)]
    )
    assert [found[key] for key in ("orders_lost", "results_lost", "paid_twice", "uncertain")] == [1, 2, 1, 1]
    assert [found[key] for key in ("calls_a_task", "mean_wait", "over_the_least", "most_passed")] == [1.5, 6, 2, 1]
