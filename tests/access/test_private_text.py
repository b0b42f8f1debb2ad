"""Support never sees an input or a whole reply."""

import pytest

from tasks_app.models import Payload, Task
from tasks_app.web.live.changes import changes_since
from tests.access.scene import PROMPT, Scene
from tests.access.walk import posts, questions, walk

pytestmark = pytest.mark.slow


def guesses(scene):
    """Addresses that no page offers to support."""
    for payload in Payload.objects.select_related("task"):
        yield f"/tasks/{payload.task.uid}/payloads/{payload.pk}/download/"
        if payload.pk in (payload.task.input_id, payload.task.result_id, payload.task.error_id):
            yield f"/tasks/{payload.task.uid}/payloads/{payload.pk}/"
    yield from ("/api/v1/events?limit=500", "/api/v1/tasks?limit=500")
    yield from ("/lookup/?q=some-reference", f"/lookup/?q={'%0A'.join(scene.tasks.values())}")


def test_support_finds_the_prompt_nowhere(world):
    scene = Scene(world)
    answers = [*walk(scene, "support", *guesses(scene)), *posts(scene, "support", {"text": "a note"}, scene.tasks)]
    answers += questions(scene, "support", "/lookup/ask/")
    assert sorted({address for address, answer in answers if PROMPT in answer.said + str(answer.headers)}) == []
    assert sum(answer.status_code == 200 for _, answer in answers) > 10 * len(scene.tasks)
    # What support may see does arrive, so the walk is not one of empty pages.
    assert all(any(f"some-{field}" in answer.said for _, answer in answers) for field in ("error", "result", "word"))

    uids = list(scene.tasks.values())
    frame = changes_since(0, uids, uids)
    assert len(frame.rows) == Task.objects.count()
    assert PROMPT not in str(frame)


def test_an_operator_does_find_it_and_a_search_does_not_give_it_away(world):
    scene = Scene(world)
    for uid in scene.tasks.values():
        assert PROMPT in scene.send("operator", "GET", f"/tasks/{uid}/evidence/").said
    for caller, address in {"support": "/tasks/", "support token": "/api/v1/tasks"}.items():
        assert "lw_" not in scene.send(caller, "GET", f"{address}?q={PROMPT}").said
