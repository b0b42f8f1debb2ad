"""Saving profiles and providers. Each change is a new version, with its author."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from tasks_app.engine import controls, jobs
from tasks_app.models import AuditEntry, PollingProfile, ProfileVersion, Provider, ProviderVersion, Traffic
from tasks_app.providers.account import definition_of
from tasks_app.providers.definition import Definition, header_value
from tasks_app.providers.sealing import CannotUnseal, seal, unseal
from tasks_app.rules.errors import Invalid, NotFound, Refused
from tasks_app.rules.profile import BUILT_IN_PROFILES, Profile
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.text import folded, plain_name, storable, typed

_LONGEST_SECRET = 16 * 1024


@dataclass(frozen=True)
class Saved:
    name: str
    version: int
    created: bool
    changed: bool
    secret_dropped: bool = False


def profile_named(name: str) -> PollingProfile:
    if profile := PollingProfile.objects.filter(name=storable(folded(name))).first():
        return profile
    raise NotFound(f"there is no profile named {name!r}")


def provider_named(name: str) -> Provider:
    if provider := Provider.objects.filter(name=storable(folded(name))).first():
        return provider
    raise NotFound(f"there is no provider named {name!r}")


def add_built_in_profiles() -> None:
    for name, values in BUILT_IN_PROFILES.items():
        profile, _ = PollingProfile.objects.get_or_create(name=name)
        first = {"document": values.model_dump_json(), "author": "built in"}
        ProfileVersion.objects.get_or_create(profile=profile, number=1, defaults=first)


@transaction.atomic
def save_profile(actor: Actor, name: str, data: Any, *, note: str = "", based_on: int | None = None) -> Saved:
    """`based_on` is the version that the author was editing; 0 if they meant to create the profile."""
    actor.require(Role.ADMIN)
    name, values = plain_name(name), Profile.parse(data)
    profile, created = PollingProfile.objects.select_for_update().get_or_create(name=name)
    current = None if created else profile.current()
    number = current.number if current else 0
    _check_not_overtaken(based_on, number)
    if current and current.values == values:
        return Saved(name, number, created=False, changed=False)
    profile.versions.create(number=number + 1, document=values.model_dump_json(), author=actor.name, note=note)
    AuditEntry.record(actor, "profile.saved", name, f"Version {number + 1}. {note}".strip())
    return Saved(name, number + 1, created, changed=True)


@transaction.atomic
def save_provider(actor: Actor, name: str, data: Any, *, note: str = "", based_on: int | None = None) -> Saved:
    """`data` may hold a `secret`. Without one the stored secret stays, unless the definition adds an origin."""
    actor.require(Role.ADMIN)
    if not isinstance(data, dict):
        raise Invalid({"": "a provider must be a table of keys"})
    name, definition = plain_name(name), Definition.parse({key: data[key] for key in data if key != "secret"})
    secret = _tidy_secret(data.get("secret"), definition)
    _check_profiles_exist(definition)
    document = definition.model_dump_json(exclude_none=True)

    provider, created = Provider.objects.get_or_create(name=name, defaults={"version": 0, "document": document})
    Traffic.objects.select_for_update().get_or_create(provider=provider)
    provider.refresh_from_db()
    _check_not_overtaken(based_on, provider.version)
    before = definition_of(provider)
    dropped = secret is None and bool(provider.sealed_secret) and not definition.origins <= before.origins
    rekeyed = _set_secret(actor, provider, "" if dropped else secret)
    if redefined := created or definition != before:
        provider.version, provider.document = provider.version + 1, document
        ProviderVersion.objects.create(
            provider=provider, number=provider.version, document=document, author=actor.name, note=note
        )
        AuditEntry.record(actor, "provider.saved", name, f"Version {provider.version}. {note}".strip())
    provider.save()
    if not created and (rekeyed or redefined):
        controls.try_again_now(provider)
    if redefined and not created:
        # Now for the usual few, and as a job too, so that neither a crowd nor a crash leaves any unsettled.
        jobs.enqueue(controls.settle_mapped_words, provider.pk)
        transaction.on_commit(lambda: controls.settle_mapped_words(provider.pk), robust=True)
    return Saved(name, provider.version, created, rekeyed or redefined, dropped)


def _check_not_overtaken(based_on: int | None, current: int) -> None:
    if based_on == 0 != current:
        raise Refused("name_taken", "That name is already in use.")
    if based_on is not None and based_on != current:
        raise Refused("edited_meanwhile", f"Someone else has saved version {current} since you opened {based_on}.")


def _check_profiles_exist(definition: Definition) -> None:
    named = {f"workload_profiles.{workload}": name for workload, name in definition.workload_profiles.items()}
    for key, name in ({"profile": definition.profile} | named).items():
        if name is not None:
            try:
                profile_named(name)
            except NotFound as error:
                raise Invalid({key: error.message}) from None


def _tidy_secret(secret: Any, definition: Definition) -> str | None:
    if secret is None:
        return None
    if not isinstance(secret, str):
        raise Invalid({"secret": "must be text"})
    secret, auth = typed("secret", secret, _LONGEST_SECRET), definition.auth
    if auth.kind == "header":
        try:
            header_value(secret)
        except ValueError as error:
            raise Invalid({"secret": str(error)}) from None
        if auth.prefix.endswith(" ") and secret.lower().startswith(auth.prefix.lower()):
            secret = secret[len(auth.prefix) :].lstrip()  # pasted with its "Bearer "
    if auth.kind == "basic" and secret and ":" not in secret:
        raise Invalid({"secret": "must be user:password for basic auth"})
    return secret


def _set_secret(actor: Actor, provider: Provider, secret: str | None) -> bool:
    try:
        if secret is None or secret == unseal(provider.sealed_secret):
            return False
    except CannotUnseal:
        pass  # entering it again is the repair
    provider.sealed_secret = seal(secret or "")
    AuditEntry.record(actor, "provider.secret_set" if secret else "provider.secret_dropped", provider.name)
    return True
