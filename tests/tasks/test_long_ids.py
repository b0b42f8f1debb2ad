"""An id of the greatest length, which no database can compress: a signed URL."""

import base64
import random

from tasks_app.common.limits import MAX_ID_LENGTH
from tests.support.caller import DEFINITION
from tests.support.script import Answer, says, succeeds

OPERATION = "3f9c1a7e-52d4-4b0e-9a61-7c0de5b8f214"


def signed_url(origin, operation=OPERATION, length=MAX_ID_LENGTH):
    start = f"{origin}/subscriptions/0b1f6471/locations/westus2/operations/{operation}?api-version=2024-07-01&sig="
    return (start + base64.urlsafe_b64encode(random.Random(operation).randbytes(length)).decode())[:length]


def define(world, **keys):
    read = {key: value for key, value in DEFINITION["read"].items() if key != "url"}
    world.define(read=read | {"url_from": "id"}, **keys)


def play(world, url, *answers):
    world.script.on(f"GET {url.removeprefix(world.script.url)}", *answers)


def test_a_submit_that_gives_the_longest_id_is_read_to_its_end(world):
    url = signed_url(world.script.url)
    define(world)
    world.script.on("POST /jobs", Answer(202, {"id": url}))
    play(world, url, says("running"), succeeds())
    task = world.submit()
    world.run(60)
    assert (world.state(task), world.get(task)["provider_task_id"]) == ("succeeded", url)
