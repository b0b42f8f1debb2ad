"""Builds the container image with buildah and runs the main job in it: `make test-image`, as root.

It needs no container engine and pulls no image. The base is made with mmdebstrap, unless BASE_TAR names the tar file
of one. A chroot shares this machine's network, so Longwatch is told to listen on loopback.
"""

import json
import os
import signal
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.installation import Stage
from tests.support.machine import free_port, program, wait_for
from tests.support.script import Answer, says

ROOT = Path(__file__).parents[2]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
VIDEO = b"\0\0\0\x18ftypmp42" + bytes(range(256)) * 100


class Buildah:
    """With a store of its own, so that deleting every image touches nobody else's."""

    def __init__(self, folder):
        store = ["--root", f"{folder}/store", "--runroot", f"{folder}/run", "--storage-driver", "vfs"]
        self.command = [program("buildah"), *store]

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *map(str, arguments)], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout.strip()


def base_tar(folder):
    if named := os.environ.get("BASE_TAR"):
        return named
    options = [
        "--variant=apt",
        "--include=python3,python3-venv,ca-certificates",
        f"--customize-hook=upload {CERTIFICATES} {CERTIFICATES}",  # it trusts whom this machine trusts
    ]
    subprocess.run([program("mmdebstrap"), *options, "bookworm", folder / "base.tar"], check=True)
    return folder / "base.tar"


@pytest.fixture
def buildah(tmp_path):
    buildah = Buildah(tmp_path)
    try:
        empty = buildah("from", "scratch")
        buildah("add", empty, base_tar(tmp_path), "/")
        buildah("commit", "--rm", empty, "base")
        # Only Docker's format holds a health check.
        options = "--isolation chroot --format docker --pull-never --build-arg BASE=localhost/base --tag longwatch"
        buildah("build", *options.split(), ROOT)
        yield buildah
    finally:
        buildah("rm", "--all")
        buildah("rmi", "--all", "--force")
        (tmp_path / "base.tar").unlink(missing_ok=True)


class Container:
    """A container of the image, with the volume that buildah makes for it."""

    def __init__(self, buildah, folder):
        self.buildah, self.port, self.process, self.token = buildah, free_port(), None, None
        self.image = json.loads(buildah("inspect", "--type", "image", "longwatch"))["Docker"]["config"]
        self.name, self.log = buildah("from", "--pull-never", "longwatch"), folder / "log"
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)

    def _command(self, words):
        """One of the image's commands, on our address."""
        words = [word.replace("0.0.0.0", "127.0.0.1").replace("8000", str(self.port)) for word in words]
        return [*self.buildah.command, "run", "--isolation", "chroot", self.name, "--", *words]

    def run(self, *words):
        return subprocess.run(self._command(words), capture_output=True, text=True, check=False)

    def is_healthy(self):
        return self.run(*self.image["Healthcheck"]["Test"][1:]).returncode == 0

    def start(self):
        assert not self.is_healthy()
        with self.log.open("ab") as log:
            command = self._command(self.image["Entrypoint"] + self.image["Cmd"])
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_for(self.is_healthy, self.log.read_text, 180)

    def first_process(self):
        return next(each for each in psutil.Process(self.process.pid).children(recursive=True) if each.name() == "tini")

    def stop(self):
        self.first_process().send_signal(signal.Signals[self.image["StopSignal"]])
        return self.process.wait(30)

    def api(self, method, path, body=None, **_):
        return self.http.request(method, f"/api/v1{path}", json=body, headers={"Authorization": f"Bearer {self.token}"})


@pytest.fixture
def container(buildah, tmp_path):
    container = Container(buildah, tmp_path)
    yield container
    if container.process and container.process.poll() is None:
        container.stop()


def test_a_task_and_its_file_outlive_a_restart(buildah, container, server):
    container.start()
    assert list(container.image["Volumes"]) == ["/data"]
    assert {each.uids().effective for each in container.first_process().children(recursive=True)} == {10001}
    assert container.run("python", "-c", "import boto3, mozilla_django_oidc, psycopg").returncode == 0

    password = container.run("cat", "first-password").stdout.strip()
    csrf = container.http.get("/login/").cookies["longwatch_csrf"]
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": csrf}
    assert container.http.post("/login/", data=form).status_code == 302
    assert container.http.get("/static/css/base.css").status_code == 200
    container.token = container.run("longwatch", "token", "create", "test", "--role", "admin").stdout.split()[-1]

    stage = Stage(container, server)
    stage.define(files={"links": "result.url", "paths": ["/kite.mp4"]})
    server.on("GET /kite.mp4", Answer(200, VIDEO, {"Content-Type": "video/mp4"}))
    done = says("succeeded", result={"url": f"{server.url}/kite.mp4"})
    server.job(1, says("running"), done)
    first = stage.submit()
    stage.until(first, status="succeeded")
    wait_for(lambda: container.api("GET", f"/tasks/{first}/files/0").content == VIDEO, "the file to be kept")

    server.on("POST /jobs", Answer(202, {"id": "job-2"}, delay=7))
    server.job(2, done)
    second = stage.submit()
    wait_for(lambda: len(server.submits) == 2, "the submit to be in flight")
    assert container.stop() == 0

    server.on("GET /kite.mp4", Answer(404, {}))
    container.start()
    stage.until(second, status="succeeded", provider_task_id="job-2")
    assert len(server.submits) == 2
    assert container.api("GET", f"/tasks/{first}/files/0").content == VIDEO
    assert container.stop() == 0
    assert password not in container.log.read_text() and "Traceback" not in container.log.read_text()
    outside_the_volume = Path(buildah("mount", container.name)).rglob("*")
    assert [path.name for path in outside_the_volume if path.lstat().st_uid == 10001] == ["data"]
