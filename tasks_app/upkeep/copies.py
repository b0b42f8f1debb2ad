"""Every place outside a task's own row that can hold its input, or words of a reply to it."""

import json
from collections.abc import Sequence

from django.db.models import Exists, OuterRef, Q

from tasks_app.models import (
    Attempt,
    BatchRow,
    BulkItem,
    Call,
    Change,
    Decision,
    Delivery,
    Event,
    HandOver,
    Note,
    Parameters,
    Payload,
    Review,
    StoredSample,
    Task,
)
from tasks_app.upkeep import erased_files

ERASED = "erased on request"
_QUOTING_A_FAILED_CALL = ("read_failed", "cancel_failed")
_DISTINCTIVE = 12  # characters; a shorter id could be in any reply by chance
_ANSWER_ABOUT_INPUTS = 6


def erase(tasks: Sequence[Task], *, with_notes: bool) -> None:
    """Erases all that these tasks have left in other tables. The caller holds their providers' lock."""
    Payload.objects.filter(task__in=tasks).delete()
    Parameters.objects.filter(task__in=tasks).delete()
    BatchRow.objects.filter(task__in=tasks).update(cells=None)
    for history in (Attempt.objects.filter(task__in=tasks), Event.objects.filter(task__in=tasks)):
        history.exclude(error_code="").update(error_code="")  # a definition can point it at the error's text
    # Our own words, but they can quote a value that an expression or a URL tripped over.
    Call.objects.filter(task__in=tasks).exclude(error="").update(error=ERASED)
    decisions = Decision.objects.filter(task__in=tasks)
    quoting = Q(code__in=_QUOTING_A_FAILED_CALL) | Q(read_failed=True)
    decisions.filter(quoting).update(explanation=f"A call failed, and the details were {ERASED}.")
    erased_files.erase(tasks)
    _erase_from_deliveries(tasks)
    _delete_samples(tasks)
    _erase_from_reviews(tasks)
    if with_notes:
        HandOver.objects.filter(task__in=tasks).delete()
        Note.objects.filter(task__in=tasks).delete()
        decisions.exclude(reason="").update(reason=ERASED)


def erase_from_bulk_runs() -> None:
    """Erases the messages that quote a failed call. It does all erased tasks, since no index leads to their items."""
    erased = Task.objects.filter(pk=OuterRef("task_id"), erased_at__isnull=False)
    quoting = BulkItem.objects.filter(Exists(erased), code__in=_QUOTING_A_FAILED_CALL).exclude(message=ERASED)
    BulkItem.objects.filter(pk__in=list(quoting.values_list("pk", flat=True))).update(message=ERASED)


def _erase_from_deliveries(tasks: Sequence[Task]) -> None:
    """Erases the errors of webhook deliveries, since a receiver's complaint may quote what it was sent."""
    for pk, log in list(Delivery.objects.filter(event__task__in=tasks).values_list("pk", "log")):
        if any(tried["error"] for tried in log):
            cleared = [tried | {"error": tried["error"] and ERASED} for tried in log]
            Delivery.objects.filter(pk=pk).update(log=cleared)


def _delete_samples(tasks: Sequence[Task]) -> None:
    """Deletes the sample replies that are about these tasks.

    One kept from a poll has its task's id in its note. One from a probe, or pasted, may hold the provider's id.
    """
    attempts = Attempt.objects.filter(task__in=tasks).exclude(provider_task_id="")
    ids = set(attempts.values_list("task__provider_id", "provider_task_id"))
    for stored in StoredSample.objects.filter(provider_id__in={task.provider_id for task in tasks}):
        sample = json.loads(stored.document)
        own_ids = [text for provider_id, text in ids if provider_id == stored.provider_id]
        if (
            any(task.uid in stored.document for task in tasks)
            or sample["id"] in own_ids
            or any(len(text) >= _DISTINCTIVE and text in sample["body"] for text in own_ids)
        ):
            stored.delete()


def _erase_from_reviews(tasks: Sequence[Task]) -> None:
    """Erases what reviews quote, and leaves their figures.

    A review quotes values of inputs in one answer, and an error as an example in a proposal.
    """
    reviews = Review.objects.filter(provider_id__in={task.provider_id for task in tasks})
    for review in reviews.filter(created_at__gte=min(task.created_at for task in tasks)).defer("report"):
        if not (review.report and any(_covers(review, task) for task in tasks)):
            continue
        report = json.loads(review.report)
        for place, answer in enumerate(report["answers"]):
            if answer["number"] == _ANSWER_ABOUT_INPUTS:
                summary = f"This answer quoted inputs, some of which were {ERASED}. Run the checklist again."
                report["answers"][place] = {
                    "number": answer["number"],
                    "verdict": answer["verdict"],
                    "summary": summary,
                }
            for proposal in answer.get("proposals", []):
                _drop_the_example(proposal)
        Review.objects.filter(pk=review.pk).update(report=json.dumps(report))
        for change in Change.objects.filter(review=review):
            proposal = json.loads(change.document)
            _drop_the_example(proposal)
            Change.objects.filter(pk=change.pk).update(document=json.dumps(proposal))


def _covers(review: Review, task: Task) -> bool:
    since = review.since or task.created_at
    until = review.until or review.created_at
    in_period = since <= task.created_at <= until
    return in_period and review.provider_id == task.provider_id and review.workload in ("", task.workload)


def _drop_the_example(proposal: dict[str, object]) -> None:
    if proposal["of"] == "provider":
        proposal["sureness"] = ""
