"""ComfyUI, read from /api/jobs or from /history."""

from tests.providers.vendors.base import CONTENT, MADE, PICTURE, UUID, Queues, Story, Vendor
from tests.support.script import Answer
from tests.support.world import unreachable

NO_SUCH_JOB = Answer(404, {"error": "Job not found"})
OUTPUTS = {
    "4": {"images": [{"filename": "a & b.png", "subfolder": "x/y", "type": "output"}], "animated": [False]},
    "6": {"gifs": [{"filename": "c.mp4", "subfolder": "", "type": "temp"}], "text": ["a caption"]},
}
ERROR = {
    "node_id": "3",
    "node_type": "KSampler",
    "exception_type": "torch.OutOfMemoryError",
    "exception_message": "Full.",
}
FAULT = {"type": "value_not_in_list", "message": "Value not in list"}
_ECHOING_ERROR = ERROR | {"current_inputs": {"text": "a kite"}}
_ECHOING_FAULT = FAULT | {"details": "codec: 'h267'", "extra_info": {"input_name": "codec", "received_value": "h267"}}
_NO_ACCOUNT = "it has no accounts, keys or limits"


def _node_errors(count):
    node = {"errors": [_ECHOING_FAULT], "dependent_outputs": ["9"], "class_type": "SaveVideo"}
    return {str(number): node for number in range(9, 9 + count)}


class ComfyUI(Vendor):
    preset, secret, headers = "comfyui", "", {}
    submit_route = "POST /prompt"
    upload_route = "POST /upload/image"
    list_route, finds_lost = "GET /api/jobs", True
    additions = {"prompt_id": UUID, "client_id": "longwatch"}
    full = [Queues({"status": "pending"}), unreachable]
    bad_input = Answer(400, {"error": {"type": "prompt_outputs_failed_validation"}, "node_errors": _node_errors(1)})
    lacks = dict.fromkeys(("no_credit", "bad_key", "throttled"), _NO_ACCOUNT)

    def upload(self, request):
        [(field, name, content)] = request.parts
        if field != "image":
            return Answer(400, b"")
        name = name.replace(".", " (1).")  # as if the name were taken
        self.uploads[name] = content
        return Answer(body={"name": name, "subfolder": "", "type": "input"})

    def accepted(self, job):
        faulty = {self.job_id("faulty-node"): 1, self.job_id("many-faulty-nodes"): 200}.get(job, 0)
        return Answer(body={"prompt_id": job, "number": 1, "node_errors": _node_errors(faulty)})

    def read(self, job):
        return f"GET /api/jobs/{job}"

    def id_of_lost(self, submit):
        return submit.json["prompt_id"]

    def listing(self, query):
        """An item has one preview in place of the outputs."""
        replies, start = self.page(int(query.get("offset", 0)), query.get("limit"))
        jobs = [
            {"id": job, "create_time": MADE * 1000, "preview_output": {"filename": "a & b.png"}}
            | {key: value for key, value in reply.items() if key != "outputs"}
            for job, reply in replies.items()
        ]
        return {"jobs": jobs, "pagination": {"has_more": start is not None}}

    def completed(self, job, outputs):
        return {"status": "completed", "outputs": outputs}

    def failed(self, job):
        return {"status": "failed", "execution_error": _ECHOING_ERROR}

    def unfinished(self):
        return [{"status": "pending"}, {"status": "in_progress"}]

    def other_stories(self, job):
        return {"gone": Story([NO_SUCH_JOB], "queued", "not_found")}

    def stories(self, job):
        picture = self.serve(
            "/view?filename=a%20%26%20b.png&subfolder=x%2Fy&type=output", PICTURE, "image/png", at_home=True
        )
        video = self.serve("/view?filename=c.mp4&subfolder=&type=temp", at_home=True)
        files = [{"filename": "a & b.png", "url": picture}, {"filename": "c.mp4", "url": video}]
        done, result = self.completed(job, OUTPUTS), {"outputs": OUTPUTS, "files": files}
        kept = [PICTURE, CONTENT]

        def partial(count, faults):
            node_errors = {"nodes": list(_node_errors(count)), "faults": faults}
            return Story([done], "succeeded", "result_partial", result | {"node_errors": node_errors}, files=kept)

        def empty(outputs):
            return Story([self.completed(job, outputs)], "succeeded", "result_missing")

        def from_the_cache(request):
            [submit] = [each for each in self.submits if self.story_of(each) == "cached"]
            return Answer(body=self.completed(job, OUTPUTS if submit.json.get("client_id") else {}))

        return {
            "succeeds": Story([*self.unfinished(), done], "succeeded", result=result, files=kept),
            "cached": Story([from_the_cache], "succeeded", result=result, files=kept),
            "no-outputs": empty({}),
            "empty-batch": empty({"4": {"images": [], "animated": [False]}}),
            "faulty-node": partial(1, [{"class_type": "SaveVideo", "errors": [FAULT | {"input": "codec"}]}]),
            "many-faulty-nodes": partial(200, None),
            "fails": Story([self.failed(job)], "failed", kind="transient", detail=ERROR),
            **self.other_stories(job),
        }

    def cancel(self, job):
        """A running job is interrupted. One that had not started is removed, as the watched one is here."""
        route, answer = f"POST /api/jobs/{job}/cancel", Answer(body={"cancelled": True})
        if "watched" in job:
            return route, answer, {"status": "pending"}, [NO_SUCH_JOB]
        return route, answer, {"status": "in_progress"}, [{"status": "cancelled"}]

    def _answer(self, request):
        if request.headers.get("sec-fetch-site") == "cross-site":
            return Answer(403, b"")
        return super()._answer(request)


class OlderComfyUI(ComfyUI):
    preset, list_route = "comfyui-history", "GET /queue"
    full = unreachable  # its queue has no limit, and history does not tell a job that waits from one that runs

    def read(self, job):
        return f"GET /history/{job}"

    def listing(self, query):
        unfinished = [job for job, reply in self.page()[0].items() if reply == {}]
        entries = [
            [number, job, self.made[job].json["prompt"], {"create_time": MADE * 1000}, ["2"]]
            for number, job in enumerate(reversed(unfinished))
        ]
        return {"queue_running": entries[:1], "queue_pending": entries[1:]}

    def completed(self, job, outputs):
        return _history(job, "success", ["execution_success", {}], outputs)

    def failed(self, job):
        return _history(job, "error", ["execution_error", _ECHOING_ERROR], {})

    def unfinished(self):
        return [{}]

    def other_stories(self, job):
        interrupted = _history(job, "error", ["execution_interrupted", {"node_id": "3"}], {})
        return {"interrupted": Story([interrupted], "cancelled"), "unheard-of": Story([{}], "running")}

    def cancel(self, job):
        return None


def _history(job, word, last_message, outputs):
    messages = [["execution_start", {"prompt_id": job}], last_message]
    return {
        job: {"status": {"status_str": word, "completed": word == "success", "messages": messages}, "outputs": outputs}
    }
