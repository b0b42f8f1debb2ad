"""The `gateway` table of a definition: what a vendor's SDK needs beyond the definition's plain URLs."""

from typing import Annotated

from pydantic import AfterValidator

from tasks_app.common import addresses
from tasks_app.common.jsontext import parse_typed
from tasks_app.providers.expressions import InputExpression, ReplyExpression
from tasks_app.providers.fields import HeaderName, PathPattern, Table, Template


def _has_only_the_workload(template: str) -> str:
    if addresses.placeholders(template) - {"workload"}:
        raise ValueError("can have only {workload} or {+workload} in braces")
    return template


def _json(text: str) -> str:
    parse_typed(text)
    return text


class Gateway(Table):
    enabled: bool = True
    submits: list[Annotated[Template, AfterValidator(_has_only_the_workload)]] = []  # where submit.url is not plain
    headers: list[HeaderName] = []  # of the caller's, to pass on with its submit
    own_files: InputExpression | None = None  # the values in an input that must be the caller's own uploads
    streams: InputExpression | None = None  # true of an input that asks for a stream, which cannot be passed on
    links: ReplyExpression | None = None  # that the SDK follows with its key, whatever their host
    open_links: ReplyExpression | None = None  # to files that programs get with no key
    as_submit: ReplyExpression | None = None  # what stands for a lost submit's reply, where a read's would mislead
    needs_https: bool = False  # the SDK takes only an https link or a data: URI for a file
    answers: dict[PathPattern, Annotated[str, AfterValidator(_json)]] = {}  # to GETs that the SDK cannot do without
