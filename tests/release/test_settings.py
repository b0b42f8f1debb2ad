"""Settings as people type them, and what a command says when it should not go on."""

import json
import socket

import httpx
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from dashboard import addresses
from dashboard.commands import check, startup
from tasks_app.common.errors import Refused
from tests.support.installation import PASSWORD


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("HTTPS://Watch.Example.com:443", "https://watch.example.com"),
        ("https://bücher.example:8443/", "https://xn--bcher-kva.example:8443"),
        ("http://[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_the_public_address_becomes_the_origin_that_a_browser_sends(typed, origin):
    assert addresses.origin_of(typed) == origin


@pytest.mark.parametrize("typed", ["watch.example.com", "ftp://example.com", "https://", "http://[", "http://a:port"])
def test_an_unusable_public_address_is_named(typed):
    with pytest.raises(ImproperlyConfigured, match="LONGWATCH_PUBLIC_URL"):
        addresses.origin_of(typed)


def test_a_host_may_be_typed_with_a_scheme_or_a_port():
    typed = [" Watch.lan:8000", "https://example.com/", "::1", ".example.org", "*", ""]
    assert addresses.host_names(typed) == ["watch.lan", "example.com", "[::1]", ".example.org", "*"]


def test_proxies_are_addresses_or_networks():
    assert addresses.networks([" 127.0.0.1", "10.1.2.3/8", ""]) == ["127.0.0.1/32", "10.0.0.0/8"]
    with pytest.raises(ImproperlyConfigured, match=r"LONGWATCH_TRUSTED_PROXIES.*'nginx'"):
        addresses.networks(["nginx"])


def test_by_default_nobody_can_claim_another_address(installation):
    name = installation.user("support")
    with httpx.Client(base_url=installation.url, trust_env=False, headers={"X-Forwarded-For": "192.0.2.1"}) as http:
        token = http.get("/login/").cookies["longwatch_csrf"]
        http.post("/login/", data={"username": name, "password": PASSWORD, "csrfmiddlewaretoken": token})
    logins = installation.query("SELECT detail FROM tasks_app_auditentry WHERE action = 'login.succeeded'")
    assert set(logins) == {("From 127.0.0.1.",)}


def test_the_check_names_the_settings_to_change(own_installation):
    own_installation.environment["LONGWATCH_SECRET_KEY"] = "short"
    checked = own_installation.cli("check")
    faults = sorted(line.split()[1] for line in checked.stderr.splitlines()[1:])
    assert checked.returncode == 1
    assert faults == ["LONGWATCH_PUBLIC_URL", "LONGWATCH_SECRET_KEY", "LONGWATCH_TRUSTED_PROXIES"]


def test_a_key_that_starts_with_a_dollar_is_not_silently_replaced(own_installation):
    own_installation.environment["LONGWATCH_SECRET_KEY"] = "$k3j(x!9a0s8d7f6g5h4j3k2l1z0x9c8v7b6n5m4q3w2e1r0t9"
    refused = own_installation.cli("user", "list")
    assert refused.returncode == 1 and "LONGWATCH_SECRET_KEY starts with $" in refused.stderr


def test_a_key_is_wrong_if_it_opens_no_stored_secret(world, settings):
    assert not check.key_is_wrong()
    world.define()
    assert not check.key_is_wrong()
    settings.SECRET_KEY = "that of another machine"
    assert check.key_is_wrong()
    world.name = "entered-again"
    world.define()
    assert not check.key_is_wrong()


def test_a_start_that_fails_says_so_in_the_logs_format(own_installation):
    own_installation.environment["LONGWATCH_LOG_FORMAT"] = "json"
    with socket.create_server(("127.0.0.1", 0)) as busy:
        failed = own_installation.cli("serve", "--port", str(busy.getsockname()[1]))
    record = json.loads(failed.stdout + failed.stderr)
    assert (failed.returncode, record["level"], record["event"]) == (1, "error", "start_failed")
    assert "already in use" in record["message"]


def test_a_backup_to_an_unusable_path_is_one_clear_line(own_installation):
    refused = own_installation.cli("backup", "x" * 300)
    assert refused.stderr.startswith("Error: No backup was made") and "File name too long" in refused.stderr


def test_a_newer_versions_database_is_left_alone(db):
    MigrationRecorder(connection).record_applied("tasks_app", "0999_of_a_later_version")
    with pytest.raises(Refused, match="newer version"):
        startup.migrate()
