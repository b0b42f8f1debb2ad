"""A real S3 server process, moto's, behind a relay that a test can cut and that counts what comes back."""

import contextlib
import itertools
import socket
import subprocess
import sys
import threading

import boto3

from tests.support.machine import free_port, is_listening, wait_for

KEY_ID, SECRET = "AKIAFORTESTSONLY", "not/a+real/secret"
# So that boto3 never looks for a key, or for a proxy, anywhere else.
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


@contextlib.contextmanager
def running_s3():
    """Gives the server's port."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: is_listening(port), "the S3 server", 90)
            yield port
        finally:
            process.terminate()


class Bucket:
    _numbers = itertools.count(1)

    def __init__(self, port):
        self.name, self.is_down, self.bytes_given = f"bucket-{next(self._numbers)}", False, 0
        self._port, self._listener, self._sockets = port, socket.create_server(("127.0.0.1", 0)), []
        self.url = f"s3://{KEY_ID}:{SECRET}@{self.name}/lw?endpoint=http://127.0.0.1:{self._listener.getsockname()[1]}"
        keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **keys)
        self.client.create_bucket(Bucket=self.name)
        threading.Thread(target=self._accept, daemon=True).start()

    def files(self):
        """The bytes of each stored file, without the markers of machines."""
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        keys = [entry["Key"] for entry in listed if not entry["Key"].startswith(("lw/machines/", "lw/probes/"))]
        return sorted(self.client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys)

    def drop_connections(self):
        while self._sockets:
            _close(self._sockets.pop())

    @contextlib.contextmanager
    def outage(self):
        self.is_down = True
        self.drop_connections()
        try:
            yield
        finally:
            self.is_down = False

    def close(self):
        _close(self._listener)
        self.drop_connections()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                if self.is_down:
                    _close(caller)
                    continue
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [caller, server]
                for ends in ((caller, server, False), (server, caller, True)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target, is_reply):
        with contextlib.suppress(OSError):
            while content := source.recv(2**16):
                self.bytes_given += len(content) * is_reply
                target.sendall(content)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)


def _close(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
