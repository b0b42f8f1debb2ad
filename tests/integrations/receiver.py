"""A webhook that a script receives, and the worker's part in a `World`."""

import asyncio

from tasks_app.net.client import HttpClient
from tasks_app.notify.webhooks import queue, sender
from tests.support.script import Answer


def subscribe(caller, *answers, name="ours", **keys):
    caller.script.on(f"POST /{name}", *(answers or [Answer()]))
    return caller.ok("PUT", f"/webhooks/{name}", {"url": f"{caller.script.url}/{name}", **keys})["secret"]


def post(parcel):
    return parcel, asyncio.run(sender.send(HttpClient(), parcel))


def deliver():
    while parcels := list(queue.collect()):
        queue.record_answers([post(parcel) for parcel in parcels])
