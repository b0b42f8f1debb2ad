import os
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.common.encryption import decrypt
from tasks_app.models import PollingProfile, Provider
from tasks_app.providers import tomlfile
from tasks_app.providers.cautions import NO_WORKLOADS
from tasks_app.providers.presets import all_presets
from tests.support.caller import SECRET
from tests.support.installation import COMMAND
from tests.support.script import says

FILE = """\
[profiles.slow]
deadline = 900

[providers.acme]
base_url = "http://127.0.0.1:9"
profile = "slow"
read = { url = "/jobs/{id}", status = "body.status" }
statuses = { succeeded = ["terminé"] }

[providers.acme.samples.done]
expect = "succeeded"
body = '''
{"status":
 "terminé"}'''
"""


def test_import_says_what_changed(cli):
    assert cli("config import", FILE).splitlines()[:2] == ["profiles.slow: added", "providers.acme: added"]
    assert cli("config import", FILE) == "profiles.slow: unchanged\nproviders.acme: unchanged\n"
    assert cli("config import", FILE.replace("900", "1200").replace('["terminé"]', '["terminé", "ok"]')) == (
        "profiles.slow: now version 2\n  deadline: 900 -> 1200\n"
        'providers.acme: now version 2\n  statuses.succeeded: ["terminé"] -> ["terminé", "ok"]\n'
    )


def test_a_dry_run_and_a_fault_store_nothing(cli):
    assert "providers.acme: to be added" in cli("config import --dry-run", FILE)
    said = cli("config import", FILE.replace('profile = "slow"', 'profile = "fast"'), code=1)
    assert "my.toml: providers.acme.profile: there is no profile named 'fast'" in said
    assert not Provider.objects.exists()
    assert not PollingProfile.objects.filter(name="slow").exists()


def test_a_dry_run_claims_no_new_version(cli):
    cli("config import", FILE)
    said = cli("config import --dry-run", FILE.replace("900", "1200"))
    assert said.splitlines()[:3] == [
        "profiles.slow: to be changed",
        "  deadline: 900 -> 1200",
        "providers.acme: unchanged",
    ]


@pytest.mark.parametrize("command", ["config import", "config check"])
def test_a_workload_that_only_an_admin_could_name_is_warned_of(cli, command):
    in_url = FILE.replace("/jobs/", "/{workload}/")
    assert "workloads" not in cli(command, in_url.replace("profile =", 'workloads = ["a"]\nprofile ='))
    assert f"warning: {NO_WORKLOADS}" in cli(command, in_url)


@pytest.mark.parametrize(
    "secret",
    [
        "${KEY}",
        "Bearer ${KEY:-none}",
        "me:${password}",
        " $ACME_KEY\n",
        '"$KEY"',
        "${{ secrets.KEY }}",
        "{{ key }}",
        "%KEY%",
    ],
)
def test_a_variable_is_no_key(cli, secret):
    cli("config import", FILE)
    assert "names a variable" in cli("provider set-secret acme", stdin=secret, code=1)
    assert not Provider.objects.get().encrypted_secret


@pytest.mark.parametrize("secret", ["$2b$12$Ab", "me:$ECRET", "pa$$word", "a%B%c", "x{y}$"])
def test_a_key_may_hold_dollars_and_braces(cli, secret):
    cli("config import", FILE)
    cli("provider set-secret acme", stdin=secret)
    assert decrypt(Provider.objects.get().encrypted_secret) == secret


@pytest.mark.parametrize(("secret", "cause"), [(f"```\n{SECRET}\n```", "fence"), (f"Bearer\xa0{SECRET}", "no-break")])
def test_what_was_pasted_along_with_a_key_is_named(cli, secret, cause):
    cli("config import", FILE)
    said = cli("provider set-secret acme", stdin=secret, code=1)
    assert cause in said and SECRET not in said


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r"),
        FILE.replace("acme", "ACME").replace('"slow"', '" Slow "').replace("900", '"900"'),
    ],
)
def test_files_are_read_as_people_save_them(cli, saved):
    cli("config import", FILE)
    assert cli("config import", saved) == "profiles.slow: unchanged\nproviders.acme: unchanged\n"


@pytest.mark.parametrize(
    ("content", "faults"),
    [
        (FILE.encode("cp1252"), ["my.toml: is not UTF-8 at line 8"]),
        (FILE.replace('"slow"', "“slow”"), ["line 6", "curly quotes"]),
        (f"[providers.acme]\nsecret = {SECRET}", ["my.toml: is not valid TOML", "line 2"]),
        (f"```toml\n{FILE}```", ["line 1", "Markdown fence"]),
        (FILE.replace('\n "terminé"', '\xa0"terminé"'), ["its body is not JSON"]),
        (f"Here is the file:\n\n  ```toml\n{FILE}```", ["Line 3 has a Markdown fence"]),
        (f"{FILE}```", ["line 15", "Markdown fence"]),
        (FILE.replace("deadline =", "deadline\xa0="), ["line 2", "no-break space"]),
        (FILE.replace("body.status", "body.status\xa0|| body.state"), ["read.status: is not valid", "no-break space"]),
        ("", ["my.toml: is empty"]),
        ("\ufeff\r\n\xa0", ["my.toml: is empty"]),
        ("# To do.\n[providers]", ["defines nothing"]),
        (FILE.replace("profile =", 'secret = "${ACME_KEY}"\nprofile ='), ["acme.secret: names a", "set-secret"]),
        ('[providers.acme]\nread = "/jobs/{id}"', ["providers.acme.read: must be a table"]),
        (FILE + "[profiles.SLOW]", ["profiles.SLOW: is given twice"]),
        (
            FILE.replace("deadline", "dead_line").replace("status =", "Status ="),
            ["my.toml: profiles.slow.dead_line: unknown key (did you mean deadline?)", "read.Status: unknown key (did"],
        ),
        (FILE.replace("body.status", "body.state"), ["my.toml: providers.acme.samples.done: expects succeeded"]),
    ],
)
@pytest.mark.parametrize("command", ["config import", "config check"])
def test_a_fault_names_the_file_and_the_key(cli, command, content, faults):
    said = cli(command, content, code=1)
    assert [fault for fault in faults if fault not in said] == []
    assert SECRET not in said


def test_every_preset_prints_imports_and_exports_exactly(cli):
    for name, preset in all_presets().items():
        blanks = " ".join(f"--set {key}={value}" for key, value in preset.example_values.items())
        cli("config import", cli(f"preset show {name} {blanks}"))  # stored only: there are no tasks
        assert name in cli("preset list")
    exported = cli("config export")
    assert all(line.endswith(": unchanged") for line in cli("config import", exported).splitlines())
    Provider.objects.all().delete()
    cli("config import", exported)
    assert cli("config export") == exported


def test_the_order_of_workload_patterns_is_part_of_a_definition(world):
    world.define(workload_profiles={"a*": "runbook", "*b": "acme"})
    assert world.define(workload_profiles={"*b": "acme", "a*": "runbook"})["version"] == 2


TEXTS = st.text("ab'\"\\\n\r\t\0é =,[]")


@given(st.dictionaries(st.just("body") | TEXTS, TEXTS | st.lists(TEXTS | st.lists(TEXTS, max_size=2), max_size=3)))
def test_any_text_survives_being_written(table):
    assert tomllib.loads(tomlfile.dumps({"table": table})) == {"table": table}


def test_a_new_address_warns_of_tasks_in_flight_and_of_the_dropped_key(cli, world):
    world.play(says("running"))
    said = cli("config import", cli("config export").replace("127.0.0.1:9", "127.0.0.1:19"))
    assert "warning: 1 task is in flight" in said
    assert "warning: The stored key is dropped" in said
    assert "1 task is in flight" in world.define()["warnings"][0]


def test_a_key_comes_from_standard_input(cli):
    cli("config import", FILE)
    assert cli("provider set-secret Acme", stdin=f"\ufeffBearer {SECRET}\r\n") == "Stored the key of acme.\n"
    assert "is empty" in cli("provider set-secret acme", stdin="\n", code=1)
    assert "The key on standard input is not UTF-8" in cli("provider set-secret acme", stdin=b"cl\xe9", code=1)
    assert decrypt(Provider.objects.get().encrypted_secret) == SECRET


def test_a_blank_that_is_empty_or_not_there_is_refused(cli):
    assert "--set address has no value" in cli("preset show dashscope --set address=", code=1)
    assert "It needs no --set." in cli("preset show hiapi --set address=http://127.0.0.1:9", code=1)


def test_a_put_is_told_the_same(world):
    table = {"base_url": "http://127.0.0.1:9", "read": {"url": "/{workload}/{id}", "status": "body.status"}}
    assert NO_WORKLOADS in world.ok("PUT", "/providers/acme", table)["warnings"]
    assert "set-secret" in world.api("PUT", "/providers/acme", table | {"secret": "${KEY}"}).text
    assert "Markdown fence" in world.api("PUT", "/providers/acme", b"```json\n{}\n```").text
    assert "no-break space" in world.api("PUT", "/providers/acme", '{\xa0"read": {}}'.encode()).text


def test_check_needs_no_installation(tmp_path):
    environment = os.environ | {"LONGWATCH_DATA_DIR": str(tmp_path / "data")}
    options = {"input": FILE, "env": environment, "capture_output": True, "text": True, "check": True}
    said = subprocess.run([COMMAND, "config", "check", "-"], **options).stdout
    assert "Success       passes: done" in said
    assert "Failure       never tried" in said
    assert not (tmp_path / "data").exists()
