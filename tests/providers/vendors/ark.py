"""The content generation tasks of Volcengine Ark."""

from dataclasses import replace

from tests.providers.vendors.base import CONTENT, MADE, PICTURE, Queues, Story, Vendor
from tests.support.script import Answer

_TRIAL_OVER = "Your account [21] has exhausted its free trial quota for the [seedance] model."
_USAGE = {"completion_tokens": 9}


def _refusal(status, code, message):
    return Answer(status, {"error": {"code": code, "message": message, "param": ""}})


class Ark(Vendor):
    preset, path = "volcengine-ark", "/api/v3"
    submit_route = "POST /api/v3/contents/generations/tasks"
    list_route = "GET /api/v3/contents/generations/tasks"

    no_credit = [
        _refusal(403, "AccountOverdueError", "The request failed because your account has an overdue balance."),
        _refusal(429, "SetLimitExceeded", "Your account has reached the set inference limit."),
        _refusal(429, "QuotaExceeded", _TRIAL_OVER),
    ]
    bad_key = _refusal(401, "AuthenticationError", "The API key in the request is missing or invalid.")
    throttled = _refusal(429, "ModelAccountRpmRateLimitExceeded", "The model's limit of requests a minute is exceeded.")
    full = [Queues({"status": "queued"}), _refusal(429, "QuotaExceeded", "The request has exceeded the quota.")]
    bad_input = _refusal(400, "InvalidParameter", f"The ratio is not valid: AccountOverdueError. {_TRIAL_OVER}")

    def _answer(self, request):
        # The vendor's own client sends an empty object with its DELETE.
        return super()._answer(replace(request, content=b"") if request.content == b"{}" else request)

    def read(self, job):
        return f"GET /api/v3/contents/generations/tasks/{job}"

    def listing(self, query):
        among = query.get_list("filter.task_ids") or None
        tasks = self.numbered_page(query.get("page_num", 1), query.get("page_size", 10), among)
        items = [{"id": job, "created_at": MADE} | task for job, task in tasks.items()]
        return {"total": len(among or self.made), "items": items}

    def stories(self, job):
        def done(content):
            return {"id": job, "status": "succeeded", "error": None, "content": content, "usage": _USAGE}

        def fails(code):
            error = {"code": code, "message": "No."}
            return Story([{"id": job, "status": "failed", "error": error}], "failed", kind="unclassified", detail=error)

        video = {
            "video_url": self.serve("/tos/kite.mp4"),
            "last_frame_url": self.serve("/tos/a.png", PICTURE, "image/png"),
        }
        model = {"file_url": self.serve("/tos/kite.zip", content_type="application/zip")}
        waits = [{"id": job, "status": "queued"}, {"id": job, "status": "running"}]
        return {
            "succeeds": Story(
                [*waits, done(video)], "succeeded", result=video | {"usage": _USAGE}, files=[CONTENT, PICTURE]
            ),
            "3d": Story([done(model)], "succeeded", result=model | {"usage": _USAGE}, files=[CONTENT]),
            "empty": Story([done({"video_url": ""})], "succeeded", "result_missing"),
            "fails": fails("OutputVideoSensitiveContentDetected"),
            "fails-unpaid": fails("AccountOverdueError"),  # an ending, though a refusal has the same shape
            "expires": Story([{"id": job, "status": "expired"}], "expired"),
            "gone": Story([_refusal(404, "ResourceNotFound", "No such task.")], "queued", "not_found"),
        }

    def cancel(self, job):
        return self.read(job).replace("GET", "DELETE"), Answer(body={}), {"status": "queued"}, [{"status": "cancelled"}]
