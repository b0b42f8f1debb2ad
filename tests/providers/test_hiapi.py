"""HiAPI's idempotency keys, on a moved clock."""

import pytest

from tests.providers.vendors.hiapi import HiApi


@pytest.fixture
def vendor(world):
    vendor = HiApi(world.script)
    vendor.install_at(world)
    return vendor


def test_a_retry_has_a_new_key_since_the_old_one_would_replay_the_failure(world, vendor):
    vendor.tell("times-out")
    task = world.submit(vendor.input("times-out"))
    world.run(10)
    world.act(task, "retry")
    world.run(10)
    assert (world.state(task), world.get(task)["attempt"], vendor.billed) == ("failed", 2, ["times-out"] * 2)


def test_a_lost_answer_is_settled_under_its_key_and_billed_once(world, vendor):
    task = world.submit(vendor.input("lost"))
    for answer in (vendor.no_credit, vendor.full[1]):
        vendor.refusal = answer
        world.run(5)
    vendor.refusal = None
    world.run(120)
    assert (world.state(task), vendor.billed, len(vendor.submits)) == ("succeeded", ["lost"], 3)
    submits = world.script.to("POST /v1/tasks")
    assert len(submits) >= 5
    assert len({(request.headers["idempotency-key"], request.content) for request in submits}) == 1
