from tests.providers.vendors.base import KEY, Story, Vendor
from tests.providers.vendors.identity import CLIENT_SECRET, Identity
from tests.support.script import Answer

VERSION = "api-version=2024-11-30"
GONE = Answer(404, {"error": {"code": "NotFound"}})
ERROR = {"code": "InvalidContent", "message": "Unreadable."}


class OperationLocation(Vendor):
    preset = "azure-ai"
    headers = {"ocp-apim-subscription-key": KEY}
    submit_route = rf"POST /documentintelligence/documentModels/prebuilt-read:analyze\?{VERSION}"

    def job_id(self, name):
        return f"{self.url}/operations/{name}?{VERSION}&sig=a%2Bb"

    def accepted(self, job):
        return Answer(202, b"", {"Operation-Location": job, "Retry-After": 1})

    def read(self, job):
        return f"GET {job.removeprefix(self.url)}"

    def stories(self, job):
        done = {"status": "succeeded", "analyzeResult": {"pages": 2}}
        return {
            "succeeds": Story(
                [{"status": "notStarted"}, {"status": "Running"}, done], "succeeded", result={"pages": 2}
            ),
            "fails": Story([{"status": "Failed", "error": ERROR}], "failed", kind="permanent", detail=ERROR),
            "cancelled": Story([{"status": "Canceled"}], "cancelled"),
            "gone": Story([GONE], "queued", "not_found"),
        }


class AsyncOperation(OperationLocation):
    preset, secret = "azure-async-operation", CLIENT_SECRET
    headers = {}
    resource = "resourceGroups/prod/providers/Microsoft.Storage/storageAccounts/acmefiles"
    submit_route = rf"PUT /subscriptions/[0-]+/{resource}\?{VERSION}"

    def __init__(self, server):
        super().__init__(server)
        self.identity = Identity(server)

    def accepted(self, job):
        return Answer(201, {"name": "acmefiles"}, {"Azure-AsyncOperation": job, "Location": f"{self.url}/result"})

    def stories(self, job):
        done = {"status": "Succeeded", "properties": {"size": 2}}
        result = {"properties": {"size": 2}, "location": None if "watched" in job else f"{self.url}/result"}
        return super().stories(job) | {
            "succeeds": Story(
                [{"status": "Accepted"}, Answer(400, {"error": ERROR}), done], "succeeded", result=result
            ),
            "any-word": Story([{"status": "ResolvingDNS", "percentComplete": 50.0}], "running", progress=0.5),
        }


class Location(AsyncOperation):
    preset = "azure-location"

    def accepted(self, job):
        if "monitored" in job:
            return Answer(202, b"", {"Azure-AsyncOperation": job, "Location": f"{self.url}/result"})
        return Answer(202, b"", {"Location": job})

    def script(self, job, story):
        if "succeeds" in job:  # each 202 may name a new URL
            self.jobs.on(self.read(job), Answer(202, b"", {"Location": (job := f"{job}&step=2")}))
        super().script(job, story)

    def stories(self, job):
        waits, resource = Answer(202, b""), {"name": "acmefiles", "properties": {"provisioningState": "Succeeded"}}
        unclear = [{}, Answer(400, {"error": ERROR}), {"status": "InProgress"}]
        return {
            "succeeds": Story([waits, {"name": "acmefiles"}], "succeeded", result={"name": "acmefiles"}),
            "resource": Story(
                [{"properties": {"provisioningState": "Creating"}}, resource], "succeeded", result=resource
            ),
            "no-content": Story([waits, Answer(204, b"")], "succeeded", result={}),
            "fails": Story([Answer(400, {"error": ERROR})], "failed", kind="permanent", detail=ERROR),
            "read-is-wrong": Story(
                [Answer(400, {"error": {"code": "InvalidApiVersionParameter"}})], "queued", "read_failing"
            ),
            "server-error": Story(
                [waits, Answer(500, {"error": {"code": "InternalServerError"}})], "running", "read_failing"
            ),
            "monitored": Story([*unclear, {"status": "Canceled"}], "cancelled"),
            "gone": Story([GONE], "queued", "not_found"),
        }
