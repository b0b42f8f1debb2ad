"""Profiles and providers as one TOML file."""

import tomllib
from typing import Any

import tomli_w
from django.db import transaction

from tasks_app.engine.configure import Saved, save_profile, save_provider
from tasks_app.models import PollingProfile, Provider
from tasks_app.providers.account import definition_of
from tasks_app.rules.errors import Invalid
from tasks_app.rules.roles import Actor

# Profiles first, since providers name them.
_SECTIONS = {"profiles": save_profile, "providers": save_provider}


def parse(text: str) -> dict[str, dict[str, Any]]:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Invalid({"": f"is not valid TOML: {error}"}) from None
    for section, tables in document.items():
        if section not in _SECTIONS or not isinstance(tables, dict):
            raise Invalid({section: "unknown key: a file holds [profiles.NAME] and [providers.NAME] tables"})
    return document


@transaction.atomic
def import_config(actor: Actor, text: str, note: str = "") -> list[tuple[str, Saved]]:
    """All or nothing. Returns each table's section with what became of it."""
    document, results = parse(text), []
    for section, save in _SECTIONS.items():
        for name, table in document.get(section, {}).items():
            try:
                results.append((section, save(actor, name, table, note=note)))
            except Invalid as error:
                raise error.under(f"{section}.{name}") from None
    return results


def export_config() -> str:
    """Never holds a secret."""
    profiles = PollingProfile.objects.filter(is_demo=False).order_by("name")
    providers = Provider.objects.filter(is_demo=False, archived_at=None).order_by("name")
    return tomli_w.dumps(
        {
            "profiles": {profile.name: profile.current().values.model_dump() for profile in profiles},
            "providers": {provider.name: definition_of(provider).as_written() for provider in providers},
        }
    )
