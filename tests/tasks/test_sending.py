from importlib import import_module

import pytest
from django.apps import apps
from django.db.models import Value
from django.db.models.functions import Replace

from tasks_app.common.limits import MIB
from tasks_app.models import Provider, ProviderVersion, Task
from tasks_app.polling import dispatch
from tasks_app.providers import requests
from tasks_app.tasks import calls, controls
from tasks_app.tasks.calls import perform_now
from tests.support.caller import INPUT, KEYED_SUBMIT, SECRET
from tests.support.script import HANG_UP, Answer, fails, says, succeeds
from tests.support.world import unreachable

ACCEPTED = Answer(202, {"id": "job-1"})
MAY_HAVE_BEEN_ACCEPTED = [
    HANG_UP,
    Answer(500),
    Answer(503),
    Answer(408),
    Answer(307),
    Answer(200, {"no": "id"}),
    Answer(200, {"id": ""}),
    Answer(200, {"id": {"a": 1}}),
    Answer(200, b"<html>"),
    Answer(202, {"id": "job-1"}, delay=61),
]


def keys(world):
    return {submit.headers["idempotency-key"] for submit in world.script.submits}


def test_the_intent_is_stored_before_anything_is_sent(world):
    task = world.play(succeeds())
    (call,) = world.claim()
    assert world.row(task).sending and world.row(task).sends == 1 and world.script.submits == []
    assert world.claim() == []
    world.record(perform_now(call))
    assert (world.state(task), world.script.submits[0].json) == ("queued", INPUT)


def test_a_long_numeric_id_stays_exact(world):
    world.script.on("POST /jobs", Answer(200, {"id": 2**70 + 1}))
    task = world.play()
    world.run()
    assert world.get(task)["provider_task_id"] == str(2**70 + 1)


@pytest.mark.parametrize("answer", [unreachable, Answer(401), Answer(402), Answer(403), Answer(429), Answer(503)])
def test_what_was_not_accepted_is_sent_again(world, answer):
    world.script.on("POST /jobs", answer, answer, ACCEPTED)
    task = world.play(succeeds(), resend_on=[503])
    world.run(10)
    assert (world.state(task), world.get(task)["attempt"]) == ("succeeded", 1)
    assert [submit.at for submit in world.script.submits] == [0, 1, 2.5]


def test_sending_again_ends_at_the_queue_timeout_with_the_providers_last_words(world):
    world.script.on("POST /jobs", Answer(402, {"message": "top up"}), unreachable)
    task = world.play(profile={"deadline": 20, "queue_timeout": 100})
    world.run(99.9)
    assert (world.state(task), world.get(task)["error"]) == ("pending start_delayed", None)
    world.run(1000)
    assert (world.state(task), world.get(task)["error"]) == (
        "expired",
        {"kind": "transient", "detail": {"message": "top up"}},
    )
    assert max(submit.at for submit in world.script.submits) < 110


@pytest.mark.parametrize("code", [400, 404, 409, 413, 422])
def test_a_refused_submit_fails_for_good(world, code):
    world.script.on("POST /jobs", Answer(code, {"message": "no"}))
    task = world.play(profile={"auto_retry": True}, submit=KEYED_SUBMIT)
    world.run(1000)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)
    assert world.get(task)["error"] == {"kind": "permanent", "detail": {"message": "no"}}


@pytest.mark.parametrize("answer", MAY_HAVE_BEEN_ACCEPTED)
def test_without_a_key_what_may_have_been_accepted_is_never_sent_again(world, answer):
    world.script.on("POST /jobs", answer, ACCEPTED)
    task = world.play(profile={"auto_retry": True})
    world.run(100_000)
    assert (world.state(task), len(world.script.submits)) == ("pending submit_uncertain", 1)
    assert [world.refusal(task, action) for action in ("retry", "resubmit", "cancel")] == [
        "not_terminal",
        "not_terminal",
        "may_be_accepted",
    ]


@pytest.mark.parametrize("answer", MAY_HAVE_BEEN_ACCEPTED)
def test_with_a_key_the_same_bytes_go_again(world, answer):
    world.script.on("POST /jobs", answer, Answer(409), Answer(429), ACCEPTED)
    task = world.play(succeeds(), submit=KEYED_SUBMIT)
    world.run(100)
    assert (world.state(task), len(world.script.submits), len(keys(world))) == ("succeeded", 4, 1)
    assert len({submit.content for submit in world.script.submits}) == 1


@pytest.mark.parametrize("later", [Answer(400), Answer(422), Answer(429), Answer(401), unreachable, Answer(409)])
def test_once_in_doubt_only_an_id_settles_an_attempt(world, later):
    world.script.on("POST /jobs", HANG_UP, later)
    task = world.play(profile={"auto_retry": True, "deadline": 20}, submit=KEYED_SUBMIT)
    world.run(10_000)
    assert (world.state(task), len(keys(world))) == ("pending submit_uncertain", 1)


def test_a_key_is_not_used_past_the_providers_memory(world):
    world.script.on("POST /jobs", HANG_UP)
    task = world.play(submit=KEYED_SUBMIT | {"idempotency_ttl": 10})
    world.run(1000)
    assert world.state(task) == "pending submit_uncertain"
    assert [submit.at for submit in world.script.submits] == [0, 1, 2.5, 4.75, 8.125]


def test_a_key_that_ran_out_while_nothing_ran_is_not_used(world):
    world.script.on("POST /jobs", HANG_UP, ACCEPTED)
    task = world.play(profile={"deadline": 86400}, submit=KEYED_SUBMIT)
    world.run()
    world.skip(3600)
    world.run(10)
    assert (world.state(task), len(world.script.submits)) == ("pending submit_uncertain", 1)


@pytest.mark.parametrize("change", [{"secret": "another-account"}, {"base_url": "http://127.0.0.1:9/v2"}])
def test_a_key_is_not_trusted_under_another_secret_or_address(world, change):
    world.script.on("POST /jobs", HANG_UP, ACCEPTED)
    task = world.play(submit=KEYED_SUBMIT)
    world.run()
    world.define(submit=KEYED_SUBMIT, **change)
    world.run(100)
    assert (world.state(task), len(world.script.seen)) == ("pending submit_uncertain", 1)


def test_a_new_definition_does_not_change_the_bytes_of_a_request_in_doubt(world):
    world.script.on("POST /jobs", HANG_UP, ACCEPTED)
    task = world.play(succeeds(), submit=KEYED_SUBMIT)
    world.run()
    world.define(submit=KEYED_SUBMIT | {"body": "{wrapped: input}"})
    world.run(10)
    assert (world.state(task), [submit.json for submit in world.script.submits]) == ("succeeded", [INPUT, INPUT])


def test_a_key_added_afterwards_does_not_make_a_lost_answer_safe(world):
    task = world.play()
    lost = perform_now(*world.claim())
    world.define(submit=KEYED_SUBMIT)
    world.run(100)
    assert (world.state(task), len(world.script.submits)) == ("pending submit_uncertain", 1)
    world.record(lost)
    assert (world.state(task), world.get(task)["provider_task_id"]) == ("queued", "job-1")


def test_a_worker_that_died_while_sending_is_noticed_even_while_submits_are_paused(world):
    task = world.play()
    world.claim()
    world.ok("POST", "/providers/acme/pause", {"submits": True, "reads": True})
    world.run(64)
    assert world.state(task) == "pending"
    world.run(1)
    assert world.state(task) == "pending submit_uncertain"
    assert [call.outcome for call in world.row(task).calls.all()] == ["interrupted"]


def test_the_calls_of_a_worker_known_to_be_dead_are_taken_over_at_once(world):
    read = world.play(says("running"), submit=KEYED_SUBMIT)
    world.run()
    world.skip(1)
    sent = world.submit()
    assert len(world.claim("dead")) == 2
    controls.take_over_from("dead")
    world.run(1)
    assert (world.state(read), world.state(sent), world.row(sent).sends) == ("running", "queued", 2)


def test_a_worker_that_was_frozen_before_sending_does_not_send_late(world):
    task = world.play()
    (call,) = world.claim()
    world.run(100)
    world.act(task, "abandon", reason="never arrived")
    world.record(perform_now(call))
    assert world.script.submits == []


def test_an_id_that_arrives_after_abandoning_is_still_followed_up(world):
    task = world.play(succeeds())
    (call,) = world.claim()
    world.act(task, "abandon", reason="a mistake")
    assert world.refusal(task, "resubmit") == "not_terminal"
    world.record(perform_now(call))
    assert world.state(task) == "abandoned"
    world.run(5)
    assert world.state(task) == "succeeded"


def test_every_attempt_has_its_own_key(world):
    task = world.play(fails(), submit=KEYED_SUBMIT)
    world.run(1)
    world.act(task, "retry")
    world.run()
    assert len(keys(world)) == 2


def test_large_inputs_are_not_all_in_memory_at_once(world):
    world.define()
    for _ in range(5):
        world.submit("x" * 5 * MIB)
    room = dispatch.Capacity("poller", input_bytes=8 * MIB)
    ticks = [dispatch.tick([], dispatch.providers_with_work(), room) for _ in range(5)]
    assert sum(len(tick.calls) for tick in ticks) == 2


@pytest.mark.parametrize(
    ("shared", "own", "sizes", "sent"),
    [
        (0, 0, [10], 1),  # other providers have all that is shared
        (0, 0, [5 * MIB, 10], 0),  # the small one keeps its place in the queue
        (MIB, 0, [5 * MIB], 1),
        (32 * MIB, 32 * MIB, [5 * MIB], 0),  # the rest is for other providers
    ],
)
def test_large_submits_hold_up_only_their_own_provider(world, shared, own, sizes, sent):
    world.define()
    tasks = [world.submit("x" * size) for size in sizes]
    room = dispatch.Capacity("poller", input_bytes=shared, bytes_in_flight={world.row(tasks[0]).provider_id: own})
    assert len(dispatch.tick([], dispatch.providers_with_work(), room).calls) == sent
    world.run(1)
    assert len(world.script.submits) >= len(sizes) - sent


def test_a_poller_that_only_reads_sends_nothing(world):
    world.play()
    assert dispatch.tick([], dispatch.providers_with_work(), dispatch.Capacity("reader", may_send=False)).calls == []


def test_a_body_is_built_only_once_the_lock_has_been_let_go(world, monkeypatch):
    world.define()
    task, built = world.submit("x" * 5 * MIB), []

    def build(*arguments):
        built.append(arguments)
        return requests.build(*arguments)

    monkeypatch.setattr(calls, "build", build)
    [call] = world.claim()
    assert built == []
    world.skip(5)  # a large body may take this long, and its lease allows for that
    world.record(perform_now(call))
    assert (len(built), world.state(task)) == (1, "queued")


def test_a_request_that_can_no_longer_be_built_fails_unsent(world):
    task = world.play()
    world.define(submit={"url": "/jobs", "id": "body.id", "body": "input.missing"})
    world.run(5)
    seen = world.get(task)
    assert (seen["status"], seen["error"]["kind"], seen["submitted_at"]) == ("failed", "unclassified", None)
    assert seen["error"]["detail"].startswith("Nothing was sent") and world.script.seen == []


@pytest.mark.parametrize(("secret", "state"), [(SECRET, "succeeded"), ("another", "pending submit_uncertain")])
def test_an_upgrade_lets_a_submit_in_doubt_go_again_only_at_the_same_account(world, secret, state):
    world.script.on("POST /jobs", HANG_UP, ACCEPTED)
    task = world.play(succeeds(), submit=KEYED_SUBMIT)
    world.run()
    world.skip(0.5)
    world.define(submit=KEYED_SUBMIT, secret=secret)
    as_released = Replace("document", Value(',"optional":false'))
    for model in (Provider, ProviderVersion):
        model.objects.update(document=as_released)
    Task.objects.update(account_digest="as an earlier version worked it out")
    upgrade = import_module("tasks_app.migrations.0004_rows")
    upgrade.stamp_the_secrets(apps, None)
    upgrade.digest_the_accounts(apps, None)
    world.run(10)
    assert world.state(task) == state


def test_a_fault_while_building_a_body_leaves_no_doubt_and_blames_no_provider(world, monkeypatch):
    def out_of_memory(*arguments):
        raise MemoryError

    tasks = [world.play(), *(world.submit() for _ in range(4))]
    monkeypatch.setattr(calls, "build", out_of_memory)
    world.run(5)
    assert ({world.state(task) for task in tasks}, world.script.seen) == ({"failed"}, [])
    assert world.row(tasks[0]).provider.state.track_record.submits is None
