"""Budgets under two web processes and two workers, on whichever database the tests run on."""

import contextlib
import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.installation import Stage
from tests.support.machine import free_port, keep_clear_of_midnight, wait_for
from tests.support.script import Answer, fails
from tests.support.server import ScriptedServer

PRICE = {"prices": {"*": 1}}


def failing_provider(installation, server, cost):
    """A provider that accepts every job, and fails it in a way that may be retried."""
    stage, numbers = Stage(installation, server), itertools.count()
    server.on("POST /jobs", lambda request: Answer(202, {"id": f"any-{next(numbers)}"}))
    server.otherwise = fails("BUSY")
    stage.define(cost=cost)
    return stage


def answers(client):
    with contextlib.suppress(httpx.TransportError):
        return client.get("/healthz").status_code == 200
    return False


def test_no_budget_is_passed_by_submits_and_retries_at_once(installation):
    with contextlib.ExitStack() as stack:
        first_worker, port = installation.worker(), free_port()
        for command in (["worker"], ["web", "--port", str(port)]):
            process = installation.spawn(*command)
            stack.callback(process.wait, 30)
            stack.callback(process.terminate)
        servers = [stack.enter_context(contextlib.closing(ScriptedServer())) for _ in range(3)]
        one, other = (failing_provider(installation, server, PRICE) for server in servers[:2])
        capped = failing_provider(installation, servers[2], PRICE | {"budget": "9/month"})
        secret = installation.cli("token", "create", one.name, "--role", "client", "--budget", "15/month").stdout
        secret = secret.split()[-1]
        second = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False, verify=False)
        webs = [installation.http, stack.enter_context(second)]
        wait_for(lambda: answers(second) and installation.worker() != first_worker, "the other processes", 90)

        def at_once(token, requests):
            """Sends the requests through both web processes, and returns the replies' bodies."""

            def post(number, request):
                path, body = request
                web = webs[number // 2 % 2]
                return web.post(f"/api/v1/tasks{path}", json=body, headers={"Authorization": f"Bearer {token}"}).json()

            with ThreadPoolExecutor(len(requests)) as pool:
                return list(pool.map(post, itertools.count(), requests))

        def submits(stages, count):
            return [("", {"provider": stage.name, "input": {}}) for stage in stages] * count

        def failed_first(token, requests):
            """Runs these tasks until they fail, and returns a retry or a resubmit for each."""
            tasks = [one.until(reply["id"], status="failed")["id"] for reply in at_once(token, requests)]
            return [(f"/{task}/{'retry' if at % 3 else 'resubmit'}", {}) for at, task in enumerate(tasks)]

        keep_clear_of_midnight(120)
        again = failed_first(secret, submits([one, other], 4))
        replies = at_once(secret, again + submits([one, other], 4))
        assert Counter(reply.get("code") for reply in replies) == {None: 7, "over_budget": 9}

        admin = installation.token("admin")
        again = failed_first(admin, submits([capped], 4))
        tasks = [reply["id"] for reply in at_once(admin, again + submits([capped], 12))]

        def held():
            return [task for task in map(capped.get, tasks) if task["status"] != "failed" and task["held"] == "budget"]

        wait_for(lambda: len(servers[2].submits) >= 9 and len(held()) == 11, "the budget to hold the rest")
        wait_for(lambda: len(servers[0].submits) + len(servers[1].submits) >= 15, "the token's tasks to be sent")
        for stage in (one, other, capped):
            stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": True, "reads": True})
    assert (len(servers[0].submits) + len(servers[1].submits), len(servers[2].submits)) == (15, 9)
