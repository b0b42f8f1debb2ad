"""The checklist and its saved reviews."""

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from tasks_app.common.errors import Problem
from tasks_app.models import Review
from tasks_app.review import markdown, runs
from tasks_app.review.report import QUESTIONS
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.checklist import applying, cards
from tasks_app.web.checklist.scope import ScopeForm
from tasks_app.web.checklist.stored import finished_report, review_numbered
from tasks_app.web.checklist.words import way_back
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form, refusal_as_message
from tasks_app.web.stamps import StampInput, stamp_in
from tasks_app.web.tasklist.links import tasks_url

_CHANGES_SHOWN = 3


class NotesForm(forms.Form):
    title = forms.CharField(required=False, max_length=runs.LONGEST_TITLE)
    notes = forms.CharField(required=False, max_length=runs.LONGEST_NOTES, widget=forms.Textarea({"rows": 4}))
    edits = forms.IntegerField(widget=StampInput, min_value=0, max_value=10**9)


@requires(Role.OPERATOR)
@require_safe
def checklist(request: HttpRequest, actor: Actor) -> HttpResponse:
    query = request.GET.dict()
    if not query.get("provider"):
        if not (provider := runs.likeliest_provider()):
            return render(request, "checklist/page.html", {"questions": QUESTIONS})
        query["provider"] = provider.name
    if not (scope := ScopeForm(query)).is_valid():
        return render(request, "checklist/page.html", {"scope": scope}, status=422)
    review = runs.start(*(scope.cleaned_data[name] for name in ("provider", "workload", "since", "until")))
    if not review.report:
        return redirect(reverse("review", args=[review.pk], query=scope.query))
    return _page(request, actor, review, scope)


@requires(Role.OPERATOR)
def stored_review(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    review = review_numbered(number)
    scope = ScopeForm(request.GET.dict()) if request.GET.get("provider") else ScopeForm.of(review)
    if request.method != "POST":
        return _page(request, actor, review, scope)
    finished_report(review)
    notes, status = NotesForm(request.POST.dict()), 422
    if notes.is_valid():
        try:
            runs.save(actor, review, *(notes.cleaned_data[name] for name in ("title", "notes", "edits")))
        except Problem as problem:
            add_to_form(notes, problem)
            review, status = review_numbered(number), problem.http_status
            notes.data = {**notes.data, "edits": review.edits}
        else:
            messages.success(request, "The review is saved.")
            return redirect("review", number)
    return _page(request, actor, review, scope, notes, status)


def _page(
    request: HttpRequest,
    actor: Actor,
    review: Review,
    scope: ScopeForm,
    notes: NotesForm | None = None,
    status: int = 200,
) -> HttpResponse:
    report = runs.report_of(review)
    context = {
        "scope": scope,
        "review": review,
        "review_stamp": runs.stamp(review),
        "report": report,
        "given_up": runs.was_given_up(review),
        "answers": [cards.answer_card(actor, review, answer) for answer in report.answers] if report else [],
        "notes": notes or NotesForm(initial={"title": review.title, "notes": review.notes, "edits": review.edits}),
        "changes": _recent_changes(actor, review) if report else [],
        "back": scope.url,
        "exhibits": tasks_url(only=f"finding:{review.pk}."),  # each link adds its number
    }
    return render(request, "checklist/page.html", context, status=status)


def _recent_changes(actor: Actor, review: Review) -> list[dict[str, object]]:
    in_effect = review.provider.changes.filter(undone_at=None).order_by("-pk")
    if review.saved_at:
        in_effect = in_effect.filter(review=review)
    return cards.change_cards(actor, in_effect[:_CHANGES_SHOWN])


@requires(Role.OPERATOR)
@require_safe
def progress(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    if (review := review_numbered(number)).report:
        return HttpResponseClientRefresh()
    return render(request, "checklist/progress.html", {"review": review, "given_up": runs.was_given_up(review)})


@requires(Role.OPERATOR)
@require_safe
def observed(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    review = review_numbered(number)
    context = {"review": review, "changes": _recent_changes(actor, review), "back": way_back(request.GET, "")}
    return render(request, "checklist/recent_changes.html", context)


@requires(Role.OPERATOR)
@require_safe
def export(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    review = review_numbered(number)
    name = f"review-{review.provider.name}-{review.created_at:%Y-%m-%d}.md"
    response = HttpResponse(markdown.document(review, finished_report(review)), "text/markdown; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response


@requires(Role.OPERATOR)
@require_safe
def saved_reviews(request: HttpRequest, actor: Actor) -> HttpResponse:
    saved = Review.objects.exclude(saved_at=None).select_related("provider").order_by("-pk")
    page = Paginator(saved, 25).get_page(request.GET.get("page"))
    return render(request, "checklist/saved.html", {"page": page, "rows": [(it, runs.report_of(it)) for it in page]})


@requires(Role.ADMIN)
@require_POST
def delete(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    with refusal_as_message(request):
        runs.delete(actor, review_numbered(number), stamp_in(request))
        messages.success(request, "The review is deleted.")
        return redirect("reviews")
    return redirect("review", number)


urlpatterns = [
    path("checklist/", checklist, name="checklist"),
    path("checklist/changes/", applying.all_changes, name="checklist_changes"),
    path("checklist/changes/<int:number>/undo/", applying.undo, name="undo_change"),
    path("checklist/saved/", saved_reviews, name="reviews"),
    path("checklist/reviews/<int:number>/", stored_review, name="review"),
    path("checklist/reviews/<int:number>/progress/", progress, name="review_progress"),
    path("checklist/reviews/<int:number>/observed/", observed, name="review_observed"),
    path("checklist/reviews/<int:number>/markdown/", export, name="review_markdown"),
    path("checklist/reviews/<int:number>/delete/", delete, name="review_delete"),
    path("checklist/reviews/<int:number>/apply/<int:question>/<int:place>/", applying.apply, name="apply_proposal"),
]
