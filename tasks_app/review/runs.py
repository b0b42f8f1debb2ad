"""Running the checklist: at once for a few tasks, else as a background job."""

import json
from collections import Counter
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q

from tasks_app.background import jobs
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.stamps import ChangedMeanwhile, require_unchanged, stamp_of
from tasks_app.common.text import typed
from tasks_app.db.queries import among_json
from tasks_app.models import AuditEntry, Exhibit, Provider, Review, Task, clock
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.review.report import Report
from tasks_app.rules.roles import Actor, Role

MOST_AT_ONCE = 2000  # tasks
LONGEST_TITLE, LONGEST_NOTES = 200, 10 * MAX_REASON_LENGTH
_KEPT_UNSAVED = timedelta(days=1)
_SAME_PERIOD = timedelta(minutes=5)
_SAMPLED_TASKS, _MOST_WORKLOADS = 5000, 100


def tasks_of(provider: Provider, workload: str, since: datetime | None, until: datetime | None) -> TaskQuerySet:
    filters = {"workload": workload, "created_at__gte": since, "created_at__lt": until}
    return Task.objects.filter(provider=provider, **{name: value for name, value in filters.items() if value})


def report_of(review: Review) -> Report | None:
    return Report.model_validate_json(review.report) if review.report else None


def start(
    provider: Provider, workload: str = "", since: datetime | None = None, until: datetime | None = None
) -> Review:
    """Returns a finished review if the tasks are few, and otherwise one that a background job will finish."""
    jobs.enqueue(forget_unsaved, delay=_KEPT_UNSAVED.total_seconds())
    scope = {"provider": provider, "workload": workload, "until": until}
    if tasks_of(provider, workload, since, until)[: MOST_AT_ONCE + 1].count() <= MOST_AT_ONCE:
        review = Review.objects.create(since=since, **scope)
        run(review)
        return review
    # Reloading a page must not line up the same work again.
    period = Q(since__range=(since - _SAME_PERIOD, since)) if since else Q(since=None)
    recent = Q(created_at__gt=clock.now() - _SAME_PERIOD)
    with transaction.atomic():
        if under_way := Review.objects.filter(period, recent, report="", failed=False, **scope).first():
            return under_way
        review = Review.objects.create(since=since, step="Waiting for a worker", **scope)
        jobs.enqueue(run_in_background, review.pk)
    return review


@jobs.job("Deleting unsaved reviews", "/checklist/saved/")
def forget_unsaved() -> float | None:
    """Deletes those over a day old. A review that something was applied from is kept, as the record of why."""
    unsaved = Review.objects.filter(saved_at=None, changes=None)
    unsaved.filter(created_at__lte=clock.now() - _KEPT_UNSAVED).defer("report").delete()
    return _KEPT_UNSAVED.total_seconds() / 24 if unsaved.exists() else None


def _mark_failed(review_id: int) -> None:
    Review.objects.filter(pk=review_id).update(failed=True)


@jobs.job("Review {0}", "/checklist/reviews/{0}/", when_given_up=_mark_failed)
def run_in_background(review_id: int) -> None:
    if review := Review.objects.filter(pk=review_id, report="").first():
        run(review, watched=True)


def was_given_up(review: Review) -> bool:
    return review.failed and not run_in_background.is_under_way(review.pk)


def run(review: Review, *, watched: bool = False) -> None:
    """Goes through the checklist and stores the report. With `watched`, it stores the progress too, for a page."""
    from tasks_app.review.questions.checklist import go_through

    row = Review.objects.filter(pk=review.pk)

    def tell(progress: float, step: str) -> None:
        if watched:
            row.update(progress=progress, step=step, failed=False)

    try:
        tasks = tasks_of(review.provider, review.workload, review.since, review.until)
        report, case = go_through(review, tasks, tell)
    except Exception:
        _mark_failed(review.pk)
        raise
    exhibits = [
        Exhibit(review=review, number=number, label=label, task_ids=json.dumps(ids.tolist()))
        for number, (label, ids) in enumerate(case.exhibits)
    ]
    review.report, review.progress = report.model_dump_json(), 1
    with transaction.atomic():
        if row.filter(report="").update(report=review.report, progress=1, step="", failed=False):
            Exhibit.objects.bulk_create(exhibits)


def tasks_in(exhibit: Exhibit) -> Q:
    """Returns the condition for the tasks that an exhibit lists."""
    return Q(pk__in=among_json(exhibit.task_ids))


def save(actor: Actor, review: Review, title: str, notes: str, edits_seen: int) -> None:
    actor.require(Role.OPERATOR)
    values = {"title": typed("title", title, LONGEST_TITLE), "notes": typed("notes", notes, LONGEST_NOTES)}
    unchanged = Review.objects.filter(pk=review.pk, edits=edits_seen)
    if not unchanged.update(saved_at=clock.now(), saved_by=actor.name, edits=F("edits") + 1, **values):
        raise ChangedMeanwhile("Someone else has saved notes since you opened this. Look at theirs, then save again.")


@transaction.atomic
def delete(actor: Actor, review: Review, shown: str | None = None) -> None:
    actor.require(Role.ADMIN)
    if current := Review.objects.select_for_update().filter(pk=review.pk).first():
        require_unchanged(shown, stamp(current), "The review")
        AuditEntry.record(actor, "checklist.review_deleted", review.provider.name, current.title)
        current.delete()


def stamp(review: Review) -> str:
    """Sums up the review's title and notes."""
    return stamp_of(review.edits)


def recent_workloads(provider: Provider) -> list[str]:
    """Returns the commonest workloads among the provider's newest tasks."""
    newest = provider.tasks.order_by("-pk").values_list("workload", flat=True)[:_SAMPLED_TASKS]
    counts = Counter(workload for workload in newest if workload)
    return sorted(workload for workload, _ in counts.most_common(_MOST_WORKLOADS))


def likeliest_provider() -> Provider | None:
    """Returns the provider to open the checklist on.

    Among the newest tasks it has the most that passed their deadline or, if none did, the most tasks.
    """
    newest = list(Task.objects.order_by("-pk").values_list("provider_id", "deadline_fired_at")[:_SAMPLED_TASKS])
    if not newest:
        return Provider.objects.order_by("name").first()
    late = Counter(provider_id for provider_id, fired_at in newest if fired_at)
    counts = late or Counter(provider_id for provider_id, _ in newest)
    [(commonest, _)] = counts.most_common(1)
    return Provider.objects.filter(pk=commonest).first()
