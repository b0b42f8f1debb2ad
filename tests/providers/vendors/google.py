import base64
import json

from tests.providers.vendors.base import KEY, UUID, Story, Vendor
from tests.providers.vendors.identity import Identity, key_file
from tests.support.script import Answer

PLACE = "projects/acme-prod/locations/us-central1"
VIDEO = b"\0a red kite\xff\xfe"
FILTERED = {"raiMediaFilteredCount": 1, "raiMediaFilteredReasons": ["No."]}


def refuses(code, status, message="", reason=None):
    """An error as google.rpc.Status has it."""
    details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}] if reason else []
    return Answer(code, {"error": {"code": code, "status": status, "message": message, "details": details}})


def refuses_the_old_way(reason, **more):
    return Answer(403, {"error": {"code": 403, "errors": [{"domain": "usageLimits", "reason": reason}], **more}})


GONE = refuses(404, "NOT_FOUND")
BAD_API_KEY = refuses(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.", "API_KEY_INVALID")
DEPLETED = "Your prepayment credits are depleted. Please go to AI Studio to manage your project and billing."
OVER_THE_CAP = "Your project has exceeded its monthly spending cap."
OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."
QUOTED = f"Invalid value: '{DEPLETED} API_KEY_INVALID rateLimitExceeded'"


class Operation(Vendor):
    preset, path = "google-operation", "/v1"
    headers = {}
    submit_route = "POST /v1/projects/acme/locations/us-central1/endpoints/4:deployModel"
    parent = "projects/81/locations/us-central1/endpoints/4"
    response = result = {"deployedModel": {"id": "7"}}
    no_list = "each API has its operations under another parent"
    no_files, videos = "its results describe resources", []

    no_credit = refuses(403, "PERMISSION_DENIED", "This API method requires billing.", "BILLING_DISABLED")
    bad_key = refuses(403, "PERMISSION_DENIED", reason="IAM_PERMISSION_DENIED")
    throttled = refuses_the_old_way("rateLimitExceeded")
    full = refuses(429, "RESOURCE_EXHAUSTED", "Quota exceeded for concurrent long running requests.")
    bad_input = refuses(400, "INVALID_ARGUMENT", QUOTED)

    def __init__(self, server):
        super().__init__(server)
        self.identity = Identity(server)
        self.secret = key_file(self.identity.url)

    def job_id(self, name):
        return f"{self.parent}/operations/{name}"

    def accepted(self, job):
        return Answer(body={"name": job})

    def read(self, job):
        return f"GET {self.path}/{job}"

    def listing(self, query):
        """Google leaves out what is empty."""
        operations, start = self.page(int(query.get("pageToken", 0)), query.get("pageSize"))
        page = {"operations": list(operations.values()), "nextPageToken": start and str(start)}
        return {key: value for key, value in page.items() if value}

    def stories(self, job):
        def fails(code, kind):
            error = {"code": code, "message": "It did not work."}
            return Story([{"name": job, "done": True, "error": error}], "failed", kind=kind, detail=error)

        working, done = {"name": job}, {"name": job, "done": True}
        answered = done | {"response": self.response}
        return {
            "succeeds": Story(
                [working, working | {"done": False}, answered], "succeeded", result=self.result, files=self.videos
            ),
            # A failed read has an error too, with another kind of code.
            "a-read-fails": Story(
                [refuses(503, "UNAVAILABLE"), answered], "succeeded", result=self.result, files=self.videos
            ),
            "no-response": Story([done], "succeeded", "result_missing"),
            "unavailable": fails(14, "transient"),
            "invalid": fails(3, "permanent"),
            "quota": fails(8, "unclassified"),
            "cancelled": Story([done | {"error": {"code": 1}}], "cancelled"),
            "gone": Story([GONE], "queued", "not_found"),
        }

    def cancel(self, job):
        after = [{"name": job}, {"name": job, "done": True, "error": {"code": 1}}]
        return f"POST {self.path}/{job}:cancel {{}}", Answer(body={}), {"name": job}, after


class Vertex(Operation):
    preset = "google-vertex"
    submit_route = f"POST /v1/{PLACE}/endpoints/4:deployModel"
    list_route, no_list = f"GET /v1/{PLACE}/operations", ""

    def stories(self, job):
        failures = {"partialFailures": [{"code": 3, "message": "Line 7 has no image."}]}
        reply = {"name": job, "done": True, "response": {}, "metadata": {"genericMetadata": failures}}
        return super().stories(job) | {"partly": Story([reply], "succeeded", "result_partial", result=failures)}


class Dataproc(Operation):
    keyed = True
    preset, parent = "google-dataproc", "projects/acme-prod/regions/us-central1"
    submit_route = rf"POST /v1/{parent}/clusters\?requestId={UUID}"
    list_route, no_list = f"GET /v1/{parent}/operations", ""
    response = result = {"clusterName": "nightly"}


class VeoOnVertex(Operation):
    preset, parent = "veo-vertex", f"{PLACE}/publishers/google/models/veo-MODEL_VERSION"
    submit_route = f"POST /v1/{parent}:predictLongRunning"
    no_list = "Google's SDK has no call that lists them"
    video = {"bytesBase64Encoded": base64.b64encode(VIDEO).decode(), "mimeType": "video/mp4"}
    other_video = {"gcsUri": "gs://acme/0.mp4", "mimeType": "video/mp4"}
    no_files, videos, other_videos = "", [VIDEO], []

    @property
    def result(self):
        return [self.video]

    @property
    def response(self):
        return self.with_videos(self.video, raiMediaFilteredCount=0)

    def with_videos(self, *videos, **more):
        return ({"videos": videos} if videos else {}) | more

    def read(self, job):
        return f"POST /v1/{self.parent}:fetchPredictOperation {json.dumps({'operationName': job})}"

    def stories(self, job):
        def gives(*videos, **more):
            return [{"name": job, "done": True, "response": self.with_videos(*videos, **more)}]

        some = [self.video | FILTERED, self.other_video]
        return super().stories(job) | {
            "filtered": Story(gives(**FILTERED), "failed", kind="unclassified"),
            "some-filtered": Story(
                gives(self.video, self.other_video, **FILTERED),
                "succeeded",
                "result_partial",
                result=some,
                files=self.videos + self.other_videos,
            ),
            "empty-video": Story(gives({"mimeType": "video/mp4"}), "succeeded", "result_missing"),
        }

    def cancel(self, job):
        return None


class VeoOnGemini(VeoOnVertex):
    preset, path, parent = "veo-gemini", "/v1beta", "models/veo-MODEL_VERSION"
    headers = {"x-goog-api-key": KEY}
    submit_route = f"POST /v1beta/{parent}:predictLongRunning"
    read = Operation.read
    other_videos = [VIDEO]

    no_credit = [
        refuses(429, "RESOURCE_EXHAUSTED", DEPLETED),
        refuses(429, "RESOURCE_EXHAUSTED", OVER_THE_CAP),
        refuses(400, "FAILED_PRECONDITION", "This model is only available to users with billing enabled."),
    ]
    bad_key = BAD_API_KEY
    throttled = refuses(429, "RESOURCE_EXHAUSTED", OVER_QUOTA)

    def __init__(self, server):
        Vendor.__init__(self, server)
        self.video = {"uri": serve_file(self, "k3v9")}
        self.other_video = {"encodedVideo": base64.b64encode(VIDEO).decode(), "encoding": "video/mp4"}

    def with_videos(self, *videos, **more):
        samples = {"generatedSamples": [{"video": video} for video in videos]} if videos else {}
        return {"generateVideoResponse": samples | more}


def serve_file(vendor, name):
    """A file of the Gemini API, which redirects within its host, and then to a store."""
    path = f"{vendor.path}/files/{name}:download?alt=media"
    return vendor.redirect(path, vendor.redirect(f"/download{path}", vendor.serve(f"/blobs/{name}", VIDEO)))


def interaction_error(status, code, message=""):
    return Answer(status, {"error": {"code": code, "message": message}})


class Interactions(Vendor):
    preset, path = "gemini-interactions", "/v1"
    headers = {"x-goog-api-key": KEY}
    submit_route = "POST /v1/interactions"
    no_list = "Google's SDK has no call that lists them"

    no_credit = [
        interaction_error(402, "payment_required", DEPLETED),
        interaction_error(429, "too_many_requests", OVER_THE_CAP),
        interaction_error(400, "failed_precondition", "This project's billing is disabled."),
    ]
    # Google's front end refuses a key before the API sees the call, and so in the older shape.
    bad_key = [interaction_error(401, "authentication"), BAD_API_KEY, Answer(400, [BAD_API_KEY.body])]
    throttled = interaction_error(429, "rate_limit_exceeded", OVER_QUOTA)
    full = interaction_error(429, "quota_exceeded", OVER_QUOTA)
    bad_input = interaction_error(400, "invalid_request", QUOTED)

    def __init__(self, server):
        super().__init__(server)
        self.video = {"type": "video", "mime_type": "video/mp4", "uri": serve_file(self, "k3v9")}

    def input_of(self, submit):
        sent = submit.json
        # Any other call would hold its connection until the work is done.
        assert (sent.pop("background"), sent.pop("stream", False)) == (True, False)
        return sent

    def job_id(self, name):
        return f"v1_{name}"

    def accepted(self, job):
        return Answer(body={"id": job, "status": "in_progress"})

    def read(self, job):
        return f"GET /v1/interactions/{job}?stream=false"

    def stories(self, job):
        def says(word, *outputs, **more):
            asked = {"type": "user_input", "content": [{"type": "text", "text": "A red kite"}]}
            steps = [asked, {"type": "thought"}, *({"type": "model_output", **output} for output in outputs)]
            return {"id": job, "status": word, "steps": steps, **more}

        def result(*content, status="completed", **more):
            return {"content": list(content), "status": status, "asked_for": None, "errors": [], "usage": None} | more

        def partly(reply, *content, **more):
            return Story([reply], "succeeded", "result_partial", result=result(*content, **more))

        def gives(part, *files):
            return Story([says("completed", {"content": [part]})], "succeeded", result=result(part), files=list(files))

        picture = {"type": "image", "mime_type": "image/png", "data": "a2l0ZQ=="}
        words, usage = {"type": "text", "text": "Kites"}, {"total_tokens": 9}
        video, text, broken = {"content": [self.video]}, {"content": [words]}, {"error": {"code": 14}}
        wants_video = {"response_format": {"type": "video"}}
        done = says("completed", text, video, usage=usage, **wants_video)
        invalid = {"code": "invalid_request", "message": "Too long."}
        return {
            "succeeds": Story(
                [says("queued"), says("in_progress"), done],
                "succeeded",
                result=result(words, self.video, asked_for="video", usage=usage),
                files=[VIDEO],
            ),
            "inline-picture": gives(picture, b"kite"),
            "bare-uri": gives(self.video | {"uri": f"{self.url}/v1/files/k3v9"}, VIDEO),
            "writes-a-link": gives({"type": "text", "text": self.serve("/quoted.png")}),
            "older-shape": Story([{"status": "completed", "outputs": [words]}], "succeeded", result=result(words)),
            "cut-short": partly(says("incomplete", text), words, status="incomplete"),
            "a-step-fails": partly(says("completed", text, broken), words, errors=[broken["error"]]),
            "words-for-a-video": partly(says("completed", text, **wants_video), words, asked_for="video"),
            "only-the-input": Story([says("completed")], "succeeded", "result_missing"),
            "empty-video": Story([says("completed", {"content": [{"type": "video"}]})], "succeeded", "result_missing"),
            "the-only-step-fails": Story([says("completed", broken)], "failed", kind="transient"),
            "over-budget": Story([says("budget_exceeded")], "failed", kind="unclassified"),
            "fails": Story(
                [says("failed", errors=[invalid])],
                "failed",
                kind="permanent",
                detail={"status": "failed", "errors": [invalid]},
            ),
            "calls-a-function": Story([says("requires_action")], "running", "needs_input"),
            "gone": Story([interaction_error(404, "not_found")], "queued", "not_found"),
        }

    def cancel(self, job):
        running, stopped = ({"id": job, "status": word} for word in ("in_progress", "cancelled"))
        return f"POST /v1/interactions/{job}/cancel", Answer(body=stopped), running, [stopped]


class Compute(Operation):
    keyed = True
    preset, path, parent = "google-compute", "/compute/v1", "zones/us-central1-a"
    place = f"/compute/v1/projects/acme-prod/{parent}"
    submit_route = rf"POST {place}/instances\?requestId={UUID}"
    list_route, no_list, finds_lost = "GET /compute/v1/projects/acme-prod/aggregated/operations", "", True

    throttled = refuses_the_old_way("userRateLimitExceeded")
    full = [
        refuses_the_old_way("rateLimitExceeded", details=[{"reason": "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED"}]),
        refuses_the_old_way("quotaExceeded", message="Quota 'CPUS' exceeded."),
    ]

    def accepted(self, job):
        return Answer(body={"name": job.rpartition("/")[2], "zone": self.url + self.place, "status": "PENDING"})

    def read(self, job):
        return f"GET /compute/v1/projects/acme-prod/{job}"

    def listing(self, query):
        assert query["orderBy"] == "creationTimestamp desc"
        replies, start = self.page(int(query.get("pageToken", 0)), query.get("maxResults"))
        operations = [
            self.accepted(job).body
            | {"clientOperationId": self.made[job].route.rpartition("=")[2], "insertTime": "2030-01-07T01:00:00-08:00"}
            | reply
            for job, reply in replies.items()
        ]
        empty = {"warning": {"code": "NO_RESULTS_ON_PAGE"}}
        scopes = {"global": empty, self.parent: {"operations": operations} if operations else empty}
        return {"items": scopes} | ({"nextPageToken": str(start)} if start else {})

    def stories(self, job):
        link = self.serve(f"{self.place}/instances/worker-1", b"{}", "application/json", needs_key=True)
        target = {"targetLink": link, "targetId": "5", "warnings": None}
        error = {"errors": [{"code": "QUOTA_EXCEEDED", "message": "No CPUs left."}]}
        failed = {"status": "DONE", "httpErrorStatusCode": 403, "error": error}
        counts = {"perLocationStatus": {self.parent: {"createdVmCount": 7, "failedToCreateVmCount": 3}}}
        some = {"status": "DONE", "instancesBulkInsertOperationMetadata": counts, **target}
        return {
            "succeeds": Story(
                [{"status": "PENDING"}, {"status": "RUNNING"}, {"status": "DONE", **target}], "succeeded", result=target
            ),
            "some-instances": Story([some], "succeeded", "result_partial", result=target | counts),
            "fails": Story([failed], "failed", kind="unclassified", detail=error),
            "gone": Story([GONE], "queued", "not_found"),
        }

    def cancel(self, job):
        return None
