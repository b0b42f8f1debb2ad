"""The auth kinds that trade a secret for a token."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tasks_app.models import Payload
from tasks_app.net import access_tokens
from tasks_app.net.client import HttpClient, NoReply
from tasks_app.providers.auth import stored_form
from tasks_app.providers.definition import Auth, Definition
from tasks_app.rules.statuses import Outcome
from tasks_app.tasks.calls import perform_now
from tests.files.samples import FETCHED
from tests.providers.vendors.identity import CLIENT_SECRET, EMAIL, Identity, key_file, pem_of, rsa_key
from tests.support.caller import DEFINITION
from tests.support.machine import wait_for
from tests.support.script import HANG_UP, Answer, says, succeeds

LOOPBACK = "http://127.0.0.1:9"
GOOGLE = Definition(base_url=LOOPBACK, auth=Auth(kind="google"), read=DEFINITION["read"])


@pytest.fixture(autouse=True)
def no_tokens_yet():
    access_tokens._cache_for.cache_clear()


def oauth2(token_url):
    return {"kind": "oauth2", "token_url": token_url, "client_id": "app-1", "scope": "jobs"}


@pytest.fixture(params=["oauth2", "google"])
def keys(request, world):
    url = f"{world.script.url}/token"
    if request.param == "google":
        return {"auth": {"kind": "google"}, "secret": key_file(url)}
    return {"auth": oauth2(url), "secret": CLIENT_SECRET}


def tokens_on(requests):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in requests]


def test_a_token_is_reused_and_then_renewed_before_it_expires(world, keys):
    identity = Identity(world.script, lifetime="600")
    world.play(says("running"), **keys)
    world.run(590)
    reads = world.script.reads()
    assert len(identity.issued) == 2
    assert tokens_on(reads) == [identity.issued[read.at >= 360] for read in reads]
    if keys["auth"]["kind"] == "google":
        claims = identity.asked[0]
        assert (claims["iss"], claims["scope"]) == (EMAIL, "https://www.googleapis.com/auth/cloud-platform")
    else:
        assert identity.asked[0] == {"grant_type": "client_credentials", "client_id": "app-1", "scope": "jobs"}


def test_a_401_gets_a_new_token_and_stays_on_the_record(world, keys):
    identity = Identity(world.script)
    task = world.play(says("running"), says("running"), Answer(401, {}), succeeds(), **keys)
    world.run(30)
    assert world.state(task) == "succeeded"
    assert tokens_on(world.script.reads()) == [identity.issued[0]] * 3 + [identity.issued[1]]
    assert [poll["http_status"] for poll in world.rows(task, "polls")] == [200, 200, 401, 200]


def test_tokens_that_are_always_refused_are_not_asked_for_at_every_call(world, keys):
    identity = Identity(world.script)
    world.script.on("POST /jobs", Answer(401, {}))
    world.define({"initial_delay": 0.1, "max_delay": 0.1}, **keys)
    world.submit()
    world.run(3)
    assert len(world.script.submits) > 20
    assert len(identity.issued) == 2


@pytest.mark.parametrize(
    "trouble",
    [HANG_UP, Answer(delay=999), Answer(500, b"Oops"), Answer(400, {}), Answer(body={"access_token": "two\nlines"})],
)
def test_a_failed_token_call_means_that_nothing_was_sent(world, trouble):
    identity = Identity(world.script)
    world.script.on("POST /token", trouble, identity.answer)
    task = world.play(succeeds(), auth=oauth2(identity.url), secret=CLIENT_SECRET)
    world.run()
    assert (world.state(task), world.script.submits) == ("pending", [])
    world.run(30)
    assert (world.state(task), len(world.script.submits)) == ("succeeded", 1)


def test_a_submit_that_waited_long_for_its_token_is_not_sent_past_its_lease(world):
    world.script.on("POST /token", Answer(body={"access_token": "a-slow-token"}, delay=30))
    task = world.play(succeeds(), auth=oauth2(f"{world.script.url}/token"), secret=CLIENT_SECRET)
    world.run()
    assert (world.state(task), world.script.submits) == ("pending", [])
    world.run(10)
    assert (world.state(task), len(world.script.submits)) == ("succeeded", 1)


def test_a_read_and_its_token_call_share_one_timeout(world):
    world.script.on("POST /token", Answer(body={"access_token": "a-slow-token"}, delay=7))
    world.define(auth=oauth2(f"{world.script.url}/token"), secret=CLIENT_SECRET)
    world.script.job(1, Answer(delay=999))
    world.watch("job-1")
    world.record(*map(perform_now, world.claim()))
    assert world.elapsed == 10


def test_a_refusal_is_explained_without_the_secret(world, keys):
    def echo(request):
        return Answer(400, {"error": "invalid_grant", "error_description": request.content.decode()})

    world.script.on("POST /token", echo)
    world.define(**keys)
    task = world.watch("job-1")
    world.run()
    [poll] = world.rows(task, "polls")
    assert "HTTP 400: invalid_grant" in poll["error"]
    assert "=[secret]" in poll["error"]
    assert world.script.reads() == []


def test_an_echoed_token_is_masked_and_only_a_token_is_put_back(world, keys):
    identity = Identity(world.script)

    def accept(request):
        [token] = tokens_on([request])
        return Answer(body={"id": "job-1", "url": f"{world.script.url}/jobs/job-1?token={token}"})

    world.script.on("POST /jobs", accept)
    world.script.on("GET /jobs/job-1?token=access-token-0001", lambda request: says("succeeded", seen=request.headers))
    submit = DEFINITION["submit"] | {"keep": {"url": "body.url"}}
    world.define(submit=submit, read={"url_from": "kept.url", "status": "body.status"}, **keys)
    task = world.submit()
    world.run(5)
    assert world.state(task) == "succeeded"
    stored = "".join(payload.text for payload in Payload.objects.all()) + json.dumps(world.row(task).kept)
    assert "[secret]" in stored
    assert identity.issued[0] not in stored


def test_a_new_secret_is_used_at_once(world):
    identity = Identity(world.script)
    task = world.play(says("running"), auth=oauth2(identity.url), secret=CLIENT_SECRET)
    world.run(2)
    world.define(auth=oauth2(identity.url), secret="another-secret")
    world.run(5)
    assert "invalid_client" in world.rows(task, "polls")[-1]["error"]


@pytest.mark.parametrize(
    ("auth", "kept"),
    [
        (oauth2(f"{LOOPBACK}/another-path"), True),
        (oauth2("http://127.0.0.1:10/token"), False),
        ({"kind": "header"}, False),
    ],
)
def test_the_secret_does_not_follow_a_token_url_to_a_new_origin(world, auth, kept):
    world.define(auth=oauth2(f"{LOOPBACK}/token"), secret=CLIENT_SECRET)
    assert world.define(auth=auth, secret=None)["has_secret"] is kept


def test_a_bad_key_file_is_refused_at_save(world):
    table = DEFINITION | {"base_url": LOOPBACK, "auth": {"kind": "google"}, "secret": "AIza-an-api-key"}
    response = world.api("PUT", "/providers/acme", table)
    assert response.status_code == 422
    assert response.json()["message"].startswith("secret: must be the whole of a service account's key file")
    assert "AIza" not in response.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"type": "authorized_user"}, "key file of a service account"),
        ({"type": "external_account"}, "key file of a service account"),
        ({"client_email": None}, "no client_email"),
        ({"private_key": 7}, "no private_key"),
        ({"private_key": pem_of(rsa_key())[:900]}, "private_key is damaged"),
        ({"private_key": pem_of(ec.generate_private_key(ec.SECP256R1()))}, "not an RSA key"),
        ({"token_uri": "file:///tmp/token"}, "token_uri must start with http"),
        ({"token_uri": "http://169.254.0.7/token"}, "token_uri is a link-local"),
    ],
    ids=range(8),
)
def test_what_is_wrong_with_a_key_file_is_named(changes, cause):
    text = json.dumps(json.loads(key_file(LOOPBACK)) | changes)
    with pytest.raises(ValueError, match=cause):
        stored_form(text, GOOGLE)


def test_a_key_file_is_the_same_key_however_it_was_saved():
    text = key_file(LOOPBACK)
    assert stored_form("\ufeff" + text.replace("\n", "\r\n"), GOOGLE) == stored_form(
        json.dumps(json.loads(text)), GOOGLE
    )


async def ask(server, seconds=30):
    async with HttpClient() as outbound:
        return await access_tokens.access_token_for(
            1, Auth(**oauth2(f"{server.url}/token")), CLIENT_SECRET, outbound, seconds
        )


def test_one_token_call_serves_many_calls_on_many_threads(server):
    release, waiting = threading.Event(), threading.Barrier(5)
    server.on("POST /token", Answer(body={"access_token": "shared"}, release=release))

    async def many():
        calls = [asyncio.create_task(ask(server)) for _ in range(10)]
        await asyncio.sleep(0)
        await asyncio.to_thread(waiting.wait)
        return [grant.token for grant in await asyncio.gather(*calls)]

    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(asyncio.run, many()) for _ in range(4)]
        waiting.wait()
        with pytest.raises(NoReply, match="no token came within"):  # one who gives up leaves the rest waiting
            asyncio.run(ask(server, 0.05))
        release.set()
    assert [result.result() for result in results] == [["shared"] * 10] * 4
    assert len(server.seen) == 1


def test_an_interrupted_token_call_frees_those_who_wait_for_it(server):
    server.on("POST /token", Answer(delay=999), Answer(body={"access_token": "second"}))

    async def story():
        first, second = asyncio.create_task(ask(server)), asyncio.create_task(ask(server))
        await asyncio.to_thread(wait_for, lambda: server.seen)
        first.cancel()
        with pytest.raises(NoReply) as caught:
            await second
        return caught.value.outcome, (await ask(server)).token

    assert asyncio.run(story()) == (Outcome.NO_CONNECTION, "second")


def test_a_download_that_gets_a_401_gets_a_new_token(world, keys):
    identity = Identity(world.script)
    video = Answer(200, b"\0\xff", {"Content-Type": "video/mp4"})
    world.script.on(
        "GET /jobs/job-1/content",
        video,
        lambda request: Answer(401, {}) if tokens_on([request]) == identity.issued[:1] else video,
    )
    task = world.play(says("succeeded"), **FETCHED, **keys)
    world.run(30)
    assert world.file_states(task) == ["kept"]
