"""The rules of single sign-on, against an issuer that can be made to say anything."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
import time_machine
from cryptography.hazmat.primitives.asymmetric import ec
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.test import Client
from django.urls import include, path

from tasks_app.accounts import users
from tasks_app.accounts.sso import people
from tasks_app.accounts.sso.config import config_in
from tasks_app.accounts.sso.issuer import Person, Tokens
from tasks_app.common.errors import Forbidden, Refused
from tasks_app.models import AuditEntry, User
from tasks_app.rules.roles import COMMAND_LINE, Role
from tests.access.people import person
from tests.support.proxy import Tinyproxy, exempting_nothing
from tests.support.script import Answer
from tests.upkeep.test_kept_changes import since_the_backup

urlpatterns = [path("", include("tasks_app.web.sso")), path("", include("dashboard.urls"))]

KEY, ANOTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
SETTINGS = {
    "LONGWATCH_OIDC_ISSUER": "https://login.example.com",
    "LONGWATCH_OIDC_CLIENT_ID": "longwatch",
    "LONGWATCH_OIDC_CLIENT_SECRET": "client-secret",
    "LONGWATCH_OIDC_ADMIN_GROUPS": "platform",
    "LONGWATCH_OIDC_SUPPORT_GROUPS": "desk",
}


class Issuer:
    """It puts groups in the ID token alone, and takes each refresh token only once."""

    def __init__(self, server):
        self.server, self.key, self.algorithm, self.issued = server, KEY, "ES256", 0
        self.claims = {"sub": "u-1", "preferred_username": "kim", "groups": ["desk"]}
        endpoints = ("authorization_endpoint", "token_endpoint", "jwks_uri")
        self.metadata = {"issuer": server.url} | {name: f"{server.url}/{name}" for name in endpoints}
        server.on("GET /.well-known/openid-configuration", lambda request: Answer(body=self.metadata))
        published = jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        server.on("GET /jwks_uri", Answer(body={"keys": [published]}))
        server.on("POST /token_endpoint", self.tokens)

    def tokens(self, request):
        form = dict(parse_qsl(request.content.decode()))
        if form.get("refresh_token", f"refresh-{self.issued}") != f"refresh-{self.issued}":
            return Answer(400, {"error": "invalid_grant"})
        self.issued += 1
        claims = {"iss": self.server.url, "aud": "longwatch", "exp": time.time() + 300, "nonce": form.get("code")}
        id_token = jwt.encode(claims | self.claims, self.key, self.algorithm)
        return Answer(body={"access_token": "access", "refresh_token": f"refresh-{self.issued}", "id_token": id_token})

    def sign_on(self, browser=None, then="/", **claims):
        """Returns the browser, with the page that it ended at as `landed`."""
        self.claims |= claims
        browser = browser or Client()
        asked = dict(parse_qsl(urlsplit(browser.get("/login/sso/", {"next": then})["Location"]).query))
        assert asked["code_challenge_method"] == "S256"
        answer = {"state": asked["state"], "code": asked["nonce"]}
        browser.landed = browser.get("/login/sso/callback/", answer, follow=True).text
        return browser


@pytest.fixture
def issuer(db, server, settings):
    settings.SSO = config_in(SETTINGS | {"LONGWATCH_OIDC_ISSUER": server.url})
    settings.ROOT_URLCONF = __name__
    settings.AUTHENTICATION_BACKENDS = [
        "tasks_app.accounts.sso.backend.SingleSignOn",
        *settings.AUTHENTICATION_BACKENDS,
    ]
    return Issuer(server)


def is_in(browser):
    return browser.get("/live/session/").status_code == 204


def later(minutes):
    return time_machine.travel(timedelta(minutes=minutes))


@pytest.mark.parametrize(
    ("claims", "why"),
    [
        ({"aud": "another-application"}, "Audience"),
        ({"aud": ["longwatch", "another"], "azp": "another"}, "another application"),
        ({"iss": "https://another.example.com"}, "Invalid issuer"),
        ({"exp": 1}, "expired"),
        ({"nonce": "of-another-login"}, "another login"),
        ({"sub": "a\0"}, "no usable subject"),
        ({"groups": ["Desk", "desk ", {"desk": 1}]}, "None of your groups"),
        ({"groups": "help-desk"}, "None of your groups"),
        ({"groups": None}, "LONGWATCH_OIDC_GROUPS_CLAIM"),
    ],
)
def test_a_token_that_is_not_for_this_login_or_has_no_mapped_group_makes_no_account(issuer, claims, why):
    browser = issuer.sign_on(**claims)
    assert why in browser.landed and not is_in(browser) and not User.objects.exists()


@pytest.mark.parametrize(("key", "algorithm"), [(ANOTHER_KEY, "ES256"), (None, "none"), ("x" * 32, "HS256")])
def test_only_the_issuers_published_key_can_sign(issuer, key, algorithm):
    issuer.key, issuer.algorithm = key, algorithm
    assert "ID token is not valid" in issuer.sign_on().landed and not User.objects.exists()


def test_no_name_leads_to_another_account_or_passes_for_a_token(issuer):
    person("admin")
    typed = ["ADMIN", "ａdmin", "token:shop", "Longwatch", "command line", ":", "x" * 500]
    for number, name in enumerate(typed):
        assert is_in(issuer.sign_on(sub=f"u-{number}", preferred_username=name))
    issuer.sign_on(sub="u-0", preferred_username="renamed")
    issuer.sign_on(sub="U-0", preferred_username="admin")
    names = ["admin-2", "admin-3", "token-shop", "longwatch-2", "command-line", "user", "x" * 140, "admin-4"]
    expected = [("admin", "admin"), *((name, "support") for name in names)]
    assert list(User.objects.order_by("pk").values_list("username", "role")) == expected


def test_groups_are_asked_for_again_and_a_lost_one_ends_sessions_for_good(issuer):
    browser = issuer.sign_on(groups=["desk", "platform"])
    issuer.claims["groups"] = ["desk"]
    with later(4):
        assert browser.get("/users/").status_code == 200 and issuer.issued == 1
    with later(6):
        assert browser.get("/users/").status_code == 403
    with later(24 * 60):
        assert is_in(browser) and issuer.issued == 3
        issuer.claims["groups"] = []
        with later(6):
            assert not is_in(browser)
            assert is_in(issuer.sign_on(groups=["desk"])) and not is_in(browser)


def test_an_outage_is_borne_for_a_while_and_a_withdrawn_login_is_not(issuer):
    browser = issuer.sign_on()
    issuer.server.on("POST /token_endpoint", Answer(503, b"down"))
    with later(14):
        assert is_in(browser) and is_in(browser) and len(issuer.server.to("POST /token_endpoint")) == 2
    with later(15.1):
        assert not is_in(browser)
    issuer.server.on("POST /token_endpoint", issuer.tokens)
    with later(17):
        assert is_in(browser)
    issuer.issued = -1
    with later(23):
        assert not is_in(browser)
        assert "<title>Lookup" in issuer.sign_on(browser, then="/lookup/").landed
    assert AuditEntry.objects.filter(action="login.ended", subject="kim").count() == 1


def test_tabs_that_wake_together_use_the_refresh_token_once_and_all_get_in(transactional_db, issuer):
    issuer.sign_on()
    issuer.server.on("POST /token_endpoint", lambda request: replace(issuer.tokens(request), delay=0.3))
    kim = User.objects.get()

    def wake(_):
        with closing(connection):
            return people.rechecked(kim.pk)

    with later(600), ThreadPoolExecutor(4) as tabs:
        assert list(tabs.map(wake, range(4))) == [kim] * 4
    assert len(issuer.server.to("POST /token_endpoint")) == 2


def test_a_deactivated_person_stays_out_and_nobody_can_give_them_a_password_or_a_role(issuer):
    local, browser = person("admin"), issuer.sign_on(groups=["platform"])
    kim = User.objects.get(username="kim")
    assert "refresh" not in kim.encrypted_sso_tokens
    for change in (
        lambda: users.set_password(COMMAND_LINE, kim, "a-way-round-the-groups"),
        lambda: users.set_role(COMMAND_LINE, kim, Role.SUPPORT),
        lambda: users.set_active(COMMAND_LINE, local, False),  # the last way in without the issuer
    ):
        with pytest.raises(Refused):
            change()
    users.set_active(COMMAND_LINE, kim, False)
    assert not is_in(browser) and "is deactivated" in issuer.sign_on().landed


def test_a_restore_keeps_out_someone_who_came_and_was_deactivated_since_the_backup(world, settings):
    settings.SSO = config_in(SETTINGS)
    arrival = Person("u-1", "kim", ["desk"]), Tokens(access_token="access")
    with since_the_backup(world):
        users.set_active(COMMAND_LINE, people.admit(*arrival), False)
    with pytest.raises(Forbidden, match="is deactivated"):
        people.admit(*arrival)


@pytest.mark.parametrize("address", ["/live/session/", "/", "/tasks/"])
def test_a_late_answer_to_another_tab_does_not_delete_a_new_logins_cookie(db, settings, address):
    browser = Client()
    browser.cookies[settings.SESSION_COOKIE_NAME] = "of-the-session-that-the-login-replaced"
    answer = browser.get(address)
    assert answer.status_code == 302 and not answer.cookies


def test_every_call_to_the_issuer_goes_through_the_proxy(issuer, settings, tmp_path):
    with Tinyproxy(tmp_path) as proxy:
        settings.PROXY = exempting_nothing(proxy.url)
        assert is_in(issuer.sign_on())
        assert len(proxy.asked_for()) == len(issuer.server.seen) >= 3


@pytest.mark.parametrize(
    ("offered", "is_basic"),
    [([], True), (["client_secret_post", "client_secret_basic"], True), (["client_secret_post"], False)],
)
def test_the_client_secret_is_sent_in_the_standards_default_way_where_that_is_offered(issuer, offered, is_basic):
    issuer.metadata["token_endpoint_auth_methods_supported"] = offered
    assert is_in(issuer.sign_on())
    [request] = issuer.server.to("POST /token_endpoint")
    assert ("authorization" in request.headers, b"client-secret" in request.content) == (is_basic, not is_basic)


def test_an_issuer_that_names_groups_only_at_the_login_does_not_take_the_role_away(issuer):
    browser = issuer.sign_on()
    issuer.server.on("POST /token_endpoint", Answer(body={"access_token": "access"}))
    with later(6):
        assert not is_in(browser)
    assert not User.objects.get().sso_lacks_group and not AuditEntry.objects.filter(action="user.role_changed")


def test_a_recheck_that_a_new_login_overtakes_keeps_that_logins_tokens(issuer, monkeypatch):
    browser = issuer.sign_on()

    def refresh_slowly(tokens):
        issuer.sign_on()
        return tokens

    with later(6), monkeypatch.context() as patch:
        patch.setattr(people.issuer, "refreshed", refresh_slowly)
        assert is_in(browser)
    with later(12):
        assert is_in(browser)


def test_a_wrong_client_secret_is_named(issuer):
    issuer.server.on("POST /token_endpoint", Answer(401, {"error": "invalid_client"}))
    assert "LONGWATCH_OIDC_CLIENT_SECRET" in issuer.sign_on().landed


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"ISSUER": ""}, "ISSUER"),
        ({"ISSUER": "http://login.example.com"}, "ISSUER"),
        ({"ISSUER": "login.example.com"}, "ISSUER"),
        ({"CLIENT_SECRET": " "}, "CLIENT_SECRET"),
        ({"ADMIN_GROUPS": "", "SUPPORT_GROUPS": ","}, "OPERATOR_GROUPS"),
        ({"ADMIN_GROUPS": "[platform]"}, "ADMIN_GROUPS"),
        ({"RECHECK": "never"}, "RECHECK"),
    ],
)
def test_a_wrong_setting_is_named(wrong, named):
    with pytest.raises(ImproperlyConfigured, match=f"LONGWATCH_OIDC_{named}"):
        config_in(SETTINGS | {f"LONGWATCH_OIDC_{name}": value for name, value in wrong.items()})


def test_settings_may_be_pasted():
    pasted = {
        "LONGWATCH_OIDC_ISSUER": " https://login.example.com/staff/.well-known/openid-configuration",
        "LONGWATCH_OIDC_OPERATOR_GROUPS": '["CN=On call,DC=example"]',
    }
    config = config_in(SETTINGS | pasted)
    assert config.issuer == "https://login.example.com/staff"
    assert config.role_for(["desk", "CN=On call,DC=example"]) is Role.OPERATOR
