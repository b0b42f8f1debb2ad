"""Each vendor's own words for trouble with the account, through the poller and the alerts, on a moved clock."""

import pytest
from django.utils import timezone

from tasks_app.models import Alert, ProviderState
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.providers.presets import preset_named
from tasks_app.rules.admission import Blocker
from tasks_app.web.overview.health import providers_health
from tests.providers.vendors.base import TROUBLES, Queues, Story
from tests.providers.vendors.catalog import VENDORS
from tests.support.world import unreachable

# What holds the queue, the provider's state on the overview, and the alert's title.
CAUSES = {
    "no_credit": (Blocker.NO_CREDIT, "Out of credit", "The account at acme is out of credit"),
    "bad_key": (Blocker.KEY_REJECTED, "Key rejected", "acme rejects our key"),
    "throttled": (Blocker.PROVIDER_BUSY, None, None),
    "full": (Blocker.PROVIDER_BUSY, None, None),
}
BACKLOG = ["first", "second", "third"]


def each_way(*troubles, queues=False):
    ways = [
        pytest.param(vendor, trouble, way, id=f"{name}-{trouble}-{number}")
        for name, vendor in VENDORS.items()
        for trouble in troubles
        for number, way in enumerate(vendor.ways_to_say(trouble))
        if isinstance(way, Queues) == queues
    ]
    return pytest.mark.parametrize(("stand_in", "trouble", "way"), ways)


class Backlog:
    """Tasks that succeed once the vendor takes them."""

    def __init__(self, world, stand_in):
        self.world, self.vendor = world, stand_in(world.script)
        self.vendor.install_at(world, initial_delay=20, max_delay=20, deadline=3600)
        workload = preset_named(stand_in.preset).example_workload
        self.tasks = [world.submit(self.vendor.input(name), workload=workload) for name in BACKLOG]

    def states(self):
        return [self.world.state(task) for task in self.tasks]

    def alerts(self):
        evaluator = Evaluator()
        evaluator.evaluate()
        self.world.run(20)
        evaluator.evaluate()
        return [alert["title"] for alert in self.world.ok("GET", "/alerts")["items"]]

    def check_that_it_gets_done(self):
        self.vendor.refusal = None
        for job in map(self.vendor.job_id, BACKLOG):
            self.vendor.script(job, self.vendor.stories(job)["succeeds"])
        for _ in range(30):
            self.world.run(30)
            if self.states() == ["succeeded"] * 3:
                break
        assert self.states() == ["succeeded"] * 3
        assert sorted(map(self.vendor.story_of, self.vendor.submits)) == BACKLOG
        assert self.vendor.strays == []


@each_way(*TROUBLES)
def test_a_backlog_waits_for_the_right_reason_and_then_gets_done(world, stand_in, trouble, way):
    blocker, verdict, alert = (Blocker.UNREACHABLE, None, None) if way is unreachable else CAUSES[trouble]
    backlog = Backlog(world, stand_in)
    backlog.vendor.refusal = way
    world.run(80)
    alerts = backlog.alerts()
    assert backlog.states() == ["pending"] * 3
    admission = ProviderState.objects.get().admission
    assert {wait.by for wait in admission.waits()} == {blocker}
    [health] = providers_health(timezone.now())
    if alert:
        assert (health.verdict.label, alerts) == (verdict, [alert])
    else:
        assert health.verdict.label not in ("Out of credit", "Key rejected")
        assert not Alert.objects.filter(kind="key_rejected").exists()
    backlog.check_that_it_gets_done()


@each_way("full", queues=True)
def test_jobs_that_wait_at_a_full_vendor_raise_no_alarm(world, stand_in, trouble, way):
    backlog = Backlog(world, stand_in)
    for job in map(backlog.vendor.job_id, BACKLOG):
        backlog.vendor.script(job, Story([way.reply], "queued"))
    world.run(80)
    assert (backlog.alerts(), backlog.states()) == ([], ["queued"] * 3)
    backlog.check_that_it_gets_done()


@each_way("bad_input")
def test_bad_input_fails_its_task_and_holds_up_nothing(world, stand_in, trouble, way):
    backlog = Backlog(world, stand_in)
    backlog.vendor.refusal = way
    world.run(5)
    assert backlog.states() == ["failed"] * 3
    assert {world.get(task)["error"]["kind"] for task in backlog.tasks} == {"permanent"}
