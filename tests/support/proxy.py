"""The real tinyproxy, on loopback."""

import dataclasses
import re
import subprocess
from urllib.parse import quote

from tasks_app.common.proxy import proxy_in
from tests.support.machine import free_port, is_listening, program, wait_for

PASSWORD = "open-sesame-4711"
ELSEWHERE = "127.0.0.2"  # on loopback, but not one of the addresses that are always called directly


class Tinyproxy:
    def __init__(self, folder, *settings):
        self.port, self._log, self._settings = free_port(), folder / "tinyproxy.log", folder / "tinyproxy.conf"
        self.url = f"http://longwatch:{quote(PASSWORD)}@127.0.0.1:{self.port}"
        lines = [f"Port {self.port}", "Listen 127.0.0.1", f"BasicAuth longwatch {PASSWORD}", f'LogFile "{self._log}"']
        self._settings.write_text("\n".join([*lines, "LogLevel Connect", *settings, ""]))

    def __enter__(self):
        self._process = subprocess.Popen([program("tinyproxy"), "-d", "-c", self._settings])
        wait_for(lambda: is_listening(self.port), "tinyproxy")
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def asked_for(self):
        """The host and port of each tunnel that it was asked for."""
        return re.findall(r": CONNECT (\S+) HTTP", self._log.read_text())


def exempting_nothing(url):
    """The setting for a test's own process, in which even `localhost` goes through the proxy."""
    return dataclasses.replace(proxy_in(url, []), exempt_names=(), exempt_networks=())
