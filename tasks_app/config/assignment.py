"""Which profile a provider or a workload gets."""

from typing import NamedTuple

from django.db.models import QuerySet

from tasks_app.common.errors import Refused
from tasks_app.common.text import folded, matches_any
from tasks_app.config.saving import save_provider
from tasks_app.models import ProfileVersion, Provider, Task
from tasks_app.providers.account import definition_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.names import profile_named
from tasks_app.rules.profile import DEFAULT_PROFILE
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import UNFINISHED


class Use(NamedTuple):
    """A provider or a workload that a profile is assigned to."""

    provider: str
    workload: str  # blank for the provider's default; `*` is a wildcard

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
        for workload, name in {"": profile_name(definition, ""), **definition.workload_profiles}.items():
            found.setdefault(name, []).append(Use(provider.name, workload))
    return found


def assign(actor: Actor, provider: Provider, workload: str, name: str, note: str) -> None:
    """Assigns a profile to a provider or one of its workloads. A blank name takes the assignment away."""
    definition = definition_of(provider)
    data = definition.as_written()
    if workload:
        others = {key: it for key, it in definition.workload_profiles.items() if folded(key) != folded(workload)}
        if assigned(definition, workload) and name:  # keeps its place, since the first wildcard that fits wins
            data["workload_profiles"] = {key: others.get(key, name) for key in definition.workload_profiles}
        else:
            data["workload_profiles"] = others | ({workload: name} if name else {})
    else:
        data["profile"] = name or None
    save_provider(actor, provider.name, data, note=note, based_on=provider.version)


def unassign(actor: Actor, provider: Provider, workload: str, name: str) -> None:
    if assigned(definition_of(provider), workload) != name:
        raise Refused("edited_meanwhile", f"The profile {name} is no longer assigned there.")
    assign(actor, provider, workload, "", f"No longer assigned the profile {name}.")


def in_flight_under(provider: Provider, workload: str, name: str) -> QuerySet[Task]:
    """Returns the unfinished tasks that would get this profile through this assignment, if they were new."""
    definition = definition_of(provider)
    tasks = provider.tasks.filter(status__in=UNFINISHED, named_profile=False)
    reached = [
        each
        for each in tasks.order_by().values_list("workload", flat=True).distinct()
        if profile_name(definition, each) == name and matches_any([folded(workload) or "*"], folded(each))
    ]
    return tasks.filter(workload__in=reached)
