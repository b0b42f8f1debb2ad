"""The list of batches, and a batch's own page with its buttons and downloads."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST, require_safe

from tasks_app.batches import downloads, rest
from tasks_app.batches.progress import Progress, find_batch
from tasks_app.common.errors import Invalid
from tasks_app.models import Batch, ResultFile
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.web.batches import figures
from tasks_app.web.batches.outlook import Outlook, for_amount
from tasks_app.web.guard import requires
from tasks_app.web.live.regions import wanted
from tasks_app.web.problems import refusal_as_message
from tasks_app.web.stamps import stamp_in
from tasks_app.web.tasklist.bulk import OFFERS
from tasks_app.web.tasklist.paging import page_of


@requires(Role.SUPPORT)
@require_safe
def batch_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    page = page_of(Batch.objects.visible_to(actor), request.GET, Batch.objects.select_related("provider"))
    summaries = [_summary(batch) for batch in page.rows]
    context = {
        "page": page,
        "query": QueryDict(),
        "summaries": summaries,
        "has_costs": any(summary["progress"].cost for summary in summaries),
        "is_moving": any(not summary["progress"].is_through for summary in summaries),
        "may_act": actor.at_least(Role.OPERATOR),
    }
    return render(request, "batches/list.html", context)


def _summary(batch: Batch) -> dict[str, Any]:
    progress = Progress.of(batch)
    return {
        "batch": batch,
        "progress": progress,
        "parts": figures.parts_of(batch, progress),
        "failed": sum(progress.counts[status] for status in figures.FAILURES),
        "is_running": progress.ended < batch.released,
    }


@requires(Role.SUPPORT)
@require_safe
def batch_page(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    batch, may_act = find_batch(actor, uid), actor.at_least(Role.OPERATOR)
    has_files = ResultFile.objects.filter(task__batch=batch).exists()
    offered = [action for action in map(Action, OFFERS) if has_files or action is not Action.SAVE_FILES]
    context = _summary(batch) | {
        "may_act": may_act,
        "has_files": has_files,
        "offers": {action: OFFERS[action] for action in offered if actor.may(action)},
        "query": QueryDict(f"only=rows_of:{batch.uid}"),
        "urls": {
            "failed": figures.rows_url(batch, status=figures.FAILURES),
            "gallery": figures.rows_url(batch, view="gallery"),
        },
    }
    if wanted(request, "progress"):
        context |= figures.wait_of(batch)
        context["has_waiting"] = may_act and batch.tasks.waiting().exists()
    if wanted(request, "rest") and batch.unreleased:
        price = rest.price_of_the_rest(batch)
        context["outlook"] = Outlook.of(batch.provider, batch.workload, batch.created_by, price)
        context["lapses_at"] = rest.lapses_at(batch)
    if wanted(request, "failures"):
        context |= figures.failures_of(batch, actor) | {"doubts": figures.doubts_of(batch)}
    if wanted(request, "results"):
        context |= figures.results_of(batch, actor)
    return render(request, "batches/page.html", context)


@requires(Role.OPERATOR)
@require_POST
def release(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    batch = find_batch(actor, uid)
    with refusal_as_message(request):
        try:
            price = rest.release(actor, batch, stamp_in(request), in_background=True)
        except Invalid as problem:  # the provider has been changed since the rows were checked
            messages.error(request, f"Nothing was sent. {problem.message}")
        else:
            messages.success(request, f"Queued {price.rows:,} more row{pluralize(price.rows)}{for_amount(price)}.")
    return redirect("batch", uid=batch.uid)


@requires(Role.OPERATOR)
@require_POST
def discard(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    batch = find_batch(actor, uid)
    with refusal_as_message(request):
        rows = rest.discard(actor, batch)
        messages.success(request, f"Discarded {rows:,} row{pluralize(rows)}.")
    return redirect("batch", uid=batch.uid)


@requires(Role.OPERATOR)
@require_POST
def cancel(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    batch = find_batch(actor, uid)
    with refusal_as_message(request):
        rows = sum(rest.cancel_unsent(actor, batch))
        if rows:
            messages.success(request, f"Cancelled {rows:,} unsent row{pluralize(rows)}. What was sent runs on.")
        else:
            messages.info(request, "Nothing was left to cancel.")
    return redirect("batch", uid=batch.uid)


@requires(Role.SUPPORT)
@require_safe
def results(request: HttpRequest, actor: Actor, uid: str) -> HttpResponseBase:
    return downloads.rows_response(request, find_batch(actor, uid), actor)


@requires(Role.SUPPORT)
@require_safe
def files(request: HttpRequest, actor: Actor, uid: str) -> HttpResponseBase:
    return downloads.zip_response(request, find_batch(actor, uid), actor)
