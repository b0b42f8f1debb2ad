"""A task in its provider's queue. Nothing has been accepted, so a refusal or a long wait costs it nothing."""

import hashlib
from collections.abc import Collection

from django.db.models import QuerySet

from tasks_app.common.durations import after
from tasks_app.models import Payload, ProviderState, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules import admission as rules
from tasks_app.rules import queue, schedule
from tasks_app.rules.admission import ACCOUNT_TROUBLE, SINGLED_OUT_AT, Refusal, WorkloadSetback
from tasks_app.rules.statuses import ErrorKind, Flag, Status
from tasks_app.tasks import evidence, finish, resend, timers
from tasks_app.tasks.calls import Observation
from tasks_app.tasks.transaction import TaskTransaction

_LONGEST_COMMON_REPLY = 2000


def set_alarm(tx: TaskTransaction, task: Task) -> None:
    """Sets the alarm for the next thing that time alone does to a waiting task."""
    timers.set_queue_alarm(task)
    if task.may_be_accepted:  # after a restore, it waits only while its key holds
        task.alarm_at = min(filter(None, (task.alarm_at, resend.trusted_until(tx, task))))


def sound_alarm(tx: TaskTransaction, task: Task) -> None:
    """Expires the task, flags it as delayed, or after a restore leaves it to a person."""
    if task.may_be_accepted and tx.now >= resend.trusted_until(tx, task):
        resend.raise_uncertain(tx, task)
    elif task.expires_at and task.expires_at <= tx.now:
        _expire(tx, task)
    else:
        is_late = task.queued_at is not None and tx.now >= after(task.queued_at, task.profile.deadline)
        task.set_flag(Flag.START_DELAYED, is_late or task.has(Flag.START_DELAYED))
        set_alarm(tx, task)


def take_turn(tx: TaskTransaction, task: Task) -> None:
    """Notes that the task's caller has had a turn, as the task leaves the queue with its submit."""
    state = tx.state_of(task)
    entry = entry_of(state, task.id, task.caller, task.workload)
    state.admission.served = queue.after_turn(state.admission.served, entry)


def entry_of(state: ProviderState, task_id: int, caller: str, spelling: str) -> queue.Entry:
    """Describes a waiting task to `rules.queue`. A workload that is being refused counts as having a cap."""
    definition = definition_of(state.provider)
    workload = definition.workload_key(spelling)
    unstated_cap = [workload] if workload in state.admission.setbacks else []
    scarce_places = " ".join(definition.caps_on(workload) or unstated_cap)
    return queue.Entry(task_id, caller, workload, scarce_places)


def note_accepted(tx: TaskTransaction, task: Task, observation: Observation) -> None:
    """Opens the queue wider, and learns whose the other tasks' refusals were. Call it before the task changes."""
    if task.queued_at:
        take_turn(tx, task)
    admission, was_rejected = tx.state_of(task).admission, task.rejected_since is not None
    workload, deadline = tx.workload_of(task), task.profile.deadline
    admission.accept(workload, observation.call.send, observation.returned_at, deadline, was_rejected=was_rejected)
    refused = Task.objects.filter(provider_id=task.provider_id).waiting().filter(sends__gt=0).exclude(pk=task.pk)
    beside_it = refused.filter(workload__iexact=task.workload)
    if was_rejected:
        for other in tx.load(refused.filter(rejected_since__isnull=False)):
            other.overtaken, other.rejected_since = 0, None
    elif observation.call.out_of_turn:
        for other in tx.load(beside_it):
            overtaken = other.overtaken + rules.overtaking(other.rejected_since, tx.now, other.profile.deadline)
            other.overtaken = min(overtaken, SINGLED_OUT_AT)
    elif task.overtaken:  # so that was luck, as it is likely to have been for the others
        for other in tx.load(beside_it.filter(overtaken__gt=0, overtaken__lt=SINGLED_OUT_AT)):
            other.overtaken = 0


def note_doubt(tx: TaskTransaction, task: Task, observation: Observation) -> None:
    state = tx.state_of(task)
    take_turn(tx, task)
    state.admission.doubt(tx.workload_of(task), observation.call.send, state.sends, tx.now)


def note_bad_input(tx: TaskTransaction, task: Task) -> None:
    take_turn(tx, task)
    tx.state_of(task).admission.answer(tx.workload_of(task))


def keep_turn(tx: TaskTransaction, task: Task, observation: Observation, body: Payload | None) -> None:
    """Puts a task back in the queue after a refusal that accepted nothing, and plans the next try."""
    state, at = tx.state_of(task), observation.returned_at
    task.place_until = None
    task.first_sent_at = task.first_sent_at if task.may_be_accepted else None
    running = Task.objects.filter(provider_id=task.provider_id).running_jobs(tx.now)
    tx.write_tasks()
    refusal = Refusal(
        by=rules.blocker_of(observation.parsed.outcome, observation.parsed.code),
        workload=tx.workload_of(task),
        send=observation.call.send,
        at=at,
        retry_after=observation.retry_after,
        overtaken=task.overtaken,
        out_of_turn=observation.call.out_of_turn,
        running=running.count(),
    )
    task.rejected_since = (task.rejected_since or at) if refusal.by in ACCOUNT_TROUBLE else None

    def delay(waits: int) -> float:
        return schedule.jittered_wait(task.profile, waits, tx.random)

    if task.overtaken >= SINGLED_OUT_AT:
        task.due_at = observation.retry_after or after(at, delay(task.sends - 1))
    else:
        state.admission.refuse(refusal, state.sends, delay)
    setback = state.admission.setback_of(refusal.workload, state.sends, at)
    _remember_refusal(setback, task, observation, body)
    if _is_rejected_alone(tx, task, setback):
        task.error_kind = ErrorKind.TRANSIENT
        finish.fail(tx, task, tx.now, may_retry=True)
    else:
        set_alarm(tx, task)


def time_out(
    tx: TaskTransaction, tasks: QuerySet[Task], setback: WorkloadSetback, timeouts: Collection[tuple[int, float]]
) -> None:
    """Has the tasks that have had their `queue_timeout` expire. `timeouts` gives that of each profile version."""
    for version_id, seconds in timeouts:
        if queued_by := setback.timed_out_if_queued_by(seconds):
            overdue = tasks.filter(profile_version_id=version_id, queued_at__lte=queued_by, may_be_accepted=False)
            # There may be thousands, so their alarms end them a batch at a time.
            unmarked = overdue.exclude(expires_at__lte=tx.now)
            tx.update(unmarked, expires_at=tx.now, alarm_at=tx.now)


def _is_rejected_alone(tx: TaskTransaction, task: Task, setback: WorkloadSetback) -> bool:
    """Says whether the task has had 401, 402 or 403 for its whole deadline, while others were accepted."""
    if task.rejected_since is None or task.may_be_accepted:
        return False
    others_are_accepted = max(task.overtaken, setback.overtaken) >= SINGLED_OUT_AT
    for_long = tx.now >= after(task.rejected_since, task.profile.deadline)
    return for_long and others_are_accepted and not tx.state_of(task).admission.refuses_anyone


def _remember_refusal(setback: WorkloadSetback, task: Task, observation: Observation, body: Payload | None) -> None:
    """Keeps the refusal for the workload's tasks that expire without a try of their own."""
    text = body.text if body and len(body.text) <= _LONGEST_COMMON_REPLY else ""
    reply_digest = hashlib.sha256(text.encode()).hexdigest()
    input_digest = Payload.digest_in(task.input_id) if task.input_id else ""
    if (reply_digest, task.caller) != (setback.reply_digest, setback.refused_caller):
        setback.common_reply = ""
    elif input_digest != setback.input_digest:
        setback.common_reply = text
    setback.problem, setback.refused_caller = observation.parsed.problem, task.caller
    setback.input_digest, setback.reply_digest = input_digest, reply_digest


def _expire(tx: TaskTransaction, task: Task) -> None:
    admission = tx.state_of(task).admission
    setback = admission.setbacks.get(tx.workload_of(task))
    if setback and setback.common_reply and setback.refused_caller == task.caller:
        tx.add(reply := Payload.of(task.id, Payload.Form.REPLY, setback.common_reply, private=True))
        task.error_id = reply.pk
    elif setback and setback.problem and not task.error_id:
        task.error_id = evidence.store_words(tx, task, f"The provider was refusing submits: {setback.problem}.")
    task.error_kind = ErrorKind.TRANSIENT if task.error_id else ""
    finish.end(tx, task, Status.EXPIRED, tx.now)
