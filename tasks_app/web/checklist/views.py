"""The checklist, its saved reviews, and the changes that came of it."""

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from tasks_app.models import AuditEntry, Change, Exhibit, Review
from tasks_app.review import changes, markdown, runs
from tasks_app.review.report import QUESTIONS, Report
from tasks_app.rules.errors import NotFound, Problem, Refused
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.text import folded, storable
from tasks_app.web.checklist import cards
from tasks_app.web.checklist.scope import ScopeForm
from tasks_app.web.checklist.words import way_back
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.tasklist.filters import SELECTIONS, Selection
from tasks_app.web.tasklist.links import tasks_url

_CHANGES_SHOWN = 3
_GONE = "That review is gone. One that nobody saves is kept for a day."


def _behind_a_figure(argument: str) -> Selection:
    review, _, number = argument.partition(".")
    numbers = all(part.isdecimal() and len(part) < 10 for part in (review, number))
    if not (exhibit := numbers and Exhibit.objects.filter(review_id=int(review), number=int(number)).first()):
        raise NotFound(_GONE)
    return Selection(f"{exhibit.label} (review {review})", runs.tasks_in(exhibit))


SELECTIONS["finding"] = _behind_a_figure


class NotesForm(forms.Form):
    title = forms.CharField(required=False, max_length=runs.LONGEST_TITLE)
    notes = forms.CharField(required=False, max_length=runs.LONGEST_NOTES, widget=forms.Textarea({"rows": 4}))
    edits = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=10**9)


def _review(number: int) -> Review:
    if review := Review.objects.select_related("provider").filter(pk=number).first():
        return review
    raise NotFound(_GONE)


def _finished(review: Review) -> Report:
    if report := runs.report_of(review):
        return report
    raise Refused("not_finished", "That review has not finished.")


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
    review = _review(number)
    scope = ScopeForm(request.GET.dict()) if request.GET.get("provider") else ScopeForm.of(review)
    if request.method != "POST":
        return _page(request, actor, review, scope)
    _finished(review)
    notes, status = NotesForm(request.POST.dict()), 422
    if notes.is_valid():
        try:
            runs.save(actor, review, *(notes.cleaned_data[name] for name in ("title", "notes", "edits")))
        except Problem as problem:
            add_to_form(notes, problem)
            review, status = _review(number), problem.http_status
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
        "report": report,
        "answers": [cards.answer_card(actor, review, answer) for answer in report.answers] if report else [],
        "notes": notes or NotesForm(initial={"title": review.title, "notes": review.notes, "edits": review.edits}),
        "changes": _recent_changes(actor, review) if report else [],
        "back": scope.url,
        "exhibits": tasks_url(only=f"finding:{review.pk}."),  # each link adds its number
    }
    return render(request, "checklist/page.html", context, status=status)


def _recent_changes(actor: Actor, review: Review) -> list[dict[str, object]]:
    standing = review.provider.changes.filter(undone_at=None).order_by("-pk")
    if review.saved_at:
        standing = standing.filter(review=review)
    return cards.change_cards(actor, standing[:_CHANGES_SHOWN])


@requires(Role.OPERATOR)
@require_safe
def progress(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    if (review := _review(number)).report:
        return HttpResponseClientRefresh()
    return render(request, "checklist/progress.html", {"review": review})


@requires(Role.OPERATOR)
@require_safe
def observed(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    review = _review(number)
    context = {"review": review, "changes": _recent_changes(actor, review), "back": way_back(request.GET, "")}
    return render(request, "checklist/recent_changes.html", context)


@requires(Role.OPERATOR)
@require_safe
def export(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    review = _review(number)
    name = f"review-{review.provider.name}-{review.created_at:%Y-%m-%d}.md"
    response = HttpResponse(markdown.document(review, _finished(review)), "text/markdown; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response


@requires(Role.ADMIN)
@require_POST
def apply(request: HttpRequest, actor: Actor, number: int, question: int, place: int) -> HttpResponse:
    review = _review(number)
    offered = {(it.number, n): each for it in _finished(review).answers for n, each in enumerate(it.proposals)}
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


@requires(Role.OPERATOR)
@require_safe
def saved_reviews(request: HttpRequest, actor: Actor) -> HttpResponse:
    saved = Review.objects.exclude(saved_at=None).select_related("provider").order_by("-pk")
    page = Paginator(saved, 25).get_page(request.GET.get("page"))
    return render(request, "checklist/saved.html", {"page": page, "rows": [(it, runs.report_of(it)) for it in page]})


@requires(Role.ADMIN)
@require_POST
def delete(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    review = _review(number)
    AuditEntry.record(actor, "checklist.review_deleted", review.provider.name, review.title)
    review.delete()
    messages.success(request, "The review is deleted.")
    return redirect("reviews")


urlpatterns = [
    path("checklist/", checklist, name="checklist"),
    path("checklist/changes/", all_changes, name="checklist_changes"),
    path("checklist/changes/<int:number>/undo/", undo, name="undo_change"),
    path("checklist/saved/", saved_reviews, name="reviews"),
    path("checklist/reviews/<int:number>/", stored_review, name="review"),
    path("checklist/reviews/<int:number>/progress/", progress, name="review_progress"),
    path("checklist/reviews/<int:number>/observed/", observed, name="review_observed"),
    path("checklist/reviews/<int:number>/markdown/", export, name="review_markdown"),
    path("checklist/reviews/<int:number>/delete/", delete, name="review_delete"),
    path("checklist/reviews/<int:number>/apply/<int:question>/<int:place>/", apply, name="apply_proposal"),
]
