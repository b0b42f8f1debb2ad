"""Apply and undo."""

import pytest
from django.db.models import F

from tasks_app.common.errors import Refused
from tasks_app.config import assignment
from tasks_app.models import AuditEntry, PollingProfile, Task
from tasks_app.providers.account import account_of, definition_of
from tasks_app.review import changes
from tasks_app.review.questions.outcomes import GAUGES, compare
from tasks_app.review.report import Forecast
from tasks_app.rules.roles import COMMAND_LINE
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import fails

SHORT = {"deadline": 15, "read_timeout": 3, "follow_up_interval": 10}


@pytest.fixture
def proposal(world, clinic):
    world.define(SHORT)
    clinic.plant(40, workload="video")
    return clinic.ask(7).proposals[0]


def in_use(clinic, workload=""):
    version = assignment.version_for(clinic.provider, workload)
    return version.profile.name, version.number, version.values.deadline


def test_a_profile_that_nothing_else_uses_gets_a_new_version_with_the_finding(clinic, proposal):
    change = clinic.apply(proposal)
    assert in_use(clinic) == ("acme", 2, proposal.edits[0].after)
    version = PollingProfile.objects.get(name="acme").current()
    assert proposal.finding in version.note and version.author == change.author == COMMAND_LINE.name
    changes.undo(COMMAND_LINE, change)
    assert in_use(clinic) == ("acme", 3, 15)
    assert list(AuditEntry.objects.filter(action__startswith="checklist").values_list("action", flat=True)) == [
        "checklist.applied",
        "checklist.undone",
    ]


def test_a_shared_profile_is_copied_first_and_the_secret_stays(world, clinic, proposal):
    world.ok("PUT", "/providers/other", {"base_url": world.script.url, "profile": "acme", **DEFINITION})
    for _ in range(2):  # the second time takes up the copy that the undo left
        change = clinic.apply(proposal)
        assert in_use(clinic)[::2] == ("acme-2", proposal.edits[0].after)
        assert PollingProfile.objects.get(name="acme").current().number == 1
        changes.undo(COMMAND_LINE, change)
        assert in_use(clinic) == ("acme", 1, 15)
    assert account_of(clinic.provider).secret == SECRET


def test_a_workload_is_changed_alone(clinic, proposal):
    change = clinic.apply(clinic.ask(7, "video").proposals[0])
    assert (in_use(clinic, "video")[0], in_use(clinic, "image")) == ("acme-video", ("acme", 1, 15))
    assert not clinic.ask(7).proposals
    changes.undo(COMMAND_LINE, change)
    assert definition_of(clinic.provider).workload_profiles == {}


def test_a_built_in_profile_is_never_edited(world, clinic):
    world.ok("PUT", "/providers/acme", {"base_url": world.script.url, **DEFINITION})
    clinic.plant(20, 700)
    change = clinic.apply(clinic.ask(7).proposals[0])
    assert in_use(clinic)[0] == "acme" and PollingProfile.objects.get(name="runbook").versions.count() == 1
    changes.undo(COMMAND_LINE, change)
    assert definition_of(clinic.provider).profile is None


def test_a_profile_that_tasks_name_is_changed_only_if_nothing_else_would_feel_it(world, clinic):
    world.define()
    world.ok("PUT", "/profiles/hasty", SHORT)
    clinic.plant(20)
    Task.objects.update(named_profile=True, profile_version=PollingProfile.objects.get(name="hasty").current())
    Task.objects.update(deadline_fired_at=F("deadline_at"))
    (proposal,) = clinic.ask(7).proposals
    changes.undo(COMMAND_LINE, clinic.apply(proposal))
    deadlines = [
        version.values.deadline for version in PollingProfile.objects.get(name="hasty").versions.order_by("pk")
    ]
    assert deadlines == [15, proposal.edits[0].after, 15] and in_use(clinic) == ("acme", 1, 600)
    world.ok("PUT", "/providers/other", {"base_url": world.script.url, "profile": "hasty", **DEFINITION})
    with pytest.raises(Refused, match="hasty is shared"):
        clinic.apply(proposal)


def test_a_second_click_and_a_stale_proposal_change_nothing(world, clinic, proposal):
    change = clinic.apply(proposal)
    with pytest.raises(Refused, match="changed since"):
        clinic.apply(proposal)
    changes.undo(COMMAND_LINE, change)
    with pytest.raises(Refused, match="already been undone"):
        changes.undo(COMMAND_LINE, change)
    world.define(SHORT | {"deadline": 500})
    with pytest.raises(Refused):
        clinic.apply(proposal)
    assert in_use(clinic)[2] == 500


def test_undo_keeps_later_edits_to_other_fields_and_refuses_to_overwrite_one_to_its_own(world, clinic, proposal):
    change = clinic.apply(proposal)
    world.define(SHORT | {"deadline": 500})
    with pytest.raises(Refused, match="deadline has been changed since"):
        changes.undo(COMMAND_LINE, change)
    world.define(SHORT | {"deadline": proposal.edits[0].after, "max_attempts": 7})
    changes.undo(COMMAND_LINE, change)
    values = assignment.version_for(clinic.provider, "").values
    assert (values.deadline, values.max_attempts) == (15, 7)


def test_observed_counts_only_the_tasks_since(world, clinic, proposal):
    change = clinic.apply(proposal)
    assert [line.observed for line in compare(change)] == ["", ""]
    clinic.submit(clinic.takes(20), count=3)
    world.run(30)
    timeouts, reads = compare(change)
    assert (timeouts.predicted, timeouts.observed, timeouts.basis) == ("0%", "0%", "only 3 successful tasks since")
    assert reads.observed == "6.0"


def test_every_measure_can_be_observed(world, clinic, proposal):
    proposal.forecasts = [Forecast(measure=measure, before=1, after=0) for measure in GAUGES]
    change = clinic.apply(proposal)
    clinic.submit(clinic.takes(2))
    (failing,) = clinic.submit(fails("ODD"))
    world.run(5)
    world.script.job(3, fails("BUSY"))
    world.act(failing, "retry")
    world.run(5)
    assert {line.label: line.observed for line in compare(change) if line.label != "From finish to notice"} == {
        "False timeouts": "0%",
        "Reads a task": "1.5",
        "Reads that time out": "0%",
        "Calls answered with 429": "0%",
        "Submits not accepted": "0%",
        "Tasks left unread": "0%",
        "Failures with an error": "100%",
        "Failures with a code": "100%",
        "Failures with no class": "50%",
        "Retries in vain": "100%",
    }
