"""check: Django's `check --deploy` and our own, in terms of the settings that an installation has."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import click
from django.conf import settings

from dashboard.commands import keys
from dashboard.commands.files import files_out_of_reach
from dashboard.commands.startup import plain_errors, set_up_django
from tasks_app.db import backend, schema

WRONG_KEY = (
    "The secret key opens none of the providers' stored keys. "
    "Set LONGWATCH_SECRET_KEY to the key that they were stored under, or enter them again."
)
_NO_TLS = "LONGWATCH_PUBLIC_URL is not an https:// address. Put a proxy with TLS in front, and set it to that."
_IN_OUR_TERMS = {
    "security.W004": _NO_TLS,
    "security.W010": _NO_TLS,
    "security.W016": _NO_TLS,
    "security.W009": "LONGWATCH_SECRET_KEY is weak. It should be 50 random characters or more.",
}


@click.command()
def check() -> None:
    """Check that the settings are fit for production. Changes no data."""
    set_up_django()
    with plain_errors():
        backend().require_own_sessions()
        faults = dict.fromkeys(
            [*_faults(), *_faults_of_the_key(), *_faults_of_the_storage(), *_faults_of_single_sign_on()]
        )
        for note in (keys.reminder(), *_notes_on_the_proxy(), *_notes(), *_notes_on_the_storage()):
            click.echo(note)
    if faults:
        raise click.ClickException("\n- ".join(["This installation is not fit for production:", *faults]))
    click.echo(f"No faults found. Longwatch is at {settings.SITE_URL}, with its data in {settings.DATA_DIR}.")


def key_is_wrong() -> bool:
    from tasks_app.upkeep import rotation

    return rotation.opens_none()


def database_is_current() -> bool:
    migrations = schema.Migrations()
    return migrations.applied == migrations.known


def _notes_on_the_proxy() -> Iterator[str]:
    if proxy := settings.PROXY:
        yield f"Calls leave through the proxy at {proxy.host}, port {proxy.port}."
    elif ignored := settings.IGNORED_PROXY_VARIABLES:
        yield f"{ignored[0]} is ignored, so calls leave directly. To use a proxy, set LONGWATCH_PROXY_URL."


def _notes() -> Iterator[str]:
    """What an admin should know of the providers. None of it makes the installation unfit."""
    from tasks_app.common.encryption import CannotDecrypt, decrypt
    from tasks_app.config.preset_updates import has_update
    from tasks_app.models import Provider
    from tasks_app.providers.tables import names_a_variable

    if not database_is_current():
        if Provider._meta.db_table in schema.table_names():
            yield "The database is another version's, so its providers were not checked. Check again after a start."
        return
    for provider in Provider.objects.filter(managed_by="", archived_at=None).order_by("name"):
        name = provider.name
        if has_update(provider):
            yield f"The preset of {name} has an update. See its page, or `longwatch provider update {name} --dry-run`."
        with suppress(CannotDecrypt):
            if names_a_variable(decrypt(provider.encrypted_secret)):
                yield f"The key of {name} is only a variable's name. Run `longwatch provider set-secret {name}`."


def _faults() -> Iterator[str]:
    from django.core.checks import run_checks

    for message in run_checks(include_deployment_checks=True):
        if not message.is_silenced():
            yield _IN_OUR_TERMS.get(message.id or "", str(message))
    if urlsplit(settings.PUBLIC_URL).path:
        yield "LONGWATCH_PUBLIC_URL has a path, but the pages work only at the root of a host."
    if not settings.TRUSTED_PROXIES:
        yield "LONGWATCH_TRUSTED_PROXIES is not set, so the lock-out and the audit log take everyone for the proxy."


def _faults_of_the_key() -> Iterator[str]:
    from tasks_app.upkeep import rotation

    if not database_is_current():
        return
    if rotation.key_is_retired():
        yield keys.RETIRED_KEY
    elif key_is_wrong():
        yield WRONG_KEY
    else:
        yield from (f"A secret has to be entered again: {remedy}" for remedy in rotation.to_enter_again())
    if rotation.is_unfinished():
        yield "Some secrets are still encrypted under an old key. Stop Longwatch, and run `longwatch key rotate`."


def _faults_of_single_sign_on() -> Iterator[str]:
    if settings.SSO:
        from tasks_app.accounts.sso import issuer

        try:
            issuer.metadata()
        except issuer.IssuerFault as fault:
            yield fault.message


def _faults_of_the_storage() -> Iterator[str]:
    from tasks_app.storage import backend as storages
    from tasks_app.storage import machines, ownership, room

    if room.disk_is_nearly_full():
        yield f"The disk of {settings.DATA_DIR} is nearly full, so no file can be stored."
    try:
        storages.try_out()
        if storages.storage().place != storages.DATA_FOLDER:
            ownership.refuse_anothers(storages.storage(), ownership.claim_to_keep())
        others = machines.others() if database_is_current() else []
        unseen = machines.unseen(others)
    except storages.TROUBLE as error:
        yield f"The file storage cannot be used: {error}."
        return
    for machine in others:
        if machine.trouble:
            yield f"The file storage cannot be used on {machine.host}: {machine.trouble}."
    if not database_is_current():
        return
    if apart := unseen or machines.not_sharing():
        yield (
            f"The machines do not share one file storage. This one has {storages.name_of(storages.storage().place)}, "
            f"and, apart from it, {machines.describe(it for it in apart if it in others)}. "
            "Set LONGWATCH_FILES_URL on each to one bucket or mounted folder, and run `longwatch files move` there."
        )
    if sentence := files_out_of_reach():
        yield sentence


def _notes_on_the_storage() -> Iterator[str]:
    from tasks_app.models import Blob
    from tasks_app.storage import backend as storages

    storage = storages.storage()
    if storage.keeps_deleted_files():
        yield "The bucket keeps old versions, so a deleted or erased file stays until a lifecycle rule removes it."
    if storage.place == storages.DATA_FOLDER:
        if not backend().is_file:
            yield "Files are stored in the data folder. Several machines need one storage: see LONGWATCH_FILES_URL."
    elif database_is_current() and (count := Blob.objects.filter(place=storages.DATA_FOLDER, is_missing=False).count()):
        yield f"Files that are still in a data folder: {count:,}. Run `longwatch files move` on its machine."
