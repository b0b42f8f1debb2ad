import json

from tests.providers.vendors.base import FILE, KEY, UUID, Story, Vendor
from tests.providers.vendors.identity import Identity, key_file
from tests.support.script import Answer

GONE = Answer(404, {"error": {"code": 404, "status": "NOT_FOUND"}})
PLACE = "projects/acme-prod/locations/us-central1"


class Operation(Vendor):
    preset, path = "google-operation", "/v1"
    headers = {}
    submit_route = "POST /v1/projects/acme/locations/us-central1/endpoints/4:deployModel"
    parent = "projects/81/locations/us-central1/endpoints/4"
    response = result = {"deployedModel": {"id": "7"}}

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

    def stories(self, job):
        def fails(code, kind):
            error = {"code": code, "message": "It did not work."}
            return Story([{"name": job, "done": True, "error": error}], "failed", kind=kind, detail=error)

        working, done = {"name": job}, {"name": job, "done": True}
        # A failed read has an error too, with another kind of code.
        trouble = Answer(503, {"error": {"code": 503, "status": "UNAVAILABLE"}})
        return {
            "succeeds": Story(
                [working, trouble, working | {"done": False}, done | {"response": self.response}],
                "succeeded",
                result=self.result,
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


class Dataproc(Operation):
    keyed = True
    preset, parent = "google-dataproc", "projects/acme-prod/regions/us-central1"
    submit_route = rf"POST /v1/{parent}/clusters\?requestId={UUID}"
    response = result = {"clusterName": "nightly"}


class VeoOnVertex(Operation):
    preset, parent = "veo-vertex", f"{PLACE}/publishers/google/models/veo-MODEL_VERSION"
    submit_route = f"POST /v1/{parent}:predictLongRunning"
    result = [{"gcsUri": "gs://acme/0.mp4", "mimeType": "video/mp4"}]
    response = {"videos": result, "raiMediaFilteredCount": 1}
    filtered = {"raiMediaFilteredCount": 2, "raiMediaFilteredReasons": ["No."]}

    def read(self, job):
        return f"POST /v1/{self.parent}:fetchPredictOperation {json.dumps({'operationName': job})}"

    def stories(self, job):
        filtered = Story([{"name": job, "done": True, "response": self.filtered}], "failed", kind="unclassified")
        return super().stories(job) | {"filtered": filtered}

    def cancel(self, job):
        return None


class VeoOnGemini(VeoOnVertex):
    preset, path, parent = "veo-gemini", "/v1beta", "models/veo-MODEL_VERSION"
    headers = {"x-goog-api-key": KEY}
    submit_route = f"POST /v1beta/{parent}:predictLongRunning"
    result = [{"uri": FILE}]
    response = {"generateVideoResponse": {"generatedSamples": [{"video": result[0]}]}}
    filtered = {"generateVideoResponse": VeoOnVertex.filtered}
    __init__, read = Vendor.__init__, Operation.read


class Compute(Operation):
    keyed = True
    preset, path, parent = "google-compute", "/compute/v1", "zones/us-central1-a"
    submit_route = rf"POST /compute/v1/projects/acme-prod/{parent}/instances\?requestId={UUID}"

    def accepted(self, job):
        zone = f"https://compute.example.com/compute/v1/projects/acme-prod/{self.parent}"
        return Answer(body={"name": job.rpartition("/")[2], "zone": zone, "status": "PENDING"})

    def read(self, job):
        return f"GET /compute/v1/projects/acme-prod/{job}"

    def stories(self, job):
        target = {"targetLink": "https://compute.example.com/worker-1", "targetId": "5", "warnings": None}
        error = {"errors": [{"code": "QUOTA_EXCEEDED", "message": "No CPUs left."}]}
        failed = {"status": "DONE", "httpErrorStatusCode": 403, "error": error}
        return {
            "succeeds": Story(
                [{"status": "PENDING"}, {"status": "RUNNING"}, {"status": "DONE", **target}], "succeeded", result=target
            ),
            "fails": Story([failed], "failed", kind="unclassified", detail=error),
            "gone": Story([GONE], "queued", "not_found"),
        }

    def cancel(self, job):
        return None
