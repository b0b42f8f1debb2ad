"""Which profile a provider or a workload gets."""

from typing import NamedTuple

from django.db.models import QuerySet

from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.common.text import folded
from tasks_app.config.saving import save_provider
from tasks_app.models import PollingProfile, ProfileVersion, Provider, Task
from tasks_app.providers.account import definition_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.names import profile_named
from tasks_app.providers.patterns import covers, hidden_patterns, overlap, with_assignment
from tasks_app.rules.profile import DEFAULT_PROFILE
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.tasks import controls


class Use(NamedTuple):
    """A provider or a workload that a profile is assigned to."""

    provider: str
    workload: str  # blank for the provider's default; `*` is a wildcard
    hidden_by: str = ""  # an earlier pattern that takes all its workloads, so that it has no effect

    def __str__(self) -> str:
        return f"{self.provider} / {self.workload}" if self.workload else self.provider


def profile_name(definition: Definition, workload: str) -> str:
    return definition.profile_for(workload) or DEFAULT_PROFILE


def version_for(provider: Provider, workload: str) -> ProfileVersion:
    """Returns the version of the profile that a new task would get."""
    return profile_named(profile_name(definition_of(provider), workload)).current()


def assigned(definition: Definition, workload: str) -> str:
    """Returns the profile set for exactly this workload, or for the provider. It is blank if that is inherited."""
    if not workload:
        return definition.profile or ""
    return next((name for key, name in definition.workload_profiles.items() if folded(key) == folded(workload)), "")


def uses() -> dict[str, list[Use]]:
    """Returns where each profile is assigned, by the profile's name."""
    found: dict[str, list[Use]] = {}
    for provider in Provider.objects.order_by("name"):
        definition = definition_of(provider)
        hidden = hidden_patterns(definition.workload_profiles)
        for workload, name in {"": profile_name(definition, ""), **definition.workload_profiles}.items():
            found.setdefault(name, []).append(Use(provider.name, workload, hidden.get(workload, "")))
    return found


def assign(actor: Actor, provider: Provider, workload: str, name: str, note: str) -> None:
    """Assigns a profile to a provider or one of its workloads. A blank name takes the assignment away."""
    definition = definition_of(provider)
    data = definition.as_written()
    if workload and name:
        data["workload_profiles"] = with_assignment(definition.workload_profiles, workload, name)
    elif workload:
        table = definition.workload_profiles
        data["workload_profiles"] = {key: it for key, it in table.items() if folded(key) != folded(workload)}
    else:
        data["profile"] = name or None
    save_provider(actor, provider.name, data, note=note, based_on=provider.version)


def exceptions_to(definition: Definition, workload: str) -> list[str]:
    """Returns the assignments of other profiles that win over this one for some of its workloads."""
    if workload and "*" not in workload:
        return []
    table, name = definition.workload_profiles, assigned(definition, workload)
    keys = [key for key in table if key not in hidden_patterns(table)]
    own = next((position for position, key in enumerate(keys) if folded(key) == folded(workload)), len(keys))
    return [
        key
        for position, key in enumerate(keys)
        if table[key] != name and overlap(workload or "*", key) and (position < own or "*" not in key)
    ]


def unassign(actor: Actor, provider: Provider, workload: str, name: str) -> None:
    if assigned(definition_of(provider), workload) != name:
        raise ChangedMeanwhile(f"The profile {name} is no longer assigned there.")
    assign(actor, provider, workload, "", f"No longer assigned the profile {name}.")


def in_flight_under(provider: Provider, workload: str, name: str) -> QuerySet[Task]:
    """Returns the unfinished tasks that would get this profile through this assignment, if they were new."""
    definition = definition_of(provider)
    tasks = provider.tasks.filter(status__in=UNFINISHED, named_profile=False)
    reached = [
        each
        for each in tasks.order_by().values_list("workload", flat=True).distinct()
        if profile_name(definition, each) == name and covers(workload or "*", definition.workload_key(each))
    ]
    return tasks.filter(workload__in=reached)


def in_flight_with(profile: PollingProfile) -> QuerySet[Task]:
    return Task.objects.filter(status__in=UNFINISHED, profile_version__profile=profile)


def behind(version: ProfileVersion) -> QuerySet[Task]:
    """Returns the unfinished tasks that have an older version of the profile."""
    return in_flight_with(version.profile).filter(profile_version__number__lt=version.number)


def catch_up(actor: Actor, version: ProfileVersion, shown_count: int) -> int:
    """Moves the tasks that are behind to the newest version, and returns how many. Some may have ended meanwhile."""
    if (newest := version.profile.current()) != version:
        raise ChangedMeanwhile(f"No task was moved, since {newest.author} has saved version {newest.number} meanwhile.")
    if (count := behind(version).count()) > shown_count:
        raise ChangedMeanwhile(f"No task was moved, since there are now {count:,} and the page showed {shown_count:,}.")
    return controls.move_tasks(actor, behind(version), version)
