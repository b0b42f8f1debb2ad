"""Presets say where the model, the units and the charge are. The prices are the admin's."""

import pytest

from tasks_app.common.money import ONE
from tasks_app.config.preset_merging import merge_definitions
from tasks_app.providers.cautions import about_the_cost
from tasks_app.providers.costs import ADMINS_KEYS, Cost
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets import all_presets
from tasks_app.providers.presets.origins import Origin
from tasks_app.providers.samples import Specimen, require_passing, trials
from tasks_app.providers.tables import ProviderTable
from tests.support.caller import DEFINITION

VIDEO_PATH, IMAGE_PATH = "video-generation/video-synthesis", "text2image/image-synthesis"


def definition(base=None, **cost):
    table = (base or ProviderTable.parse({"base_url": "http://127.0.0.1:9", **DEFINITION}).definition).as_written()
    return Definition.parse(table | {"cost": table.get("cost", {}) | cost})


def requests(*pairs):
    return {"requests": [{"params": {"model": model, "max_tokens": most}} for model, most in pairs]}


@pytest.mark.parametrize(
    ("name", "workload", "given", "model", "units"),
    [
        ("runway", "text_to_video", {"model": "a", "duration": 4}, "a", 4),
        ("runway", "text_to_video", {"model": "a", "duration": "auto", "outputCount": 1}, "a", None),
        ("runway", "text_to_image", {"model": "a"}, "a", 1),
        ("runway", "recipes/product_ad", {"model": "cheap", "duration": 8}, "recipes/product_ad", 8),
        ("fal", "fal-ai/a", {"model": "cheap", "duration": "8s"}, "fal-ai/a", 8),
        ("fal", "fal-ai/a", {"num_images": 3}, "fal-ai/a", 3),
        ("fal", "fal-ai/a", {"duration": "auto"}, "fal-ai/a", None),
        ("fal", "fal-ai/a", {"duration": -1}, "fal-ai/a", None),
        ("fal", "fal-ai/a/text-to-video", {}, "fal-ai/a/text-to-video", None),
        ("fal", "fal-ai/a", {}, "fal-ai/a", 1),
        ("replicate", "owner/a", {"version": "cheap"}, "owner/a", 60),
        ("replicate", None, {"version": "5c7d"}, "5c7d", 60),
        ("volcengine-ark", "cheap", {"model": "a", "duration": 5, "resolution": "720p"}, "a", 109_000),
        ("volcengine-ark", None, {"model": "a", "duration": 2}, "a", 98_000),
        ("volcengine-ark", None, {"model": "a", "duration": -1}, "a", None),
        ("volcengine-ark", None, {"model": "a", "duration": 5, "resolution": "4k"}, "a", None),
        ("dashscope", VIDEO_PATH, {"model": "a", "parameters": {"n": 1}}, "a", 5),
        ("dashscope", IMAGE_PATH, {"model": "a", "parameters": {"n": 2, "duration": 1}}, "a", 2),
        ("hiapi", "cheap", {"model": "a", "input": {"duration": "6"}}, "a", 6),
        ("hiapi", None, {"model": "a", "input": {}}, "a", None),
        ("veo-vertex", "veo-3", {"parameters": {"durationSeconds": "4", "sampleCount": 2}}, "veo-3", 8),
        ("veo-gemini", "veo-3", {"parameters": {"sampleCount": 0}}, "veo-3", 8),
        ("gemini-interactions", "cheap", {"model": "a"}, "a", None),
        ("openai-batch", None, {"endpoint": "/v1/responses"}, "/v1/responses", None),
        ("anthropic-batches", None, requests(("a", 200), ("a", 50), ("a", -249)), "a", 250),
        ("anthropic-batches", None, requests(("cheap", 1), ("dear", 9)), "several models", 10),
    ],
)
def test_a_preset_finds_the_model_and_the_units(name, workload, given, model, units):
    original = Origin.of(all_presets()[name], {}).definition
    scope = {"workload": workload, "input": given}
    assert definition(original, prices={"*": 1}).cost.quote(scope)[:2] == (model, units and units * ONE)
    assert definition(original, prices={"*": 1}, per_task=["*"]).cost.quote(scope).estimate == ONE
    assert about_the_cost(definition(original, prices={"a": 1})) == {}


def test_no_preset_has_a_price_and_a_sample_proves_each_charge():
    for name, preset in all_presets().items():
        origin = Origin.of(preset, {})
        assert origin.definition.as_written().get("cost", {}).keys().isdisjoint(ADMINS_KEYS), name
        assert not origin.definition.cost.is_known, name
        require_passing(definition(origin.definition, prices={"*": 1}), origin.samples)
        tried = trials(definition(origin.definition, charged="body.elsewhere"), origin.samples)
        assert any("expects a charge" in trial.fault for trial in tried) == bool(origin.definition.cost.charged), name


def test_each_presets_samples_still_hold_once_it_has_prices():
    for name, preset in all_presets().items():
        origin = Origin.of(preset, {})
        tried = trials(definition(origin.definition, prices={"*": 1}), origin.samples)
        assert [trial.fault for trial in tried if trial.fault] == [], name


def test_a_kept_reply_keeps_its_charge_and_the_header_that_has_it():
    charging = definition(charged="headers.credits", charged_in="credits")
    reply = Specimen(body='{"status": "failed"}', headers={"credits": "12", "cookie": "a"}).reduced(charging)
    verdict = reply.verdict(charging)
    assert (reply.headers, verdict.charge, reply.expecting(verdict).charged) == ({"credits": "12"}, "12 credits", 12)


def test_a_price_per_task_is_not_multiplied_by_a_charge_in_units():
    cost = Cost(prices={"a": 1, "*": 2}, per_task=["a"], charged="body.seconds", charged_in="units")
    assert [cost.amount_charged(9, model) for model in "ab"] == [None, 18 * ONE]


def test_an_update_leaves_prices_and_what_they_mean_to_the_admin():
    old, new = definition(), definition(by="input.model", units="input.seconds")
    mine = {"prices": {"a.b": 1}, "per_task": ["a.b"], "charged_unit": 0.01, "budget": "5/day"}
    assert merge_definitions(new, definition(new, **mine), new, ["cost.budget"]) == (definition(new, **mine), [])
    assert merge_definitions(old, definition(budget="5/day"), new)[0] == definition(new, budget="5/day")

    merged, keys = merge_definitions(old, definition(**mine), new)
    assert (merged, [key.name for key in keys if key.collides]) == (definition(**mine), ["cost.by", "cost.units"])
    assert merge_definitions(old, definition(**mine), new, ["cost.by", "cost.units"])[0] == definition(new, **mine)


def test_prices_by_a_workload_that_is_never_sent_are_warned_of():
    assert list(about_the_cost(definition(prices={"a": 1}))) == ["cost.by"]
    assert about_the_cost(definition(prices={"*": 1})) == {}
