"""Answers a submit with what is known of its task, once there is something to say."""

from django.db.models import QuerySet
from django.http import HttpResponse

from tasks_app.common.errors import Invalid, Refused, Unavailable
from tasks_app.db.prepared import Prepared
from tasks_app.gateway import answers, orders, reads
from tasks_app.gateway.answers import PATIENCE, InDoubt, TakenBack
from tasks_app.gateway.calls import GatewayCall
from tasks_app.gateway.orders import Answer
from tasks_app.models import Call, GatewaySubmit, IdempotencyKey, Task, clock
from tasks_app.notify import events
from tasks_app.rules import healthwords
from tasks_app.rules.phase import Phase
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import CallKind, Flag, Outcome, Status
from tasks_app.tasks import actions, describe, lost_submits
from tasks_app.tasks.orders import lineage_of, task_with_id
from tasks_app.tasks.transaction import locked

_LOOK_AGAIN = 0.25  # seconds, where no event would say that something has changed
_SENDS = (CallKind.SUBMIT, CallKind.RETRY)


def answer_submit(call: GatewayCall) -> HttpResponse:
    """Places the visit's order if it has no task yet, and answers or waits."""
    visit, newest = call.visit, events.newest_id()
    if visit.order:
        try:
            orders.place(call, visit.order)
        except orders.CannotTellYet:
            answers.wait(visit, _LOOK_AGAIN, newest)
    if visit.task_id is None:
        raise Unavailable("busy", "Nothing was submitted. Try again in a moment.")
    lineage = lineage_of(task_with_id(task_id=visit.task_id)[0])
    visit.task_uid = lineage[0].uid
    try:
        response = _answer(call, lineage, newest)
    except InDoubt:
        _note_answer(visit.task_id, Answer.NONE)
        raise
    except (Invalid, Refused):
        _note_answer(visit.task_id, Answer.GIVEN)
        raise
    _note_answer(visit.task_id, Answer.GIVEN)
    return response


def _answer(call: GatewayCall, lineage: list[Task], newest: int) -> HttpResponse:
    task, patience_left = lineage[-1], PATIENCE - answers.waited()
    if accepted := _accepted_submits.first(task_ids=[each.pk for each in lineage]):
        return reads.answer_with(call, accepted)
    if any(each.provider_task_id for each in lineage):  # its job was found, so only a read can speak for it
        return reads.answer_read(call, lineage, newest)

    if task.may_be_accepted or (task.sending and task.terminal):
        may_clear_up = not task.has(Flag.SUBMIT_UNCERTAIN) or lost_submits.next_look(task)
        if may_clear_up and not task.terminal and patience_left > 0:
            answers.wait(call.visit, patience_left, newest, lineage)
        raise _in_doubt(task)
    if task.terminal:
        answered = Call.objects.filter(task=task, kind__in=_SENDS, http_status__isnull=False).order_by("pk")
        if task.status == Status.FAILED and (refused := answered.last()):
            return reads.answer_with(call, refused)
        raise _ended_unsent(task)

    if patience_left > 0:
        answers.wait(call.visit, patience_left, newest, lineage)
    if lineage[1:]:  # a person has put this task in its place, and the first may have been billed
        raise _in_doubt(task)
    if taken_back := _take_back(call, task):
        raise taken_back
    answers.wait(call.visit, 4 * _LOOK_AGAIN, newest, lineage)  # it is on its way to the provider
    raise _in_doubt(task)


@Prepared
def _accepted_submits(*, task_ids: list[int]) -> QuerySet[Call]:
    return Call.objects.filter(task_id__in=task_ids, kind=CallKind.SUBMIT, outcome=Outcome.ACCEPTED).order_by("pk")


def _take_back(call: GatewayCall, seen: Task) -> TakenBack | None:
    """Cancels the task if nothing of it can have been accepted, and lets its repeat make a new one."""
    with locked(seen) as (tx, task):
        is_unsent = task.phase in (Phase.WAITING, Phase.AWAITING_RETRY) or task.is_uploading
        if not is_unsent or task.may_be_accepted or task.provider_task_id:
            return None
        blocked = describe.blocked(seen)
        why = healthwords.blocker_in_words(blocked.by) if blocked else "others are ahead in its queue"
        reason = f"Taken back, since its caller could wait no longer at the gateway: {why}."
        if isinstance(actions.act_within(tx, AUTOMATIC, task, actions.ActionRequest(Action.CANCEL, reason)), Refused):
            return None
        orders.note_taken_back(call, task.pk, tx.now)
        IdempotencyKey.objects.filter(task=task).delete()
    return _taken_back(f": {why}")


def _ended_unsent(task: Task) -> TakenBack | Refused:
    if GatewaySubmit.objects.filter(pk=task.pk, answer=Answer.TAKEN_BACK).exists():  # by a caller with the same key
        return _taken_back()
    return Refused("not_sent", f"{describe.message_of(task)} The provider did not accept it, so it was not billed.")


def _taken_back(why: str = "") -> TakenBack:
    return TakenBack("held", f"Nothing was sent or billed, because submits to this provider are waiting{why}.")


def _in_doubt(task: Task) -> InDoubt:
    return InDoubt(
        "submit_uncertain",
        f"It is not known whether the provider accepted this, so it may be billed. Longwatch has it as {task.uid},"
        " and does not pay for it twice. For ten minutes, the same call gives what is then known of it.",
    )


def _note_answer(task_id: int, answer: str) -> None:
    """Comes before the answer leaves, since the caller's next call may be the very same request."""
    submit = GatewaySubmit.objects.filter(pk=task_id).exclude(answer=Answer.TAKEN_BACK)
    submit.update(answer=answer, process="", seen_at=clock.now())
