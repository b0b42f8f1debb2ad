"""schemathesis against an installation of its own, whose every address is the test's server on loopback."""

import json

import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.core import NOT_SET

from tests.support.installation import Stage
from tests.support.script import Answer, fails, says

EXAMPLES = 5  # for each call, of good requests and of bad ones


def pinned(value, url):
    """The body, with each address that Longwatch could call replaced."""
    if not isinstance(value, dict):
        return value if isinstance(value, str | int | float | list | None) or value is NOT_SET else b"\xff"
    value = {key: pinned(child, url) for key, child in value.items()}
    value |= {key: url for key in ("base_url", "token_url") if key in value}
    value |= {"other_origins": [url]} if "other_origins" in value else {}
    return value | ({"secret": "no-key-file"} if "secret" in value else {})  # a Google key names its own token address


def make_harmless(case, url):
    case.body = pinned(case.body, url)
    if isinstance(case.body, dict) and "url" in case.body:
        case.body["url"] = url.replace("http", "json") if case.path.startswith("/api/v1/channels") else url
    if case.query and "wait" in case.query:
        case.query["wait"] = 0.01


def test_no_request_gets_a_5xx(ready_installation, server):
    stage = Stage(ready_installation.start(), server)
    server.otherwise = Answer()
    tasks = [stage.play(fails(), cancel={"url": "/cancel"}), stage.submit()]
    server.job(2, says("running"))
    stage.ok("PUT", f"/webhooks/{stage.name}", {"url": server.url})
    schema = schemathesis.openapi.from_dict(ready_installation.http.get("/api/v1/openapi.json").json())
    answered = {}

    def fuzz(operation, mode):
        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        @given(operation.as_strategy(generation_mode=mode), st.sampled_from([*tasks, None]))
        def attempt(case, task):
            make_harmless(case, server.url)
            if task and case.path_parameters:  # or nearly everything would be a 404
                real = {"id": task} if "/tasks/" in case.path else {"name": stage.name}
                case.path_parameters |= {key: real[key] for key in real.keys() & case.path_parameters.keys()}
            if task and case.path.endswith("/tasks") and isinstance(case.body, dict):
                case.body["provider"] = stage.name
            headers = {"Authorization": f"Bearer {ready_installation.token('admin')}"}
            response = case.call(base_url=ready_installation.url, headers=headers, timeout=60, allow_redirects=False)
            assert response.status_code < 500, ready_installation.log()[-3000:]
            answered.setdefault(operation.label, set()).add(response.status_code)

        attempt()

    operations = sorted((found.ok() for found in schema.get_all_operations()), key=lambda it: it.method == "delete")
    for operation in operations:
        fuzz(operation, GenerationMode.POSITIVE)
        if operation.body or operation.query:
            fuzz(operation, GenerationMode.NEGATIVE)

    assert len(answered) == len(operations)
    assert sum(min(codes) < 300 for codes in answered.values()) > len(operations) / 2, answered
    documents = ready_installation.query("SELECT document FROM tasks_app_providerversion")
    assert {json.loads(document)["base_url"] for [document] in documents} == {server.url}
