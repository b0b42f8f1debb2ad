import pytest

from tasks_app.models import Attempt, Charge, Task
from tasks_app.providers.items import says_all_that_a_read_would
from tasks_app.providers.replies import ParsedReply
from tasks_app.providers.tables import ProviderTable
from tasks_app.rules.statuses import Outcome
from tasks_app.tasks.calls import perform_now
from tasks_app.upkeep.deleting import delete_with_files
from tests.money.support import CHARGED, COST, VIDEO, assert_books_balance, cost
from tests.support.caller import DEFINITION
from tests.support.limited import FULL
from tests.support.script import Answer, fails, says


@pytest.fixture(autouse=True)
def _books_balance(world):
    yield
    if Task.objects.exists():
        assert_books_balance()


def test_a_task_costs_nothing_until_it_is_sent_and_then_its_estimate(world):
    world.define(cost=COST)
    world.script.on("POST /jobs", FULL, Answer(202, {"id": "job-1"}))
    world.script.job(1, says("succeeded", result=1))
    task = world.submit(VIDEO)
    world.run()
    assert (cost(world, task), world.get(task)["estimate"]) == (None, "0.20")
    world.run(30)
    assert cost(world, task) == ("0.2", True)


def test_without_a_price_the_cost_is_unknown(world):
    task = world.play(says("succeeded", result=1))
    world.run(10)
    assert cost(world, task) is None
    assert Charge.objects.get().amount is None


def test_a_zero_is_believed_only_of_an_ending(world):
    world.define(cost=CHARGED)
    world.script.job(1, says("running", credits=0))
    task = world.submit(VIDEO)
    world.run(10)
    assert cost(world, task) == ("0.2", True)
    world.script.job(1, says("failed", credits=0))
    world.run(60)
    assert cost(world, task) == ("0", False)


def test_a_new_price_changes_no_history_but_prices_the_retry(world):
    world.define(cost=CHARGED)
    world.script.job(1, says("failed", credits="12"))
    world.script.job(2, says("running"))
    task = world.submit(VIDEO)
    world.run(10)
    world.define(cost=CHARGED | {"prices": {"*": 1}, "charged_unit": 1})
    assert world.get(task)["actions"]["retry"]["estimate"] == "2.00"
    world.act(task, "retry")
    assert cost(world, task) == ("0.12", False)
    world.run(10)
    assert cost(world, task) == ("2.12", True)


def test_a_submit_in_doubt_counts_and_a_refused_one_does_not(world):
    world.define(cost=CHARGED)
    world.script.on("POST /jobs", Answer(504, {}), Answer(400, {}), Answer(400, {"credits": 3}))
    tasks = []
    for _ in range(3):
        tasks.append(world.submit(VIDEO))
        world.run(1)
    assert [cost(world, task) for task in tasks] == [("0.2", True), None, ("0.03", False)]


def test_a_job_that_several_tasks_follow_is_costed_once(world):
    world.define(cost=CHARGED, clients_may_watch=True)
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}))
    world.script.job(1, says("succeeded", result=1, credits=30))
    tasks = [world.submit(VIDEO), world.submit(VIDEO)]
    world.run()
    tasks.append(world.ok("POST", "/tasks", {"provider": "acme", "provider_task_id": "job-1"}, role="client")["id"])
    world.run(10)
    assert [cost(world, task)[0] for task in tasks] == ["0.3", "0", "0"]


def test_a_watched_job_has_no_estimate_but_takes_its_charge(world):
    world.define(cost=CHARGED | {"units": None, "by": "workload"})
    world.script.job(1, says("running"))
    task = world.watch("job-1")
    world.run(5)
    assert cost(world, task) is None
    world.script.job(1, says("succeeded", result=1, credits=7))
    world.run(60)
    assert cost(world, task) == ("0.07", False)


def test_waiting_tasks_get_the_first_price_that_is_entered(world):
    world.define()
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    task = world.submit(VIDEO)
    world.define(cost=COST)
    world.run(1)
    world.define(cost=COST | {"prices": {"*": 9}})
    world.run(1)
    assert world.get(task)["estimate"] == "0.20"


def test_charges_outlive_their_tasks(world):
    world.define(cost=COST)
    world.script.job(1, fails("BAD_INPUT"))
    world.script.job(2, says("succeeded", result=1))
    first = world.submit(VIDEO, tags=["b", "a"], role="client")
    world.run(10)
    world.act(first, "resubmit", input=VIDEO | {"seconds": 3})
    world.run(10)
    first_id = world.row(first).pk
    delete_with_files(Task.objects.all())
    assert list(Charge.objects.order_by("pk").values_list("chain", "caller", "tags", "model", "amount", "bought")) == [
        (first_id, "token:client", '["a","b"]', "hd-2", 200_000_000, "nothing"),
        (first_id, "token:client", '["a","b"]', "hd-2", 300_000_000, "result"),
    ]


def test_a_refund_is_forgotten_if_the_job_runs_after_all(world):
    world.define(cost=CHARGED, retry={"url": "/jobs/{id}/retry"})
    refunded = says("failed", credits=0)
    world.script.job(1, refunded, refunded, refunded, says("running"))  # the first read after the retry is stale
    world.script.on("POST /jobs/job-1/retry", Answer(200, {}))
    task = world.submit(VIDEO)
    world.run(10)
    world.act(task, "retry")
    world.run(60)
    assert (world.state(task), cost(world, task)) == ("running", ("0.2", True))


@pytest.mark.parametrize("calls", [{}, {"fetch": {"url": "/jobs/{id}/result"}}])
def test_an_item_that_lacks_its_charge_does_not_stand_in_for_a_read(calls):
    listing = {"url": "/jobs", "items": "body.jobs", "id": "body.id", "endings": True}
    table = {"base_url": "http://127.0.0.1:9", **DEFINITION, **calls, "list": listing, "cost": CHARGED}
    definition = ProviderTable.parse(table).definition
    items = [ParsedReply(Outcome.CANCELLED, charge=charge) for charge in (None, 0)]
    assert [says_all_that_a_read_would(definition, item) for item in items] == [False, True]


def test_a_charge_goes_with_an_ending_that_was_another_jobs(world):
    world.define(cost=CHARGED)
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}))
    world.script.job(1, says("running"))
    older = world.submit(VIDEO)
    world.run(5)
    newer = world.submit(VIDEO | {"seconds": 3})
    (send,) = [call for call in world.claim("other") if call.kind == "submit"]
    accepted = perform_now(send)
    world.skip(1)
    world.script.job(1, says("succeeded", result=1, credits=70))
    world.act(older, "recheck")
    world.record(accepted)
    world.run(10)
    assert [cost(world, task) for task in (older, newer)] == [("0.2", True), ("0.7", False)]


def test_tasks_from_before_costs_were_kept_are_priced_if_they_wait_and_take_a_charge_if_they_run(world):
    world.define({"max_delay": 1}, max_running=1)
    world.script.job(1, says("running"))
    world.script.job(2, says("running"))
    running, waiting = world.submit(VIDEO), world.submit(VIDEO)
    world.run(2)
    Charge.objects.all().delete()
    Task.objects.update(model=None, payer="", cost_day=None)
    Attempt.objects.update(model=None)
    world.define({"max_delay": 1}, max_running=1, cost=CHARGED | {"budget": "1/day"})
    world.script.job(1, says("succeeded", result=1, credits=30))
    world.run(10)
    assert [cost(world, task) for task in (running, waiting)] == [("0.3", False), ("0.2", True)]
