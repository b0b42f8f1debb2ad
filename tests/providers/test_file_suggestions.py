"""What is said of a result's files before any is fetched: by the editor, the probe and `config check`."""

import json

import pytest

from tasks_app.providers import suggest_files
from tasks_app.providers.cautions import about_sampled_files, cautions
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import evaluate
from tasks_app.providers.presets import all_presets, preset_named
from tasks_app.providers.prospects import prospects_in
from tasks_app.providers.tables import ProviderTable
from tests.providers.pages import Person
from tests.support.script import says

API = "https://api.example.com/v1"
LINK = "https://files.example.com/kite.mp4"
PNG = "iVBORw0KGgoAAAANSUhEUg=="


def define(**files):
    return Definition.parse({"base_url": API, "read": {"url": "/{id}", "status": "body.status"}, "files": files})


def table_of(preset):
    return ProviderTable.parse(preset.tables(preset.example_values)["providers"][preset.name])


@pytest.mark.parametrize(
    ("result", "places"),
    [
        (LINK, {"result": [LINK]}),
        ([LINK, None], {"result[]": [LINK]}),
        ({"images": [{"seed": 1}, {"url": LINK}], "prompt": LINK}, {"result.images[].url": [LINK]}),
        ({"the clip": LINK, "input": {"image": LINK}}, {'result."the clip"': [LINK]}),
        ({"url": "/v1/media/7", "path": "/srv/kite.mp4"}, {"result.url": ["/v1/media/7"]}),
        ({"image": "data:image/png;base64,AA=="}, {"result.image": ["data:image/png;base64,AA=="]}),
        ({"text": LINK, "answer": f"see {LINK}", "status_url": f"{API}/jobs/7", "url": f"{API}/a.html"}, {}),
        ({"targetLink": f"{API}/instances/worker", "vaultUri": "https://vault.example.com/"}, {}),
    ],
)
def test_the_places_of_files(result, places):
    assert suggest_files.places(result) == places


@pytest.mark.parametrize(
    ("result", "content_type"),
    [
        ({"data": [{"b64_json": PNG}, {"revised": "a kite"}], "url": LINK}, "image/png"),
        ({"bytesBase64Encoded": PNG, "mimeType": "image/apng", "url": LINK}, "image/apng"),
    ],
)
def test_bare_base64_is_made_a_data_uri(result, content_type):
    links = suggest_files.joined(suggest_files.places(result))
    assert evaluate(links, {"result": result}) == [[f"data:{content_type};base64,{PNG}"], LINK]
    assert [file.is_kept for file in prospects_in(define(links=links), result, {})] == [True, True]


@pytest.mark.parametrize(
    ("link", "key", "value"),
    [
        (f"{API}/files/file-7a/content?x=1", "paths", "/v1/files/*/content"),
        ("/v1beta/files/k3v9:download", "paths", "/v1beta/files/*:download"),
        ("/out/2030/01/kite.mp4", "paths", "/out/*"),
        ("/v1/kite.mp4", "paths", "/v1/*.mp4"),
        ("/v1/7", "paths", "/v1/7"),
        ("http://10.0.0.7:9000/kite.mp4", "origins", "http://10.0.0.7:9000"),
        ("https://api.example.com:8443/kite.mp4", "origins", "https://api.example.com:8443"),
    ],
)
def test_what_is_suggested_allows_the_link_and_is_not_too_wide(link, key, value):
    assert suggest_files.permissions(define(), [link, LINK]) == {key: [value]}
    allowed = define(links="result", **{key: [value]})
    assert [file.is_kept for file in prospects_in(allowed, link, {})] == [True]
    assert not any(name.startswith("files") for name in cautions(allowed))


def test_an_address_that_is_never_called_is_never_suggested():
    assert suggest_files.permissions(define(), ["http://169.254.169.254/a.png"]) == {}


@pytest.mark.parametrize("pattern", ["/*", "/v1/*", "/api/v2/*", "/*/*"])
def test_a_path_that_lends_the_key_to_the_whole_api_is_warned_of(pattern):
    assert f"files.paths has {pattern}," in cautions(define(paths=["/view", pattern]))["files.paths.1"]


@pytest.mark.parametrize("preset", all_presets().values(), ids=all_presets())
def test_no_preset_is_warned_of_its_files(preset):
    table = table_of(preset)
    assert not any(name.startswith("files") for name in cautions(table.definition))
    assert about_sampled_files(table.definition, table.samples) == []


@pytest.mark.parametrize(
    ("name", "result", "count"),
    [
        ("replicate", ["https://replicate.delivery/a/0.png", "https://pbxt.replicate.delivery/a/1.png"], 2),
        ("replicate", ["https://notreplicate.delivery/a.png", "https://replicate.delivery.example.com/a.png"], 0),
        ("replicate", "https://replicate.delivery@files.example.com/a.png", 0),
        ("fal", {"meshes": {"glb": {"url": "https://v3.fal.media/a.glb"}}, "output": LINK}, 1),
        ("fal", {"audio_url": "https://fal.media/a.wav", "images": [{"url": LINK}]}, 2),
    ],
)
def test_only_the_vendors_own_store_counts_where_a_model_may_write(name, result, count):
    files = prospects_in(table_of(preset_named(name)).definition, result, {})
    assert sum(not file.place for file in files) == count


def test_a_link_that_a_preset_rewrites_is_not_taken_for_one_that_is_passed_over():
    definition = table_of(preset_named("muse2api")).definition
    [file] = prospects_in(definition, {"url": "https://videos.example.com/v1/media/a.mp4"}, {})
    assert (file.link, file.is_kept) == (f"{definition.base_url}/v1/media/a.mp4", True)


def test_config_check_says_what_a_samples_link_lacks(cli):
    said = cli(
        "config check",
        f"""[providers.acme]
        base_url = "{API}"
        read = {{ url = "/{{id}}", status = "body.status", result = "body.result" }}
        files = {{ links = "result.url" }}
        samples.done.expect = "succeeded"
        samples.done.body = '{{"status": "succeeded", "result": {{"url": "/v1/media/7"}}}}'
        """,
    )
    assert "warning: A file of the sample done is not kept, since the link is on the provider's own address" in said
    assert "Add /v1/media/* to files.paths." in said


def test_the_editor_suggests_the_keys_and_shows_what_they_would_keep(world):
    world.define()
    admin, reply = Person("admin"), json.dumps({"status": "succeeded", "result": {"url": "/v1/media/kite.mp4"}})
    page = admin.edit(step="preview", read_reply=reply)
    assert 'data-suggest="result.url">' in page
    assert 'data-suggest="/v1/media/*">' in page
    assert "would not be kept, since files.links does not name it, and the link is on the provider's own" in page

    keys = {"read_reply": reply, "files_links": "result.url", "files_paths": "/v1/media/*"}
    page = admin.edit(step="preview", **keys)
    assert "would be kept, from 127.0.0.1, with the key" in page
    assert "data-suggest" not in page.partition("notes-files_links")[2].partition("notes-errors")[0]
    assert "files.paths has /*," in admin.edit(step="preview", **keys | {"files_paths": "/*"})
    assert "Paths that get the key: must be a whole path" in admin.edit(step="preview", files_paths="media")

    admin.edit(step="save", **keys)
    assert (
        world.ok("GET", "/providers/acme")["files"].items() >= {"links": "result.url", "paths": ["/v1/media/*"]}.items()
    )
    assert world.script.seen == []


def test_a_new_providers_files_are_filled_in_only_if_they_may_be_fetched(world):
    admin = Person("admin")
    for link, is_filled in ((LINK, True), ("http://10.0.0.7/kite.mp4", False)):
        form = {
            "read_status": "body.status",
            "read_result": "body.out",
            "statuses_succeeded": "done",
            "step": "preview",
        }
        page = admin.post("/providers/-/new/blank/", read_reply=json.dumps({"status": "done", "out": [link]}), **form)
        assert 'data-suggest="result[]"' in page
        assert ('data-suggest="result[]" data-fill' in page) == is_filled


def test_a_probe_says_which_files_would_be_kept_and_fetches_none(world):
    world.define(files={"links": "result.video", "paths": ["/media/*"]})
    world.script.job(1, says("succeeded", result={"video": "/media/kite.mp4", "cover": "http://127.0.0.1:10/a.png"}))
    page = " ".join(Person("admin").post("/providers/acme/probe/", provider_task_id="job-1").split())
    assert '<code>kite.mp4</code> <span class="muted">would be kept' in page
    assert "<code>a.png</code> would not be kept" in page
    assert "http://127.0.0.1:10</code> to <code>files.origins" in page
    assert [request.route for request in world.script.seen] == ["GET /jobs/job-1"]
