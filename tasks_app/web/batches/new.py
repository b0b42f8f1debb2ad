"""The page that turns a file into a batch.

The file stays in the browser, which sends it again for each preview and for the batch itself. So nothing is stored of a
file that is only looked at.
"""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from tasks_app.batches import checking, storing, tables
from tasks_app.batches.checking import NewBatch, Price
from tasks_app.batches.columns import Column, ColumnType, is_plain_number, may_be_thousands
from tasks_app.batches.tables import ColumnFault, Kind, Table
from tasks_app.common.errors import Invalid, Problem, Refused
from tasks_app.common.jsontext import compact
from tasks_app.common.limits import MAX_BATCH_ROWS, MAX_INPUT_BYTES
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import storable
from tasks_app.models import Batch, clock
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.batches.outlook import Outlook, for_amount
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on, status_of
from tasks_app.web.stamps import stamp_in
from tasks_app.web.tasklist.new import OrderForm

TRIAL_ROWS = 3
_ROWS_SHOWN = 5
_LONGEST_SHOWN = 600  # characters of an input
_TYPE_LABELS = {
    ColumnType.TEXT: "Text",
    ColumnType.NUMBER: "Number (1.5)",
    ColumnType.DECIMAL_COMMA: "Number (1,5)",
    ColumnType.BOOLEAN: "True or false",
    ColumnType.JSON: "JSON",
    ColumnType.REFERENCE: "Reference",
    ColumnType.SKIP: "Do not send",
}


class NewBatchForm(OrderForm):
    file = forms.FileField(
        required=False,
        allow_empty_file=True,
        widget=forms.FileInput({"accept": ",".join(tables.SUFFIXES), "data-most-bytes": MAX_INPUT_BYTES}),
    )
    name = forms.CharField(required=False, help_text="Left empty, it is the file's.")

    @property
    def types(self) -> dict[str, str]:
        """The types that were chosen, by column. Each menu gives TYPE:COLUMN, or nothing."""
        chosen = (value.partition(":") for name, value in self.data.items() if name.startswith("type-") and value)
        return {unquote(column): kind for kind, _, column in chosen}


class ShownColumn(NamedTuple):
    name: str
    example: str
    note: str
    is_undecided: bool
    options: list[tuple[str, str, bool]]  # each with its value, its label and whether it is selected


@requires(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def new_batch(request: HttpRequest, actor: Actor) -> HttpResponse:
    context: dict[str, Any] = {"key": request.POST.get("key") or uuid.uuid4().hex, "most_rows": MAX_BATCH_ROWS}
    if request.method != "POST":
        form = NewBatchForm(initial={"provider": request.GET.get("provider", "")})
        return render(request, "batches/new.html", context | {"form": form})

    form = NewBatchForm(request.POST, request.FILES)
    form.fields["provider"].required = False  # a file can be looked at before that is chosen
    form.is_valid()
    with shown_on(form):
        if batch := _read_and_send(request, actor, form, context):
            response = redirect("batch", uid=batch.uid)
            return HttpResponseClientRedirect(response.url) if "HX-Request" in request.headers else response
    return render(request, "batches/new.html", context | {"form": form}, status=status_of(form))


def _read_and_send(request: HttpRequest, actor: Actor, form: NewBatchForm, context: dict[str, Any]) -> Batch | None:
    """Returns the batch if one was asked for and made. Otherwise `context` gets as much of a preview as can be had."""
    if (file := form.cleaned_data.get("file")) is None:
        if "send" in request.POST:
            raise Invalid({"": "Choose the file again. Nothing was sent."})
        return None
    content, kind = file.read(), tables.kind_of(file.content_type or "", file.name)
    try:
        table = tables.read_table(content, kind, form.types, ignore_other_types=True)
    except ColumnFault as fault:
        context["columns"] = _shown_columns(Table(fault.columns, []), form.types, fault.undecided)
        raise
    context |= {"table": table, "rows": [_shown_row(row) for row in table.rows[:_ROWS_SHOWN]]}
    if kind is not Kind.JSON_LINES:
        context["columns"] = _shown_columns(table, form.types)
    if form.errors or not form.cleaned_data["provider"]:
        return None

    new = NewBatch.of_table(table, name=form.cleaned_data["name"] or file.name, **form.labels(), **form.queueing())
    stamp = stamp_of(hashlib.sha256(content).hexdigest(), list(new.columns), new.provider, new.workload)
    if "send" in request.POST:
        with shown_on(form):
            require_unchanged(stamp_in(request), stamp, "The file or a choice")
            return _send(request, actor, new, context)
        if form.errors.keys() - {"__all__"}:
            return None
    try:
        context |= _preview(actor, new) | {"stamp": stamp}
    except Problem:
        if not form.errors:  # or sending has just said the same
            raise
    return None


def _send(request: HttpRequest, actor: Actor, new: NewBatch, context: dict[str, Any]) -> Batch:
    # With the stamp in the key, the same page may go on to send another file.
    key = f"{context['key']} {stamp_in(request)}"
    new = replace(new, first=TRIAL_ROWS if request.POST["send"] == "first" else None)
    try:
        batch, is_new = storing.create_batch(actor, new, key, request.POST.get("price", ""), in_background=True)
    except Refused as refused:
        if refused.code not in ("idempotency_key_reused", "batch_deleted"):
            raise
        context["key"] = uuid.uuid4().hex  # having been told, they may send it again
        cause = "This form has already made a batch of this file, so nothing was sent this time."
        raise Refused(refused.code, f"{cause} Send it again only if you want a second batch.") from None
    if not is_new:
        messages.info(request, "This form had already made this batch, so nothing was sent again.")
    return batch


def _preview(actor: Actor, new: NewBatch) -> dict[str, Any]:
    checked = checking.preview(actor, new)
    new, quotes = checked.new, [row.quote for row in checked.rows]
    lately = Batch.objects.stored().filter(created_at__gt=clock.now() - timedelta(days=1))
    unpriced = next((row for row in checked.rows if row.quote.estimate is None), None)
    return {
        "outlook": Outlook.of(checked.provider, new.workload, actor.name, checked.price),
        "trial_amount": for_amount(Price.of(quotes[:TRIAL_ROWS])),
        "has_trial": len(quotes) > TRIAL_ROWS,
        "unpriced": unpriced and {"line": unpriced.item.line, "problem": unpriced.quote.problem},
        "refusal": checked.refusal,
        "alike": lately.filter(provider=checked.provider, name=new.name, total=len(quotes)).order_by("-pk").first(),
    }


def _shown_row(row: tables.Row) -> dict[str, Any]:
    text = storable(compact(row.input))
    cut = text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}… ({len(text):,} characters)"
    return {"line": row.line, "reference": storable(row.reference), "input": cut}


def _shown_columns(table: Table, chosen: dict[str, str], undecided: Sequence[str] = ()) -> list[ShownColumn]:
    shown = []
    for at, column in enumerate(table.columns):
        filled = [(row.line, row.cells[at]) for row in table.rows if row.cells[at]]
        is_chosen, is_undecided = column.name in chosen, column.name in undecided
        automatic = "Choose a type" if is_undecided else "Detect it"
        if not (is_chosen or is_undecided):
            automatic = f"{_TYPE_LABELS[column.type]}, detected"
        options = [
            (f"{kind}:{quote(column.name)}", label, is_chosen and kind is column.type)
            for kind, label in _TYPE_LABELS.items()
        ]
        note = "" if is_chosen and len(filled) == len(table.rows) else _note_on(column, filled, table)
        example = storable(filled[0][1][:200]) if filled else ""
        shown.append(ShownColumn(column.name, example, note, is_undecided, [("", automatic, False), *options]))
    return shown


def _note_on(column: Column, filled: list[tuple[int, str]], table: Table) -> str:
    """Says what a look at the first rows would not show."""
    if column.type in (ColumnType.SKIP, ColumnType.REFERENCE):
        return ""
    others = [(line, cell) for line, cell in filled if not is_plain_number(cell)]
    if column.type is ColumnType.TEXT and others and 2 * len(others) <= len(filled):
        return f"Mostly numbers, but sent as text, since line {others[0][0]} has “{storable(others[0][1][:40])}”."
    # Spreadsheets use semicolons where the decimal mark is a comma.
    if column.type is ColumnType.NUMBER and table.delimiter == ";" and may_be_thousands([it for _, it in filled]):
        other_type = _TYPE_LABELS[ColumnType.DECIMAL_COMMA]
        return f"A point is read as the decimal mark. If it marks thousands, choose {other_type}."
    rows = len(table.rows)
    empty = rows - len(filled)
    return f"Empty in {empty:,} of {rows:,} rows, which are sent without it." if empty else ""
