import hashlib
import json

import pytest

from tasks_app.common.limits import MAX_INPUT_BYTES
from tasks_app.models import IdempotencyKey, Provider, Task, Token
from tasks_app.tasks import create
from tests.support.caller import DEFINITION, INPUT, SECRET
from tests.support.script import Answer, fails, says, succeeds

BY_WORKLOAD = {"url": "/{+workload}", "id": "body.id"}


def post(world, key=None, role="admin", token=None, **body):
    headers = {"Idempotency-Key": key} if key else {}
    return world.api("POST", "/tasks", {"provider": "acme", **body}, role=role, token=token, headers=headers)


def test_an_idempotency_key_gives_one_task_for_each_caller(world):
    world.define()
    first, again = post(world, "k", input={"a": 1, "b": 2}), post(world, "k", input={"b": 2, "a": 1})
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 200, first.json()["id"])
    assert post(world, "k", input={"a": 2}).json()["code"] == "idempotency_key_reused"
    assert post(world, "k", role="client", input={"a": 2}).status_code == 201


def test_a_provider_that_is_removed_during_an_intake_is_not_found(world, monkeypatch):
    world.define()
    draft = create.draft

    def draft_then_remove(*arguments):
        task = draft(*arguments)
        Provider.objects.all().delete()
        return task

    monkeypatch.setattr(create, "draft", draft_then_remove)
    assert (post(world, input={}).json()["message"], Task.objects.count()) == ("The provider has been removed.", 0)


def test_watching_twice_is_one_task_but_clients_do_not_share(world):
    world.define()
    assert post(world, role="client", provider_task_id="x").status_code == 403
    world.define(clients_may_watch=True)
    one, two = world.token("client", "one"), world.token("client", "two")
    codes = [post(world, token=token, provider_task_id=" x ").status_code for token in (one, one, two, two)]
    assert (codes, Task.objects.count()) == ([201, 200, 201, 200], 2)


def test_watching_the_id_of_a_submitted_task_gives_that_task(world):
    task = world.play(says("running"))
    world.run()
    assert world.watch("job-1") == task


def test_a_client_sees_only_its_own_tasks(world):
    world.define()
    theirs, mine = world.submit(), world.submit(role="client")
    assert [task["id"] for task in world.ok("GET", "/tasks", role="client")["items"]] == [mine]
    for method, path in [("GET", ""), ("GET", "/polls"), ("GET", "/decisions"), ("POST", "/cancel")]:
        assert world.api(method, f"/tasks/{theirs}{path}", role="client").status_code == 404


def test_the_profile_is_the_named_then_the_workloads_then_the_providers(world):
    world.define(workload_profiles={"deploy*": "vertex-deploy"})
    chosen = [{"profile": "Dataproc-Cluster", "workload": "deploy"}, {"workload": "deployModel"}, {"workload": "other"}]
    assert [world.get(world.submit(**fields))["profile"] for fields in chosen] == [
        "dataproc-cluster",
        "vertex-deploy",
        "acme",
    ]
    world.ok("PUT", "/providers/acme", {"base_url": world.script.url, **DEFINITION})
    assert world.get(world.submit())["profile"] == "runbook"


def test_a_workload_in_a_url_is_held_to_the_list(world):
    world.define(submit=BY_WORKLOAD, workloads=["sync/*"])
    assert post(world, role="operator", input=1, workload="sync/copy").status_code == 201
    assert post(world, role="client", input=1, workload="config/dump").status_code == 403
    assert post(world, role="operator", input=1, workload="sync/../config/dump").status_code == 422
    assert post(world, input=1).json()["message"].startswith("workload:")
    world.script.on("POST /operations/purge", Answer(400))
    purge = world.submit(workload="operations/purge")
    world.run()
    assert world.api("POST", f"/tasks/{purge}/resubmit", {"input": 2}, role="operator").status_code == 403


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{broken", "not JSON"),
        (b"[]", "JSON object"),
        (b"\xff\xfe", "UTF-8"),
        (b'{"provider": "acme", "input": NaN}', "NaN"),
        (b'{"provider": "acme", "input": ' + b"[" * 101 + b"]" * 101 + b"}", "nested"),
        (b'{"provider": "acme", "input": ' + b"[" * 90_000 + b"]" * 90_000 + b"}", "nested"),
        ({"input": 1}, "provider: is required"),
        ({"provider": "nobody", "input": 1}, "provider: there is no"),
        ({"provider": "acme"}, "input: give either"),
        ({"provider": "acme", "input": 1, "provider_task_id": "x"}, "input: give either"),
        ({"provider": "acme", "input": 1, "profile": "none"}, "profile: there is no"),
        ({"provider": "acme", "input": 1, "refrence": "x"}, "refrence: unknown key"),
        ({"provider": "acme", "input": 1, "reference": "x" * 256}, "reference: is longer"),
        ({"provider": "acme", "provider_task_id": ".."}, "provider_task_id:"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_name_their_cause(world, body, words):
    world.define()
    response = world.api("POST", "/tasks", body)
    assert (response.status_code, Task.objects.count()) == (422, 0)
    assert words in response.json()["message"]


def test_the_limits_are_exact(world):
    world.define()
    assert post(world, input=json.loads("[" * 100 + "]" * 100)).status_code == 201
    assert post(world, input="x" * (MAX_INPUT_BYTES - 1)).status_code == 413


def test_a_byte_order_mark_and_stray_spaces_work_like_the_clean_form(world):
    world.define()
    body = b'\xef\xbb\xbf{"provider": " ACME ", "input": {}, "reference": 10442, "tags": [" a", "a", ""]}\r\n'
    task = world.get(world.ok("POST", "/tasks", body)["id"].upper())
    assert (task["provider"], task["input"], task["reference"], task["tags"]) == ("acme", {}, "10442", ["a"])


def test_lists_are_paged_and_filtered(world):
    first = world.play(fails())
    world.script.job(2, says("mystery"))
    world.run()
    second, third = world.submit(), world.submit()
    world.run(1)
    page = world.ok("GET", "/tasks?limit=2")
    rest = world.ok("GET", f"/tasks?limit=2&cursor={page['next']}")
    assert ([task["id"] for task in page["items"] + rest["items"]], rest["next"]) == ([third, second, first], None)
    for query, found in {"status=FAILED": [first], "flag=unknown_status": [second], "provider=other": []}.items():
        assert [task["id"] for task in world.ok("GET", f"/tasks?{query}")["items"]] == found
    assert world.api("GET", "/tasks?status=done").status_code == world.api("GET", "/tasks?cursor=x").status_code == 422


@pytest.mark.parametrize("expression", ["body", "{all: body}", "merge(body, {a: `1`})", "to_string(body)", "@"])
def test_support_sees_no_input_and_no_whole_reply(world, expression):
    task = world.play(says("succeeded", **INPUT), read=DEFINITION["read"] | {"result": expression})
    world.script.job(2, says("failed", **INPUT))
    world.run()
    failed = world.submit()
    world.run(1)
    paths = ["/tasks", *(f"/tasks/{uid}{part}" for uid in (task, failed) for part in ("", "/polls"))]
    assert all(INPUT["prompt"] in world.api("GET", path, role="operator").text for path in paths)
    assert not any(INPUT["prompt"] in world.api("GET", path, role="support").text for path in paths)


def test_support_does_see_an_extracted_result(world):
    task = world.play(succeeds())
    world.run(1)
    assert world.get(task, role="support")["result"] == world.get(task)["result"] is not None


def test_secrets_and_tokens_are_never_stored_or_shown_in_the_clear(world):
    def echoes(request):
        return says("failed", error={"message": f"bad {request.headers['authorization']}"})

    task = world.play(echoes)
    world.run(1)
    stored = [*Provider.objects.values(), *Token.objects.values(), *world.row(task).payloads.values()]
    everything = str([stored, world.get(task), world.rows(task, "polls"), world.define()])
    assert SECRET not in everything and world.token("admin") not in everything
    assert world.get(task)["error"]["detail"] == {"message": "bad Bearer [secret]"}


def test_the_secret_is_kept_unless_an_origin_is_added(world):
    world.define()
    assert world.define(secret=None, requests_per_minute=5)["has_secret"] is True
    assert world.define(secret=None, other_origins=["http://127.0.0.1:10"])["has_secret"] is False


def test_the_digest_of_a_request_without_the_newer_fields_is_the_one_that_was_always_stored(world):
    world.define()
    order, key = {"provider": "acme", "input": {"prompt": "a kite"}}, {"Idempotency-Key": "order-1"}
    task = world.ok("POST", "/tasks", order, headers=key)["id"]
    stored = {"provider_task_id": "", "workload": "", "reference": "", "tags": [], "profile": ""} | order
    digest = hashlib.sha256(json.dumps(stored, sort_keys=True).encode()).hexdigest()
    assert IdempotencyKey.objects.get().request_digest == digest
    assert world.ok("POST", "/tasks", order | {"priority": 0}, headers=key)["id"] == task
    assert world.api("POST", "/tasks", order | {"priority": 1}, headers=key).status_code == 409
