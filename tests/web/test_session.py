import pytest
from django.test import Client
from django.utils import timezone

from tasks_app.models import User

PASSWORD = "a long enough password"


@pytest.fixture(autouse=True)
def accounts(db):
    for role in ("support", "operator"):
        User.objects.create_user(role, password=PASSWORD, role=role)


def log_in(client, name, password=PASSWORD, **more):
    return client.post("/login/", {"username": name, "password": password, **more})


@pytest.mark.parametrize("name", ["operator", " Operator ", "\ufeffoperator"])
def test_a_name_works_however_it_is_typed(client, name):
    assert log_in(client, name).url == "/"


def test_a_wrong_password_keeps_the_name(client):
    page = log_in(client, "operator", "wrong").text
    assert "do not match" in page
    assert 'value="operator"' in page


def test_wrong_passwords_lock_one_name_for_a_while_and_no_other(client, time_machine):
    time_machine.move_to(timezone.now())
    for name in ("operator", "Operator", "OPERATOR", "operator ", "operator"):
        log_in(client, name, "wrong")
    locked = log_in(client, "operator")
    assert locked.status_code == 429
    assert "for 5 min" in locked.text
    assert log_in(Client(), "support").status_code == 302
    time_machine.shift(301)
    assert log_in(client, "operator").status_code == 302


@pytest.mark.parametrize("name", ["x" * 5000, "a\0b", ""])
def test_an_impossible_name_is_a_plain_refusal(client, name):
    assert log_in(client, name).status_code == 200


def test_login_leads_to_no_other_site(client):
    assert log_in(client, "operator", next="https://elsewhere.example/").url == "/"


def test_a_post_without_the_csrf_token_is_refused():
    response = log_in(Client(enforce_csrf_checks=True), "operator")
    assert response.status_code == 403
    assert "nothing was done" in response.text


def test_logging_out_takes_a_post(client):
    log_in(client, "operator")
    assert client.get("/logout/").status_code == 405
    assert client.post("/logout/").url == "/login/"
    assert "Log out" not in client.get("/nowhere/").text


def test_error_pages_keep_the_frame_and_the_policy(client):
    log_in(client, "operator")
    response = client.get("/nowhere/")
    assert response.status_code == 404
    assert "Log out" in response.text
    assert "The poller is not running" in response.text
    assert "default-src 'self'" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]


def test_an_unknown_host_is_told_what_to_set(client):
    response = client.get("/login/", headers={"host": "elsewhere.example"})
    assert response.status_code == 400
    assert "LONGWATCH_PUBLIC_URL" in response.text
