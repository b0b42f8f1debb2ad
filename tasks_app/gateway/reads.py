"""Answers a call about a job from the replies that Longwatch has stored. Only a cancel reaches the provider.

A caller hears of an ending only once Longwatch believes it, and will not retry it.
"""

from django.db.models import Q, QuerySet
from django.http import HttpResponse, HttpResponseBase

from tasks_app.common.errors import Refused, Unavailable
from tasks_app.common.jsontext import compact, parse_reply
from tasks_app.files.sharing import Gone
from tasks_app.gateway import answers, links
from tasks_app.gateway.answers import PATIENCE
from tasks_app.gateway.calls import GatewayCall
from tasks_app.gateway.routes import JobCall
from tasks_app.models import Call, Payload, ResultFile, Task
from tasks_app.providers.expressions import names_used, value_or_none
from tasks_app.providers.files import Source
from tasks_app.providers.replies import ParsedReply, judge
from tasks_app.providers.responses import Reply
from tasks_app.rules.phase import Phase
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import ENDINGS, IN_PROGRESS, CallKind, Cause, Flag, Outcome, Status
from tasks_app.tasks import actions, describe
from tasks_app.tasks.orders import deciding_task, lineage_of

_UNFINISHED = IN_PROGRESS | {Outcome.UNKNOWN_WORD}
_LOOK_AGAIN = 5  # seconds; a read that changes nothing makes no event
_MOST_ENDINGS = 10


def answer_job_call(call: GatewayCall, asked: JobCall, newest: int) -> HttpResponseBase:
    lineage = lineage_of(asked.task)
    call.visit.task_uid = deciding_task(lineage).uid
    if asked.kind is CallKind.CANCEL:
        return _cancel(call, lineage)
    if asked.kind is CallKind.READ:
        return answer_read(call, lineage, newest)
    return _answer_fetch(call, asked.kind, lineage, newest)


def answer_read(call: GatewayCall, lineage: list[Task], newest: int) -> HttpResponse:
    task = deciding_task(lineage)
    if task.terminal or task.has(Flag.NOT_FOUND):
        return answer_with(call, _ending(call, task, CallKind.READ))
    is_no_longer_read = task.phase == Phase.DONE and task.has(Flag.CLIENT_DEADLINE_EXCEEDED)
    if is_no_longer_read and not call.visit.is_a_submit:  # its last reply would say "running" for ever
        message = f"Task {task.uid} is long past its deadline, and Longwatch has stopped reading it."
        raise Gone("no_longer_read", f"{message} Its job may yet finish, so ask an operator to check it again.")
    reads = _stored(call, lineage).filter(kind=CallKind.READ, outcome__in=_UNFINISHED)
    of_this_attempt = reads.filter(task=task, attempt=task.attempt)
    has_been_patient = answers.waited() >= PATIENCE
    first_read_is_coming = task.provider_task_id and not task.reads and not has_been_patient
    if latest := (of_this_attempt if first_read_is_coming else reads).first():
        if latest.body_dropped:  # a newer read has just taken its place
            return answer_read(call, lineage, newest)
        return answer_with(call, latest)
    if has_been_patient and (accepted := _submit_as_a_read(call, lineage, _UNFINISHED)):
        return answer_with(call, accepted)
    answers.wait(call.visit, _LOOK_AGAIN, newest, lineage)
    raise Unavailable("not_read_yet", f"{describe.message_of(task)} The provider has yet to answer a read of it.")


def answer_with(call: GatewayCall, stored: Call) -> HttpResponse:
    """Answers with a stored reply, whose links no longer lead the caller's token to the vendor."""
    if stored.body_dropped:
        raise Gone("reply_deleted", "The provider's reply has been deleted, by retention or by an erasure.")
    text = stored.body.text if stored.body else ""
    if call.visit.is_a_submit and stored.kind == CallKind.READ:
        in_its_place = value_or_none(call.definition.gateway.as_submit, {"body": parse_reply(text)})
        text = compact(in_its_place) if in_its_place else text
    return answers.reply(stored.http_status or 200, links.rewritten(call, stored, text))


def _answer_fetch(call: GatewayCall, kind: CallKind, lineage: list[Task], newest: int) -> HttpResponseBase:
    task = deciding_task(lineage)
    if not task.terminal:
        if answers.waited() < PATIENCE:
            answers.wait(call.visit, PATIENCE - answers.waited(), newest, lineage)
        raise Refused("not_ended", describe.message_of(task))
    if file := ResultFile.objects.of_attempt(task.pk, task.attempt).filter(source=Source.FETCH).first():
        return links.answer_with_file(call.request, call.visit, file)
    return answer_with(call, _ending(call, task, kind))


def _cancel(call: GatewayCall, lineage: list[Task]) -> HttpResponse:
    answers.require_a_thread(call.visit)
    task = deciding_task(lineage)
    if task.status != Status.CANCELLED:  # or this repeats a cancel that has worked
        actions.act(call.actor, task, actions.ActionRequest(Action.CANCEL))
    taken = Call.objects.filter(task=task, attempt=task.attempt, kind=CallKind.CANCEL, outcome=Outcome.ACCEPTED)
    if stored := taken.order_by("-pk").first() or _stored(call, lineage).filter(kind=CallKind.READ).first():
        return answer_with(call, stored)
    return answers.reply(200, "{}")


def _stored(call: GatewayCall, tasks: list[Task]) -> QuerySet[Call]:
    """The calls whose whole reply is still there, the newest first."""
    is_whole = Q(body__form=Payload.Form.REPLY)
    if "code" in names_used(call.definition.read.status):  # so a reply needs no body
        is_whole |= Q(body=None, http_status__isnull=False) & ~Q(cause=Cause.LOOK)
    return Call.objects.filter(is_whole, task__in=tasks).order_by("-pk")


def _ending(call: GatewayCall, task: Task, kind: CallKind) -> Call:
    """Finds the reply that ended the task. Of a success it is the newest that has the result, which may be wiped."""
    answered = _stored(call, [task]).filter(attempt=task.attempt, kind=kind)
    endings = list(answered.filter(outcome__in=ENDINGS)[:_MOST_ENDINGS])
    if task.status == Status.SUCCEEDED:
        successes = [it for it in endings if it.outcome == Outcome.SUCCEEDED]
        if successes[1:] and (whole := next((it for it in successes if _judged(call, it, kind).result), None)):
            return whole
        endings = successes
    if endings and task.terminal and task.status != Status.ABANDONED:
        return endings[0]
    # It was ended by a word that has since been mapped, by being forgotten, or by its very submit.
    latest = answered.filter(outcome__in=[*_UNFINISHED, Outcome.NOT_FOUND]).first()
    if latest and task.status != Status.ABANDONED and _judged(call, latest, kind).outcome not in _UNFINISHED:
        return latest
    if kind is CallKind.READ and (at_once := _submit_as_a_read(call, [task], ENDINGS)):
        return at_once
    raise Gone("task_ended", f"{describe.message_of(task)} Longwatch has no reply of the provider's that says so.")


def _submit_as_a_read(call: GatewayCall, tasks: list[Task], outcomes: frozenset[Outcome]) -> Call | None:
    """The submit's reply, if it has the form of a read's and says one of these things."""
    accepted = _stored(call, tasks).filter(kind=CallKind.SUBMIT, outcome=Outcome.ACCEPTED).first()
    if accepted is None or _judged(call, accepted, CallKind.READ).outcome not in outcomes:
        return None
    accepted.http_status = 200
    return accepted


def _judged(call: GatewayCall, stored: Call, kind: CallKind) -> ParsedReply:
    reply = Reply.from_storage(stored.http_status, stored.body.text if stored.body else "")
    return judge(call.definition, kind, reply, call.account.scope(stored.task))
