"""No path stores a definition that breaks a sample."""

import json

import pytest

from tasks_app.common.errors import Invalid, Problem, Refused
from tasks_app.config import samples, saving
from tasks_app.config.configfile import export_config, import_config
from tasks_app.models import Call, Provider
from tasks_app.providers import matrix
from tasks_app.providers.account import definition_of
from tasks_app.review import changes
from tasks_app.review.report import Edit, Proposal
from tasks_app.rules.roles import COMMAND_LINE
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import Answer, fails, says, succeeds

DONE = {"expect": "succeeded", "body": '{"status": "succeeded", "result": 1}'}
BUSY = {"expect": "failed", "error_kind": "transient", "body": '{"status": "failed", "error": {"code": "BUSY"}}'}
ODD = {"expect": "unknown", "body": '{"status": "baked", "result": 1}'}
ACCEPTED = {"call": "submit", "expect": "accepted", "body": '{"id": "job-1"}'}


def acme():
    return Provider.objects.get(name="acme")


def reading(**keys):
    return {"read": DEFINITION["read"] | keys}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (reading(status="body.state"), "samples.done: expects succeeded, but this definition gives failed_read"),
        (reading(result="body.output"), "samples.done: expects succeeded, but this definition gives result_missing"),
        ({"statuses": {"failed": ["failed", "succeeded"]}}, "gives failed (the word is 'succeeded')"),
        ({"errors": {"permanent": ["*"]}}, "samples.busy: expects a transient error"),
        ({"statuses": {"succeeded": ["succeeded"], "failed": ["failed"], "otherwise": "running"}}, "samples.odd"),
        ({"submit": {"url": "/jobs", "id": "body.uuid"}}, "samples.accepted: expects accepted"),
        ({"submit": None}, "has no submit call"),
    ],
)
def test_the_api_stops_a_definition_that_breaks_a_stored_sample(world, change, fault):
    world.define(samples={"done": DONE, "busy": BUSY, "odd": ODD, "accepted": ACCEPTED})
    body = {"base_url": world.script.url, **DEFINITION, "secret": "sk-another-key", **change}
    response = world.api("PUT", "/providers/acme", body)
    assert response.status_code == 422
    assert fault in response.json()["message"]
    assert (acme().version, saving.decrypt(acme().encrypted_secret)) == (1, SECRET)


def test_an_import_and_a_rollback_are_stopped_too(world):
    world.define(**reading(status="body.state"))
    old_file = export_config()
    world.define(samples={"done": DONE})
    with pytest.raises(Invalid, match=r"providers\.acme\.samples\.done: expects succeeded"):
        import_config(COMMAND_LINE, old_file)
    with pytest.raises(Invalid, match=r"samples\.done: expects succeeded"):
        saving.roll_back(COMMAND_LINE, acme(), 1)
    assert acme().version == 2


def test_a_change_from_the_checklist_is_stopped_too(world):
    world.define(samples={"busy": BUSY})
    edit = Edit(key="read.error_code", before="body.error.code", after="body.code")
    proposal = Proposal(title="Move it", finding="", of="provider", edits=[edit], replay="", forecasts=[])
    with pytest.raises(Problem, match="expects a transient error"):
        changes.apply(COMMAND_LINE, acme(), proposal)
    assert acme().version == 1


def test_samples_stay_until_they_are_named_and_make_no_version(world):
    world.define(samples={"done": DONE})
    assert list(world.define(samples={"Busy": BUSY})["samples"]) == ["busy", "done"]
    stored = world.define(samples={"done": False})
    assert (stored["samples"], stored["version"]) == ({"busy": BUSY}, 1)


def test_mapping_a_word_takes_its_sample_along(world):
    world.define(samples={"odd": ODD})
    assert world.define(statuses={"succeeded": ["Baked"]})["samples"]["odd"]["expect"] == "succeeded"


def test_a_sample_never_holds_the_key(world):
    world.define(samples={"done": DONE | {"body": json.dumps({"status": "succeeded", "result": SECRET})}})
    assert SECRET not in export_config()


def test_nor_a_password_by_itself_or_in_its_note(world):
    echo = {"body": json.dumps({"status": "succeeded", "result": SECRET}), "note": f"curl -u me:{SECRET}"}
    world.define(auth={"kind": "basic"}, secret=f"me:{SECRET}", samples={"done": DONE | echo})
    assert SECRET not in export_config()


def test_nor_a_key_that_is_set_later(world):
    later = "sk-later-77e24f8a1c"
    world.define(samples={"done": DONE | {"body": json.dumps({"status": "succeeded", "result": later})}})
    saving.replace_secret(COMMAND_LINE, acme(), later)
    assert json.loads(samples.samples_of(acme())["done"].body)["result"] == "[secret]"


def test_the_matrix_shows_what_has_never_been_tried(world):
    world.define(samples={"done": DONE, "odd": ODD})
    rows = {row.label: row for row in matrix.rows(definition_of(acme()), samples.samples_of(acme()))}
    assert [label for label, row in rows.items() if row.trials] == ["Success", "Unknown word"]
    assert {"Failure", "Cancellation", "In progress", "Submit"} <= rows.keys()
    assert rows["Success"].words == {"succeeded": True, "completed": False}


def test_real_calls_become_samples_once(world):
    world.play(says("running"), Answer(503, "down"), fails())
    world.run(30)
    for call in [*Call.objects.order_by("pk"), Call.objects.last()]:
        samples.keep_call(COMMAND_LINE, call)
    kept = samples.samples_of(acme())
    assert list(kept) == ["failed", "failed_read", "running", "submit-accepted"]
    assert (kept["failed"].error_kind, kept["failed_read"].code) == ("transient", 503)


def test_a_huge_reply_keeps_its_shape_and_a_cut_one_is_refused(world):
    world.play(says("running", log="x" * 100_000), says("succeeded", result={"video": "A" * 1_000_000}))
    world.run(30)
    cut, whole = Call.objects.filter(kind="read").order_by("pk")
    _, sample = samples.keep_call(COMMAND_LINE, whole)
    assert (sample.expect, len(sample.body) < 300) == ("succeeded", True)
    with pytest.raises(Refused, match="not stored whole"):
        samples.keep_call(COMMAND_LINE, cut)


def test_a_poll_whose_status_was_in_a_header_is_not_kept_as_a_failed_read(world):
    world.play(Answer(200, {}, {"State": "running"}), succeeds(), **reading(status="headers.state"))
    world.run(1.5)
    with pytest.raises(Refused, match="Probe the id"):
        samples.keep_call(COMMAND_LINE, Call.objects.get(kind="read"))


def test_the_matrix_asks_for_no_sample_that_cannot_exist(world):
    world.define(statuses={"succeeded": ["ok"], "failed": ["bad"], "otherwise": "running"}, submit=None)
    lacking = [row.label for row in matrix.rows(definition_of(acme()), {}) if row.possible]
    assert lacking == ["Success", "Failure", "In progress"]
