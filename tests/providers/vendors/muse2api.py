"""muse2api, whose videos need no key to download."""

from tests.providers.vendors.base import MADE, Queues, Story, Vendor
from tests.support.script import Answer

NO_ACCOUNT = "没有可用的生成账号，请检查账号池"
WAITED_TOO_LONG = "排队时限已到，尚未开始生成"


def _refusal(code, kind, message):
    return Answer(code, {"error": {"message": message, "type": kind, "param": None, "code": code}})


class Muse2api(Vendor):
    preset = "muse2api"
    submit_route = "POST /v1/videos"
    list_route = "GET /admin/tasks"
    bad_key = _refusal(401, "invalid_request_error", "API key 无效")
    # The second is that of the builds that limit their queue.
    full = [Queues({"status": "queued", "progress": 10}), _refusal(429, "rate_limit_error", "Video queue is full")]
    bad_input = _refusal(422, "invalid_request_error", "prompt: Field required")
    lacks = {
        "no_credit": "with no account it accepts a video and then fails it, which test_muse2api.py plays",
        "throttled": "it has no rate limit",
    }

    def accepted(self, job):
        return Answer(body={"id": job, "task_id": job, "object": "video.task", "status": "queued", "progress": 10})

    def read(self, job):
        return f"GET /v1/videos/{job}"

    def listing(self, query):
        """A stored record lacks the `url` that a read adds."""
        records = [
            {"id": job, "prompt": self.made[job].json["prompt"], "created_at": MADE}
            | {key: reply.get(key) for key in ("status", "result", "error")}
            for job, reply in self.page(size=query.get("limit", 50))[0].items()
        ]
        return {"tasks": records}

    def stories(self, job):
        def video(url, size=None):
            return {"url": url, "type": "video", "bytes": size}

        def fails(text, kind):
            return Story([{"status": "failed", "result": None, "error": text}], "failed", kind=kind, detail=text)

        path, link = "/v1/media/a.mp4", self.serve("/v1/media/a.mp4", b"a video", at_home=True)
        public, kept = "http://127.0.0.1:10/muse" + path, [b"a video"]
        working = {"id": job, "status": "processing", "progress": 70, "result": None, "error": None}
        done = {"id": job, "status": "completed", "url": path, "result": {"url": path, "bytes": 7}}
        return {
            "succeeds": Story(
                [working, {"id": job, "status": "stalled", "error": "no update"}, done],
                "succeeded",
                result=video(link, 7),
                files=kept,
            ),
            "older-word": Story(
                [{"status": "succeeded", "result": {"url": link}}], "succeeded", result=video(link), files=kept
            ),
            "public-base": Story(
                [{"status": "completed", "url": public}], "succeeded", result=video(public), files=kept
            ),
            "no-link": Story([{"status": "completed", "url": "", "result": None}], "succeeded", "result_missing"),
            "no-account": fails(NO_ACCOUNT, "transient"),
            "no-account-in-older-words": fails("没有可用账号", "transient"),
            "quotes-the-prompt": fails("模型未产出媒体附件：没有可用账号", "unclassified"),
            "waited-too-long": fails(WAITED_TOO_LONG, "transient"),
            "restarted": fails("服务重启中断了任务，请重试", "transient"),
            "error": Story([{"status": "error", "error": None}], "failed", kind="unclassified"),
            "gone": Story([_refusal(404, "not_found_error", "task 不存在")], "queued", "not_found"),
        }
