"""LONGWATCH_PROXY_URL: its rules as pure functions, and then calls through the real tinyproxy."""

import base64
import ssl
from contextlib import closing

import httpx
import pytest

from tasks_app.common.proxy import NoRoute, proxy_in
from tasks_app.net import socket_guard
from tasks_app.net.client import NoReply, send_now
from tasks_app.providers.requests import Request
from tasks_app.rules.statuses import Outcome
from tests.files.samples import gives
from tests.integrations.receiver import subscribe
from tests.integrations.test_channels import send
from tests.support.installation import Stage
from tests.support.machine import free_port, wait_for
from tests.support.proxy import ELSEWHERE, PASSWORD, Tinyproxy, exempting_nothing
from tests.support.script import HANG_UP, Answer
from tests.support.server import ScriptedServer
from tests.support.smtp import MailServer

PROXY = proxy_in("proxy.example.com:3128", ["*.Corp.Example.com", " 10.0.0.0/8 fd00::/8", ""])
PUBLIC, PRIVATE, LINK_LOCAL = "93.184.216.34", "192.168.1.5", "169.254.0.1"
ALERTS = """
import sys, django; django.setup()
from tests.integrations.test_channels import send
print(*map(send, sys.argv[1:]))
"""


def test_a_password_is_taken_as_pasted_or_encoded_and_is_never_shown():
    for password in ("p@ss/w#rd:1", "p%40ss%2Fw%23rd%3A1"):
        proxy = proxy_in(f"HTTP://me:{password}@[::1]:3128/", [])
        assert (proxy.host, proxy.port) == ("::1", 3128)
        assert base64.b64decode(proxy.authorization.split()[1]) == b"me:p@ss/w#rd:1"
        assert proxy.authorization not in repr(proxy)


@pytest.mark.parametrize("url", ["socks5://me:{}@proxy:1080", "http://me:{}@proxy:port", "http://me:{}", "me:{}@a/b"])
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="LONGWATCH_PROXY_URL") as refusal:
        proxy_in(url.format(PASSWORD), [])
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize("entry", ["*", "10.0.0.0/33", "10.0.0", "host:8080", "https://host"])
def test_an_exemption_that_would_match_nothing_is_refused(entry):
    with pytest.raises(ValueError, match="LONGWATCH_PROXY_EXEMPT"):
        proxy_in("proxy:3128", [entry])


def test_exempt_hosts_and_this_machine_are_called_directly():
    direct = ["corp.example.com", "GPU.corp.example.com.", "10.1.2.3", "[fd00::1]", "localhost", "127.0.0.1", "::1"]
    assert all(map(PROXY.is_passed_by, [*direct, LINK_LOCAL]))
    assert not any(map(PROXY.is_passed_by, ["notcorp.example.com", "corp.example.com.example.net", PRIVATE]))
    assert PROXY.targets("gpu", ["10.1.2.3"], is_tls=False) == []


def test_the_proxy_resolves_a_name_only_where_a_certificate_will_prove_the_server():
    assert PROXY.targets("a.example", [PUBLIC], is_tls=True, public_only=True) == ["a.example"]
    assert PROXY.targets("a.example", [], is_tls=True) == ["a.example"]
    assert PROXY.targets("a.example", ["2001:db8::1", PUBLIC], is_tls=False) == [PUBLIC, "2001:db8::1"]


@pytest.mark.parametrize(
    ("host", "addresses", "is_tls", "public_only", "cause"),
    [
        ("a.example", [PUBLIC, LINK_LOCAL], True, False, "link-local"),
        ("a.example", [PUBLIC, PRIVATE], True, True, "private"),
        ("a.example", [], True, True, "cannot be looked up"),
        ("a.example", [], False, False, "cannot be looked up"),
        ("a.example\r\nMore: x", [], True, False, "not a valid name"),
    ],
)
def test_the_guard_holds_behind_a_proxy(host, addresses, is_tls, public_only, cause):
    with pytest.raises(NoRoute, match=cause):
        PROXY.targets(host, addresses, is_tls=is_tls, public_only=public_only)


def failure(url):
    with pytest.raises(NoReply) as caught:
        send_now(Request("POST", httpx.URL(f"{url}/jobs"), {}, b"{}"), 5)
    return caught.value.outcome, caught.value.problem.rpartition(": ")[2]


def test_what_the_proxy_says_is_never_a_doubt_or_a_providers_answer(server, settings, tmp_path):
    dead = free_port()
    with Tinyproxy(tmp_path, f"ConnectPort {dead}", f"ConnectPort {httpx.URL(server.url).port}") as proxy:
        settings.PROXY = exempting_nothing(proxy.url.replace(PASSWORD, "wrong"))
        failures = [failure(server.url)]
        settings.PROXY = exempting_nothing(proxy.url)
        failures += [failure(f"http://127.0.0.1:{port}") for port in (free_port(), dead)]
        assert server.seen == []

        server.on("POST /jobs", Answer(502), HANG_UP)
        assert send_now(Request("POST", httpx.URL(f"{server.url}/jobs"), {}), 5).code == 502
        assert failure(server.url)[0] is Outcome.DROPPED
    assert [*failures, failure(server.url)] == [
        (Outcome.NO_CONNECTION, "the proxy wants another user name or password (HTTP 401)"),
        (Outcome.NO_CONNECTION, "the proxy does not allow that host or port (HTTP 403)"),
        (Outcome.NO_CONNECTION, "the proxy could not reach it (HTTP 500)"),
        (Outcome.NO_CONNECTION, "the proxy cannot be reached"),
    ]
    assert not any("proxy-authorization" in request.headers for request in server.seen)


def test_no_alert_passes_the_proxy_by(server, settings):
    socket_guard.route_libraries_through_the_proxy()
    settings.PROXY = exempting_nothing(f"127.0.0.1:{free_port()}")
    assert send(server.url.replace("http", "json")) == "No connection was made: the proxy cannot be reached."
    assert socket_guard.NOT_FOR_A_PROXY in send(f"rsyslog://127.0.0.1:{free_port()}")
    assert server.seen == []


def test_the_environments_proxy_is_not_obeyed(ready_installation, server):
    ready_installation.environment |= {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}
    ready_installation.python("-c", f"import django, requests; django.setup(); requests.get('{server.url}')")
    assert len(server.seen) == 1


def test_everything_that_leaves_an_installation_waits_for_the_proxy_and_goes_through_it(ready_installation, tmp_path):
    app, proxy, mail = ready_installation, Tinyproxy(tmp_path), MailServer(tmp_path, ELSEWHERE)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(mail.certificate, mail.key)
    app.environment |= {"LONGWATCH_PROXY_URL": proxy.url, "SSL_CERT_FILE": str(mail.certificate)}
    app.environment.pop("REQUESTS_CA_BUNDLE", None)
    with mail, closing(ScriptedServer(tls, ELSEWHERE)) as server:
        stage = Stage(app.start(), server)
        subscribe(stage, types=["succeeded"])
        server.on("POST /token", Answer(200, {"access_token": "bought"}))
        server.on("GET /files/out", Answer(200, b"a film", {"Content-Type": "video/mp4"}))
        server.on("POST /pager", Answer())
        auth = {"kind": "oauth2", "client_id": "ours", "token_url": f"{server.url}/token"}
        files = {"links": "result", "paths": ["/files/*"]}
        task = stage.play(gives("/files/out"), auth=auth, files=files)
        [(outcome, error), *_] = wait_for(lambda: app.query("SELECT outcome, error FROM tasks_app_call"), "a first try")
        assert (outcome, "the proxy cannot be reached" in error, server.seen) == ("no_connection", True, [])

        with proxy:
            assert stage.until(task, status="succeeded")["flags"] == []
            assert stage.api("GET", f"/tasks/{task}/files/0").content == b"a film"
            wait_for(lambda: server.to("POST /ours"), "the webhook")
            before = len(proxy.asked_for())
            assert app.python("-c", ALERTS, mail.url, f"{server.url.replace('https', 'jsons')}/pager").strip() == ""
            assert len(proxy.asked_for()) >= before + 2 and f"{ELSEWHERE}:{mail.port}" in proxy.asked_for()
    assert (len(server.submits), len(mail.mail()), len(server.to("POST /pager"))) == (1, 1, 1)
    assert len(proxy.asked_for()) >= 6  # the token, the submit, the file, the webhook and the two alerts
    assert PASSWORD not in app.log()


def test_an_exempt_host_is_called_while_the_proxy_is_down(server, settings):
    socket_guard.route_libraries_through_the_proxy()
    settings.PROXY = proxy_in(f"127.0.0.1:{free_port()}", [])
    server.otherwise = Answer()
    assert send_now(Request("GET", httpx.URL(server.url), {}), 5).code == 200
    assert send(server.url.replace("http", "json")) == ""
