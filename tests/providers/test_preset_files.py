import json
import tomllib
from pathlib import Path

import pytest

from tasks_app.common.errors import Invalid, NotFound
from tasks_app.providers import tomlfile
from tasks_app.providers.presets import TRIED_WITH, all_presets, preset_named
from tasks_app.providers.replies import judge
from tasks_app.providers.requests import build
from tasks_app.providers.responses import Reply
from tasks_app.providers.samples import trials
from tasks_app.providers.tables import ProviderTable
from tasks_app.rules.profile import BUILT_IN_PROFILES, Profile
from tasks_app.rules.statuses import ENDINGS, CallKind, Outcome

each_preset = pytest.mark.parametrize("preset", all_presets().values(), ids=all_presets())


def table_of(preset):
    return ProviderTable.parse(preset.tables(preset.example_values)["providers"][preset.name])


def definition_of(preset):
    return table_of(preset).definition


def watching(preset):
    workload = preset.example_workload or definition_of(preset).default_workload
    return {"key": None, "id": preset.example_id, "workload": workload, "kept": {}, "hook_url": None}


@each_preset
def test_it_brings_the_profiles_that_it_names_and_changes_no_built_in_one(preset):
    definition, profiles = definition_of(preset), preset.tables(preset.example_values)["profiles"]
    assert {definition.profile, *definition.workload_profiles.values()} <= {*profiles, *BUILT_IN_PROFILES}
    assert not set(profiles) & set(BUILT_IN_PROFILES)
    assert not any(Profile.parse(values).auto_retry for values in profiles.values())


@each_preset
def test_it_has_a_rate_limit_and_the_manual_says_what_it_has_met(preset):
    assert definition_of(preset).requests_per_minute
    manual = (Path(__file__).parents[2] / "docs" / "presets.md").read_text().lower()
    assert preset.tried_with in TRIED_WITH
    assert f"\n| [`{preset.name}`] | {preset.tried_with} |" in manual


@each_preset
def test_its_examples_make_a_submit_and_a_read(preset):
    definition, scope = definition_of(preset), watching(preset)
    submit = build(
        definition, CallKind.SUBMIT, scope | {"key": "k", "id": None, "input": json.loads(preset.example_input)}
    )
    assert json.loads(submit.body)
    definition.check_typed_id(preset.example_id)
    read = build(definition, CallKind.READ, scope)
    assert preset.example_id.rpartition("/")[2] in f"{read.url} {read.body}"


@each_preset
def test_its_samples_take_their_branches(preset):
    table = table_of(preset)
    assert [(trial.name, trial.fault) for trial in trials(table.definition, table.samples) if trial.fault] == []
    assert {"accepted", "running", "succeeded", "failed"} <= {sample.expect for sample in table.samples.values()}


@each_preset
def test_it_survives_being_written_as_toml(preset):
    tables = preset.tables(preset.example_values)
    assert tomllib.loads(tomlfile.dumps(tables)) == tables
    assert "<<" not in json.dumps(tables)


@each_preset
@pytest.mark.parametrize(
    "text", ["", "{}", "[]", "null", '"ok"', "<html>Sign in to the guest network</html>", '{"error": "try later"}']
)
def test_an_unclear_reply_is_no_ending(preset, text):
    for code in (200, 202, 301, 400, 401, 429, 500, 502, 503):
        if (preset.name, code) == ("azure-location", 200) and text in ("", "{}", "[]", "null"):
            continue  # there the code alone is the provider's word
        parsed = judge(definition_of(preset), CallKind.READ, Reply(code, {}, text), watching(preset))
        assert parsed.outcome not in {*ENDINGS, Outcome.NOT_FOUND}, code


def test_blanks_are_tidied_and_the_provider_takes_the_given_name():
    tables = preset_named(" RClone ").tables({"address": " http://nas.example.com:5572/\r\n"}, "nas")
    assert tables["providers"]["nas"]["base_url"] == "http://nas.example.com:5572"


def test_a_bad_blank_or_name_is_named():
    with pytest.raises(Invalid) as caught:
        preset_named("rclone").tables({"address": "nas:5572", "region": "eu"})
    assert set(caught.value.faults) == {"address", "region"}
    with pytest.raises(NotFound, match="hiapi"):
        preset_named("hi-api")


@pytest.mark.parametrize("name", ["google-vertex", "veo-vertex"])
@pytest.mark.parametrize(("location", "host"), [("global", "aiplatform"), ("europe-west4", "europe-west4-aiplatform")])
def test_only_a_regional_location_is_part_of_vertexs_host(name, location, host):
    table = preset_named(name).tables({"project": "acme", "location": location})["providers"][name]
    assert table["base_url"] == f"https://{host}.googleapis.com/v1"
    assert f"/locations/{location}/" in table["submit"]["url"]


@each_preset
def test_a_submit_is_resent_on_a_server_error_only_under_a_key(preset):
    definition = definition_of(preset)
    assert definition.submit.is_keyed or not definition.resend_on


@pytest.mark.parametrize(
    ("name", "code", "kind"),
    [
        ("dashscope", "InternalError.Algo.InvalidParameter", "unclassified"),
        ("dashscope", "Throttling.AllocationQuota", "unclassified"),
        ("runway", "INPUT_PREPROCESSING.SAFETY.TEXT", "permanent"),
        ("azure-async-operation", "GatewayTimeout", "unclassified"),
    ],
)
def test_a_code_that_only_looks_transient_is_not_classed_so(name, code, kind):
    assert definition_of(preset_named(name)).errors.kind(code) == kind


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ({"detail": "Gone.", "error_type": "request_timeout"}, {"error": "Gone.", "error_type": "request_timeout"}),
        ({"detail": [{"type": "generation_timeout", "input": {"prompt": "Private."}}]}, None),
    ],
)
def test_fals_error_keeps_its_words_and_leaves_out_the_input(body, error):
    preset, reply = preset_named("fal"), Reply(504, {"x-fal-error-type": "request_timeout"}, json.dumps(body))
    parsed = judge(definition_of(preset), CallKind.FETCH, reply, watching(preset))
    assert (parsed.outcome, parsed.error) == (Outcome.FAILED, error)
