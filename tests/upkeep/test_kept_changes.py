"""A restore over a live installation. Rolling back stands for loading the backup."""

from contextlib import contextmanager
from types import SimpleNamespace

from django.db import transaction
from django.utils import timezone

from tasks_app.accounts import tokens, users
from tasks_app.common.encryption import decrypt
from tasks_app.common.money import ONE
from tasks_app.files import sharing
from tasks_app.models import AuditEntry, Installation, Provider, ResultFile, Token, Webhook
from tasks_app.notify.webhooks import manage
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import budgets, restores
from tasks_app.upkeep import erasure, kept_changes
from tasks_app.upkeep.stand_ins import LOST_URL_ENDING
from tests.integrations.test_webhooks import subscribe
from tests.support.caller import KEYED_SUBMIT
from tests.support.installation import PASSWORD
from tests.support.limited import LimitedProvider
from tests.support.script import succeeds
from tests.upkeep.test_backup import run
from tests.upkeep.test_erasure import PRIVATE, tables_with


@contextmanager
def since_the_backup(world):
    world.skip(100)
    taken_at, restored = timezone.now(), SimpleNamespace()
    with transaction.atomic():
        yield restored
        live = kept_changes.read(Installation.current().uid, taken_at)
        transaction.set_rollback(True)
    restored.spent = kept_changes.keep_spending(live)
    restores.after_restoring_a_backup(taken_at)
    restored.kept = kept_changes.keep_revocations(live)


def test_access_that_was_taken_away_stays_so_and_none_that_was_given_does(world):
    world.define()
    made = {name: tokens.create_token(COMMAND_LINE, name, "client", budget="9/day") for name in "abcd"}
    people = {name: users.create_user(COMMAND_LINE, name, "operator", PASSWORD) for name in "wxyz"}
    with since_the_backup(world):
        tokens.revoke(COMMAND_LINE, made["a"][0])
        replacement = tokens.replace_secret(COMMAND_LINE, made["b"][0])
        tokens.change_limits(COMMAND_LINE, made["c"][0], ["acme"], "2/day")
        tokens.change_limits(COMMAND_LINE, made["d"][0], [], "")
        users.set_active(COMMAND_LINE, people["w"], False)
        users.set_password(COMMAND_LINE, people["x"], "another-long-password")
        users.set_role(COMMAND_LINE, people["y"], "support")
        users.set_role(COMMAND_LINE, people["z"], "admin")
    secrets = [made["a"][1], made["b"][1], replacement]
    assert [bool(Token.authenticate(secret)) for secret in secrets] == [False, False, True]
    limits = Token.objects.filter(name__in="cd").order_by("name").values_list("providers", "budget")
    assert list(limits) == [(["acme"], "2/day"), ([], "9/day")]
    w, x, y, z = map(users.user_named, "wxyz")
    assert (w.is_active, x.check_password(PASSWORD), y.role, z.role) == (False, False, "support", "operator")
    assert AuditEntry.objects.filter(action="token.revoked").count() == 1


def test_revoked_links_replaced_secrets_and_erasures_stay(world):
    subscribe(world)
    world.define()
    world.script.otherwise = succeeds()
    erased, shared = world.submit({"prompt": PRIVATE}), world.submit()
    world.run(5)
    file = ResultFile.objects.create(
        task=world.row(shared), provider=Provider.objects.get(), attempt=1, number=0, name="a"
    )
    revoked, in_force = (sharing.make_link(COMMAND_LINE, file, 3600)[1] for _ in range(2))
    with since_the_backup(world):
        sharing.revoke_links(COMMAND_LINE, file, file.links.filter(pk=revoked.pk))
        manage.rotate_secret(COMMAND_LINE, Webhook.objects.get().name)
        secret = Webhook.objects.get().encrypted_secret
        erasure.start(COMMAND_LINE, erasure.preview(COMMAND_LINE, "id", [erased]), "request 12")
    world.run(1)
    assert (list(file.links.all()), Webhook.objects.get().encrypted_secret) == ([in_force], secret)
    assert tables_with(PRIVATE) == set() and not world.row(shared).erased_at


def test_a_webhook_that_was_handed_to_one_client_does_not_get_everyones_tasks(world):
    url = "http://127.0.0.1:9/events"
    tokens.create_token(COMMAND_LINE, "old-team", "client")
    for name in "abc":
        manage.save(COMMAND_LINE, name, url, [], "")
    with since_the_backup(world):
        tokens.create_token(COMMAND_LINE, "new-team", "client")
        manage.save(COMMAND_LINE, "a", f"{url}/a", [], "old-team")
        manage.save(COMMAND_LINE, "b", f"{url}/b", [], "new-team")
        manage.save(COMMAND_LINE, "c", url, [], "", paused=True)
    webhooks = Webhook.objects.order_by("name").values_list("url", "token__name", "paused")
    assert list(webhooks) == [(f"{url}/a", "old-team", False), (url, None, True)]


def test_a_url_that_a_restore_without_the_key_has_lost_comes_back_with_the_key(world):
    url = "http://127.0.0.1:9/events"
    manage.save(COMMAND_LINE, "a", url, [], "")
    with since_the_backup(world):
        Webhook.objects.update(url=f"https://a{LOST_URL_ENDING}")
        manage.rotate_secret(COMMAND_LINE, "a")
    assert Webhook.objects.get().url == url


def test_nothing_is_sent_again_at_a_provider_whose_key_has_changed(world):
    world.script = LimitedProvider()
    world.define(submit=KEYED_SUBMIT)
    task = world.submit()
    with since_the_backup(world):
        world.define(submit=KEYED_SUBMIT, secret="sk-of-another-account")
        world.run(10)
    world.run(60)
    assert (world.state(task), len(world.script.submits)) == ("pending submit_uncertain", 1)
    assert decrypt(Provider.objects.get().encrypted_secret) == "sk-of-another-account"


def test_budgets_count_what_was_spent_since_and_each_task_once(world):
    world.script = LimitedProvider()
    world.define(submit=KEYED_SUBMIT, cost={"prices": {"*": "1"}})
    world.token("client")
    Token.objects.filter(name="client").update(budget="10/month")
    world.submit(role="client")
    with since_the_backup(world) as restored:
        for _ in range(3):
            world.submit(role="client")
        world.run(10)
    world.run(10)
    assert (restored.spent, budgets.payer_usage("token:client", timezone.now()).used) == (3 * ONE, 4 * ONE)


def test_the_command_keeps_a_revocation_through_two_restores(template, tmp_path):
    with template.copy_to(tmp_path) as installation:
        run(installation, "backup", tmp_path / "backup.zip")
        run(installation, "token", "revoke", "client")
        for _ in range(2):
            assert "- the token client" in run(installation, "restore", "--replace", tmp_path / "backup.zip")
        assert installation.query("SELECT name FROM tasks_app_token WHERE revoked_at IS NOT NULL") == [("client",)]
