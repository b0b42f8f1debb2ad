"""A real SMTP server process, aiosmtpd, which takes mail only after STARTTLS."""

import email
import email.policy
import subprocess

from tests.support.machine import free_port, is_listening, loopback_certificate, program, wait_for


class MailServer:
    def __init__(self, folder, host="127.0.0.1"):
        self.host, self.port, self._maildir = host, free_port(), folder / "maildir"
        self.certificate, self.key = loopback_certificate(folder)
        self.url = f"mailtos://{host}:{self.port}?from=longwatch@example.com&to=oncall@example.com"

    def __enter__(self):
        command = [program("aiosmtpd"), "--nosetuid", "--listen", f"{self.host}:{self.port}"]
        command += ["--tlscert", self.certificate, "--tlskey", self.key]
        self._process = subprocess.Popen([*command, "--class", "aiosmtpd.handlers.Mailbox", self._maildir])
        wait_for(lambda: is_listening(self.port, self.host), "the mail server")
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def mail(self):
        files = sorted(self._maildir.glob("new/*"), key=lambda file: file.stat().st_mtime_ns)
        return [email.message_from_bytes(file.read_bytes(), policy=email.policy.default) for file in files]
