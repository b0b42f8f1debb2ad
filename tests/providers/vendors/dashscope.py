"""The asynchronous tasks of Alibaba's Model Studio."""

import math

from tests.providers.vendors.base import CONTENT, MADE, Queues, Story, Vendor
from tests.support.script import Answer

SERVICES = (
    "video-generation/video-synthesis",
    "image2video/video-synthesis",
    "text2image/image-synthesis",
    "image2image/image-synthesis",
    "image-generation/generation",
)


def _refusal(status, code, message):
    return Answer(status, {"request_id": "not-the-task", "code": code, "message": message})


def _says(word, job="job", **more):
    return {"request_id": "not-the-task", "output": {"task_id": job, "task_status": word, **more}}


def _choice(*content):
    return {"finish_reason": "stop", "message": {"role": "assistant", "content": list(content)}}


class DashScope(Vendor):
    preset, path = "dashscope", "/api/v1"
    submit_route = f"POST /api/v1/services/aigc/({'|'.join(SERVICES)})"
    submit_headers = {"x-dashscope-async": "enable"}
    list_route, lists_progress = "GET /api/v1/tasks", False
    story_under = "input"

    no_credit = [
        _refusal(400, "Arrearage", "Access denied, please make sure your account is in good standing."),
        _refusal(403, "AllocationQuota.FreeTierOnly", "The free tier of the model has been exhausted."),
        _refusal(429, "PostpaidBillOverdue", "The postpaid bill is overdue."),
        _refusal(429, "Throttling.AllocationQuota", "Free allocated quota exceeded."),
    ]
    bad_key = _refusal(401, "InvalidApiKey", "Invalid API-key provided.")
    throttled = [
        _refusal(429, "Throttling.RateQuota", "Requests rate limit exceeded, please try again later."),
        _refusal(429, "Throttling.AllocationQuota", "You exceeded your current quota, please check your plan."),
    ]
    full = [Queues(_says("PENDING")), _refusal(429, "Throttling.Concurrency", "Too many tasks at once.")]
    bad_input = _refusal(400, "InvalidParameter", "Free allocated quota exceeded. Arrearage is not a size.")

    def accepted(self, job):
        return Answer(body=_says("PENDING", job))

    def read(self, job):
        return f"GET /api/v1/tasks/{job}"

    def listing(self, query):
        number, size = int(query["page_no"]), min(int(query["page_size"]), self.most_in_a_page)
        words = {job: reply["output"]["task_status"] for job, reply in self.numbered_page(number, size).items()}
        data = [
            {"task_id": job, "status": word, "gmt_create": MADE * 1000, "model_name": self.made[job].json["model"]}
            for job, word in words.items()
            if word != "UNKNOWN"
        ]
        counts = {"total": len(self.made), "total_page": math.ceil(len(self.made) / size)}
        return {"request_id": "not-the-task", "data": data, "page_no": number, "page_size": size, **counts}

    def stories(self, job):
        def gives(result, flag=None, files=(CONTENT,), **output):
            return Story([_says("SUCCEEDED", job, **output)], "succeeded", flag, result, files=list(files))

        video = {"video_url": self.serve("/oss/kite.mp4")}
        image = self.serve("/oss/kite.png", content_type="image/png")
        good, blocked = (
            {"url": image, "code": None, "message": None},
            {"code": "DataInspectionFailed", "message": "No."},
        )
        picture, words = {"type": "image", "image": image}, {"type": "text", "text": self.serve("/quoted.png")}
        error = {"code": "InternalError.Timeout", "message": "Too slow."}
        waits = [_says("PENDING", job), _says("SUSPENDED", job)]
        metrics = {"TOTAL": 4, "SUCCEEDED": 1, "FAILED": 1}
        return {
            "succeeds": Story([*waits, _says("SUCCEEDED", job, **video)], "succeeded", result=video, files=[CONTENT]),
            "nested-video": gives(video, results=video),
            "images": gives([good], results=[{"url": image}], task_metrics={"TOTAL": 1, "SUCCEEDED": 1, "FAILED": 0}),
            "choices": gives([picture] * 2, choices=[_choice(picture)] * 2),
            "partly": gives([good, {"url": None, **blocked}], "result_partial", results=[{"url": image}, blocked]),
            "only-words": gives([words], "result_partial", [], choices=[_choice(words)]),
            "empty": gives(None, "result_missing", [], video_url="", results=[]),
            "runs": Story([_says("RUNNING", job, task_metrics=metrics)], "running", progress=0.5),
            "fails": Story([_says("FAILED", job, **error)], "failed", kind="transient", detail=error),
            "gone": Story([_says("UNKNOWN", job)], "queued", "not_found"),
        }

    def cancel(self, job):
        answer = Answer(body={"request_id": "not-the-task"})
        return f"POST /api/v1/tasks/{job}/cancel", answer, _says("PENDING", job), [_says("CANCELED", job)]
