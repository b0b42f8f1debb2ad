"""What each action asks of a person. These forms only read the values, which `tasks.actions` checks."""

import json
from collections.abc import Mapping
from typing import Any, Self

from django import forms

from tasks_app.common.durations import written
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.text import storable, trimmed
from tasks_app.models import Task
from tasks_app.rules.roles import Action
from tasks_app.tasks.action_stamps import stamp_for
from tasks_app.tasks.actions import ActionRequest, FoundJob
from tasks_app.tasks.taskobject import with_payloads
from tasks_app.web.fields import LengthField
from tasks_app.web.stamps import StampInput
from tasks_app.web.taskpage.controls import Control

LARGEST_TO_EDIT = 500_000  # bytes; a browser's text box crawls with more
_OPTIONAL = "Optional. It goes on the task's record."


class NoteForm(forms.Form):
    text = forms.CharField(label="Note", widget=forms.Textarea({"rows": 2, "placeholder": "For your colleagues"}))


class HandOverForm(forms.Form):
    text = forms.CharField(label="What do you need from them?", widget=forms.Textarea({"rows": 3, "autofocus": True}))


class HandledForm(forms.Form):
    text = forms.CharField(
        label="What should support know? (optional)", required=False, widget=forms.Textarea({"rows": 3})
    )


class ActionForm(forms.Form):
    """The fields that every action has: a reason, and the attempt, the stamp and the doubt that were on screen."""

    attempt = forms.IntegerField(widget=StampInput, min_value=1)
    stamp = forms.CharField(widget=StampInput, required=False)
    doubt = forms.CharField(widget=StampInput, required=False)
    reason = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))

    def __init__(self, task: Task, control: Control, data: Any = None, attempt: int | None = None) -> None:
        super().__init__(data, initial={"attempt": attempt or task.attempt} | self.shown(task, control))
        self.task, self.action = task, control.action
        self.fields["reason"].help_text = control.button.asks_reason or _OPTIONAL
        self.order_fields([name for name in self.fields if name != "reason"])
        self.prepare()

    @staticmethod
    def shown(task: Task, control: Control) -> dict[str, str]:
        """The hidden fields that say what a dialog shows of the task as it now is."""
        return {"stamp": stamp_for(control.action, task), "doubt": control.button.doubt}

    def prepare(self) -> None:
        """Fills in what depends on the task."""

    def asked(self) -> ActionRequest:
        return ActionRequest(self.action, price=self.data.get("price", ""), **self.cleaned_data)


class ResubmitForm(ActionForm):
    input = forms.CharField(strip=False, widget=forms.Textarea({"rows": 12, "class": "mono", "spellcheck": "false"}))

    def prepare(self) -> None:
        field = self.fields["input"]
        if (self.task.input_size or 0) > LARGEST_TO_EDIT:
            field.required = False
            field.help_text = "The input is too large to edit here. Leave this empty to keep it, or paste another."
            return
        field.help_text = "JSON."
        if not self.is_bound and (stored := with_payloads([self.task], ["input"])[0].input):
            self.initial["input"] = storable(json.dumps(stored.value, ensure_ascii=False, indent=2))

    def clean_input(self) -> Any:
        text = trimmed(self.cleaned_data["input"])
        if not text and not self.fields["input"].required:
            return None
        try:
            value = parse_typed(text)
        except ValueError as error:
            raise forms.ValidationError(f"The input {error}.") from None
        if value is None:
            raise forms.ValidationError("The input cannot be null.")
        return value


class AttachForm(forms.Form):
    """Attach's first step: the id of the job to show."""

    attempt = forms.IntegerField(widget=StampInput, min_value=1)
    provider_task_id = forms.CharField(
        label="The provider's id", widget=forms.TextInput({"class": "mono", "autocomplete": "off"})
    )
    reason = forms.CharField(required=False, widget=forms.HiddenInput)  # kept through a refusal of the second step

    def asked(self) -> ActionRequest:
        return ActionRequest(Action.ATTACH, **self.cleaned_data)


class ConfirmAttachForm(AttachForm):
    """Attach's second step, which takes the id that was shown."""

    provider_task_id = forms.CharField(widget=forms.HiddenInput)
    stamp = forms.CharField(widget=StampInput, required=False)
    reused = forms.BooleanField(label="The provider handed this id out again, for this submit", required=False)
    reason = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}), help_text=_OPTIONAL)

    field_order = ["reused", "reason"]

    @classmethod
    def of(cls, job: FoundJob, posted: Mapping[str, Any]) -> Self:
        """The form for this job, with what was typed. A tick is dropped if the id's holders have changed."""
        holders = job.holders
        shown = {"provider_task_id": holders.provider_task_id, "stamp": holders.stamp}
        ticked = posted.get("stamp") == holders.stamp and posted.get("reused")
        form = cls({**posted, **shown, "reused": ticked}, auto_id=f"{holders.task.uid}-%s")
        if holders.older:
            for name in ("reused", "reason"):  # the browser asks, which saves a read; the action checks anyway
                form.fields[name].widget.attrs["required"] = True
            form.fields["reason"].help_text = "Say how you know. It goes on the task's record."
        else:
            del form.fields["reused"]
        return form


class ExtendForm(ActionForm):
    seconds = LengthField(label="Extend by", help_text="Such as 30m or 2h.")

    def prepare(self) -> None:
        self.initial = {**self.initial, "seconds": written(self.task.profile.deadline)}

    def clean_seconds(self) -> float:
        return float(self.cleaned_data["seconds"].total_seconds())


FORMS = {Action.RESUBMIT: ResubmitForm, Action.EXTEND: ExtendForm}
