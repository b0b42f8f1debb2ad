"""The files in deploy/, with loopback ports, a throw-away certificate and a folder in place of the real ones."""

import os
import re
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.installation import Installation
from tests.support.machine import free_port, is_listening, loopback_certificate, program, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
_AROUND_THE_SITE = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
    include site.conf;
}
"""


def adapted(name, replacements):
    text = (DEPLOY / name).read_text()
    for real, ours in replacements.items():
        assert real in text, f"{name} no longer has {real}"
        text = text.replace(real, str(ours))
    return text


class Production:
    def __init__(self, folder):
        self.folder, self.plain_port, self.port = folder, free_port(), free_port()
        self.url = f"https://localhost:{self.port}"
        settings = adapted(
            "longwatch.env",
            {
                "/var/lib/longwatch": folder / "data",
                "https://longwatch.example.com": self.url,
                "#LONGWATCH_LOG": "LONGWATCH_LOG",
            },
        )
        self.installation = Installation(folder, **dict(re.findall(r"^(\w+)=(.*)", settings, re.M)))

    @contextmanager
    def running(self):
        nginx = program("nginx", f"{os.environ['PATH']}:/usr/sbin")
        loopback_certificate(self.folder)
        self._configure_nginx()
        command = [nginx, "-p", self.folder, "-c", "nginx.conf", "-e", "error.log"]
        with self.installation, subprocess.Popen(command) as proxy:
            try:
                self.installation.start()
                wait_for(lambda: is_listening(self.port), (self.folder / "error.log").read_text)
                yield self
            finally:
                proxy.terminate()

    def trust(self):
        return ssl.create_default_context(cafile=self.folder / "fullchain.pem")

    def client(self, address="127.0.0.1", **headers):
        """One that comes from this loopback address."""
        transport = httpx.HTTPTransport(verify=self.trust(), local_address=address)
        return httpx.Client(base_url=self.url, transport=transport, headers=headers, timeout=60, trust_env=False)

    def _configure_nginx(self):
        ours = {
            "listen 80": f"listen 127.0.0.1:{self.plain_port}",
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "listen [::]": "# listen [::]",
            "/etc/letsencrypt/live/longwatch.example.com": self.folder,
            "/var/log/nginx": self.folder,
            "longwatch.example.com": "localhost",
            "http://127.0.0.1:8000": self.installation.url,
        }
        (self.folder / "site.conf").write_text(adapted("nginx.conf", ours))
        (self.folder / "nginx.conf").write_text(_AROUND_THE_SITE)
