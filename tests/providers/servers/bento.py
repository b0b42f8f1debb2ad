"""A real `bentoml serve`, with the tasks of bentoml_service.py. It takes seconds to start, so share it."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from tests.support.machine import free_port, program, wait_for


def bentoml_program():
    """BentoML's command, which `make install-bentoml` puts in an environment of its own inside this one."""
    return program("bentoml", path=str(Path(sys.prefix) / "bentoml" / "bin"))


class Bento:
    def __init__(self, folder):
        self.folder, self.port, self.program = folder, free_port(), bentoml_program()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        shutil.copy(Path(__file__).with_name("bentoml_service.py"), self.folder / "service.py")
        command = [self.program, "serve", "service:Studio", "--host", "127.0.0.1", "--port", str(self.port)]
        home = {"HOME": str(self.folder), "BENTOML_HOME": str(self.folder / "home")}
        with (self.folder / "log").open("wb") as log:
            self.process = psutil.Popen(
                command,
                cwd=self.folder,
                env=home | {"BENTOML_DO_NOT_TRACK": "true"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        with contextlib.ExitStack() as if_it_fails:
            if_it_fails.push(self)
            wait_for(self._is_ready, lambda: f"BentoML; its log ends: {self.log()[-2000:]}", 120)
            if_it_fails.pop_all()
        return self

    def __exit__(self, *error):
        # Its workers are in sessions of their own, and would outlive it.
        workers = self.process.children(recursive=True) if self.process.poll() is None else []
        for process in (self.process, *workers):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def call(self, method, path, **options):
        return httpx.request(method, self.url + path, trust_env=False, **options)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def _is_ready(self):
        assert self.process.poll() is None, self.log()[-2000:]
        with contextlib.suppress(httpx.TransportError):
            return self.call("GET", "/readyz").status_code == 200
        return False
