"""A provider's Gateway tab, which providers the gateway serves, and how its tasks read on other pages."""

import html
import json
import logging
import re
import subprocess
import sys

import httpx
import pytest

from dashboard.logs import JsonFormatter, LineFormatter
from tasks_app.config import preset_updates, saving
from tasks_app.config.configfile import export_config, import_config
from tasks_app.gateway.availability import availability_of
from tasks_app.gateway.links import signed_path
from tasks_app.health import attention
from tasks_app.models import AuditEntry, GatewayRefusal, Provider, Task, Token, clock
from tasks_app.providers import tomlfile
from tasks_app.providers.account import definition_of
from tasks_app.providers.presets import all_presets
from tasks_app.providers.presets.recognising import released_presets
from tasks_app.review.analysis.history import History
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.upkeep import housekeeping
from tasks_app.web.providers.draft import DraftForm, initial_values
from tests.browser.harness import session_cookies
from tests.gateway.test_answers import call
from tests.providers.vendors.catalog import VENDORS
from tests.support.machine import program
from tests.support.script import says

PAGE = "/providers/acme/gateway/"
KITE = {"prompt": "a kite"}
OFF = {"enabled": False}
STORY = {"story": "succeeds"}
# What a program goes on to do with the `client` that the page's lines make.
SUBMITS = {
    "hiapi": lambda client, input: client.tasks.create(**input),
    "replicate": lambda client, input: client.predictions.create(model="OWNER/MODEL", **input),
    "openai-batch": lambda client, input: client.batches.create(
        input_file_id=client.files.create(file=("kites.jsonl", b"{}\n"), purpose="batch").id,
        endpoint=input["endpoint"],
        completion_window="24h",
        extra_body=STORY,
    ),
    "anthropic-batches": lambda client, input: client.messages.batches.create(
        requests=input["requests"], extra_body=STORY
    ),
    "runway": lambda client, input: client.text_to_video.create(
        model=input["model"], prompt_text=input["promptText"], ratio=input["ratio"], extra_body=STORY
    ),
    "muse2api": lambda client, input: client.post("/v1/videos", json=input).raise_for_status(),
}


def code_in(page, element):
    return html.unescape(re.search(rf'id="{element}".*?<pre[^>]*>\n(.*?)</pre>', page, re.S)[1])


def text_at(client, path=PAGE):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", client.get(path, follow=True).text)).split())


def add(template, **keys):
    """Adds acme from a preset, at an address on loopback."""
    tables = template.tables(template.example_values, "acme")
    table = tables["providers"]["acme"]
    table |= {"base_url": "http://127.0.0.1:9" + httpx.URL(table["base_url"]).path.rstrip("/")} | keys
    import_config(COMMAND_LINE, tomlfile.dumps(tables))
    return Provider.objects.get(name="acme")


@pytest.fixture
def admin(installation):
    with httpx.Client(base_url=installation.url, trust_env=False, timeout=30) as client:
        for cookie in session_cookies(installation, "admin"):
            client.cookies.set(cookie["name"], cookie["value"], "127.0.0.1")
        yield client


def set_up(stage, admin):
    """Does as the page says. Returns its lines, and the token that it made."""
    page = admin.get(f"/providers/{stage.name}/gateway/").text
    form = {"name": stage.name, "csrfmiddlewaretoken": re.search(r'"csrfmiddlewaretoken" value="(\w+)', page)[1]}
    made = admin.post(f"/providers/{stage.name}/gateway/token/", data=form).text
    return code_in(page, "lines"), code_in(made, "new-token").removeprefix("export LONGWATCH_TOKEN=")


def arrived(stage, admin):
    [task] = re.findall(r'href="/tasks/(lw_\w+)/"', admin.get(f"/providers/{stage.name}/gateway/").text)
    return task


@pytest.mark.parametrize("name", [name for name, preset in all_presets().items() if preset.sdk])
def test_the_lines_on_the_page_lead_the_real_sdk_to_a_task(stage, admin, monkeypatch, name):
    vendor = VENDORS[name](stage.script)
    vendor.install_at(stage)
    vendor.tell("succeeds")
    lines, token = set_up(stage, admin)
    assert len(lines.splitlines()) == 2
    assert f'"{stage.installation.url}/gateway/{stage.name}' in lines
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("LONGWATCH_TOKEN", token)
    exec(lines, pasted := {})
    SUBMITS[name](pasted["client"], vendor.input("succeeds"))
    assert stage.get(arrived(stage, admin))["provider_task_id"] == vendor.job_id("succeeds")
    assert (len(vendor.submits), vendor.strays) == (1, [])


def run(command, token):
    program("curl")
    environment = {"LONGWATCH_TOKEN": token, "PATH": "/usr/bin:/bin"}
    return subprocess.run(command, shell=True, env=environment, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", ["dashscope", "veo-gemini", "veo-vertex", "volcengine-ark"])
def test_the_command_on_the_page_of_a_preset_with_no_lines_makes_a_task(stage, admin, name):
    vendor = VENDORS[name](stage.script)
    vendor.install_at(stage)
    vendor.tell("succeeds")
    command, token = set_up(stage, admin)
    assert command.startswith(f"curl {stage.installation.url}/")
    command = command.replace(all_presets()[name].example_input, json.dumps(vendor.input("succeeds")))
    assert vendor.job_id("succeeds") in run(command, token)
    assert vendor.strays == []


def test_the_command_on_the_page_makes_a_task_under_the_base_urls_path(stage, admin):
    submit = {"method": "PUT", "url": "/run/{+workload}?v=2&mode=a", "id": "body.id"}
    stage.define(base_url=f"{stage.script.url}/api", submit=submit, workloads=["kite/*"])
    stage.script.otherwise = lambda _: says("running", id="job-1")
    command, token = set_up(stage, admin)
    assert command.startswith(f"curl -X PUT '{stage.installation.url}/")
    assert "job-1" in run(command, token)
    assert stage.get(arrived(stage, admin))["workload"] == "kite/WORKLOAD"


def test_the_address_is_the_public_one_with_as_much_of_the_path_as_the_sdk_wants(world, person, settings):
    settings.PUBLIC_URL = "https://localhost:8443"
    add(all_presets()["replicate"], base_url="http://127.0.0.1:9/proxy/v1")
    page = person("operator").get(PAGE).text
    assert 'base_url="https://localhost:8443/gateway/acme/proxy"' in code_in(page, "lines")
    assert "Make a token" not in page


def test_the_token_is_a_clients_for_this_provider_alone(world, person):
    world.define()
    admin = person("admin")
    refused = admin.post(f"{PAGE}token/", {"name": "shop", "budget": "lots"})
    assert (refused.status_code, 'value="shop"' in refused.text) == (422, True)
    admin.post(f"{PAGE}token/", {"name": "shop", "budget": "5/day"})
    assert list(Token.objects.filter(name="shop").values_list("role", "providers", "budget")) == [
        ("client", ["acme"], "5/day")
    ]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"gateway": OFF}, "gateway.enabled = false"),
        ({"submit": {"url": "/jobs", "id": "headers.location"}}, "only in headers"),
        ({"submit": {"url": "/{route}", "id": "body.id"}, "url_values": {"route": "'jobs'"}}, "gateway.submits"),
        ({"submit": None}, "has no submit"),
    ],
)
def test_a_provider_that_cannot_be_served_gets_a_reason_and_no_lines(world, person, keys, said):
    world.define(**keys)
    text = text_at(person("admin"))
    assert (said in text, "curl" in text, "Make a token" in text) == (True, False, False)
    assert call(world, "POST", "/jobs", KITE).status_code == 404


def test_a_body_that_wraps_the_input_is_pointed_out(world, person):
    world.define(submit={"url": "/jobs", "id": "body.id", "body": "{input: input}"})
    assert "not what an SDK writes" in text_at(person("operator"))
    world.define(submit={"url": "/jobs", "id": "body.id", "body": "merge(input, {note: key})"})
    assert "not what an SDK writes" not in text_at(person("operator"))


def test_each_preset_is_served_or_says_why_not():
    closed = {name for name, it in all_presets().items() if it.document["provider"].get("gateway") == OFF}
    assert closed == {name for name, preset in all_presets().items() if preset.no_gateway}
    by_a_command = {"bentoml", "dashscope", "veo-gemini", "veo-vertex", "volcengine-ark"}
    assert all_presets().keys() - closed == {*SUBMITS, *by_a_command}


def test_a_first_call_that_is_wrong_is_shown_and_a_loop_of_them_is_one_row(world, person):
    world.define()
    operator = person("operator")
    assert "Waiting for the first call" in text_at(operator)
    for number in range(20):
        call(world, "POST", f"/v1/v1/jobs/{number}?key=hidden", KITE)
        call(world, "POST", "/written-by-a-stranger", KITE, secret="sk-of-the-vendor")
        world.skip(1)
    text = text_at(operator)
    assert "POST /gateway/acme/v1/v1/jobs/15 404" in text
    assert "A call with no valid token 401" in text
    kept = list(GatewayRefusal.objects.values())
    assert (len(kept), re.findall("hidden|stranger|sk-of", str(kept))) == (2, [])
    world.skip(86400)
    while housekeeping.tidy_some():
        pass
    assert not GatewayRefusal.objects.exists()


@pytest.mark.parametrize("name", ["replicate", "anthropic-batches", "openai-batch"])
def test_a_provider_of_the_first_release_is_closed_until_it_is_updated(world, person, name):
    provider = add(released_presets()[name])

    def is_closed():
        return "must be updated" in call(world, "GET", "/v1/anything").json()["message"]

    assert is_closed()
    text = text_at(person("admin"))
    assert ("See the preset's update" in text, "import os" in text) == (True, False)
    update = preset_updates.Update(provider)
    preset_updates.apply(COMMAND_LINE, update, update.stamp)
    assert not is_closed()
    assert "import os" in text_at(person("admin"))
    provider.refresh_from_db()
    saving.roll_back(COMMAND_LINE, provider, 1)
    assert is_closed()
    provider.refresh_from_db()
    preset_updates.stop_following(COMMAND_LINE, provider, 3)
    assert is_closed()


def test_a_preset_that_has_since_turned_the_gateway_off_does_so_before_any_update(world):
    assert availability_of(add(released_presets()["fal"])).why_closed == all_presets()["fal"].no_gateway


def test_the_table_lasts_through_the_editor_an_export_and_an_import(world):
    written = definition_of(provider := add(all_presets()["replicate"]))
    assert written.gateway.answers
    assert DraftForm(initial_values(written), is_new=False).part().gateway == written.gateway
    exported = export_config(provider)
    import_config(COMMAND_LINE, exported.replace("providers.acme", "providers.copy"))
    copy = Provider.objects.get(name="copy")
    assert (definition_of(copy).gateway, availability_of(copy).why_closed) == (written.gateway, "")


def test_a_task_that_was_taken_back_reads_as_that_and_needs_no_attention(world, person):
    world.define()
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    task, by_a_person = call(world, "POST", "/jobs", KITE)["Longwatch-Task"], world.submit()
    world.act(by_a_person, "cancel")
    support = person("support")
    text = text_at(support, f"/tasks/{task}/")
    for words in ("Through the gateway", "Taken back unsent", "nothing was billed", "If you have not already placed"):
        assert words in text
    assert not re.search("hand it to the operators|paid for twice", text)
    assert "may have asked again" in text_at(person("operator"), f"/tasks/{task}/resubmit/")
    assert not re.search("gateway|Taken back", text_at(support, f"/tasks/{by_a_person}/"))
    assert text_at(support, "/tasks/").count("Taken back") == 1
    assert "Taken back" in text_at(support, f"/lookup/?q={task[:-2]}")
    assert not Task.objects.filter(attention.dismissible(clock.now())).exists()
    history = History(Task.objects.all(), 10)
    assert [list(it) for it in (history.taken_back, history.started)] == [[True, False], [False, False]]


def test_tokens_and_signed_links_stay_out_of_the_records(world):
    world.define()
    token, signed = world.token("support"), signed_path({"file": 1}, 1)
    path = f"/{token}/{signed}"
    assert call(world, "GET", path, secret=token).status_code == 403
    try:
        raise ValueError(path)
    except ValueError:
        crash = logging.makeLogRecord({"msg": f"Internal Server Error: {path}", "exc_info": sys.exc_info()})
    records = [LineFormatter().format(crash), JsonFormatter().format(crash)]
    records += [AuditEntry.objects.get(action="access.refused").subject, GatewayRefusal.objects.get().call]
    for record in records:
        assert ("/[secret]/-/files/[secret]" in record, token in record, signed[-20:] in record) == (True, False, False)
