import json

from tests.providers.vendors.base import KEY, UUID, Story, Vendor
from tests.support.script import Answer


def json_lines(*lines):
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


def _cursor_page(batches, next_start):
    first, last = (batches[0]["id"], batches[-1]["id"]) if batches else (None, None)
    return {"data": batches, "first_id": first, "last_id": last, "has_more": next_start is not None}


def openai_error(status, kind, code, message=""):
    return Answer(status, {"error": {"type": kind, "code": code, "message": message, "param": None}})


class OpenAI(Vendor):
    preset, path = "openai-batch", "/v1"
    submit_route = "POST /v1/batches"
    upload_route = "POST /v1/files"
    list_route, finds_lost = "GET /v1/batches", True
    additions = {"completion_window": "24h", "longwatch_key": UUID}
    output = json_lines({"custom_id": "first", "response": {"status_code": 200, "body": {}}, "error": None})
    failed_lines = json_lines({"custom_id": "second", "response": {"status_code": 400, "body": {}}, "error": None})

    no_credit = [
        openai_error(429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
        openai_error(429, "insufficient_quota", "credit_balance_exhausted"),
        openai_error(400, "invalid_request_error", "billing_hard_limit_reached"),
        openai_error(429, "billing_not_active", "billing_not_active"),
    ]
    bad_key = openai_error(401, "invalid_request_error", "invalid_api_key")
    throttled = openai_error(429, "requests", "rate_limit_exceeded")
    # Too many tokens in the queue is another matter: that batch is accepted, as in the story "queue-is-full".
    full = openai_error(429, "invalid_request_error", "rate_limit_exceeded", "Too many batches this hour.")
    bad_input = openai_error(400, "invalid_request_error", None, "Invalid 'input_file_id': 'insufficient_quota'.")

    def __init__(self, server):
        super().__init__(server)
        self.output_url = self._serve_file("file-output", self.output)
        self.error_url = self._serve_file("file-errors", self.failed_lines)

    def _serve_file(self, file_id, content):
        return self.serve(f"/v1/files/{file_id}/content", content, "application/octet-stream", needs_key=True)

    def upload(self, request):
        parts = {field: (name, content) for field, name, content in request.parts}
        if "file" not in parts or parts.get("purpose") != (None, b"batch"):
            return openai_error(400, "invalid_request_error", None, "'file' and 'purpose' are required.")
        file_id, (name, content) = f"file-input{len(self.uploads) + 1}", parts["file"]
        self.uploads[file_id] = content
        self._serve_file(file_id, content)
        about = {"bytes": len(content), "filename": name, "purpose": "batch"}
        return Answer(body={"id": file_id, "object": "file", "created_at": 1894006800, "status": "processed", **about})

    def batch(self, job, word, total=0, completed=0, failed=0, **more):
        return {
            "id": job,
            "object": "batch",
            "endpoint": "/v1/responses",
            "input_file_id": "file-input1",
            "completion_window": "24h",
            "created_at": 1894006800,
            "status": word,
            "request_counts": {"total": total, "completed": completed, "failed": failed},
            "output_file_id": "file-output" if completed and word != "in_progress" else None,
            "error_file_id": "file-errors" if failed and word != "in_progress" else None,
            "errors": None,
        } | more

    def accepted(self, job):
        return Answer(body=self.batch(job, "validating"))

    def read(self, job):
        return f"GET /v1/batches/{job}"

    def take(self, submit):
        if len(submit.json.get("metadata") or {}) > 16:
            return openai_error(400, "invalid_request_error", "object_above_max_properties")
        return super().take(submit)

    def input_of(self, submit):
        sent = submit.json
        metadata = sent.pop("metadata", None) or {}
        return sent | metadata

    def listing(self, query):
        batches, start = self.page_after(query.get("after"), query.get("limit", 20))
        data = [batch | {"metadata": self.made[job].json.get("metadata")} for job, batch in batches.items()]
        return {"object": "list", **_cursor_page(data, start)}

    def stories(self, job):
        def says(*counts, **more):
            return self.batch(job, *counts, **more)

        def parts(reply, **more):
            return {name: reply[name] for name in ("output_file_id", "error_file_id", "request_counts")} | more

        def refused(code, kind):
            errors = [{"code": code, "message": "It did not start."}]
            reply = says("failed", errors={"object": "list", "data": errors})
            return Story([reply], "failed", kind=kind, detail=parts(reply, errors=errors))

        whole, mixed = says("completed", 8, 8), says("completed", 8, 7, 1)
        both = [self.output, self.failed_lines]
        expired, cancelled = says("expired", 8, 3, 5), says("cancelled", 8, 3)
        return {
            "succeeds": Story(
                [says("validating"), says("in_progress"), says("finalizing"), whole],
                "succeeded",
                result=parts(whole, output_url=self.output_url, error_url=None),
                files=[self.output],
            ),
            "some-lines-fail": Story(
                [mixed],
                "succeeded",
                "result_partial",
                result=parts(mixed, output_url=self.output_url, error_url=self.error_url),
                files=both,
            ),
            "runs": Story([says("in_progress", 8, 1, 1)], "running", progress=0.25),
            "no-file-yet": Story([whole | {"output_file_id": None}], "succeeded", "result_missing"),
            "every-line-fails": Story(
                [says("completed", 8, 0, 8)], "failed", kind="unclassified", files=[self.failed_lines]
            ),
            "invalid": refused("invalid_json_line", "permanent"),
            "queue-is-full": refused("token_limit_exceeded", "transient"),
            "expires-with-paid-lines": Story([expired], "expired", detail=parts(expired, errors=None), files=both),
            "cancelled-with-paid-lines": Story(
                [cancelled], "cancelled", detail=parts(cancelled, errors=None), files=[self.output]
            ),
            "gone": Story([openai_error(404, "invalid_request_error", None)], "queued", "not_found"),
        }

    def cancel(self, job):
        before, *after = (self.batch(job, word) for word in ("in_progress", "cancelling", "cancelled"))
        return f"POST /v1/batches/{job}/cancel", Answer(body=after[0]), before, after


def anthropic_error(status, kind, message="", cause=None):
    details = {"details": {"error_code": cause}} if cause else {}
    return Answer(status, {"type": "error", "error": {"type": kind, "message": message, **details}})


class Anthropic(Vendor):
    preset = "anthropic-batches"
    submit_route = "POST /v1/messages/batches"
    list_route = "GET /v1/messages/batches"
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "MODEL_ID",
        "content": [{"type": "text", "text": "Delta, box and sled."}],
        "usage": {"input_tokens": 6, "output_tokens": 7},
    }
    output = json_lines({"custom_id": "first", "result": {"type": "succeeded", "message": message}})

    no_credit = [
        anthropic_error(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
        anthropic_error(400, "invalid_request_error", "You have reached your specified API usage limits until 00:00."),
        anthropic_error(429, "rate_limit_error", cause="enforced_spend_limit_reached"),
        anthropic_error(429, "rate_limit_error", cause="contract_spend_limit_reached"),
        anthropic_error(429, "rate_limit_error", "This request would exceed your account's monthly spend limit."),
        anthropic_error(402, "billing_error"),
    ]
    bad_key = [
        anthropic_error(401, "authentication_error"),
        anthropic_error(400, "invalid_request_error", cause="organization_on_hold"),
    ]
    throttled = anthropic_error(429, "rate_limit_error", "This request would exceed your account's rate limit.")
    full = anthropic_error(429, "rate_limit_error", "Too many batch requests are in the processing queue.")
    bad_input = [
        anthropic_error(400, "invalid_request_error", "requests.0.custom_id: 'Your credit balance is too low' is long"),
        anthropic_error(400, "invalid_request_error", "Your credit balance is too low: Extra inputs are not permitted"),
    ]

    def is_authorized(self, request):
        """Each version's own clients send the key in their own way."""
        ways = {"2023-06-01": ("x-api-key", KEY), "2026-10-21": ("authorization", f"Bearer {KEY}")}
        return ways.get(request.headers.get("anthropic-version")) in request.headers.items()

    def batch(self, job, word, **counts):
        zeros = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        results = self.serve(f"/v1/messages/batches/{job}/results", self.output, "application/binary", needs_key=True)
        return {
            "id": job,
            "type": "message_batch",
            "created_at": "2030-01-07T09:00:00Z",
            "expires_at": "2030-01-08T09:00:00Z",
            "processing_status": word,
            "request_counts": zeros | counts,
            "results_url": results if word == "ended" else None,
        }

    def accepted(self, job):
        return Answer(body=self.batch(job, "in_progress", processing=5))

    def read(self, job):
        return f"GET /v1/messages/batches/{job}"

    def listing(self, query):
        batches, start = self.page_after(query.get("after_id"), query.get("limit", 20))
        return _cursor_page(list(batches.values()), start)

    def stories(self, job):
        def ended(**counts):
            return self.batch(job, "ended", **counts)

        def parts(reply):
            return {name: reply[name] for name in ("results_url", "request_counts")}

        def partly(reply):
            return Story([reply], "succeeded", "result_partial", result=parts(reply), files=kept)

        kept = [self.output]
        whole, errored, cancelled = ended(succeeded=5), ended(errored=5), ended(succeeded=1, canceled=4)
        return {
            "succeeds": Story([self.accepted(job), whole], "succeeded", result=parts(whole), files=kept),
            "some-requests-fail": partly(ended(succeeded=1, errored=4)),
            "expires-with-paid-requests": partly(ended(succeeded=1, expired=4)),
            "cancelled-with-paid-requests": Story([cancelled], "cancelled", detail=parts(cancelled), files=kept),
            "cancelled-too-late": Story(
                [whole | {"cancel_initiated_at": "2030-01-07T09:00:00Z"}], "succeeded", result=parts(whole), files=kept
            ),
            "archived": Story([whole | {"archived_at": "2030-02-05T09:00:00Z"}], "succeeded", "result_missing"),
            "fails": Story([errored], "failed", kind="unclassified", detail=parts(errored), files=kept),
            "expires": Story([ended(expired=4, errored=1)], "expired", files=kept),
            "no-counts": Story([ended()], "queued", "unknown_status"),
            "gone": Story([anthropic_error(404, "not_found_error")], "queued", "not_found"),
        }

    def cancel(self, job):
        after = [self.batch(job, "canceling", processing=5), self.batch(job, "ended", succeeded=1, canceled=4)]
        return f"POST /v1/messages/batches/{job}/cancel", Answer(body=after[0]), self.accepted(job), after
