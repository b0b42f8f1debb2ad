"""The submits that may or may not have been accepted, with what it takes to find each at its provider."""

from django.contrib import messages
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.html import format_html
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import reswap, retarget

from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.common.numbers import whole_number
from tasks_app.models import Call, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.rules.statuses import CallKind, Flag
from tasks_app.tasks import actions
from tasks_app.web.guard import requires
from tasks_app.web.tasklist.paging import page_of
from tasks_app.web.taskpage.outcomes import link_to, what_was_done

EXCERPT = 600  # characters


@requires(Role.OPERATOR)
@require_safe
def queue(request: HttpRequest, actor: Actor) -> HttpResponse:
    uncertain = Task.objects.flagged(Flag.SUBMIT_UNCERTAIN)
    sends = Call.objects.filter(
        task=OuterRef("pk"), attempt=OuterRef("attempt"), kind__in=(CallKind.SUBMIT, CallKind.RETRY)
    )
    last_send = sends.order_by("-sent_at")[:1]
    loading = Task.objects.select_related("provider").annotate(
        excerpt=Left("input__text", EXCERPT),
        last_sent_at=Subquery(last_send.values("sent_at")),
        send_error=Subquery(last_send.values("error")),
        reply=Subquery(last_send.values(start=Left("body__text", EXCERPT))),
    )
    page = page_of(uncertain, request.GET, loading)
    context = {
        "page": page,
        "entries": [(task, definition_of(task.provider)) for task in page.rows],
        "total": uncertain.count(),
        "excerpt": EXCERPT,
        "query": QueryDict(),
        "may_abandon": actor.may(Action.ABANDON),
    }
    return render(request, "tasks/uncertain.html", context)


@requires(Role.OPERATOR)
@require_POST
def settle(request: HttpRequest, actor: Actor, uid: str, action: Action) -> HttpResponse:
    """Attaches or abandons one submit. Only its entry is answered, so that what is typed into the others stays."""
    if not (task := Task.objects.flagged(Flag.SUBMIT_UNCERTAIN).filter(uid=uid).first()):
        raise NotFound("That submit is no longer uncertain. Open the task to see where it stands.")
    asked = actions.ActionRequest(
        action,
        reason=request.POST.get("reason", ""),
        provider_task_id=request.POST.get("provider_task_id", ""),
        attempt=whole_number(request.POST.get("attempt", ""), most_digits=9),
    )
    try:
        task = actions.act(actor, task, asked).task
    except (Invalid, Refused) as problem:
        return render(request, "tasks/uncertain_answer.html", {"problem": problem}, status=problem.http_status)
    messages.success(request, format_html("{}: {}", link_to(task), what_was_done(action, task, actor)))
    response = render(request, "tasks/uncertain_answer.html")
    return reswap(retarget(response, f"#entry-{uid}"), "delete")
