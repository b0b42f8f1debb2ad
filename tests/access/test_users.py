import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from django.db import connection

from dashboard.cli import main
from tasks_app.accounts import tokens, users
from tasks_app.common.errors import Forbidden, Refused
from tasks_app.models import AuditEntry, Token, User
from tasks_app.rules.roles import COMMAND_LINE
from tests.access.people import PASSWORD, browser_of, log_in, person
from tests.support.stamps import stamp_beside

NEW = "another long passphrase"


def add(admin, name, role="operator", password=PASSWORD, **more):
    return admin.post("/users/", {"name": name, "role": role, "password": password, "again": password} | more)


def change(admin, user, do, follow=False, **fields):
    shown = users.stamp(User.objects.get(pk=user.pk))
    return admin.post(f"/users/{user.pk}/", {"do": do, "stamp": shown, **fields}, follow=follow)


@pytest.mark.parametrize("spelling", ["Émile", " ÉMILE ", "\ufeffémile\u00a0", "e\u0301mile"])
def test_every_spelling_of_a_name_is_one_account(admin, spelling):
    assert add(admin, " Émile").status_code == 302
    again = add(admin, spelling)
    assert (again.status_code, User.objects.count()) == (422, 2)
    assert "already a user named émile" in again.text
    assert log_in(spelling) == 302


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "night shift"}, "with no spaces"),
        ({"name": "token:shop"}, "must be letters"),
        ({"name": "Longwatch"}, "own decisions"),
        ({"name": "x" * 151}, "longer than 150"),
        ({"password": "short"}, "too short"),
        ({"password": "password123"}, "too common"),
        ({"password": "xy" * 501}, "longer than 1000"),
        ({"again": "something else entirely"}, "passwords differ"),
        ({"role": "client"}, "valid choice"),
    ],
)
def test_a_bad_new_user_is_refused_with_the_cause_and_the_name_is_kept(admin, fields, cause):
    fields = {"name": "nights"} | fields
    page = add(admin, **fields)
    assert (page.status_code, User.objects.count()) == (422, 1)
    assert cause in page.text
    assert f'value="{fields["name"]}"' in page.text


def test_a_new_role_applies_to_a_session_that_is_open(admin):
    operator = browser_of("operator")
    assert operator.get("/users/").status_code == 403
    change(admin, person("operator"), "role", role="admin")
    assert operator.get("/users/").status_code == 200


def test_deactivating_ends_sessions_for_good_and_reactivating_allows_a_new_login(admin):
    active, dormant = browser_of("operator"), browser_of("operator")
    change(admin, person("operator"), "deactivate")
    assert (active.get("/").status_code, log_in("operator")) == (302, 200)
    change(admin, person("operator"), "reactivate")
    assert (dormant.get("/").status_code, log_in("operator")) == (302, 302)


def test_the_last_admin_stays_and_a_deactivated_one_does_not_count(admin):
    users.set_active(COMMAND_LINE, person("admin", "former"), False)
    entries = AuditEntry.objects.count()
    assert change(admin, person("admin"), "role", role="operator").status_code == 422
    [refusal] = change(admin, person("admin"), "deactivate", follow=True).context["messages"]
    assert "admin is the only admin" in refusal.message
    assert admin.get("/users/").status_code == 200
    assert AuditEntry.objects.count() == entries


def test_an_admin_can_step_down_once_there_is_another(admin):
    person("admin", "second")
    assert change(admin, person("admin"), "role", role="support").url == "/"
    assert admin.get("/users/").status_code == 403


def test_two_admins_who_remove_each_other_at_once_leave_one(transactional_db):
    first, second = person("admin", "first"), person("admin", "second")
    together = threading.Barrier(2)

    def attempt(function, *arguments):
        together.wait()
        try:
            function(*arguments)
        except Refused as refused:
            return refused.code
        finally:
            connection.close()
        return "done"

    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            User.objects.update(role="admin", is_active=True)
            first, second = User.objects.order_by("pk")
            demoting = pool.submit(attempt, users.set_role, first.actor, second, "support")
            deactivating = pool.submit(attempt, users.set_active, second.actor, first, False)
            assert {demoting.result(), deactivating.result()} == {"done", "last_admin"}
            assert User.objects.filter(role="admin", is_active=True).count() == 1


def test_only_an_admin_sets_another_persons_password(db):
    with pytest.raises(Forbidden):
        users.set_password(person("operator").actor, person("support"), NEW)


def test_a_password_set_by_an_admin_ends_that_persons_sessions(admin):
    operator = browser_of("operator")
    assert change(admin, person("operator"), "password", password=NEW, again=NEW).status_code == 302
    assert (operator.get("/").status_code, log_in("operator"), log_in("operator", NEW)) == (302, 200, 302)


def test_changing_ones_password_keeps_this_session_only(db):
    here, elsewhere = browser_of("support"), browser_of("support")
    form = {"password": NEW, "again": NEW}
    assert "is not right" in here.post("/password/", form | {"current": "a guess"}).text
    assert here.post("/password/", form | {"current": PASSWORD}).status_code == 302
    assert (here.get("/").status_code, elsewhere.get("/").status_code, log_in("support", NEW)) == (200, 302, 302)


def test_guessing_the_current_password_is_throttled(db):
    here, form = browser_of("support"), {"password": NEW, "again": NEW}
    for _ in range(5):
        here.post("/password/", form | {"current": "a guess"})
    assert here.post("/password/", form | {"current": PASSWORD}).status_code == 429
    assert person("support").check_password(PASSWORD)


def test_the_reset_command_lifts_a_lock_out(admin):
    assert [log_in("Admin", "a guess") for _ in range(5)][-1] == log_in("admin") == 429
    done = CliRunner().invoke(main, ["user", "reset-password", " ADMIN "], input=f"\ufeff{NEW}\r\n")
    assert done.output == "Set the password of admin.\n"
    assert log_in("admin", NEW) == 302


def test_the_commands_name_the_cause(admin):
    missing = CliRunner().invoke(main, ["user", "reset-password", "nobody"], input=NEW)
    taken = CliRunner().invoke(main, ["user", "create", "Admin", "--role", "support"], input=NEW)
    assert (missing.exit_code, taken.exit_code) == (1, 1)
    assert "no user named 'nobody'" in missing.output
    assert "already a user named admin" in taken.output
    assert CliRunner().invoke(main, ["user", "list"]).output == "admin\tadmin\tactive\n"


def test_an_old_page_does_not_undo_another_admins_change(admin):
    user = person("admin", "kim")
    old = stamp_beside(admin.get(f"/users/{user.pk}/"), "Change role")
    users.set_role(COMMAND_LINE, user, "support")
    refused = change(admin, user, "role", role="operator", **old)
    assert (refused.status_code, User.objects.get(pk=user.pk).role) == (409, "support")
    assert "Saved now: support." in refused.text
    assert change(admin, user, "role", role="operator", **stamp_beside(refused, "Change role")).status_code == 302

    change(admin, user, "deactivate", **old)
    old = stamp_beside(admin.get(f"/users/{user.pk}/"), "Reactivate")
    users.set_role(COMMAND_LINE, user, "admin")
    change(admin, user, "reactivate", **old)
    assert not User.objects.get(pk=user.pk).is_active


def test_an_admin_sees_a_lock_out_and_lifts_it(admin):
    user = person("support")
    for _ in range(5):
        assert "Locked out" not in admin.get("/users/").text
        log_in("Support", "a guess")
    assert log_in("support") == 429
    assert "Locked out" in admin.get("/users/").text
    page = admin.get(f"/users/{user.pk}/")
    assert "127.0.0.1" in page.text
    change(admin, user, "unlock", **stamp_beside(page, "Lift the lock-out"))
    assert log_in("support") == 302
    assert AuditEntry.objects.get(action="user.lockout_lifted").subject == "support"


def test_deactivating_names_the_working_tokens_whose_secret_the_person_has_seen(admin):
    leaver = person("admin", "leaver")
    made = {name: tokens.create_token(leaver.actor, name, "client")[0] for name in ("kept", "revoked", "rotated")}
    tokens.revoke(COMMAND_LINE, made["revoked"])
    tokens.replace_secret(COMMAND_LINE, made["rotated"])
    anothers, _ = tokens.create_token(COMMAND_LINE, "another's", "admin")
    secret = tokens.replace_secret(leaver.actor, anothers)
    page = change(admin, leaver, "deactivate", follow=True)
    assert "2 tokens that still work" in page.text
    assert re.findall(r'href="/tokens/(\d+)/"', page.text) == [str(anothers.pk), str(made["kept"].pk)]
    assert Token.authenticate(secret) == anothers
