"""Requests as programs really send them, and the OpenAPI document."""

import re

import pytest

from tasks_app.models import Channel, Webhook


@pytest.mark.parametrize(
    "path", ["/tasks/", "/tasks?limit=&cursor=&status=", "/tasks?status=%20Pending&limit=5&limit=5"]
)
def test_an_untidy_address_works_like_the_clean_one(world, path):
    world.define()
    task = world.ok("POST", "/tasks/", {"provider": world.name, "input": {}})["id"]
    assert [found["id"] for found in world.ok("GET", path)["items"]] == [task]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/tasks?label=order-1", "label: unknown parameter, where this call takes cursor, limit, q,"),
        ("/events?after=7", "after: unknown parameter"),
        ("/tasks/lw_0?timeout=60", "timeout: unknown parameter"),
        ("/tasks?status=failed&status=runing", "status: must be one of"),
        ("/tasks?cursor=None", "cursor: must be the `next` of an earlier answer"),
        ("/tasks?limit=0", "limit: must be greater than"),
    ],
)
def test_a_query_that_would_be_misread_is_refused(world, path, message):
    response = world.api("GET", path)
    assert (response.status_code, response.json()["message"][: len(message)]) == (422, message)


@pytest.mark.parametrize("path", ["/webhooks/ours", "/channels/pager", "/providers/acme", "/profiles/acme"])
def test_too_low_a_role_is_told_so_before_its_body_is_judged(world, path):
    assert world.api("PUT", path, b"{", role="operator").json()["code"] == "forbidden"


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [("DELETE", "/api/v1/tasks", "GET, POST"), ("GET", "/hooks/any", "POST"), ("POST", "/healthz", "GET, HEAD")],
)
def test_a_wrong_method_gets_the_usual_error(world, method, path, allowed):
    response = world.client.generic(method, path)
    assert (response.status_code, response["Allow"]) == (405, allowed)
    assert response.json() == {"code": "method_not_allowed", "message": f"This address takes {allowed}, not {method}."}


@pytest.mark.parametrize("path", ["/providers/acme", "/profiles/acme", "/webhooks/ours"])
def test_what_a_get_gave_can_be_put_back(world, path):
    world.define()
    world.ok("PUT", "/webhooks/ours", {"url": world.script.url})
    stored = world.ok("GET", path)
    world.ok("PUT", path, stored)
    assert world.ok("GET", path) == stored
    assert world.api("PUT", path, stored | {"typo": 1}).json()["message"].startswith("typo: unknown key")


def test_each_call_has_a_plain_name_of_its_own(world):
    paths = world.client.get("/api/v1/openapi.json").json()["paths"]
    names = [call["operationId"] for calls in paths.values() for call in calls.values()]
    assert len(set(names)) == len(names)
    assert {"create_task", "retry_task", "list_events"} <= set(names)
    assert not [name for name in names if re.search("tasks_app|api", name)]


@pytest.mark.parametrize(
    ("page", "model", "scheme"), [("/webhooks/", Webhook, "http"), ("/alerts/channels/", Channel, "json")]
)
def test_a_form_for_a_new_one_never_replaces_its_namesake(person, page, model, scheme):
    admin = person("admin")
    admin.post(page, {"name": "ours", "url": f"{scheme}://127.0.0.1:9/first", "least_level": 1})
    [stored] = model.objects.values()
    response = admin.post(page, {"name": " Ours ", "url": f"{scheme}://127.0.0.1:9/second", "least_level": 2})
    assert (response.status_code, "is taken" in response.text, list(model.objects.values())) == (422, True, [stored])
