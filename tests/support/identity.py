"""A real OpenID provider, oidc-provider-mock, as a process on loopback."""

import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.machine import free_port, is_listening, program, wait_for


class IdentityProvider:
    def __init__(self):
        command, port = program("oidc-provider-mock", str(Path(sys.executable).parent)), free_port()
        self.url = f"http://127.0.0.1:{port}"
        options = ["--port", str(port), "--require-registration", "true", "--require-nonce", "true"]
        self.process = subprocess.Popen([command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=40)
        self._port = port

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
        self.http.close()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def register(self, site_url):
        """Returns the settings with which the Longwatch at that address can use it."""
        wait_for(lambda: is_listening(self._port), "the identity provider")
        client = self.http.post("/oauth2/clients", json={"redirect_uris": [f"{site_url}/login/sso/callback/"]}).json()
        return {
            "LONGWATCH_OIDC_ISSUER": self.url,
            "LONGWATCH_OIDC_CLIENT_ID": client["client_id"],
            "LONGWATCH_OIDC_CLIENT_SECRET": client["client_secret"],
            "LONGWATCH_OIDC_ADMIN_GROUPS": "platform",
            "LONGWATCH_OIDC_OPERATOR_GROUPS": "on-call, sre",
            "LONGWATCH_OIDC_SUPPORT_GROUPS": "help desk",
        }

    def describe(self, subject, name, *groups):
        self.http.put(f"/users/{subject}", json={"preferred_username": name, "groups": groups}).raise_for_status()
