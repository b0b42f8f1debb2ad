"""Reading a provider's list on a person's behalf, for the jobs that may be those of uncertain submits.

Nothing of what it shows is stored, and no input that it holds is passed on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max, Q

from tasks_app.common.errors import Refused
from tasks_app.models import Attempt, Call, Event, Payload, Provider, ProviderVersion, Task, clock
from tasks_app.providers.account import Account, account_of, definition_of, parsed_definition
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.lists import Page, has_a_next_page, scope_of_page
from tasks_app.providers.specs import ListSpec, SubmitSpec
from tasks_app.rules import likely_jobs as rules
from tasks_app.rules.likely_jobs import ListedJob, LostSubmit, Match, ProviderClock
from tasks_app.rules.phase import Phase
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor
from tasks_app.rules.statuses import CallKind, Cause, Flag, Status
from tasks_app.tasks.calls import PlannedCall, Subject
from tasks_app.tasks.controls import call_for_no_task

_MOST_PAGES = 10
_LONGEST_WALK = timedelta(seconds=20)  # after which no further page is asked for
_MOST_RIVALS = 100
_RIVALS_WITHIN = timedelta(minutes=30)
_LARGEST_INPUT = 100_000  # bytes; a larger one is not compared


@dataclass
class Survey:
    """What one walk through the list has shown."""

    at: datetime
    seen: int = 0  # jobs
    went_far_enough: bool = False  # to the list's end, or past the oldest of the submits
    problem: str = ""
    matches: dict[str, list[Match]] = field(default_factory=dict)  # by each task's uid


def can_be_offered_for(task: Task) -> bool:
    """Whether the list has times or inputs to go by, and the submit gave its job nothing surer."""
    definition = definition_of(task.provider)
    spec = definition.list
    if not (spec and (spec.created or spec.input) and task.has(Flag.SUBMIT_UNCERTAIN)) or task.retries_id:
        return False
    return not (definition.finds_lost_submits and _submit_as_sent(task) == definition.submit)


def survey(actor: Actor, provider: Provider, tasks: Sequence[Task]) -> Survey:
    """Walks the list once, back to the oldest of these submits. Call it outside any transaction."""
    actor.require(LEAST_ROLE[Action.ATTACH])
    account, found = account_of(provider), Survey(clock.now())
    if not (tasks and (spec := account.definition.list)):
        return found
    wanted = _lost_submits(account, tasks)
    oldest = min(wanted, key=lambda submit: submit.left_at)
    jobs: dict[str, ListedJob] = {}
    ours: dict[str, datetime | None] = {}
    scope, their_clock = scope_of_page(), ProviderClock()
    while page := _read_page(account, scope, tasks[0].profile.read_timeout, found):
        new = {job.id: job for job in _jobs_in(spec, page, scope) if job.id not in jobs}
        jobs |= new
        ours |= _accepted_times(provider, list(new))
        times = [(made, at) for job, at in ours.items() if at and (made := jobs[job].created_at)]
        their_clock = ProviderClock.of(times)
        made_at = [job.created_at for job in new.values() if job.created_at]
        is_past_them = len(made_at) > 1 and made_at[0] >= made_at[-1] and their_clock.is_before(made_at[-1], oldest)
        found.went_far_enough = is_past_them or not (new and has_a_next_page(spec, page))
        if found.went_far_enough or scope["page"] == _MOST_PAGES or clock.now() - found.at > _LONGEST_WALK:
            break
        scope = scope_of_page(scope["page"] + 1, scope["offset"] + page.size, page.cursor)
    found.seen = len(jobs)
    if unowned := [job for job in jobs.values() if job.id not in ours]:
        rivals = _lost_submits(account, _others_without_an_id(provider, tasks, wanted))
        found.matches = rules.matches([*wanted, *rivals], unowned, their_clock)
    return found


def _read_page(account: Account, scope: dict[str, Any], timeout: float, found: Survey) -> Page | None:
    try:
        result = call_for_no_task(PlannedCall(account, CallKind.LIST, Cause.LOOK, scope, timeout, Subject.none()))
    except Refused as held_back:
        found.problem = held_back.message
        return None
    found.problem = result.parsed.problem
    return result.parsed.page


def _jobs_in(spec: ListSpec, page: Page, scope: dict[str, Any]) -> list[ListedJob]:
    return [
        ListedJob(item.id, item.created_at, value_or_none(spec.input, scope | {"body": item.body}))
        for item in page.items
    ]


def _accepted_times(provider: Provider, ids: list[str]) -> dict[str, datetime | None]:
    """Finds which of the jobs a task has, with the time of acceptance where the provider itself gave us the id.

    Another provider at the same address may be the same account.
    """
    address = definition_of(provider).base_url
    alike = [other.pk for other in Provider.objects.all() if definition_of(other).base_url == address]
    attempts = Attempt.objects.filter(provider_task_id__in=ids, task__provider_id__in=alike)
    rows = attempts.values_list("provider_task_id", "accepted_at", "key", "retries_id", "task__attached_at")
    return {job: at if key and not (retried or attached) else None for job, at, key, retried, attached in rows}


def _others_without_an_id(provider: Provider, tasks: Sequence[Task], wanted: list[LostSubmit]) -> list[Task]:
    """Finds the other submits of about that time that may have a job, such as one that is still being answered."""
    since, until = min(it.left_at for it in wanted), max(it.given_up_at for it in wanted)
    kinds = (
        Task.objects.flagged(Flag.SUBMIT_UNCERTAIN),
        Task.objects.filter(phase__in=(Phase.SENDING, Phase.IN_DOUBT)),
        Task.objects.filter(status=Status.ABANDONED, may_be_accepted=True),
    )
    then = Q(provider=provider, retries_id="", first_sent_at__range=(since - _RIVALS_WITHIN, until + _RIVALS_WITHIN))
    others = [kind.filter(then).exclude(pk__in=[task.pk for task in tasks]).with_context() for kind in kinds]
    return list({task.pk: task for kind in others for task in kind[:_MOST_RIVALS]}.values())


def _lost_submits(account: Account, tasks: Sequence[Task]) -> list[LostSubmit]:
    now = clock.now()
    small = [task.input_id for task in tasks if task.input_id and (task.input_size or 0) <= _LARGEST_INPUT]
    inputs = Payload.objects.in_bulk(small)
    sends = Call.objects.filter(task__in=tasks, kind=CallKind.SUBMIT)
    last_answers = dict(sends.values_list("task_id").annotate(Max("returned_at")))
    # The jobs of its earlier attempts, and any that a person has detached.
    had = set(Event.objects.filter(task__in=tasks).exclude(provider_task_id="").values_list("task", "provider_task_id"))
    submits = []
    for task in tasks:
        forms = []
        if task.input_id in inputs:
            value, spec = inputs[task.input_id].value, _submit_as_sent(task)
            forms = [value, value_or_none(spec.body if spec else None, account.scope(task) | {"input": value})]
        left_at = task.first_sent_at or task.created_at
        is_on_record = task.pk in last_answers and not (task.unseen_since or task.sending)
        given_up_at = max(last_answers[task.pk], left_at) if is_on_record else now
        ruled_out = frozenset(job for pk, job in had if pk == task.pk)
        submits.append(LostSubmit(task.uid, left_at, given_up_at, forms, ruled_out))
    return submits


def _submit_as_sent(task: Task) -> SubmitSpec | None:
    if task.sent_version in (None, task.provider.version):
        return definition_of(task.provider).submit
    version = ProviderVersion.objects.get(provider_id=task.provider_id, number=task.sent_version)
    return parsed_definition(version.document).submit
