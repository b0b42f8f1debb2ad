"""Fixes to a preset reach the providers that were made from it. No poller runs at a vendor's address."""

import copy
import gzip
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from django.db import connection

from dashboard.commands import check
from dashboard.commands.startup import migrate
from tasks_app.common.encryption import decrypt
from tasks_app.config import preset_updates, saving
from tasks_app.config.configfile import add_from_preset, export_config, import_config
from tasks_app.config.preset_merging import merge_definitions
from tasks_app.config.preset_updates import Update, has_update
from tasks_app.config.samples import samples_of
from tasks_app.models import PollingProfile, Provider
from tasks_app.providers import tomlfile
from tasks_app.providers.account import definition_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets import Blank, all_presets
from tasks_app.providers.presets.origins import Origin
from tasks_app.providers.presets.recognising import recognise, released_presets
from tasks_app.providers.tables import ProviderTable
from tasks_app.rules.roles import COMMAND_LINE
from tests.providers.pages import NEW_KEY, Person, acme, value_of
from tests.release.store import STORED
from tests.release.test_stored import empty_database  # noqa: F401
from tests.support.caller import DEFINITION, SECRET

LOOPBACK = "http://127.0.0.1:9"
PAGE = "/providers/acme/preset/"
each_released = pytest.mark.parametrize("old", released_presets().values(), ids=released_presets())


def blanks_for(template):
    usual = {"address": LOOPBACK, "method": "POST", "location": "europe-west4"}
    return {key: usual.get(key, f"my-{key.replace('_', '-')}") for key in template.fill}


def table_of(template):
    return template.tables(blanks_for(template))["providers"][template.name]


def recognised(table):
    parsed = ProviderTable.parse(table)
    bodies = {sample.body for sample in parsed.samples.values()}
    return recognise(parsed.definition, bodies, [*all_presets().values(), *released_presets().values()])


@each_released
def test_a_released_preset_is_recognised_with_its_blanks_though_edited(old):
    table = table_of(old)
    assert recognised(table).blanks == recognised(table | {"samples": {}}).blanks == blanks_for(old)
    edits = {"base_url": "http://127.0.0.1:19", "profile": "mine", "requests_per_minute": 7, "max_running": 2}
    samples = dict(list(table["samples"].items())[1:])
    assert recognised(table | edits | {"samples": samples, "headers": {"X-Team": "a"}}).name == old.name


def test_what_someone_wrote_for_the_same_api_is_not_claimed():
    ours = table_of(released_presets()["runway"])
    theirs = {key: ours[key] for key in ("base_url", "headers", "submit", "statuses")}
    theirs["read"] = {key: ours["read"][key] for key in ("url", "status", "error_code", "progress", "progress_max")}
    theirs["cancel"] = {"method": "DELETE", "url": "/v1/tasks/{id}"}
    assert recognised(theirs) is None
    assert recognised({"base_url": LOOPBACK, **DEFINITION}) is None


def test_every_released_preset_becomes_todays_and_goes_back(world):
    for name, old in released_presets().items():
        import_config(COMMAND_LINE, tomlfile.dumps(old.tables(blanks_for(old), f"my-{name}")))
        provider = Provider.objects.get(name=f"my-{name}")
        before = definition_of(provider), samples_of(provider)
        today = all_presets()[name]
        wanted = Origin.of(today, today.filled(blanks_for(old)))
        if not has_update(provider):
            assert before == (wanted.definition, wanted.samples), name
            continue
        update = Update(provider)
        assert not (update.collisions or update.own_edits or update.held_back or update.samples.left_out), name
        preset_updates.apply(COMMAND_LINE, update, update.stamp)
        provider.refresh_from_db()
        assert (definition_of(provider), samples_of(provider)) == (wanted.definition, wanted.samples), name
        for profile, values in wanted.profiles.items():
            assert PollingProfile.objects.get(name=profile).current().values == values, name
        assert not has_update(provider)
        saving.roll_back(COMMAND_LINE, provider, 1)
        provider.refresh_from_db()
        assert (definition_of(provider), samples_of(provider)) == before, name


@pytest.mark.skipif(connection.vendor != "sqlite", reason="the file is SQLite's")
def test_an_upgrade_goes_by_content_and_not_by_notes(world, empty_database):  # noqa: F811
    file = connection.settings_dict["NAME"]
    file.write_bytes(gzip.decompress((STORED / "0.1.0" / "longwatch.sqlite3.gz").read_bytes()))
    old = released_presets()["veo-vertex"]
    first = {key: value for key, value in table_of(old).items() if key != "samples"}
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE tasks_app_providerversion SET note = 'From the preset hiapi.'")
        [(key,)] = database.execute(
            "INSERT INTO tasks_app_provider (name, version, document, sealed_secret, hook_token, is_demo)"
            " VALUES ('videos', 2, ?, '', 'token', 0) RETURNING id",
            [edited := json.dumps(first | {"requests_per_minute": 5, "max_concurrency": 1, "workloads": ["a"]})],
        )
        database.executemany(
            "INSERT INTO tasks_app_providerversion (provider_id, number, document, author, note, created_at)"
            " VALUES (?, ?, ?, 'admin', 'Imported.', '2026-01-01')",
            [(key, 1, json.dumps(first)), (key, 2, edited)],
        )
    assert list(check._notes()) == [
        "The database is another version's, so its providers were not checked. Check again after a start."
    ]
    assert check.WRONG_KEY not in list(check._faults())
    migrate()
    origins = {provider.name: saving.origin_of(provider) for provider in Provider.objects.all()}
    assert origins.pop("videos") == Origin.of(old, blanks_for(old))
    assert set(origins.values()) == {None}


DOCUMENT = {
    "profiles": {"kites": {"deadline": 900, "max_delay": 20}},
    "provider": {
        "base_url": "<<address>>",
        "profile": "kites",
        "requests_per_minute": 60,
        "workloads": ["a", "b"],
        "submit": {"url": "/<<project>>/jobs", "id": "body.id"},
        "read": {"url": "/jobs/{id}", "status": "body.status", "result": "body.url"},
        "cancel": {"method": "DELETE", "url": "/jobs/{id}"},
        "statuses": {"running": ["busy"], "succeeded": ["done"], "failed": ["bad"]},
        "samples": {
            "busy": {"expect": "running", "body": '{"status": "busy"}'},
            "done": {"expect": "succeeded", "body": '{"status": "done", "url": "a"}'},
        },
    },
}
NO_CREDIT = {"call": "submit", "code": 400, "body": '{"code": "NO_CREDIT"}'}
FIX = {"treat_as": "body.code == 'NO_CREDIT' && `402`"}


@pytest.fixture
def release(monkeypatch):
    """Ships the preset `kites`. `release(...)` ships it again with other keys, as a new version of Longwatch would."""
    fill = {
        "address": Blank(label="Address", example=LOOPBACK),
        "project": Blank(label="Project", example="some-project"),
    }
    first = replace(all_presets()["hiapi"], name="kites", title="Kites", fill=fill, document=DOCUMENT)

    def ship(profile=(), samples=(), blanks=(), **keys):
        document = copy.deepcopy(DOCUMENT)
        document["provider"] |= keys
        document["provider"]["samples"].update(samples)
        document["profiles"]["kites"].update(profile)
        monkeypatch.setitem(all_presets(), "kites", replace(first, document=document, fill=fill | dict(blanks)))

    ship()
    return ship


@pytest.fixture
def admin(world, release):
    add_from_preset(COMMAND_LINE, all_presets()["kites"], "acme", {"address": LOOPBACK, "project": "p1"}, secret=SECRET)
    return Person("admin")


def edit(**keys):
    saving.save_provider(COMMAND_LINE, "acme", definition_of(acme()).as_written() | keys, based_on=acme().version)


def apply(admin, query="", expect=200, **fields):
    return admin.post(PAGE + query, expect, stamp=value_of("stamp", admin.get(PAGE + query)), **fields)


def places_that_tell(admin):
    pages = [admin.get("/providers/acme/"), admin.get("/providers/")]
    return ["has an update" in pages[0], "Preset update" in pages[1], any("acme has an" in it for it in check._notes())]


def test_a_fix_is_announced_applied_beside_the_admins_edits_and_rolled_back(admin, release):
    edit(requests_per_minute=5, samples={"mine": NO_CREDIT | {"expect": "refused"}, "busy": False})
    saving.save_profile(COMMAND_LINE, "kites", {"deadline": 900, "max_delay": 5})
    before = definition_of(acme()), samples_of(acme())
    assert places_that_tell(admin) == [False] * 3

    release({"deadline": 3600, "max_delay": 40}, {"no-credit": NO_CREDIT | {"expect": "resent"}}, **FIX)
    assert places_that_tell(admin) == [True] * 3
    assert "An admin can apply it" in Person("operator").get("/providers/acme/")
    page = admin.get(PAGE)
    assert all(text in page for text in (FIX["treat_as"], "Your sample <strong>mine", "deadline: 900 -> 3600"))
    apply(admin)
    definition, profile = definition_of(acme()), PollingProfile.objects.get(name="kites").current().values
    assert (acme().version, definition.treat_as, definition.requests_per_minute) == (3, FIX["treat_as"], 5)
    assert (profile.deadline, profile.max_delay) == (3600, 5)
    expected = {name: sample.expect for name, sample in samples_of(acme()).items()}
    assert expected == {"done": "succeeded", "mine": "resent", "no-credit": "resent"}
    assert decrypt(acme().encrypted_secret) == SECRET
    assert places_that_tell(admin) == [False] * 3

    back = "/providers/acme/versions/2/"
    admin.post(back, based_on=3, stamp=value_of("stamp", admin.get(back)))
    assert (definition_of(acme()), samples_of(acme())) == before
    assert places_that_tell(admin) == [True] * 3


def test_a_collision_keeps_the_admins_value_which_can_be_given_up_later(admin, release):
    edit(treat_as="body.mine")
    release(samples={"no-credit": NO_CREDIT | {"expect": "resent"}}, **FIX)
    page = admin.get(PAGE)
    assert "Yours is kept" in page and "part of the update has no effect" in page
    assert "no effect" not in admin.get(f"{PAGE}?take=treat_as")
    apply(admin)
    assert definition_of(acme()).treat_as == "body.mine" and not has_update(acme())
    apply(admin, "?take=treat_as")
    assert definition_of(acme()).treat_as == FIX["treat_as"]


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda release: edit(requests_per_minute=5),
        lambda release: edit(samples={"mine": NO_CREDIT | {"expect": "refused"}}),
        lambda release: saving.save_profile(COMMAND_LINE, "kites", {"deadline": 900, "max_delay": 5}),
        lambda release: release({"deadline": 3600}, max_running=1, **FIX),
    ],
)
def test_a_stale_page_applies_nothing(admin, release, meanwhile):
    release({"deadline": 3600}, **FIX)
    shown = value_of("stamp", admin.get(PAGE))
    meanwhile(release)
    again = admin.post(PAGE, 422, stamp=shown)
    assert "has changed since" in again and definition_of(acme()).treat_as is None
    admin.post(PAGE, stamp=value_of("stamp", again))
    assert definition_of(acme()).treat_as


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"other_origins": ["http://127.0.0.1:19"]}, "127.0.0.1:19"), ({"headers": {"X-Token": "{secret}"}}, "X-Token")],
)
def test_an_update_never_leaves_a_provider_without_its_key(admin, release, cli, keys, said):
    release(**keys)
    assert said.lower() in re.search("With this update the key is .*", admin.get(PAGE))[0].lower()
    assert "is required" in apply(admin, expect=422)
    assert "--with-key" in cli("provider update acme", code=1)
    assert "is required" in cli("provider update acme --with-key", stdin="\n", code=1)
    assert (acme().version, decrypt(acme().encrypted_secret)) == (1, SECRET)
    apply(admin, secret=NEW_KEY)
    assert (acme().version, decrypt(acme().encrypted_secret)) == (2, NEW_KEY)


def test_the_command_shows_asks_and_applies(admin, release, cli, world):
    assert cli("provider update acme") == "acme is up to date with the preset kites.\n"
    edit(requests_per_minute=5)
    world.watch("job-1")
    read = {"url_from": "kept.link", "status": "body.status", "result": "body.url"}
    release(requests_per_minute=30, read=read)
    said = cli("provider update acme --dry-run")
    assert 'read.url_from: not set -> "kept.link"' in said and "--take requests_per_minute" in said
    assert "At least 1 of the tasks in flight could no longer be read" in said
    assert "--anyway" in cli("provider update acme", code=1)
    assert "not among your edits" in cli("provider update acme --take rate", code=1)
    assert acme().version == 2
    assert "acme is now version 3" in cli("provider update acme --anyway --take requests_per_minute")
    assert definition_of(acme()).requests_per_minute == 30


def test_a_new_blank_is_asked_for_and_an_edited_one_is_followed(admin, release, cli):
    edit(submit={"url": "/p2/jobs", "id": "body.id"})
    release(blanks={"zone": Blank(label="Zone", example="z")}, retry={"url": "/<<project>>/<<zone>>/{id}"})
    assert "--set zone=z" in cli("provider update acme", code=1)
    assert "Apply" not in admin.get(PAGE)
    assert "must be letters" in admin.get(f"{PAGE}?zone=a/b")
    apply(admin, "?zone=north")
    assert definition_of(acme()).retry.url == "/p2/north/{id}"


def test_a_blank_that_is_not_known_is_asked_for_only_if_it_is_needed(world, release):
    table = table_of(all_presets()["kites"]) | {"submit": {"url": "/elsewhere", "id": "body.id"}, "profile": "runbook"}
    saving.save_provider(COMMAND_LINE, "acme", table)
    release(**FIX)
    assert Update(acme()).missing_blanks == []
    assert Update(acme(), take=["submit.url"]).missing_blanks == ["project"]


def test_the_origin_survives_a_file_an_export_and_the_api(world, release, cli):
    shown = cli(f"preset show kites --name acme --set address={LOOPBACK} --set project=p1")
    release(**FIX)
    cli("config import", shown.replace("/jobs/", "/v2/jobs/"))
    exported = export_config()
    world.ok("PUT", "/providers/copy", world.ok("GET", "/providers/acme"))
    Provider.objects.filter(name="acme").delete()
    cli("config import", exported)
    for provider in Provider.objects.all():
        update = Update(provider)
        assert [key.name for key in update.fixes] == ["treat_as"]
        assert [key.name for key in update.own_edits] == ["read.url", "cancel.url"]
    assert "preset.original: is damaged" in cli("config check", shown.replace('original = "eN', 'original = "'), code=1)


def test_a_provider_that_stops_following_is_not_claimed_again(admin, release):
    admin.post(PAGE, 302, stop="yes", based_on=1)
    exported = export_config()
    acme().delete()
    import_config(COMMAND_LINE, exported)
    release(**FIX)
    assert places_that_tell(admin) == [False] * 3
    assert "follows no preset" in admin.get(PAGE)


def test_another_api_under_the_same_name_is_not_the_presets(admin, world):
    world.define(samples={"busy": False, "done": False}, base_url="http://127.0.0.1:19")
    assert saving.origin_of(acme()) is None


def test_the_check_names_a_stored_key_that_is_a_variable(admin):
    Provider.objects.update(encrypted_secret=saving.encrypt("${KEY}"))
    assert list(check._notes()) == [
        "The key of acme is only a variable's name. Run `longwatch provider set-secret acme`."
    ]


BASE = {key: value for key, value in DOCUMENT["provider"].items() if key != "samples"} | {"base_url": LOOPBACK}
STATUSES, READ = BASE["statuses"], BASE["read"]
BY_LINK = {"url_from": "id", "status": "body.status", "result": "body.url"}


@pytest.mark.parametrize(
    ("own", "latest", "merged", "collisions", "held_back"),
    [
        ({"workloads": ["a", "b", "x"]}, {"workloads": ["c", "a", "b"]}, {"workloads": ["c", "a", "b", "x"]}, [], []),
        ({"workloads": ["a"]}, {"workloads": ["a", "b", "c"]}, {}, ["workloads"], []),
        ({"cancel": None}, {"cancel": BASE["cancel"] | {"erases": True}}, {}, ["cancel"], []),
        (
            {"statuses": STATUSES | {"succeeded": ["done", "half"]}},
            {"statuses": STATUSES | {"failed": ["bad", "half", "lost"]}},
            {"statuses": STATUSES | {"succeeded": ["done", "half"], "failed": ["bad", "lost"]}},
            ["statuses.half"],
            [],
        ),
        (
            {"read": READ | {"url": "/v2/{id}"}},
            {"read": BY_LINK | {"error": "body.error"}, **FIX},
            {"read": READ | {"url": "/v2/{id}", "error": "body.error"}, **FIX},
            ["read.url"],
            ["read.url_from"],
        ),
    ],
)
def test_both_sides_changes_make_one_valid_definition(own, latest, merged, collisions, held_back):
    definitions = [Definition.parse(BASE | keys) for keys in ({}, own, latest)]
    definition, keys = merge_definitions(*definitions)
    assert definition == Definition.parse(BASE | own | merged)
    assert [key.name for key in keys if key.collides] == collisions
    assert [key.name for key in keys if key.held_back] == held_back
    if collisions:
        assert merge_definitions(*definitions, take=collisions)[0] == definitions[2]
