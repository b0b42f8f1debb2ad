"""What a backup gives away, a restore without the key, and rotations."""

import json
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest
from django.apps import apps

from tasks_app.common.encryption import is_under_the_secret_key
from tasks_app.models import Provider
from tasks_app.upkeep import rotation
from tests.integrations.test_webhooks import subscribe
from tests.release.store import STORED
from tests.support.caller import KEYED_SUBMIT, SECRET
from tests.support.installation import PASSWORD, Installation, Stage
from tests.support.machine import wait_for
from tests.support.script import HANG_UP, Answer, says, succeeds
from tests.support.server import ScriptedServer
from tests.upkeep.test_backup import pause, refusal, run, stop, successor_of
from tests.upkeep.test_restores import keyed, lost_time, order, restore  # noqa: F401

pytestmark = pytest.mark.slow

PUBLIC = {"LONGWATCH_PUBLIC_URL": "http://127.0.0.1:9"}
NEW_KEY = "a-new-key-" * 6


def rotate(settings):
    settings.SECRET_KEY, settings.OLD_SECRET_KEYS = NEW_KEY, [settings.SECRET_KEY]
    rotation.finish()
    settings.OLD_SECRET_KEYS = []


def test_a_rotation_knows_every_encrypted_column():
    found = {(model, field.name) for model in apps.get_models() for field in model._meta.fields}
    known = {(model, column) for model, columns in rotation.ENCRYPTED_COLUMNS.items() for column in columns}
    assert {(model, name) for model, name in found if "encrypted" in name} == known


def test_a_submit_in_doubt_is_sent_again_after_a_rotation(world, settings):
    subscribe(world)
    world.script.on("POST /jobs", HANG_UP, Answer(202, {"id": "job-1"}))
    task = world.play(succeeds(), submit=KEYED_SUBMIT)
    world.run(0)
    rotate(settings)
    world.run(60)
    first, second = world.script.submits
    assert (world.state(task), second.headers) == ("succeeded", first.headers)
    assert rotation.to_enter_again() == []


def test_a_request_that_a_restore_lost_is_not_paid_for_again_after_a_rotation(world, keyed, settings):  # noqa: F811
    with lost_time(world):
        order(world, 1)
        world.run(10)
    rotate(settings)
    restore(world)
    task = order(world, 1)
    world.run(10)
    assert (world.state(task), len(keyed.jobs)) == ("succeeded", 1)


def test_a_rotation_that_is_cut_short_leaves_every_secret_open(world, settings):
    task = world.play(succeeds())
    settings.SECRET_KEY, settings.OLD_SECRET_KEYS = NEW_KEY, [settings.SECRET_KEY]
    world.run(5)
    assert (world.state(task), rotation.is_unfinished()) == ("succeeded", True)
    rotation.finish()
    assert is_under_the_secret_key(Provider.objects.get().encrypted_secret) and not rotation.is_unfinished()


def log_in(installation, name=None):
    installation.http.get("/login/")
    token = installation.http.cookies["longwatch_csrf"]
    form = {"username": name or installation.user("admin"), "password": PASSWORD, "csrfmiddlewaretoken": token}
    return installation.http.post("/login/", data=form).cookies.get("longwatch_session")


@pytest.fixture(scope="module")
def old(template, tmp_path_factory):
    """Stopped. Since its backup it has sent a task that was waiting, and taken a request with an Idempotency-Key."""
    with closing(ScriptedServer()) as server, template.copy_to(tmp_path_factory.mktemp("keys")) as installation:
        installation.environment |= PUBLIC
        stage = Stage(installation.start(), server)
        hook = stage.define(submit=KEYED_SUBMIT, hook={"id": "body.id"})["hook_url"]
        server.job(1, says("running", webhook=hook))
        server.otherwise = succeeds()
        running = stage.submit()
        stage.until(running, status="running")
        path = "/events/in-its-path?key=in-its-query"
        server.on(f"POST {path}", Answer(404, f"Cannot POST {path}".encode()))
        webhook = stage.ok("PUT", "/webhooks/shop", {"url": f"{server.url}{path}"})
        key = (installation.folder / "data" / "secret.key").read_text()
        secrets = [key, SECRET, hook.rpartition("/")[2], webhook["secret"], log_in(installation)]
        log_in(installation, name="typed-in-the-wrong-field")
        secrets += ["in-its-path", "in-its-query", "typed-in-the-wrong-field"]
        pause(stage, True)
        unsent, file = stage.submit(), installation.folder / "backup.zip"
        wait_for(lambda: "Cannot POST" in str(stage.ok("GET", "/webhooks/shop/deliveries")), "a refused delivery")
        said = run(installation, "backup", file)
        pause(stage, False)
        stage.until(unsent, status="succeeded")
        stage.until(order(stage, "lost"), status="succeeded")
        stop(installation)
        yield SimpleNamespace(**locals())


def test_a_backup_holds_no_secret_and_says_where_the_key_is(old):
    with zipfile.ZipFile(old.file) as backup:
        everything = b"".join(map(backup.read, backup.namelist())).decode()
    assert "/hooks/" in everything
    assert [secret for secret in old.secrets if secret in everything] == []
    key_file = str(old.installation.folder / "data" / "secret.key")
    assert key_file in old.said and key_file in old.installation.log()


def test_a_restore_without_the_key_says_what_to_enter_again_and_pays_for_nothing_twice(old, own_installation):
    own_installation.environment |= PUBLIC
    assert "not on this machine" in run(own_installation, "restore", "--check", old.file)
    said = run(own_installation, "restore", old.file)
    assert "opens none" in refusal(own_installation, "backup", own_installation.folder / "useless.zip")
    assert f"longwatch provider set-secret {old.stage.name}" in said and "The URL of the webhook shop" in said
    old.server.job(1, succeeds())
    paid = {sent.headers["idempotency-key"] for sent in old.server.submits}
    stage = successor_of(old, own_installation)
    pause(stage, False)
    hook = stage.define(submit=KEYED_SUBMIT, hook={"id": "body.id"})["hook_url"]
    stage.until(old.running, status="succeeded")
    stage.until(old.unsent, "submit_uncertain")
    stage.until(order(stage, "lost"), status="succeeded")
    assert {sent.headers["idempotency-key"] for sent in old.server.submits} == paid
    with zipfile.ZipFile(old.file) as backup:
        assert hook.rpartition("/")[2].encode() not in backup.read("manifest.json")


def test_a_backup_from_before_two_rotations_is_restored_under_the_newest_key(old):
    installation, data = old.installation, old.installation.folder / "data"
    assert "Secrets encrypted again: 2" in run(installation, "key", "rotate")
    second = (data / "secret.key").read_text().strip()
    assert (data / "secret.key.old").read_text().split() == [old.key] != [second]

    installation.environment["LONGWATCH_SECRET_KEY"] = second
    assert "LONGWATCH_OLD_SECRET_KEYS" in refusal(installation, "key", "rotate")
    installation.environment |= {"LONGWATCH_SECRET_KEY": NEW_KEY, "LONGWATCH_OLD_SECRET_KEYS": second}
    assert "Secrets encrypted again: 2" in run(installation, "key", "rotate")
    assert "entered again:" not in run(installation, "restore", "--replace", old.file)

    (data / "secret.key.old").unlink()
    installation.environment |= {"LONGWATCH_SECRET_KEY": second, "LONGWATCH_OLD_SECRET_KEYS": ""}
    assert "has been replaced" in refusal(installation, "worker")  # a machine that was forgotten
    installation.environment["LONGWATCH_SECRET_KEY"] = NEW_KEY
    stage = successor_of(old, installation)
    pause(stage, False)
    stage.until(old.unsent, status="succeeded")
    assert old.server.submits[-1].headers == old.server.submits[1].headers
    assert stage.ok("GET", f"/providers/{stage.name}")["hook_url"] == old.hook
    assert stage.ok("GET", "/webhooks/shop")["url"] == old.webhook["url"]
    assert installation.http.get("/").status_code == 302  # the session has ended


@pytest.mark.parametrize("environment", [{}, {"LONGWATCH_SECRET_KEY": NEW_KEY}], ids=["file", "variable"])
def test_a_backup_that_holds_its_key_needs_no_other(tmp_path, environment):
    with Installation(tmp_path, **environment) as installation:
        said = run(installation, "restore", STORED / "0.1.0" / "backup.zip")
        assert "entered again:" not in said and ("key rotate" in said) == (not environment)
        key = json.loads((STORED / "0.1.0" / "facts.json").read_text())["key"]
        assert environment or (tmp_path / "data" / "secret.key").read_text().strip() == key
        assert installation.query("SELECT count(*) FROM django_session") == [(0,)]
