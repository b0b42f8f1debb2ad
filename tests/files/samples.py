import hashlib
from pathlib import Path

from tests.support.script import Answer, says

STORE = "http://127.0.0.1:10"
FILM = b"\0\0\0\x18ftypmp42" + bytes(range(256)) * 40
FILM_SHA256 = hashlib.sha256(FILM).hexdigest()
# Twenty seconds of a test pattern, which a browser can really play.
CLIP = (Path(__file__).parent / "clip.webm").read_bytes()
FROM_THE_STORE = {"links": "result", "origins": [STORE]}
KITE = f"{STORE}/kite.mp4"
OWN_FILES = {"links": "result", "paths": ["/files/*"], "origins": [STORE]}
FETCHED = {"read": {"url": "/jobs/{id}", "status": "body.status"}, "fetch": {"url": "/jobs/{id}/content"}}


def film(**headers):
    return Answer(200, FILM, {"Content-Type": "video/mp4", "Content-Length": len(FILM), **headers})


def gives(result):
    return says("succeeded", result=result)


def download(world, task, number=0, headers=None, **options):
    return world.api("GET", f"/tasks/{task}/files/{number}", headers=headers, **options)


def kept_task(world, store, answer=None, name="kite.mp4", **options):
    """A task with one file, which is kept."""
    store.on(f"GET /{name}", answer or film())
    world.define(files=FROM_THE_STORE)
    world.script.job(len(world.script.submits) + 1, gives(f"{STORE}/{name}"))
    task = world.submit(**options)
    world.run(5)
    assert world.file_states(task) == ["kept"]
    return task


def event_types(world):
    return [event["type"] for event in world.ok("GET", "/events?limit=500")["items"]]
