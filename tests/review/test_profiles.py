import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.common.durations import seconds_in, written
from tasks_app.config.configfile import export_config, import_config
from tasks_app.models import PollingProfile, Task
from tasks_app.providers.account import account_of
from tasks_app.providers.patterns import with_assignment
from tasks_app.rules.profile import LONGEST_SPAN, Profile
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.rules.schedule import most_reads
from tasks_app.tasks import controls
from tasks_app.web.profiles.forms import LABELS, as_typed
from tests.support.caller import SECRET
from tests.support.script import says

TYPED = as_typed(Profile(jitter=0)) | {"based_on": 1}


def current(name="acme"):
    return PollingProfile.objects.get(name=name).current()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), (" 10 M ", 600), ("24h", 86400), ("1h 30min", 5400), (".5", 0.5), ("\ufeff250ms", 0.25)],
)
def test_durations_are_read_as_people_type_them(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "1,5", "-3", "1h30", "10 months", "1e999", "nan", "1:30"])
def test_an_ambiguous_duration_is_refused(text):
    with pytest.raises(ValueError):
        seconds_in(text)


@given(st.integers(0, LONGEST_SPAN * 1000))
def test_a_written_duration_reads_back_the_same(milliseconds):
    assert seconds_in(written(milliseconds / 1000)) == milliseconds / 1000


def test_the_form_has_every_field():
    assert set(LABELS) == set(Profile.model_fields)


def test_create_copy_edit_and_roll_back(world, person):
    admin = person("admin")
    assert 'value="45s"' in admin.get("/profiles/-/new/?from=vertex-deploy").text
    assert admin.post("/profiles/-/new/", TYPED | {"name": " New ", "deadline": "1h"}).url == "/profiles/new/"
    taken = admin.post("/profiles/-/new/", TYPED | {"name": "new"})
    assert taken.status_code == 409 and "already in use" in taken.text

    page = admin.post(
        "/profiles/new/", TYPED | {"deadline": "2h", "jitter": "20%", "note": "Slower."}, follow=True
    ).text
    assert (current("new").values.deadline, current("new").values.jitter, current("new").author) == (7200, 0.2, "admin")
    assert "from </span>1h</del>" in page and "Slower." in page
    assert (
        "Nothing was changed" in admin.post("/profiles/new/roll-back/", {"version": 1, "based_on": 1}, follow=True).text
    )
    admin.post("/profiles/new/roll-back/", {"version": 1, "based_on": 2})
    assert (current("new").number, current("new").values.deadline) == (3, 3600)
    assert "1 h" in person("operator").get("/profiles/").text
    assert person("operator").post("/profiles/new/", TYPED | {"based_on": 3}).status_code == 403


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ({"deadline": "5s"}, "must be below the deadline (5 s), but is 10 s"),
        ({"initial_delay": "50ms"}, "must be at least 0.1s"),
        ({"read_timeout": "6m"}, "must be at most 5m"),
        ({"max_attempts": "2.5"}, "must be a whole number"),
        ({"multiplier": "nan"}, "finite number"),
        ({"max_delay": "1,5"}, "Write 1.5 or 1500"),
    ],
)
def test_a_fault_explains_itself_and_keeps_what_was_typed(world, person, typed, why):
    world.define()
    saving = person("admin").post("/profiles/acme/", TYPED | typed)
    assert saving.status_code == 422 and why in saving.text and f'value="{next(iter(typed.values()))}"' in saving.text
    assert why in person("operator").post("/profiles/-/preview/", TYPED | typed).text
    assert current().number == 1


def test_two_admins_do_not_overwrite_each_other(world, person):
    world.define()
    admin = person("admin")
    admin.post("/profiles/acme/", TYPED | {"deadline": "20m"})
    second = admin.post("/profiles/acme/", TYPED | {"max_attempts": "5"})
    assert second.status_code == 409 and "saved version 2 while you were editing" in second.text
    assert (current().number, current().values.max_attempts) == (2, 3)
    admin.post("/profiles/acme/", second.context["form"].data)
    assert (current().values.deadline, current().values.max_attempts) == (1200, 5)


def test_the_preview_gives_the_cap_and_replays_on_the_workload(world, clinic, person):
    world.define()
    clinic.plant(20, 30, workload="video")
    clinic.plant(20, 3, workload="image")
    draft = TYPED | {"deadline": "15s", "evidence": "acme/video"}
    context = person("operator").post("/profiles/-/preview/", draft).context
    assert context["most_reads"] == most_reads(Profile(deadline=15, jitter=0))
    assert context["preview"].rows[0] == ("False timeouts", "0", "20")


@pytest.mark.parametrize(
    "typed",
    [
        {"deadline": "366d", "initial_delay": "0.1", "multiplier": "1", "jitter": "0.99"},
        {"head_start": "366d", "follow_up_for": "0"},
        {"deadline": "0.1", "read_timeout": "0.01", "initial_delay": "366d", "follow_up_interval": "0.1"},
    ],
)
def test_the_preview_draws_the_most_extreme_profiles(world, clinic, person, typed):
    world.define()
    clinic.plant(12)
    page = person("operator").post("/profiles/-/preview/", TYPED | typed | {"evidence": "acme/"}).text
    assert "Replayed on 12 tasks" in page and "nan" not in page


def test_assigning_moves_tasks_in_flight_only_if_asked_and_only_that_workloads(world, clinic, person):
    world.define()
    (video,), (image,) = (clinic.submit(says("running"), workload=name) for name in ("video", "image"))
    admin, where = person("admin"), {"provider": "acme", "workload": "video"}

    def profiles():
        return [world.row(task).profile_version.profile.name for task in (video, image)]

    admin.post("/profiles/vertex-deploy/assign/", where)
    assert profiles() == ["acme", "acme"] and world.get(world.submit(workload="video"))["profile"] == "vertex-deploy"
    admin.post("/profiles/vertex-deploy/assign/", where | {"move": "on"})
    assert profiles() == ["vertex-deploy", "acme"]
    admin.post("/profiles/vertex-deploy/unassign/", where)
    account = account_of(clinic.provider)
    assert (account.definition.workload_profiles, account.secret) == ({}, SECRET)

    admin.post("/profiles/acme/", TYPED | {"deadline": "1h"})
    assert world.row(image).profile.deadline == 600
    admin.post("/profiles/acme/move/", {"version": 2, "count": 1})
    assert world.row(image).profile.deadline == 3600


def test_a_stale_move_moves_nothing_backwards_and_no_more_than_it_showed(world, clinic, person):
    world.define()
    tasks = [*clinic.submit(says("running")), *clinic.submit(says("running"))]
    admin = person("admin")

    def move(version, count):
        said = admin.post("/profiles/acme/move/", {"version": version, "count": count}, follow=True).text
        return said, [world.row(task).profile_version.number for task in tasks]

    admin.post("/profiles/acme/", TYPED | {"deadline": "1h"})
    said, versions = move(2, count=1)
    assert "there are now 2 and the page showed 1" in said and versions == [1, 1]
    person("admin", "bo").post("/profiles/acme/", TYPED | {"deadline": "2h", "based_on": 2, "move": "on"})
    said, versions = move(2, count=2)
    assert "bo has saved version 3" in said and versions == [3, 3]
    assert controls.move_tasks(COMMAND_LINE, Task.objects.all(), current().profile.versions.get(number=2)) == 0


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_narrowest_pattern_takes_effect_in_whatever_order_they_are_assigned(order):
    patterns, table = ["*", "video-*", "video-hd-*"], {}
    for position in order:
        table = with_assignment(table, patterns[position], str(position))
    assert list(table) == ["video-hd-*", "video-*", "*"]


def test_a_stored_order_keeps_its_meaning_until_the_hidden_pattern_is_assigned_again(world, person):
    saved = world.define(workload_profiles={"video-*": "runbook", "video-hd-*": "vertex-deploy"})
    assert saved["warnings"] == ["The assignment of video-hd-* has no effect, since video-* comes first."]
    admin = person("admin")

    def assign(name, workload):
        return admin.post(f"/profiles/{name}/assign/", {"provider": "acme", "workload": workload}, follow=True).text

    assign("dataproc-cluster", "audio-*")
    assert not any(saved.changed for _, saved in import_config(COMMAND_LINE, export_config()))
    assert world.get(world.submit(workload="video-hd-1"))["profile"] == "runbook"
    assert "No effect, since <code>video-*" in admin.get("/profiles/vertex-deploy/").text
    assert "No effect" not in assign("vertex-deploy", "video-hd-*")
    assert world.get(world.submit(workload="video-hd-1"))["profile"] == "vertex-deploy"
    assert "in place of runbook. Those of video-hd-* keep their own." in assign("acme", "video-*")
