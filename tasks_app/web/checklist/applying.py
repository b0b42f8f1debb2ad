"""Applying a proposal, undoing it, and the list of such changes."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from tasks_app.common.errors import NotFound, Problem
from tasks_app.common.text import folded, storable
from tasks_app.models import Change
from tasks_app.review import changes
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.checklist import cards
from tasks_app.web.checklist.scope import ScopeForm
from tasks_app.web.checklist.stored import finished_report, review_numbered
from tasks_app.web.checklist.words import way_back
from tasks_app.web.guard import requires


@requires(Role.ADMIN)
@require_POST
def apply(request: HttpRequest, actor: Actor, number: int, question: int, place: int) -> HttpResponse:
    review = review_numbered(number)
    offered = {(it.number, n): each for it in finished_report(review).answers for n, each in enumerate(it.proposals)}
    if not (proposal := offered.get((question, place))):
        raise NotFound("The review has no such proposal.")
    try:
        change = changes.apply(actor, review.provider, proposal, review)
    except Problem as problem:
        messages.error(request, f"Nothing was changed. {storable(problem.message)}")
    else:
        where = f"the profile {change.profile}" if change.profile else review.provider.name
        messages.success(request, f"Applied: {proposal.title}. This is version {change.version} of {where}.")
    return redirect(way_back(request.POST, ScopeForm.of(review).url))


@requires(Role.ADMIN)
@require_POST
def undo(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    if not (change := Change.objects.filter(pk=number).first()):
        raise NotFound("There is no such change.")
    try:
        changes.undo(actor, change)
    except Problem as problem:
        messages.error(request, f"Nothing was changed. {storable(problem.message)}")
    else:
        messages.success(request, f"Undone: {changes.proposal_of(change).title}.")
    return redirect(way_back(request.POST, reverse("checklist_changes")))


@requires(Role.OPERATOR)
@require_safe
def all_changes(request: HttpRequest, actor: Actor) -> HttpResponse:
    applied = Change.objects.select_related("provider").order_by("-pk")
    if name := storable(folded(request.GET.get("provider", ""))):
        applied = applied.filter(provider__name=name)
    page = Paginator(applied, 6).get_page(request.GET.get("page"))
    context = {"page": page, "changes": cards.change_cards(actor, page), "back": request.get_full_path()}
    return render(request, "checklist/changes.html", context)
