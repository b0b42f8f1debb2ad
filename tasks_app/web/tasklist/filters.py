"""Which tasks an address means. The list, the exports and bulk actions all read it here."""

from datetime import timedelta
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.http import QueryDict

from tasks_app.common.errors import Invalid, Problem
from tasks_app.common.text import folded
from tasks_app.health.attention import all_stalled, among, needing_attention
from tasks_app.models import Tag, Task, clock
from tasks_app.rules.statuses import FLAGS_BY_NAME, bit_patterns_with
from tasks_app.support.lookup import matching
from tasks_app.web.fields import LengthField, MomentField, TextField
from tasks_app.web.tasklist import conditions
from tasks_app.web.tasklist.selections import SELECTIONS, Selection
from tasks_app.web.ui.labels import FLAG_STYLES, STATUS_STYLES

Tasks = QuerySet[Task]


class NamesField(forms.MultipleChoiceField):
    """Repeated, or separated by commas."""

    def to_python(self, value: Any) -> list[str]:
        return [folded(name) for names in super().to_python(value) or [] for name in names.split(",") if name.strip()]


class Text(filters.Filter):
    field_class = TextField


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
        label="Only", method="by_attention", choices=[("yes", "needing attention"), ("stalled", "stalled")]
    )
    waiting = Names(label="Only", method="by_waiting", choices=[("yes", "waiting in a queue")])
    status = Names(label="Status", lookup_expr="in", choices=[(name, it.label) for name, it in STATUS_STYLES.items()])
    flag = Names(label="Flag", method="by_any_flag", choices=_FLAGS)
    exact_flags = Names(label="Flags exactly", method="by_exact_flags", choices=[*_FLAGS, ("none", "none")])
    provider = Text(label="Provider", method="by_provider")
    profile = Text(label="Profile", field_name="profile_version__profile__name", lookup_expr="iexact")
    workload = Text(label="Workload", method="by_workload")
    caller = Text(label="Caller", lookup_expr="iexact")
    raw_status = Text(label="Raw word", method="by_raw_status")
    error_code = Text(label="Error code", method="by_error_code")
    tag = Text(label="Tag", method="by_tag")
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
        super().__init__(query, Task.objects.all())

    def tasks(self, ignoring: tuple[str, ...] = ()) -> Tasks:
        """A filter that cannot be read is an error. Left out, it would widen a bulk action."""
        if not self.is_valid():
            raise Invalid({self.filters[name].label: " ".join(faults) for name, faults in self.errors.items()})
        tasks = self.queryset
        for name, value in self.form.cleaned_data.items():
            if name not in ignoring:
                tasks = self.filters[name].filter(tasks, value)
        return tasks

    def described(self) -> dict[str, tuple[str, Any]]:
        """The label and the value of each filter in force."""
        described = {}
        for name, field in self.form.fields.items():
            value = self.form.cleaned_data.get(name) if self.is_valid() else None
            if value in field.empty_values:
                continue
            if isinstance(field, NamesField):
                labels = dict(self.filters[name].extra["choices"])
                value = ", ".join(labels[each] for each in value or ())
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
        return tasks.filter(needing_attention(now) if "yes" in kinds else among(all_stalled(now)))

    def by_waiting(self, tasks: Tasks, name: str, _: list[str]) -> Tasks:
        return tasks.filter(pk__in=Task.objects.waiting().values("pk"))  # as a subquery, for the queue's own index

    def by_any_flag(self, tasks: Tasks, name: str, flags: list[str]) -> Tasks:
        return tasks.filter(flags__in={bits for flag in flags for bits in bit_patterns_with(FLAGS_BY_NAME[flag])})

    def by_exact_flags(self, tasks: Tasks, name: str, flags: list[str]) -> Tasks:
        return tasks.filter(flags=sum(FLAGS_BY_NAME.get(flag, 0) for flag in set(flags)))

    def by_provider(self, tasks: Tasks, name: str, provider: str) -> Tasks:
        return tasks.filter(provider__name=folded(provider))

    def by_workload(self, tasks: Tasks, name: str, workload: str) -> Tasks:
        return tasks.filter(conditions.saying(name, workload))

    def by_raw_status(self, tasks: Tasks, name: str, word: str) -> Tasks:
        return tasks.filter(conditions.with_raw_status(word))

    def by_error_code(self, tasks: Tasks, name: str, code: str) -> Tasks:
        return tasks.filter(conditions.with_error_code(code))

    def by_tag(self, tasks: Tasks, name: str, tag: str) -> Tasks:
        return tasks.filter(pk__in=Tag.objects.filter(conditions.saying("name", tag)).values("task_id"))

    def by_blank(self, tasks: Tasks, name: str, fields: list[str]) -> Tasks:
        for field in fields:
            tasks = tasks.filter(conditions.saying(field, "") | Q(**{f"{field}__isnull": True}))
        return tasks
