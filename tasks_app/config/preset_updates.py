"""Bringing a provider up to date with its preset: what that would do, and doing it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from django.db import transaction

from tasks_app.common.changes import changes
from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.config import saving
from tasks_app.config.locking import lock_provider
from tasks_app.config.merging import merge
from tasks_app.config.preset_merging import Key, MergedSamples, merge_definitions, merge_samples
from tasks_app.config.samples import samples_of
from tasks_app.models import PollingProfile, Provider, Task
from tasks_app.providers.account import Account, account_of, definition_of
from tasks_app.providers.branches import Verdict
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets import Preset, all_presets
from tasks_app.providers.presets.origins import Origin
from tasks_app.providers.presets.recognising import blanks_in
from tasks_app.providers.requests import CannotBuild, build
from tasks_app.providers.samples import Sample
from tasks_app.providers.tables import ProviderTable, profiles_named, tidy_secret
from tasks_app.rules.phase import READ_FIRST, Phase
from tasks_app.rules.profile import Profile
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import CallKind

_MOST_TASKS_TRIED = 1000


def preset_of(provider: Provider) -> Preset | None:
    """Returns the preset that the provider was made from, if there was one and Longwatch still has it."""
    origin = saving.origin_of(provider)
    return all_presets().get(origin.name) if origin else None


def has_update(provider: Provider) -> bool:
    return not provider.archived_at and preset_of(provider) is not None and Update(provider).is_available


@dataclass(frozen=True)
class ProfileUpdate:
    name: str
    based_on: int  # its version, or 0 if it is to be added
    values: Profile
    changes: list[str]
    kept: list[str]  # the keys that the preset has changed too, which keep the admin's value


@dataclass(frozen=True)
class Effect:
    """A reply that is judged otherwise after the update."""

    name: str
    sample: Sample
    before: Verdict | None
    after: Verdict


class Update:
    """What would come of bringing a provider up to date.

    `take` names the keys in which the preset's value replaces the admin's. `blanks` gives those that are not known.
    """

    def __init__(self, provider: Provider, take: Collection[str] = (), blanks: Mapping[str, str] | None = None) -> None:
        origin, preset = saving.origin_of(provider), preset_of(provider)
        if not (origin and preset):
            raise NotFound(f"{provider.name} follows no preset.")
        self.provider, self.origin, self.preset = provider, origin, preset
        self.take, self.given_blanks = take, {key: value for key, value in (blanks or {}).items() if value}
        preset.filled(preset.example_values | self.given_blanks)  # refuses a bad one

    @cached_property
    def _stored_blanks(self) -> dict[str, str]:
        """Those that the preset still has, and still accepts."""
        accepted = {}
        for key, value in self.origin.blanks.items():
            with suppress(Invalid):
                if value:
                    accepted[key] = self.preset.filled(self.preset.example_values | {key: value})[key]
        return accepted

    @cached_property
    def _preset_has_changed(self) -> bool:
        today = Origin.of(self.preset, self._stored_blanks)
        return today.model_dump(exclude={"blanks"}) != self.origin.model_dump(exclude={"blanks"})

    @cached_property
    def latest(self) -> Origin:
        """The preset as it is now. If the admin has since moved to another project or address, so do its new keys."""
        in_use, at_first = (blanks_in(it, self.preset) for it in (definition_of(self.provider), self.origin.definition))
        moved = {key: value for key, value in in_use.items() if value != at_first.get(key) and self._preset_has_changed}
        new = {key: it.default for key, it in self.preset.fill.items() if it.default and key not in self.origin.blanks}
        known = in_use | new | self._stored_blanks | moved | self.given_blanks
        filled = self.preset.filled(self.preset.example_values | known)
        return Origin.of(self.preset, {key: value for key, value in filled.items() if known.get(key)})

    @property
    def missing_blanks(self) -> list[str]:
        """Those that are not known, and whose example would stand in a key that the update brings."""
        brought = str([key.latest for key in self._merged[1] if key.taken or key.latest != key.original])
        examples = self.preset.example_values
        return [key for key, value in self.latest.blanks.items() if not value and examples[key] in brought]

    @cached_property
    def _merged(self) -> tuple[Definition, list[Key]]:
        own = definition_of(self.provider)
        return merge_definitions(self.origin.definition, own, self.latest.definition, self.take)

    @property
    def definition(self) -> Definition:
        return self._merged[0]

    @property
    def fixes(self) -> list[Key]:
        """The preset's changes that go in with no choice to make."""
        return [key for key in self._merged[1] if key.changes and not (key.taken or key.collides)]

    @property
    def taken(self) -> list[Key]:
        return [key for key in self._merged[1] if key.changes and key.taken]

    @property
    def collisions(self) -> list[Key]:
        return [key for key in self._merged[1] if key.collides]

    @property
    def held_back(self) -> list[Key]:
        return [key for key in self._merged[1] if key.held_back]

    @property
    def own_edits(self) -> list[Key]:
        """The admin's edits that the preset's changes leave alone."""
        return [key for key in self._merged[1] if key.is_edited and not key.collides]

    @cached_property
    def samples(self) -> MergedSamples:
        return merge_samples(self.origin.samples, samples_of(self.provider), self.latest.samples, self.definition)

    @cached_property
    def effects(self) -> list[Effect]:
        found = []
        for name, sample in self.samples.samples.items():
            before, after = sample.verdict(definition_of(self.provider)), sample.verdict(self.definition)
            if after and not (before and _gist(before) == _gist(after)):
                found.append(Effect(name, sample, before, after))
        return found

    @cached_property
    def profiles(self) -> list[ProfileUpdate]:
        """The preset's profiles that the provider uses, where the preset has changed them."""
        named = profiles_named(self.definition).values()
        updates = (self._profile(name, values) for name, values in self.latest.profiles.items() if name in named)
        return [update for update in updates if update]

    def _profile(self, name: str, latest: Profile) -> ProfileUpdate | None:
        if not (profile := PollingProfile.objects.filter(name=name).first()):
            return ProfileUpdate(name, 0, latest, [], [])
        if not (original := self.origin.profiles.get(name)):
            return None  # the admin's own, which only has the same name
        current = profile.current()
        own = current.values.model_dump()
        merged = merge(original.model_dump(), own, latest.model_dump())
        try:
            values, kept = Profile.parse(merged.values), merged.contested
        except Invalid:
            values, kept = current.values, [key for key in own if own[key] != merged.values[key]] + merged.contested
        changed = changes(own, values.model_dump())
        return ProfileUpdate(name, current.number, values, changed, kept) if changed or kept else None

    @property
    def is_available(self) -> bool:
        """Whether the preset has changed in a way that concerns this provider."""
        if not self._preset_has_changed:
            return False
        in_definition = self.fixes or self.collisions or self.held_back
        return bool(in_definition or self.samples.fates or self.samples.left_out or self.profiles)

    @property
    def does_anything(self) -> bool:
        return self.is_available or self.definition != definition_of(self.provider)

    @cached_property
    def key_warning(self) -> str:
        """What the new definition would newly do with the key, which must then be given again. Mostly empty."""
        return saving.why_secret_is_dropped(self.provider, self.definition)

    @cached_property
    def risks(self) -> list[str]:
        """What the update means for the tasks in flight."""
        found = saving.risks(self.provider, self.definition, with_secret=True)
        before = account_of(self.provider)
        after = replace(before, definition=self.definition)
        watched = self.provider.tasks.filter(phase__in=[*READ_FIRST, Phase.FOLLOWING_UP]).order_by("pk")
        if lost := sum(_can_read(before, task) and not _can_read(after, task) for task in watched[:_MOST_TASKS_TRIED]):
            found.append(
                f"At least {lost:,} of the tasks in flight could no longer be read, since the new calls need something"
                " that they lack. Pause submits, and let them end first."
            )
        in_doubt = self.provider.tasks.filter(phase__in=[Phase.SENDING, Phase.IN_DOUBT], account_digest=before.digest)
        resends = before.definition.submit and before.definition.submit.is_keyed
        if resends and (self.key_warning or after.digest != before.digest) and (count := in_doubt.count()):
            found.append(
                f"Submits with no clear answer yet ({count:,}) will not be sent again, since the address or the key"
                " changes. Any that stays without one waits for a person."
            )
        return found

    @property
    def stamp(self) -> str:
        """Sums up what the update does. It leaves out the numbers of tasks, which change all the time."""
        stored = (self.definition, self.latest, self.samples.to_save, self.profiles)
        return stamp_of(self.provider.pk, self.provider.version, stored, bool(self.key_warning), len(self.risks))


def _gist(verdict: Verdict) -> object:
    items = {job: item.branch for job, item in verdict.items.items()}
    return verdict.branch, verdict.parsed.code, verdict.parsed.error_kind, items


def _can_read(account: Account, task: Task) -> bool:
    try:
        for kind in account.definition.calls.keys() & {CallKind.READ, CallKind.FETCH}:
            build(account.definition, kind, account.scope(task))
    except CannotBuild:
        return False
    return True


@transaction.atomic
def apply(actor: Actor, shown: Update, stamp: str, secret: str = "") -> saving.Saved:
    """Stores an update as a new version, if it would still do what `stamp` sums up.

    One that cannot use the stored key needs `secret`, so that no update leaves a provider without its key.
    """
    actor.require(Role.ADMIN)
    provider = shown.provider
    lock_provider(provider)
    update = Update(provider, shown.take, shown.given_blanks)
    require_unchanged(stamp, update.stamp, "What this update would do")
    if update.missing_blanks:
        raise Invalid(dict.fromkeys(update.missing_blanks, "is required"))
    if not update.does_anything:
        raise Refused("up_to_date", f"{provider.name} is up to date with its preset.")
    new_secret = tidy_secret(secret, update.definition) or None
    if update.key_warning and not new_secret:
        raise Invalid({"secret": "is required, since this update cannot use the stored key"})
    note = f"Updated from the preset {update.preset.name}."
    table = ProviderTable(update.definition, new_secret, update.samples.to_save, update.latest)
    for profile in update.profiles:
        saving.save_profile(actor, profile.name, profile.values.model_dump(), note=note, based_on=profile.based_on)
    return saving.save_table(actor, provider.name, table, note=note, based_on=provider.version)


def stop_following(actor: Actor, provider: Provider, based_on: int) -> saving.Saved:
    """Saves the same definition as a version that follows no preset, and so is offered no updates."""
    table = ProviderTable(definition_of(provider), None, {}, origin=False)
    return saving.save_table(actor, provider.name, table, note="No longer follows its preset.", based_on=based_on)
