"""Each way that a file travels. A leg checks the file's checksum at its far end, and returns its seconds."""

import hashlib
import json
import os
import secrets
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.files.provider import MIB
from tests.benchmarks.scale.measures import timestamp
from tests.support.caller import DEFINITION
from tests.support.installation import Stage
from tests.support.machine import program, wait_for

_CURL = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*"]


@dataclass
class Sample:
    path: Path
    size: int
    sha256: str

    @classmethod
    def write(cls, path, size):
        digest = hashlib.sha256()
        with path.open("wb") as file:
            for start in range(0, size, MIB):
                digest.update(block := os.urandom(min(MIB, size - start)))
                file.write(block)
            os.fsync(file.fileno())  # or the disk would be busy with it during the first leg
        return cls(path, size, digest.hexdigest())


class Transfers:
    def __init__(self, app, provider):
        self.app, self.provider = app, provider
        self._as_admin = ["--header", f"Authorization: Bearer {app.token('admin')}"]
        self.uploading, self.multipart = Stage(app, provider), Stage(app, provider)
        files = {"links": "result", "origins": [provider.url]}
        self.uploading.define(files=files, upload={"url": "/files", "value": "body.id"})
        self.multipart.define(submit=DEFINITION["submit"] | {"encoding": "multipart"})

    def legs(self):
        """In an order that works, since each of Longwatch's uses what an earlier one has left."""
        return {
            "curl through a checksum": self.plain_curl,
            "curl to the disk, synced": self.curl_to_disk,
            "upload": self.upload,
            "upload call": lambda sample: self._send_on(self.uploading, sample),
            "multipart submit": lambda sample: self._send_on(self.multipart, sample),
            "download": self.download,
            "GET": self.get,
        }

    def plain_curl(self, sample):
        return _through_a_checksum(sample, f"{self.provider.url}/files/{sample.path.name}")

    def curl_to_disk(self, sample):
        """With no checksum. It shows how much of an upload's or a download's time is the disk's."""
        began, copy = time.monotonic(), sample.path.with_suffix(".copy")
        subprocess.run([*_CURL, "--output", copy, f"{self.provider.url}/files/{sample.path.name}"], check=True)
        with copy.open("rb") as file:
            os.fsync(file.fileno())
        seconds = time.monotonic() - began
        copy.unlink()
        return seconds

    def upload(self, sample):
        began, url = time.monotonic(), f"{self.app.url}/api/v1/files?name=sample.bin"
        command = [*_CURL, *self._as_admin, "--request", "POST", "--upload-file", sample.path, url]
        self._upload = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        assert self._upload["sha256"] == sample.sha256
        return time.monotonic() - began

    def _send_on(self, stage, sample):
        task = stage.submit({"file": {"$file": self._upload["id"]}})
        succeeded = f"SELECT 1 FROM tasks_app_task WHERE uid = '{task}' AND status = 'succeeded'"
        wait_for(lambda: self.app.query(succeeded), "the submit", 600)
        transfer = self.provider.last_transfer()
        assert transfer["sha256"] == sample.sha256
        return transfer["ended"] - transfer["began"]

    def download(self, sample):
        (self._task,) = self.results(sample)
        ((_, kept_at),) = self.until_kept(sample, [self._task])
        return kept_at - self.provider.last_transfer()["began"]

    def get(self, sample):
        return _through_a_checksum(sample, f"{self.app.url}/api/v1/tasks/{self._task}/files/0", *self._as_admin)

    def results(self, sample, tasks=1, files_each=1):
        return [self.uploading.watch(f"{sample.path.name}-{files_each}-{secrets.token_hex(4)}") for _ in range(tasks)]

    def until_kept(self, sample, tasks, files_each=1):
        """Returns, for each file, when its task succeeded and when it was kept."""
        uids = ", ".join(f"'{task}'" for task in tasks)
        kept = (
            f"FROM tasks_app_resultfile, tasks_app_task t WHERE t.id = task_id AND uid IN ({uids}) AND state = 'kept'"
        )
        wait_for(lambda: self.app.query(f"SELECT count(*) {kept}")[0][0] == len(tasks) * files_each, "the files", 600)
        rows = self.app.query(f"SELECT ended_at, kept_at, sha256 {kept}")
        assert {sha256 for *_, sha256 in rows} == {sample.sha256}
        return [(timestamp(ended_at), timestamp(kept_at)) for ended_at, kept_at, _ in rows]


def _through_a_checksum(sample, url, *options):
    """OpenSSL's SHA-256 uses the processor's own instructions, as Python's does. `sha256sum` is often far slower."""
    began = time.monotonic()
    with subprocess.Popen([*_CURL, *options, url], stdout=subprocess.PIPE) as curl:
        printed = subprocess.check_output([program("openssl"), "dgst", "-sha256"], stdin=curl.stdout, text=True)
    assert sample.sha256 in printed
    return time.monotonic() - began
