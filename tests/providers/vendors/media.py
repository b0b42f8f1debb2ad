"""Hosted APIs that make videos and images."""

from tests.providers.vendors.base import FILE, KEY, Queues, Story, Vendor
from tests.support.script import Answer

GONE = Answer(404, {"detail": "Not found."})


class Replicate(Vendor):
    preset, path = "replicate", "/v1"
    submit_route = "POST /v1/models/OWNER/MODEL/predictions"
    no_credit = Answer(402, {"title": "Insufficient credit", "status": 402})

    def accepted(self, job):
        return Answer(201, {"id": job, "status": "starting"})

    def read(self, job):
        return f"GET /v1/predictions/{job}"

    def stories(self, job):
        partial = {"status": "processing", "output": ["half"]}
        return {
            "succeeds": Story(
                [{"status": "starting"}, partial, {"status": "succeeded", "output": [FILE]}], "succeeded", result=[FILE]
            ),
            "wiped": Story(
                [{"status": "succeeded", "output": None, "data_removed": True}], "succeeded", "result_missing"
            ),
            "fails": Story(
                [{"status": "failed", "error": "No memory."}], "failed", kind="unclassified", detail="No memory."
            ),
            "aborted": Story([{"status": "aborted"}], "expired"),
            "gone": Story([GONE], "queued", "not_found"),
        }

    def cancel(self, job):
        return f"POST /v1/predictions/{job}/cancel", Answer(body={}), {"status": "processing"}, [{"status": "canceled"}]


class Fal(Vendor):
    preset, watching_needs_workload = "fal", True
    headers = {"authorization": f"Key {KEY}"}
    submit_route = "POST /fal-ai/flux/dev"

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
        waits = [Answer(202, {"status": "IN_QUEUE"}), Answer(202, {"status": "IN_PROGRESS"})]
        done, result = {"status": "COMPLETED"}, {"images": [{"url": FILE}]}
        lost = {"error": "It went away.", "error_type": "runner_disconnected"}

        def final(code, error_type):
            return [Answer(code, {"detail": "It stopped."}, {"X-Fal-Error-Type": error_type})]

        return {
            "succeeds": Story(
                [*waits, done], "succeeded", result=result, fetched=[Answer(502, b"Bad gateway"), Answer(body=result)]
            ),
            "fails": Story([done | lost], "failed", kind="transient", detail=lost),
            "bad-input": Story(
                [done], "failed", kind="permanent", fetched=[Answer(422, {"detail": [{"loc": ["size"]}]})]
            ),
            "model-error": Story(
                [done], "failed", kind="unclassified", detail="It stopped.", fetched=final(504, "request_timeout")
            ),
            "cancelled-in-result": Story([done], "cancelled", fetched=final(499, "client_cancelled")),
            "result-unreachable": Story([done], "running", "read_failing", fetched=[Answer(500, {"detail": "Oops."})]),
            "gone": Story([Answer(404, {"status": "NOT_FOUND"})], "queued", "not_found"),
        }

    def cancel(self, job):
        after = {"status": "COMPLETED", "error": "Stopped.", "error_type": "client_cancelled"}
        asked = Answer(202, {"status": "CANCELLATION_REQUESTED"})
        return f"PUT {self._place(job)}/cancel", asked, Answer(202, {"status": "IN_QUEUE"}), [after]


class Runway(Vendor):
    preset = "runway"
    headers = Vendor.headers | {"x-runway-version": "2024-11-06"}
    submit_route = "POST /v1/text_to_video"
    bad_key = Answer(401, {"error": "The provided API key is not valid."})
    throttled = Answer(429, {"error": "You have reached your daily task limit."})
    full = Queues({"status": "THROTTLED"})
    bad_input = Answer(400, {"error": "Validation of body failed"})

    def read(self, job):
        return f"GET /v1/tasks/{job}"

    def stories(self, job):
        def fails(code, kind):
            detail = {"failure": "It did not work.", "failureCode": code}
            return Story([{"status": "FAILED", **detail}], "failed", kind=kind, detail=detail)

        waits = [{"status": "PENDING"}, {"status": "THROTTLED"}]
        return {
            "succeeds": Story([*waits, {"status": "SUCCEEDED", "output": [FILE]}], "succeeded", result=[FILE]),
            "runs": Story([{"status": "RUNNING", "progress": 0.25}], "running", progress=0.25),
            "unsafe": fails("SAFETY.INPUT.IMAGE", "permanent"),
            "internal": fails("INTERNAL", "transient"),
            "bad-output": fails("INTERNAL.BAD_OUTPUT.01", "unclassified"),
            "no-code": fails(None, "unclassified"),
            "cancelled": Story([{"status": "CANCELLED"}], "cancelled"),
            "gone": Story([GONE], "queued", "not_found"),
        }

    def cancel(self, job):
        return f"DELETE /v1/tasks/{job}", Answer(204, b""), {"status": "RUNNING"}, [GONE]


class DashScope(Vendor):
    preset, path = "dashscope", "/api/v1"
    submit_route = "POST /api/v1/services/aigc/video-generation/video-synthesis"
    submit_headers = {"x-dashscope-async": "enable"}

    def accepted(self, job):
        return Answer(body=self._says("PENDING", task_id=job))

    def read(self, job):
        return f"GET /api/v1/tasks/{job}"

    def _says(self, word, **more):
        return {"request_id": "not-the-task", "output": {"task_status": word, **more}}

    def stories(self, job):
        says, error = self._says, {"code": "InternalError.Timeout", "message": "Too slow."}
        images = [{"url": FILE, "orig_prompt": "a kite"}, {"code": "DataInspectionFailed", "message": "No."}]
        kept = [{"url": FILE, "code": None, "message": None}, {"url": None, **images[1]}]
        metrics = {"TOTAL": 4, "SUCCEEDED": 1, "FAILED": 1}
        return {
            "succeeds": Story(
                [says("PENDING"), says("SUSPENDED"), says("SUCCEEDED", video_url=FILE)],
                "succeeded",
                result={"video_url": FILE},
            ),
            "partly": Story([says("SUCCEEDED", results=images)], "succeeded", result=kept),
            "runs": Story([says("RUNNING", task_metrics=metrics)], "running", progress=0.5),
            "fails": Story([says("FAILED", **error)], "failed", kind="transient", detail=error),
            "gone": Story([says("UNKNOWN")], "queued", "not_found"),
        }

    def cancel(self, job):
        return f"POST /api/v1/tasks/{job}/cancel", Answer(body={}), self._says("PENDING"), [self._says("CANCELED")]


class Ark(Vendor):
    preset, path = "volcengine-ark", "/api/v3"
    submit_route = "POST /api/v3/contents/generations/tasks"

    def read(self, job):
        return f"GET /api/v3/contents/generations/tasks/{job}"

    def stories(self, job):
        done = {"status": "succeeded", "error": None, "content": {"video_url": FILE}, "usage": {"completion_tokens": 9}}
        result = {"video_url": FILE, "usage": {"completion_tokens": 9}}
        error = {"code": "OutputVideoSensitiveContentDetected", "message": "No."}
        return {
            "succeeds": Story([{"status": "queued"}, {"status": "running"}, done], "succeeded", result=result),
            "fails": Story([{"status": "failed", "error": error}], "failed", kind="unclassified", detail=error),
            "expires": Story([{"status": "expired"}], "expired"),
            "gone": Story([GONE], "queued", "not_found"),
        }

    def cancel(self, job):
        return self.read(job).replace("GET", "DELETE"), Answer(body={}), {"status": "queued"}, [{"status": "cancelled"}]
