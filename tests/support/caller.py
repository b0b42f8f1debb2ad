"""The API's verbs, shared by the in-process world and a real installation."""

from urllib.parse import quote

SECRET = "sk-test-0d1f6b27c4"
DEFINITION = {
    "secret": SECRET,
    "submit": {"url": "/jobs", "id": "body.id"},
    "read": {
        "url": "/jobs/{id}",
        "status": "body.status",
        "result": "body.result",
        "error": "body.error",
        "error_code": "body.error.code",
    },
    "errors": {"transient": ["BUSY"], "permanent": ["BAD_INPUT"]},
}
KEYED_SUBMIT = {**DEFINITION["submit"], "idempotency_header": "Idempotency-Key"}
INPUT = {"prompt": "a red kite"}


class Caller:
    """Needs `api(method, path, body, role=, token=, headers=)`, `name`, `script` and `profile`."""

    def ok(self, method, path, body=None, **options):
        response = self.api(method, path, body, **options)
        assert response.status_code in (200, 201), f"{method} {path}: {response.status_code} {response.text[:500]}"
        return response.json()

    def define(self, profile=None, **keys):
        """Stores a provider and a profile of the same name. A key set to None is left out."""
        self.ok("PUT", f"/profiles/{self.name}", self.profile | (profile or {}))
        definition = {"base_url": self.script.url, "profile": self.name, **DEFINITION, **keys}
        return self.ok("PUT", f"/providers/{self.name}", {k: v for k, v in definition.items() if v is not None})

    def submit(self, input=INPUT, *, role="admin", **fields):
        return self.ok("POST", "/tasks", {"provider": self.name, "input": input, **fields}, role=role)["id"]

    def watch(self, provider_task_id, **fields):
        return self.ok("POST", "/tasks", {"provider": self.name, "provider_task_id": provider_task_id, **fields})["id"]

    def play(self, *answers, profile=None, **keys):
        """Defines the provider, scripts its first job, and submits a task."""
        self.define(profile, **keys)
        self.script.job(1, *answers)
        return self.submit()

    def get(self, task, **options):
        return self.ok("GET", f"/tasks/{task}", **options)

    def upload(self, name, content, content_type="application/octet-stream", **options):
        """Uploads a file, and returns what stands for it in an input."""
        path = f"/files?name={quote(name)}"
        return {"$file": self.ok("POST", path, content, headers={"Content-Type": content_type}, **options)["id"]}

    def file_states(self, task):
        return [file["state"] for file in self.get(task)["files"]]

    def rows(self, task, kind, **options):
        return self.ok("GET", f"/tasks/{task}/{kind}?limit=500", **options)["items"]

    def act(self, task, action, **body):
        return self.ok("POST", f"/tasks/{task}/{action}", body)

    def refusal(self, task, action, **body):
        """The code with which the action is refused."""
        response = self.api("POST", f"/tasks/{task}/{action}", body)
        assert response.status_code == 409, f"{action}: {response.status_code} {response.text[:500]}"
        return response.json()["code"]
