from tests.providers.vendors.base import KEY, Story, Vendor
from tests.providers.vendors.identity import CLIENT_SECRET, Identity
from tests.support.script import Answer

VERSION = "api-version=2024-11-30"
SUBSCRIPTION = "/subscriptions/00000000-0000-0000-0000-000000000000"
SIGNATURE = f"t=638700000000000001&c={'Qx7-' * 654}&s={'b_9' * 114}&h={'z' * 43}"  # as long as Resource Manager's
GONE = Answer(404, {"error": {"code": "NotFound"}})
ERROR = {"code": "InvalidContent", "message": "Unreadable."}
WAITS = Answer(202, b"")


def refuses(status, code, message="", **headers):
    return Answer(status, {"error": {"code": code, "message": message}}, headers)


class Azure(Vendor):
    no_files = "its results are JSON, and any file goes to the caller's own storage"
    no_list = "Azure has no common call that lists operations"

    def read(self, job):
        return f"GET {job.removeprefix(self.url)}"

    def stories(self, job):
        return {
            "fails": Story([{"status": "Failed", "error": ERROR}], "failed", kind="permanent", detail=ERROR),
            "cancelled": Story([{"status": "Canceled"}], "cancelled"),
            "gone": Story([GONE], "queued", "not_found"),
        }


class OperationLocation(Azure):
    preset = "azure-ai"
    headers = {"ocp-apim-subscription-key": KEY}
    submit_route = rf"POST /documentintelligence/documentModels/prebuilt-read:analyze\?{VERSION}"

    no_credit = [
        refuses(403, "403", "Out of call volume quota for FormRecognizer F0 pricing tier."),
        Answer(403, {"statusCode": 403, "message": "Out of call volume quota. Quota will be replenished in 2 days."}),
    ]
    bad_key = [
        refuses(401, "401", "Access denied due to invalid subscription key or wrong API endpoint."),
        refuses(403, "403", "Access denied due to Virtual Network/Firewall rules."),
    ]
    throttled = refuses(429, "429", "Requests have exceeded the call rate limit of your tier.", **{"Retry-After": 9})
    full = refuses(429, "TooManyRequests", "Too many jobs are running.", **{"x-ms-retry-after-ms": 9000})
    bad_input = refuses(400, "InvalidRequest", "Out of call volume quota is not a valid urlSource.")

    def job_id(self, name):
        return f"{'' if name == 'relative' else self.url}/operations/{name}?{VERSION}&sig=a%2Bb"

    def accepted(self, job):
        return Answer(202, b"", {"Operation-Location": job, "retry-after-ms": 10})

    def stories(self, job):
        def partly(reply):
            return Story([reply], "succeeded", "result_partial", result=reply.get("result", reply))

        done = {"status": "succeeded", "analyzeResult": {"pages": 2}}
        succeeds = Story([{"status": "notStarted"}, {"status": "Running"}, done], "succeeded", result={"pages": 2})
        step = {"status": "succeeded", "results": {"documents": [{"id": "1"}], "errors": []}}
        flawed = {"status": "succeeded", "results": {"documents": [], "errors": [{"id": "1", "error": ERROR}]}}
        whole = {"status": "succeeded", "errors": [], "tasks": {"failed": 0, "items": [step]}}
        return super().stories(job) | {
            "succeeds": succeeds,
            "relative": succeeds,
            "every-step-succeeds": Story([whole], "succeeded", result=whole),
            "a-step-fails": partly({"status": "partiallyCompleted", "tasks": {"failed": 1, "items": [step]}}),
            "a-document-fails": partly({"status": "succeeded", "tasks": {"failed": 0, "items": [step, flawed]}}),
            "a-translation-fails": partly({"status": "Succeeded", "summary": {"total": 3, "failed": 1}}),
            "a-file-fails": partly({"status": "succeeded", "result": {"succeededCount": 2, "failedCount": 1}}),
            "first-page": partly(whole | {"nextLink": f"{job}&skip=20"}),
            "every-step-fails": Story(
                [{"status": "failed", "errors": [ERROR]}], "failed", kind="permanent", detail=[ERROR]
            ),
        }


class ResourceManager(Azure):
    """The resource decides which header a submit gets, whichever preset asks. Here the story's name does."""

    secret, headers = CLIENT_SECRET, {}
    resource = ""  # its path

    no_credit = refuses(409, "ReadOnlyDisabledSubscription", "The subscription is disabled and therefore read only.")
    bad_key = [refuses(401, "InvalidAuthenticationTokenTenant"), refuses(403, "AuthorizationFailed")]
    throttled = refuses(429, "SubscriptionRequestsThrottled", **{"Retry-After": 6})
    full = [refuses(409, "AnotherOperationInProgress"), refuses(429, "RetryableError")]
    bad_input = refuses(400, "InvalidResourceName", "ReadOnlyDisabledSubscription is not a valid name.")

    def __init__(self, server):
        super().__init__(server)
        self.identity = Identity(server)
        self.submit_route = rf"PUT {self.resource}\?{VERSION}"
        self.jobs.on(f"GET {self.resource}?{VERSION}", Answer(body=self.state("Succeeded")))
        self.final_location = self.serve("/result", b"{}", "application/json", needs_key=True)

    def state(self, word):
        return {"id": self.resource, "properties": {"provisioningState": word}}

    def job_id(self, name):
        place = f"{SUBSCRIPTION}/providers/Microsoft.Example/locations/West%20Europe"
        return f"{self.url}{place}/asyncoperations/{name}?{VERSION}&{SIGNATURE}"

    def with_a_monitor(self, job):
        # An update's answer may still show the state of the operation before it.
        return Answer(201, self.state("Succeeded"), {"Azure-AsyncOperation": job, "Location": self.final_location})

    def with_a_location(self, job):
        return Answer(201 if "created" in job else 202, b"", {"Location": job})

    def script(self, job, story):
        if "moves" in job:  # each 202 may name a new URL
            self.jobs.on(self.read(job), Answer(202, b"", {"Location": (job := f"{job}&step=2")}))
        super().script(job, story)

    def location_stories(self):
        keys, resource = {"keys": ["a", "b"]}, self.state("Succeeded")
        return {
            "succeeds": Story([WAITS, resource], "succeeded", result=resource),
            "moves": Story([WAITS, keys], "succeeded", result=keys),
            "created": Story([self.state("Creating"), resource], "succeeded", result=resource),
            "no-content": Story([WAITS, Answer(204, b"")], "succeeded", result={}),
            "fails": Story([Answer(400, {"error": ERROR})], "failed", kind="permanent", detail=ERROR),
            "read-is-wrong": Story([refuses(400, "InvalidApiVersionParameter")], "queued", "read_failing"),
            "server-error": Story([WAITS, refuses(500, "InternalServerError")], "running", "read_failing"),
            "gone": Story([GONE], "queued", "not_found"),
        }


class AsyncOperation(ResourceManager):
    preset = "azure-async-operation"
    resource = f"{SUBSCRIPTION}/resourceGroups/prod/providers/Microsoft.Compute/disks/scratch"

    def accepted(self, job):
        return self.with_a_location(job) if "/location-" in job else self.with_a_monitor(job)

    def stories(self, job):
        done = {"status": "Succeeded", "properties": {"size": 2}}
        result = {"properties": {"size": 2}, "location": None if "watched" in job else self.final_location}
        others = self.location_stories()
        return super().stories(job) | {
            "succeeds": Story([{"status": "Accepted"}, done], "succeeded", result=result),
            "a-read-fails": Story([Answer(400, {"error": ERROR}), {}, done], "succeeded", result=result),
            "any-word": Story([{"status": "ResolvingDNS", "percentComplete": 50.0}], "running", progress=0.5),
            **{f"location-{name}": others[name] for name in ("succeeds", "moves", "created", "no-content", "fails")},
        }


class Location(ResourceManager):
    preset = "azure-location"
    resource = f"{SUBSCRIPTION}/resourceGroups/prod/providers/Microsoft.Storage/storageAccounts/acmefiles"

    def accepted(self, job):
        return self.with_a_monitor(job) if "/monitor-" in job else self.with_a_location(job)

    def stories(self, job):
        unclear, done = [{}, Answer(400, {"error": ERROR})], {"status": "Succeeded"}
        return self.location_stories() | {
            "monitor-succeeds": Story([{"status": "InProgress"}, done], "succeeded", result=done),
            "monitor-cancelled": Story([*unclear, {"status": "Canceled"}], "cancelled"),
        }
