"""The API's calls on batches: handing one over, following it, and deciding on its rest."""

from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any

import ninja
from django.http import HttpResponse, HttpResponseBase
from ninja import Header, Query, Router
from pydantic import BaseModel, Field, ValidationError

from tasks_app.api.base import ERRORS, ApiRequest, Page, Paging, Strict, StrictQuery, json_object
from tasks_app.api.tasks import ABOUT_THE_KEY, TaskOptions, Text
from tasks_app.api.waiting import Waiting, batch_topic, wait_for
from tasks_app.batches import checking, downloads, rest, storing, tables
from tasks_app.batches.batchobject import BatchObject, PriceObject, batch_object
from tasks_app.batches.checking import Item, NewBatch
from tasks_app.batches.progress import find_batch
from tasks_app.common import money
from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.numbers import NotABoolean
from tasks_app.common.text import folded_names, storable, trimmed
from tasks_app.models import Batch
from tasks_app.notify import events
from tasks_app.rules.roles import Actor
from tasks_app.tasks import batch_ends

router = Router(tags=["batches"])

_ENVELOPE = 3  # the body, `items` and an item are around each input


class BatchOptions(TaskOptions):
    name: str | None = Field(None, description="For people, such as the name of its file.")
    first: Annotated[int, NotABoolean] | None = Field(
        None, description="Send only this many rows, and keep the rest until it is released or discarded."
    )
    dry_run: bool = Field(False, description="Check and price it, and store nothing.")


class BatchQuery(StrictQuery, BatchOptions):
    provider: str = ""
    tags: str | None = Field(None, description="Separated by commas.")  # type: ignore[assignment]
    types: str = Field("", description="For a table: `COLUMN:TYPE`, once for each column whose type you choose.")


class NewItem(Strict):
    input: Any
    reference: Text = None


class BatchBody(Strict, BatchOptions):
    items: list[NewItem]


class CheckedItem(BaseModel):
    input: Any
    reference: str | None
    line: int | None = Field(description="In the file.")
    estimate: str | None


class ColumnObject(BaseModel):
    name: str
    type: str


class DryRun(PriceObject):
    total: int
    columns: list[ColumnObject]
    items: list[CheckedItem]


class BatchFilter(Paging):
    provider: str = ""


class Release(Strict):
    estimate: Decimal | None = Field(None, description="The `rest.estimate` that you saw. Any other is refused.")


class CancelledBatch(BatchObject):
    cancelled: int = Field(description="The waiting tasks that this call has cancelled.")


def _body_schema() -> dict[str, Any]:
    """The body is read by hand, since it may be a file."""
    schema, file = BatchBody.model_json_schema(), {"schema": {"type": "string", "format": "binary"}}
    schema["properties"]["items"]["items"] = schema.pop("$defs")[NewItem.__name__]
    files = dict.fromkeys(tables.MEDIA_TYPES, file)
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}, **files}}}


@router.post(
    "/batches",
    response={200: BatchObject | DryRun, 201: BatchObject, **ERRORS},
    summary="Submit many tasks, all or none",
    openapi_extra=_body_schema(),
)
def create_batch(
    request: ApiRequest,
    query: Query[BatchQuery],
    key: Annotated[str, Header(alias="Idempotency-Key", description=ABOUT_THE_KEY)] = "",
) -> ninja.Status[BatchObject | DryRun]:
    """The body is JSON, or a file. The keys beside `items` may be in the query, and with a file they must be."""
    request.auth.require_to_submit()
    new, is_dry_run = _read(request, query)
    if is_dry_run:
        return ninja.Status(200, _dry_run(request.auth, new))
    batch, is_new = storing.create_batch(request.auth, new, key)
    return ninja.Status(201 if is_new else 200, batch_object(batch))


@router.get("/batches", response={200: Page[BatchObject], **ERRORS}, summary="List batches, newest first")
def list_batches(request: ApiRequest, filters: Query[BatchFilter]) -> Page[BatchObject]:
    batches = Batch.objects.visible_to(request.auth).select_related("provider")
    if providers := folded_names([storable(filters.provider)]):
        batches = batches.filter(provider__name__in=providers)
    return filters.of(batches, batch_object, newest_first=True)


@router.get("/batches/{id}", response={200: BatchObject, **ERRORS}, summary="Get a batch, or wait for it")
def get_batch(request: ApiRequest, id: str, query: Query[Waiting]) -> BatchObject | HttpResponse:
    """With `wait`, answers as soon as all its released rows have ended, else when the time is up."""
    newest = events.newest_id() if query.wait else 0
    batch = find_batch(request.auth, id)
    if batch_ends.is_under_way(batch) and wait_for(query.wait, newest, [batch_topic(batch.uid)]):
        return HttpResponse(status=204)  # which nobody gets
    return batch_object(batch)


@router.post("/batches/{id}/release", response={200: BatchObject, **ERRORS}, summary="Send the rows after `first`")
def release_batch(request: ApiRequest, id: str, body: Release = Release()) -> BatchObject:  # noqa: B008
    batch, shown = find_batch(request.auth, id), None
    request.auth.require_to_submit()
    if body.estimate is not None and batch.unreleased:
        price = rest.price_of_the_rest(batch)
        if price.amount is None or body.estimate != Decimal(money.as_text(price.amount)):
            now = f"is now {money.shown(price.amount)}"
            raise Refused("price_changed", f"The price of the rest {now}, so nothing was sent.")
        shown = price.stamp
    rest.release(request.auth, batch, shown)
    return batch_object(batch)


@router.post("/batches/{id}/discard", response={200: BatchObject, **ERRORS}, summary="Delete the rows after `first`")
def discard_batch(request: ApiRequest, id: str) -> BatchObject:
    rest.discard(request.auth, batch := find_batch(request.auth, id))
    return batch_object(batch)


@router.post("/batches/{id}/cancel", response={200: CancelledBatch, **ERRORS}, summary="Cancel all that is unsent")
def cancel_batch(request: ApiRequest, id: str) -> CancelledBatch:
    """What the provider has accepted runs on."""
    cancelled = rest.cancel_unsent(request.auth, batch := find_batch(request.auth, id))
    return CancelledBatch(**dict(batch_object(batch)), cancelled=cancelled.tasks)


def _file(media_type: str) -> dict[str, Any]:
    return {"responses": {200: {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}}}


@router.api_operation(["HEAD"], "/batches/{id}/results.csv", include_in_schema=False)
@router.get(
    "/batches/{id}/results.csv",
    response={200: None, **ERRORS},
    summary="Get its rows, with what came of each",
    openapi_extra=_file("text/csv"),
)
def get_batch_results(request: ApiRequest, id: str) -> HttpResponseBase:
    return downloads.rows_response(request, find_batch(request.auth, id), request.auth)


@router.api_operation(["HEAD"], "/batches/{id}/files.zip", include_in_schema=False)
@router.get(
    "/batches/{id}/files.zip",
    response={200: None, **ERRORS},
    summary="Get its kept files as one zip",
    openapi_extra=_file("application/zip"),
)
def get_batch_files(request: ApiRequest, id: str) -> HttpResponseBase:
    """It waits for nothing. Its last entry, `results.csv`, says which files it has and which it lacks."""
    return downloads.zip_response(request, find_batch(request.auth, id), request.auth)


def _read(request: ApiRequest, query: BatchQuery) -> tuple[NewBatch, bool]:
    """Returns what is asked for, and whether it is a dry run."""
    if "" in map(trimmed, request.GET.getlist("dry_run")):  # were it taken as left out, the batch would be paid for
        raise Invalid({"dry_run": "must be true or false"})
    given = query.model_dump(include=set(request.GET) - {"types"}, exclude_defaults=True)
    if "tags" in given:
        given["tags"] = given["tags"].split(",")
    for name in given.keys() - {"tags"}:
        if len({trimmed(text) for text in request.GET.getlist(name)} - {""}) > 1:
            raise Invalid({name: "is given more than once, and takes one value"})
    if _is_json(request):
        return _read_json(request, given, query)
    if not query.provider:
        raise Invalid({"provider": "is required, in the query when the body is a file"})
    content_type = request.headers.get("Content-Type", "")
    table = tables.read_table(
        request.body, tables.kind_of(content_type, query.name or ""), _types(request), content_type
    )
    is_dry_run = given.pop("dry_run", False)
    return NewBatch.of_table(table, **given), is_dry_run


def _is_json(request: ApiRequest) -> bool:
    """Other calls take JSON under any type, and curl's `-d` calls it a form."""
    is_unlabelled = request.content_type in (None, "", "application/x-www-form-urlencoded", "text/plain")
    return request.content_type == "application/json" or (is_unlabelled and "provider" not in request.GET)


def _read_json(request: ApiRequest, in_query: dict[str, Any], query: BatchQuery) -> tuple[NewBatch, bool]:
    if query.types:
        raise Invalid({"types": "is for a table, and JSON has types of its own"})
    values = json_object(request, _ENVELOPE)
    if twice := [name for name, value in in_query.items() if values.get(name) not in (None, value)]:
        raise Invalid({twice[0]: "has one value in the query and another in the body"})
    if isinstance(values.get("items"), list):
        checking.require_a_possible_size(len(values["items"]))
    try:
        body = BatchBody.model_validate(values | in_query)
    except ValidationError as error:
        raise Invalid(dict(list(Invalid.from_validation(error).faults.items())[: checking.FAULTS_NAMED])) from None
    options = {name: value for name, value in body if value is not None and name not in ("items", "dry_run")}
    return NewBatch(items=[Item(item.input, item.reference or "") for item in body.items], **options), body.dry_run


def _types(request: ApiRequest) -> dict[str, str]:
    pairs = [text.rpartition(":") for text in request.GET.getlist("types") if text]
    if not all(name for name, _, _ in pairs):
        raise Invalid({"types": "must be a column's name and its type, such as zip:text"})
    return {trimmed(name): trimmed(kind).lower() for name, _, kind in pairs}


def _dry_run(actor: Actor, new: NewBatch) -> DryRun:
    """With `first=0` it only reads the rows: none would be released, so no budget is asked."""
    checked = checking.preview(actor, replace(new, first=new.first or None))
    if new.first != 0 and (refused := checked.refusal):
        raise refused
    items = [
        CheckedItem(
            input=row.input.value,
            reference=row.item.reference or None,
            line=row.item.line,
            estimate=None if row.quote.estimate is None else money.as_text(row.quote.estimate),
        )
        for row in checked.rows
    ]
    columns = [ColumnObject(name=name, type=kind) for name, kind in checked.new.columns]
    return DryRun(**dict(PriceObject.of(checked.price)), total=len(items), columns=columns, items=items)
