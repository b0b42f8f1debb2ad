"""A profile's page, with its editor, history and uses, and what the views that lead back to it share."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from tasks_app.common.errors import NotFound
from tasks_app.common.numbers import whole_number
from tasks_app.config import assignment
from tasks_app.models import PollingProfile, ProfileVersion, Provider, Task
from tasks_app.review import runs, spelling
from tasks_app.review.phrases import some
from tasks_app.rules.profile import DEFAULT_PROFILE
from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks import controls
from tasks_app.web.profiles.forms import AssignForm, EditForm, as_typed

_VERSIONS_A_PAGE = 15


def untouched_form(profile: PollingProfile) -> EditForm:
    current = profile.current()
    return EditForm(initial=as_typed(current.values) | {"based_on": current.number})


def editor_page(
    request: HttpRequest,
    actor: Actor,
    profile: PollingProfile | None,
    form: EditForm,
    source: PollingProfile,
    status: int = 200,
    **more: Any,
) -> HttpResponse:
    """Renders the editor. `profile` is None for a new one, and `source` is the profile that the form began from."""
    workloads = {provider.name: runs.recent_workloads(provider) for provider in Provider.objects.order_by("name")}
    # Whose past tasks the preview can be drawn against: each provider as a whole, and each of its workloads.
    evidence = {
        f"{provider}/{workload}": str(assignment.Use(provider, workload))
        for provider, recent in workloads.items()
        for workload in ("", *recent)
    }
    uses = assignment.uses().get(source.name, [])
    preferred = [request.POST.get("evidence", ""), *(f"{use.provider}/{use.workload}" for use in uses)]
    context: dict[str, Any] = {
        "profile": profile,
        "form": form,
        "evidence": evidence,
        "chosen": next((key for key in preferred if key in evidence), ""),
        "refused": "" if actor.at_least(Role.ADMIN) else "Only an admin can change a profile.",
    }
    if profile:
        current = profile.current()
        page = Paginator(profile.versions.order_by("-number"), _VERSIONS_A_PAGE).get_page(request.GET.get("page"))
        context |= {
            "current": current,
            "uses": uses,
            "is_fallback": profile.name == DEFAULT_PROFILE,
            "in_flight": assignment.in_flight_with(profile).count(),
            "behind": assignment.behind(current).count(),
            "page": page,
            "history": [_entry(version, current) for version in page],
            "assign": AssignForm(),
            "workloads": sorted({name for names in workloads.values() for name in names}),
        }
    return render(request, "profiles/editor.html", context | more, status=status)


def _entry(version: ProfileVersion, current: ProfileVersion) -> dict[str, Any]:
    earlier = version.profile.versions.filter(number=version.number - 1).first()
    back = spelling.lines(spelling.between(current.values, version.values))
    return {
        "version": version,
        "lines": spelling.lines(spelling.between(earlier.values, version.values)) if earlier else [],
        "going_back": "; ".join(f"{key} from {old} to {new}" for key, old, new in back),
    }


def version_of(profile: PollingProfile, number: str) -> ProfileVersion:
    wanted = whole_number(number, most_digits=9)
    if wanted and (version := profile.versions.filter(number=wanted).first()):
        return version
    raise NotFound(f"The profile {profile.name} has no such version.")


def move_and_say(actor: Actor, tasks: QuerySet[Task], version: ProfileVersion) -> str:
    """Moves tasks to a version, and returns a sentence that says so, to append to a message."""
    return f" {some(controls.move_tasks(actor, tasks, version), 'task')} in flight moved to it."
