"""A real aria2c. It listens on loopback, looks for no peers, and has only a server of the test's to download from."""

import subprocess

import httpx

from tests.support.machine import free_port, is_listening, program, wait_for

SECRET = 'a "secret" for {tests}'
_ALONE = ["--no-conf", "--no-netrc", "--disable-ipv6", "--rpc-listen-all=false", "--follow-torrent=false"]
_NO_PEERS = ["--enable-dht=false", "--enable-dht6=false", "--bt-enable-lpd=false", "--enable-peer-exchange=false"]


class Aria2:
    """Runs one download at a time, into `folder`."""

    def __init__(self, folder):
        self.folder, self.port, self.program = folder, free_port(), program("aria2c")
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        options = ["--enable-rpc", f"--rpc-listen-port={self.port}", f"--rpc-secret={SECRET}", f"--dir={self.folder}"]
        options += ["--max-concurrent-downloads=1", "--max-tries=1", "--quiet", *_ALONE, *_NO_PEERS]
        self.process = subprocess.Popen([self.program, *options], env={"HOME": str(self.folder)})
        wait_for(lambda: is_listening(self.port), "aria2 to listen")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, method, *params):
        body = {"jsonrpc": "2.0", "id": "test", "method": f"aria2.{method}", "params": [f"token:{SECRET}", *params]}
        return httpx.post(f"{self.url}/jsonrpc", json=body, trust_env=False).json()["result"]
