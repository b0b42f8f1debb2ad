"""The form that submits a task, or watches an id."""

import uuid
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from tasks_app.common.errors import Invalid, Problem
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.text import trimmed
from tasks_app.models import PollingProfile, Provider, Task
from tasks_app.rules.queue import HIGHEST_PRIORITY, LOWEST_PRIORITY
from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks import create, repeats
from tasks_app.web import billing
from tasks_app.web.fields import LengthField
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on
from tasks_app.web.stamps import StampInput
from tasks_app.web.tasklist import estimate

_PLAIN = {"spellcheck": "false", "autocapitalize": "off"}
_QUEUEING = ("priority", "expires_in")


class OrderForm(forms.Form):
    """The fields that a task and a batch share."""

    provider = forms.ChoiceField()
    workload = forms.CharField(required=False, help_text="The model or kind of job.")
    tags = forms.CharField(required=False, help_text="Separated by commas.")
    profile = forms.ChoiceField(label="Polling profile", required=False)
    priority = forms.IntegerField(
        required=False,
        help_text=f"From {LOWEST_PRIORITY} to {HIGHEST_PRIORITY}. Of your own waiting tasks, the highest goes first.",
        widget=forms.TextInput({"placeholder": "0"}),
    )
    expires_in = LengthField(
        label="Give up after",
        required=False,
        help_text="Such as 30m or 2h. If it is still unsent, it expires unbilled.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.providers = list(Provider.objects.filter(archived_at=None).order_by("name").values_list("name", flat=True))
        profiles = PollingProfile.objects.order_by("name").values_list("name", flat=True)
        # With several accounts, which one pays is chosen and never assumed.
        unchosen = [("", "Choose a provider")] if len(self.providers) > 1 else []
        choices = {
            "provider": [*unchosen, *((name, name) for name in self.providers)],
            "profile": [("", "The workload's or the provider's"), *((name, name) for name in profiles)],
        }
        for name, field in self.fields.items():
            if isinstance(field, forms.ChoiceField) and name in choices:
                field.choices = choices[name]

    def labels(self) -> dict[str, Any]:
        data = self.cleaned_data
        return {name: data[name] for name in ("provider", "workload", "profile")} | {"tags": data["tags"].split(",")}

    def queueing(self) -> dict[str, Any]:
        priority, expires_in = (self.cleaned_data[name] for name in _QUEUEING)
        return {"priority": priority or 0, "expires_in": None if expires_in is None else expires_in.total_seconds()}


class NewTaskForm(OrderForm):
    key = forms.CharField(widget=StampInput)  # so that a form sent again, as after Back, is still one task
    mode = forms.ChoiceField(choices=[("submit", "Submit a task"), ("watch", "Watch an id")])
    input = forms.CharField(
        required=False,
        strip=False,
        help_text="JSON. It is sent as the provider's definition says, and the provider may bill for it.",
        widget=forms.Textarea({"class": "mono", "rows": 8, "placeholder": '{"prompt": "a red kite"}', **_PLAIN}),
    )
    provider_task_id = forms.CharField(
        label="The provider's id",
        required=False,
        help_text="Of a job that was started elsewhere. Longwatch only reads it, so nothing is billed.",
        widget=forms.TextInput({"class": "mono", **_PLAIN}),
    )
    reference = forms.CharField(required=False, help_text="Your own name for it, such as an order number.")

    @property
    def shows_queueing(self) -> bool:
        return any(self[name].value() for name in _QUEUEING)

    def clean(self) -> None:
        """Drops the errors of the queue's fields for a watched id, which never waits and so hides them."""
        if self.cleaned_data.get("mode") == "watch":
            for name in _QUEUEING:
                self.errors.pop(name, None)

    def order(self) -> create.NewTask:
        data = self.cleaned_data
        labels = self.labels() | {"reference": data["reference"]}
        needed = "provider_task_id" if data["mode"] == "watch" else "input"
        if not trimmed(data[needed]):
            raise Invalid({needed: "is required"})
        if data["mode"] == "watch":
            return create.NewTask(provider_task_id=data[needed], **labels)
        try:
            return create.NewTask(input=parse_typed(data["input"]), **labels, **self.queueing())
        except ValueError as error:
            raise Invalid({"input": str(error)}) from None


@requires(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def new_task(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method != "POST":
        asked = {name: request.GET.get(name, "") for name in ("provider", "provider_task_id", "workload")}
        mode = "watch" if asked["provider_task_id"] else "submit"
        form = NewTaskForm(initial={"key": uuid.uuid4().hex, "mode": mode, **asked})
        return _page(request, actor, form, {"has_providers": bool(form.providers)})

    typed = request.POST.copy()
    form = NewTaskForm(typed)
    context: dict[str, Any] = {"has_providers": True}
    if form.is_valid():
        key = form.cleaned_data["key"]
        with shown_on(form):
            if task := _created(request, actor, form.order(), key):
                return redirect("task", uid=task.uid)
            context |= {"was_used": True, "earlier": repeats.task_under(actor, key)}
            typed["key"] = uuid.uuid4().hex  # having been told, they may send it again
    return _page(request, actor, form, context)


def _page(request: HttpRequest, actor: Actor, form: NewTaskForm, context: dict[str, Any]) -> HttpResponse:
    if any(map(billing.is_priced, Provider.objects.filter(archived_at=None))):
        only_one = form.providers[0] if len(form.providers) == 1 else ""
        context["cost"] = estimate.of_new_task(request, actor, form["provider"].value() or only_one)
    status = Invalid.http_status if form.is_bound else 200
    return render(request, "tasks/new.html", context | {"form": form}, status=status)


def _created(request: HttpRequest, actor: Actor, order: create.NewTask, key: str) -> Task | None:
    """The task to go on to, or None if this form has started one before. Watching costs nothing, so it never asks."""
    if order.provider_task_id:
        task, is_new = create.create_task(actor, order)
        if not is_new:
            messages.info(request, "Longwatch already has this task, so no second one was started.")
        return task
    try:
        task, is_new = create.create_task(actor, order, key, request.POST.get("price", ""))
    except Problem as problem:
        if problem.code in ("idempotency_key_reused", "task_deleted"):
            return None
        raise
    return task if is_new else None
