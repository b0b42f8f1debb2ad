"""The part of a definition that describes each kind of call."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tasks_app.common import addresses
from tasks_app.common.errors import FaultAt
from tasks_app.common.numbers import NotABoolean
from tasks_app.providers.expressions import InputExpression, ListExpression, ReplyExpression, TaskExpression, names_used
from tasks_app.providers.fields import HeaderName, Headers, Keep, Lower, Method, Table, Template, Word


class CallSpec(Table):
    """How the request of one kind of call is built."""

    method: Method = "POST"
    url: Template | None = None
    url_from: TaskExpression | None = None
    fallback_url: Template | None = None  # for when url_from gives null, as it does for an id with nothing kept
    headers: Headers = {}
    body: TaskExpression | None = None
    encoding: Annotated[Literal["json", "form", "multipart"], Lower] = "json"

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.url_from is None):
            raise FaultAt("url", "give either url or url_from")
        if self.fallback_url is not None and self.url_from is None:
            raise FaultAt("fallback_url", "goes with url_from")
        return self

    @property
    def template(self) -> str | None:
        return self.fallback_url if self.url is None else self.url

    @property
    def encoding_with_files(self) -> str:
        return self.encoding

    @property
    def names_in_address(self) -> set[str]:
        return addresses.placeholders(self.template or "") | (names_used(self.url_from) if self.url_from else set())


class UploadSpec(CallSpec):
    """The call that takes one file of an input, and where its reply has what stands for that file in the submit."""

    field: Word | None = None  # of a multipart body; without it, the body is the file's bytes
    form: dict[Word, str] = {}  # further fields
    value: ReplyExpression

    @model_validator(mode="after")
    def _has_the_file_as_its_body(self) -> Self:
        if self.body is not None or self.encoding != "json":
            raise FaultAt("body" if self.body else "encoding", "has no use in an upload: see field and form")
        if self.form and not self.field:
            raise FaultAt("form", "goes with field, since without that the body is only the file")
        return self


class SubmitSpec(CallSpec):
    """The call that starts a job, and where its reply has the id."""

    body: InputExpression = "input"
    files_as_parts: bool = False  # an input that has files goes as multipart, whatever `encoding` is
    id: ReplyExpression
    keep: Keep = {}
    idempotency_header: HeaderName | None = None
    idempotency_query: Word | None = None
    idempotency_field: Word | None = None  # of the body
    idempotency_ttl: Annotated[float, Field(gt=0, le=366 * 86400)] = 3600
    hook_query: Word | None = None  # the parameter that takes hook_url, where there is one
    chosen_id: InputExpression | None = None  # where the caller picks the id, by which a lost submit is then found
    may_end: bool = False  # quick work is answered at once, in the form of a read's reply

    @model_validator(mode="after")
    def _names_a_field_and_no_path(self) -> Self:
        """The provider would ignore a field with such a name, and so bill a resend."""
        name = self.idempotency_field or ""
        if name.startswith("body.") or ("." in name and self.encoding == "json"):
            raise FaultAt("idempotency_field", "is the name of a top-level field, such as request_id, and not a path")
        return self

    @property
    def encoding_with_files(self) -> str:
        return "multipart" if self.files_as_parts else self.encoding

    @property
    def is_keyed(self) -> bool:
        return bool(self.idempotency_header or self.idempotency_query or self.idempotency_field)


class ReadSpec(CallSpec):
    """The call that asks how a job is doing, and where its reply has the status, result and error."""

    method: Method = "GET"
    status: ReplyExpression
    result: ReplyExpression | None = None
    partial: ReplyExpression | None = None  # true where the result is only a part of what was asked for
    error: ReplyExpression | None = None
    error_code: ReplyExpression | None = None
    progress: ReplyExpression | None = None
    progress_max: Annotated[float, Field(gt=0)] = 100
    progress_total: ReplyExpression | None = None  # in place of progress_max, where each task has its own
    keep: Keep = {}


class FetchSpec(CallSpec):
    """The call that gets the result, at providers whose read does not hold it."""

    method: Method = "GET"
    result: ReplyExpression = "body"
    partial: ReplyExpression | None = None
    ending: ReplyExpression | None = None  # a status word, where an HTTP error is the task's own outcome


class ListSpec(CallSpec):
    """The call that shows many jobs at once: by page, by cursor, or by a set of ids."""

    method: Method = "GET"
    body: ListExpression | None = None
    items: ReplyExpression  # each as the body that a read of it would give
    next: ReplyExpression | None = None  # the cursor, or the URL, of the next page
    ids_query: Word | None = None  # the parameter that is repeated for each id
    most_ids: Annotated[int, Field(ge=2, le=1000), NotABoolean] = 100
    endings: bool = True  # false where an item's ending must always be borne out by a read
    # These are on an item.
    id: ReplyExpression
    key: ReplyExpression | None = None
    created: ReplyExpression | None = None
    input: ReplyExpression | None = None

    @model_validator(mode="after")
    def _can_go_on_to_the_next_page(self) -> Self:
        if self.url is None:
            raise FaultAt("url_from", "has no use in a list, which is about no one task: give url")
        if "cursor" in self._names and self.next is None:
            raise FaultAt("next", "is required, to say where a reply has the next page's cursor")
        return self

    @property
    def _names(self) -> set[str]:
        return self.names_in_address | (names_used(self.body) if self.body else set())

    @property
    def takes_ids(self) -> bool:
        return bool(self.ids_query) or "ids" in self._names

    @property
    def is_numbered(self) -> bool:
        return bool({"page", "offset"} & self._names)

    @property
    def follows_next_url(self) -> bool:
        return self.next is not None and not self.is_numbered and "cursor" not in self._names


class FailureSpec(CallSpec):
    """The call that gets a failed job's error, at providers whose read does not hold it."""

    method: Method = "GET"
    error: ReplyExpression = "body"
    error_code: ReplyExpression | None = None


class RetrySpec(CallSpec):
    """The call that runs a failed job again: under the same id, unless `id` finds a new one in its reply."""

    id: ReplyExpression | None = None
    keep: Keep = {}


class CancelSpec(CallSpec):
    only_while: list[Annotated[Literal["pending", "queued", "running"], Lower]] | None = None
    erases: bool = False  # once the provider has taken a cancel, an unknown id is its confirmation
