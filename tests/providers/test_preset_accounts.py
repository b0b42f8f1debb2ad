"""Each vendor's own words for trouble with the account, through the poller and the alerts, on a moved clock."""

import pytest
from django.utils import timezone

from tasks_app.models import Alert, ProviderState
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.providers.branches import verdict_of
from tasks_app.providers.presets import preset_named
from tasks_app.providers.replies import judge
from tasks_app.providers.responses import Reply
from tasks_app.rules.admission import Blocker, blocker_of
from tasks_app.rules.statuses import CallKind
from tasks_app.web.overview.health import providers_health
from tests.providers.test_preset_files import definition_of, watching
from tests.providers.vendors.base import TROUBLES, Queues, Story
from tests.providers.vendors.catalog import VENDORS
from tests.support.script import Answer
from tests.support.world import unreachable

pytestmark = pytest.mark.slow

# What holds the queue, the provider's state on the overview, and the alert's title.
CAUSES = {
    "no_credit": (Blocker.NO_CREDIT, "Out of credit", "The account at acme is out of credit"),
    "bad_key": (Blocker.KEY_REJECTED, "Key rejected", "acme rejects our key"),
    "throttled": (Blocker.PROVIDER_BUSY, None, None),
    "full": (Blocker.PROVIDER_BUSY, None, None),
}
BACKLOG = ["first", "second", "third"]
WAYS = [
    pytest.param(vendor, trouble, way, id=f"{name}-{trouble}-{number}")
    for name, vendor in VENDORS.items()
    for trouble in (*TROUBLES, "bad_input")
    for number, way in enumerate(vendor.ways_to_say(trouble))
]


def each_way(is_wanted):
    return pytest.mark.parametrize(("stand_in", "trouble", "way"), [way for way in WAYS if is_wanted(*way.values)])


def is_played(stand_in, trouble, way):
    """The poller sees only what a reply counts as, so one empty account and one full one are enough for each vendor."""
    if trouble == "bad_input" or isinstance(way, Queues):
        return False
    refusals = [each for each in stand_in.ways_to_say(trouble) if not isinstance(each, Queues)]
    nearest_to_empty = "no_credit" if stand_in.no_credit else "bad_key"
    return callable(way) or (trouble in (nearest_to_empty, "full") and way is refusals[0])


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


@pytest.mark.parametrize("name", VENDORS)
def test_a_stand_in_plays_each_trouble_or_says_why_its_vendor_has_none(name):
    stand_in = VENDORS[name]
    silent = {trouble for trouble in TROUBLES if not stand_in.ways_to_say(trouble)}
    assert silent == {trouble for trouble, reason in stand_in.lacks.items() if reason}


@each_way(lambda stand_in, trouble, way: isinstance(way, Answer) or trouble == "bad_input")
def test_a_refusal_counts_as_its_cause(stand_in, trouble, way):
    preset = preset_named(stand_in.preset)
    definition, scope = definition_of(preset), watching(preset) | {"id": None, "key": "k"}
    headers = {name.lower(): str(value) for name, value in way.headers.items()}
    parsed = judge(definition, CallKind.SUBMIT, Reply(way.code, headers, way.content.decode()), scope)
    assert verdict_of(definition, CallKind.SUBMIT, parsed).branch == ("refused" if trouble == "bad_input" else "resent")
    assert trouble == "bad_input" or blocker_of(parsed.outcome, parsed.code) == CAUSES[trouble][0]


@each_way(is_played)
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


@each_way(lambda stand_in, trouble, way: isinstance(way, Queues))
def test_jobs_that_wait_at_a_full_vendor_raise_no_alarm(world, stand_in, trouble, way):
    backlog = Backlog(world, stand_in)
    for job in map(backlog.vendor.job_id, BACKLOG):
        backlog.vendor.script(job, Story([way.reply], "queued"))
    world.run(80)
    assert (backlog.alerts(), backlog.states()) == ([], ["queued"] * 3)
    backlog.check_that_it_gets_done()
