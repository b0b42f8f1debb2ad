"""Runway's tasks."""

from tests.providers.vendors.base import CONTENT, Queues, Story, Vendor
from tests.support.script import Answer

GONE = Answer(404, {"error": "Could not find a task with that ID."})
_NO_CREDIT = "You do not have enough credits to run this task."
_COSTS = {"estimatedCost": {"credits": 20}, "cost": {"credits": 20}}


def _says(word, job="job", **more):
    return {"id": job, "createdAt": "2030-01-07T09:00:00Z", "status": word, **_COSTS, **more}


class Runway(Vendor):
    preset = "runway"
    no_list = "its SDK has no call that lists tasks"
    headers = Vendor.headers | {"x-runway-version": "2024-11-06"}
    submit_route = "POST /v1/(text_to_video|text_to_speech|generate/video|recipes/product_ad)"

    no_credit = Answer(400, {"error": _NO_CREDIT})
    bad_key = Answer(401, {"error": "The provided API key is not valid."})
    throttled = Answer(429, {"error": "You have reached your daily task limit."})
    full = Queues(_says("THROTTLED"))
    bad_input = [
        Answer(400, {"error": "Validation of body failed", "issues": [{"path": ["ratio"], "received": _NO_CREDIT}]}),
        Answer(400, {"error": f"Invalid ratio: {_NO_CREDIT}"}),
    ]

    def accepted(self, job):
        return Answer(body={"id": job, "estimatedCost": _COSTS["estimatedCost"]})

    def read(self, job):
        return f"GET /v1/tasks/{job}"

    def stories(self, job):
        def fails(code, kind):
            detail = {"failure": "It did not work.", "failureCode": code}
            return Story([_says("FAILED", job, **detail)], "failed", kind=kind, detail=detail)

        output, waits = [self.serve("/cdn/kite.mp4")], [_says("PENDING", job), _says("THROTTLED", job)]
        return {
            "succeeds": Story(
                [*waits, _says("SUCCEEDED", job, output=output)], "succeeded", result=output, files=[CONTENT]
            ),
            "empty": Story([_says("SUCCEEDED", job, output=[])], "succeeded", "result_missing"),
            "runs": Story([_says("RUNNING", job, progress=0.25)], "running", progress=0.25),
            "unsafe": fails("SAFETY.INPUT.IMAGE", "permanent"),
            "internal": fails("INTERNAL", "transient"),
            "bad-output": fails("INTERNAL.BAD_OUTPUT.01", "unclassified"),
            "no-code": fails(None, "unclassified"),
            "cancelled": Story([_says("CANCELLED", job)], "cancelled"),
            "gone": Story([GONE], "queued", "not_found"),
        }

    def cancel(self, job):
        return f"DELETE /v1/tasks/{job}", Answer(204, b""), _says("RUNNING", job, progress=0.5), [GONE]
