"""fal's queue, whose status call says COMPLETED of every ending."""

import re
from dataclasses import replace

from tests.providers.vendors.base import CONTENT, KEY, Queues, Story, Vendor
from tests.support.script import Answer

QUEUED = Answer(202, {"status": "IN_QUEUE", "queue_position": 2})
RUNNING = Answer(202, {"status": "IN_PROGRESS", "logs": None})
DONE = {"status": "COMPLETED", "logs": None}


def _locked(reason):
    return Answer(403, {"detail": f"User is locked. Reason: {reason}"})


def _model_error(code, error_type, needs_retry="false", prompt="a kite"):
    detail = {"loc": ["body"], "msg": "It did not work.", "type": error_type, "input": {"prompt": prompt}}
    return Answer(code, {"detail": [detail]}, {"X-Fal-Needs-Retry": needs_retry})


def _platform_error(code, error_type):
    return Answer(code, {"detail": "It stopped."}, {"X-Fal-Error-Type": error_type})


class Fal(Vendor):
    preset, watching_needs_workload = "fal", True
    no_list = "its list is on another host, which would get the key"
    headers = {"authorization": f"Key {KEY}"}
    submit_route = "POST /fal-ai/flux/dev"

    no_credit = [_locked("Exhausted balance. Top up your balance."), _locked("TOP_UP.")]
    bad_key = [Answer(401, {"detail": "No user found for Key ID and Secret"}), _locked("Admin lock.")]
    throttled = _model_error(429, "concurrent_requests_limit", needs_retry="1")
    full = Queues(QUEUED)
    bad_input = _model_error(422, "string_too_long", prompt="User is locked. Reason: Exhausted balance.")

    def _answer(self, request):
        return super()._answer(replace(request, route=re.sub(r"/status\?logs=\w+$", "/status", request.route)))

    def _place(self, job):
        # The submit's reply names URLs that could not be guessed, so these must have been kept.
        return f"/fal-ai/flux/requests/{job}" if "watched" in job else f"/routed/fal-ai/flux/requests/{job}"

    def accepted(self, job):
        url = self.url + self._place(job)
        urls = {"status_url": f"{url}/status", "response_url": url, "cancel_url": f"{url}/cancel"}
        return Answer(body={"status": "IN_QUEUE", "request_id": job, **urls})

    def read(self, job):
        return f"GET {self._place(job)}/status"

    def script(self, job, story):
        super().script(job, story)
        if story.fetched:
            self.jobs.on(f"GET {self._place(job)}", *story.fetched)

    def stories(self, job):
        def fails(answer, kind, detail=None):
            return Story([DONE], "failed", kind=kind, detail=detail, fetched=[answer])

        def gives(result, files, flag=None):
            return Story([DONE], "succeeded", flag, result, fetched=[Answer(body=result)], files=files)

        def partly(result):
            return gives(result, [CONTENT] if result["images"] else [], "result_partial")

        images = [{"url": self.serve("/files/kite.png", content_type="image/png")}]
        result = {"images": images, "has_nsfw_concepts": [False]}
        lost = {"error": "It went away.", "error_type": "runner_disconnected"}
        hiccups = [Answer(502, b"Bad gateway"), self.throttled]
        return {
            "succeeds": Story(
                [QUEUED, RUNNING, DONE], "succeeded", result=result, fetched=[Answer(body=result)], files=[CONTENT]
            ),
            "result-late": Story(
                [DONE], "succeeded", result=result, fetched=[*hiccups, Answer(body=result)], files=[CONTENT]
            ),
            "video": gives({"video": {"url": self.serve("/files/kite.mp4")}, "prompt": "/imagine a kite"}, [CONTENT]),
            "inline": gives({"images": [{"url": "data:image/png;base64,a2l0ZQ=="}]}, [b"kite"]),
            "writes-a-link": gives({"output": self.serve("/quoted.png")}, []),
            "blacked-out": partly({"images": images * 2, "has_nsfw_concepts": [False, True]}),
            "no-image": partly({"images": [], "description": "I cannot draw that."}),
            "fails": Story([DONE | lost], "failed", kind="transient", detail=lost),
            "bad-input": fails(_model_error(422, "image_too_small"), "permanent"),
            "model-error": fails(_model_error(500, "internal_server_error"), "unclassified"),
            "model-timeout": fails(_model_error(504, "generation_timeout", "true"), "transient"),
            "partner-error": fails(_model_error(400, "downstream_service_error"), "unclassified"),
            "partner-busy": fails(_model_error(400, "downstream_service_error", "1"), "transient"),
            "platform-error": fails(_platform_error(504, "request_timeout"), "unclassified", "It stopped."),
            "cancelled-in-result": Story([DONE], "cancelled", fetched=[_platform_error(499, "client_cancelled")]),
            "result-unreachable": Story([DONE], "running", "read_failing", fetched=[Answer(500, {"detail": "Oops."})]),
            "gone": Story([Answer(404, {"status": "NOT_FOUND"})], "queued", "not_found"),
        }

    def cancel(self, job):
        after = DONE | {"error": "Stopped.", "error_type": "client_cancelled"}
        return f"PUT {self._place(job)}/cancel", Answer(202, {"status": "CANCELLATION_REQUESTED"}), QUEUED, [after]
