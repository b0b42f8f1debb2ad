"""The API's calls on tasks: creating, reading, waiting and acting."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any

import ninja
from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Header, Query, Router
from pydantic import BaseModel, BeforeValidator, Field

from tasks_app.api.base import ERRORS, ApiRequest, Page, Paging, Strict
from tasks_app.api.waiting import Waiting, task_topic, wait_for
from tasks_app.common.errors import Invalid, NotFound
from tasks_app.common.numbers import NotABoolean
from tasks_app.common.text import folded, folded_names, storable, trimmed
from tasks_app.db.instances import set_prefetched
from tasks_app.db.prepared import Prepared
from tasks_app.models import Call, Decision, Tag, Task
from tasks_app.models.payloads import make_room
from tasks_app.notify import events
from tasks_app.rules.roles import Action, Actor
from tasks_app.rules.statuses import FLAGS_BY_NAME, POLL_KINDS, Status
from tasks_app.support import lookup
from tasks_app.tasks import actions, create
from tasks_app.tasks.orders import deciding_task, lineage_of, with_references
from tasks_app.tasks.positions import Positions
from tasks_app.tasks.taskobject import TaskObject, shown, task_object, with_payloads
from tasks_app.web.tasklist.conditions import with_tag

router = Router(tags=["tasks"])

ABOUT_THE_KEY = "Your own name for this request. Sent again under it, the request gives what it made, with 200."

# Ids and order numbers are often written as JSON numbers.
Text = Annotated[str | None, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class TaskOptions(BaseModel):
    provider: str
    workload: str | None = Field(None, description="The model or the kind of job.")
    reference: Text = Field(None, description="Your own name for the task, such as an order number.")
    tags: list[str] | None = None
    profile: str | None = Field(None, description="Without it, the workload's or the provider's.")
    priority: Annotated[int, NotABoolean] | None = Field(
        None, description="From -100 to 100; 0 without it. Among your own waiting tasks, the highest is sent first."
    )
    expires_in: Annotated[float, NotABoolean] | None = Field(
        None, description="Seconds after which the task, if it is still unsent, is no longer wanted."
    )


class NewTask(Strict, TaskOptions):
    input: Any = Field(None, description="What to submit. Give this or `provider_task_id`.")
    provider_task_id: Text = Field(None, description="An id at the provider, to watch.")


class ActionBody(Strict):
    reason: str | None = None
    input: Any = Field(None, description="For resubmit; without it, the task's own.")
    provider_task_id: Text = Field(None, description="For attach. For detach, refuse unless this is the task's id.")
    reused: bool | None = Field(None, description="For attach: the provider has handed out an older task's id again.")
    seconds: float | None = Field(None, description="For extend; without it, the profile's deadline.")
    attempt: int | None = Field(None, description="Refuse if the task is no longer on this attempt.")


class TaskFilter(Paging):
    q: str = Field("", description="Any part of our id, of a provider's id or of the reference.")
    status: str = Field("", description=", ".join(Status))
    flag: str = Field("", description=", ".join(FLAGS_BY_NAME))
    provider: str = ""
    batch: str = Field("", description="A batch's id.")
    tag: str = ""
    reference: str = Field("", description="The whole reference, in any letter case. Repeat it for several.")


class TaskWait(Waiting):
    ignore: str = Field("", description="Flags that do not end the wait, separated by commas.")


class FollowedTask(TaskObject):
    latest: TaskObject | None = Field(
        description="After a resubmit, the task that stands for this one: the newest, unless an earlier one succeeded."
    )


class Rechecked(TaskObject):
    changed: bool
    unchanged_for: float = Field(description="Seconds for which the status and the provider's word have stood.")
    read_error: str | None = Field(description="Why the read failed, if it did.")


class PollObject(BaseModel):
    attempt: int
    kind: str = Field(description="`read`, or `fetch` for the call that gets the result.")
    cause: str
    sent_at: datetime
    returned_at: datetime
    http_status: int | None
    raw_status: str | None
    outcome: str
    error: str | None
    body: Any
    body_dropped: bool = Field(description="It had a body, which retention, an erasure or a detach has removed.")


class DecisionObject(BaseModel):
    at: datetime
    actor: str
    action: str
    allowed: bool
    code: str | None
    status: str
    attempt: int
    delay: float | None
    reason: str = Field(description="The person's reason, else Longwatch's own explanation.")


@router.post(
    "/tasks", response={200: FollowedTask, 201: FollowedTask, **ERRORS}, summary="Submit a task, or watch an id"
)
def create_task(
    request: ApiRequest,
    body: NewTask,
    key: Annotated[str, Header(alias="Idempotency-Key", description=ABOUT_THE_KEY)] = "",
) -> ninja.Status[FollowedTask]:
    order = create.NewTask(**{name: value for name, value in body if value is not None})
    taken = create.take_order(request.auth, order, key)
    if not taken.is_new:
        return ninja.Status(200, _followed(request.auth, lineage_of(find_task(request.auth, taken.task.uid))))
    make_room(taken.task.input_size or 0)
    return ninja.Status(201, FollowedTask(**dict(task_object(taken.task, request.auth, taken.positions)), latest=None))


@router.get("/tasks", response={200: Page[TaskObject], **ERRORS}, summary="List tasks, newest first")
def list_tasks(request: ApiRequest, filters: Query[TaskFilter]) -> Page[TaskObject]:
    """All filters but `q` and `reference` take several names, repeated or separated by commas. A task needs one."""
    if len({trimmed(text) for text in request.GET.getlist("q")} - {""}) > 1:
        raise Invalid({"q": "is given more than once, and takes one value"})
    visible = Task.objects.visible_to(request.auth).with_context().prefetch_related("tags", "files")
    tasks = lookup.matching(visible, filters.q)
    if statuses := _some_of("status", filters.status, list(Status)):
        tasks = tasks.filter(status__in=statuses)
    if flags := _some_of("flag", filters.flag, list(FLAGS_BY_NAME)):
        tasks &= Task.objects.flagged(*(FLAGS_BY_NAME[flag] for flag in flags))
    if providers := folded_names([storable(filters.provider)]):
        tasks = tasks.filter(provider__name__in=providers)
    if batches := folded_names([storable(filters.batch)]):
        tasks = tasks.filter(batch_id__in=batches)
    if tags := _each_given(request, "tag"):  # a tag may have a comma in it
        tasks = tasks.filter(with_tag([*tags, *(trimmed(part) for tag in tags for part in tag.split(","))]))
    if references := _each_given(request, "reference"):
        tasks = tasks.filter(pk__in=with_references(references).values("pk"))
    shown_as = partial(task_object, actor=request.auth, positions=Positions())
    return filters.of(tasks, shown_as, newest_first=True, fit=with_payloads)


@router.get("/tasks/{id}", response={200: FollowedTask, **ERRORS}, summary="Get a task, or wait for it")
def get_task(request: ApiRequest, id: str, query: Query[TaskWait]) -> FollowedTask | HttpResponse:
    """With `wait`, answers as soon as the task (or its `latest`) has ended or has a flag, else when the time is up."""
    ignored = _some_of("ignore", query.ignore, list(FLAGS_BY_NAME))
    newest = events.newest_id() if query.wait else 0
    lineage = lineage_of(find_task(request.auth, id))
    deciding = deciding_task(lineage)
    is_unsettled = not deciding.terminal and ignored.issuperset(deciding.flag_names)
    if is_unsettled and wait_for(query.wait, newest, [task_topic(task.pk) for task in lineage]):
        return HttpResponse(status=204)  # which nobody gets
    return _followed(request.auth, lineage)


@router.get("/tasks/{id}/polls", response={200: Page[PollObject], **ERRORS}, summary="List its reads, oldest first")
def list_polls(request: ApiRequest, id: str, paging: Query[Paging]) -> Page[PollObject]:
    def poll(call: Call) -> PollObject:
        stored = {name: getattr(call, name) for name in PollObject.model_fields}
        return PollObject(**stored | {"error": call.error or None, "body": shown(call.body, request.auth)})

    polls = find_task(request.auth, id).calls.filter(kind__in=POLL_KINDS)
    return paging.of(polls, poll, fit=partial(with_payloads, fields=["body"]))


@router.get(
    "/tasks/{id}/decisions", response={200: Page[DecisionObject], **ERRORS}, summary="List its decisions, oldest first"
)
def list_decisions(request: ApiRequest, id: str, paging: Query[Paging]) -> Page[DecisionObject]:
    def decision(row: Decision) -> DecisionObject:
        stored = {name: getattr(row, name) for name in DecisionObject.model_fields}
        return DecisionObject(**stored | {"code": row.code or None, "reason": row.reason or row.explanation})

    return paging.of(find_task(request.auth, id).decisions.all(), decision)


@router.post("/tasks/{id}/recheck", response={200: Rechecked, **ERRORS}, summary="Read the provider now")
def recheck_task(request: ApiRequest, id: str, body: ActionBody = ActionBody()) -> Rechecked:  # noqa: B008
    done = _act(request.auth, id, Action.RECHECK, body)
    task = _present(request.auth, done.task.uid)
    stood = 0 if done.changed else ((task.last_read_at or task.changed_at) - task.changed_at).total_seconds()
    return Rechecked(
        **dict(task), changed=done.changed, unchanged_for=max(stood, 0), read_error=done.read_error or None
    )


def _add_action(action: Action, summary: str) -> None:
    code = 201 if action is Action.RESUBMIT else 200

    def endpoint(request: ApiRequest, id: str, body: ActionBody = ActionBody()) -> ninja.Status[TaskObject]:  # noqa: B008
        return ninja.Status(code, _present(request.auth, _act(request.auth, id, action, body).task.uid))

    endpoint.__name__ = f"{action}_task"
    router.post(f"/tasks/{{id}}/{action}", response={code: TaskObject, **ERRORS}, summary=summary)(endpoint)


_add_action(Action.RETRY, "Run a failed task again, with the same request")
_add_action(Action.RESUBMIT, "Start a new, linked task")
_add_action(Action.CANCEL, "Ask the provider to cancel")
_add_action(Action.ATTACH, "Give an uncertain submit its id")
_add_action(Action.DETACH, "Undo a wrong attach")
_add_action(Action.EXTEND, "Extend the deadline, and watch closely again")
_add_action(Action.ABANDON, "End a task on an admin's word")
_add_action(Action.PRIORITIZE, "Move a waiting task to the front of its provider's queue")
_add_action(Action.SAVE_FILES, "Ask again for the files that could not be kept")


def find_task(actor: Actor, uid: str) -> Task:
    if task := _task_named.first(actor, uid=storable(folded(uid))):
        return task
    raise NotFound("There is no such task.")


@Prepared
def _task_named(actor: Actor, *, uid: str) -> QuerySet[Task]:
    return Task.objects.visible_to(actor).with_context().filter(uid=uid)


@Prepared
def _tags(*, task_id: int) -> QuerySet[Tag]:
    return Tag.objects.filter(task_id=task_id)


def _present(actor: Actor, uid: str) -> TaskObject:
    return _whole(actor, find_task(actor, uid))


def _whole(actor: Actor, task: Task) -> TaskObject:
    set_prefetched(task, "tags", _tags(task_id=task.pk))
    return task_object(with_payloads([task])[0], actor)


def _followed(actor: Actor, lineage: list[Task]) -> FollowedTask:
    task, deciding = lineage[0], deciding_task(lineage)
    return FollowedTask(**dict(_whole(actor, task)), latest=None if deciding is task else _whole(actor, deciding))


def _act(actor: Actor, uid: str, action: Action, body: ActionBody) -> actions.ActionResult:
    if body.input is not None and action is not Action.RESUBMIT:
        raise Invalid({"input": "only resubmit can change the input"})
    asked = actions.ActionRequest(action, **{name: value for name, value in body if value is not None})
    return actions.act(actor, find_task(actor, uid), asked)


def _each_given(request: ApiRequest, key: str) -> list[str]:
    return [text for given in request.GET.getlist(key) if (text := storable(trimmed(given)))]


def _some_of(key: str, text: str, choices: list[Any]) -> set[str]:
    if not (chosen := set(folded_names([text]))).issubset(choices):
        raise Invalid({key: f"must be one of {', '.join(choices)}"})
    return chosen
