import re

import pytest
from click.testing import CliRunner
from django.contrib.sessions.models import Session

from dashboard.cli import main
from tasks_app.models import Token
from tests.support.stamps import stamp_beside

DAY = 86400


def secret_in(page):
    return re.search(r"lwt_[\w-]+", page.text)[0]


def make(admin, name="Shop", **fields):
    return admin.post("/tokens/", {"name": name, "role": "client"} | fields)


def replacing(admin, **fields):
    path = f"/tokens/{Token.objects.get(name='Shop').pk}/"
    return path, {"do": "replace"} | stamp_beside(admin.get(path), "Replace secret") | fields


def revoking(admin):
    path = f"/tokens/{Token.objects.get(name='Shop').pk}/"
    return path, {"do": "revoke"} | stamp_beside(admin.get(path), 'value="revoke"')


def works(world, secret):
    return {200: True, 401: False}[world.api("GET", "/tasks", token=secret).status_code]


def test_a_secret_is_shown_once_and_its_use_is_noted(world, admin):
    page = make(admin)
    secret, token = secret_in(page), Token.objects.get()
    assert "no-store" in page["Cache-Control"]
    assert token.last_used_at is None
    assert works(world, secret)
    assert Token.objects.get().last_used_at
    kept = [admin.get(path).text for path in ("/tokens/", f"/tokens/{token.pk}/", "/audit/")]
    kept += [str(list(Token.objects.values())), str(Session.objects.get().get_decoded()), str(admin.cookies)]
    assert not any(secret in text for text in kept)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": " sHOP "}, "another token has that name"),
        ({"name": "\u200b"}, "what will use the token"),
        ({"name": "x" * 101}, "longer than 100"),
        ({"name": "other", "days": "-1"}, "greater than or equal to 0"),
        ({"name": "other", "days": "9" * 30}, "less than or equal to 3650"),
    ],
)
def test_a_bad_new_token_is_refused_with_the_cause(admin, fields, cause):
    make(admin)
    page = make(admin, **fields)
    assert (page.status_code, Token.objects.count()) == (422, 1)
    assert cause in page.text


def test_a_token_expires(world, admin):
    secret = secret_in(make(admin, days=2))
    world.skip(2 * DAY - 1)
    assert works(world, secret)
    world.skip(2)
    assert not works(world, secret)
    assert "Expired" in admin.get("/tokens/").text


def test_a_revoked_client_gets_its_tasks_and_keys_back_with_a_new_secret(world, admin):
    world.define()
    old = secret_in(make(admin))
    order = ("POST", "/tasks", {"provider": "acme", "input": {"prompt": "a kite"}})
    task = world.ok(*order, token=old, headers={"Idempotency-Key": "k"})["id"]
    admin.post(*revoking(admin))
    assert not works(world, old)
    new = secret_in(admin.post(*replacing(admin)))
    assert not works(world, old)
    assert world.ok(*order, token=new, headers={"Idempotency-Key": "k"})["id"] == task
    assert [item["id"] for item in world.ok("GET", "/tasks", token=new)["items"]] == [task]


def test_reloading_the_page_does_not_replace_the_secret_that_was_just_copied(world, admin):
    make(admin)
    world.skip(1.234567)
    form = replacing(admin)
    secret = secret_in(admin.post(*form))
    assert admin.post(*form).status_code == 409
    assert works(world, secret)


def test_the_commands_renew_a_token_for_as_long_again_and_revoke_it(world):
    def run(*arguments):
        return CliRunner().invoke(main, ["token", *arguments]).stdout.split()[-1]

    old = run("create", "Shop", "--role", "client", "--days", "3")
    world.skip(4 * DAY)
    new = run("replace", "shop")
    assert (works(world, old), works(world, new), Token.objects.get().lifetime_days) == (False, True, 3)
    run("revoke", " SHOP")
    assert not works(world, new)


def test_an_old_page_neither_undoes_a_revocation_nor_revokes_a_newer_secret(world, admin):
    make(admin)
    replace, revoke = replacing(admin, days=9), revoking(admin)
    admin.post(*revoke)
    refused = admin.post(*replace)
    assert (refused.status_code, Token.objects.get().usable) == (409, False)
    assert "Revoked" in refused.text and 'value="9"' in refused.text
    secret = secret_in(admin.post(*replacing(admin)))
    assert "has changed since" in admin.post(*revoke, follow=True).text
    assert works(world, secret)
