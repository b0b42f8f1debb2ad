"""The kinds of value that a definition holds, each with its checks."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tasks_app.common import addresses
from tasks_app.common.errors import Invalid
from tasks_app.common.jsontext import as_text
from tasks_app.common.numbers import NotABoolean
from tasks_app.common.text import folded, trimmed
from tasks_app.providers.expressions import ReplyExpression

_OUR_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding"}


def tidy_base_url(text: str) -> str:
    text = trimmed(text)
    url = addresses.parse_url(text)
    if url.query or url.fragment or re.search(r"[{}?#]", text):
        raise ValueError("must have no query, fragment or braces")
    return text.rstrip("/")


def _origin(text: str) -> str:
    url = addresses.parse_url(trimmed(text))
    if url.raw_path != b"/":
        raise ValueError("must be a scheme and a host, with no path")
    return addresses.origin_of(url)


def _path_pattern(text: str) -> str:
    text = trimmed(text)
    if not text.startswith("/") or "?" in text:
        raise ValueError("must be a whole path with no query, such as /v1/files/*/content")
    return text


def _token_url(text: str) -> str:
    text = trimmed(text)
    addresses.parse_allowed_url(text)
    return text


def _template(text: str) -> str:
    text = trimmed(text)
    addresses.placeholders(text)  # refuses a stray brace
    if "://" in text.partition("?")[0]:
        raise ValueError("is appended to base_url, so give only the path")
    return text if not text or text[0] in "/?:{" else f"/{text}"


def _header_name(name: str) -> str:
    name = trimmed(name)
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not a header's name")
    if name.lower() in _OUR_HEADERS:
        raise ValueError("is a header that Longwatch sets itself")
    return name


def header_value(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII text, since it goes in a header")
    return text


def _word(value: Any) -> Any:
    return trimmed(as_text(value) or "") if isinstance(value, str | int | float) else value


Upper = BeforeValidator(lambda value: trimmed(value).upper() if isinstance(value, str) else value)
Lower = BeforeValidator(lambda value: folded(value) if isinstance(value, str) else value)
Method = Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], Upper]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[str, AfterValidator(header_value)]
Headers = dict[HeaderName, Annotated[HeaderValue, AfterValidator(str.strip)]]
Word = Annotated[str, Field(min_length=1), BeforeValidator(_word)]
ProfileName = Annotated[str, Lower]
ValueName = Annotated[str, Field(pattern=r"^\w{1,64}$")]
Keep = dict[ValueName, ReplyExpression]
JobCount = Annotated[int, Field(ge=1, le=1_000_000), NotABoolean]
Template = Annotated[str, AfterValidator(_template)]
BaseUrl = Annotated[str, AfterValidator(tidy_base_url)]
Origin = Annotated[str, AfterValidator(_origin)]
PathPattern = Annotated[str, AfterValidator(_path_pattern)]
TokenUrl = Annotated[str, AfterValidator(_token_url)]


class Table(BaseModel):
    """A table of a TOML file: immutable, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_max_length=2000)

    @classmethod
    def parse(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Invalid.from_validation(error) from None
