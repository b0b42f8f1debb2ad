"""After a result's path is corrected, the tasks that lack a result get it from the replies that are stored.

The provider is not asked, since it may have forgotten the job or wiped its output.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from tasks_app.background import jobs
from tasks_app.models import Call, Payload, Task, clock
from tasks_app.providers.account import Account
from tasks_app.providers.replies import judge, judge_again
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import CallKind, Outcome, Status
from tasks_app.tasks import finish
from tasks_app.tasks.calls import Observation
from tasks_app.tasks.finish import ProviderAnswer
from tasks_app.tasks.transaction import TaskTransaction, open_transaction

_BATCH = 200


@dataclass(frozen=True)
class Recovery:
    """What came of looking at one batch."""

    looked_at: int = 0
    recovered: int = 0
    goes_on: bool = False  # a background job looks at the older tasks

    @property
    def summary(self) -> str:
        if not self.looked_at:
            return ""
        rest = " Older tasks are looked at in the background." if self.goes_on else ""
        return f"Missing results recovered from stored replies: {self.recovered:,} of {self.looked_at:,}.{rest}"

    @property
    def forecast(self) -> str:
        """The summary of a dry run."""
        if not self.looked_at:
            return ""
        among = f"{'the newest ' if self.goes_on else ''}{self.looked_at:,}"
        return f"Missing results that would be recovered from stored replies: {self.recovered:,} of {among}."


def lacking_results(provider_id: int) -> QuerySet[Task]:
    """Returns the tasks whose job has succeeded and which have no result, newest first."""
    still_waiting = Q(awaiting_result=True, status__in=(Status.RUNNING, Status.ABANDONED))
    tasks = Task.objects.filter(Q(status=Status.SUCCEEDED) | still_waiting, provider_id=provider_id)
    return tasks.filter(result=None, erased_at=None).order_by("-pk")


def recover_batch(provider_id: int, older_than: int | None = None) -> Recovery:
    """Recovers what it can for the newest of those tasks, and leaves the rest to a background job."""
    with open_transaction([provider_id]) as tx:
        if provider_id not in tx.states:
            return Recovery()
        lacking = lacking_results(provider_id)
        tasks = tx.load((lacking.filter(pk__lt=older_than) if older_than else lacking)[:_BATCH])
        recovered = sum(_recover(tx, task, _calls_that_may_hold_it(task)) for task in tasks)
        if goes_on := len(tasks) == _BATCH and lacking.filter(pk__lt=tasks[-1].pk).exists():
            jobs.enqueue(recover_older, provider_id, tasks[-1].pk)
    return Recovery(len(tasks), recovered, goes_on)


@jobs.job("Recovering results from stored replies", "/tasks/?flag=result_missing")
def recover_older(provider_id: int, older_than: int) -> None:
    recover_batch(provider_id, older_than)


def recover_from_late_reply(tx: TaskTransaction, task: Task, observation: Observation, body: Payload | None) -> None:
    """Does the same for a reply that was in flight while the path was corrected, and so was judged by the old one."""
    parsed = observation.parsed
    if parsed.outcome is Outcome.SUCCEEDED and parsed.reply and task.result_id is None:
        call = Call(kind=observation.call.kind, http_status=parsed.reply.code, raw_status=parsed.word, body=body)
        _recover(tx, task, [call])


def result_in_stored_replies(account: Account, task: Task) -> Any:
    """Returns the result that this account's definition would recover for the task, or None."""
    answer = _answer_with_result(account, task, _calls_that_may_hold_it(task), clock.now())
    return answer.parsed.result if answer else None


def _recover(tx: TaskTransaction, task: Task, calls: list[Call]) -> bool:
    """Gives the task the result that one of these calls brought, and says whether one did."""
    if not (answer := _answer_with_result(tx.account_of(task), task, calls, tx.now)):
        return False
    if task.status == Status.SUCCEEDED:
        finish.renew_result(tx, task, answer)
    else:
        finish.apply_ending(tx, task, answer)
    tx.announce(task)
    return True


def _answer_with_result(account: Account, task: Task, calls: list[Call], now: datetime) -> ProviderAnswer | None:
    definition, scope = account.definition, account.scope(task)
    kind = CallKind.FETCH if definition.fetch else CallKind.READ
    for call in calls:
        is_the_submit = call.kind == CallKind.SUBMIT and kind is CallKind.READ
        if not (call.kind == kind or is_the_submit) or call.body is None:
            continue
        reply = Reply.from_storage(call.http_status, call.body.text)
        if is_the_submit:
            as_a_submit = judge(definition, CallKind.SUBMIT, reply, scope)
            parsed = as_a_submit.ending or as_a_submit
        elif kind is CallKind.FETCH:
            parsed = judge(definition, kind, reply, scope)
        else:
            parsed = judge_again(definition, call.raw_status or "", reply, scope)
        if parsed.outcome is Outcome.SUCCEEDED and parsed.result not in (None, [], {}):
            return ProviderAnswer(definition, kind, parsed, call.body, now, may_retry=False, is_stored=True)
    return None


def _calls_that_may_hold_it(task: Task) -> list[Call]:
    """Returns a call for each different reply that told of success, newest first, since its links are the freshest."""
    said_success = Q(outcome=Outcome.SUCCEEDED) | Q(outcome=Outcome.UNKNOWN_WORD, raw_status=task.raw_status)
    may_have_ended_at_once = Q(kind=CallKind.SUBMIT, outcome=Outcome.ACCEPTED)
    calls = Call.objects.filter(said_success | may_have_ended_at_once, task=task, attempt=task.attempt).order_by("-pk")
    return list({(call.kind, call.body_id): call for call in calls}.values())
