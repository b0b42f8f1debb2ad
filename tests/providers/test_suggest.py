import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.providers import suggest
from tasks_app.providers.expressions import REPLY_NAMES, check, evaluate

LINK = "https://files.example.com/kite.mp4"
ENVELOPE = {"code": 200, "status": "ok", "message": "success"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            ENVELOPE | {"data": {"taskId": "t1", "status": "success", "output": [{"url": LINK}]}},
            {"id": "body.data.taskId", "status": "body.data.status", "result": "body.data.output", "error": None},
        ),
        (
            ENVELOPE | {"data": {"status": "fail", "error": {"code": "BUSY", "message": "Later."}}},
            {"error": "body.data.error", "error_code": "body.data.error.code", "result": None},
        ),
        (
            {"id": "p1", "input": {"image": LINK}, "output": None, "status": "starting", "urls": {"get": LINK}},
            {"id": "body.id", "status": "body.status", "result": "body.output"},
        ),
        (
            {"request_id": "r", "output": {"task_id": "t", "task_status": "SUCCEEDED", "video_url": LINK}},
            {"id": "body.output.task_id", "status": "body.output.task_status", "result": "body.output.video_url"},
        ),
        (
            {"name": "projects/p/operations/1", "done": True, "response": {"videos": []}},
            {"id": "body.name", "status": "body.done", "result": "body.response"},
        ),
        (
            {"id": "r1", "status": "FAILED", "failure": "Too dark.", "failureCode": "SAFETY.INPUT", "progress": 0.4},
            {"error": "body.failure", "error_code": "body.failureCode", "progress": "body.progress"},
        ),
        ([{"job-id": 7, "job state": "Baking"}], {"id": 'body[0]."job-id"', "status": 'body[0]."job state"'}),
        ("<html>Bad gateway</html>", dict.fromkeys(suggest.ROLES)),
    ],
)
def test_the_best_path_is_the_one_a_person_would_choose(body, expected):
    best = {role: next((found.expression for found in suggest.paths(body, role)), None) for role in expected}
    assert best == expected


KEYS = st.sampled_from(["id", "status", "error", "code", "output", "url", "progress"]) | st.text(max_size=8)
LEAVES = st.none() | st.booleans() | st.integers() | st.text(max_size=8)


@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)))
def test_every_suggestion_is_a_valid_expression_that_gives_its_value(body):
    for role in suggest.ROLES:
        for found in suggest.paths(body, role):
            assert evaluate(check(found.expression, REPLY_NAMES), {"body": body}) == found.value
