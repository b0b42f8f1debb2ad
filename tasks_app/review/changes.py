"""Applying a proposal, and undoing it. Each is a new version, and neither overwrites what someone else has set."""

import itertools
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils.text import slugify

from tasks_app.common.errors import Refused
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.stamps import require_unchanged
from tasks_app.common.text import folded
from tasks_app.config import assignment, samples, words
from tasks_app.config.locking import lock_provider
from tasks_app.config.saving import save_profile, save_table
from tasks_app.models import AuditEntry, Change, PollingProfile, ProfileVersion, Provider, Review, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.providers.names import profile_named
from tasks_app.providers.samples import trials
from tasks_app.providers.tables import ProviderTable
from tasks_app.review.report import Edit, Forecast, Measure, Proposal
from tasks_app.rules.profile import BUILT_IN_PROFILES
from tasks_app.rules.roles import Actor, Role


def proposal_of(change: Change) -> Proposal:
    return Proposal.model_validate_json(change.document)


def recorded(proposal: Proposal) -> str:
    """Returns the proposal as it is stored with a change.

    That is without the remark that may quote a reply, since a change outlives its review and its tasks.
    """
    return proposal.model_dump_json(exclude={"sureness"})


def version_for(provider: Provider, proposal: Proposal) -> ProfileVersion:
    if proposal.named:
        return profile_named(proposal.named).current()
    return assignment.version_for(provider, proposal.workload)


def obstacle(provider: Provider, proposal: Proposal) -> str:
    """Says why the change could not be kept to the reviewed provider or workload. It is blank if it can."""
    if not (name := proposal.named):
        wildcard = proposal.of == "profile" and "*" in proposal.workload
        return "A profile for this workload would reach others too, since its name has a *." if wildcard else ""
    ours = Q(provider=provider) & (Q(workload=proposal.workload) if proposal.workload else Q())
    others = Task.objects.filter(named_profile=True, profile_version__profile__name=name).exclude(ours)
    uses = assignment.uses().get(name, [])
    assigned = any(use.provider != provider.name or proposal.workload not in ("", use.workload) for use in uses)
    if name in BUILT_IN_PROFILES or assigned or others.exists():
        return f"{name} is shared, and a copy would not reach tasks that name it. Edit it under Profiles."
    return ""


def must_copy(provider: Provider, workload: str) -> bool:
    """Whether editing the profile in place would reach anything but this provider or workload."""
    name = assignment.profile_name(definition_of(provider), workload)
    users = [(use.provider, folded(use.workload)) for use in assignment.uses().get(name, [])]
    if name in BUILT_IN_PROFILES or users != [(provider.name, folded(workload))]:
        return True
    return Task.objects.filter(named_profile=True, profile_version__profile__name=name).exists()


def is_current(provider: Provider, proposal: Proposal) -> bool:
    """Whether the settings are still those that the proposal was worked out for."""
    if proposal.of == "profile":
        values = version_for(provider, proposal).values.model_dump()
    else:
        values = definition_of(provider).model_dump(mode="json")
    try:
        return _edited(values, proposal.edits)
    except Refused:
        return False


@transaction.atomic
def apply(actor: Actor, provider: Provider, proposal: Proposal, review: Review | None = None) -> Change:
    actor.require(Role.ADMIN)
    lock_provider(provider)
    if not is_current(provider, proposal):
        raise Refused("settings_changed", "The settings have changed since this was proposed. Run the checklist again.")
    if reason := obstacle(provider, proposal):
        raise Refused("reaches_others", reason)
    change = Change(provider=provider, review=review, document=recorded(proposal), author=actor.name)
    note = f"{proposal.title}. {proposal.finding}"[: MAX_REASON_LENGTH // 2]
    if proposal.of == "provider":
        change.version = _edit_provider(actor, provider, proposal.edits, note)
    else:
        _apply_to_profile(actor, change, proposal, note)
    change.save()
    AuditEntry.record(actor, "checklist.applied", str(assignment.Use(provider.name, proposal.workload)), note)
    return change


@transaction.atomic
def map_word(actor: Actor, provider: Provider, word: str, meaning: str, shown: str | None = None) -> Change:
    """Gives an unknown word a meaning. Its tasks are then settled from their stored replies, and none is retried."""
    lock_provider(provider)
    word = words.check_mapping(provider, word, meaning)
    require_unchanged(shown, words.mapping_stamp(provider), "How its replies are read")
    mapped = getattr(definition_of(provider).statuses, meaning)
    waiting = words.tasks_under(provider, word).count()
    proposal = Proposal(
        title=f"Map “{word}” to {meaning}",
        finding=f"Tasks under that unknown word: {waiting:,}.",
        of="provider",
        edits=[Edit(key=f"statuses.{meaning}", before=mapped, after=[*mapped, word])],
        replay="The tasks under the word were judged again from their stored replies.",
        caution="Undo takes the word out of the definition. The tasks that it settled stay as they are.",
        forecasts=[Forecast(measure=Measure.UNKNOWN_WORDS, before=waiting, after=0)],
    )
    return apply(actor, provider, proposal)


@transaction.atomic
def undo(actor: Actor, change: Change) -> None:
    actor.require(Role.ADMIN)
    provider = change.provider
    lock_provider(provider)
    proposal = proposal_of(change)
    if not Change.objects.filter(pk=change.pk, undone_at=None).update(undone_at=clock.now(), undone_by=actor.name):
        raise Refused("already_undone", "This change has already been undone.")
    note = f"Undone: {proposal.title}."
    back = [Edit(key=edit.key, before=edit.after, after=edit.before) for edit in proposal.differences]
    if proposal.of == "provider":
        _edit_provider(actor, provider, back, note)
    else:
        _undo_in_profile(actor, provider, change, back, note)
    AuditEntry.record(actor, "checklist.undone", str(assignment.Use(provider.name, proposal.workload)), note)


def _edited(values: dict[str, Any], edits: Iterable[Edit]) -> bool:
    """Edits `values` in place, and says whether that changed them. A list keeps what others have added to it."""
    changed = False
    for edit in edits:
        head, _, key = edit.key.rpartition(".")
        table = values[head] if head else values
        now = table[key]
        new = edit.after
        if isinstance(now, list):
            kept = [item for item in now if item in edit.after or item not in edit.before]
            new = kept + [item for item in edit.after if item not in edit.before and item not in kept]
        elif now != edit.before:
            raise Refused("settings_changed", f"{edit.key} has been changed since. Undo or edit that change first.")
        changed = changed or new != now
        table[key] = new
    return changed


def _edit_provider(actor: Actor, provider: Provider, edits: list[Edit], note: str) -> int:
    # Dumped whole, so that a provider with no table of statuses keeps the default words.
    values = definition_of(provider).model_dump(mode="json")
    _edited(values, edits)
    given = ProviderTable.parse(values)
    if all(edit.key.startswith(("statuses.", "errors.")) for edit in edits):
        # It says anew what one word or code means, so the samples that have it must now expect that.
        for trial in trials(given.definition, samples.samples_of(provider)):
            if trial.fault and trial.verdict:
                given.samples[trial.name] = trial.sample.expecting(trial.verdict)
    return save_table(actor, provider.name, given, note=note, based_on=provider.version).version


def _apply_to_profile(actor: Actor, change: Change, proposal: Proposal, note: str) -> None:
    provider, workload = change.provider, proposal.workload
    version = version_for(provider, proposal)
    values = version.values.model_dump()
    _edited(values, proposal.edits)
    if proposal.named or not must_copy(provider, workload):
        saved = save_profile(actor, version.profile.name, values, note=note, based_on=version.number)
    else:
        name = _name_for_copy(provider, workload)
        saved = save_profile(actor, name, values, note=f"Copied from {version.profile.name}. {note}")
        PollingProfile.objects.filter(name=name).update(managed_by=provider.managed_by)
        change.copied, change.assigned_before = True, assignment.assigned(definition_of(provider), workload)
        assignment.assign(actor, provider, workload, name, note)
    change.profile, change.version = saved.name, saved.version


def _name_for_copy(provider: Provider, workload: str) -> str:
    """Returns a new name for a profile, or that of a copy which an undo has left unused and untouched."""
    stem = f"{provider.name[:30]}-{slugify(workload)[:28] or 'workload'}" if workload else provider.name[:58]
    in_use = assignment.uses()

    def is_free(name: str) -> bool:
        if not (profile := PollingProfile.objects.filter(name=name).first()):
            return True
        left_over = provider.changes.filter(profile=name, copied=True, version=profile.current().number)
        named = Task.objects.filter(named_profile=True, profile_version__profile=profile)
        return name not in in_use and left_over.exclude(undone_at=None).exists() and not named.exists()

    return next(filter(is_free, itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))))


def _undo_in_profile(actor: Actor, provider: Provider, change: Change, back: list[Edit], note: str) -> None:
    workload = proposal_of(change).workload
    if version_for(provider, proposal_of(change)).profile.name != change.profile:
        raise Refused("settings_changed", f"The profile {change.profile} is no longer the one in use here.")
    profile = profile_named(change.profile)
    current = profile.current()
    if change.copied and current.values == profile.versions.get(number=change.version).values:
        assignment.assign(actor, provider, workload, change.assigned_before, note)
        return
    values = current.values.model_dump()
    _edited(values, back)
    save_profile(actor, profile.name, values, note=note, based_on=current.number)
