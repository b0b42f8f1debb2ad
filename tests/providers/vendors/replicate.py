"""Replicate's predictions."""

from tests.providers.vendors.base import CONTENT, PICTURE, Queues, Story, Vendor
from tests.support.script import Answer


def _problem(code, title, detail, **more):
    body = {"title": title, "detail": detail, "status": code, **more}
    return Answer(code, body, {"Content-Type": "application/problem+json"})


class Replicate(Vendor):
    preset, path = "replicate", "/v1"
    submit_route = "POST /v1/(models/OWNER/MODEL/)?predictions"
    upload_route = "POST /v1/files"
    list_route = "GET /v1/predictions"
    story_under = "input"

    no_credit = _problem(402, "Insufficient credit", "You have insufficient credit to run this model.")
    bad_key = _problem(401, "Unauthenticated", "You did not pass a valid authentication token")
    # An account that is low on credit is slowed down, and still gets its work done.
    throttled = Answer(429, {"detail": "Request was throttled. You have less than $5.0 in credit.", "retry_after": 5})
    full = Queues({"status": "starting"})
    bad_input = _problem(422, "Input validation failed", "- input.style: 'Insufficient credit' is not a choice")

    def _says(self, job, word, **more):
        prediction = {"id": job, "model": "OWNER/MODEL", "version": "5c7d", "output": None, "error": None}
        return prediction | {"status": word, "data_removed": False, **more}

    def upload(self, request):
        parts = {field: (name, content) for field, name, content in request.parts}
        if "content" not in parts:
            return _problem(400, "Bad request", "Missing content")
        (name, content), file_id = parts["content"], f"file{len(self.uploads) + 1}"
        link = f"{self.url}/v1/files/{file_id}"
        self.uploads[link] = content
        about = {"name": name, "size": len(content), "content_type": "image/png", "etag": "e", "checksums": {}}
        times = {"created_at": "2030-01-07T09:00:00Z", "expires_at": "2030-01-08T09:00:00Z"}
        return Answer(201, {"id": file_id, "metadata": {}, "urls": {"get": link}, **about, **times})

    def take(self, submit):
        if not submit.json.get("webhook", "https://").startswith("https://"):
            return _problem(422, "Input validation failed", "- webhook: Not a valid HTTPS URL")
        return super().take(submit)

    def accepted(self, job):
        return Answer(201, self._says(job, "starting"))

    def read(self, job):
        return f"GET /v1/predictions/{job}"

    def listing(self, query):
        predictions, start = self.page(int(query.get("cursor", 0)))
        results = [
            prediction | {"input": self.made[job].json["input"], "created_at": "2030-01-07T09:00:00.123456Z"}
            for job, prediction in predictions.items()
        ]
        return {"previous": None, "next": start and f"{self.url}/v1/predictions?cursor={start}", "results": results}

    def stories(self, job):
        def gives(output, flag=None, files=(), **more):
            return Story(
                [self._says(job, "succeeded", output=output, **more)], "succeeded", flag, output, files=list(files)
            )

        image = self.serve("/delivery/kite.webp", content_type="image/webp")
        mask, quoted = self.serve("/delivery/mask.png", PICTURE, "image/png"), self.serve("/quoted.png", at_home=True)
        waits = [self._says(job, "starting"), self._says(job, "processing", output=["half"])]
        failed = self._says(job, "failed", error="No memory.")
        return {
            "succeeds": Story([*waits, *gives([image]).replies], "succeeded", result=[image], files=[CONTENT]),
            "one-file": gives(image, files=[CONTENT]),
            "nested": gives(
                {"frames": [{"mask": mask}], "caption": "/a kite", "image": image}, files=[PICTURE, CONTENT]
            ),
            "inline": gives("data:image/png;base64,a2l0ZQ==", files=[b"kite"]),
            "writes-links": gives(["See ", quoted, "/", "/v1/account", "./run", f"{image} is a kite", "data:,"]),
            "writes-one-link": gives(quoted),
            "says-no": gives(False),
            "wiped": gives(None, "result_missing", data_removed=True),
            "empty": gives([], "result_partial"),
            "one-withheld": gives([image, None], "result_partial", [CONTENT]),
            "fails": Story([failed], "failed", kind="unclassified", detail="No memory."),
            "aborted": Story([self._says(job, "aborted")], "expired"),
            "gone": Story([Answer(404, {"detail": "Not found."})], "queued", "not_found"),
        }

    def cancel(self, job):
        running, stopped = self._says(job, "processing"), self._says(job, "canceled")
        return f"POST /v1/predictions/{job}/cancel", Answer(body=stopped), running, [stopped]
