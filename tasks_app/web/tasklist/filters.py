"""Which tasks an address means. The list, the exports and bulk actions all read it here."""

import contextlib
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, NamedTuple

import django_filters as filters
from django import forms
from django.db.models import Func, Q, QuerySet, Value
from django.db.models.functions import Lower, Trim
from django.db.models.lookups import Exact
from django.http import QueryDict

from tasks_app.engine.lookup import matching
from tasks_app.models import Tag, Task, clock
from tasks_app.rules.durations import seconds_in
from tasks_app.rules.errors import Invalid, Problem
from tasks_app.rules.limits import MAX_ID_LENGTH
from tasks_app.rules.statuses import FLAGS_BY_NAME, UNFINISHED, Flag, Status, bit_patterns_with
from tasks_app.rules.text import folded, trimmed
from tasks_app.web.ui.labels import FLAG_LOOKS, STATUS_LOOKS

Tasks = QuerySet[Task]
ATTENTION_FOR = timedelta(hours=24)  # how long a bad ending stays on the overview
_LONGEST_LENGTH = 200 * 366 * 86400  # seconds; much more would reach past the calendar


class Selection(NamedTuple):
    label: str
    condition: Q


# `?only=NAME:ARGUMENT` lists exactly the tasks that another page has counted. A function may raise a Problem.
SELECTIONS: dict[str, Callable[[str], Selection]] = {}


def needing_attention() -> Q:
    """In doubt, or ended badly within the last day, and not yet replaced by a resubmit."""
    in_doubt = Task.objects.filter(with_status(UNFINISHED), flags__gt=0)
    recent = Task.objects.filter(ended_at__gte=clock.now() - ATTENTION_FOR)
    ended_badly = recent.filter(with_status({Status.FAILED, Status.EXPIRED}))
    no_result = Task.objects.filter(flags=Flag.RESULT_MISSING, status=Status.SUCCEEDED) & recent
    keys = in_doubt.values("pk").union(ended_badly.values("pk"), no_result.values("pk"), all=True)
    return Q(pk__in=keys) & ~Q(resubmitted_as__isnull=False)


def with_status(statuses: Collection[Status]) -> Q:
    """Said in the negative, so that SQLite does not prefer the index on status to a far narrower one."""
    return ~Q(status__in=[status for status in Status if status not in statuses])


def comparable(text: str | Value) -> Func:
    """Words and codes are the same whatever their case and outer spaces."""
    return Lower(Trim(text))


class TextField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=2 * MAX_ID_LENGTH, **options)

    def to_python(self, value: Any) -> str:
        return trimmed(super().to_python(value) or "")


class LengthField(TextField):
    """A length of time, such as "15m" or "2 hours"."""

    def clean(self, value: Any) -> timedelta | None:
        if not (text := super().clean(value)):
            return None
        with contextlib.suppress(ValueError):
            # A bare number is refused, since an age is as likely meant in minutes or days as in seconds.
            if text[-1].isalpha() and (seconds := seconds_in(text)) <= _LONGEST_LENGTH:
                return timedelta(seconds=seconds)
        raise forms.ValidationError("Write a number and a unit, such as 15m, 2h or 7d.")


class MomentField(forms.DateTimeField):
    def clean(self, value: Any) -> Any:
        moment = super().clean(value)
        if moment and not 1970 <= moment.year < 9999:
            raise forms.ValidationError("Enter a time from 1970 on.")
        return moment


class NamesField(forms.MultipleChoiceField):
    """Repeated, or separated by commas."""

    def to_python(self, value: Any) -> list[str]:
        return [folded(name) for names in super().to_python(value) or [] for name in names.split(",") if name.strip()]


class Text(filters.Filter):
    field_class = TextField


class Word(Text):
    def filter(self, tasks: Tasks, text: str) -> Tasks:
        return tasks.filter(Exact(comparable(self.field_name), comparable(Value(text)))) if text else tasks


class Age(filters.Filter):
    field_class = LengthField

    def filter(self, tasks: Tasks, length: timedelta | None) -> Tasks:
        return super().filter(tasks, None if length is None else clock.now() - length)


class Moment(filters.Filter):
    field_class = MomentField


class Names(filters.Filter):
    field_class = NamesField


_FLAGS = [(name, look.label) for name, look in FLAG_LOOKS.items()]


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
    attention = Names(label="Only", method="by_attention", choices=[("yes", "needing attention")])
    status = Names(label="Status", lookup_expr="in", choices=[(name, it.label) for name, it in STATUS_LOOKS.items()])
    flag = Names(label="Flag", method="by_any_flag", choices=_FLAGS)
    flags = Names(label="Flags exactly", method="by_exact_flags", choices=[*_FLAGS, ("none", "none")])
    provider = Text(label="Provider", method="by_provider")
    profile = Text(label="Profile", field_name="profile_version__profile__name", lookup_expr="iexact")
    workload = Word(label="Workload")
    raw_status = Word(label="Raw word")
    error_code = Word(label="Error code")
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

    def by_attention(self, tasks: Tasks, name: str, _: list[str]) -> Tasks:
        return tasks.filter(needing_attention())

    def by_any_flag(self, tasks: Tasks, name: str, flags: list[str]) -> Tasks:
        return tasks.filter(flags__in={bits for flag in flags for bits in bit_patterns_with(FLAGS_BY_NAME[flag])})

    def by_exact_flags(self, tasks: Tasks, name: str, flags: list[str]) -> Tasks:
        return tasks.filter(flags=sum(FLAGS_BY_NAME.get(flag, 0) for flag in set(flags)))

    def by_provider(self, tasks: Tasks, name: str, provider: str) -> Tasks:
        return tasks.filter(provider__name=folded(provider))

    def by_tag(self, tasks: Tasks, name: str, tag: str) -> Tasks:
        return tasks.filter(pk__in=Tag.objects.filter(name__iexact=tag).values("task_id"))

    def by_blank(self, tasks: Tasks, name: str, fields: list[str]) -> Tasks:
        for field in fields:
            tasks = tasks.filter(Q(Exact(comparable(field), "")) | Q(**{f"{field}__isnull": True}))
        return tasks
