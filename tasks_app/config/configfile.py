"""Profiles and providers as one TOML file."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from tasks_app.common.errors import Faults
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import plain_name
from tasks_app.config.samples import samples_of
from tasks_app.config.saving import Saved, origin_of, save_profile, save_provider, save_table
from tasks_app.models import PollingProfile, Provider, ProviderState
from tasks_app.providers import tomlfile
from tasks_app.providers.account import definition_of
from tasks_app.providers.presets import Preset
from tasks_app.providers.presets.origins import tables_with_origin, written_form
from tasks_app.providers.tables import profiles_named
from tasks_app.rules.roles import Actor, Role


@transaction.atomic
def import_config(
    actor: Actor, text: str, note: str = "", *, dry_run: bool = False, shown: str | None = None
) -> list[tuple[str, Saved]]:
    """Saves all of a file's tables or none. Returns each table's section with what became of it.

    `shown` is the `import_stamp` of a dry run. Nothing is saved if the import would now do anything else.
    """
    actor.require(Role.ADMIN)
    file = tomlfile.parse(text)
    results = []
    # In the order that the poller locks them, so that the two cannot deadlock.
    list(ProviderState.objects.select_for_update(of=["self"]).filter(provider__name__in=file.providers).order_by("pk"))
    for name, values in file.profiles.items():  # first, since providers name them
        results.append(("profiles", save_profile(actor, name, values, note=note)))
    with Faults() as faults:
        for name, table in file.providers.items():
            with faults.under(f"providers.{name}"):
                results.append(("providers", save_table(actor, name, table, note=note, keep_amounts=True)))
    require_unchanged(shown, import_stamp(text, results), "What this import would do")
    transaction.set_rollback(dry_run)
    return results


def import_stamp(text: str, results: list[tuple[str, Saved]]) -> str:
    """Sums up what an import does. It leaves out the numbers of tasks, which change all the time."""
    return stamp_of(text, [(it.name, it.created, it.changes, len(it.warnings)) for _, it in results])


@transaction.atomic
def add_from_preset(actor: Actor, preset: Preset, name: str, values: Mapping[str, str], **keys: str) -> Saved:
    """Adds a provider from a preset, with the profiles that it names.

    `values` fill the preset's blanks, and `keys` replace its own. A profile that exists is left alone, since someone
    may have tuned it.
    """
    name = plain_name(name)
    tables = tables_with_origin(preset, values, name)
    note = f"From the preset {preset.name}."
    for profile, table in tables["profiles"].items():
        if not PollingProfile.objects.filter(name=profile).exists():
            save_profile(actor, profile, table, note=note)
    return save_provider(actor, name, tables["providers"][name] | keys, note=note, based_on=0)


def export_config(only: Provider | None = None) -> str:
    """Writes one provider, or all that an admin has in use, as TOML without secrets.

    Each provider comes with the profiles that it names, so that the file stands alone.
    """
    in_use = Provider.objects.filter(managed_by="", archived_at=None).prefetch_related("samples")
    providers = [only] if only else sorted(in_use, key=str)
    named = {name for provider in providers for name in profiles_named(definition_of(provider)).values()}
    profiles = PollingProfile.objects.filter(name__in=named)
    if only is None:
        profiles |= PollingProfile.objects.filter(managed_by="")
    sections = {
        "profiles": {profile.name: profile.current().values.model_dump() for profile in sorted(profiles, key=str)},
        "providers": {provider.name: _table_of(provider) for provider in providers},
    }
    return tomlfile.dumps({section: tables for section, tables in sections.items() if tables})


def _table_of(provider: Provider) -> dict[str, Any]:
    samples = {name: sample.as_written() for name, sample in samples_of(provider).items()}
    table = definition_of(provider).as_written() | ({"samples": samples} if samples else {})
    return table | written_form(origin_of(provider))
