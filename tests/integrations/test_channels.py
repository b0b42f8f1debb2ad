"""What the real Apprise does with a channel's URL, against receivers on loopback."""

import email
import email.policy
import logging
import socketserver
import threading

import pytest
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from tasks_app.common.addresses import is_forbidden_literal
from tasks_app.common.encryption import encrypt
from tasks_app.common.errors import Invalid
from tasks_app.models import Channel
from tasks_app.notify.alerts import channels
from tasks_app.notify.alerts.wording import Notification
from tests.support.machine import free_port
from tests.support.script import Answer

KEY = "hunter2hunter2"
LINK = "https://longwatch.example.com/tasks/?provider=acme&flag=unknown_status"
WORDS = Notification("warning", "Needs a person: acme", f"It says “on_hold”.\n{LINK}")


def send(url):
    return channels.send(Channel(encrypted_url=encrypt(url), service="It"), WORDS)


class MailServer(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mail.append(email.message_from_bytes(text, policy=email.policy.default))
            answers = {b"EHLO": b"250-here\r\n250 AUTH PLAIN", b"AUTH": b"535 wrong password", b"QUIT": b"221 bye"}
            self.wfile.write(answers.get(line[:4].upper(), b"250 ok") + b"\r\n")


@pytest.fixture
def smtp():
    with socketserver.TCPServer(("127.0.0.1", 0), MailServer) as server:
        server.mail, server.address = [], f"127.0.0.1:{server.server_address[1]}?from=lw@example.com&to=us@example.com"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_an_email_has_the_title_and_a_whole_link(smtp):
    assert send(f"mailto://{smtp.address}") == ""
    [mail] = smtp.mail
    assert (mail["subject"], mail.get_content().split()[-1]) == (WORDS.title, LINK)


def test_a_wrong_mail_password_is_named(smtp):
    assert send(f"mailto://lw:{KEY}@{smtp.address}") == "The mail server refused the user name or the password."


def test_slack_and_telegram_get_the_link_escaped_once(server, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"{server.url}/slack")
    monkeypatch.setattr(NotifyTelegram, "notify_url", f"{server.url}/bot")
    server.otherwise = Answer(body=b"ok")
    assert send(f"https://hooks.slack.com/services/T0001/B0001/{KEY}") == send(f"tgram://1234:{KEY}/77") == ""
    slack, telegram = server.seen
    assert (slack.route, telegram.route) == (f"POST /slack/T0001/B0001/{KEY}", f"POST /bot1234:{KEY}/sendMessage")
    for text in (slack.json["attachments"][0]["text"], telegram.json["text"]):
        assert text.split()[-1] == LINK.replace("&", "&amp;")


def test_a_failure_says_why_and_a_redirect_is_not_followed(server):
    assert send(f"json://127.0.0.1:{free_port()}/{KEY}") == "The connection was refused."
    server.otherwise = Answer(302, {"echo": KEY}, {"Location": "/elsewhere"})
    error = send(f"{server.url.replace('http', 'json')}/{KEY}")
    assert ("302" in error, KEY in error, len(server.seen)) == (True, False, 1)


def test_no_part_of_a_url_is_quoted():
    said = channels.without_secrets("from Ab12 to /a&b!/ with pa55", "x://ab12/a%26b!?from=pa55")
    assert said == "from [secret] to /[secret]/ with [secret]"


def test_the_libraries_own_lines_stay_out_of_the_log(server):
    send(server.url.replace("http", "json"))
    assert not any(logging.getLogger(library).propagate for library in ("apprise", "urllib3"))


@pytest.mark.parametrize("url", ["", "nonsense", "tgram://", "json://", "json://[", "nosuchservice://127.0.0.1"])
def test_a_bad_url_is_refused(world, url):
    response = world.api("PUT", "/channels/pager", {"url": url})
    assert (response.status_code, response.json()["message"][:4]) == (422, "url:")


def test_a_plain_address_is_told_what_to_start_with():
    with pytest.raises(Invalid, match="jsons://"):
        channels.service_for("https://127.0.0.1/pager")


def test_link_local_addresses_are_known_in_each_spelling():
    assert all(map(is_forbidden_literal, ["169.254.169.254", "[fe80::1]", "fe80::1%eth0", "::ffff:169.254.0.1"]))
    assert not any(map(is_forbidden_literal, ["127.0.0.1", "10.0.0.1", "example.com", ""]))


def test_a_name_is_judged_by_the_address_that_is_dialled(server, smtp, monkeypatch):
    monkeypatch.setattr("tasks_app.common.addresses.is_forbidden", lambda address: address in ("127.0.0.1", "::1"))
    for url in (server.url.replace("http", "json"), f"mailto://{smtp.address}"):
        assert "never called" in send(url.replace("127.0.0.1", "localhost"))
    with pytest.raises(Invalid, match="never called"):
        channels.service_for(server.url.replace("http", "json"))
    assert (server.seen, smtp.mail) == ([], [])
