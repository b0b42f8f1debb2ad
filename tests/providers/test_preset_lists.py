"""Each preset's list beside single reads, and its lost submits, on a moved clock."""

import json
from pathlib import Path

import pytest

from tasks_app.providers.cautions import about_sampled_lists, cautions
from tasks_app.providers.presets import preset_named
from tasks_app.providers.requests import build
from tasks_app.rules.statuses import CallKind
from tests.providers.test_preset_files import definition_of, each_preset, table_of, watching
from tests.providers.vendors.base import Story, as_answer
from tests.providers.vendors.catalog import VENDORS
from tests.support.script import HANG_UP, Script

pytestmark = pytest.mark.slow

SLOW = {"initial_delay": 20, "max_delay": 20, "deadline": 3600}


def play_every_story(world, stand_in, *, with_its_list):
    """All the jobs run for a while, and then end. Gives how each task stands, and the number of reads and lists."""
    world.name, world.script = f"listed-{with_its_list}".lower(), Script()
    world.script.url = "http://127.0.0.1:9"
    vendor = stand_in(world.script)
    if stand_in.preset not in ("muse2api", "comfyui-history", "volcengine-ark"):  # which have no second page
        vendor.most_in_a_page = len(vendor.stories("job")) - 2
    vendor.install_at(world, **SLOW, without=["max_running"] + ([] if with_its_list else ["list"]))
    tasks = {}
    for name in vendor.stories("job"):
        job = vendor.job_id(name)
        vendor.script(job, Story(vendor.stories(job)["succeeds"].replies[:1], "queued"))
        tasks[name] = world.submit(vendor.input(name), workload=preset_named(vendor.preset).example_workload)
    world.run(50)
    vendor.tell(*tasks)
    world.run(85)
    world.ok("POST", f"/providers/{world.name}/pause", {"submits": True, "reads": True})
    assert vendor.strays == []
    calls = [
        it for it in world.script.seen if it not in vendor.submits and it.route not in vendor.files | vendor.keyed_files
    ]
    return {name: standing(world, task) for name, task in tasks.items()}, len(calls)


def standing(world, task):
    shown = world.get(task)
    files = [(file["name"].removeprefix(task), file["state"], file["size"]) for file in shown["files"]]
    return {key: shown[key] for key in ("provider_task_id", "status", "flags", "result", "error")} | {"files": files}


@pytest.mark.parametrize("name", [name for name, vendor in VENDORS.items() if not vendor.no_list])
def test_a_list_takes_fewer_calls_to_the_same_results_errors_and_files(world, name):
    by_reads, reads = play_every_story(world, VENDORS[name], with_its_list=False)
    by_lists, calls = play_every_story(world, VENDORS[name], with_its_list=True)
    assert by_lists == by_reads
    assert by_lists["succeeds"]["status"] == "succeeded"
    assert calls < reads


@each_preset
def test_the_manual_says_how_it_lists_and_what_becomes_of_a_lost_submit(preset):
    table = table_of(preset)
    definition = table.definition
    manual = (Path(__file__).parents[2] / "docs" / "presets.md").read_text()
    row = next(line for line in manual.splitlines() if line.startswith(f"| [`{preset.name}`] |"))
    *_, listed, lost = (cell.strip() for cell in row.strip("|").split("|"))
    assert listed == ("no" if not definition.list else "yes" if definition.list.endings else "while unfinished")
    assert ("resent" in lost, "found" in lost) == (definition.submit.is_keyed, definition.finds_lost_submits)
    assert preset.name not in VENDORS or VENDORS[preset.name].finds_lost == definition.finds_lost_submits
    assert bool(definition.list) == any(sample.items for sample in table.samples.values())
    assert not [key for key in cautions(definition) if key.startswith(("list.", "submit."))]
    assert about_sampled_lists(definition, table.samples) == []


@pytest.mark.parametrize("name", [name for name, vendor in VENDORS.items() if vendor.finds_lost])
def test_a_lost_submit_is_found_and_one_that_never_arrived_is_not(world, name):
    vendor, workload = VENDORS[name](world.script), preset_named(name).example_workload
    vendor.install_at(world, **SLOW)
    take = vendor.take
    vendor.take = lambda submit: take(submit) if vendor.story_of(submit) == "lost" else HANG_UP
    stories = vendor.stories("job")
    vendor.jobs.otherwise = as_answer((stories.get("gone") or stories["unheard-of"]).replies[0])
    lost, never_arrived = (world.submit(vendor.input(it), workload=workload) for it in ("lost", "never-arrived"))
    world.run(2000 if vendor.keyed else 120)  # a key that holds has it sent again first
    assert (world.state(lost), world.state(never_arrived)) == ("succeeded", "pending submit_uncertain")
    assert [world.get(lost)["provider_task_id"]] == list(vendor.made)
    assert vendor.keyed or len(vendor.submits) == 1


def pairs(count):
    return {f"tag{number}": "kite" for number in range(count)}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (None, {"longwatch_key": "k"}),
        ({}, {"longwatch_key": "k"}),
        (pairs(15), pairs(15) | {"longwatch_key": "k"}),
        (pairs(16), pairs(16)),
        (pairs(15) | {"longwatch_key": "of an earlier batch"}, pairs(15) | {"longwatch_key": "k"}),
        ("not an object", "not an object"),
    ],
)
def test_our_key_joins_a_callers_metadata_only_where_openai_has_room(given, sent):
    preset = preset_named("openai-batch")
    scope = watching(preset) | {"key": "k", "id": None, "input": {"metadata": given}}
    assert json.loads(build(definition_of(preset), CallKind.SUBMIT, scope).body)["metadata"] == sent
