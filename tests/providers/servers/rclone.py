"""A real `rclone rcd`."""

import subprocess

import httpx

from tests.support.machine import free_port, is_listening, program, wait_for

LOGIN = ("longwatch", "a-password-for-tests")


class Rclone:
    def __init__(self, folder):
        self.folder, self.port, self.program = folder, free_port(), program("rclone")
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        options = {"--rc-addr": f"127.0.0.1:{self.port}", "--rc-user": LOGIN[0], "--rc-pass": LOGIN[1]}
        options |= {"--bwlimit": "100k", "--config": self.folder / "rclone.conf", "--cache-dir": self.folder / "cache"}
        arguments = [f"{name}={value}" for name, value in options.items()]
        self.process = subprocess.Popen([self.program, "rcd", *arguments], stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port), "rclone to listen")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, path, **body):
        return httpx.post(f"{self.url}/{path}", json=body, auth=LOGIN, trust_env=False).json()

    def copy(self, name, size=None):
        """The input for a copy. Without a size, its source does not exist."""
        source = self.folder / name
        if size is not None:
            source.mkdir()
            (source / "file.bin").write_bytes(b"x" * size)
        return {"srcFs": str(source), "dstFs": str(self.folder / f"{name}-copy")}

    def slow_copy(self, name):
        return self.copy(name, 30_000_000)
