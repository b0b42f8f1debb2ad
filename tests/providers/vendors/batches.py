from tests.providers.vendors.base import KEY, Story, Vendor
from tests.support.script import Answer


class OpenAI(Vendor):
    preset, path = "openai-batch", "/v1"
    submit_route = "POST /v1/batches"
    additions = {"completion_window": "24h"}

    def read(self, job):
        return f"GET /v1/batches/{job}"

    def stories(self, job):
        def says(word, total=0, completed=0, failed=0, **more):
            counts = {"total": total, "completed": completed, "failed": failed}
            return {
                "status": word,
                "request_counts": counts,
                "output_file_id": None,
                "error_file_id": None,
                "errors": None,
            } | more

        def parts(reply):
            return {name: reply[name] for name in ("output_file_id", "error_file_id", "request_counts")}

        done = says("completed", 8, 7, 1, output_file_id="file-1", error_file_id="file-2")
        result = parts(done) | {"output_url": f"{self.url}/v1/files/file-1/content"}
        errors = [{"code": "invalid_json_line", "message": "Line 2."}]
        invalid, expired = says("failed", errors={"data": errors}), says("expired", 8, 3, 0, output_file_id="file-3")
        return {
            "succeeds": Story(
                [says("validating"), says("in_progress"), says("finalizing"), done], "succeeded", result=result
            ),
            "runs": Story([says("in_progress", 8, 1, 1)], "running", progress=0.25),
            "no-file-yet": Story([says("completed", 8, 8)], "succeeded", "result_missing"),
            "every-line-fails": Story(
                [says("completed", 8, 0, 8, error_file_id="file-2")], "failed", kind="unclassified"
            ),
            "invalid": Story([invalid], "failed", kind="permanent", detail=parts(invalid) | {"errors": errors}),
            "expires": Story([expired], "expired", detail=parts(expired) | {"errors": None}),
            "gone": Story([Answer(404, {"error": {"message": "No batch."}})], "queued", "not_found"),
        }

    def cancel(self, job):
        after = [{"status": "cancelling"}, {"status": "cancelled"}]
        return f"POST /v1/batches/{job}/cancel", Answer(body=after[0]), {"status": "in_progress"}, after


class Anthropic(Vendor):
    preset = "anthropic-batches"
    headers = {"x-api-key": KEY, "anthropic-version": "2023-06-01"}
    submit_route = "POST /v1/messages/batches"

    def read(self, job):
        return f"GET /v1/messages/batches/{job}"

    def _outcome(self, **counts):
        zeros = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        return {"results_url": f"{self.url}/results", "request_counts": zeros | counts}

    def stories(self, job):
        ended, working = {"processing_status": "ended"}, {"processing_status": "in_progress", "results_url": None}
        mixed, whole, errored = (
            self._outcome(succeeded=1, errored=4),
            self._outcome(succeeded=5),
            self._outcome(errored=5),
        )
        too_late = ended | whole | {"cancel_initiated_at": "2030-01-07T09:00:00Z"}
        return {
            "succeeds": Story([working, ended | mixed], "succeeded", result=mixed),
            "cancelled-too-late": Story([too_late], "succeeded", result=whole),
            "fails": Story([ended | errored], "failed", kind="unclassified", detail=errored),
            "expires": Story([ended | self._outcome(expired=4, errored=1)], "expired"),
            "no-counts": Story([ended | self._outcome()], "queued", "unknown_status"),
            "gone": Story([Answer(404, {"error": {"type": "not_found_error"}})], "queued", "not_found"),
        }

    def cancel(self, job):
        after = [
            {"processing_status": "canceling"},
            {"processing_status": "ended"} | self._outcome(succeeded=1, canceled=4),
        ]
        return (
            f"POST /v1/messages/batches/{job}/cancel",
            Answer(body=after[0]),
            {"processing_status": "in_progress"},
            after,
        )
