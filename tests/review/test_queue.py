"""What the checklist makes of backlogs that the real engine has worked through."""

from datetime import timedelta

import pytest
from django.db.models import F

from tasks_app.models import Attempt, CallTally, Task
from tasks_app.providers.account import definition_of
from tasks_app.review import changes
from tasks_app.review.questions.outcomes import compare
from tasks_app.rules.roles import COMMAND_LINE
from tests.benchmarks.limits.scenarios import Limits, Order, Scenario
from tests.benchmarks.limits.simulation import Simulation
from tests.queue.backlog import pause
from tests.review.clinic import Clinic, changed
from tests.support.limited import FULL
from tests.support.script import fails, succeeds
from tests.support.world import START


@pytest.fixture
def after_playing(world, time_machine, monkeypatch):
    def play(orders, limits, **stated):
        simulation = Simulation(time_machine, monkeypatch)
        simulation.play_out(Scenario(orders, limits, stated))
        return Clinic(simulation)

    return play


def test_a_caps_429s_give_a_cap_and_no_rate_limit(after_playing):
    clinic = after_playing([Order(seconds) for seconds in (3, 9, 5, 6, 4, 8, 3, 5, 2)], Limits(most_running=3))
    answer = clinic.ask(2)
    assert [changed(proposal) for proposal in answer.proposals] == [{"max_running": 3}]
    assert answer.summary.endswith("while it was running 3 jobs of ours.") and "429" not in answer.summary
    assert clinic.behind(answer.figures[0]) == set(Task.objects.filter(sends__gt=1).values_list("uid", flat=True))

    change = clinic.apply(answer.proposals[0])
    assert (clinic.ask(2).verdict, clinic.ask(2).proposals) == ("fixed", [])
    assert [(it.label, it.predicted) for it in compare(change)] == [("Submits not accepted", "0%")]
    changes.undo(COMMAND_LINE, change)
    assert definition_of(clinic.provider).max_running is None

    # Where there is a rate limit too, the submits that the cap refused were within it.
    later = {"provider": clinic.provider, "minute": START.timestamp() // 60 + 5, "bucket": 0, "seconds": 0}
    for kind, outcome, calls in [("read", "running", 60), ("submit", "throttled", 40), ("read", "throttled", 10)]:
        CallTally.objects.create(kind=kind, outcome=outcome, calls=calls, **later)
    clinic.world.skip(600)
    assert [changed(it) for it in clinic.ask(2).proposals] == [{"max_running": 3}, {"requests_per_minute": 90}]


def test_a_workloads_cap_is_proposed_from_a_code_in_resend_on(after_playing, person):
    videos = [Order(seconds, "studio", "Veo-3.1") for seconds in (3, 6, 4, 5, 3, 4, 2)]
    limits = Limits(most_running_of={"Veo-3.1": 2}, full_code=503)
    stated = {"resend_on": [503], "workload_max_running": {"audio": 4}}
    clinic = after_playing([*videos, *[Order(2, workload="image")] * 3], limits, **stated)
    [proposal] = clinic.ask(2).proposals
    assert proposal.title == "Run at most 2 veo-3.1 jobs at once"

    admin = person("admin")
    assert "audio = 4, veo-3.1 = 2" in admin.get(f"/checklist/reviews/{clinic.last.pk}/").text
    assert admin.post(f"/checklist/reviews/{clinic.last.pk}/apply/2/0/").status_code == 302
    assert definition_of(clinic.provider).workload_max_running == {"audio": 4, "veo-3.1": 2}
    assert clinic.ask(2).verdict == "fixed"


def test_a_rate_limits_429s_give_a_rate_limit_and_no_cap(after_playing):
    clinic = after_playing([Order(2)] * 14, Limits(calls_a_minute=6))
    assert [changed(proposal) for proposal in clinic.ask(2).proposals] == [{"requests_per_minute": 5.4}]


def test_tasks_that_expired_unsent_are_neither_failures_nor_slow(world, clinic):
    world.define({"deadline": 60})
    clinic.plant(60)
    before = clinic.review().answers
    world.script.on("POST /jobs", FULL)
    unsent = {world.submit({"model": "new"}, expires_in=70) for _ in range(8)}
    world.run(75)
    after = clinic.review().answers
    assert {world.state(task) for task in unsent} == {"expired"}
    assert clinic.behind(after[0].figures.pop()) == unsent
    assert [it.summary for it in after if it.number != 2] == [it.summary for it in before if it.number != 2]
    assert [[it.value for it in after[n].figures[:2]] for n in (0, 5, 6)] == [[], ["0", "0"], ["0", "0"]]
    assert [changed(it) for it in after[1].proposals] == [changed(it) for it in before[1].proposals]
    assert "429" in after[1].summary and "a rate limit would not help" in after[1].summary


def test_time_in_the_queue_is_no_duration_and_no_false_timeout(world, clinic):
    world.define({"deadline": 60})
    pause(world)
    tasks = clinic.submit(succeeds(), count=10)
    for task in tasks[:5]:
        assert world.refusal(task, "retry") == "not_terminal"
    world.run(3600)
    pause(world, False)
    world.run(5)
    answers = clinic.review().answers
    assert answers[6].summary == "100% of the successes came within the deadline of 1 min."
    assert answers[6].figures[2].note.startswith("between 0") and answers[3].verdict == "clean"


def test_a_retry_that_expired_unsent_was_not_in_vain(world, clinic):
    world.define({"queue_timeout": 5})
    tasks = clinic.submit(fails(), count=10)
    world.run(2)
    world.script.on("POST /jobs", FULL)
    clinic.retry(tasks, succeeds())
    world.run(20)
    assert {world.state(task) for task in tasks} == {"expired"}
    answer = clinic.ask(4)
    assert (answer.verdict, answer.figures[0].value, answer.proposals) == ("thin", "0", [])


def test_failures_follow_the_hour_of_sending_not_of_ordering(world, clinic):
    world.define()
    clinic.plant(600)
    Task.objects.filter(accepted_at__hour=3).update(status="failed")
    for rows in (Task.objects, Attempt.objects):
        rows.update(created_at=F("created_at") - timedelta(hours=5))
    answer = clinic.ask(6)
    assert answer.summary == "Failures follow hour 03:00–03:59 UTC."
    assert (
        all(" 03:" in line for line in answer.letter.splitlines() if ", sent " in line) and ", sent " in answer.letter
    )
