"""HiAPI's task API, with its idempotency rules."""

from tests.providers.vendors.base import CONTENT, Story, Vendor
from tests.support.script import Answer

UNFINISHED = ["queued", "handling", "archiving"]


def _reply(data, **headers):
    return Answer(body={"code": 200, "message": "success", "data": data}, headers=headers)


def _refusal(code, error_code, message="Refused.", **headers):
    return Answer(code, {"code": code, "message": message, "data": None, "error_code": error_code}, headers)


def _gateway_refusal(status, code):
    return Answer(status, {"error": {"type": "hiapi_error", "code": code}})


class HiApi(Vendor):
    """The story `lost` is accepted, hangs up, is then briefly in flight, and succeeds."""

    preset, keyed = "hiapi", True
    submit_route = "POST /v1/tasks"
    list_route = "GET /v1/tasks"
    story_under = "input"

    no_credit = Answer(402, {"code": 402, "message": "Top up.", "data": None})
    bad_key = _gateway_refusal(401, "invalid_api_key")
    throttled = _gateway_refusal(429, "rate_limit_exceeded")
    full = [Answer(429, {"code": 429, "message": "Too many tasks."}), Answer(503, {"code": 503, "message": "Busy."})]
    bad_input = _refusal(400, "INVALID_REQUEST", "No model is named 'Top up.'")

    def __init__(self, server):
        super().__init__(server)
        self.billed = []  # the story of each task that was made
        self._keys, self._in_flight = {}, set()

    def take(self, submit):
        if submit.headers.get("content-type") != "application/json":
            return _refusal(415, "INVALID_REQUEST")
        body, key = submit.json, submit.headers.get("idempotency-key")
        known_fields = set(body) <= {"model", "input", "callback", "route", "storage"}
        if not (known_fields and body.get("model") and "input" in body) or "callback" in body["input"]:
            return _refusal(400, "INVALID_REQUEST")
        answer, story = super().take(submit), self.story_of(submit)
        job = self.job_id(story)
        if key in self._keys:
            return self._repeat(key, submit.content, job)
        self.billed.append(story)
        if key:
            self._keys[key] = submit.content
        if answer.hang_up:
            self._in_flight.add(key)
            self.script(job, self.stories(job)["succeeds"])
        return answer

    def _repeat(self, key, content, job):
        if content != self._keys[key]:
            return _refusal(422, "IDEMPOTENCY_KEY_MISMATCH")
        if key in self._in_flight:
            self._in_flight.remove(key)
            return _refusal(409, "IDEMPOTENCY_KEY_PROCESSING", **{"Retry-After": 1})
        return _reply({"taskId": job}, **{"Idempotent-Replay": "true"})

    def job_id(self, name):
        return f"tk-hiapi-{name}"

    def accepted(self, job):
        return _reply({"taskId": job})

    def read(self, job):
        return f"GET /v1/tasks/{job}"

    def listing(self, query):
        tasks = [reply["data"] for reply in self.numbered_page(query["page"], query["size"]).values()]
        return _reply({"tasks": tasks, "page": int(query["page"]), "size": len(tasks), "total": len(self.made)}).body

    def stories(self, job):
        def says(word, **more):
            completed = 0 if word in UNFINISHED else 1798000060
            task = {"taskId": job, "model": "MODEL_ID", "created": 1798000000, "completed": completed}
            return _reply(task | {"status": word, **more})

        def fails(code, kind):
            error = {"code": code, "message": "No."}
            return Story([says("fail", error=error)], "failed", kind=kind, detail=error)

        output = [{"url": self.serve("/cdn/kite.mp4"), "type": "video", "expireAt": 1893456000}]
        holed = [*output, {"url": "", "type": "last_frame"}]
        return {
            "succeeds": Story(
                [*map(says, UNFINISHED), says("success", output=output)], "succeeded", result=output, files=[CONTENT]
            ),
            "empty": Story([says("success", output=[])], "succeeded", "result_missing"),
            "partly": Story([says("success", output=holed)], "succeeded", "result_partial", holed, files=[CONTENT]),
            "times-out": fails("TASK_TIMEOUT", "transient"),
            "invalid": fails("INVALID_REQUEST", "permanent"),
            "fails": fails("TASK_FAILED", "unclassified"),
            "gone": Story([_refusal(404, "NOT_FOUND")], "queued", "not_found"),
        }
