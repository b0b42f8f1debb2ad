"""What the task in a form would cost, as the form is typed in."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from tasks_app.common.text import storable
from tasks_app.models import Provider
from tasks_app.rules.roles import Actor, Role
from tasks_app.web import billing
from tasks_app.web.guard import requires
from tasks_app.web.taskpage.page import find


@requires(Role.OPERATOR)
@require_POST
def estimate(request: HttpRequest, actor: Actor) -> HttpResponse:
    if uid := request.GET.get("task"):
        cost = billing.preview_again(actor, find(uid), request.POST.get("input", ""))
    else:
        cost = of_new_task(request, actor, request.GET.get("provider") or request.POST.get("provider", ""))
    return render(request, "ui/cost_preview.html", {"cost": cost})


def of_new_task(request: HttpRequest, actor: Actor, provider_name: str) -> billing.Preview:
    if not (provider := Provider.objects.filter(name=storable(provider_name)).first()):
        return billing.Preview()
    return billing.preview_new(actor, provider, request.POST.get("workload", ""), request.POST.get("input", ""))
