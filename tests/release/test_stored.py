"""What each release wrote still opens whole: its database, and its backup. store.py makes them."""

import gzip
import json
import os
import shutil
import socket
import sqlite3
from contextlib import closing, nullcontext
from datetime import datetime

import environ
import pytest
from click import ClickException
from django.apps import apps
from django.conf import global_settings
from django.db import connection, connections, transaction
from django.utils.module_loading import import_string

from dashboard.commands.startup import migrate
from tasks_app import models
from tasks_app.accounts.tokens import replace_secret
from tasks_app.background import runner
from tasks_app.common.encryption import decrypt, fingerprint
from tasks_app.config.samples import samples_of
from tasks_app.db.schema import Migrations, apply_only, use_database
from tasks_app.providers.account import account_of
from tasks_app.providers.definition import Definition
from tasks_app.review.report import Proposal
from tasks_app.review.runs import report_of
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.sandbox import setup
from tasks_app.upkeep import archive
from tests.access.scene import content_of
from tests.release.store import STORED
from tests.support.caller import INPUT
from tests.support.postgres import new_database
from tests.support.script import Answer, succeeds

pytestmark = pytest.mark.slow

RENAMED = {
    "tasks_app_traffic": "tasks_app_providerstate",
    "tasks_app_turn": "tasks_app_callslot",
    "tasks_app_intakekey": "tasks_app_idempotencykey",
}


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def facts(release, world, settings):
    facts = json.loads((release / "facts.json").read_text())
    settings.SECRET_KEY, settings.PASSWORD_HASHERS = facts["key"], global_settings.PASSWORD_HASHERS
    world.clock.move_to(datetime.fromisoformat(facts["at"]), tick=False)
    return facts


@pytest.fixture
def empty_database(world, tmp_path):
    """In place of the tests' own."""
    usual = connections.settings["default"]
    if connection.vendor == "sqlite":
        use_database(usual | {"NAME": tmp_path / "longwatch.sqlite3"})
    else:
        use_database(environ.Env.db_url_config(new_database(os.environ["LONGWATCH_DATABASE_URL"])))
    yield
    use_database(usual)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="the file is SQLite's")
def test_the_database_opens_whole(release, facts, world, empty_database, caplog, settings):
    for rest in release.glob("folder.zip"):
        shutil.unpack_archive(rest, settings.DATA_DIR)
    connection.settings_dict["NAME"].write_bytes(gzip.decompress((release / "longwatch.sqlite3.gz").read_bytes()))
    migrate()
    assert_whole(facts, world)
    assert_pages_render(facts, world)
    assert_a_repeat_is_known(world)
    assert_work_goes_on(facts, world, caplog)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="the file is SQLite's")
@pytest.mark.parametrize("release", [STORED / "0.1.0"], ids=["0.1.0"])
def test_the_demo_is_still_known(release, facts, world, empty_database):
    file = connection.settings_dict["NAME"]
    file.write_bytes(gzip.decompress((release / "longwatch.sqlite3.gz").read_bytes()))
    with closing(sqlite3.connect(file)) as old, old:
        old.execute("UPDATE tasks_app_provider SET is_demo = (name = 'acme')")
        old.execute("UPDATE tasks_app_pollingprofile SET is_demo = (name = 'acme')")
    migrate()
    assert models.Provider.objects.filter(name="acme", **setup.PROVIDER_COLUMNS).exists()
    assert models.PollingProfile.objects.get(managed_by=setup.MANAGER).name == "acme"

    world.client.cookies["longwatch_session"] = facts["session"]
    assert "Remove demo" in world.client.get("/").text
    assert "Demo data" not in world.client.post("/demo/remove/", follow=True).text
    assert not models.Provider.objects.filter(name="acme").exists()


@pytest.mark.skipif(connection.vendor != "sqlite", reason="the file is SQLite's")
@pytest.mark.parametrize("release", [STORED / "0.1.0"], ids=["0.1.0"])
def test_a_recheck_that_failed_is_marked_for_erasure(release, empty_database):
    file = connection.settings_dict["NAME"]
    file.write_bytes(gzip.decompress((release / "longwatch.sqlite3.gz").read_bytes()))
    with closing(sqlite3.connect(file)) as old, old:
        old.execute("UPDATE tasks_app_decision SET action = 'recheck', explanation = 'Nothing has changed.'")
        old.execute("UPDATE tasks_app_decision SET explanation = 'The read failed: HTTP 503.' WHERE id = 1")
    migrate()
    marks = dict(models.Decision.objects.values_list("explanation", "read_failed"))
    assert marks == {"The read failed: HTTP 503.": True, "Nothing has changed.": False}


def test_the_first_releases_database_is_not_migrated_under_its_running_poller(world, empty_database):
    apply_only(archive.check(STORED / "0.1.0" / "backup.zip").migrations)
    migrations = Migrations()
    (station,) = [model for model in migrations.models_after(migrations.applied) if model.__name__ == "Station"]
    station.objects.create(name="old", host=socket.gethostname(), pid=os.getpid(), beat_at=models.clock.now())
    with pytest.raises(ClickException, match="Stop it first"):
        migrate()


def test_the_backup_is_restored_whole(release, facts, world, empty_database, caplog):
    manifest = archive.check(release / "backup.zip")
    assert manifest.key_fingerprint == fingerprint(facts["key"])
    as_the_command_does = nullcontext() if connection.vendor == "sqlite" else transaction.atomic()
    with archive.with_files_put_back(release / "backup.zip", manifest), as_the_command_does:
        archive.load(release / "backup.zip", manifest)
    assert_whole(facts, world)
    assert_a_repeat_is_known(world)
    assert_work_goes_on(facts, world, caplog)


def assert_whole(facts, world):
    rows = {
        model._meta.db_table: list(model._base_manager.all()) for model in apps.get_models() if not model._meta.proxy
    }
    assert [table for table, count in facts["rows"].items() if len(rows[RENAMED.get(table, table)]) < count] == []

    sealed = [
        value for table in rows.values() for row in table for name, value in vars(row).items() if "encrypted" in name
    ]
    assert facts["secret"] in list(map(decrypt, sealed))
    for task in models.Task.objects.filter(status="pending").exclude(account_digest=""):
        assert task.account_digest == account_of(task.provider).digest  # or it could not be sent again
    assert all(Definition.model_validate_json(version.document) for version in models.ProviderVersion.objects.all())
    assert all(version.values for version in models.ProfileVersion.objects.all())
    assert sum(len(samples_of(provider)) for provider in models.Provider.objects.all())
    assert all(report_of(review).answers for review in models.Review.objects.all())
    assert all(Proposal.model_validate_json(change.document) for change in models.Change.objects.all())
    assert all(callable(import_string(job.function)) for job in models.Job.objects.all())

    for uid, then in facts["tasks"].items():
        now = world.get(uid, token=facts["token"])
        assert {name: now[name] for name in then} == then
    for path, content in facts.get("files", {}).items():
        assert content_of(world.api("GET", path, token=facts["token"])) == content.encode()
    found = world.ok("GET", "/tasks?q=RÖSSE", token=facts["token"])["items"]
    assert [task["reference"] for task in found] == ["Größe-7"]


def assert_pages_render(facts, world):
    assert models.User.objects.get(username="admin").check_password(facts["password"])
    world.client.cookies["longwatch_session"] = facts["session"]
    pages = "/ /tasks/ /tasks/uncertain/ /lookup/ /alerts/ /alerts/channels/ /audit/ /retention/ /checklist/changes/"
    pages += " /spend/"
    of_each = {
        models.Task: "/tasks/{0.uid}/",
        models.Provider: "/providers/{0.name}/ /providers/{0.name}/edit/ /providers/{0.name}/versions/",
        models.PollingProfile: "/profiles/{0.name}/",
        models.Review: "/checklist/reviews/{0.pk}/",
        models.BulkRun: "/tasks/bulk/{0.pk}/",
        models.Batch: "/batches/{0.uid}/",
        models.Webhook: "/webhooks/{0.name}/",
        models.Erasure: "/erasures/{0.pk}/",
        models.Token: "/tokens/{0.pk}/",
        models.User: "/users/{0.pk}/",
    }
    pages += "".join(f" {paths.format(row)}" for model, paths in of_each.items() for row in model.objects.all())
    assert [path for path in pages.split() if world.client.get(path).status_code != 200] == []

    lists = [f"/tasks/{uid}/{kind}" for uid in facts["tasks"] for kind in ("polls", "decisions")]
    for path in ["/tasks", "/events?limit=500", "/alerts", "/webhooks", *lists]:
        world.ok("GET", path, token=facts["token"])


def assert_a_repeat_is_known(world):
    """The story's first request had an Idempotency-Key, and retention has since deleted its task."""
    caller = models.Token.objects.get(pk=models.IdempotencyKey.objects.get().caller.removeprefix("token "))
    options = {"token": replace_secret(COMMAND_LINE, caller), "headers": {"Idempotency-Key": "order-1"}}
    answers = [world.api("POST", "/tasks", {"provider": world.name, "input": it}, **options) for it in (INPUT, {})]
    assert [answer.json()["code"] for answer in answers] == ["task_deleted", "idempotency_key_reused"]


def assert_work_goes_on(facts, world, caplog):
    assert models.Job.objects.exists()
    world.script.on("POST /jobs", Answer(202, {"id": "sent-by-a-later-version"}))
    world.script.otherwise = succeeds()
    world.run(400)
    assert [task.flag_names for task in models.Task.objects.filter(status__in=UNFINISHED)] == [["submit_uncertain"]]
    assert world.state(facts["unsent"]) == "succeeded"
    assert [sent.headers["authorization"] for sent in world.script.submits] == [f"Bearer {facts['secret']}"]
    assert not models.ErasureItem.objects.exists()
    assert not runner.due_jobs().exists()
    assert "job_failed" not in caplog.messages
