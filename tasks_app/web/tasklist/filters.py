"""Which tasks an address means. The list, the exports and bulk actions all read it here."""

from collections.abc import Callable
from datetime import timedelta
from difflib import get_close_matches
from functools import partial
from typing import Any, cast

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.http import QueryDict

from tasks_app.common.errors import Invalid, Problem
from tasks_app.common.text import folded_names, storable
from tasks_app.health.attention import all_stalled, among, dismissed, needing_attention
from tasks_app.models import ResultFile, Task, clock
from tasks_app.rules.statuses import FLAGS_BY_NAME, bit_patterns_with
from tasks_app.support import pasted
from tasks_app.support.lookup import matching
from tasks_app.web.fields import LengthField, MomentField, TextField, TextsField
from tasks_app.web.tasklist import conditions
from tasks_app.web.tasklist.paging import POSITIONS
from tasks_app.web.tasklist.selections import SELECTIONS, Selection
from tasks_app.web.ui.labels import FLAG_STYLES, STATUS_STYLES

Tasks = QuerySet[Task]


class NamesField(forms.MultipleChoiceField):
    """Repeated, or separated by commas."""

    def to_python(self, value: Any) -> list[str]:
        return folded_names(super().to_python(value) or [])


class Text(filters.Filter):
    field_class = TextField


class AnyText(filters.Filter):
    """May be repeated, and a task then needs any one of the texts."""

    field_class = TextsField

    def __init__(self, label: str, condition: Callable[[list[str]], Q]) -> None:
        super().__init__(label=label)
        self._condition_of = condition
        self._condition: Q | None = None  # it can cost a query, and each count beside the list asks again

    def filter(self, tasks: Tasks, texts: list[str]) -> Tasks:
        if not texts:
            return tasks
        self._condition = self._condition or self._condition_of(texts)
        return tasks.filter(self._condition)


def _named(field: str, texts: list[str]) -> Q:
    return Q(**{f"{field}__in": folded_names(texts)})


class Age(filters.Filter):
    field_class = LengthField

    def filter(self, tasks: Tasks, length: timedelta | None) -> Tasks:
        return super().filter(tasks, None if length is None else clock.now() - length)


class Moment(filters.Filter):
    field_class = MomentField


class Names(filters.Filter):
    field_class = NamesField


_FLAGS = [(name, style.label) for name, style in FLAG_STYLES.items()]


class TaskForm(forms.Form):
    def clean(self) -> None:
        """Refuses a second value where only one can apply."""
        for name, field in self.fields.items():
            given = {value.strip() for value in cast(QueryDict, self.data).getlist(name)} - {""}
            if len(given) > 1 and not isinstance(field, NamesField | TextsField):
                self.add_error(name, "It is given more than once, and takes one value.")

    def clean_q(self) -> str:
        if (text := self.cleaned_data["q"]) and not pasted.spellings(text):
            raise forms.ValidationError("That holds no part of an id or a reference.")
        return text

    def clean_only(self) -> Selection | None:
        name, _, argument = self.cleaned_data["only"].partition(":")
        if name and name not in SELECTIONS:
            raise forms.ValidationError("There is no such selection.")
        try:
            return SELECTIONS[name](argument) if name else None
        except Problem as problem:
            raise forms.ValidationError(problem.message) from None


class TaskFilter(filters.FilterSet):
    q = Text(label="Id or reference", method="by_text")
    only = Text(label="Only", method="by_selection")
    attention = Names(
        label="Only",
        method="by_attention",
        choices=[("yes", "needing attention"), ("stalled", "stalled"), ("dismissed", "dismissed")],
    )
    waiting = Names(label="Only", method="by_waiting", choices=[("yes", "waiting in a queue")])
    # The gallery has only tasks with files. As a filter, it binds the counts, the exports and bulk actions too.
    view = Names(label="Only", method="by_view", choices=[("gallery", "with files")])
    status = Names(label="Status", lookup_expr="in", choices=[(name, it.label) for name, it in STATUS_STYLES.items()])
    flag = Names(label="Flag", method="by_any_flag", choices=_FLAGS)
    exact_flags = Names(label="Flags exactly", method="by_exact_flags", choices=[*_FLAGS, ("none", "none")])
    provider = AnyText("Provider", partial(_named, "provider__name"))
    profile = AnyText("Profile", partial(_named, "profile_version__profile__name"))
    workload = AnyText("Workload", partial(conditions.with_text, "workload"))
    caller = AnyText("Caller", partial(conditions.with_text, "caller"))
    batch = AnyText("Batch", partial(_named, "batch_id"))
    raw_status = AnyText("Raw word", conditions.with_raw_status)
    error_code = AnyText("Error code", conditions.with_error_code)
    tag = AnyText("Tag", conditions.with_tag)
    without = Names(
        label="Without",
        method="by_blank",
        choices=[("workload", "a workload"), ("raw_status", "a raw word"), ("error_code", "an error code")],
    )
    older_than = Age(label="Older than", field_name="created_at", lookup_expr="lt")
    newer_than = Age(label="Newer than", field_name="created_at", lookup_expr="gte")
    since = Moment(label="Created from", field_name="created_at", lookup_expr="gte")
    until = Moment(label="Created before", field_name="created_at", lookup_expr="lt")
    ended_since = Moment(label="Ended from", field_name="ended_at", lookup_expr="gte")
    ended_until = Moment(label="Ended before", field_name="ended_at", lookup_expr="lt")

    class Meta:
        form = TaskForm

    def __init__(self, query: QueryDict) -> None:
        given = QueryDict(mutable=True)
        for name, values in query.lists():
            if name not in POSITIONS and (filled := [value for value in values if value.strip()]):
                given.setlist(name, filled)
        self.query = QueryDict(given.urlencode())  # without the position in the list, and without blanks
        super().__init__(self.query, Task.objects.all())

    def faults(self) -> dict[str, str]:
        """What is wrong with each parameter that cannot be read."""
        unknown = {name: self._no_such_filter(name) for name in self.query if name not in self.filters}
        return unknown | {name: " ".join(faults) for name, faults in self.errors.items()}

    def _no_such_filter(self, name: str) -> str:
        if close := get_close_matches(name.lower(), self.filters, n=1):
            return f"There is no such filter. Did you mean “{close[0]}”?"
        return f"There is no such filter. There are {', '.join(self.filters)}."

    def tasks(self, ignoring: tuple[str, ...] = ()) -> Tasks:
        """A filter that cannot be read is an error. Left out, it would widen a bulk action."""
        if faults := self.faults():
            raise Invalid({storable(name): fault for name, fault in faults.items()})
        tasks = self.queryset
        for name, value in self.form.cleaned_data.items():
            if name not in ignoring:
                tasks = self.filters[name].filter(tasks, value)
        return tasks

    def described(self) -> dict[str, tuple[str, Any]]:
        """The label and the value of each filter in force."""
        described, is_readable = {}, not self.faults()
        for name, field in self.form.fields.items():
            value = self.form.cleaned_data.get(name) if is_readable else None
            if value in field.empty_values:
                continue
            if isinstance(field, NamesField):
                labels = dict(self.filters[name].extra["choices"])
                value = ", ".join(labels[each] for each in value or ())
            elif isinstance(field, TextsField):
                value = " or ".join(value or ())
            elif isinstance(field, LengthField):
                value = self.data[name]
            described[name] = (str(field.label), value.label if isinstance(value, Selection) else value)
        return described

    def by_text(self, tasks: Tasks, name: str, text: str) -> Tasks:
        return matching(tasks, text)

    def by_selection(self, tasks: Tasks, name: str, selection: Selection) -> Tasks:
        return tasks.filter(selection.condition)

    def by_attention(self, tasks: Tasks, name: str, kinds: list[str]) -> Tasks:
        now = clock.now()
        rules = {"yes": needing_attention, "stalled": lambda now: among(all_stalled(now)), "dismissed": dismissed}
        return tasks.filter(Q(*(rules[kind](now) for kind in set(kinds)), _connector=Q.OR))

    def by_waiting(self, tasks: Tasks, name: str, _: list[str]) -> Tasks:
        return tasks.filter(pk__in=Task.objects.waiting().values("pk"))  # as a subquery, for the queue's own index

    def by_view(self, tasks: Tasks, name: str, _: list[str]) -> Tasks:
        return tasks.filter(pk__in=ResultFile.objects.values("task_id"))

    def by_any_flag(self, tasks: Tasks, name: str, flags: list[str]) -> Tasks:
        return tasks.filter(flags__in={bits for flag in flags for bits in bit_patterns_with(FLAGS_BY_NAME[flag])})

    def by_exact_flags(self, tasks: Tasks, name: str, flags: list[str]) -> Tasks:
        return tasks.filter(flags=sum(FLAGS_BY_NAME.get(flag, 0) for flag in set(flags)))

    def by_blank(self, tasks: Tasks, name: str, fields: list[str]) -> Tasks:
        for field in fields:
            tasks = tasks.filter(conditions.with_text(field, [""]) | Q(**{f"{field}__isnull": True}))
        return tasks
