"""The list of profiles, and the addresses of all their pages."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from tasks_app.config import assignment
from tasks_app.models import PollingProfile
from tasks_app.rules import schedule
from tasks_app.rules.profile import BUILT_IN_PROFILES
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.profiles import assigning, editing


@requires(Role.OPERATOR)
@require_safe
def profiles(request: HttpRequest, actor: Actor) -> HttpResponse:
    uses, rows = assignment.uses(), []
    for profile in PollingProfile.objects.order_by("name"):
        version = profile.current()
        rows.append(
            {
                "profile": profile,
                "version": version,
                "most_reads": schedule.most_reads(version.values),
                "uses": uses.get(profile.name, []),
                "built_in": profile.name in BUILT_IN_PROFILES,
            }
        )
    rows.sort(key=lambda row: not row["uses"])
    return render(request, "profiles/list.html", {"rows": rows, "may_edit": actor.at_least(Role.ADMIN)})


# No profile's name starts with a dash, so these cannot hide one.
urlpatterns = [
    path("profiles/", profiles, name="profiles"),
    path("profiles/-/new/", editing.create, name="profile_new"),
    path("profiles/-/preview/", editing.preview, name="profile_preview"),
    path("profiles/<str:name>/", editing.edit, name="profile"),
    path("profiles/<str:name>/roll-back/", editing.roll_back, name="profile_roll_back"),
    path("profiles/<str:name>/move/", assigning.move, name="profile_move"),
    path("profiles/<str:name>/assign/", assigning.assign, name="profile_assign"),
    path("profiles/<str:name>/unassign/", assigning.unassign, name="profile_unassign"),
]
