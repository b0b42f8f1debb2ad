"""Every address, by every method, as every kind of caller, against tests/access/table.py."""

import re
from collections import defaultdict
from urllib.parse import urlsplit

import pytest
from asgiref.sync import async_to_sync
from asgiref.testing import ApplicationCommunicator
from django.db import connection, reset_queries
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver, resolve

from dashboard import asgi
from tasks_app.accounts import refusals
from tests.access import table
from tests.access.scene import Scene, undone

METHODS = ("GET", "POST", "PUT", "DELETE")
_WRITE = re.compile(r'(INSERT|DELETE|UPDATE(?! "tasks_app_token" SET "last_used_at"))')
_NOTES_A_REFUSAL = 'INSERT INTO "tasks_app_gatewayrefusal"'  # in place of the last one of its kind


@pytest.fixture
def scene(world):
    return Scene(world)


def routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern).removeprefix("^")
        yield from routes(pattern.url_patterns, route) if hasattr(pattern, "url_patterns") else [route]


def test_the_table_has_every_address(scene):
    listed = {resolve(urlsplit(example.format(**scene.names)).path).route.removeprefix("^") for example in table.rows()}
    lacking = sorted(set(routes(get_resolver().url_patterns)) - listed)
    assert not lacking, "Say in tests/access/table.py who may call these:\n" + "\n".join(lacking)
    assert {f"/{route.pattern}" for route in asgi.sockets.routes} - {"/"} <= set(table.WEBSOCKETS)


def refusal_due(path, caller):
    """A status, or "login" for a redirect to the login."""
    if not path.startswith(("/api/", "/metrics", "/gateway/")):
        return {403} if caller in table.SUPPORT else {"login"}
    if "token" not in caller:
        return {401}
    return {403, 404} if caller == "another client's token" or path.startswith("/gateway/") else {403}


def fault(scene, example, method, caller, allowed):
    path = example.format(**scene.names)
    reset_queries()  # once Django's log of them is full, none would be captured
    with undone(), CaptureQueriesContext(connection) as queries:
        response = scene.send(caller, method, path, table.BODIES.get(example))
    status = "login" if response.get("Location", "").startswith("/login/?") else response.status_code
    writes = [query["sql"] for query in queries if _WRITE.match(query["sql"])]
    audited = [sql for sql in writes if f"'{refusals.ACTION}'" in sql]
    if method in allowed and caller in allowed[method]:
        # An empty form may be invalid (400, 422) or refused by the gate (409), and no poller is running (429, 503).
        return "" if status in (200, 201, 204, 302, 400, 409, 422, 429, 503) else f"is allowed, but gave {status}"
    if [sql for sql in writes if not sql.startswith(_NOTES_A_REFUSAL)] != audited:
        return "is not allowed, but wrote to the database"
    if status == 403 and not audited:
        return "is refused, but not in the audit log"
    acceptable = refusal_due(path, caller)
    if method not in allowed:
        acceptable |= {403, 404, 405}
        if any(caller in callers for callers in allowed.values()) and not path.startswith(("/api/", "/gateway/")):
            return ""  # a page that they may see can answer any method, as long as that changes nothing
    return "" if status in acceptable else f"is not allowed, but gave {status}"


@pytest.mark.slow
def test_every_address_as_every_caller(scene):
    faults = defaultdict(list)
    for example, allowed in table.rows().items():
        usual = METHODS if example.startswith(("/api/", "/gateway/")) else ("GET", "POST")
        for method in sorted({*usual, *allowed}):
            for caller in sorted(table.ANYONE):
                if found := fault(scene, example, method, caller, allowed):
                    faults[f"{method} {example} {found}"].append(caller)
    assert not faults, "\n".join(f"{found}: {', '.join(callers)}" for found, callers in faults.items())


@async_to_sync
async def socket_opens(client, path):
    headers = {
        "host": "localhost",
        "origin": "http://localhost",
        "cookie": "; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items()),
        "authorization": (client.headers or {}).get("Authorization", ""),
    }
    scope = {"type": "websocket", "path": path, "headers": [(k.encode(), v.encode()) for k, v in headers.items()]}
    socket = ApplicationCommunicator(asgi.application, scope)
    await socket.send_input({"type": "websocket.connect"})
    answer = await socket.receive_output(40)
    await socket.send_input({"type": "websocket.disconnect", "code": 1000})
    await socket.wait(40)
    return answer["type"] == "websocket.accept"


def test_every_websocket_as_every_caller(scene):
    for path, allowed in table.WEBSOCKETS.items():
        assert {caller for caller, client in scene.callers.items() if socket_opens(client, path)} == allowed
