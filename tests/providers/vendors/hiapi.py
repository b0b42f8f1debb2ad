"""HiAPI's task API, with its idempotency rules. The model's name chooses what becomes of a task."""

from tests.providers.vendors.base import FILE, KEY
from tests.support.script import Answer

OUTPUT = [{"url": FILE, "type": "video", "expireAt": 1893456000}]
UNFINISHED = ["queued", "handling", "archiving"]


def _reply(data, **headers):
    return Answer(body={"code": 200, "message": "success", "data": data}, headers=headers)


def _refusal(code, error_code, **headers):
    return Answer(code, {"code": code, "message": "Refused.", "data": None, "error_code": error_code}, headers)


class HiApi:
    """Models: `good`; `fails/CODE`; `slow-to-answer`, which is accepted, hangs up, and is then briefly in flight."""

    def __init__(self, server):
        self.tasks, self._keys, self._reads, self._in_flight = {}, {}, {}, set()
        self.refusals = []  # each answers one submit, before anything is accepted
        server.otherwise = self._answer

    def _answer(self, request):
        if request.headers.get("authorization") != f"Bearer {KEY}":
            return Answer(401, {"error": {"type": "hiapi_error", "code": "invalid_api_key"}})
        if request.route == "POST /v1/tasks":
            return self.refusals.pop(0) if self.refusals else self._create(request)
        task_id = request.route.removeprefix("GET /v1/tasks/")
        return self._read(task_id) if task_id in self.tasks else _refusal(404, "NOT_FOUND")

    def _create(self, request):
        if request.headers.get("content-type") != "application/json":
            return _refusal(415, "INVALID_REQUEST")
        body, key = request.json, request.headers.get("idempotency-key")
        known_fields = set(body) <= {"model", "input", "callback", "route", "storage"}
        if not (known_fields and body.get("model") and "input" in body) or "callback" in body["input"]:
            return _refusal(400, "INVALID_REQUEST")
        if key in self._keys:
            return self._repeat(key, request.content)
        task_id = f"tk-hiapi-{len(self.tasks) + 1:026}"
        self.tasks[task_id], self._reads[task_id] = body, iter(UNFINISHED)
        if key:
            self._keys[key] = (request.content, task_id)
        if body["model"] == "slow-to-answer":
            self._in_flight.add(key)
            return Answer(hang_up=True)
        return _reply({"taskId": task_id})

    def _repeat(self, key, content):
        first_content, task_id = self._keys[key]
        if content != first_content:
            return _refusal(422, "IDEMPOTENCY_KEY_MISMATCH")
        if key in self._in_flight:
            self._in_flight.remove(key)
            return _refusal(409, "IDEMPOTENCY_KEY_PROCESSING", **{"Retry-After": 1})
        return _reply({"taskId": task_id}, **{"Idempotent-Replay": "true"})

    def _read(self, task_id):
        model = self.tasks[task_id]["model"]
        task = {"taskId": task_id, "model": model, "created": 1798000000, "completed": 1798000060}
        if word := next(self._reads[task_id], None):
            return _reply(task | {"status": word, "completed": 0})
        if model.startswith("fails/"):
            return _reply(task | {"status": "fail", "error": {"code": model.removeprefix("fails/"), "message": "No."}})
        return _reply(task | {"status": "success", "output": OUTPUT})
