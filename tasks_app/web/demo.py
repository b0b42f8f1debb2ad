"""The banner that marks the demo's data, and the page that explains and removes it."""

from typing import Any

from django import template
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from tasks_app.rules.roles import Actor, Role
from tasks_app.sandbox import setup
from tasks_app.sandbox.stories import RETIRED_MODEL, UNLISTED_WORD, Story
from tasks_app.web.guard import requires

register = template.Library()

_TOUR = [
    (Story.SUCCESS, "A quick success", "Open it for the timeline of reads and the picture."),
    (Story.LONG_QUEUE, "A long queue", "Recheck it. Retry is disabled, and says why."),
    (Story.LONG_RUN, "A long run", "Watch its progress, or cancel it."),
    (Story.TRANSIENT, "A transient failure", "Retry it, and it succeeds."),
    (Story.PERMANENT, "A permanent failure", "Retry is refused. Resubmit it without the words in brackets."),
    (Story.LATE, "A finish after the deadline", "It is flagged, not failed, and the late success is caught."),
    (Story.UNKNOWN_WORD, "An unknown word for success", f"Map “{UNLISTED_WORD}”, and every such task is settled."),
    (Story.FAILING_READS, "Failing reads", "The read is repeated, never the task. It recovers in three minutes."),
    (Story.VANISHES, "A vanished id", "It is flagged for a person. Resubmitting asks for a reason."),
    (Story.LOST_ANSWER, "An uncertain submit", "Open Attach, which offers the likely job from the provider's list."),
    (Story.FOUND, "A lost submit that is found", "Longwatch finds its key in the provider's list, and attaches it."),
    (Story.RETIRED, "A model that always fails", f"The checklist names {RETIRED_MODEL}."),
    (Story.ODD_ERROR, "An error that the definition misses", "The checklist finds where in the reply it is."),
    (Story.DEAD_LINK, "A link that has died", "Longwatch reads the task again for a new link, and keeps the picture."),
    (Story.LOST_FILE, "A file that cannot be kept", "It is flagged, not lost in silence. Resubmit it with a reason."),
]


@register.inclusion_tag("demo/banner.html", takes_context=True)
def demo_banner(context: template.RequestContext) -> dict[str, Any]:
    return {
        "installed": setup.demo_providers().exists(),
        "sandbox_url": settings.SANDBOX_URL,
        "may_remove": context["user"].actor.at_least(Role.ADMIN),
        "csrf_token": context.get("csrf_token"),
    }


@requires(Role.SUPPORT)
@require_safe
def tour(request: HttpRequest, actor: Actor) -> HttpResponse:
    context = {
        "providers": setup.demo_providers(),
        "sandbox_url": settings.SANDBOX_URL,
        "tour": _TOUR,
        "may_review": actor.at_least(Role.OPERATOR),
    }
    return render(request, "demo/tour.html", context)


@requires(Role.ADMIN)
@require_POST
def remove(request: HttpRequest, actor: Actor) -> HttpResponse:
    messages.success(request, f"The demo and its {setup.remove(actor):,} tasks are removed.")
    return redirect("home")


urlpatterns = [path("demo/", tour, name="demo"), path("demo/remove/", remove, name="demo_remove")]
