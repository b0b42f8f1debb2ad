"""Saving profiles and providers. Each change is a new version, with its author."""

from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Any

from django.db import transaction

from tasks_app.background import jobs
from tasks_app.common.changes import changes
from tasks_app.common.encryption import CannotDecrypt, decrypt, encrypt
from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.stamps import ChangedMeanwhile, require_unchanged, stamp_of
from tasks_app.common.text import plain_name, typed
from tasks_app.config import samples
from tasks_app.config.locking import lock_provider
from tasks_app.config.preset_merging import MergedSamples, merge_samples
from tasks_app.models import AuditEntry, PollingProfile, ProfileVersion, Provider, ProviderState, ProviderVersion, clock
from tasks_app.providers.account import definition_of, parsed_definition
from tasks_app.providers.cautions import cautions
from tasks_app.providers.costs import ADMINS_KEYS, Cost
from tasks_app.providers.definition import Definition
from tasks_app.providers.names import profile_named
from tasks_app.providers.presets import all_presets
from tasks_app.providers.presets.origins import MaybeOrigin, stored_form, stored_origin
from tasks_app.providers.presets.recognising import origin_after, released_presets
from tasks_app.providers.tables import ProviderTable, profiles_named, tidy_secret
from tasks_app.rules.profile import BUILT_IN_PROFILES, Profile
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.tasks import controls, costs, mapped_words
from tasks_app.tasks.stored_results import Recovery, recover_batch


@dataclass(frozen=True)
class Saved:
    """What came of saving a profile or a provider."""

    name: str
    version: int
    created: bool
    changed: bool
    new_version: bool = False  # a key or a sample can change without one
    changes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    recovery: Recovery = field(default_factory=Recovery)

    @property
    def summary(self) -> str:
        if self.created:
            return "added"
        if self.new_version:
            return f"now version {self.version}"
        return "changed" if self.changed else "unchanged"

    @property
    def forecast(self) -> str:
        """The summary of a dry run."""
        if self.created:
            return "to be added"
        return "to be changed" if self.changed else "unchanged"


def add_built_in_profiles() -> None:
    for name, values in BUILT_IN_PROFILES.items():
        profile, _ = PollingProfile.objects.get_or_create(name=name)
        first = {"document": values.model_dump_json(), "author": "built in"}
        ProfileVersion.objects.get_or_create(profile=profile, number=1, defaults=first)


@transaction.atomic
def save_profile(actor: Actor, name: str, data: Any, *, note: str = "", based_on: int | None = None) -> Saved:
    """Stores a new version of a profile, unless nothing has changed.

    `based_on` is the version that the author was editing, or 0 if they meant to create the profile.
    """
    actor.require(Role.ADMIN)
    name = plain_name(name)
    values = Profile.parse(data)
    note = typed("note", note, MAX_REASON_LENGTH)
    profile, created = PollingProfile.objects.select_for_update().get_or_create(name=name)
    current = None if created else profile.current()
    number = current.number if current else 0
    _check_no_conflict(based_on, number)
    if current and current.values == values:
        return Saved(name, number, created=False, changed=False)
    profile.versions.create(number=number + 1, document=values.model_dump_json(), author=actor.name, note=note)
    AuditEntry.record(actor, "profile.saved", name, f"Version {number + 1}. {note}".strip())
    changed = changes(current.values.model_dump(), values.model_dump()) if current else []
    return Saved(name, number + 1, created, changed=True, new_version=True, changes=tuple(changed))


def save_provider(actor: Actor, name: str, data: Any, *, note: str = "", based_on: int | None = None) -> Saved:
    """Parses a provider's table and saves it.

    `data` may hold a `secret` and `samples`. A definition that breaks a sample, given or stored, is Invalid.
    """
    actor.require(Role.ADMIN)
    return save_table(actor, name, ProviderTable.parse(data), note=note, based_on=based_on, keep_amounts=True)


@transaction.atomic
def save_table(
    actor: Actor,
    name: str,
    table: ProviderTable,
    *,
    note: str = "",
    based_on: int | None = None,
    keep_amounts: bool = False,
) -> Saved:
    """Saves a provider's definition, secret and samples. Every change of a definition comes through here.

    With no secret the stored one stays, unless the definition would send it somewhere new. `keep_amounts` is for a
    table from a file or a PUT, whose author may never have seen the stored prices and budget.
    """
    actor.require(Role.ADMIN)
    name = plain_name(name)
    actor.require_provider(name)
    note = typed("note", note, MAX_REASON_LENGTH)
    check_profiles_exist(table.definition)

    first = {"version": 0, "document": _document_of(table.definition)}
    provider, created = Provider.objects.get_or_create(name=name, defaults=first)
    ProviderState.objects.get_or_create(provider=provider)
    lock_provider(provider)
    _check_no_conflict(based_on, provider.version)
    before = definition_of(provider)
    if keep_amounts:
        table = replace(table, definition=_with_stored_amounts(table.definition, before.cost))
    definition = table.definition
    definition_changes = changes(before.model_dump(), definition.model_dump())
    warnings = risks(provider, definition, with_secret=table.secret is not None)
    warnings += [caution for key, caution in cautions(definition).items() if created or key not in cautions(before)]
    dropped = table.secret is None and would_drop_secret(provider, definition)
    secret_changed = _set_secret(actor, provider, "" if dropped else table.secret)
    origin_before = origin_of(provider)
    origin = _origin_to_save(provider, table, is_edit=bool(based_on))
    new_version = created or bool(definition_changes) or origin != origin_before
    if new_version:
        provider.version += 1
        provider.document = document = _document_of(definition)
        provider.versions.create(
            number=provider.version, document=document, origin=stored_form(origin), author=actor.name, note=note
        )
        AuditEntry.record(actor, "provider.saved", name, f"Version {provider.version}. {note}".strip())
    provider.save()
    sample_changes = samples.store(actor, provider, table.samples_with(samples.samples_of(provider)))
    if not created and (secret_changed or new_version):
        controls.try_again_now(provider)
    if new_version and not created:
        # A word may have been mapped. The first of its tasks are settled at once, and a background job does the
        # rest, so that neither their number nor a crash leaves any behind.
        jobs.enqueue(mapped_words.settle, provider.pk)
        transaction.on_commit(lambda: mapped_words.settle(provider.pk), robust=True)
    if definition.cost.prices and definition.cost != before.cost:
        jobs.enqueue(costs.price_waiting, provider.pk)
    if provider.archived_at:
        warnings.append("It is archived, and takes no new tasks until it is restored on its page.")
    all_changes = list(definition_changes)
    if origin != origin_before:
        all_changes.append(f"preset: follows {origin.name if origin else 'none'}")
    if secret_changed:
        all_changes.append("secret: stored" if provider.encrypted_secret else "secret: removed")
    all_changes += sample_changes
    return Saved(
        name,
        provider.version,
        created=created,
        changed=created or bool(all_changes),
        new_version=new_version,
        changes=tuple(all_changes),
        warnings=tuple(warnings),
        recovery=recover_batch(provider.pk) if moves_result(before, definition) else Recovery(),
    )


def _document_of(definition: Definition) -> str:
    return definition.model_dump_json(exclude_none=True)


def _with_stored_amounts(definition: Definition, stored: Cost) -> Definition:
    """Adds the stored prices and budget to a definition that is silent about money, so that a deploy lifts no cap.

    One that counts costs in another way gets none, since the prices would then mean something else.
    """
    given, counting = definition.cost, stored.without_amounts().model_dump()
    has_own_amounts = given.model_fields_set.intersection(ADMINS_KEYS)
    counts_otherwise = given.model_fields_set and given.model_dump() != counting
    if has_own_amounts or counts_otherwise or stored.model_dump() == counting:
        return definition
    return Definition.parse(definition.as_written() | {"cost": stored.model_dump(exclude_defaults=True)})


def origin_of(provider: Provider) -> MaybeOrigin:
    current = provider.versions.filter(number=provider.version)
    return stored_origin(current.values_list("origin", flat=True).first() or "")


def _origin_to_save(provider: Provider, table: ProviderTable, *, is_edit: bool) -> MaybeOrigin:
    """The origin that the table names. Without one, an edit keeps the stored one, and the rest go by content."""
    if table.origin is not None:
        return table.origin
    known = origin_of(provider)
    is_the_same = provider.version > 0 and table.definition == definition_of(provider)
    if is_edit or is_the_same:
        return known
    bodies = {sample.body for sample in table.samples_with(samples.samples_of(provider)).values()}
    return origin_after(known, table.definition, bodies, [*all_presets().values(), *released_presets().values()])


def moves_result(before: Definition, after: Definition) -> bool:
    """Whether the result is now looked for somewhere else, so that a stored reply may turn out to hold it."""
    same_call = (before.fetch is None) == (after.fetch is None)
    return after.result_path is not None and not (same_call and after.result_path == before.result_path)


def would_drop_secret(provider: Provider, definition: Definition) -> bool:
    """Whether saving this definition drops the stored key, which is never sent anywhere new unasked."""
    return bool(provider.encrypted_secret) and not definition.inherits_secret_of(definition_of(provider))


def risks(provider: Provider, definition: Definition, *, with_secret: bool = False) -> list[str]:
    """Returns what a person should know before this definition replaces the provider's."""
    before = definition_of(provider)
    found = []
    moved = definition.base_url != before.base_url or _read_address(definition) != _read_address(before)
    if moved and (count := provider.tasks.filter(status__in=UNFINISHED).count()):
        found.append(
            f"{count:,} {'task is' if count == 1 else 'tasks are'} in flight, and will be read at the new address."
            " If it does not know an id, that task is flagged as not found. For another server, add another provider."
        )
    if not with_secret and (why := why_secret_is_dropped(provider, definition)):
        found.append(f"The stored key is dropped, so that it is not {why} unasked. Enter it again.")
    return found + _money_risks(before, definition)


def _money_risks(before: Definition, after: Definition) -> list[str]:
    """An old version, or a table with amounts of its own, drops a budget by not naming one."""
    found = []
    if before.cost.budget and not after.cost.budget:
        found.append(f"The budget ({before.cost.budget}) is removed, so all that waits for it will be sent.")
    if before.cost.prices and not after.cost.prices:
        found.append("All its prices are removed, so new tasks will have no estimate.")
    return found


def why_secret_is_dropped(provider: Provider, definition: Definition) -> str:
    """What this definition would newly do with the stored key, such as "sent to ...". Empty if the key may stay."""
    if not would_drop_secret(provider, definition):
        return ""
    before = definition_of(provider)
    if new_origins := sorted(definition.origins_of_secret - before.origins_of_secret):
        return f"sent to {', '.join(new_origins)}"
    if new_uses := definition.new_uses_of_secret(before):
        return f"sent in {', '.join(new_uses)}"
    return "used for another kind of auth"


def _read_address(definition: Definition) -> str | None:
    return definition.read.url or definition.read.url_from


def version_of(provider: Provider, number: int) -> ProviderVersion:
    if version := provider.versions.filter(number=min(number, provider.version + 1)).first():
        return version
    raise NotFound(f"{provider.name} has no version {number}.")


def samples_going_back(provider: Provider, version: ProviderVersion) -> MergedSamples | None:
    """The samples after a rollback that undoes an update from a preset, which they followed. None for any other."""
    current, earlier = origin_of(provider), stored_origin(version.origin)
    if not (current and earlier) or current.name != earlier.name:
        return None
    if (current.definition, current.samples) == (earlier.definition, earlier.samples):
        return None
    definition = parsed_definition(version.document)
    return merge_samples(current.samples, samples.samples_of(provider), earlier.samples, definition)


def roll_back_stamp(going_back: MergedSamples | None) -> str:
    return stamp_of(going_back.to_save) if going_back else ""


@transaction.atomic
def roll_back(
    actor: Actor,
    provider: Provider,
    number: int,
    *,
    secret: str | None = None,
    based_on: int | None = None,
    shown: str | None = None,
) -> Saved:
    """Saves an old version's definition as the newest, so that history is only ever added to."""
    actor.require(Role.ADMIN)
    lock_provider(provider)
    _check_no_conflict(based_on, provider.version)
    version = version_of(provider, number)
    definition, origin = parsed_definition(version.document), stored_origin(version.origin)
    going_back = samples_going_back(provider, version)
    require_unchanged(shown, roll_back_stamp(going_back), "What becomes of the samples")
    if origin is None and origin_of(provider):
        origin = False
    table = ProviderTable(definition, tidy_secret(secret, definition), going_back.to_save if going_back else {}, origin)
    return save_table(actor, provider.name, table, note=f"Rolled back to version {number}.", based_on=provider.version)


def key_stamp(provider: Provider) -> str:
    """Sums up where a key would be sent, and as what."""
    definition = definition_of(provider)
    return stamp_of(sorted(definition.origins_of_secret), definition.auth.kind)


@transaction.atomic
def replace_secret(actor: Actor, provider: Provider, secret: str, shown: str | None = None) -> bool:
    """Stores a new key, and has held calls tried again. Returns whether it differs from the old one."""
    actor.require(Role.ADMIN)
    lock_provider(provider)
    require_unchanged(shown, key_stamp(provider), f"Where the key goes (now {definition_of(provider).base_url})")
    if not (tidied := tidy_secret(secret, definition_of(provider))):
        raise Invalid({"secret": "is empty"})
    if replaced := _set_secret(actor, provider, tidied):
        provider.save()
        samples.mask_new_key(provider)
    controls.try_again_now(provider)  # the same key may work again, once the account has been topped up
    return replaced


@transaction.atomic
def set_archived(actor: Actor, provider: Provider, archived: bool) -> None:
    """Archives or restores a provider. An archived one takes no new tasks, but still sends and reads its own."""
    actor.require(Role.ADMIN)
    lock_provider(provider)
    if archived != bool(provider.archived_at):
        provider.archived_at = clock.now() if archived else None
        provider.save()
        AuditEntry.record(actor, "provider.archived" if archived else "provider.restored", provider.name)


def deletion_stamp(provider: Provider) -> str:
    return stamp_of(provider.pk, provider.version)


@transaction.atomic
def delete_provider(actor: Actor, provider: Provider, shown: str | None = None) -> None:
    actor.require(Role.ADMIN)
    lock_provider(provider)
    if provider.tasks.exists():
        raise Refused("has_tasks", f"{provider.name} has tasks, whose records need it. Archive it instead.")
    if provider.charges.filter(amount__gt=0).exists():
        raise Refused("has_tasks", f"Money was spent at {provider.name}, and its record needs it. Archive it instead.")
    require_unchanged(shown, deletion_stamp(provider), "The provider")
    AuditEntry.record(actor, "provider.deleted", provider.name)
    provider.delete()


def _check_no_conflict(based_on: int | None, current: int) -> None:
    """Refuses a save if someone else has saved since its author began."""
    if based_on == 0 and current != 0:
        raise Refused("name_taken", "That name is already in use.")
    if based_on is not None and based_on != current:
        raise ChangedMeanwhile(f"Someone else has saved version {current} since you opened {based_on}.")


def check_profiles_exist(definition: Definition) -> None:
    for key, name in profiles_named(definition).items():
        try:
            profile_named(name)
        except NotFound as error:
            raise Invalid({key: error.message}) from None


def _set_secret(actor: Actor, provider: Provider, secret: str | None) -> bool:
    """Sets the key without saving the row, and says whether it changed. None keeps it, and "" removes it."""
    try:
        if secret is None or secret == decrypt(provider.encrypted_secret):
            return False
    except CannotDecrypt:
        pass  # entering it again is the repair
    provider.encrypted_secret = encrypt(secret or "")
    provider.secret_stamp = token_hex(8) if secret else ""
    AuditEntry.record(actor, "provider.secret_set" if secret else "provider.secret_dropped", provider.name)
    return True
