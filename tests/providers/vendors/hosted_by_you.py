"""Servers that people run themselves."""

from tests.providers.vendors.base import UUID, Story, Vendor
from tests.support.script import Answer


class Muse2api(Vendor):
    preset = "muse2api"
    submit_route = "POST /v1/videos"

    def accepted(self, job):
        return Answer(body={"id": job, "task_id": job, "object": "video.task", "status": "queued", "progress": 10})

    def read(self, job):
        return f"GET /v1/videos/{job}"

    def stories(self, job):
        def video(url, size=None):
            return {"url": url, "type": "video", "bytes": size}

        def fails(text, kind):
            return Story([{"status": "failed", "result": None, "error": text}], "failed", kind=kind, detail=text)

        working = {"status": "processing", "progress": 70, "result": None, "error": None}
        done = {"status": "completed", "url": "/v1/media/a.mp4", "result": {"url": "/v1/media/a.mp4", "bytes": 7}}
        elsewhere = "https://cdn.example.com/b.mp4"
        return {
            "succeeds": Story(
                [working, {"status": "stalled", "error": "no update"}, done],
                "succeeded",
                result=video(f"{self.url}/v1/media/a.mp4", 7),
            ),
            "older-word": Story(
                [{"status": "succeeded", "result": {"url": elsewhere}}], "succeeded", result=video(elsewhere)
            ),
            "no-link": Story([{"status": "completed", "result": None}], "succeeded", "result_missing"),
            "no-account": fails("没有可用账号", "unclassified"),
            "restarted": fails("服务重启中断了任务，请重试", "transient"),
            "error": Story([{"status": "error", "error": None}], "failed", kind="unclassified"),
            "gone": Story([Answer(404, {"error": {"type": "not_found_error", "code": 404}})], "queued", "not_found"),
        }


class ComfyUI(Vendor):
    preset, secret, headers = "comfyui", "", {}
    submit_route = "POST /prompt"
    additions = {"prompt_id": UUID}
    outputs = {
        "4": {"images": [{"filename": "a & b.png", "subfolder": "x/y", "type": "output"}], "animated": [False]},
        "6": {"gifs": [{"filename": "c.mp4", "subfolder": "", "type": "temp"}], "text": ["a caption"]},
    }
    error = {
        "node_id": "3",
        "node_type": "KSampler",
        "exception_type": "torch.OutOfMemoryError",
        "exception_message": "Full.",
    }
    echoing_error = error | {"current_inputs": {"text": "a kite"}}

    @property
    def result(self):
        files = [
            {"filename": "a & b.png", "url": f"{self.url}/view?filename=a%20%26%20b.png&subfolder=x%2Fy&type=output"},
            {"filename": "c.mp4", "url": f"{self.url}/view?filename=c.mp4&subfolder=&type=temp"},
        ]
        return {"outputs": self.outputs, "files": files}

    def accepted(self, job):
        return Answer(body={"prompt_id": job, "number": 1, "node_errors": {}})

    def read(self, job):
        return f"GET /api/jobs/{job}"

    def stories(self, job):
        done = {"status": "completed", "outputs": self.outputs}
        failed = {"status": "failed", "execution_error": self.echoing_error}
        return {
            "succeeds": Story(
                [{"status": "pending"}, {"status": "in_progress"}, done], "succeeded", result=self.result
            ),
            "fails": Story([failed], "failed", kind="transient", detail=self.error),
            "gone": Story([Answer(404, {"error": "Job not found"})], "queued", "not_found"),
        }

    def cancel(self, job):
        answer = Answer(body={"cancelled": True})
        return f"POST /api/jobs/{job}/cancel", answer, {"status": "in_progress"}, [{"status": "cancelled"}]


class OlderComfyUI(ComfyUI):
    preset = "comfyui-history"

    def read(self, job):
        return f"GET /history/{job}"

    def stories(self, job):
        def ended(word, message, outputs):
            messages = [["execution_start", {"prompt_id": job}], message]
            return {
                job: {
                    "status": {"status_str": word, "completed": word == "success", "messages": messages},
                    "outputs": outputs,
                }
            }

        return {
            "succeeds": Story(
                [{}, ended("success", ["execution_success", {}], self.outputs)], "succeeded", result=self.result
            ),
            "fails": Story(
                [ended("error", ["execution_error", self.echoing_error], {})],
                "failed",
                kind="transient",
                detail=self.error,
            ),
            "interrupted": Story([ended("error", ["execution_interrupted", {"node_id": "3"}], {})], "cancelled"),
            "unheard-of": Story([{}], "running"),
        }

    def cancel(self, job):
        return None
