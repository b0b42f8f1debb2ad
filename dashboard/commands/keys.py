"""key show and key rotate, and what other commands say of the secret key."""

import os
from collections.abc import Sequence

import click
from django.conf import settings

from dashboard import datafolder
from dashboard.commands.startup import migrate, plain_errors, refuse_if_running, set_up_django
from tasks_app.common.encryption import fingerprint

RETIRED_KEY = (
    "This machine's secret key has been replaced by `longwatch key rotate`. Set LONGWATCH_SECRET_KEY to the new one."
)
_HOW_TO_ROTATE = (
    "The secret key comes from LONGWATCH_SECRET_KEY, which only you can change. On every machine, put its value in "
    "LONGWATCH_OLD_SECRET_KEYS, and set it to a new key, such as one from `openssl rand -base64 48`. "
    "Then run this again on one of them."
)


def comes_from_the_environment() -> bool:
    return bool(os.environ.get("LONGWATCH_SECRET_KEY", "").strip())


def _place() -> str:
    return "LONGWATCH_SECRET_KEY" if comes_from_the_environment() else str(settings.DATA_DIR / datafolder.KEY)


def reminder() -> str:
    return (
        f"The secret key is in {_place()}, and in no backup. Keep a copy apart from the backups: "
        "without it, every provider's key has to be entered again."
    )


def use(key: str, old_keys: Sequence[str]) -> None:
    """Has the rest of this command work with these keys."""
    settings.SECRET_KEY = key
    settings.OLD_SECRET_KEYS = [old for old in dict.fromkeys(old_keys) if old != key]


def say_what_to_enter_again() -> None:
    from tasks_app.upkeep import rotation

    if remedies := rotation.to_enter_again():
        click.echo("\n- ".join(["No key here opens these secrets, so they have to be entered again:", *remedies]))


@click.group()
def key() -> None:
    """Find and rotate the secret key."""


@key.command()
def show() -> None:
    """Say where the secret key is, and give its fingerprint. The key itself is not printed."""
    set_up_django()
    click.echo(reminder())
    click.echo(f"Its fingerprint is {fingerprint(settings.SECRET_KEY)}.")
    if old := settings.OLD_SECRET_KEYS:
        click.echo(f"Old keys, which open earlier backups: {', '.join(map(fingerprint, old))}.")


@key.command()
def rotate() -> None:
    """Replace the secret key.

    Every stored secret is encrypted under the new one.
    Stop Longwatch first, on every machine. If this is cut short, nothing is lost: run it again.
    """
    set_up_django(alone=True)
    from tasks_app.upkeep import rotation

    with plain_errors():
        refuse_if_running()
        if migrate():
            click.echo(f"Made a new installation in {settings.DATA_DIR}.", err=True)
        if rotation.key_is_retired():
            raise click.ClickException(RETIRED_KEY)
        if rotation.opens_none():
            raise click.ClickException(
                "Nothing was rotated, because no key here opens the providers' stored keys. "
                "Run this with the service's settings, and with the old key in LONGWATCH_OLD_SECRET_KEYS."
            )
        if not comes_from_the_environment():
            new = datafolder.new_key()
            datafolder.replace_key(settings.DATA_DIR, new)  # first, so that nothing is ever under a key that is lost
            use(new, [settings.SECRET_KEY, *settings.OLD_SECRET_KEYS])
        elif not rotation.has_a_key_to_retire():
            raise click.ClickException(_HOW_TO_ROTATE)
        count = rotation.finish()
        click.echo(f"The secret key is now {fingerprint(settings.SECRET_KEY)}. Secrets encrypted again: {count:,}.")
        say_what_to_enter_again()
    old = "LONGWATCH_OLD_SECRET_KEYS" if comes_from_the_environment() else settings.DATA_DIR / datafolder.OLD_KEYS
    click.echo(reminder())
    click.echo(f"Earlier backups need the old key, which is in {old}. Everyone has to log in again.")
